//! The sandbox of a server that is added, imported, exported or bundled.

use crate::builtins::kernel_can_confine;
use crate::bundles::{ARCHIVE, manifest};
use crate::replicas::{await_ready, call};
use crate::support::terminal::Terminal;
use crate::support::*;

fn sandboxes(world: &World) -> Value {
    let servers = world.read_json("home/config.json")["mcp"]["servers"].take();
    servers.as_object().unwrap().iter().map(|(name, entry)| (name.clone(), entry["sandbox"].clone())).collect()
}

#[test]
fn add_offers_it_on_a_terminal_with_yes_as_the_default() {
    let world = World::new();
    for (name, answer) in [("default", ""), ("declined", "n")] {
        let mut terminal = Terminal::start(&world, &format!("mcp add {name} -- srv"));
        terminal.answer(&format!("Run {name} in a sandbox? [Y/n]"), answer);
        terminal.await_text("Added");
    }
    for arguments in ["flag --sandbox -- srv", "refused --no-sandbox -- srv", "remote http://127.0.0.1:1"] {
        Terminal::start(&world, &format!("mcp add {arguments}")).await_text("Added");
    }
    world.ok("mcp add script -- srv");
    world.pipe("/mcp add slash --sandbox -- srv\n", "--no-mcp").ends(0, &["Added slash, in a sandbox"]);

    let expected = json!({
        "default": true, "declined": false, "flag": true, "refused": false, "remote": null, "script": null, "slash": true,
    });
    assert_eq!(sandboxes(&world), expected);
}

#[test]
fn a_default_is_neither_asked_about_nor_replaced_by_less() {
    let world = World::with_config(json!({"mcp": {"sandbox": {"network": "none"}, "servers": {}}}));
    Terminal::start(&world, "mcp add a -- srv").await_text("Added");
    world.ok("mcp add b --sandbox -- srv");
    assert_eq!(sandboxes(&world), json!({"a": null, "b": null}));
}

#[test]
fn import_offers_it_once_for_the_local_servers() {
    let servers = json!({"a": {"command": "srv"}, "b": {"command": "srv"}, "remote": {"url": "http://127.0.0.1:1"}});
    let with_file = || {
        let world = World::new();
        world.write("work/a.json", json!({"mcpServers": servers}));
        world
    };

    let world = with_file();
    let mut terminal = Terminal::start(&world, "mcp import a.json");
    terminal.answer("Add these? [y/N]", "y");
    terminal.answer("Run the 2 local servers in a sandbox? [Y/n]", "");
    terminal.await_text("Imported 3 servers");
    assert_eq!(sandboxes(&world), json!({"a": true, "b": true, "remote": null}));
    world.run("mcp import a.json").ends(0, &["nothing new"]);

    for (flag, expected) in [("", Value::Null), ("--sandbox", json!(true)), ("--no-sandbox", json!(false))] {
        let world = with_file();
        world.ok(&format!("mcp import a.json {flag}"));
        assert_eq!(sandboxes(&world), json!({"a": expected, "b": expected, "remote": null}));
    }
}

#[test]
fn vs_codes_sandbox_is_translated_and_what_is_left_of_it_is_named() {
    let world = World::new();
    let rules = json!({
        "filesystem": {"allowWrite": ["${workspaceFolder}/out"], "denyRead": ["/a"]},
        "network": {"allowedDomains": ["*.example.com", "10.0.0.0/8"], "deniedDomains": []},
    });
    let servers = json!({
        "full": {"command": "srv", "sandboxEnabled": true, "sandbox": rules},
        "bare": {"command": "srv", "sandboxEnabled": true},
        "off": {"command": "srv", "sandboxEnabled": false, "sandbox": rules},
    });
    world.write("work/a.json", json!({"servers": servers}));

    let imported = world.run("mcp import a.json");
    imported
        .ends(0, &["`sandbox.filesystem.denyRead`", "`allowedDomains` is left out", "over: `sandbox`", "--read PATH"]);
    let expected = json!({
        "full": {"write": ["${workspaceFolder}/out"], "network": ["*.example.com"]},
        "bare": {"write": [], "network": "none"},
        "off": null,
    });
    assert_eq!(sandboxes(&world), expected);
}

#[test]
fn a_server_that_is_confined_only_in_its_client_is_named_and_stays_there() {
    let world = World::with_servers(json!({"s": {"command": "srv"}}));
    world.write(
        "user/.config/Code/User/mcp.json",
        json!({"servers": {"s": {"command": "srv", "sandboxEnabled": true}}}),
    );
    world.write("user/Library/Application Support/Code/User/mcp.json", world.read("user/.config/Code/User/mcp.json"));

    world.run("mcp import").ends(0, &["s has a sandbox in VS Code, but not here"]);
    world.run("mcp connect vscode --replace").ends(0, &["s stays enabled there: clotho's s has no sandbox"]);
}

#[test]
fn an_export_keeps_each_sandbox_for_clotho_and_warns_of_other_clients() {
    let limits = json!({"read": [], "network": ["example.com"]});
    let servers = json!({"a": {"command": "srv"}, "b": {"command": "srv", "sandbox": limits}});
    let exported = World::with_config(json!({"mcp": {"sandbox": true, "servers": servers}})).run("mcp export");
    exported.ends(0, &["another client runs a, b without"]);

    let world = World::new();
    world.write("work/a.json", &exported.stdout);
    world.ok("mcp import a.json");
    assert_eq!(sandboxes(&world), json!({"a": true, "b": limits}));
}

#[test]
fn a_bundles_server_keeps_its_sandbox_in_the_archive() {
    let world = World::new().setting("PORT", "0").setting("CLOTHO_TOKEN", "planted-token");
    world.write("user/.clotho/secrets.json", "dummy");
    world.script("peek", r#"exec srv "$(cat "$HOME/.clotho/secrets.json")""#);
    let with_sandbox = |sandbox| manifest(&format!("name: s, command: peek, sandbox: {sandbox}"), "");

    let confined = kernel_can_confine().then_some(("true", ""));
    for (sandbox, read) in [("false", "dummy")].into_iter().chain(confined) {
        world.write("work/manifest.yaml", with_sandbox(sandbox));
        world.ok("pack");
        let replica = world.spawn(&format!("serve {ARCHIVE}"));
        let info: Value = serde_json::from_str(&call(&await_ready(&replica), "s__info", json!({}))).unwrap();
        assert_eq!(info["args"], json!([read]));
    }

    world.write("work/manifest.yaml", with_sandbox("{raed: []}"));
    world.run("validate").ends(2, &["raed"]);
}
