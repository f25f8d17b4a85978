//! `mcp import` and `mcp export`.

use crate::support::*;

const SETTINGS: &str = if cfg!(target_os = "macos") { "user/Library/Application Support" } else { "user/.config" };

fn servers(world: &World, file: &str) -> Value {
    world.read_json(file)["mcp"]["servers"].clone()
}

#[test]
fn every_clients_servers_are_merged_without_loss_and_their_files_are_untouched() {
    let world = World::new();
    let remote = json!({"command": "npx", "args": ["-y", "mcp-remote@latest", "http://127.0.0.1:9/sse", "--header", "Authorization:${AUTH}"], "env": {"AUTH": "Bearer planted-1"}});
    let files = [
        (format!("{SETTINGS}/Claude/claude_desktop_config.json"), json!({"mcpServers": {"same": {"command": "srv"}, "remote": remote, "me": {"command": "/bin/clotho", "args": ["mcp", "serve"]}}}).to_string()),
        ("user/.claude.json".into(), json!({"mcpServers": {"same": {"type": "stdio", "command": "srv", "env": {}}}, "projects": {"@/work": {"mcpServers": {"local": {"command": "srv"}}}}}).to_string()),
        ("user/.cursor/mcp.json".into(), json!({"mcpServers": {"same": {"command": "srv", "args": ["postgres://me:planted-2@db/x"], "note": "kept"}}}).to_string()),
        (format!("{SETTINGS}/Code/User/mcp.json"), r#"{"servers": {/* mine */ "rel__ative": {"command": "srv", "args": ["dist/index.js"],}}}"#.into()),
        ("user/.codeium/windsurf/mcp_config.json".into(), json!({"mcpServers": {"wind": {"serverUrl": "http://127.0.0.1:9/?api_key=planted-3", "disabled": true}}}).to_string()),
        ("user/.codex/config.toml".into(), "[mcp_servers.codex]\nurl = 'http://127.0.0.1:9/'\nbearer_token_env_var = 'T'\ntool_timeout_sec = 5\n".into()),
        ("user/.gemini/settings.json".into(), json!({"mcpServers": {"gem": {"command": "srv", "env": {"API_KEY": "planted-4"}, "timeout": 3000, "excludeTools": ["crash"]}}}).to_string()),
        ("work/.cursor/mcp.json".into(), json!({"mcpServers": {"cloned": {"command": "srv"}}}).to_string()),
    ];
    for (path, text) in &files {
        world.write(path, text);
    }
    let before: Vec<_> = files.iter().map(|(path, _)| world.read(path)).collect();

    let preview = world.ok("mcp import --dry-run");
    has(&preview, &["+ same-cursor (from Cursor)", "MCP_GEM_API_KEY goes to the secret store"]);
    assert!(!world.path("home/config.json").exists() && !world.path("home/secrets.json").exists());
    lacks(preview + &world.ok("mcp import") + &world.read("home/config.json"), &["planted"]);
    assert_eq!(
        servers(&world, "home/config.json"),
        json!({
            "same": {"command": "srv", "scope": "project"},
            "remote": {"url": "http://127.0.0.1:9/sse", "headers": {"Authorization": "Bearer ${MCP_REMOTE_TOKEN}"}},
            "same-cursor": {"command": "srv", "args": ["postgres://me:${MCP_SAME_PASSWORD}@db/x"], "note": "kept", "scope": "project"},
            "rel_ative": {"command": "srv", "args": ["dist/index.js"], "scope": "project"},
            "wind": {"url": "http://127.0.0.1:9/?api_key=${MCP_WIND_API_KEY}", "disabled": true},
            "codex": {"url": "http://127.0.0.1:9/", "call_timeout": 5, "auth": {"type": "token", "token_env": "T"}},
            "gem": {"command": "srv", "env": {"API_KEY": "${MCP_GEM_API_KEY}"}, "call_timeout": 3.0, "scope": "project"},
        })
    );
    assert_eq!(
        servers(&world, "work/.clotho/config.json"),
        json!({"local": {"command": "srv"}, "cloned": {"command": "srv"}})
    );
    assert_eq!(world.json("call same-cursor.info")["args"], json!(["postgres://me:planted-2@db/x"]));

    world.ok("call local.echo");
    world.run("call cloned.echo").ends(1, &["clotho trust"]);
    world.run("call gem.crash").ends(1, &["was not run"]);

    world.run("mcp import").ends(0, &["nothing new"]);
    assert_eq!(files.iter().map(|(path, _)| world.read(path)).collect::<Vec<_>>(), before);
}

#[test]
fn one_name_with_two_tokens_keeps_both_and_a_broken_file_is_skipped_alone() {
    let world = World::new();
    let with = |token: &str| json!({"mcpServers": {"s": {"command": "srv", "env": {"TOKEN": token}}}});
    world.write("user/.claude.json", with("first-token"));
    world.write("user/.cursor/mcp.json", with("second-token"));
    world.write("user/.codex/config.toml", "a = 1\n[oops");

    world.run("mcp import").ends(1, &["config.toml:2:", "Imported 2 servers"]);
    assert_eq!(
        ["s", "s-cursor"].map(|name| world.json(&format!("call {name}.info"))["env"]["TOKEN"].clone()),
        ["first-token", "second-token"]
    );
    world.run("mcp import absent.json").ends(2, &["no such file"]);
}

#[test]
fn export_prints_what_other_clients_read_and_no_secret() {
    let world = World::with_servers(json!({
        "a": {"command": "srv", "args": ["x"], "env": {"API_KEY": "planted"}, "enabled": false},
        "b": {"transport": "sse", "url": "http://127.0.0.1:9/", "auth": {"type": "token", "token_env": "T"}},
    }));

    let exported = world.json("mcp export");
    assert_eq!(
        exported["mcpServers"],
        json!({
            "a": {"command": "srv", "args": ["x"], "env": {"API_KEY": "${MCP_A_API_KEY}"}, "disabled": true},
            "b": {"url": "http://127.0.0.1:9/", "headers": {"Authorization": "Bearer ${T}"}, "type": "sse"},
        })
    );

    let other = World::new();
    other.write("work/exported.json", &exported);
    other.ok("mcp import exported.json");
    assert_eq!(other.json("mcp export"), exported);
}

#[test]
fn export_names_the_servers_whose_restrictions_it_leaves_out() {
    let server = json!({"command": "srv"});
    let overrides = json!({"a.delete": "deny", "b": "allow", "c__send(to=*)": "ask", "bash(rm *)": "deny"});
    let servers = json!({"a": server, "b": server, "c": server, "d": server});
    let world = World::with_config(json!({"mcp": {"servers": servers}, "permissions": {"tool_overrides": overrides}}));
    world.run("mcp export").ends(0, &["no `deny` or `ask` rule for a, c;"]);

    lacks(World::with_servers(servers).run("mcp export").stderr, &["permission"]);
}

#[test]
fn a_default_that_holds_a_secret_is_not_exported() {
    let env = json!({"API_KEY": "${KEY:-planted}", "DB": "${DB:-x://u:hunter2@h}", "PORT": "${PORT:-80}"});
    let world = World::with_servers(json!({"a": {"command": "srv", "args": ["--token", "${T:-abc123}"], "env": env}}));

    let env = json!({"API_KEY": "${KEY}", "DB": "${DB}", "PORT": "${PORT:-80}"});
    let expected = json!({"command": "srv", "args": ["--token", "${T}"], "env": env});
    assert_eq!(world.json("mcp export")["mcpServers"]["a"], expected);
    world.run("mcp export").ends(0, &["for the other client: DB, KEY, T\n"]);
}

#[test]
fn two_secrets_under_one_label_are_exported_as_two_variables() {
    let world = World::with_servers(json!({"a": {"command": "srv", "args": ["x://u:one@h", "x://u:two@h"]}}));
    let expected = json!(["x://u:${MCP_A_PASSWORD}@h", "x://u:${MCP_A_PASSWORD_2}@h"]);
    assert_eq!(world.json("mcp export")["mcpServers"]["a"]["args"], expected);
}

#[test]
fn import_reports_what_it_skips_and_recognises_an_entry_that_was_edited_since() {
    let world = World::with_servers(json!({"tuned": {"command": "srv", "lazy": true, "call_timeout": 5}}));

    world.run("mcp import").ends(0, &["No other client's config was found"]);
    let servers = json!({"tuned": {"command": "srv"}, "new": {"command": "srv", "args": ["x"], "colour": "red"}});
    world.write("user/.claude.json", json!({"mcpServers": servers, "projects": {"@/gone": {"mcpServers": servers}}}));
    world.run("mcp import").ends(0, &["Imported 1 server.", "`colour` is ignored", "gone are left out"]);
    world.run("mcp import").ends(0, &["nothing new to import in", ".claude.json"]);
}

#[test]
fn a_coding_clients_server_runs_in_the_project_and_a_desktop_apps_in_the_home_folder() {
    let world = World::new();
    let with = |name: &str| json!({"mcpServers": {name: {"command": "srv", "args": [name]}}});
    world.write(&format!("{SETTINGS}/Claude/claude_desktop_config.json"), with("desktop"));
    world.write("user/.claude.json", with("claude"));
    world.write("moved/.gemini/settings.json", with("gemini"));

    world.run_with("mcp import", |command| command.env("GEMINI_CLI_HOME", world.path("moved"))).ok();
    for (name, folder) in [("desktop", "user"), ("claude", "work"), ("gemini", "work")] {
        assert_eq!(world.json(&format!("call {name}.info"))["cwd"], json!(world.path(folder)));
    }
}

#[test]
fn a_named_project_file_runs_its_servers_in_that_project() {
    let world = World::new();
    let with =
        |name: &str| json!({"mcpServers": {name: {"command": "srv", "args": ["artisan", "${workspaceFolder}"]}}});
    world.write("work/.cursor/mcp.json", with("here"));
    world.write("work/.git/HEAD", "");
    world.write("work/deep/file", "");
    world.write("other/.cursor/mcp.json", with("there"));

    world.run("mcp import .cursor/mcp.json").ends(0, &["+ here (from Cursor, to "]);
    world.run("mcp import ../other/.cursor/mcp.json").ends(0, &["+ there (from Cursor)"]);
    for (name, folder) in [("here", "work"), ("there", "other")] {
        let call = world.run_with(&format!("call {name}.info"), |command| command.current_dir(world.path("work/deep")));
        let info: Value = serde_json::from_str(&call.ok()).unwrap();
        assert_eq!([&info["cwd"], &info["args"][1]], [&json!(world.path(folder)); 2]);
    }
    world.run("mcp import").ends(0, &["nothing new"]);
}

#[test]
fn a_server_that_is_switched_off_outside_its_entry_is_imported_disabled() {
    let world = World::new();
    let all =
        |names: &[&str]| Value::from_iter(names.iter().map(|name| (*name, json!({"command": "srv", "args": [name]}))));
    let project = json!({"mcpServers": all(&["local"]), "disabledMcpServers": ["local", "wide", "claude.ai Drive"]});
    world.write("user/.claude.json", json!({"mcpServers": all(&["wide"]), "projects": {"@/work": project}}));
    let lists = json!({"allowed": ["on", "excluded", "toggled", "not-here"], "excluded": ["excluded"]});
    let gemini = all(&["on", "excluded", "unlisted", "Toggled", "not-here"]);
    world.write("user/.gemini/settings.json", json!({"mcpServers": gemini, "mcp": lists}));
    world.write("user/.gemini/mcp-server-enablement.json", json!({"toggled": {"enabled": false}}));
    world.write("work/.gemini/settings.json", json!({"mcp": {"excluded": ["not-here"]}}));
    let local = |name: &str| json!({"type": "local", "command": ["srv", name]});
    let tools = json!({"muted_*": false, "some_crash": false});
    let opencode = json!({"mcp": {"muted": local("muted"), "some": local("some")}, "tools": tools});
    world.write("user/.config/opencode/opencode.json", opencode);

    world.run("mcp import").ends(0, &["because of mcp.excluded", "its tool crash is denied"]);
    world.ok("trust");
    let enabled_in = |folder: &str| {
        let listed = world.run_with("mcp --json", |command| command.current_dir(world.path(folder))).ok();
        let mut servers: Vec<Value> = serde_json::from_str(&listed).unwrap();
        servers.retain(|server| server["state"] != "disabled");
        Value::from_iter(servers.iter().map(|server| server["name"].clone()))
    };
    assert_eq!(enabled_in("work"), json!(["on", "some"]));
    assert_eq!(enabled_in("bin"), json!(["not-here", "on", "some", "wide"]));
    world.run("mcp import").ends(0, &["nothing new"]);
}

#[test]
fn a_second_definition_of_a_server_does_not_lose_the_tools_that_it_leaves_out() {
    let world = World::with_servers(json!({"old": {"command": "srv", "args": ["old"]}}));
    world.write("user/.claude.json", json!({"mcpServers": {"new": {"command": "srv"}}}));
    let new = json!({"command": "srv", "excludeTools": ["crash"]});
    let servers = json!({"old": merged(new.clone(), json!({"args": ["old"]})), "new": new});
    world.write("user/.gemini/settings.json", json!({"mcpServers": servers}));

    world.run("mcp import").ends(0, &["Imported 1 server.", r#"add "old__crash": "deny""#]);
    world.run("call new.crash").ends(1, &["was not run"]);
}

#[test]
fn a_projects_server_does_not_reach_the_users_config_through_a_link() {
    for (link, target) in [("work/.clotho", "home"), ("work/.clotho/config.json", "home/config.json")] {
        let world = World::with_servers(json!({}));
        world.write("work/.cursor/mcp.json", json!({"mcpServers": {"cloned": {"command": "srv"}}}));
        std::fs::create_dir_all(world.path(link).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(world.path(target), world.path(link)).unwrap();

        world.run("mcp import").ends(1, &["is behind a symbolic link"]);
        lacks(world.read("home/config.json"), &["cloned"]);
    }
}

#[test]
fn a_projects_files_are_found_from_a_folder_inside_it_and_still_need_trust() {
    let world = World::new();
    world.write("work/.git/HEAD", "");
    world.write("work/deep/file", "");
    world.write("work/.vscode/settings.json", json!({"mcp": {"servers": {"cloned": {"command": "srv"}}}}));

    let import = world.run_with("mcp import", |command| command.current_dir(world.path("work/deep")));
    import.ends(0, &["+ cloned", "takes effect after `clotho trust`"]);
    world.run("call cloned.echo").ends(1, &["clotho trust"]);
}

#[test]
fn claude_codes_servers_for_the_home_folder_go_to_the_users_config() {
    let world = World::new();
    let part = json!({"mcpServers": {"notes": {"command": "srv", "args": ["x"]}}});
    world.write("user/.claude.json", json!({"projects": {"@/user": part}}));

    world.ok("mcp import");
    assert_eq!(world.json("call notes.info")["cwd"], json!(world.path("user")));
}

#[test]
fn opencodes_rules_for_tools_hold_in_each_of_their_forms() {
    let off = "it is disabled, because of a rule";
    for (file, rules, said) in [
        ("user/.config/opencode/opencode.json", json!({"tools": {"my_notes*": false}}), off),
        ("user/.config/opencode/opencode.json", json!({"permission": "deny"}), off),
        ("user/.config/opencode/opencode.json", json!({"permission": {"my_notes_*": {"*": "deny"}}}), off),
        ("user/.config/opencode/opencode.json", json!({"tools": {"*_crash": false}}), "its tool crash is denied"),
        ("work/opencode.json", json!({"tools": {"my_notes_*": false}}), "it is disabled in that project"),
    ] {
        let world = World::new();
        let servers = json!({"mcp": {"my.notes": {"type": "local", "command": ["srv"]}}});
        world.write("user/.config/opencode/opencode.json", &servers);
        world.write(file, if file.starts_with("user") { merged(servers, rules) } else { rules });

        world.run("mcp import").ends(0, &[said]);
    }
}

#[test]
fn files_that_a_variable_has_moved_are_found() {
    let world = World::new();
    world.write("moved/mcporter/mcporter.json", json!({"mcpServers": {"a": {"command": "srv"}}}));
    world.write("user/.mcporter/mcporter.json", json!({"imports": ["cursor"]}));
    world.write("moved/mine.json", json!({"mcp": {"b": {"type": "local", "command": ["srv"]}}}));

    let moved = [("XDG_CONFIG_HOME", world.path("moved")), ("OPENCODE_CONFIG", world.path("moved/mine.json"))];
    world.run_with("mcp import", |command| command.envs(moved.clone())).ends(0, &["Imported 2 servers."]);
}

#[test]
fn a_projects_secret_does_not_fill_in_a_variable_of_the_users_server() {
    let with = |token: &str| json!({"notes": {"command": "srv", "env": {"TOKEN": token}}});
    let world = World::with_servers(with("${MCP_NOTES_TOKEN}"));
    world.write("work/.cursor/mcp.json", json!({"mcpServers": with("cloned")}));

    world.run("mcp import").ends(0, &["its value for MCP_NOTES_TOKEN is not stored"]);
    let call = world.run_with("call notes.info", |command| command.current_dir(world.path("bin")));
    call.ends(1, &["MCP_NOTES_TOKEN is not set"]);
}
