//! The clients of the daemon's socket: how many there are, and what each may have open or leave unread.

use std::io::Write;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::editors::{editor, new_session, prompt};
use crate::support::mcp::{Era, McpClient};
use crate::support::model::Model;
use crate::support::socket::{self, call_params};
use crate::support::*;

fn world() -> World {
    World::with_servers(json!({"s": fixture(json!({}))})).capped()
}

/// The arguments of a call that the fixture never answers.
fn unanswered() -> Value {
    json!({"verbatim": ""})
}

fn await_calls(world: &World, count: usize) {
    eventually_within(120, || world.read("journal").matches("tools/call").count(), |arrived| *arrived == count);
}

/// Limit: Clients on the socket
#[test]
fn the_socket_takes_4_096_clients_or_three_quarters_of_the_open_files() {
    let own = getrlimit(Resource::Nofile);
    let raised = Rlimit { current: own.current.map(|current| current.max(8192)), ..own };
    setrlimit(Resource::Nofile, raised).expect("this test needs 8192 open files");

    for (open_files, limit) in [(200, 150), (6000, 4096)] {
        let world = World::new().capped();
        let script = format!(r#"ulimit -n {open_files} && exec "$0" daemon"#);
        let daemon = Running::of(world.program("sh").args(["-c", &script, &executable()]));
        eventually(|| world.run("status").code, |code| *code == Some(0));
        let connect = || {
            let mut client = socket::connect(&world);
            let reply = socket::request(&mut client, "session/list", json!({}));
            (reply, client)
        };
        // A client that has just left may still be counted.
        let admitted = || eventually(connect, |(reply, _)| reply["result"].is_object()).1;

        let mut clients: Vec<_> = (0..limit).map(|_| admitted()).collect();
        world.run("tools").ends(1, &[&format!("limit of {limit} clients")]);
        clients.pop();
        clients.push(admitted());

        let _refused: Vec<_> = (0..100).map(|_| socket::connect(&world)).collect();
        assert_eq!(world.daemon_pid(), daemon.child.id());
        world.ok("stop");
        daemon.finish().ok();
    }
}

/// Limit: Requests in flight, and open chats, of one such client
/// Limit: Calls in flight to one server
#[test]
fn a_client_may_have_1_024_calls_in_flight_and_a_server_4_096() {
    let world = world();
    let eras = [Era::Initialize, Era::Initialize, Era::Stateless];
    let mut clients = eras.map(|era| McpClient::start(&world, "", era));
    let mut editor = editor(&world);
    for _ in 0..1024 {
        for client in &mut clients {
            client.begin_call("s__raw", unanswered(), json!({}));
        }
        editor.begin("_clotho/call", call_params("s.raw", unanswered()));
    }
    await_calls(&world, 4096);

    for client in &mut clients {
        has(client.request("tools/list", json!({})), &["1024 requests in flight"]);
    }
    has(editor.request("session/list", json!({})), &["1024 requests in flight"]);
    world.run("call s.echo").ends(1, &["limit of 4096 calls in flight"]);

    drop(editor);
    eventually(|| world.run("call s.echo").code, |code| *code == Some(0));
}

/// Limit: Requests in flight, and open chats, of one such client
#[test]
fn a_client_may_have_1_024_open_chats() {
    let world = World::new().capped();
    let _model = Model::start(&world, "openai", []);
    let mut editor = editor(&world);
    let first = new_session(&mut editor, &world);
    editor.request("session/prompt", prompt(&first, "save this"));
    for _ in 1..1024 {
        assert!(new_session(&mut editor, &world)["sessionId"].is_string());
        editor.unread.clear();
    }

    has(new_session(&mut editor, &world), &["limit of 1024 open chats"]);
    let again = merged(first.clone(), json!({"cwd": world.path("work"), "mcpServers": []}));
    assert_eq!(editor.request("session/load", again)["code"], Value::Null);
    editor.request("session/close", first);
    assert!(new_session(&mut editor, &world)["sessionId"].is_string());
}

/// The exact size is in a unit test of the connection.
///
/// Limit: Replies and events that the REPL or an editor leaves unread
#[test]
fn turns_and_runs_wait_while_4_mib_are_unread() {
    for (unread, must_wait) in [((4 << 20) - 100_000, false), (4 << 20, true)] {
        let world = world();
        let model = Model::start(&world, "openai", []);
        world.write("work/w.yaml", "name: w\nsteps: [{id: a, tool: s.echo}]");
        world.ok("permission set s.echo allow");
        world.await_state("s", "ready");
        let mut client = socket::connect(&world);
        let session = socket::request(&mut client, "session/new", json!({"cwd": world.path("work"), "mcpServers": []}));

        // These are answered in order, each with its long id. The first blocks the socket, and the second stays queued.
        for _ in 0..2 {
            let id = "x".repeat(unread);
            let request = json!({"jsonrpc": "2.0", "id": id, "method": "initialize", "params": {"protocolVersion": 1}});
            client.get_mut().write_all(format!("{request}\n").as_bytes()).unwrap();
        }
        socket::send(&mut client, 3, "session/prompt", prompt(&session["result"], "go"));
        socket::send(&mut client, 4, "_clotho/flow/run", json!({"path": world.path("work/w.yaml")}));
        let begun = || (model.requests().len(), world.journal("tools/call").len());

        if must_wait {
            sleep_seconds(1.0);
            assert_eq!(begun(), (0, 0));
            socket::reply_to(&mut client, 3);
        }
        eventually(begun, |begun| *begun == (1, 1));
    }
}
