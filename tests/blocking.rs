//! Files, locks and peers that would make a careless reader wait forever.

use std::fs::File;
use std::os::unix::fs::symlink;

use crate::support::*;

/// Limit: A config that is a pipe, a device or a terminal
#[test]
fn a_config_that_links_to_a_terminal_is_refused() {
    let world = World::with_servers(json!({"s": fixture(json!({}))})).capped();
    symlink("/dev/ptmx", world.path("work/.mcp.json")).unwrap();
    world.run("call s.echo").ends(0, &[".mcp.json: it is a device, not a regular file", "{}"]);
}

#[test]
fn a_config_that_links_to_dev_null_is_empty() {
    let world = World::new();
    symlink("/dev/null", world.path("work/.mcp.json")).unwrap();
    assert_eq!(world.run("mcp --json").stderr, "");
}

#[test]
fn a_locked_pins_folder_does_not_block_calls() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));

    world.ok("call s.echo");
    world.ok("stop");

    let folder = File::open(world.path("home/mcp/pins")).unwrap();
    folder.lock().unwrap();
    assert_eq!(world.ok("call s.echo"), "{}");
}

#[test]
fn a_token_command_that_never_stops_printing_fails_its_server() {
    let auth = json!({"type": "token", "token_command": ["sh", "-c", "head -c 50000000 /dev/zero; sleep 100"]});
    let world = World::with_servers(json!({"r": {"url": "http://127.0.0.1:1", "auth": auth}}));
    has(&world.await_state("r", "failed")["error"], &["limit of 1 MiB"]);
}
