//! All work at once, while everything that can go wrong does. `SOAK_SECONDS` and `SOAK_SEED` set it.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::callers::{self, Caller};
use super::heap::Heap;
use super::setup::Soak;
use super::workloads::{self, Work};
use crate::support::jobs::EVERY_SECOND;
use crate::support::mcp::{Era, McpClient, initialize_params};
use crate::support::*;

/// A call to one of these must never fail.
const HEALTHY: [&str; 4] = ["steady", "stateless", "flooding", "remote"];
const DISRUPTED: [&str; 3] = ["killed", "hung", "edited"];
const OF_WORKLOADS: [&str; 3] = ["tasks", "confined", "restarted"];
const DISRUPTIONS: usize = 6;

type Workload = fn(&Soak) -> Work;

/// Each with its pause in seconds.
const WORKLOADS: [(Workload, f64); 11] = [
    (workloads::failed_and_cancelled_calls, 0.2),
    (workloads::tasks, 0.5),
    (workloads::tasks_of_a_server, 0.5),
    (workloads::detached_calls, 0.5),
    (workloads::scripts, 0.3),
    (workloads::jobs, 0.5),
    (workloads::detached_runs, 0.3),
    (workloads::sandboxed_calls, 0.1),
    (workloads::sandboxed_restarts, 1.0),
    (workloads::short_sessions, 0.5),
    (workloads::dashboard_polls, 0.4),
];

/// What two quiet moments may differ by: idle threads and connections, cached catalogs, and the room of tables.
const HEAP_NOISE: i64 = 256 << 10;
/// A regular expression has a cache of up to 100 KB for each of eight threads. A short run has not made them all.
const UNFILLED_CACHES: i64 = 2 << 20;
const LONG_RUN: Duration = Duration::from_mins(5);

#[derive(Debug, Default)]
struct Counts {
    calls: AtomicUsize,
    calls_to_a_server_that_was_down: AtomicUsize,
    other_units: AtomicUsize,
    disruptions: AtomicUsize,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn no_call_is_misrouted_or_runs_twice_and_nothing_piles_up() {
    let length = Duration::from_secs(setting("SOAK_SECONDS", 12));
    let mut rng = TestRng(setting("SOAK_SEED", 1));
    let soak = Soak::start(&[&HEALTHY[..], &DISRUPTED, &OF_WORKLOADS].concat());
    let step = "tool: steady__echo, arguments: {mark: 'mark-{{ run.id }}-'}";
    soak.world.write_job("tick", EVERY_SECOND, step, "allow: [steady]");

    // These stay, so that whatever their sessions collect is counted.
    let mut callers = callers::of_every_kind(&soak);
    let initial_descriptors = soak.descriptors();
    let counts = Counts::default();

    let heaps = [length / 3, length * 2 / 3].map(|length| {
        run_round(&soak, &mut callers, Instant::now() + length, &mut rng, &counts);
        soak.world.ok("ui --stop");
        // What is left are pooled connections to the remote server.
        eventually(|| soak.descriptors(), |count| *count <= initial_descriptors + callers.len());
        soak.heap.as_ref().map(Heap::settled)
    });
    println!("{counts:?}; bytes of live heap after each round: {heaps:?}");

    assert!(count_marks_that_arrived_once(&soak.world) > 100 && !soak.remote.refreshes().is_empty());
    soak.world.await_job("tick", "completed");
    if let (Some(heap), [Some(warm), _]) = (&soak.heap, heaps) {
        let allowed = if length < LONG_RUN { UNFILLED_CACHES } else { HEAP_NOISE };
        eventually(|| heap.settled() - warm, |growth| *growth <= allowed);
    }
}

/// The workloads' clients have left when it returns.
fn run_round(soak: &Soak, callers: &mut [Caller], end: Instant, rng: &mut TestRng, counts: &Counts) {
    let is_over = AtomicBool::new(false);
    let repeat = |pause, work: &mut dyn FnMut()| loop {
        work();
        if is_over.load(Relaxed) {
            return;
        }
        sleep_seconds(pause);
    };

    std::thread::scope(|threads| {
        for caller in callers {
            let mut rng = TestRng(rng.below(1 << 30) as u64);
            threads.spawn(move || repeat(0.01, &mut || call_any_server(soak, caller, &mut rng, counts)));
        }
        for (start, pause) in WORKLOADS {
            threads.spawn(move || {
                let mut work = start(soak);
                repeat(pause, &mut || {
                    work();
                    counts.other_units.fetch_add(1, Relaxed);
                });
            });
        }
        let disrupted = threads.spawn(|| disrupt_until(soak, end, rng, counts)).join();
        is_over.store(true, Relaxed);
        disrupted.unwrap();
    });
}

fn call_any_server(soak: &Soak, call: &mut Caller, rng: &mut TestRng, counts: &Counts) {
    let servers = [&HEALTHY[..], &DISRUPTED].concat();
    let server = servers[rng.below(servers.len())];
    let mark = soak.new_mark();
    let (tool, expected) = if server == "remote" { ("whoami", "you") } else { ("echo", &*mark) };

    let reply = call(&format!("{server}__{tool}"), json!({"mark": mark}));
    let has_worked = reply.contains(expected) && !reply.contains("isError");
    let was_down = !has_worked && DISRUPTED.contains(&server) && !reply.contains("mark-");
    assert!(has_worked || was_down, "{server} gave {reply} for {mark}");
    counts.calls.fetch_add(1, Relaxed);
    counts.calls_to_a_server_that_was_down.fetch_add(was_down.into(), Relaxed);
}

/// Each disruption happens once before they are picked at random, so that a short round has them all.
fn disrupt_until(soak: &Soak, end: Instant, rng: &mut TestRng, counts: &Counts) {
    let Soak { world, remote, .. } = soak;
    let pid_of = |name| Some(world.server(name)["pid"].clone()).filter(Value::is_number);
    let mut _stalled = None;

    for turn in (0..).take_while(|turn| *turn < DISRUPTIONS || Instant::now() < end) {
        match if turn < DISRUPTIONS { turn } else { rng.below(DISRUPTIONS) } {
            0 => {
                if let Some(pid) = pid_of("killed") {
                    signal(&pid, Signal::KILL);
                }
            }
            1 => {
                if let Some(pid) = pid_of("hung") {
                    signal(&pid, Signal::STOP);
                    sleep_seconds(0.6);
                    signal(&pid, Signal::CONT);
                }
            }
            // Only older tokens are revoked: a token that is refused as soon as it is issued rightly fails a call.
            2 => {
                let old_tokens = remote.script().access_tokens.clone();
                sleep_seconds(1.0);
                remote.script().access_tokens.retain(|token, _| !old_tokens.contains_key(token));
            }
            3 => soak.configure(&soak.new_mark()),
            4 => _stalled = Some(StalledClient::start(world)),
            _ => {
                let mut departing = McpClient::start(world, "", Era::Initialize);
                departing.begin_call("steady__sleep", json!({"ms": 500}), json!({}));
            }
        }
        counts.disruptions.fetch_add(1, Relaxed);
        sleep_seconds(0.1 + rng.below(400) as f64 / 1000.0);
    }
}

/// It asks for a lot, and reads none of it.
struct StalledClient(Child);

impl StalledClient {
    fn start(world: &World) -> Self {
        let request =
            |id: usize, method: &str, params| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let call = |id| request(id, "tools/call", json!({"name": "steady__big", "arguments": {"bytes": 10_000}}));
        let requests = [request(0, "initialize", initialize_params())].into_iter().chain((1..300).map(call));
        let lines: String = requests.map(|line| format!("{line}\n")).collect();

        let mut child = world.command("mcp serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
        Self(child)
    }
}

impl Drop for StalledClient {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Fails if the servers got one twice.
fn count_marks_that_arrived_once(world: &World) -> usize {
    let mut marks = HashSet::new();
    let journal = BufReader::new(std::fs::File::open(world.path("journal")).unwrap());
    for line in journal.lines().map(Result::unwrap) {
        if let Some(rest) = line.split(r#""mark":"mark-"#).nth(1) {
            assert!(marks.insert(rest.split('-').next().unwrap().to_owned()), "twice: {line}");
        }
    }
    marks.len()
}
