//! Which spans there are, and how they join a caller's trace.

use rustix::process::Signal;

use crate::endpoint_http::Http;
use crate::support::collector::Collector;
use crate::support::mcp::{Era, McpClient};
use crate::support::model::{Model, Step, call};
use crate::support::*;
use crate::{bundles, replicas};

pub(crate) const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
pub(crate) const PARENT: &str = "00f067aa0ba902b7";
pub(crate) const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const SERVER: u8 = 2;
const CLIENT: u8 = 3;

pub(crate) fn world() -> World {
    World::with_config(
        json!({"http": {"listen": 0}, "mcpServers": {"s": fixture(json!({"API_KEY": "planted-k3y7x9"}))}}),
    )
}

fn traced() -> (World, Collector) {
    let world = world();
    let collector = Collector::start();
    collector.attach(&world, "");
    (world, collector)
}

/// Makes a call, and returns the `_meta` that the server got.
fn relay(world: &World, client: &mut McpClient, meta: Value) -> Value {
    let id = client.begin_call("s__echo", json!({"text": "planted-payload"}), meta);
    has(client.rpc.reply_to(id), &["planted-payload"]);
    last_meta(world)
}

fn last_meta(world: &World) -> Value {
    world.journal("tools/call").last().unwrap()["params"]["_meta"].clone()
}

#[track_caller]
fn has_attributes(span: &Value, wanted: Value) {
    assert_eq!(merged(span["attributes"].clone(), wanted), span["attributes"]);
}

#[test]
fn a_call_joins_its_callers_trace_and_passes_it_on() {
    for (era, version) in [(Era::Initialize, "2025-06-18"), (Era::Stateless, "2026-07-28")] {
        let (world, collector) = traced();
        let given = json!({"traceparent": TRACEPARENT, "tracestate": "a=1, b=2", "baggage": "user=a%20b", "own": 1});
        let passed = relay(&world, &mut McpClient::start(&world, "", era), given);

        assert_eq!(collector.tree("tools/call s__echo"), "tools/call s__echo\n  tools/call echo");
        let received = collector.span("tools/call s__echo");
        assert_eq!(
            json!([received["traceId"], received["parentSpanId"], received["kind"]]),
            json!([TRACE, PARENT, SERVER])
        );
        has_attributes(
            &received,
            json!({"mcp.method.name": "tools/call", "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "s__echo",
                "jsonrpc.request.id": "2", "mcp.protocol.version": version, "network.transport": "pipe", "clotho.server": "s"}),
        );
        assert_eq!(received["resource"]["service.name"], "clotho");

        let sent = collector.span("tools/call echo");
        let id = world.journal("tools/call")[0]["id"].to_string();
        assert_eq!(sent["kind"], CLIENT);
        has_attributes(
            &sent,
            json!({"gen_ai.tool.name": "echo", "jsonrpc.request.id": id, "network.transport": "pipe"}),
        );
        assert_eq!(passed["traceparent"], format!("00-{TRACE}-{}-01", sent["spanId"].as_str().unwrap()));
        assert_eq!(
            json!([passed["tracestate"], passed["baggage"], passed["own"]]),
            json!(["a=1, b=2", "user=a%20b", 1])
        );
        lacks(json!(collector.spans()), &["planted"]);
    }
}

#[test]
fn while_traces_are_off_a_callers_context_is_relayed_as_it_is_and_none_is_added() {
    let world = world().setting("TRACEPARENT", TRACEPARENT);
    let mut client = McpClient::start(&world, "", Era::Initialize);
    for traceparent in [json!(TRACEPARENT), json!("junk"), Value::Null] {
        let passed = relay(&world, &mut client, json!({"traceparent": traceparent, "tracestate": "a=1"}));
        assert_eq!(json!([passed["traceparent"], passed["tracestate"]]), json!([traceparent, "a=1"]));
    }
    lacks(relay(&world, &mut client, json!({})), &["trace"]);
}

#[test]
fn an_unsampled_trace_is_passed_on_unrecorded_and_a_malformed_one_is_replaced() {
    let (world, collector) = traced();
    let mut client = McpClient::start(&world, "", Era::Initialize);

    let unsampled = relay(&world, &mut client, json!({"traceparent": format!("00-{TRACE}-{PARENT}-00")}));
    let unsampled = unsampled["traceparent"].as_str().unwrap();
    assert!(unsampled.starts_with(&format!("00-{TRACE}-")) && unsampled.ends_with("-00"), "{unsampled}");

    for malformed in [json!(&TRACEPARENT[..50]), json!(7)] {
        let passed =
            relay(&world, &mut client, json!({"traceparent": malformed, "tracestate": "a=1", "baggage": "b=2"}));
        lacks(&passed, &[TRACE, "tracestate"]);
        has(&passed, &["-01", "b=2"]);
    }
    world.ok("stop");
    assert_eq!(collector.span("tools/call s__echo")["parentSpanId"], "");
    lacks(json!(collector.spans()), &[TRACE]);
}

/// Limit: A `tracestate` or `baggage`, while traces are on
#[test]
fn a_tracestate_and_baggage_are_passed_on_only_as_one_line_within_the_limit() {
    let (world, _collector) = traced();
    let world = world.capped();
    let mut client = McpClient::start(&world, "", Era::Initialize);
    let cases = [
        (json!("a".repeat(8192)), true),
        (json!(r#"a="},"own":{"é"#), true),
        (json!("a".repeat(8193)), false),
        (json!("a=1\r\nauthorization: b"), false),
        (json!({"a": 1}), false),
    ];
    for (field, is_passed) in cases {
        let given = json!({"traceparent": TRACEPARENT, "tracestate": field, "baggage": field});
        let passed = relay(&world, &mut client, given);
        let expected = if is_passed { &field } else { &Value::Null };
        assert_eq!([&passed["tracestate"], &passed["baggage"]], [expected; 2]);
    }
}

#[test]
fn the_http_header_is_a_link_or_else_the_parent() {
    let (world, collector) = traced();
    let http = Http::of(&world);
    let session = http.open_session();
    let other_trace = "1".repeat(32);
    let header = format!("00-{other_trace}-{PARENT}-01");
    let headers = [("traceparent", header.as_str()), ("mcp-session-id", &session)];

    http.post("tools/call", json!({"name": "s__echo", "_meta": {"traceparent": TRACEPARENT}}), &headers);
    let linked = collector.span("tools/call s__echo");
    assert_eq!(json!([linked["traceId"], linked["links"][0]["traceId"]]), json!([TRACE, other_trace]));
    has_attributes(&linked, json!({"mcp.session.id": session, "network.transport": "tcp"}));

    http.post("tools/list", json!({}), &headers);
    let joined = collector.span("tools/list");
    assert_eq!(json!([joined["traceId"], joined["parentSpanId"], joined["links"]]), json!([other_trace, PARENT, []]));
    lacks(json!(collector.spans()), &[&http.token]);
}

#[test]
fn a_call_that_fails_is_denied_or_is_cancelled_says_so_without_secrets() {
    let (world, collector) = traced();
    let mut client = McpClient::start(&world, "--deny s__set", Era::Initialize);

    client.call("s__set", json!({}));
    assert_eq!(collector.tree("tools/call s__set"), "tools/call s__set (denied)");
    assert_eq!(collector.span("tools/call s__set")["status"], json!({"code": 2, "message": "--deny s__set"}));

    let id = client.begin_call("s__sleep", json!({"ms": 60_000}), json!({}));
    world.await_journal("tools/call", 1);
    client.rpc.notify("notifications/cancelled", json!({"requestId": id}));
    assert_eq!(
        collector.tree("tools/call s__sleep"),
        "tools/call s__sleep (cancelled)\n  tools/call sleep (cancelled)"
    );

    let refusal = r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32001,"message":"bad key planted-k3y7x9"}}"#;
    client.request("tools/call", json!({"name": "s__raw", "arguments": {"before": [refusal], "result": "{}"}}));
    assert_eq!(collector.tree("tools/call s__raw"), "tools/call s__raw (-32001)\n  tools/call raw (-32001)");
    assert_eq!(collector.span("tools/call raw")["status"]["message"], "bad key [secret]");

    let failure = json!({"isError": true, "content": [{"type": "text", "text": "planted-payload"}]});
    world.run(&format!("call s__raw '{}'", json!({"result": failure.to_string()})));
    assert_eq!(
        collector.tree("execute_tool s__raw"),
        "execute_tool s__raw (tool_error)\n  tools/call raw (tool_error)"
    );
    lacks(json!(collector.spans()), &["planted"]);
}

#[test]
fn a_callers_own_mistake_has_its_code_but_is_no_error_of_the_gateways() {
    let (world, collector) = traced();
    let mut client = McpClient::start(&world, "", Era::Initialize);

    client.request("tools/call", json!({"name": "n".repeat(100_000)}));
    let unknown = collector.span(&format!("tools/call {}…", "n".repeat(199)));
    has_attributes(&unknown, json!({"rpc.response.status_code": "-32602"}));
    lacks(&unknown, &["error.type"]);
    assert!(unknown.to_string().len() < 3000);

    let refusal = r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32602,"message":"no"}}"#;
    client.request("tools/call", json!({"name": "s__raw", "arguments": {"before": [refusal], "result": "{}"}}));
    assert_eq!(collector.tree("tools/call s__raw"), "tools/call s__raw\n  tools/call raw (-32602)");
}

#[test]
fn a_background_command_has_one_span_in_its_turn() {
    let (world, collector) = traced();
    let steps =
        [call("bash", json!({"command": "sleep 300", "run_in_background": true})), call("bash_stop", json!({"id": 1}))];
    let _model = Model::start(&world, "openai", steps);
    world.ok("-p go --yolo --model openai/m");
    world.ok("stop");

    let expected = "invoke_agent\n  chat m\n  execute_tool bash\n  chat m\n  execute_tool bash_stop\n  chat m";
    assert_eq!(collector.tree("invoke_agent"), expected);
    assert_eq!(collector.spans().len(), expected.lines().count());
}

#[test]
fn a_turn_has_its_answers_its_calls_and_its_sub_agents_in_the_commands_trace() {
    let (world, collector) = traced();
    let steps = [
        call("agent", json!({"description": "look", "prompt": "planted-task"})),
        call("s__echo", json!({"text": "planted-payload"})),
        call("nothing", json!({})),
        Step::Say("planted-answer"),
    ];
    let _model = Model::start(&world, "openai", steps);
    world
        .run_with("-p planted-question --yolo --model openai/m", |command| command.env("TRACEPARENT", TRACEPARENT))
        .ok();

    let expected = [
        "invoke_agent",
        "  chat m",
        "  execute_tool agent",
        "    invoke_agent sub-agent",
        "      chat m",
        "      execute_tool s__echo",
        "        tools/call echo",
        "      chat m",
        "      execute_tool nothing (unavailable)",
        "      chat m",
        "  chat m",
    ];
    assert_eq!(collector.tree("invoke_agent"), expected.join("\n"));
    let turn = collector.span("invoke_agent");
    assert_eq!(json!([turn["traceId"], turn["parentSpanId"]]), json!([TRACE, PARENT]));
    has_attributes(&turn, json!({"gen_ai.conversation.id": world.json("chats --json")[0]["id"]}));

    has_attributes(
        &collector.span("chat m"),
        json!({"gen_ai.provider.name": "openai", "gen_ai.request.model": "m", "server.address": "127.0.0.1",
            "gen_ai.usage.input_tokens": "9", "gen_ai.usage.output_tokens": "3",
            "gen_ai.response.finish_reasons": {"values": [{"stringValue": "tool_call"}]}}),
    );
    assert!(collector.span("execute_tool s__echo")["attributes"]["gen_ai.tool.call.id"].is_string());
    has(last_meta(&world), &[TRACE]);
    lacks(json!(collector.spans()), &["planted"]);
}

#[test]
fn a_turn_that_fails_or_is_interrupted_ends_its_spans() {
    let (world, collector) = traced();
    let refusal = Step::Fail(400, &[], json!({"error": {"message": "no planted-k3y7x9"}}));
    let _model = Model::start(&world, "openai", [refusal, Step::Stall("Well")]);
    world.run("-p go --model openai/m");
    assert_eq!(collector.tree("invoke_agent"), "invoke_agent (failed)\n  chat m (failed)");
    has(&collector.span("invoke_agent")["status"], &["no [secret]"]);

    let mut stalled = world.spawn("-p go --model openai/slow");
    drop(stalled.child.stdin.take());
    stalled.await_output("Well");
    stalled.interrupt();
    assert_eq!(collector.tree("chat slow"), "chat slow (cancelled)");
}

#[test]
fn a_workflow_and_a_pipeline_have_a_span_for_each_step() {
    let (world, collector) = traced();
    let _model = Model::start(&world, "openai", []);
    world.write(
        "work/w.yaml",
        "name: report\nagents:\n  writer: {description: Writes.}\nsteps:\n\
         - {id: fetch, pipe: 'echo planted-payload |> s__get'}\n\
         - {id: write, agent: writer, dependsOn: [fetch]}\n\
         - {id: send, tool: s.crash, dependsOn: [write]}",
    );
    world.run("flow w.yaml --yolo --model openai/m");

    let expected = [
        "invoke_workflow report (failed)",
        "  step fetch",
        "    pipeline",
        "      step echo",
        "      step s__get",
        "        execute_tool s__get",
        "          tools/call get",
        "  step write",
        "    invoke_agent writer",
        "      chat m",
        "  step send (failed)",
        "    execute_tool s__crash (outcome_unknown)",
        "      tools/call crash (outcome_unknown)",
    ];
    assert_eq!(collector.tree("invoke_workflow report"), expected.join("\n"));
    has_attributes(&collector.span("step send"), json!({"clotho.run.id": world.json("runs --json")[0]["id"]}));
    lacks(json!(collector.spans()), &["planted"]);
}

#[test]
fn the_calls_of_a_pipeline_or_a_script_get_the_context_of_the_request_that_ran_it() {
    let ways =
        [("pipeline", "toolflow", json!({"flow": "s__get"})), ("code", "run_code", json!({"code": "tools.s.get()"}))];
    for (exposure, tool, arguments) in ways {
        let (world, _collector) = traced();
        let mut client = McpClient::start(&world, &format!("--expose {exposure}"), Era::Initialize);
        let given = json!({"traceparent": TRACEPARENT, "tracestate": "a=1", "baggage": "b=2"});
        let id = client.begin_call(tool, arguments, given);
        assert_eq!(client.rpc.reply_to(id)["isError"], false);
        has(last_meta(&world), &[TRACE, "a=1", "b=2"]);
    }
}

#[test]
fn a_replica_exports_its_last_spans_when_it_stops() {
    let collector = Collector::start();
    let world = bundles::project("").setting("PORT", "0").setting("OTEL_BSP_SCHEDULE_DELAY", "3600000");
    world.write("work/.env.local", collector.dotenv() + "LEDGER_KEY=planted-key\nCLOTHO_TOKEN=planted-token");
    let replica = world.spawn("serve");
    replicas::call(&replicas::await_ready(&replica), "ledger__info", json!({}));
    assert_eq!(collector.requests().len(), 0);

    signal(&replica.child.id().into(), Signal::TERM);
    replica.finish().ok();
    assert_eq!(collector.tree("tools/call ledger__info"), "tools/call ledger__info\n  tools/call info");
}
