//! A server's task, for callers that know nothing of tasks.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;

use crate::support::mcp::{ERAS, Era, McpClient};
use crate::support::model::{Model, call};
use crate::support::web::{Web, json_response, respond};
use crate::support::*;

/// `old` has the tasks of 2025-11-25, `new` the extension, and `s` none.
pub(crate) fn servers(settings: Value) -> Value {
    let server = |habits| merged(fixture(json!({"HABITS": habits})), settings.clone());
    json!({"old": server("tasks"), "new": server("tasks stateless"), "s": server("")})
}

/// Each line of the call log, as `tool outcome`.
pub(crate) fn outcomes(world: &World) -> Vec<String> {
    let line = |call: &Value| format!("{} {}", call["tool"], call["outcome"]).replace('"', "");
    world.json("calls --json --limit 100").as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_task_gives_an_ordinary_result_to_every_way_in() {
    let world = World::with_servers(servers(json!({})));
    assert_eq!(world.ok("call old.report"), "reported");
    assert_eq!(world.ok("call new.slow_compute seconds=0"), "computed");
    world.run("call old.report fail=true").ends(1, &["no result is stored (out of paper)"]);
    world.run("call new.failing_job").ends(1, &["the job failed"]);
    world.run("call new.protocol_error_job").ends(1, &["the job broke"]);
    assert_eq!(world.journal("tasks/cancel").len(), 0);
    let expected = [
        "old__report ok",
        "new__slow_compute ok",
        "old__report error",
        "new__failing_job error",
        "new__protocol_error_job error",
    ];
    assert_eq!(outcomes(&world), expected);

    // Nobody can answer, so the task is not left waiting.
    world.run("call new.confirm_delete").ends(1, &["no user here"]);
    world.await_journal("tasks/cancel", 1);

    has(world.ok("pipe 'old__report'"), &["reported"]);
    world.write("home/jobs/w.yaml", "name: w\nsteps: [{id: s, tool: old__report}]");
    has(world.ok("flow @/home/jobs/w.yaml --allow old"), &["reported"]);
    let job = "trigger: {type: cron, expression: '0 0 1 1 *'}\nenabled: false\nworkflow: w.yaml\nallow: [old]";
    world.write("home/jobs/j.yaml", job);
    has(world.ok("jobs run j"), &["reported"]);

    let _model = Model::start(&world, "openai", [call("old__report", json!({}))]);
    world.ok("--yolo -p go");
    assert_eq!(outcomes(&world).last().unwrap(), "old__report ok");
}

#[test]
fn a_living_task_outlasts_both_timeouts_is_not_polled_without_pause_and_is_cancelled_with_its_call() {
    let world = World::with_servers(servers(json!({"call_timeout": 2, "idle_timeout": 0.3})));
    let began = std::time::Instant::now();
    assert_eq!(world.ok("call new.slow_compute seconds=3"), "computed");
    assert!(world.journal("tasks/get").len() as u128 <= began.elapsed().as_millis() / 100 + 1);

    world.write("journal", "");
    let old = world.spawn("call old.report after_file=@/never");
    world.await_journal("tasks/get", 3);
    let new = world.spawn("call new.slow_compute seconds=600 poll_ms=20000");
    eventually(
        || world.read("journal"),
        |journal| journal.lines().any(|line| line.contains("tasks/get") && line.contains("extensions")),
    );
    for (count, running) in [(1, old), (2, new)] {
        running.interrupt();
        world.await_journal("tasks/cancel", count);
    }
    assert_eq!(outcomes(&world)[1..], ["old__report cancelled", "new__slow_compute cancelled"]);
}

#[test]
fn a_task_that_dies_with_its_child_is_reported_as_unknown_and_not_made_again() {
    for (server, line) in [("old", "report after_file=@/never"), ("new", "slow_compute seconds=600")] {
        let world = World::with_servers(servers(json!({})));
        let running = world.spawn(&format!("call {server}.{line}"));
        world.await_journal("tasks/get", 1);
        signal(&world.server(server)["pid"], Signal::KILL);

        running.finish().ends(1, &["outcome unknown", "can no longer be followed"]);
        assert_eq!(world.journal("tools/call").len(), 1);
    }
}

#[test]
fn a_remote_task_is_followed_through_an_outage_and_on_the_connection_that_has_the_extension() {
    let polls = AtomicUsize::new(0);
    let web = Web::start(move |request| {
        let result = match request.json["method"].as_str().unwrap_or_default() {
            "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
            "tools/list" => json!({"tools": [{"name": "job"}]}),
            "initialize" => json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}),
            "tools/call" if !request.headers.contains_key("mcp-method") => {
                let error = json!({"code": -32021, "message": "the extension is needed"});
                return json_response(200, json!({"jsonrpc": "2.0", "id": request.json["id"], "error": error}));
            }
            "tools/call" => json!({"resultType": "task", "taskId": "t1", "status": "queued"}),
            "tasks/get" if polls.fetch_add(1, Ordering::Relaxed) == 0 => return respond(502, &[], "bad gateway"),
            "tasks/get" => json!({"status": "completed", "result": {"content": [{"type": "text", "text": "done"}]}}),
            _ => return respond(405, &[], ""),
        };
        json_response(200, json!({"jsonrpc": "2.0", "id": request.json["id"], "result": result}))
    });
    let world = World::with_servers(json!({"far": {"url": web.url("/mcp")}}));

    assert_eq!(world.ok("call far.job"), "done");
    assert_eq!(web.requests(|request| request.header("mcp-name") == "t1").len(), 2);
    assert_eq!(web.requests(|request| request.json["method"] == "tools/call").len(), 1);

    // A legacy client that takes questions is first given a legacy connection, where the call is refused.
    assert_eq!(McpClient::start(&world, "", Era::Initialize).call("far__job", json!({})), "done");
    assert_eq!(web.requests(|request| request.json["method"] == "tools/call").len(), 3);
}

/// Limit: Polling a server's task; an outage of its server; its questions
#[test]
fn a_task_that_breaks_the_rules_ends_with_its_outcome_or_a_short_error() {
    let polls = AtomicUsize::new(0);
    let web = Web::start(move |request| {
        let params = &request.json["params"];
        let result = match (request.json["method"].as_str().unwrap_or_default(), params["taskId"].as_str()) {
            ("server/discover", _) => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
            ("tools/list", _) => json!({"tools": [{"name": "job"}]}),
            ("tools/call", _) => {
                json!({"resultType": "task", "taskId": params["arguments"]["id"], "pollIntervalMs": 1e300})
            }
            ("tasks/get", Some("done")) => {
                json!({"status": "done", "result": {"content": [{"type": "text", "text": "fine"}]}})
            }
            ("tasks/get", Some("error")) => json!({"status": "error", "error": {"code": 1, "message": "it broke"}}),
            ("tasks/get", Some("wordy")) => json!({"status": "failed", "statusMessage": "x".repeat(1 << 20)}),
            ("tasks/get", Some("nested")) => {
                json!({"status": "completed", "result": {"resultType": "task", "taskId": "t"}})
            }
            ("tasks/get", Some("asks")) => match polls.fetch_add(1, Ordering::Relaxed) {
                // The first call asks 1024 questions, and the second one more.
                1024 | 2050.. => {
                    json!({"status": "completed", "result": {"content": [{"type": "text", "text": "fine"}]}})
                }
                key => json!({"status": "input_required", "inputRequests": {key.to_string(): {"method": "ping"}}}),
            },
            ("tasks/get" | "tasks/update" | "tasks/cancel", _) => json!({}),
            _ => return respond(405, &[], ""),
        };
        json_response(200, json!({"jsonrpc": "2.0", "id": request.json["id"], "result": result}))
    });
    let world = World::with_servers(json!({"far": {"url": web.url("/mcp")}})).capped();

    assert_eq!(world.ok("call far.job id=done"), "fine");
    assert_eq!(world.spawn("call far.job id=asks").finish_within(120).ok(), "fine");
    for (id, cause) in [
        ("error", "it broke"),
        ("wordy", "the task failed: xxx"),
        ("nested", "another task"),
        ("silent", "no `status`"),
        ("asks", "more than 1024 questions"),
    ] {
        let outcome = world.run(&format!("call far.job id={id}"));
        outcome.ends(1, &[cause]);
        assert!(outcome.stderr.len() < 2000);
    }
    eventually(|| web.requests(|request| request.json["method"] == "tasks/cancel").len(), |count| *count == 2);
    assert_eq!(web.requests(|request| request.json["method"] == "tools/call").len(), 7);
}

#[test]
fn clients_without_tasks_get_results_questions_and_progress() {
    let world = World::with_servers(servers(json!({})));
    for era in ERAS {
        let mut client = McpClient::start(&world, "", era);
        let listing = client.request("tools/list", json!({})).to_string();
        has(&listing, &[r#""taskSupport":"optional""#]);
        lacks(&listing, &[r#""taskSupport":"required""#, "wait_for_result"]);

        let answer = json!({"action": "accept", "content": {"name": "Ada"}});
        has(client.call_answering("new__confirm_delete", "elicitation/create", answer), &["Ada"]);

        let id = client.begin_call("old__report", json!({}), json!({"progressToken": "p"}));
        lacks(client.rpc.reply_to(id), &["related-task"]);
        let [status, own] = [(); 2].map(|()| client.rpc.expect("notifications/progress")["params"].take());
        assert_eq!(status, json!({"message": "writing", "progressToken": "p", "progress": 1}));
        assert_eq!(own, json!({"progressToken": "p", "progress": 1000}));
    }
}

#[test]
fn on_one_pipe_each_tasks_question_reaches_its_own_caller() {
    let world = World::with_servers(servers(json!({})));
    let mut callers = ["first", "second"].map(|name| {
        let mut client = McpClient::start(&world, "", Era::Initialize);
        let id = client.begin_call("old__report", json!({"ask": name, "after_file": world.path("go")}), json!({}));
        (name, client, id)
    });
    world.await_journal("tasks/result", 2);
    world.write("go", "");

    for (name, client, id) in &mut callers {
        let asked = client.rpc.answer("elicitation/create", json!({"action": "accept", "content": {"by": name}}));
        assert_eq!((&asked["message"], &asked["_meta"]), (&json!(name), &Value::Null));
        has(client.rpc.reply_to(*id), &[name]);
    }
}
