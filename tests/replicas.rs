//! `clotho serve`.

use rustix::process::Signal;

use crate::bundles::{ARCHIVE, project};
use crate::endpoint_http::Http;
use crate::support::mcp::{initialize_params, stateless_meta};
use crate::support::*;
use crate::workflows::EXAMPLES;

/// The endpoint of a replica whose token is `planted-token`, once it is ready.
pub(crate) fn await_ready(replica: &Running) -> Http {
    let output = replica.await_output("/mcp\n");
    let announced =
        output.split_whitespace().find(|word| word.starts_with("http://") && word.ends_with("/mcp")).unwrap();
    let url = announced.replace("0.0.0.0", "127.0.0.1");
    eventually(|| web::get(&url.replace("/mcp", "/readyz")).0, |status| *status == 200);
    Http { url, token: "planted-token".into() }
}

pub(crate) fn call(http: &Http, tool: &str, arguments: Value) -> String {
    let (_, _, body) = http.post("tools/call", json!({"name": tool, "arguments": arguments}), &[]);
    serde_json::from_str::<Value>(&body).unwrap()["result"]["content"][0]["text"].as_str().expect(&body).into()
}

fn configured() -> World {
    let world = project("").setting("PORT", "0");
    world.write("work/.env.local", "LEDGER_KEY=planted-key\r\nCLOTHO_TOKEN=planted-token\r\n");
    world
}

#[test]
fn it_names_every_variable_that_is_missing_and_is_open_only_on_loopback() {
    project("").run("serve").ends(2, &["LEDGER_KEY (Opens it), CLOTHO_TOKEN", ".env.local"]);
    configured().run("serve --http-no-auth --host 192.0.2.1").ends(2, &["anyone who can reach"]);
}

#[test]
fn a_folder_and_its_archive_each_serve_and_store_nothing() {
    let world = configured();
    world.ok("pack");
    for (bundle, script) in [(".", "./ledger/dist/run.sh"), (ARCHIVE, "/tools/ledger/dist/run.sh")] {
        let replica = world.spawn(&format!("serve {bundle}"));
        let http = await_ready(&replica);
        let info: Value = serde_json::from_str(&call(&http, "ledger__info", json!({}))).unwrap();
        has(&info["args"][0], &[script]);
        assert_eq!(
            ["KEY", "REGION", "CLOTHO_TOKEN"].map(|name| info["env"][name].as_str()),
            [Some("planted-key"), Some("eu"), None]
        );
        lacks(http.post("tools/list", json!({}), &[("host", "tools.example")]).2, &["ledger__echo", "bash", "error"]);
        assert_eq!(Http { token: "wrong".into(), ..http }.post("ping", json!({}), &[]).0, 401);

        signal(&replica.child.id().into(), Signal::TERM);
        replica.finish().ok();
        assert!(!is_running(&info["pid"]));
    }
    assert!(!world.path("home").exists());
}

#[test]
fn it_keeps_no_session_and_suspends_no_call() {
    let world = configured();
    let replica = world.spawn("serve");
    let http = await_ready(&replica);
    let (_, headers, body) = http.post("initialize", initialize_params(), &[]);
    assert!(!headers.contains_key("mcp-session-id"));
    has(body, &[r#""subscribe":false"#]);
    has(call(&http, "ledger__ask", json!({})), &["keeps no state"]);
    let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "ledger__ask")];
    has(
        http.post("tools/call", json!({"name": "ledger__ask", "_meta": stateless_meta()}), &headers).2,
        &["keeps no state"],
    );
}

#[test]
fn it_is_ready_only_once_its_servers_are_and_finishes_its_calls_on_sigterm() {
    let world = configured().setting("GATE", "gate");
    let replica = world.spawn("serve");
    let url = replica.await_output("/mcp\n").split_whitespace().last().unwrap().replace("/mcp", "");
    let probes = ["/health", "/healthz", "/ready", "/readyz"];
    assert_eq!(probes.map(|route| web::get(&format!("{url}{route}")).0), [200, 200, 503, 503]);
    world.write("work/gate", "");
    let http = await_ready(&replica);

    let slow = std::thread::spawn(move || call(&http, "ledger__sleep", json!({"ms": 2500})));
    world.await_journal("tools/call", 1);
    signal(&replica.child.id().into(), Signal::TERM);
    assert_eq!(slow.join().unwrap(), "slept");
    lacks(replica.finish().stderr, &["stopped with requests", "planted"]);
}

#[test]
fn the_example_bundle_serves_its_page() {
    let world = World::new().setting("CLOTHO_TOKEN", "planted-token");
    let replica = world.spawn(&format!("serve {EXAMPLES}/bundle --port 0"));
    has(call(&await_ready(&replica), "pages__read_file", json!({"path": "welcome.md"})), &["came from a bundle"]);
}
