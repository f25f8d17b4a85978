//! The sandbox of a server that is added, imported, exported or bundled.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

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
    world.run("mcp add b --sandbox -- srv").ends(0, &["Added b, in a sandbox"]);

    let brings = |sandbox: bool| json!({"command": "srv", "enabled": false, "sandbox": sandbox});
    world.write("work/a.json", json!({"mcpServers": {"on": brings(true), "off": brings(false)}}));
    let imported = world.ok("mcp import a.json");
    assert_eq!(imported.matches("looser than your `mcp.sandbox`").count(), 1);
    assert_eq!(sandboxes(&world), json!({"a": null, "b": null, "on": null, "off": false}));
}

#[test]
fn asking_import_for_a_sandbox_leaves_no_server_unconfined_without_a_word() {
    let world = World::new();
    world.ok("mcp add present -- srv");
    let servers = json!({"present": {"command": "srv"}, "off": {"command": "srv", "sandbox": false}});
    world.write("work/a.json", json!({"mcpServers": servers}));

    world.run("mcp import a.json --sandbox").ends(0, &["without a sandbox; run `clotho mcp sandbox present`"]);
    assert_eq!(sandboxes(&world), json!({"present": null, "off": true}));

    world.write("work/a.json", json!({"mcpServers": {"hasty": {"command": "srv"}}}));
    Terminal::start(&world, "mcp import a.json --yes").await_text("Without --sandbox, hasty can read your logins");
}

#[test]
fn no_sandboxed_server_is_added_while_an_older_daemon_would_start_it() {
    let world = World::with_config(json!({}));
    world.write("work/a.json", json!({"mcpServers": {"s": {"command": "srv"}}}));
    let busy_daemon = UnixListener::bind(world.path("home/gateway.sock")).unwrap();
    let result = json!({"protocolVersion": 1, "agentInfo": {"name": "clotho", "version": "0.1.0"}, "stopping": false});
    std::thread::spawn(move || {
        for stream in busy_daemon.incoming().flatten() {
            for line in BufReader::new(&stream).lines().map_while(Result::ok).skip(1) {
                let request: Value = serde_json::from_str(&line).unwrap();
                _ = writeln!(&stream, "{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
            }
        }
    });

    for command in ["mcp add s --sandbox -- srv", "mcp import a.json --sandbox"] {
        world.run(command).ends(1, &["without its sandbox; run `clotho restart`"]);
    }
    assert_eq!(world.read_json("home/config.json"), json!({}));
    std::fs::remove_file(world.path("home/gateway.sock")).unwrap();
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
fn a_server_that_is_confined_more_in_its_client_is_named_and_stays_there() {
    let world = World::new();
    world.write(
        "user/.config/Code/User/mcp.json",
        json!({"servers": {"s": {"command": "srv", "sandboxEnabled": true}}}),
    );
    world.write("user/Library/Application Support/Code/User/mcp.json", world.read("user/.config/Code/User/mcp.json"));

    for ours in [json!(null), json!(true), json!({"network": "none"})] {
        world.configure(json!({"mcpServers": {"s": {"command": "srv", "sandbox": ours}}}));
        let remedy = r#"set "sandbox": {"write":[],"network":"none"}"#;
        world.run("mcp import").ends(0, &["s has a stricter sandbox in VS Code than here", remedy]);
        world.run("mcp connect vscode --replace").ends(0, &["s stays enabled there: its sandbox is stricter"]);
    }
}

#[test]
fn an_export_keeps_each_sandbox_for_clotho_and_warns_of_other_clients() {
    let limits = json!({"read": [], "network": ["example.com"]});
    let with = |sandbox: &Value| json!({"command": "srv", "sandbox": sandbox});
    let servers = json!({"a": {"command": "srv"}, "b": with(&limits), "c": with(&json!({}))});
    let exported = World::with_config(json!({"mcp": {"sandbox": true, "servers": servers}})).run("mcp export");
    exported.ends(0, &["another client runs a, b, c without"]);

    let world = World::new();
    world.write("work/a.json", &exported.stdout);
    world.ok("mcp import a.json");
    assert_eq!(sandboxes(&world), json!({"a": true, "b": limits, "c": {"network": "all"}}));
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
