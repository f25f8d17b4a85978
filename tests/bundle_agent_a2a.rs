//! A bundle's agent over A2A.

use crate::bundle_agent::{Agent, agent_project, conversation, serve, with_model};
use crate::support::model::{Step, call};
use crate::support::model_events::{delta, events};
use crate::support::*;

pub(crate) fn message(text: &str) -> Value {
    message_with(text, json!({}))
}

pub(crate) fn message_with(text: &str, more: Value) -> Value {
    let message =
        json!({"kind": "message", "role": "user", "messageId": "1", "parts": [{"kind": "text", "text": text}]});
    json!({"message": merged(message, more)})
}

/// Parameters that ask for a reply before the task has ended.
pub(crate) fn without_waiting(params: Value) -> Value {
    merged(params, json!({"configuration": {"blocking": false}}))
}

pub(crate) fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": "r", "method": method, "params": params})
}

impl Agent {
    pub(crate) fn rpc(&self, method: &str, params: Value) -> Value {
        let (_, reply) = self.json("POST /a2a", request(method, params));
        assert_eq!(reply["id"], "r");
        reply
    }
}

#[test]
fn the_card_has_the_skills_and_the_address_that_a_caller_reaches() {
    let world = agent_project("");
    let (_replica, agent) = serve(&world, "");
    let card_of = |agent: &Agent, headers: &[(&str, &str)]| -> Value {
        agent.send("GET /.well-known/agent-card.json", "", headers).2.parse().unwrap()
    };
    let whole = card_of(&agent, &[]);
    assert_eq!(
        whole["skills"],
        json!([{"id": "closing", "name": "closing", "description": "Closes a month.", "tags": []}])
    );
    let (status, headers, text) = agent.send("GET /.well-known/agent.json", "", &[]);
    assert_eq!((status, headers["cache-control"].to_str().unwrap()), (200, "no-store"));
    assert_eq!(text.parse::<Value>().unwrap(), whole);
    assert_eq!([&whole["url"], &whole["protocolVersion"]], [&json!(agent.url("/a2a")), &json!("0.3.0")]);
    assert_eq!(
        [&whole["security"], &whole["securitySchemes"]["bearer"]["scheme"]],
        [&json!([{"bearer": []}]), &json!("bearer")]
    );

    let proxied = [("host", "books.invalid"), ("x-forwarded-proto", "https, http")];
    assert_eq!(card_of(&agent, &proxied)["url"], "https://books.invalid/a2a");
    has(card_of(&agent, &[("host", "a/b")]), &["is not a host name"]);

    let (_replica, open) = serve(&world.setting("CLOTHO_PUBLIC_URL", "https://team.invalid/books/"), "--http-no-auth");
    let card = card_of(&open, &[]);
    assert_eq!([&card["url"], &card["security"]], [&json!("https://team.invalid/books/a2a"), &Value::Null]);
}

#[test]
fn a_message_is_a_task_that_can_be_fetched_and_its_context_remembers() {
    let (world, model) = with_model(agent_project(""), [Step::Say("Noted.")]);
    let (_replica, agent) = serve(&world, "");
    let task = agent.rpc("message/send", message("Remember 7."))["result"].clone();
    let expected = json!({
        "kind": "task",
        "id": task["id"].as_str().unwrap(),
        "contextId": task["contextId"].as_str().unwrap(),
        "status": {"state": "completed"},
        "artifacts": [{"artifactId": "answer", "parts": [{"kind": "text", "text": "Noted."}]}],
        "history": [],
    });
    assert_eq!(task, expected);
    assert_eq!(agent.rpc("tasks/get", json!({"id": task["id"]}))["result"], expected);

    let parts = json!([{"type": "text", "text": "Add:"}, {"kind": "data", "data": {"n": 1}}]);
    agent.rpc("message/send", message_with("", json!({"contextId": task["contextId"], "parts": parts})));
    assert_eq!(conversation(&model, 1), ["Remember 7.", "Noted.", "Add:\n{\"n\":1}"]);
    agent.rpc("message/send", message("Alone"));
    assert_eq!(conversation(&model, 2), ["Alone"]);

    let file = json!({"parts": [{"kind": "file", "file": {"bytes": "AA=="}}]});
    let push = json!({"configuration": {"pushNotificationConfig": {"url": "https://hook.invalid"}}});
    for (method, params, code) in [
        ("tasks/get", json!({"id": "other"}), -32001),
        ("message/send", message_with("Hi", json!({"taskId": "other"})), -32001),
        ("tasks/cancel", json!({"id": task["id"]}), -32002),
        ("tasks/pushNotificationConfig/set", json!({}), -32003),
        ("message/send", merged(message("Hi"), push), -32003),
        ("message/send", message_with("Hi", json!({"taskId": task["id"]})), -32004),
        ("message/stream", message_with("", file), -32005),
        ("SendMessage", message("Hi"), -32601),
        ("message/send", json!({}), -32602),
        ("message/send", message(""), -32602),
        ("tasks/get", json!({"id": 5}), -32602),
    ] {
        assert_eq!(agent.rpc(method, params.clone())["error"]["code"], code, "{method} {params}");
    }
    for (body, code) in [("{", "-32700"), ("[]", "-32600"), (r#"{"jsonrpc": "2.0", "method": "tasks/get"}"#, "-32600")]
    {
        has(agent.send("POST /a2a", body, &[]).2, &[code]);
    }
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_stream_adds_up_to_its_task_and_a_failure_ends_it_as_failed() {
    let preamble = [vec![delta(json!({"content": "Looking."}))], events("openai", "", &[("ledger__sleep", json!({}))])];
    let steps = [Step::Events(preamble.concat()), Step::Say("It is 7."), call("x", json!({})), Step::BreakOff("Half")];
    let (world, _model) = with_model(agent_project(""), steps);
    let (_replica, agent) = serve(&world, "");
    let stream = |method, params| -> Vec<Value> {
        agent
            .events("POST /a2a", &request(method, params).to_string())
            .iter()
            .map(|event| event["result"].clone())
            .collect()
    };

    let updates = stream("message/stream", message("What is it?"));
    let id = json!({"id": updates[0]["taskId"]});
    let whole = "Looking.\n\nIt is 7.";
    assert_eq!(agent.rpc("tasks/get", id.clone())["result"]["artifacts"][0]["parts"][0]["text"], whole);
    for updates in [updates, stream("tasks/resubscribe", id)] {
        let chunks: Vec<_> = updates.iter().filter(|update| update["kind"] == "artifact-update").collect();
        assert_eq!(
            chunks.iter().map(|chunk| chunk["artifact"]["parts"][0]["text"].as_str().unwrap()).collect::<String>(),
            whole
        );
        assert!(chunks.iter().enumerate().all(|(index, chunk)| chunk["append"] == (index > 0)));
        assert_eq!(chunks.last().unwrap()["lastChunk"], true);
        has(&updates[2], &["Calling ledger__sleep", r#""final":false"#]);
        has(updates.last().unwrap(), &[r#""state":"completed""#, r#""final":true"#]);
    }
    has(
        stream("message/stream", message("Again")).last().unwrap(),
        &[r#""state":"failed""#, "the agent's model gave an error"],
    );
}

#[test]
fn a_task_that_nobody_waits_for_can_be_polled_and_cancelled_and_a_lost_stream_cancels_its_own() {
    let (world, _model) = with_model(agent_project(""), [Step::Stall("So far"), Step::Stall("Hm")]);
    let (_replica, agent) = serve(&world, "");
    let in_context = || message_with("Think", json!({"contextId": "c"}));
    let task = agent.rpc("message/send", without_waiting(in_context()))["result"].clone();
    assert_eq!(task["status"]["state"], "working");
    let id = json!({"id": task["id"]});
    eventually(|| agent.rpc("tasks/get", id.clone()).to_string(), |task| task.contains("So far"));
    assert_eq!(agent.json("POST /a2a", request("message/send", in_context())).0, 409);
    assert_eq!(agent.rpc("tasks/cancel", id)["result"]["status"]["state"], "canceled");

    let seen = agent.begin("POST /a2a", &request("message/stream", in_context()).to_string()).until("Hm");
    let first: Value = seen.lines().find_map(|line| line.strip_prefix("data: ")).unwrap().parse().unwrap();
    let state =
        || agent.rpc("tasks/get", json!({"id": first["result"]["taskId"]}))["result"]["status"]["state"].clone();
    eventually(state, |state| state == "canceled");
}
