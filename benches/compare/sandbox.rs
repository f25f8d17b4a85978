//! What a sandbox adds to a server's start, and to a call.

use anyhow::Result;

use crate::client::Protocol;
use crate::program::Program;
use crate::report::{ROUNDS, heading, measure_alternately, row};
use crate::speed::{latency, on_one_core, under_load};
use crate::upstream::Upstream;

/// Nothing connects to the listed host, but listing it sets up the network namespace and the proxy.
const SANDBOXES: [&str; 3] = ["false", "true", r#"{"read": ["/usr/share"], "network": ["example.invalid"]}"#];
const RESTARTS: usize = 101;

pub(crate) fn run(clotho: &Program) -> Result<()> {
    let start = |sandbox| clotho.start(Upstream::Sandboxed(sandbox));
    let gateways = [start(SANDBOXES[0])?, start(SANDBOXES[1])?, start(SANDBOXES[2])?];
    let default = format!("Default ({})", gateways[1].sandbox_mode()?);
    let lists = format!("Paths and hosts ({})", gateways[2].sandbox_mode()?);
    heading(&["A server's sandbox", "None", &default, &lists]);

    let [restart] = measure_alternately(&gateways, RESTARTS, |gateway| {
        Ok([gateway.time_command("mcp restart s0", "ready")?.as_secs_f64() * 1e3])
    })?;
    drop(gateways);
    row("A whole `clotho mcp restart`, until the server is ready, ms", &restart);
    row("Added to a start, ms", &restart.iter().map(|time| time - restart[0]).collect::<Vec<_>>());

    let [p50, p99] = on_one_core(|| {
        measure_alternately(&SANDBOXES, ROUNDS, |sandbox| latency(&start(sandbox)?, Protocol::Stateless))
    })?;
    row("p50, one client, one core, µs", &p50);
    row("p99 of the same, µs", &p99);

    let [rate, _] =
        measure_alternately(&SANDBOXES, ROUNDS, |sandbox| under_load(&start(sandbox)?, Protocol::Stateless))?;
    row("Calls a second, 16 clients", &rate);
    Ok(())
}
