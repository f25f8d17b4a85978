//! The variables that turn traces on, and collectors that fail.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;

use crate::support::collector::Collector;
use crate::support::mcp::{Era, McpClient};
use crate::support::web::respond;
use crate::support::*;
use crate::traces::world;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

#[track_caller]
fn await_status(world: &World, passes: impl Fn(&Value) -> bool) -> Value {
    eventually(|| world.json("status --json")["traces"].clone(), passes)
}

fn status_text(world: &World) -> String {
    let outcome = world.run("status");
    outcome.stdout + &outcome.stderr
}

#[test]
fn the_usual_variables_shape_the_export() {
    let collector = Collector::start();
    let world = world();
    let variables = [
        &format!("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={}", collector.0.url("/own?key=planted-1")),
        "OTEL_EXPORTER_OTLP_HEADERS='authorization=Basic%20planted-2==, x-team = a%2Cb,'",
        "OTEL_EXPORTER_OTLP_PROTOCOL=grpc",
        "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=HTTP/Protobuf",
        "OTEL_EXPORTER_OTLP_COMPRESSION=gzip",
        "OTEL_SERVICE_NAME=desk",
        "OTEL_RESOURCE_ATTRIBUTES=service.name=other,team=a%20b",
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1",
        "OTEL_BSP_MAX_QUEUE_SIZE=65536",
        "OTEL_BSP_EXPORT_TIMEOUT=",
    ];
    collector.attach(&world, &variables.join("\r\n"));
    world.ok("call s__echo");

    let resource = &collector.span("execute_tool s__echo")["resource"];
    assert_eq!([&resource["service.name"], &resource["team"]], ["desk", "a b"]);
    let requests = collector.requests();
    let headers = ["authorization", "x-team", "content-encoding"].map(|name| requests[0].header(name));
    assert_eq!(headers, ["Basic planted-2==", "a,b", "gzip"]);
    assert_eq!((requests.len(), requests[0].path.as_str()), (2, "/own"));

    await_status(&world, |status| status["exported"] == 2);
    has(status_text(&world), &[&format!("Traces go to {}: 2 spans exported, 0 lost", collector.0.url(""))]);
    lacks(status_text(&world) + &world.read("home/gateway.log"), &["planted"]);
}

#[test]
fn a_sampler_or_a_switch_keeps_spans_from_being_sent() {
    let collector = Collector::start();
    let settings = [
        ("OTEL_TRACES_SAMPLER=traceidratio\nOTEL_TRACES_SAMPLER_ARG=0", "on"),
        ("OTEL_SDK_DISABLED=TRUE", "disabled"),
        ("OTEL_TRACES_EXPORTER=none", "disabled"),
    ];
    for (setting, state) in settings {
        let world = world();
        collector.attach(&world, setting);
        world.ok("call s__echo");
        assert_eq!(world.json("status --json")["traces"]["state"], state);
        world.ok("stop");
    }
    assert_eq!(collector.requests().len(), 0);
}

#[test]
fn a_wrong_variable_turns_traces_off_with_its_name_and_calls_go_on() {
    let collector = Collector::start();
    let world = world();
    let mistakes = [
        ("OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "usually 4318"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "only http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=localhost:4318/planted", "starts with http://"),
        ("OTEL_EXPORTER_OTLP_HEADERS='a=b,Bearer planted'", "item 2"),
        ("OTEL_EXPORTER_OTLP_HEADERS=a=planted%0Ab", "no header may have"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT=10s", "whole number"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION=zstd", "none, gzip"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE=ca.pem", "SSL_CERT_FILE"),
        ("OTEL_BSP_MAX_QUEUE_SIZE=65537", "from 1 to 65536"),
        ("OTEL_TRACES_SAMPLER_ARG=NaN\nOTEL_TRACES_SAMPLER=traceidratio", "from 0 to 1"),
        ("OTEL_TRACES_EXPORTER=zipkin", "only otlp"),
        ("OTEL_PROPAGATORS=b3", "only tracecontext"),
    ];
    for (setting, advice) in mistakes {
        collector.attach(&world, setting);
        world.ok("reload");
        world.ok("call s__echo");
        has(status_text(&world), &["traces are off", setting.split('=').next().unwrap(), advice]);
    }
    has(world.run("doctor").stdout, &["OTEL_PROPAGATORS"]);
    world.ok("stop");
    has(world.read("home/gateway.log"), &["usually 4318"]);
    lacks(world.read("home/gateway.log"), &["planted"]);
    assert_eq!(collector.requests().len(), 0);
}

#[test]
fn a_shell_that_has_the_endpoint_is_told_that_the_daemon_does_not() {
    let collector = Collector::start();
    let world = world();
    world.ok("call s__echo");
    lacks(status_text(&world) + &world.run("doctor").stdout, &["race"]);

    let world = world.setting(ENDPOINT, &collector.0.url(""));
    has(world.ok("status"), &["the daemon was started without it", "home/.env"]);
    has(world.run("doctor").stdout, &["the daemon was started without it"]);

    collector.attach(&world, "");
    await_status(&world, |status| status["state"] == "on");

    world.write("home/.env", "");
    await_status(&world, |status| status["state"] == "off");
    lacks(status_text(&world.setting("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")), &["race"]);
}

#[test]
fn a_shells_variables_for_other_programs_cause_no_warning() {
    let collector = Collector::start();
    let url = collector.0.url("");
    let shells = [
        [(ENDPOINT, url.as_str()), ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")],
        [(ENDPOINT, url.as_str()), ("OTEL_PROPAGATORS", "b3")],
        [(ENDPOINT, "http://collector.invalid:4317/"), ("OTEL_SERVICE_NAME", "shop")],
    ];
    for shell in shells {
        let world = shell.iter().fold(world(), |world, (name, value)| world.setting(name, value));
        has(world.run("doctor").stdout, &["Traces are off: in the daemon's environment, OTEL_"]);
        assert_eq!(world.json("status --json")["traces"]["state"], "ignored");
        lacks(status_text(&world), &["race"]);
        world.ok("stop");
        lacks(world.read("home/gateway.log"), &["WARN"]);
    }
}

#[test]
fn the_homes_endpoint_takes_none_of_the_shells_variables_and_the_shells_none_of_its_keys() {
    let [own, shells] = [(); 2].map(|()| Collector::start());
    let world = world()
        .setting(ENDPOINT, &shells.0.url(""))
        .setting("OTEL_EXPORTER_OTLP_HEADERS", "shell-key=1")
        .setting("OTEL_SERVICE_NAME", "shop");
    let keys = |collector: &Collector| ["own-key", "shell-key"].map(|key| collector.requests()[0].header(key).len());

    own.attach(&world, "OTEL_EXPORTER_OTLP_HEADERS=own-key=1");
    world.ok("call s__echo");
    assert_eq!(own.span("execute_tool s__echo")["resource"]["service.name"], "clotho");
    assert_eq!(keys(&own), [1, 0]);

    world.write("home/.env", "OTEL_EXPORTER_OTLP_TRACES_HEADERS=own-key=1\nOTEL_BSP_SCHEDULE_DELAY=10");
    world.ok("reload");
    world.ok("call s__get");
    assert_eq!(shells.span("execute_tool s__get")["resource"]["service.name"], "shop");
    assert_eq!(keys(&shells), [0, 1]);

    world.write("home/.env", "OTEL_TRACES_EXPORTER=none");
    await_status(&world, |status| status["state"] == "disabled");
}

#[test]
fn the_daemon_and_a_private_gateway_export_their_last_spans_when_they_stop() {
    let collector = Collector::start();
    let world = world().setting(ENDPOINT, &collector.0.url("")).setting("OTEL_BSP_SCHEDULE_DELAY", "3600000");
    let mut client = McpClient::start(&world, "", Era::Initialize);
    client.begin_call("s__sleep", json!({"ms": 60_000}), json!({}));
    world.await_journal("tools/call", 1);
    assert_eq!(collector.requests().len(), 0);

    world.ok("stop");
    assert_eq!(collector.tree("tools/call s__sleep").lines().count(), 2);
    assert_eq!(collector.requests()[0].path, "/v1/traces");

    world.ok("call s__echo --no-daemon");
    collector.span("execute_tool s__echo");
}

/// Limit: Spans that wait for a collector
#[test]
fn a_collector_that_never_answers_holds_up_no_call_and_no_stop() {
    let (_release, released) = channel::<()>();
    let released = Mutex::new(released);
    let collector = Collector::answering(move |_| {
        _ = released.lock().unwrap().recv();
        respond(200, &[], "")
    });
    let world = world().capped();
    collector.attach(&world, "OTEL_BSP_EXPORT_TIMEOUT=0\nOTEL_EXPORTER_OTLP_TIMEOUT=0");
    let mut client = McpClient::start(&world, "", Era::Initialize);
    eventually(|| collector.requests().len(), |count| *count == 1);

    // Each call has two spans.
    for (calls, lost) in [(1024, 0), (1, 2)] {
        for _ in 0..calls {
            assert_eq!(client.call("s__echo", json!({})), "{}");
        }
        await_status(&world, |status| status["lost"] == lost);
    }
    let daemon = world.daemon_pid();
    world.ok("stop");
    await_gone(daemon);
    assert_eq!(world.read("home/gateway.log").matches("queue is full").count(), 1);
}

#[test]
fn a_collector_that_is_down_is_reported_once_and_gets_the_spans_when_it_is_back() {
    let mut collector = Collector::start();
    collector.0.go_down();
    let world = world();
    collector.attach(&world, "");
    world.ok("call s__echo");
    await_status(&world, |status| status["problem"].is_string());
    has(world.run("doctor").stdout, &["traces do not reach", "check that it runs"]);

    collector.0.come_back();
    let status = await_status(&world, |status| status["exported"] == 2);
    assert_eq!(json!([status["lost"], status["problem"]]), json!([0, null]));
    world.ok("stop");
    let log = world.read("home/gateway.log");
    assert_eq!(["traces do not reach", "traces reach"].map(|line| log.matches(line).count()), [1, 1]);
}

#[test]
fn a_refusal_is_not_retried_or_quoted_and_a_busy_collector_is_asked_again() {
    let refusing = Collector::answering(|_| respond(401, &[], "planted-key is wrong"));
    let world = world();
    refusing.attach(&world, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1");
    world.ok("call s__echo");
    await_status(&world, |status| status["lost"] == 2);
    assert_eq!(refusing.requests().len(), 2);
    has(status_text(&world), &["2 spans lost", "401", "OTEL_EXPORTER_OTLP_HEADERS"]);

    let was_asked = AtomicBool::new(false);
    let busy = Collector::answering(move |_| match was_asked.swap(true, Ordering::Relaxed) {
        false => respond(503, &[("retry-after", "0")], ""),
        true => respond(200, &[], ""),
    });
    busy.attach(&world, "");
    world.ok("reload");
    world.ok("call s__echo");
    await_status(&world, |status| status["exported"] == 2);

    world.ok("stop");
    assert_eq!(world.read("home/gateway.log").matches("HTTP 401").count(), 1);
    lacks(world.read("home/gateway.log"), &["planted"]);
}

#[test]
fn only_spans_that_a_collector_takes_count_as_exported() {
    let answers: [(&str, &[u8], u64, &str); 4] = [
        ("application/x-protobuf", &[0x0a, 0x02, 0x08, 1], 1, "rejects some spans"),
        ("application/x-protobuf", &[0x0a, 0x02, 0x08, 100], 0, "rejects some spans"),
        ("text/html; charset=utf-8", b"<html>Log in</html>", 0, "a web page"),
        ("text/plain", b"OK", 2, r#""problem":null"#),
    ];
    let world = world();
    for (content_type, answer, exported, problem) in answers {
        let collector = Collector::answering(move |_| respond(200, &[("content-type", content_type)], answer));
        collector.attach(&world, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=2\nOTEL_BSP_SCHEDULE_DELAY=3600000");
        world.ok("reload");
        world.ok("call s__echo");
        let is_counted = |status: &Value| status["exported"] == exported && status["lost"] == 2 - exported;
        has(await_status(&world, is_counted), &[problem]);
    }
}
