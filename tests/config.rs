//! Config files as people write them, and edits to them.

use crate::support::*;

/// Each server's state, then the arguments that it got or a word of its error.
#[track_caller]
fn check(text: &str, expected: &[(&str, &str, Value)]) {
    let world = World::new().setting("WORD", "hello");
    world.write("home/config.json", text);
    let servers = world.json("mcp --wait --json");
    assert_eq!(servers.as_array().unwrap().len(), expected.len(), "{servers:#}");
    for (name, state, detail) in expected {
        let server = world.server(name);
        assert_eq!(server["state"], *state, "{server:#}");
        match detail {
            Value::Array(_) => assert_eq!(world.json(&format!("call '{name}.info'"))["args"], *detail),
            Value::String(word) => has(&server["error"], &[word]),
            _ => {}
        }
    }
}

#[test]
fn each_clients_layout_is_read() {
    check(
        r#"{"mcp": {"servers": {"on": {"transport": "stdio", "command": "srv", "args": ["1"], "tool_prefix": "p"},
            "off": {"command": "srv", "enabled": false, "tool_prefix": null, "auth": null}}}}"#,
        &[("on", "ready", json!(["1"])), ("off", "disabled", Value::Null)],
    );
    check(
        r#"{"theme": "dark", "mcpServers": {"on": {"command": "srv", "args": ["${WORD}", "$WORD"]},
            "off": {"command": "srv", "disabled": true, "alwaysAllow": []}}}"#,
        &[("on", "ready", json!(["hello", "hello"])), ("off", "disabled", Value::Null)],
    );
    check(
        r#"{ // an editor's
            "servers": {"on": {"type": "stdio", "command": "srv", "args": ["${env:WORD}", "${UNSET:-else}",],},
            /* only the editor can ask */ "asks": {"command": "srv", "env": {"K": "${input:pin}"}},},}"#,
        &[("on", "ready", json!(["hello", "else"])), ("asks", "failed", json!("input:pin"))],
    );
}

#[test]
fn a_file_as_an_editor_saves_it_is_read() {
    check(
        "\u{feff}{\r\n\t\"mcpServers\": {\"Mes données\": {\"command\": \"srv\", \"args\": [\"été\"]}}\r\n}  \r\n",
        &[("Mes données", "ready", json!(["été"]))],
    );
    check("", &[]);
    check("// nothing yet\n", &[]);
}

#[test]
fn shell_style_commands_and_values_are_accepted() {
    check(
        r#"{"mcpServers": {"split": {"command": "srv a 'b c' $WORD"}, "typed": {"command": "srv", "args": [80, false, "pa$sword"], "env": {"N": 5}}}}"#,
        &[("split", "ready", json!(["a", "b c", "hello"])), ("typed", "ready", json!(["80", "false", "pa$sword"]))],
    );
}

#[test]
fn a_command_with_a_space_in_its_path_is_not_split() {
    let world = World::with_servers(json!({"s": {"command": "@/bin/my srv"}}));
    world.script("my srv", "exec srv whole");
    assert_eq!(world.json("call s.info")["args"], json!(["whole"]));
}

#[test]
fn one_bad_entry_fails_alone() {
    check(
        r#"{"mcpServers": {"good": {"command": "srv"}, "typo": {"comand": "srv"}, "unset": {"command": "srv", "env": {"K": "${UNSET}"}},
            "two__bars": {"command": "srv"}, "remote": {"type": "sse"}, "text": "srv"}}"#,
        &[
            ("good", "ready", json!([])),
            ("typo", "failed", json!("`command`")),
            ("unset", "failed", json!("UNSET")),
            ("two__bars", "failed", json!("`__`")),
            ("remote", "failed", json!("`url`")),
            ("text", "failed", json!("config.json:2:")),
        ],
    );
}

#[test]
fn a_broken_file_is_located_and_never_overwritten() {
    let world = World::new();
    let broken = "{\"mcpServers\": {\n  \"a\": {\"command\": \"srv\"}\n  \"b\": {\"command\": \"srv\"}\n}}\n";
    world.write("home/config.json", broken);

    for edit in ["mcp add c -- srv", "mcp remove a", "mcp disable a", "permission mode readonly", "reload"] {
        world.run(edit).ends(2, &["config.json:2:26: "]);
    }

    assert_eq!(world.read("home/config.json"), broken);
    world.run("mcp").ends(0, &["config.json:2:26: "]);
    world.run("call bash 'command=echo built-in'").ends(0, &["built-in", "config.json:2:26: "]);
}

#[test]
fn edits_keep_comments_and_unknown_keys() {
    let world = World::new();
    world.write("home/config.json", "{\n  // mine\n  \"later\": 1,\n  \"mcpServers\": {\n    \"a\": { \"command\": \"srv\", \"disabled\": true } // why\n  }\n}\n");

    world.ok("mcp add b --env K=v=w -- srv --flag");
    world.ok("mcp add c http://127.0.0.1:9/mcp --header 'X-Team: a:b'");
    world.ok("mcp disable c");
    world.ok("mcp enable a");
    has(
        world.read("home/config.json"),
        &["// mine", "// why", "\"later\": 1", "\"disabled\": false", "\"X-Team\": \"a:b\""],
    );

    let info = world.json("call b.info");
    assert_eq!(info["args"], json!(["--flag"]));
    assert_eq!(info["env"]["K"], json!("v=w"));

    world.run("mcp --wait").ends(0, &["unknown key `later`"]);
    assert_eq!([world.server("a")["state"].clone(), world.server("c")["state"].clone()], ["ready", "disabled"]);

    world.ok("mcp remove b");
    assert_eq!(world.server("b"), Value::Null);

    world.run("mcp remove b").ends(2, &["no server `b`"]);
    world.run("mcp add a -- srv").ends(2, &["already a server `a`"]);
    world.run("mcp add x__y -- srv").ends(2, &["`__`"]);
    world.run("mcp add d npx").ends(2, &["after `--`"]);
}

#[test]
fn a_first_edit_makes_a_private_home_and_a_later_one_keeps_a_link() {
    let world = World::new();

    world.ok("mcp add a -- srv ./data");
    assert_eq!(mode_of(world.path("home")), 0o700);
    assert_eq!(mode_of(world.path("home/config.json")), 0o600);
    assert_eq!(world.read_json("home/config.json")["mcp"]["servers"]["a"]["args"], json!([world.path("work/data")]));

    std::fs::rename(world.path("home/config.json"), world.path("user/dotfile")).unwrap();
    std::os::unix::fs::symlink(world.path("user/dotfile"), world.path("home/config.json")).unwrap();
    world.ok("mcp disable a");
    has(world.read("user/dotfile"), &["\"enabled\": false"]);
}

#[test]
fn edits_made_at_once_are_all_kept() {
    let world = World::new();

    let edits: Vec<_> = (0..8).map(|number| world.spawn(&format!("mcp add s{number} -- srv"))).collect();
    for edit in edits {
        edit.finish().ok();
    }

    assert_eq!(world.read_json("home/config.json")["mcp"]["servers"].as_object().unwrap().len(), 8);
}

#[test]
fn a_user_config_server_takes_secrets_then_dotenv_then_the_environment() {
    let world = World::with_servers(json!({"s": {"command": "srv", "args": ["${A}", "${B}", "${C}", "~/x"]}}));
    let world = world.setting("A", "env").setting("B", "env").setting("C", "env");
    world.write("home/.env", "# mine\r\nA=dotenv\r\nexport B=\"dot env\"\r\n");

    world.pipe("secret\n", "secret set A").ok();
    assert_eq!(world.json("call s.info")["args"], json!(["secret", "dot env", "env", world.path("user/x")]));
    assert_eq!(
        world.server("s")["variables"],
        json!({"A": "the secret store", "B": ".env", "C": "the daemon's environment"})
    );
}

#[test]
fn a_sessions_options_do_not_affect_other_sessions() {
    let world = World::with_servers(json!({"home": {"command": "srv", "tool_filter": ["echo"]}}));
    world.write("work/other.json", json!({"mcpServers": {"other": {"command": "srv", "tool_filter": ["info"]}}}));

    let pid = world.json("--mcp-config other.json call other.info")["pid"].clone();
    assert_eq!(world.tool_names("--mcp-config other.json"), ["other__info"]);
    assert_eq!(world.tool_names(""), ["home__echo"]);
    assert_eq!(world.tool_names("--no-mcp"), [""; 0]);
    await_gone(pid);

    world.run("--mcp-config absent.json tools").ends(2, &["absent.json: no such config file"]);
    world.write("work/other.json", "{");
    world.run("--mcp-config other.json tools").ends(2, &["other.json:1:"]);
}

#[test]
fn the_quickstart_works_with_nothing_installed() {
    let world = World::new().setting("PATH", "/nowhere");
    world.write("work/notes/a.txt", "inside");
    world.write("user/private", "outside");
    std::os::unix::fs::symlink(world.path("user/private"), world.path("work/link")).unwrap();
    let script =
        "/call files__list_directory\n/call files.read_file path=notes/a.txt\n/call files.read_file path=link\n";

    let outcome =
        world.pipe(script, &format!("--mcp-config '{}/examples/quickstart.json'", env!("CARGO_MANIFEST_DIR")));
    outcome.ends(0, &["link\nnotes/\n", "inside", "link: it is outside"]);
}

#[test]
fn a_broken_file_keeps_its_deny_rules_even_through_a_restart() {
    let world = World::with_config(json!({"permissions": {"tool_overrides": {"bash": "deny"}}}));
    world.write("work/.clotho/config.json", json!({"permissions": {"tool_overrides": {"glob": "deny"}}}));

    world.run("call bash command=true").ends(1, &["refuses it"]);
    world.write("work/.clotho/config.json", "{");

    for check in ["reload", "doctor"] {
        world.run(check).ends(2, &[".clotho/config.json:1:"]);
    }

    world.write("home/config.json", "{");
    world.run("restart").ends(0, &["warning: "]);
    world.run("call bash command=true").ends(1, &["refuses it", "its servers are off"]);
    world.run("call glob pattern=*").ends(1, &["refuses it", ".clotho/config.json:1:"]);
    world.run("permissions").ends(0, &["bash", "last good"]);
    lacks(world.run("mcp").stderr, &["No servers yet"]);
}

#[test]
fn a_broken_profile_file_is_reported_and_its_keys_stay_withheld() {
    let world = World::new().setting("MINE", "planted");
    world.write(
        "home/profiles.json",
        json!({"profiles": {"a": {"provider": "openai", "model": "m", "api_key_env": "MINE"}}}),
    );

    world.ok("mcp");
    world.write("home/profiles.json", "{");
    world.run("call bash 'command=echo [$MINE]'").ends(0, &["[]", "profiles.json:1:"]);
}

#[test]
fn common_mistakes_get_a_suggested_fix() {
    let world = World::new();
    world.write("work/.mcp.json", json!({"mcpServers": {"theirs": {"command": "srv"}}}));

    for (line, remedy) in [
        ("mcp add x npx -y foo", "put `--` before"),
        ("call bash --command true", "key=value"),
        ("secret set A planted", "give only the name"),
        ("--timeout 5 call bash", "go after a command"),
        ("version", "clotho --version"),
        ("chat new", "/chat new works only in the REPL"),
        ("mcp disable theirs", "add --mcp-config"),
    ] {
        let outcome = world.run(line);
        outcome.ends(2, &[remedy]);
        lacks(outcome.stderr, &["planted"]);
    }

    world.run("--deny bsah call glob pattern=*").ends(0, &["`bsah` matches no tool (did you mean bash?)"]);
    world.run("'what is this?'").ends(1, &["no model"]);
    world.pipe("clotho status\n", "").ends(0, &["is running"]);
}

#[test]
fn a_typo_in_a_profile_never_sends_a_chat_or_a_key_elsewhere() {
    let world = World::new();
    let with =
        |more| json!({"default": "a", "profiles": {"a": merged(json!({"provider": "openai", "model": "m"}), more)}});

    for (more, message) in [
        (json!({"baseUrl": "http://127.0.0.1:9"}), "unknown key `baseUrl`; use base_url"),
        (json!({"api_key_env": "sk-planted"}), "takes the name of a variable"),
    ] {
        world.write("home/profiles.json", with(more));

        let outcome = world.run("-p go");
        outcome.ends(2, &["profiles.json:", message]);
        lacks(outcome.stderr, &["planted"]);
        world.run("profiles").ends(0, &["openai/m", message]);
    }

    world.write("home/profiles.json", with(json!({"context_windows": 1})));
    world.run("profiles").ends(0, &["did you mean context_window?"]);
    world.run("profile add b --provider openai --api-key-env sk-planted").ends(2, &["takes the name of a variable"]);
    world.ok("profile add b --provider ollama");
    world.run("profile remove a").ends(0, &["b is now the default"]);
    world.ok("profile remove b");
    assert_eq!(world.read_json("home/profiles.json"), json!({"profiles": {}}));
}

#[test]
fn reload_reports_bad_entries_and_typos() {
    let servers = json!({"good": {"command": "srv", "timout": 1}, "bad": {"args": []}});
    let world = World::with_config(json!({"mcpServers": servers, "toolsets": {"t": {"disallowedTools": ["goodd"]}}}));

    world.ok("mcp --wait");
    world
        .run("reload")
        .ends(0, &["bad: ", "give it a `command`", "`timout`", "in the toolset t, `goodd` matches no tool"]);
}

#[test]
fn trust_can_be_revoked() {
    let world = World::new();
    world.write("work/.mcp.json", json!({"mcpServers": {"theirs": {"command": "srv"}}}));

    world.ok("trust");
    world.ok("call theirs.echo");
    world.run("trust --revoke").ends(0, &["1 server"]);
    world.run("call theirs.echo").ends(1, &["clotho trust"]);
}

/// Limit: A config, `.env` or other file that you write
#[test]
fn a_server_past_the_limit_is_not_added_and_a_file_with_too_many_can_be_repaired() {
    let servers = |count: usize| -> Value {
        (0..count).map(|number| (format!("s{number}"), json!({"command": "true", "enabled": false}))).collect()
    };
    let world = World::with_servers(servers(1000)).capped();

    world.run("mcp add one-more -- true").ends(2, &["limit of 1000 servers"]);
    world.ok("reload");

    world.configure(json!({"mcpServers": servers(1001)}));
    world.run("reload").ends(2, &["limit of 1000 servers", "mcp remove"]);
    world.ok("mcp remove s7");
    world.ok("reload");
}

#[test]
fn a_number_or_a_boolean_in_quotes_is_read_as_what_it_says() {
    let quoted = json!({"command": "srv", "timeout": "30", "call_timeout": "2m", "lazy": "True", "disabled": "false"});
    let world = World::with_servers(json!({"a": quoted, "b": {"command": "srv", "timeout": "soon"}}));

    let expected = json!({"a": {"command": "srv", "timeout": 30.0, "call_timeout": 120.0, "lazy": true}});
    assert_eq!(world.json("mcp export")["mcpServers"], expected);
    has(&world.server("b")["error"], &["`timeout`: expected a number, not text"]);
}

#[test]
fn a_timeout_in_milliseconds_and_an_env_file_for_a_remote_server_get_warnings() {
    let entry = json!({"url": "http://127.0.0.1:9/", "timeout": 60000, "env_file": "x", "enabled": false});
    let world = World::with_servers(json!({"a": entry}));

    world.run("mcp").ends(0, &["`timeout` is in seconds", "`env_file` is ignored for a remote server"]);
}

#[test]
fn a_config_that_was_pasted_with_its_markdown_fence_says_so() {
    let world = World::new();
    world.write("home/config.json", "Add this:\n```json\n{}\n```\n");

    world.run("mcp export").ends(2, &["config.json:2:1: this is a Markdown fence"]);
}

#[test]
fn an_env_file_adds_variables_below_env_and_a_missing_or_broken_one_fails_its_server() {
    let with = |file: &str| json!({"command": "srv", "env_file": file, "env": {"B": "entry"}});
    let servers = json!({"good": with("~/good.env"), "missing": with("absent.env"), "broken": with("~/broken.env")});
    let world = World::with_servers(servers).setting("OPENAI_API_KEY", "planted");
    world.write("user/good.env", "A=file\nB=file\nC=${OPENAI_API_KEY:-withheld}\n");
    world.write("user/broken.env", "A=1\nplanted\n");

    let env = world.json("call good.info")["env"].clone();
    assert_eq!([&env["A"], &env["B"], &env["C"]], ["file", "entry", "withheld"]);
    has(&world.await_state("missing", "failed")["error"], &["fix its `env_file`", "absent.env: no such file"]);
    has(&world.await_state("broken", "failed")["error"], &["broken.env:2:1"]);
}
