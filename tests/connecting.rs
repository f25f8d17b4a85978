//! `mcp connect` and `mcp disconnect`.

use crate::support::mcp::{Era, McpClient};
use crate::support::terminal::Terminal;
use crate::support::*;

#[test]
fn each_client_gets_an_entry_that_import_can_read_and_print_writes_nothing() {
    let world = World::new();
    for client in ["claude-desktop", "claude-code", "cursor", "vscode", "windsurf", "codex", "gemini"] {
        let printed = world.run(&format!("mcp connect {client} --print --expose search"));
        printed.ends(0, &[&executable(), "search", "CLOTHO_HOME"]);

        let path = printed.stderr.trim().split_once(" reads ").unwrap().1;
        assert!(!std::path::Path::new(path).exists());

        world.run(&format!("mcp connect {client}")).ends(0, &["+ ", "permission rules name the old tools"]);
        has(std::fs::read_to_string(path).unwrap(), &[&executable()]);
    }
    world.run("mcp import").ends(0, &["nothing new"]);
}

#[test]
fn entries_that_clotho_serves_are_disabled_on_request_and_restored() {
    let json = "{\n  // mine\n  \"mcpServers\": {\n    \"a\": {\"command\": \"srv\", \"env\": {\"TOKEN\": \"planted\"}}\n  }\n}\n";
    let toml = "# mine\nmodel = 'm'\n\n[mcp_servers.a]\ncommand = 'srv'\nenv = { TOKEN = 'planted' }\n";
    for (client, file, original) in
        [("cursor", "user/.cursor/mcp.json", json), ("codex", "user/.codex/config.toml", toml)]
    {
        let world = World::new();
        world.write(file, original);

        world.run(&format!("mcp connect {client} --replace")).ends(0, &["does not serve a"]);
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
