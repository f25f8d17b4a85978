//! What is known about how a call ended, and that a call whose outcome is unknown is never sent again.

use rustix::process::Signal;

use crate::support::remote::{Remote, Script};
use crate::support::*;
use crate::workflows::last_run;

#[test]
fn a_step_is_not_retried_after_a_5xx_and_is_after_a_4xx() {
    let rpc_error = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"upstream timeout"}}"#;
    for (status, body, is_unknown) in [(504, "", true), (502, rpc_error, true), (200, "<html>", true), (429, "", false)]
    {
        let remote = Remote::start(Script { call_status: Some((status, body)), ..Script::default() });
        let world = remote.world(json!({}));
        world.write("work/w.yaml", "name: w\nsteps: [{id: a, tool: r.whoami, retries: 2}]");

        world.run("flow --yolo w.yaml").ends(1, &["the step a failed"]);

        let calls = remote.web.requests(|request| request.json["method"] == "tools/call").len();
        assert_eq!(calls, if is_unknown { 1 } else { 3 }, "{status}");
        assert_eq!(last_run(&world)["steps"][0]["outcome_unknown"], is_unknown);
        assert_eq!(world.json("calls --json")[0]["outcome"], if is_unknown { "unknown" } else { "error" });
    }
}

#[test]
fn a_reply_that_came_while_the_daemon_was_stopped_is_no_timeout() {
    let world = World::with_servers(json!({"s": merged(fixture(json!({})), json!({"call_timeout": 2}))}));

    world.ok("mcp --check");
    let daemon = world.daemon_pid();
    let calls = ["call s.sleep ms=700", "call --timeout 2s s.sleep ms=700"].map(|line| world.spawn(line));
    world.await_journal("tools/call", 2);

    signal(&daemon, Signal::STOP);
    sleep_seconds(2.5);
    signal(&daemon, Signal::CONT);
    assert_eq!(calls.map(|call| call.finish().ok()), ["slept"; 2]);
}
