//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use clotho_gateway_core::GatewayState;
use serde_json::json;

pub(super) fn render(gateway: &GatewayState) -> String {
    let totals = gateway.calls.totals();
    let mut counts = Vec::new();
    let mut seconds = Vec::new();
    for (server, outcome, total) in totals.iter() {
        let labels = format!("server={},outcome={}", quote(server), json!(outcome));
        counts.push((labels.clone(), total.count));
        seconds.push((labels, total.time.as_secs_f64()));
    }

    let mut servers: BTreeMap<String, usize> = BTreeMap::new();
    for server in gateway.pool.servers() {
        let labels = format!("server={},state={}", quote(server.name()), json!(server.state()));
        *servers.entry(labels).or_default() += 1;
    }
    let sessions = [(String::new(), gateway.sessions().len())];

    let mut text = String::new();
    write_family(&mut text, "calls_total", "counter", "Tool calls that have ended.", counts);
    write_family(&mut text, "call_seconds_total", "counter", "The time that those calls took.", seconds);
    write_family(&mut text, "servers", "gauge", "Connections to servers, by state.", servers);
    write_family(&mut text, "sessions", "gauge", "Open sessions.", sessions);
    text
}

fn write_family(
    text: &mut String,
    name: &str,
    kind: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, impl Display)>,
) {
    _ = writeln!(text, "# HELP clotho_{name} {help}\n# TYPE clotho_{name} {kind}");
    for (labels, value) in samples {
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        _ = writeln!(text, "clotho_{name}{labels} {value}");
    }
}

fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
