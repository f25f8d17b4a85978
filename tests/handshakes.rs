//! Servers that refuse parts of a handshake or answer it oddly, and what stands between them and clotho.

use crate::support::sloppy::{self, error, received, result};
use crate::support::web::{Request, Response, Web, respond};
use crate::support::*;

/// A server with one answer replaced.
fn answering(method: &'static str, answer: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> Web {
    sloppy::server(move |asked, request| if asked == method { answer(request) } else { None })
}

/// Calls each server, and returns the protocol versions that they speak.
fn call_all(servers: &[Web]) -> Vec<Value> {
    let entries =
        servers.iter().enumerate().map(|(index, server)| (format!("s{index}"), json!({"url": server.url("/")})));
    let world = World::with_servers(entries.collect());
    let protocol = |index| {
        assert_eq!(world.ok(&format!("call s{index}.raw")), "done");
        world.server(&format!("s{index}"))["protocol"].clone()
    };
    (0..servers.len()).map(protocol).collect()
}

fn last_offer(server: &Web) -> Value {
    received(server, "initialize").last().unwrap().json["params"]["capabilities"].clone()
}

#[test]
fn odd_or_missing_fields_in_a_handshake_cost_no_server() {
    let greetings = [
        json!({"protocolVersion": "2025-06-18", "capabilities": {"experimental": [], "tools": [], "logging": true}}),
        json!({"protocolVersion": "2025-03-26", "capabilities": [], "serverInfo": {"version": 1}, "instructions": 7}),
        json!({"protocolVersion": "2024-10-07", "capabilities": null, "serverInfo": "s", "_meta": []}),
        json!({"protocolVersion": null, "capabilities": {"tools": {"listChanged": "no"}, "prompts": null}}),
    ];
    let mut servers = Vec::from(
        greetings.map(|greeting| answering("initialize", move |request| Some(result(request, greeting.clone())))),
    );
    let discovered = json!({"supportedVersions": ["2026-07-28"], "capabilities": {"extensions": []}});
    servers.push(answering("server/discover", move |request| Some(result(request, discovered.clone()))));

    assert_eq!(call_all(&servers), ["2025-06-18", "2025-03-26", "2024-10-07", "2025-11-25", "2026-07-28"]);
    assert_eq!(received(&servers[3], "prompts/list").len(), 0);
}

#[test]
fn a_server_that_refuses_a_capability_is_offered_less_and_no_less_than_it_takes() {
    let refused = [("/extensions", 400), ("/elicitation/form", 200), ("/elicitation", 500), ("/sampling", 400)];
    let servers = refused.map(|(unknown, status)| {
        answering("initialize", move |request| {
            let offered = request.json["params"]["capabilities"].pointer(unknown);
            offered.map(|_| error(request, status, -32603, "Unrecognized field"))
        })
    });

    assert_eq!(call_all(&servers), ["2025-11-25"; 4]);
    let expected = [
        json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}}),
        json!({"elicitation": {}, "sampling": {}}),
        json!({"sampling": {}}),
        json!({}),
    ];
    assert_eq!(servers.each_ref().map(last_offer), expected);
}

#[test]
fn a_server_that_refuses_a_version_is_offered_older_ones() {
    let only = |version: &'static str, message: &'static str| {
        answering("initialize", move |request| {
            (request.json["params"]["protocolVersion"] != version).then(|| error(request, 200, -32602, message))
        })
    };
    let refuses_header = sloppy::server(|_, request| {
        (request.header("mcp-protocol-version") > "2025-06-18")
            .then(|| respond(400, &[], "Unsupported protocol version"))
    });
    let servers = [only("2025-03-26", "Unsupported protocol version"), only("2024-11-05", "no"), refuses_header];

    assert_eq!(call_all(&servers), ["2025-03-26", "2024-11-05", "2025-06-18"]);
    has(last_offer(&servers[0]), &["form"]);
    assert_eq!(received(&servers[2], "initialize")[1].header("mcp-session-id"), "");
}

#[test]
fn a_server_that_refuses_every_offer_fails_with_its_first_reason() {
    let server = answering("initialize", |request| {
        Some(error(request, 200, 1, &format!("not {}", request.json["params"]["protocolVersion"].as_str()?)))
    });
    has(&sloppy::world(&server).await_state("s", "failed")["error"], &["not 2025-11-25"]);
}

#[test]
fn no_answer_to_the_probe_or_to_a_notification_costs_a_server() {
    let mut servers = Vec::from(
        [401, 403, 500, 202].map(|status| answering("server/discover", move |_| Some(respond(status, &[], "")))),
    );
    servers.push(answering("server/discover", |request| Some(result(request, json!({})))));
    servers.push(answering("server/discover", |_| Some(respond(200, &[("content-type", "text/event-stream")], ""))));
    servers.extend(
        [400, 502].map(|status| answering("notifications/initialized", move |_| Some(respond(status, &[], "")))),
    );

    assert_eq!(call_all(&servers), ["2025-11-25"; 8]);
}

#[test]
fn a_child_that_refuses_everything_after_the_probe_is_started_again_without_it() {
    let refuse = r#"{"jsonrpc":"2.0","id":%s,"error":{"code":-32600,"message":"bad state"}}\n"#;
    let script = format!(
        r#"read -r first
        case $first in *server/discover*) ;; *) {{ printf '%s\n' "$first"; cat; }} | "$0"; exit ;; esac
        id=1
        while printf '{refuse}' $id && read -r _; do id=$((id + 1)); done"#
    );
    let args = json!(["@/child.sh"]);
    let world = World::with_servers(json!({"s": {"command": "sh", "args": args}}));
    world.write("child.sh", script.replace("$0", fixture(json!({}))["command"].as_str().unwrap()));

    assert_eq!(world.ok("call s.echo"), "{}");
}

#[test]
fn a_token_is_blamed_only_if_initialize_refuses_it_too() {
    let server = sloppy::server(|method, request| {
        (method == "server/discover" || request.header("authorization") != "Bearer good").then(|| respond(401, &[], ""))
    });
    let entry = |name| json!({"url": server.url("/"), "auth": {"type": "token", "token_env": name}});
    let world = World::with_servers(json!({"good": entry("GOOD"), "bad": entry("BAD")}))
        .setting("GOOD", "good")
        .setting("BAD", "bad");

    assert_eq!(world.ok("call good.raw"), "done");
    world.run("call bad.raw").ends(1, &["refused the token"]);
}

#[test]
fn a_cookie_is_sent_back_by_its_own_entry_until_it_is_deleted() {
    let server = sloppy::server(|method, request| match method {
        "initialize" if request.path == "/sticky" => {
            let mut response = result(request, json!({"protocolVersion": "2025-11-25"}));
            for cookie in ["node=7; Path=/; HttpOnly", "a=1", "b=2", "mine=theirs"] {
                response.headers_mut().append("set-cookie", cookie.parse().unwrap());
            }
            Some(response)
        }
        "notifications/initialized" => {
            let deleted = ["a=; Max-Age=0", "b=; expires=Thu, 01-Jan-1970 00:00:01 GMT"];
            Some(respond(202, &deleted.map(|cookie| ("set-cookie", cookie)), ""))
        }
        _ => None,
    });
    let world = World::with_servers(json!({
        "sticky": {"url": server.url("/sticky"), "headers": {"Cookie": "mine=kept"}},
        "other": {"url": server.url("/other")},
    }));

    world.ok("call sticky.raw");
    world.ok("call other.raw");
    let calls = received(&server, "tools/call");
    assert_eq!([calls[0].header("cookie"), calls[1].header("cookie")], ["mine=kept; node=7", ""]);
}

#[test]
fn loopback_traffic_never_goes_through_a_proxy() {
    let proxy = Web::start(|_| respond(502, &[], ""));
    let open = sloppy::server(|_, _| None);
    let mut world = World::with_servers(json!({
        "numeric": {"url": open.url("/")},
        "named": {"url": open.url("/").replace("127.0.0.1", "localhost")},
    }));
    world.env.extend(["HTTP_PROXY", "ALL_PROXY"].map(|name| (name.into(), proxy.url(""))));
    let _model = model::Model::start(&world, "openai", [model::Step::Say("Hello.")]);

    assert_eq!(["call numeric.raw", "call named.raw", "-p go"].map(|line| world.ok(line)), ["done", "done", "Hello."]);
    assert_eq!(proxy.requests(|_| true).len(), 0);
}
