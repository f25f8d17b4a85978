//! Input far past a limit, given to a daemon and clients that have little memory.

use std::io::Write;

use crate::endpoint_http::Http;
use crate::support::mcp::initialize_params;
use crate::support::model::Model;
use crate::support::*;

/// Runs a shell line, in which `clotho` is the executable under test.
fn in_shell(world: &World, line: &str) -> Running {
    let script = format!(r#"clotho() {{ "$0" "$@"; }}; {line}"#);
    Running::of(world.program("sh").args(["-c", &script, &executable()]))
}

/// Starts the daemon under the cap, and checks that it still serves after `abuse`.
fn assert_daemon_survives(servers: Value, abuse: impl FnOnce(&World)) {
    let servers = merged(servers, json!({"s": fixture(json!({}))}));
    let world = World::with_config(json!({"http": {"listen": 0}, "mcpServers": servers})).capped();
    in_shell(&world, "clotho mcp").finish().ok();
    let daemon = world.daemon_pid();
    abuse(&world);
    assert_eq!(world.ok("call s.echo"), "{}");
    assert_eq!(world.daemon_pid(), daemon);
}

/// Limit: A message from a server, or from a stdio client
#[test]
fn a_server_with_endless_output_fails_alone() {
    assert_daemon_survives(json!({"endless": {"command": "cat", "args": ["/dev/zero"]}}), |world| {
        has(&world.await_state("endless", "failed")["error"], &["limit of 64 MiB"]);
    });
}

/// Limit: A config, `.env` or other file that you write
#[test]
fn files_that_are_too_large_or_too_deep_are_refused() {
    assert_daemon_survives(json!({}), |world| {
        let laughs = (1..30).map(|level| format!("      a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
        let step = "name: w\nsteps:\n  - id: a\n    tool: s.echo\n    arguments:\n";
        world.write("work/laughs.yaml", format!("{step}      a0: &a0 x\n{}", String::from_iter(laughs)));
        world.write("work/deep.yaml", format!("{step}      a: {}", "[".repeat(500_000)));
        world.write("work/deep.json", r#"{"a":"#.repeat(200_000));
        std::fs::File::create(world.path("work/huge")).unwrap().set_len(4 << 30).unwrap();
        for (line, code, cause) in [
            ("clotho mcp --mcp-config huge", 2, "limit of 10 MiB"),
            ("clotho mcp --mcp-config deep.json", 2, "nesting"),
            ("clotho flow huge", 2, "limit of 10 MiB"),
            ("clotho flow laughs.yaml", 2, "laughs.yaml:"),
            ("clotho flow deep.yaml", 2, "deep.yaml:6:"),
            ("clotho call read path=huge", 1, "16 MiB"),
            ("clotho pipe \"read 'huge'\"", 1, "16 MiB"),
        ] {
            in_shell(world, line).finish().ends(code, &[cause]);
        }
    });
}

#[test]
fn scripts_and_messages_that_exceed_a_limit_are_refused() {
    assert_daemon_survives(json!({}), |world| {
        let steps = |step: Value| json!({"name": "w", "steps": [step]});
        let long_loop = steps(json!({"id": "a", "tool": "s.echo", "loop": {"forEach": vec![0; 10_001]}}));
        let long_condition = steps(json!({"id": "a", "condition": "1+".repeat(1000) + "1"}));
        for (input, command, code, cause) in [
            (format!("echo '{}'", "x".repeat(1 << 20)), "pipe - <", 1, "limit of 1 MiB"),
            ("echo 1 |> ".repeat(1000) + "json", "pipe - <", 1, "1000 steps"),
            (format!("echo [] |> {}json", "each ".repeat(65)), "pipe - <", 1, "nest to a limit of 64"),
            (format!("echo {:?} |> each s.echo", [0; 10_001]), "pipe - <", 1, "limit of 10000 items"),
            (r#"s.big {"bytes": 17000000} |> s.echo"#.into(), "pipe - <", 1, "limit of 16 MiB"),
            (long_loop.to_string(), "flow --yolo", 1, "limit of 10000 items"),
            (long_condition.to_string(), "flow", 2, "2000 characters"),
        ] {
            world.write("work/input", input);
            in_shell(world, &format!("clotho {command} input")).finish().ends(code, &[cause]);
        }

        // Mentions count only in what is typed, not in what is piped.
        let model = Model::start(world, "openai", []);
        let mentions = "@s:memo://today ".repeat(21);
        in_shell(world, &format!("clotho -p '{mentions}'")).finish().ends(2, &["at most 20"]);
        assert_eq!(model.requests().len(), 0);
    });
}

/// Limit: A message from an editor; piped input
#[test]
fn endless_input_is_refused() {
    assert_daemon_survives(json!({}), |world| {
        for (line, code, limit) in [
            ("pipe -", 1, "limit of 64 MiB"),
            ("call s.echo -", 1, "limit of 64 MiB"),
            ("-p go", 1, "limit of 64 MiB"),
            ("secret set A", 1, "limit of 64 MiB"),
            ("mcp serve", 2, "limit of 64 MiB"),
            ("acp", 1, "limit of 128 MiB"),
            ("", 1, "limit of 64 MiB"),
        ] {
            in_shell(world, &format!("clotho {line} < /dev/zero")).finish_within(120).ends(code, &[limit]);
        }
    });
}

#[test]
fn a_client_that_exceeds_a_limit_gets_an_error() {
    assert_daemon_survives(json!({}), |world| {
        let http = Http::of(world);
        let address = http.url.split('/').nth(2).unwrap();
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        let head = format!("host: {address}\r\nauthorization: Bearer {}\r\ntransfer-encoding: chunked", http.token);
        write!(stream, "POST /mcp HTTP/1.1\r\n{head}\r\n\r\n40000000\r\n").unwrap();
        let taken = (0..1024).take_while(|_| stream.write_all(&vec![b' '; 1 << 20]).is_ok()).count();
        assert!((16..64).contains(&taken), "it took {taken} MiB");

        for _ in 0..2048 {
            http.open_session();
        }
        let (status, _, body) = http.post("initialize", initialize_params(), &[]);
        assert!(status == 503 && body.contains("2048 sessions"), "{body}");
    });
}

/// Limit: A config that is a pipe, a device or a terminal
#[test]
fn a_pipe_in_place_of_a_file_does_not_block_other_servers() {
    assert_daemon_survives(
        json!({"r": {"url": "http://127.0.0.1:1", "auth": {"type": "token", "token_file": "@/work/token"}}}),
        |world| {
            in_shell(world, "mkfifo .mcp.json token").finish().ok();
            has(format!("{:?}", world.run("mcp")), &[".mcp.json: it is a pipe, not a regular file"]);
            let _waiting = world.spawn("mcp restart r");
            world.await_state("r", "starting");
            assert_eq!(world.ok("call s.echo"), "{}");
            in_shell(world, "echo secret > token; rm token").finish().ok();
        },
    );
}
