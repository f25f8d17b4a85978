//! What a call costs.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::client::{Client, Era, GREETING, TOOL};
use crate::gateway::{Gateway, Program, Upstream};
use crate::report::{ROUNDS, by_turns, chart, heading, millis_of, percentile, row};
use crate::server;

const PLAIN: Upstream = Upstream::with_tools(1);
const HEADLINES: [&str; 6] = [
    "Calls a second, 16 clients",
    "CPU per call, µs",
    "p50, one client, one core, µs",
    "Listing 2,000 tools, ms",
    "A 10 MB result, ms",
    "Idle memory, MiB",
];

pub(crate) fn run(programs: &[Program; 2]) -> Result<()> {
    let (url, mut worst) = (server::serve_http()?, [f64::MAX; 6]);
    for (era, name) in [(Era::Initialize, "Clients of 2025-06-18"), (Era::Stateless, "Clients of 2026-07-28")] {
        heading(&[name, "clotho", "mcp-proxy", "Times better"]);
        let [rate, cpu] = by_turns(programs, ROUNDS, |program| under_load(&program.start(PLAIN)?, era))?;
        let [p50, p99] = on_one_core(|| by_turns(programs, ROUNDS, |program| latency(&program.start(PLAIN)?, era)))?;
        let [listing] = by_turns(programs, ROUNDS, |program| listing(program, era))?;
        let [memory, large] = by_turns(programs, ROUNDS, |program| {
            let gateway = program.start(PLAIN)?;
            let mut client = Client::open(&gateway, era)?;
            client.call(0)?;
            std::thread::sleep(Duration::from_millis(500));
            Ok([gateway.memory()?, percentile(millis_of(9, || client.call(10_000_000))?, 50)])
        })?;
        let [remote] =
            by_turns(programs, ROUNDS, |program| Ok([under_load(&program.start(Upstream::Http(&url))?, era)?[0]]))?;
        for (index, figures) in [rate, cpu, p50, listing, large, memory].into_iter().enumerate() {
            worst[index] = worst[index].min(compare(HEADLINES[index], figures));
        }
        compare("p99, one client, one core, µs", p99);
        compare("Calls a second, HTTP upstream with a token", remote);
    }
    if let Some(path) = std::env::var_os("CHART") {
        let labels = HEADLINES
            .map(|label| label.split(',').next().filter(|_| !label.contains("2,000")).unwrap_or("Listing 2,000 tools"));
        std::fs::write(path, chart(&Vec::from_iter(labels.into_iter().zip(worst))))?;
    }

    heading(&["What the peer has no counterpart of", "clotho"]);
    let [p50, p99] = on_one_core(|| bridge(&programs[0].start(PLAIN)?))?;
    row("p50 through `clotho mcp serve`, one core, µs", &[p50]);
    row("p99 of the same, µs", &[p99]);
    let gateway = programs[0].start(PLAIN)?;
    let times = millis_of(200, || gateway.time_command(&format!("call {TOOL} text=<hello>"), "<hello>"))?;
    row("A whole `clotho call` process, ms", &[percentile(times, 50)]);
    Ok(())
}

fn compare(label: &str, [ours, theirs]: [f64; 2]) -> f64 {
    let ratio = if label.starts_with("Calls a second") { ours / theirs } else { theirs / ours };
    row(label, &[ours, theirs, ratio]);
    ratio
}

fn under_load(gateway: &Gateway, era: Era) -> Result<[f64; 2]> {
    let mut clients = (0..16).map(|_| Client::open(gateway, era)).collect::<Result<Vec<_>>>()?;
    Client::saturate(&mut clients, Duration::from_millis(200))?;
    let (began, before) = (Instant::now(), gateway.cpu_time()?);
    let calls = Client::saturate(&mut clients, Duration::from_millis(1500))? as f64;
    Ok([calls / began.elapsed().as_secs_f64(), (gateway.cpu_time()? - before).as_secs_f64() * 1e6 / calls])
}

fn latency(gateway: &Gateway, era: Era) -> Result<[f64; 2]> {
    let mut client = Client::open(gateway, era)?;
    percentiles(|| client.call(0))
}

fn listing(program: &Program, era: Era) -> Result<[f64; 1]> {
    let gateway = program.start(Upstream::with_tools(2000))?;
    let mut client = Client::open(&gateway, era)?;
    let times = millis_of(15, || {
        let (took, tools) = client.list()?;
        ensure!(tools == 2000, "it listed {tools} tools");
        Ok(took)
    });
    Ok([percentile(times?, 50)])
}

fn bridge(gateway: &Gateway) -> Result<[f64; 2]> {
    let mut bridge = gateway.command("mcp serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, mut output) =
        (bridge.stdin.take().context("no pipe")?, BufReader::new(bridge.stdout.take().context("no pipe")?));
    let mut id = 0;
    let mut request = move |method: &str, params: String, expected: &str| {
        id += 1;
        let (line, mut reply, began) = (
            format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{{{params}}}}}\n"),
            String::new(),
            Instant::now(),
        );
        input.write_all(line.as_bytes())?;
        output.read_line(&mut reply)?;
        ensure!(reply.contains(expected) && reply.contains(&format!("\"id\":{id},")), "a wrong reply: {reply}");
        Ok(began.elapsed())
    };
    request("initialize", GREETING.into(), "serverInfo")?;
    let figures = percentiles(move || {
        request("tools/call", format!(r#""name":"{TOOL}","arguments":{{"text":"<hello>"}}"#), "<hello>")
    });
    bridge.wait()?;
    figures
}

/// p50 and p99 in µs, after a warm-up.
fn percentiles(call: impl FnMut() -> Result<Duration>) -> Result<[f64; 2]> {
    let times = millis_of(6000, call)?.split_off(1000);
    Ok([50, 99].map(|rank| percentile(times.clone(), rank) * 1e3))
}

/// On several cores, latency mostly measures the waking of an idle one. What is started meanwhile inherits this.
fn on_one_core<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (all, mut one) = (sched_getaffinity(None)?, CpuSet::new());
    one.set(sched_getcpu());
    sched_setaffinity(None, &one)?;
    let outcome = work();
    sched_setaffinity(None, &all)?;
    outcome
}
