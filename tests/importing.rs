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
            "same": {"command": "srv"},
            "remote": {"url": "http://127.0.0.1:9/sse", "headers": {"Authorization": "Bearer ${MCP_REMOTE_TOKEN}"}},
            "same-cursor": {"command": "srv", "args": ["postgres://me:${MCP_SAME_PASSWORD}@db/x"], "note": "kept"},
            "rel_ative": {"command": "srv", "args": ["dist/index.js"], "scope": "project"},
            "wind": {"url": "http://127.0.0.1:9/?api_key=${MCP_WIND_API_KEY}", "disabled": true},
            "codex": {"url": "http://127.0.0.1:9/", "call_timeout": 5, "auth": {"type": "token", "token_env": "T"}},
            "gem": {"command": "srv", "env": {"API_KEY": "${MCP_GEM_API_KEY}"}, "call_timeout": 3.0},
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
fn two_secrets_under_one_label_are_exported_as_two_variables() {
    let world = World::with_servers(json!({"a": {"command": "srv", "args": ["x://u:one@h", "x://u:two@h"]}}));
    let expected = json!(["x://u:${MCP_A_PASSWORD}@h", "x://u:${MCP_A_PASSWORD_2}@h"]);
    assert_eq!(world.json("mcp export")["mcpServers"]["a"]["args"], expected);
}

#[test]
fn import_reports_what_it_skips_and_recognises_an_entry_that_was_edited_since() {
    let world = World::with_servers(json!({"tuned": {"command": "srv", "lazy": true, "call_timeout": 5}}));

    world.run("mcp import").ends(0, &["No other client's config was found"]);
    let servers = json!({"tuned": {"command": "srv"}, "new": {"command": "srv", "args": ["x"], "envFile": ".env"}});
    world.write("user/.claude.json", json!({"mcpServers": servers, "projects": {"@/gone": {"mcpServers": servers}}}));
    world.run("mcp import").ends(0, &["Imported 1 server.", "`envFile` is ignored", "gone are left out"]);
    world.run("mcp import").ends(0, &["nothing new to import in", ".claude.json"]);
}
