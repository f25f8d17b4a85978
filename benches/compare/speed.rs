//! What a call costs.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::client::{Client, INITIALIZE_PARAMS, Protocol, TOOL};
use crate::gateway::Gateway;
use crate::program::{Program, Subjects};
use crate::report::{ROUNDS, chart, heading, measure_alternately, percentile, rounded, row, sample_millis};
use crate::server;
use crate::upstream::Upstream;

const PLAIN: Upstream = Upstream::with_tools(1);
const MANY_SERVERS: Upstream = Upstream::Stdio { servers: 200, tools: 10, delay_ms: 100 };
const ROWS: [&str; 9] = [
    "Calls a second, 16 clients",
    "CPU per call, µs",
    "p50, one client, one core, µs",
    "p99, one client, one core, µs",
    "Calls a second, HTTP upstream",
    "A 10 MB result, ms",
    "Listing 2,000 tools, ms",
    "Starting 200 servers, ms",
    "Idle memory, MiB",
];

pub(crate) fn run(subjects: &Subjects) -> Result<()> {
    check_guards_are_on(subjects.clotho())?;
    let url = server::serve_http()?;
    let [startup] = measure_alternately(&subjects.gateways, ROUNDS, |program| {
        Ok([program.start(MANY_SERVERS)?.startup_time.as_secs_f64() * 1e3])
    })?;

    let mut worst = [f64::MAX; ROWS.len()];
    for (protocol, title) in
        [(Protocol::Legacy, "Clients of 2025-06-18"), (Protocol::Stateless, "Clients of 2026-07-28")]
    {
        let all = subjects.with_floor();
        let [rate, cpu] = measure_alternately(&all, ROUNDS, |program| under_load(&program.start(PLAIN)?, protocol))?;
        let [p50, p99] =
            on_one_core(|| measure_alternately(&all, ROUNDS, |program| latency(&program.start(PLAIN)?, protocol)))?;
        let [remote, _] =
            measure_alternately(&all, ROUNDS, |program| under_load(&program.start(Upstream::Http(&url))?, protocol))?;
        let [large] = measure_alternately(&all, ROUNDS, |program| large_result(program, protocol))?;
        let [listing] = measure_alternately(&subjects.gateways, ROUNDS, |program| listing(program, protocol))?;
        let [memory] = measure_alternately(&subjects.gateways, ROUNDS, |program| idle_memory(program, protocol))?;

        heading(&[&[title], &all.iter().map(Program::name).collect::<Vec<_>>()[..]].concat());
        for (index, figures) in
            [rate, cpu, p50, p99, remote, large, listing, startup.clone(), memory].into_iter().enumerate()
        {
            worst[index] = worst[index].min(compare(ROWS[index], &figures));
        }
    }

    if let Some(path) = std::env::var_os("CHART") {
        let bars: Vec<_> = ROWS.into_iter().map(without_unit).zip(worst).collect();
        std::fs::write(path, chart(&bars))?;
    }
    run_clotho_only(subjects.clotho())
}

/// The figures are for a clotho that checks an argument of each call, and whose server is in a sandbox.
fn check_guards_are_on(clotho: &Program) -> Result<()> {
    let gateway = clotho.start(PLAIN)?;
    let mut client = Client::open(&gateway, Protocol::Legacy)?;
    ensure!(client.is_denied("forbidden text")?, "the rule on arguments does not hold");
    gateway.sandbox_mode().map(drop)
}

fn without_unit(label: &str) -> &str {
    [", µs", ", ms", ", MiB"].into_iter().find_map(|unit| label.strip_suffix(unit)).unwrap_or(label)
}

fn run_clotho_only(clotho: &Program) -> Result<()> {
    heading(&["What the peer has no counterpart of", "clotho"]);
    let [p50, p99] = on_one_core(|| bridge(&clotho.start(PLAIN)?))?;
    row("p50 through `clotho mcp serve`, one core, µs", &[p50]);
    row("p99 of the same, µs", &[p99]);
    let gateway = clotho.start(PLAIN)?;
    let times = sample_millis(200, || gateway.time_command(&format!("call {TOOL} text=<hello>"), "<hello>"))?;
    row("A whole `clotho call` process, ms", &[percentile(times, 50)]);
    Ok(())
}

/// Prints each figure with how many times better it is than the peer's, which is the second. Returns that for the first.
fn compare(label: &str, figures: &[f64]) -> f64 {
    let peers = figures[1];
    let ratio = |figure: f64| if label.starts_with("Calls a second") { figure / peers } else { peers / figure };
    let cell = |(index, figure): (usize, &f64)| match index {
        1 => rounded(*figure),
        _ => format!("{} ({}×)", rounded(*figure), rounded(ratio(*figure))),
    };
    println!("| {label} | {} |", figures.iter().enumerate().map(cell).collect::<Vec<_>>().join(" | "));
    ratio(figures[0])
}

pub(crate) fn under_load(gateway: &Gateway, protocol: Protocol) -> Result<[f64; 2]> {
    let mut clients = (0..16).map(|_| Client::open(gateway, protocol)).collect::<Result<Vec<_>>>()?;
    Client::saturate(&mut clients, Duration::from_millis(200))?;
    let started = Instant::now();
    let cpu_before = gateway.cpu_time()?;
    let calls = Client::saturate(&mut clients, Duration::from_millis(1500))? as f64;
    let rate = calls / started.elapsed().as_secs_f64();
    let cpu_time = gateway.cpu_time()? - cpu_before;
    Ok([rate, cpu_time.as_secs_f64() * 1e6 / calls])
}

fn idle_memory(program: &Program, protocol: Protocol) -> Result<[f64; 1]> {
    let gateway = program.start(PLAIN)?;
    let mut client = Client::open(&gateway, protocol)?;
    client.call(0)?;
    std::thread::sleep(Duration::from_millis(500));
    Ok([gateway.memory()?])
}

fn large_result(program: &Program, protocol: Protocol) -> Result<[f64; 1]> {
    let gateway = program.start(PLAIN)?;
    let mut client = Client::open(&gateway, protocol)?;
    let times = sample_millis(9, || client.call(10_000_000))?;
    Ok([percentile(times, 50)])
}

pub(crate) fn latency(gateway: &Gateway, protocol: Protocol) -> Result<[f64; 2]> {
    let mut client = Client::open(gateway, protocol)?;
    percentiles(|| client.call(0))
}

fn listing(program: &Program, protocol: Protocol) -> Result<[f64; 1]> {
    let gateway = program.start(Upstream::with_tools(2000))?;
    let mut client = Client::open(&gateway, protocol)?;
    let times = sample_millis(15, || {
        let (took, tools) = client.list()?;
        ensure!(tools == 2000, "it listed {tools} tools");
        Ok(took)
    });
    Ok([percentile(times?, 50)])
}

fn bridge(gateway: &Gateway) -> Result<[f64; 2]> {
    let mut bridge = gateway.command("mcp serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut input = bridge.stdin.take().context("no pipe")?;
    let mut output = BufReader::new(bridge.stdout.take().context("no pipe")?);
    let mut id = 0;
    let mut request = move |method: &str, params: String, expected: &str| {
        id += 1;
        let line = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{{{params}}}}}\n");
        let mut reply = String::new();
        let started = Instant::now();
        input.write_all(line.as_bytes())?;
        output.read_line(&mut reply)?;
        ensure!(reply.contains(expected) && reply.contains(&format!("\"id\":{id},")), "a wrong reply: {reply}");
        Ok(started.elapsed())
    };

    request("initialize", INITIALIZE_PARAMS.into(), "serverInfo")?;
    let figures = percentiles(move || {
        request("tools/call", format!(r#""name":"{TOOL}","arguments":{{"text":"<hello>"}}"#), "<hello>")
    });

    bridge.wait()?;
    figures
}

/// p50 and p99 in µs, after a warm-up.
fn percentiles(call: impl FnMut() -> Result<Duration>) -> Result<[f64; 2]> {
    let times = sample_millis(6000, call)?.split_off(1000);
    Ok([50, 99].map(|rank| percentile(times.clone(), rank) * 1e3))
}

/// On several cores, latency mostly measures the waking of an idle one. What is started meanwhile inherits this.
pub(crate) fn on_one_core<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let all = sched_getaffinity(None)?;
    let mut one = CpuSet::new();
    one.set(sched_getcpu());
    sched_setaffinity(None, &one)?;
    let outcome = work();
    sched_setaffinity(None, &all)?;
    outcome
}
