//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use clotho_gateway_core::GatewayState;
use serde_json::json;

pub(super) fn render(gateway: &GatewayState) -> String {
    let (totals, mut text) = (gateway.calls.totals(), String::new());
    let of_call = |server: &str, outcome| format!("server={},outcome={}", label(server), json!(outcome));
    let calls = || totals.iter().map(|(server, outcome, total)| (of_call(server, outcome), total));
    family(
        &mut text,
        "calls_total",
        "counter",
        "Tool calls that have ended.",
        calls().map(|(labels, total)| (labels, total.count)),
    );
    let seconds = calls().map(|(labels, total)| (labels, total.time.as_secs_f64()));
    family(&mut text, "call_seconds_total", "counter", "The time that those calls took.", seconds);

    let mut servers: BTreeMap<String, usize> = BTreeMap::new();
    for server in gateway.pool.servers() {
        *servers.entry(format!("server={},state={}", label(server.name()), json!(server.state()))).or_default() += 1;
    }
    family(&mut text, "servers", "gauge", "Connections to servers, by state.", servers);
    family(&mut text, "sessions", "gauge", "Open sessions.", [(String::new(), gateway.sessions().len())]);
    text
}

fn family(
    text: &mut String,
    name: &str,
    kind: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, impl Display)>,
) {
    _ = writeln!(text, "# HELP clotho_{name} {help}\n# TYPE clotho_{name} {kind}");
    for (labels, value) in samples {
        _ = writeln!(text, "clotho_{name}{} {value}", if labels.is_empty() { labels } else { format!("{{{labels}}}") });
    }
}

fn label(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
