//! Each job at its usual size, and at ten times that.

use std::fs;
use std::time::Instant;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::client::{Client, Protocol};
use crate::program::{Program, Subjects};
use crate::report::{heading, measure_alternately, percentile, row, sample_millis};
use crate::upstream::Upstream;

/// Gives a time in milliseconds, and the memory after it.
type Job = fn(&Program, usize) -> Result<[f64; 2]>;

pub(crate) fn run(subjects: &Subjects) -> Result<()> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    heading(&["Job", "ms", "at 10×", "MiB", "at 10×", "mcp-proxy at 10×, ms", "MiB"]);
    let shared: [(&str, usize, Job); 3] = [
        ("Start, and list 1,000 tools", 1000, |program, tools| start(program, Upstream::with_tools(tools))),
        ("Open 100 sessions, and call in each", 100, sessions),
        ("Relay a 1 MB result", 1_000_000, result),
    ];
    for (label, size, job) in shared {
        let [time, memory] = measure_alternately(&[size, 10 * size], 3, |size| job(subjects.clotho(), *size))?;
        row(label, &[time, memory, job(subjects.peer(), 10 * size)?.into()].concat());
    }

    heading(&["Job", "ms", "at 10×", "MiB", "at 10×"]);
    let own: [(&str, usize, Job); 2] =
        [("`clotho chats` among 1,000", 1000, chats), ("`clotho calls` among 20,000", 20_000, calls)];
    for (label, size, job) in own {
        row(label, &measure_alternately(&[size, 10 * size], 3, |size| job(subjects.clotho(), *size))?.concat());
    }
    Ok(())
}

fn start(program: &Program, upstream: Upstream) -> Result<[f64; 2]> {
    let gateway = program.start(upstream)?;
    Ok([gateway.startup_time.as_secs_f64() * 1e3, gateway.memory()?])
}

fn sessions(program: &Program, count: usize) -> Result<[f64; 2]> {
    let gateway = program.start(Upstream::with_tools(1))?;
    let started = Instant::now();
    // The sessions stay open until the memory has been measured.
    let mut clients = Vec::new();
    for _ in 0..count {
        let mut client = Client::open(&gateway, Protocol::Legacy)?;
        client.call(0)?;
        clients.push(client);
    }
    Ok([started.elapsed().as_secs_f64() * 1e3, gateway.memory()?])
}

fn result(program: &Program, bytes: usize) -> Result<[f64; 2]> {
    let gateway = program.start(Upstream::with_tools(1))?;
    let mut client = Client::open(&gateway, Protocol::Legacy)?;
    let times = sample_millis(9, || client.call(bytes))?;
    Ok([percentile(times, 50), gateway.memory()?])
}

fn chats(program: &Program, count: usize) -> Result<[f64; 2]> {
    let gateway = program.start(Upstream::with_tools(1))?;
    let folder = gateway.home.path().join("chats");
    let header = json!({"version": 1, "title": "A chat", "folder": "/"});
    fs::create_dir(&folder)?;
    for id in 0..count {
        fs::write(folder.join(format!("{id}.jsonl")), format!("{header}\n"))?;
    }

    let times = sample_millis(5, || gateway.time_command("chats", "A chat"))?;
    Ok([percentile(times, 50), gateway.memory()?])
}

fn calls(program: &Program, count: usize) -> Result<[f64; 2]> {
    let gateway = program.start(Upstream::with_tools(1))?;
    let mut client = Client::open(&gateway, Protocol::Legacy)?;
    for _ in 0..count {
        client.call(0)?;
    }

    let times = sample_millis(5, || gateway.time_command("calls", "echo"))?;
    Ok([percentile(times, 50), gateway.memory()?])
}
