//! `mcp connect` and `mcp disconnect`.

use crate::support::mcp::{Era, McpClient};
use crate::support::terminal::Terminal;
use crate::support::*;

#[test]
fn each_client_gets_an_entry_that_import_can_read_and_print_writes_nothing() {
    let world = World::new();
    let clients = "claude-desktop claude-code cursor vscode windsurf codex gemini opencode zed goose cline mcporter";
    for client in clients.split(' ') {
        let printed = world.run(&format!("mcp connect {client} --print --expose search"));
        printed.ends(0, &[&executable(), "search", "CLOTHO_HOME"]);

        let path = printed.stderr.trim().split_once(" reads ").unwrap().1;
        assert!(!std::path::Path::new(path).exists());

        let connected = world.run(&format!("mcp connect {client}"));
        connected.ends(0, &["+ "]);
        lacks(connected.stderr, &["permission rules"]);
        has(std::fs::read_to_string(path).unwrap(), &[&executable()]);
    }
    world.run("mcp import").ends(0, &["nothing new"]);
}

#[test]
fn entries_that_clotho_serves_are_disabled_on_request_and_restored() {
    let json = "{\n  // mine\n  \"mcpServers\": {\n    \"a\": {\"command\": \"srv\", \"env\": {\"TOKEN\": \"planted\"}}\n  }\n}\n";
    let toml = "# mine\nmodel = 'm'\n\n[mcp_servers.a]\ncommand = 'srv'\nenv = { TOKEN = 'planted' }\n";
    let yaml =
        "extensions:\n  # mine\n  a:\n    type: stdio\n    cmd: srv\n    envs:\n      TOKEN: planted\nGOOSE_MODEL: m\n";
    let opencode =
        r#"{/* mine */ "mcp": {"a": {"type": "local", "command": ["srv"], "environment": {"TOKEN": "planted"}}}}"#;
    for (client, file, original) in [
        ("cursor", "user/.cursor/mcp.json", json),
        ("codex", "user/.codex/config.toml", toml),
        ("goose", "user/.config/goose/config.yaml", yaml),
        ("opencode", "user/.config/opencode/opencode.jsonc", opencode),
        ("zed", "user/.config/zed/settings.json", &json.replace("mcpServers", "context_servers")),
    ] {
        let world = World::new();
        world.write(file, original);

        world
            .run(&format!("mcp connect {client} --replace"))
            .ends(0, &["does not serve a", "rules name the old tools"]);
        assert_eq!(world.read(&format!("{file}.clotho-backup-1")), original);

        world.ok("mcp import");

        let mut terminal = Terminal::start(&world, &format!("mcp connect {client}"));
        terminal.answer("restores them. [y/N]", "y");
        terminal.answer("change? [y/N]", "y");

        lacks(terminal.await_text("Connected") + &world.read(file), &["planted"]);

        lacks(world.ok(&format!("mcp disconnect {client}")), &["planted"]);
        has(world.read(file), &["mine", "planted"]);
        lacks(world.read(file), &["clotho"]);

        world.run("mcp import").ends(0, &["nothing new"]);
        world.run(&format!("mcp disconnect {client}")).ends(0, &["is not connected"]);
    }
}

#[test]
fn a_clients_broken_file_is_left_alone() {
    let world = World::new();
    world.write("user/.claude.json", "{\"a\": ");

    world.run("mcp connect claude-code").ends(2, &[".claude.json:1:"]);
    assert_eq!(world.read("user/.claude.json"), "{\"a\": ");
}

#[test]
fn a_project_file_that_the_client_loads_itself_is_not_served_twice() {
    let world = World::new();
    let server = |name: &str| json!({"mcpServers": {name: {"command": "srv", "tool_filter": ["echo"]}}});
    world.write("project/.mcp.json", server("theirs"));
    world.write("project/.clotho/config.json", server("ours"));

    world.run_with("trust", |command| command.current_dir(world.path("project"))).ok();
    world.ok("mcp connect claude-code");
    let args = world.read_json("user/.claude.json")["mcpServers"]["clotho"]["args"].clone();
    let flags: String = args.as_array().unwrap()[2..].iter().map(|word| format!(" {word}")).collect();

    assert_eq!(
        McpClient::start(&world, &format!("--project @/project {flags}"), Era::Initialize).tool_names(),
        ["ours__echo"]
    );
    assert_eq!(
        McpClient::start(&world, "--project @/project", Era::Initialize).tool_names(),
        ["ours__echo", "theirs__echo"]
    );
}

#[test]
fn an_entry_stays_enabled_unless_clotho_would_give_the_same_tools() {
    let entry = |token: &str| json!({"command": "srv", "env": {"TOKEN": token}});
    let shared =
        json!({"a": entry("of-home"), "b": {"command": "absent"}, "c": entry("c"), "d": entry("d"), "e": entry("e")});
    let world = World::with_config(json!({
        "mcpServers": merged(shared.clone(), json!({"d-off": merged(entry("e"), json!({"enabled": false}))})),
        "toolsets": {"few": {"disallowedTools": ["c__echo"]}},
        "permissions": {"tool_overrides": {"d__echo": "deny"}},
    }));
    world.write("user/.cursor/mcp.json", json!({"mcpServers": merged(shared, json!({"a": entry("of-work")}))}));
    let said = [
        "does not serve a",
        "b stays enabled there: clotho's b is not ready",
        "withholds c__echo",
        "withholds d__echo",
    ];

    world.run("mcp connect cursor --replace --toolset few").ends(0, &said);
    let left = world.read_json("user/.cursor/mcp.json")["mcpServers"].clone();
    assert_eq!(Vec::from_iter(left.as_object().unwrap().keys()), ["a", "b", "c", "d", "clotho"]);
}

#[test]
fn each_client_gets_the_entry_in_its_own_form_and_disconnect_gives_the_file_back() {
    let goose = "# mine\nextensions:\n    developer:\n        type: builtin # kept\n\n# next\nGOOSE_MODEL: m\n";
    let opencode_2 = "{\n  \"mcp\": {\n    \"servers\": {\n      \"a\": {\"type\": \"local\", \"command\": [\"x\"]}\n    }\n  }\n}\n";
    for (client, file, original, added) in [
        (
            "goose",
            "goose/config.yaml",
            goose,
            "# kept\n    clotho:\n        name: \"clotho\"\n        type: \"stdio\"\n",
        ),
        ("opencode", "opencode/opencode.json", opencode_2, "\n      \"clotho\": {\n        \"type\": \"local\","),
    ] {
        let world = World::new();
        let file = format!("user/.config/{file}");
        world.write(&file, original);

        world.ok(&format!("mcp connect {client}"));
        has(world.read(&file), &[added]);
        world.ok(&format!("mcp disconnect {client}"));
        assert_eq!(world.read(&file), original);
    }
}

#[test]
fn a_file_whose_layout_would_be_lost_is_left_alone() {
    for (client, file, original, said) in [
        ("goose", "user/.config/goose/config.yaml", "extensions: {a: {type: builtin}}\n", "cannot be kept"),
        ("cursor", "user/.cursor/mcp.json", r#"{"mcpServers": [{"command": "x"}]}"#, "does not hold servers by name"),
    ] {
        let world = World::new();
        world.write(file, original);

        world.run(&format!("mcp connect {client}")).ends(2, &[said]);
        assert_eq!(world.read(file), original);
    }
}

#[test]
fn claude_codes_entries_for_a_project_are_disabled_and_restored_too() {
    let world = World::new();
    let project = json!({"mcpServers": {"a": {"command": "srv", "args": ["x"]}, "broken": {"command": "absent"}}});
    world.write("other/file", "");
    world.write("user/.claude.json", json!({"mcpServers": {}, "projects": {"@/work": project, "@/other": project}}));
    let original = world.read_json("user/.claude.json");
    world.ok("mcp import");

    world.run("mcp connect claude-code --replace").ends(0, &["broken stays enabled there"]);
    for folder in ["work", "other"] {
        let left = &world.read_json("user/.claude.json")["projects"][world.path(folder).to_str().unwrap()];
        assert_eq!(left["mcpServers"], json!({"broken": {"command": "absent"}}));
    }

    world.ok("mcp disconnect claude-code");
    assert_eq!(world.read_json("user/.claude.json"), original);
}

#[test]
fn codexs_file_keeps_its_line_ends_and_the_comments_above_a_replaced_entry() {
    let world = World::with_servers(json!({"a": {"command": "srv", "env": {"K": "1"}}}));
    let original =
        "# mine\r\n[mcp_servers.a]\r\ncommand = 'srv'\r\n[mcp_servers.a.env]\r\nK = '1'\r\n[tui]\r\nx = 1\r\n";
    world.write("user/.codex/config.toml", original);

    for (command, present, absent) in [
        ("connect codex --replace", "mcp_servers.clotho", "mcp_servers.a"),
        ("disconnect codex", "mcp_servers.a", "clotho"),
    ] {
        world.ok(&format!("mcp {command}"));
        let text = world.read("user/.codex/config.toml");
        has(&text, &["# mine\r\n", "[tui]\r\nx = 1\r\n", present]);
        lacks(text.replace("\r\n", " "), &["\n", absent]);
    }
}

#[test]
fn an_entry_that_is_off_in_the_client_is_left_alone() {
    let world = World::with_servers(json!({"a": {"command": "srv"}}));
    world.write("user/.cursor/mcp.json", json!({"mcpServers": {"a": {"command": "srv", "disabled": true}}}));

    world.ok("mcp connect cursor --replace");
    assert_eq!(world.read_json("user/.cursor/mcp.json")["mcpServers"]["a"]["disabled"], true);
}

#[test]
fn connecting_again_warns_of_a_flag_that_is_dropped_and_of_a_delay_that_is_too_long() {
    let world = World::new();
    for client in ["cursor", "opencode"] {
        let connect = |flags: &str| world.run(&format!("mcp connect {client} {flags}")).stderr;
        lacks(connect("--read-only --expose code"), &["the old entry", "may give up"]);

        let warnings = connect("--expose search --detach-after 90");
        has(&warnings, &["the old entry has --read-only", "--detach-after 50 is safe"]);
        lacks(&warnings, &["has --expose"]);
    }
}
