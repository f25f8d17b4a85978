//! Package managers move and remove the executable, also while it runs.

use rustix::process::Signal;

use crate::support::rpc::Rpc;
use crate::support::*;

fn shell(world: &World, line: &str) -> Outcome {
    Running::of(world.program("sh").current_dir(world.path("")).args(["-ec", line])).finish()
}

/// Gives the executable another real path. A hard link is much faster than a copy, where it is possible.
fn install_in(world: &World, folder: &str) {
    let from = executable();
    shell(world, &format!("mkdir -p {folder}; ln '{from}' {folder}/clotho || cp '{from}' {folder}/clotho")).ok();
}

#[test]
fn a_bridge_whose_executable_was_upgraded_starts_the_next_daemon_from_the_new_one() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    install_in(&world, "Cellar/1");
    shell(&world, "ln -s ../Cellar/1/clotho bin/clotho").ok();
    let mut serve = world.program("clotho");
    serve.args(["mcp", "serve"]);
    let mut client = Rpc::start(serve);
    client.request("initialize", mcp::initialize_params());

    install_in(&world, "Cellar/2");
    shell(&world, "ln -sf ../Cellar/2/clotho bin/clotho; rm -r Cellar/1").ok();
    // The reply to this call shows that the bridge has seen the daemon end.
    let lost = client.begin("tools/call", json!({"name": "s__sleep", "arguments": {"ms": 60_000}}));
    world.await_journal("tools/call", 1);
    signal(&world.daemon_pid(), Signal::KILL);
    has(client.reply_to(lost), &["outcome is unknown"]);

    has(client.request("tools/call", json!({"name": "s__sleep", "arguments": {"ms": 1}})), &["slept"]);
}

#[test]
fn a_daemon_whose_executable_is_gone_says_so_and_a_restart_helps() {
    let world = World::new();
    install_in(&world, "old");
    shell(&world, "old/clotho mcp; rm -r old").ok();
    world.configure(json!({"mcpServers": {
        "files": {"command": "clotho", "args": ["mcp", "files", "."]},
        "confined": merged(fixture(json!({})), json!({"sandbox": true})),
    }}));
    world.ok("reload");

    let remedy = ["old/clotho is gone", "clotho restart"];
    has(world.await_state("files", "failed"), &remedy);
    has(world.await_state("confined", "failed"), &remedy);
    let jq = "pipe 'echo [1, 2] |> jq add'";
    world.run(jq).ends(1, &remedy);

    world.ok("restart");
    world.await_state("files", "ready");
    assert_eq!(world.ok(jq), "3");
}

#[test]
fn a_path_that_will_not_last_is_kept_only_with_a_warning() {
    let world = World::new();
    for (folder, name) in [
        (".npm/_npx/1f/node_modules/clotho", "the cache of npx"),
        (".cache/uv/archive-v0/1f/bin", "the cache of uvx"),
        ("Cellar/clotho/1/bin", "Homebrew's folder"),
    ] {
        install_in(&world, folder);
        shell(&world, &format!("{folder}/clotho mcp connect cursor --print")).ends(0, &[folder, name]);
    }

    shell(&world, "ln -s ../Cellar/clotho/1/bin/clotho bin/clotho").ok();
    let linked = shell(&world, "Cellar/clotho/1/bin/clotho mcp connect cursor --print");
    has(linked.ok(), &[&world.path("bin/clotho").display().to_string()]);
    lacks(linked.stderr, &["may be removed"]);
}

#[test]
fn the_npm_launcher_becomes_clotho_and_the_doctor_knows_it() {
    let world = World::new();
    let launcher = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/pack/npm-launcher.sh");
    shell(&world, &format!("mkdir 'a b'; install '{launcher}' 'a b/clotho'; ln -s '../a b/clotho' bin/clotho")).ok();
    shell(&world, "clotho --version").ends(1, &["this package has no clotho for"]);

    install_in(&world, "'a b'/$(uname -s)-$(uname -m)");
    shell(&world, "clotho doctor").ends(0, &["✓ PATH"]);
    assert_eq!(shell(&world, r#"echo "echo 'two  words'" | clotho pipe -"#).ok(), "two  words");
    shell(&world, "clotho mcp 'no such command'").ends(2, &["no such command"]);

    world.ok("stop");
    let daemon = Running::of(world.program("clotho").arg("daemon"));
    eventually(|| world.run("status"), |status| status.code == Some(0));
    assert_eq!(world.daemon_pid(), daemon.child.id(), "a signal must reach clotho itself");
}
