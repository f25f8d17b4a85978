//! The instructions, allocations and system calls of one call. valgrind counts them, so the machine's load does not matter.

use std::fs;

use anyhow::{Context, Result};

use crate::client::{Client, Protocol};
use crate::program::{Program, Subjects};
use crate::report::{heading, row};
use crate::server;
use crate::upstream::Upstream;

const WARM_UP_CALLS: usize = 200;
const COUNTED_CALLS: usize = 1000;
const ROWS: [&str; 4] = ["Instructions, thousands", "Allocations", "System calls", "Reads of a clock"];
const ALLOCATORS: [&str; 4] = ["malloc", "calloc", "realloc", "posix_memalign"];

type Counts = [f64; ROWS.len()];

pub(crate) fn run(subjects: &Subjects) -> Result<()> {
    let url = server::serve_http()?;
    let programs = subjects.with_floor();
    for (label, upstream) in
        [("One call to a stdio server", Upstream::with_tools(1)), ("To an HTTP server", Upstream::Http(&url))]
    {
        heading(&[&[label], &programs.iter().map(Program::name).collect::<Vec<_>>()[..]].concat());
        let counts = programs.iter().map(|program| count_one_call(program, upstream)).collect::<Result<Vec<_>>>()?;
        for (index, label) in ROWS.into_iter().enumerate() {
            row(label, &counts.iter().map(|counts| counts[index]).collect::<Vec<_>>());
        }
    }
    Ok(())
}

/// The difference between a long run and a short one, which leaves out the start and the end.
fn count_one_call(program: &Program, upstream: Upstream) -> Result<Counts> {
    let short = count_whole_run(program, upstream, WARM_UP_CALLS)?;
    let long = count_whole_run(program, upstream, WARM_UP_CALLS + COUNTED_CALLS)?;
    Ok(std::array::from_fn(|index| (long[index] - short[index]) / COUNTED_CALLS as f64))
}

fn count_whole_run(program: &Program, upstream: Upstream, calls: usize) -> Result<Counts> {
    let folder = tempfile::tempdir()?;
    let output = format!("--callgrind-out-file={}/%p", folder.path().display());
    let valgrind = ["valgrind", "--tool=callgrind", "--collect-systime=yes", "--compress-strings=no", &output];
    let gateway = program.start_under(&valgrind, upstream)?;
    let profile = folder.path().join(gateway.pid().to_string());

    let mut client = Client::open(&gateway, Protocol::Legacy)?;
    for _ in 0..calls {
        client.call(0)?;
    }
    drop(client);
    drop(gateway);
    read_profile(&fs::read_to_string(profile)?).context("valgrind's profile has no totals")
}

fn read_profile(profile: &str) -> Option<Counts> {
    let mut totals = profile.lines().find_map(|line| line.strip_prefix("totals: "))?.split(' ');
    let instructions: f64 = totals.next()?.parse().ok()?;
    let system_calls: f64 = totals.next()?.parse().ok()?;

    let allocations = count_calls(profile, |function| ALLOCATORS.contains(&function))?;
    // Reading a clock is a system call only under valgrind.
    let clock_reads = count_calls(profile, |function| function.starts_with("clock_gettime"))?;
    Some([instructions / 1e3, allocations, system_calls - clock_reads, clock_reads])
}

/// A line that names a called function is followed by one that starts with how often it was called.
fn count_calls(profile: &str, is_counted: impl Fn(&str) -> bool) -> Option<f64> {
    let mut calls = 0.0;
    for (line, next_line) in profile.lines().zip(profile.lines().skip(1)) {
        if line.strip_prefix("cfn=").is_some_and(&is_counted) {
            calls += next_line.strip_prefix("calls=")?.split(' ').next()?.parse::<f64>().ok()?;
        }
    }
    Some(calls)
}
