//! The spans of a bundle's agent.

use crate::bundle_agent::{agent_project, serve, with_model};
use crate::bundle_agent_a2a::{message_with, request, without_waiting};
use crate::support::collector::Collector;
use crate::support::model::{Model, Step, call};
use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";
const SERVER: u8 = 2;
const BODY: &str = r#"{"message": "planted-message"}"#;

fn traced(steps: impl IntoIterator<Item = Step>) -> (World, Model, Collector) {
    let collector = Collector::start();
    let (world, model) = with_model(agent_project(""), steps);
    world.write("work/.env.local", collector.dotenv() + &world.read("work/.env.local"));
    (world, model, collector)
}

#[test]
fn each_route_joins_its_callers_trace_and_passes_it_on_to_the_servers() {
    let in_context = || message_with("planted-message", json!({"contextId": "s"}));
    let rpc = |method, params| request(method, params).to_string();
    let cases = [
        ("POST /invoke", BODY.into(), "POST /invoke", None),
        ("POST /sessions/s/messages", BODY.into(), "POST /sessions/{id}/messages", None),
        ("GET /sessions/s/stream?message=planted-message", String::new(), "GET /sessions/{id}/stream", None),
        ("POST /a2a", rpc("message/send", in_context()), "POST /a2a", Some("message/send")),
        ("POST /a2a", rpc("message/send", without_waiting(in_context())), "POST /a2a", Some("message/send")),
        ("POST /a2a", rpc("message/stream", in_context()), "POST /a2a", Some("message/stream")),
    ];
    for (line, body, name, method) in cases {
        let (world, model, collector) = traced([call("ledger__sleep", json!({"ms": 1}))]);
        let (_replica, agent) = serve(&world, "");
        agent.open_session("s");
        let traceparent = format!("00-{TRACE}-{PARENT}-01");
        assert_eq!(agent.send(line, &body, &[("traceparent", &traceparent), ("tracestate", "a=1")]).0, 200);

        let turn = "invoke_agent books\n    chat m\n    execute_tool ledger__sleep\n      tools/call sleep\n    chat m";
        assert_eq!(collector.tree(name), format!("{name}\n  {turn}"));
        let root = collector.span(name);
        assert_eq!(json!([root["traceId"], root["parentSpanId"], root["kind"]]), json!([TRACE, PARENT, SERVER]));
        let attributes = &root["attributes"];
        assert_eq!(attributes["http.route"], name.split_once(' ').unwrap().1);
        assert_eq!(attributes["rpc.method"].as_str(), method);
        assert_eq!(attributes["gen_ai.conversation.id"].as_str(), (line != "POST /invoke").then_some("s"));

        let sent_by = collector.span("tools/call sleep")["spanId"].as_str().unwrap().to_owned();
        let meta = &world.journal("tools/call")[0]["params"]["_meta"];
        assert_eq!(
            json!([meta["traceparent"], meta["tracestate"]]),
            json!([format!("00-{TRACE}-{sent_by}-01"), "a=1"])
        );
        lacks(json!(collector.spans()), &["planted"]);
        lacks(format!("{:?}", model.requests()[0].headers), &[TRACE]);
    }
}

#[test]
fn a_span_says_how_its_request_failed() {
    let refusal = Step::Fail(401, &[], json!({"error": {"message": "the key planted-model-key is wrong"}}));
    let (world, model, collector) = traced([refusal, Step::Stall("Hm")]);
    let (_replica, agent) = serve(&world, "");

    assert_eq!(agent.invoke("Hi").0, 502);
    assert_eq!(
        collector.tree("POST /invoke"),
        "POST /invoke (502)\n  invoke_agent books (failed)\n    chat m (failed)"
    );

    assert_eq!(agent.json("DELETE /sessions/other", Value::Null).0, 404);
    assert_eq!(collector.tree("DELETE /sessions/{id}"), "DELETE /sessions/{id}");
    has(&collector.span("DELETE /sessions/{id}")["attributes"]["http.response.status_code"], &["404"]);

    agent.rpc("tasks/get", json!({"id": "other"}));
    assert_eq!(collector.tree("POST /a2a"), "POST /a2a (-32001)");

    agent.open_session("s");
    let waiting = agent.begin("POST /sessions/s/messages", BODY);
    eventually(|| model.requests().len(), |count| *count == 2);
    drop(waiting);
    assert_eq!(
        collector.tree("POST /sessions/{id}/messages"),
        "POST /sessions/{id}/messages (cancelled)\n  invoke_agent books (cancelled)\n    chat m (cancelled)"
    );
    lacks(json!(collector.spans()), &["planted"]);
}
