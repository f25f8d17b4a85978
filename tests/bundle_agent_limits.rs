//! What bounds a bundle's agent, and how its turns fail and stop.

use std::collections::HashSet;

use rustix::process::Signal;

use crate::bundle_agent::{ADAPTER, agent_project, conversation, serve, with_model};
use crate::bundle_agent_a2a::{message, without_waiting};
use crate::support::model::{Step, call};
use crate::support::model_events::{delta, finish};
use crate::support::*;

const HI: &str = r#"{"message": "Hi"}"#;

fn says(text: &str, reason: &str) -> Step {
    Step::Events(vec![delta(json!({"content": text})), finish(reason), json!("[DONE]")])
}

/// Limit: A bundle's agent
#[test]
fn turns_in_flight_are_bounded_and_a_caller_that_leaves_cancels_its_own() {
    let world = agent_project("").capped().setting("CLOTHO_AGENT_MAX_TURNS", "2");
    let (world, model) = with_model(world, [Step::Stall("Hm"), call("ledger__sleep", json!({"ms": 600_000}))]);
    let (replica, agent) = serve(&world, "");

    let mut streaming = agent.begin("GET /sessions/s/stream?message=Think", "");
    streaming.until("Hm");
    assert_eq!(agent.say("s", "Hi").0, 409);
    let invoking = agent.begin("POST /invoke", HI);
    world.await_journal("tools/call", 1);
    let (status, headers, text) = agent.send("POST /invoke", HI, &[]);
    assert!(status == 503 && headers.contains_key("retry-after"));
    has(text, &["CLOTHO_AGENT_MAX_TURNS"]);
    has(agent.rpc("message/send", message("Hi")), &["CLOTHO_AGENT_MAX_TURNS"]);

    drop(invoking);
    world.await_journal("notifications/cancelled", 1);
    replica.await_output(r#"outcome="cancelled""#);
    drop(streaming);
    eventually(|| agent.say("s", "Go on").0, |status| *status == 200);
    assert_eq!(conversation(&model, 2), ["Think", "Hm [cut off]", "Go on"]);
}

/// Limit: A bundle's agent
#[test]
fn a_turn_ends_at_its_limit_of_steps_and_of_time() {
    let sleep = || call("ledger__sleep", json!({}));
    let world = agent_project("").capped().setting("CLOTHO_AGENT_MAX_STEPS", "2");
    let (world, _model) = with_model(world, [sleep(), Step::Say("Just so."), sleep(), sleep()]);
    let (_replica, agent) = serve(&world, "");
    assert_eq!(agent.invoke("Hi").0, 200);
    let (status, reply) = agent.invoke("Hi");
    assert_eq!(status, 422);
    has(reply, &["limit of steps, 2 (CLOTHO_AGENT_MAX_STEPS)", "tool_result"]);

    let world = agent_project("  runtime: {resource_limits: {max_duration_seconds: 1}}\n").capped();
    let (mut world, _model) = with_model(world, [Step::Stall("Hm"), Step::Stall("Hm")]);
    for (setting, limit) in [("", "1 s"), ("200ms", "0.2 s")] {
        world = world.setting("CLOTHO_AGENT_TIMEOUT", setting);
        let (_replica, agent) = serve(&world, "");
        let (status, reply) = agent.invoke("Hi");
        assert_eq!(
            (status, &reply["detail"]),
            (504, &json!(format!("the turn reached its limit of {limit} (CLOTHO_AGENT_TIMEOUT)")))
        );
    }
}

#[test]
fn a_setting_that_is_wrong_stops_the_command() {
    for (name, value) in [
        ("CLOTHO_AGENT_MAX_TURNS", "0"),
        ("CLOTHO_AGENT_MAX_STEPS", "many"),
        ("CLOTHO_AGENT_TIMEOUT", "-1"),
        ("CLOTHO_PUBLIC_URL", "https://me:word@books.invalid"),
    ] {
        agent_project("").setting(name, value).run("serve").ends(2, &[&format!("{name} must be")]);
    }
}

/// Limit: A bundle's agent
/// Limit: A request to that agent
#[test]
fn sessions_and_tasks_are_bounded_in_number_and_in_idle_time() {
    let world = agent_project("").capped().setting("CLOTHO_AGENT_MAX_SESSIONS", "2");
    let (world, _model) = with_model(world, [Step::Say("Yes."), Step::Stall("Hm"), Step::Stall("Hm")]);
    let (_replica, agent) = serve(&world, "");
    assert_eq!([agent.open_session("a"), agent.open_session("b"), agent.say("a", "Hi").0], [201, 201, 200]);
    assert_eq!([agent.open_session("c"), agent.say("b", "Hi").0], [201, 404]);
    let _in_turns = ["a", "c"].map(|id| {
        let mut request = agent.begin(&format!("GET /sessions/{id}/stream?message=Hi"), "");
        request.until("Hm");
        request
    });
    assert_eq!(agent.open_session("d"), 503);

    let tasks = [(); 3].map(|()| json!({"id": agent.rpc("message/send", message("Hi"))["result"]["id"]}));
    assert_eq!(tasks.map(|task| agent.rpc("tasks/get", task)["error"].is_null()), [false, true, true]);

    let (_replica, agent) = serve(&world.setting("CLOTHO_AGENT_IDLE_TIMEOUT", "100ms"), "");
    assert_eq!([agent.open_session(&"x".repeat(128)), agent.open_session(&"x".repeat(129))], [201, 400]);
    eventually(|| agent.say(&"x".repeat(128), "").0, |status| *status == 404);
    let task = json!({"id": agent.rpc("message/send", message("Hi"))["result"]["id"]});
    eventually(|| agent.rpc("tasks/get", task.clone())["error"]["code"].clone(), |code| *code == -32001);
}

/// Limit: A request to that agent
#[test]
fn a_long_session_is_summarised_and_a_message_or_a_body_past_its_limit_is_refused() {
    let (world, model) =
        with_model(agent_project("").capped(), [Step::Say("One."), Step::Say("The gist."), Step::Say("Two.")]);
    world.write("work/adapters/llm.yaml", format!("{ADAPTER}context_window: 8000"));
    let (_replica, agent) = serve(&world, "");
    agent.open_session("s");
    assert_eq!(agent.say("s", &"a".repeat(16_001)).0, 413);
    assert_eq!(agent.say("s", &"a".repeat(16_000)).1["text"], "One.");
    assert_eq!(agent.say("s", &"b".repeat(16_000)).1["text"], "Two.");
    has(model.body(2), &["The gist.", "bbb"]);
    lacks(model.body(2), &["aaa"]);

    assert_eq!(agent.send("POST /invoke", &(HI.to_owned() + &" ".repeat((1 << 20) - HI.len())), &[]).0, 200);
    for path in ["/invoke", "/a2a"] {
        let mut connection = agent.0.connect();
        let head = agent.0.head("POST", "content-length: 1048577").replacen("/mcp", path, 1);
        std::io::Write::write_all(&mut connection, head.as_bytes()).unwrap();
        has(std::io::read_to_string(connection).unwrap(), &["413", "at most 1 MiB"]);
    }
}

#[test]
fn a_session_keeps_no_image_between_turns() {
    let image = json!({"content": [{"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}]});
    let (world, model) = with_model(agent_project(""), [call("ledger__raw", json!({"result": image.to_string()}))]);
    world.write("work/manifest.yaml", world.read("work/manifest.yaml").replace("[ask,", "[raw,"));
    let (_replica, agent) = serve(&world, "");
    assert_eq!([agent.open_session("s"), agent.say("s", "Look.").0, agent.say("s", "Again.").0], [201, 200, 200]);
    has(model.body(1), &["image_url"]);
    has(model.body(2), &["no longer kept"]);
    lacks(model.body(2), &["image_url"]);
}

/// Limit: One turn of that agent
#[test]
fn a_reader_that_stops_does_not_hold_up_its_turn_whose_output_is_bounded() {
    let most = "x".repeat(2 << 20);
    let twice = |more: &str| {
        Step::Events(vec![
            delta(json!({"content": most})),
            delta(json!({"content": most.clone() + more})),
            finish("stop"),
        ])
    };
    let result_of = |bytes: usize| ("ledger__big", json!({"bytes": bytes}));
    let results = [Step::Call(vec![result_of(32 << 10); 64]), Step::Call(vec![result_of(1)])];
    let (world, _model) = with_model(agent_project("").capped(), [twice(""), twice("x")].into_iter().chain(results));
    world.write("work/manifest.yaml", world.read("work/manifest.yaml").replace("[ask,", "[big,"));
    world.write("work/adapters/llm.yaml", format!("{ADAPTER}context_window: 1000000"));
    let (replica, agent) = serve(&world, "");

    let _unread = agent.begin("GET /sessions/s/stream?message=Hi", "");
    replica.await_output(r#"outcome="done""#);
    let (status, reply) = agent.invoke("Hi");
    assert_eq!((status, &reply["detail"]), (502, &json!("the model said more than the limit of 4 MiB in one turn")));
    let events = agent.events("GET /sessions/t/stream?message=Hi", "");
    let results = events.iter().filter(|event| event["type"] == "tool_result");
    assert_eq!(
        results.map(|event| event["result"].is_string()).collect::<Vec<_>>(),
        [vec![true; 64], vec![false]].concat()
    );
}

#[test]
fn a_models_error_has_a_status_and_only_the_log_has_its_words() {
    let error = |text: &str| json!({"error": {"message": text}});
    let steps = [
        Step::Fail(401, &[], error("the key planted-model-key (plan***key) is wrong")),
        Step::Fail(429, &[("retry-after", "200")], error("slow down")),
        Step::Fail(400, &[], error("context length exceeded")),
        says("The first half", "length"),
        says("", "content_filter"),
    ];
    let (world, model) = with_model(agent_project(""), steps);
    let (replica, agent) = serve(&world, "");
    agent.open_session("s");

    for (expected, retry_after) in [(502, None), (503, Some("200")), (413, None)] {
        let (status, headers, text) = agent.send("POST /sessions/s/messages", HI, &[]);
        assert_eq!((status, headers.get("retry-after").map(|value| value.to_str().unwrap())), (expected, retry_after));
        lacks(text, &["plan", "127.0.0.1"]);
    }
    lacks(replica.await_output("refused the key"), &["planted"]);

    let (status, cut) = agent.say("s", "Hi");
    assert_eq!((status, &cut["text"], &cut["stop_reason"]), (200, &json!("The first half"), &json!("max_tokens")));
    assert_eq!(conversation(&model, 3), ["Hi"]);
    assert_eq!(agent.invoke("Hi").1["stop_reason"], "refused");
}

#[test]
fn a_turn_that_has_called_a_tool_does_not_ask_to_be_sent_again() {
    let busy = Step::Fail(429, &[("retry-after", "200")], json!({"error": {"message": "slow down"}}));
    let (world, _model) = with_model(agent_project(""), [call("ledger__sleep", json!({})), busy]);
    let (_replica, agent) = serve(&world, "");
    let (status, headers, text) = agent.send("POST /invoke", HI, &[]);
    assert_eq!((status, headers.get("retry-after")), (500, None));
    has(text, &["is busy", "tool_result"]);
}

#[test]
fn sigterm_lets_a_turn_finish_whether_or_not_its_caller_waits() {
    let sleep = |ms: u64| call("ledger__sleep", json!({"ms": ms}));
    let (world, model) = with_model(agent_project(""), [sleep(3000), sleep(1500)]);
    let (replica, agent) = serve(&world, "");
    agent.rpc("message/send", without_waiting(message("Hi")));
    world.await_journal("tools/call", 1);
    let mut waiting = agent.begin("POST /invoke", HI);
    world.await_journal("tools/call", 2);

    signal(&replica.child.id().into(), Signal::TERM);
    has(waiting.until("events"), &["200 OK", "Done."]);
    lacks(replica.finish().stderr, &["stopped with requests", "cancelled"]);
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn turns_share_their_connections_to_the_model() {
    let (world, model) = with_model(agent_project(""), vec![Step::Say("Hello."); 5]);
    let (_replica, agent) = serve(&world, "");
    for _ in 0..5 {
        assert_eq!(agent.invoke("Hello.").0, 200);
    }
    let connections: HashSet<_> = model.requests().iter().map(|request| request.peer).collect();
    assert!(connections.len() < 5, "{connections:?}");
}
