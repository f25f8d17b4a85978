//! The official servers and SDKs.

use super::*;
use crate::support::mcp::{Era, McpClient};
use crate::support::model::{Model, Step, call};

#[test]
#[ignore = "interop"]
fn official_servers_work_beside_one_that_crashes_and_one_that_hangs() {
    let world = world(json!({}));
    let (_http, http_port) = serve(&world, "mcp-server-everything streamableHttp");
    let (_sse, sse_port) = serve(&world, "mcp-server-everything sse");

    run(&world, "git init -q -b trunk").ok();
    world.write("work/hello.txt", "hi there");
    world.configure(json!({"mcpServers": {
        "crashes": {"command": "sh", "args": ["-c", "echo no database >&2; exit 1"]},
        "filesystem": {"command": "mcp-server-filesystem", "args": ["@/work"], "tool_prefix": "fs"},
        "git": {"command": "mcp-server-git", "args": ["--repository", "@/work"]},
        "hangs": {"command": "sleep", "args": ["600"]},
        "http": {"url": format!("http://127.0.0.1:{http_port}/mcp")},
        "sse": {"url": format!("http://127.0.0.1:{sse_port}/sse")},
    }}));

    assert_eq!(world.ok("call fs__read_text_file path=@/work/hello.txt"), "hi there");
    has(world.ok("call git.git_status repo_path=@/work"), &["On branch trunk", "hello.txt"]);
    assert_eq!(world.ok("call http.get-sum a=2 b=40"), "The sum of 2 and 40 is 42.");
    assert_eq!(world.ok("call sse.echo message=hi"), "Echo: hi");

    let servers = world.json("mcp --json");
    let row =
        |server: &Value| format!("{} {} {}", server["state"], server["transport"], server["protocol"]).replace('"', "");
    assert_eq!(
        servers.as_array().unwrap().iter().map(row).collect::<Vec<_>>(),
        [
            "failed stdio null",
            "ready stdio 2025-11-25",
            "ready stdio 2026-07-28",
            "starting stdio null",
            "ready streamable_http 2025-11-25",
            "ready sse 2025-11-25",
        ]
    );
    assert_eq!([&servers[1]["tools"], &servers[2]["tools"]], [14, 12]);
    has(&servers[0]["error"], &["no database"]);
}

#[test]
#[ignore = "interop"]
fn server_everything_may_restart_between_two_calls() {
    for (mode, path) in [("streamableHttp", "mcp"), ("sse", "sse")] {
        let world = world(json!({}));
        let (first, port) = serve(&world, &format!("mcp-server-everything {mode}"));
        world.configure(json!({"mcpServers": {"s": {"url": format!("http://127.0.0.1:{port}/{path}")}}}));

        world.ok("call s.echo message=one");
        drop(first);
        let _second =
            Running::of(outside(&world, &format!("mcp-server-everything {mode}")).env("PORT", port.to_string()));

        eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok(), |is_up| *is_up);
        assert_eq!(world.ok("call s.echo message=two"), "Echo: two");
    }
}

#[test]
#[ignore = "interop"]
fn the_official_acp_sdk_takes_a_turn_and_loads_it_again() {
    let world = world(json!({}));
    let model = Model::start(
        &world,
        "openai",
        [
            call("time__get_current_time", json!({"timezone": "Asia/Tokyo"})),
            call("bash", json!({"command": "echo working; sleep 0.5"})),
            call("write", json!({"path": "a", "content": "new"})),
            Step::Say("Late."),
        ],
    );
    let outcome = run(&world, &format!("node {} {}", installed("editor.mjs"), executable()));

    outcome.ends(
        0,
        &[
            "asked about time__get_current_time",
            r#""status":"completed""#,
            "clotho/output",
            r#""newText":"new""#,
            "usage_update",
            "available_commands_update",
            "stopped with end_turn",
            "Removed a.",
            "model test",
            "listed When?",
            "user_message_chunk",
        ],
    );
    assert_eq!(outcome.stderr, "");
    has(model.last_message(1), &["+09:00"]);
}

#[test]
#[ignore = "interop"]
fn the_official_filesystem_server_is_shared_read_only() {
    let world = world(json!({"mcpServers": {"fs": {"command": "mcp-server-filesystem", "args": ["@/work"]}}}));
    world.write("work/hello.txt", "hi there");
    let path = world.path("work/hello.txt");
    world.ok("mcp --check");

    let preview = world.json("toolset --json add reading fs --read-only");
    let left_out: Vec<_> = preview["left_out"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(left_out, ["fs__create_directory", "fs__edit_file", "fs__move_file", "fs__write_file"]);

    let mut client = McpClient::start(&world, "--toolset reading", Era::Initialize);
    client.request("tools/call", json!({"name": "fs__write_file", "arguments": {"path": path, "content": "lost"}}));
    assert_eq!(client.call("fs__read_text_file", json!({"path": path})), "hi there");
    let refused = world.json("calls --json --outcome denied");
    assert_eq!([&refused[0]["summary"], &refused[0]["rule"]], [&json!(path), &json!("read-only")]);
}

#[test]
#[ignore = "interop"]
fn the_official_git_server_works_in_the_repository_that_is_fixed_for_it() {
    let tools = json!({"git_status": {"arguments": {"repo_path": "${workspaceFolder}"}}});
    let world = world(json!({"mcpServers": {"git": {"command": "mcp-server-git", "tools": tools}}}));
    run(&world, "git init -q -b fixed").ok();
    run(&world, "git init -q -b other @/other").ok();

    has(world.ok("call git.git_status repo_path=@/other"), &["On branch fixed"]);
    has(world.ok("tools git.git_status"), &["It takes no parameters."]);
}
