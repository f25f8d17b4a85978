//! The key that a client's hello must hold.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use crate::support::mcp::initialize_params;
use crate::support::*;

/// The reply to one request on a new connection.
fn ask(world: &World, protocol: &str, key: &Value, method: &str, params: Value) -> Value {
    let mut socket = UnixStream::connect(world.path("home/gateway.sock")).unwrap();
    socket.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    let hello = json!({"version": "0.1.0", "protocol": protocol, "cwd": world.path("work"), "key": key});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    writeln!(socket, "{hello}\n{request}").unwrap();

    let messages = BufReader::new(socket).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    messages.into_iter().find(|message| message["method"].is_null()).unwrap()
}

#[test]
fn a_client_without_the_key_is_told_so_and_gets_nothing() {
    let world = World::new();
    world.ok("mcp");
    let key = json!(world.read("home/gateway.key"));
    assert_eq!(mode_of(world.path("home/gateway.key")), 0o600);

    let call = json!({"tool": "bash", "arguments": {"json": r#"{"command": "touch ran"}"#}});
    for (protocol, method, params) in [
        ("acp", "_clotho/call", call),
        ("acp", "_clotho/status", json!({})),
        ("acp", "session/new", json!({"cwd": world.path("work"), "mcpServers": []})),
        ("mcp", "initialize", initialize_params()),
    ] {
        for wrong in [Value::Null, json!(""), json!("0".repeat(64))] {
            let refusal = ask(&world, protocol, &wrong, method, params.clone());
            has(&refusal["error"]["message"], &["gateway.key", "clotho restart"]);
        }
        assert!(method != "_clotho/call" || !world.path("work/ran").exists());
        assert!(ask(&world, protocol, &key, method, params)["result"].is_object(), "{method}");
    }
    assert!(world.path("work/ran").exists());

    let prompt = json!({"sessionId": "a", "prompt": []});
    has(&ask(&world, "acp", &Value::Null, "session/prompt", prompt)["error"], &["gateway.key"]);
}

#[test]
fn a_key_that_is_removed_or_replaced_is_named_and_a_restart_makes_a_new_one() {
    let world = World::new();
    let path = world.path("home/gateway.key");
    world.ok("mcp");

    let remove = || std::fs::remove_file(&path).unwrap();
    let replace = || world.write("home/gateway.key", "another");
    let link = || {
        world.write("user/mine", "kept");
        remove();
        std::os::unix::fs::symlink(world.path("user/mine"), &path).unwrap();
    };
    for damage in [&remove as &dyn Fn(), &replace, &link] {
        let old = world.read("home/gateway.key");
        damage();
        world.run("mcp").ends(1, &["home/gateway.key", "run `clotho restart`"]);
        world.ok("--no-daemon mcp");

        world.ok("restart");
        world.ok("mcp");
        assert_ne!(world.read("home/gateway.key"), old);
        assert_eq!(mode_of(path.clone()), 0o600);
    }
    assert_eq!(world.read("user/mine"), "kept");
}
