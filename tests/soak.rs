//! Every kind of client, while everything that can go wrong does. `SOAK_SECONDS` and `SOAK_SEED` set it.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::endpoint_http::Http;
use crate::support::mcp::{Era, McpClient, initialize_params};
use crate::support::remote::{Remote, Script, log_in};
use crate::support::rpc::Rpc;
use crate::support::*;

/// A call to one of the first four must never fail.
const SERVERS: [&str; 7] = ["steady", "stateless", "flooding", "remote", "killed", "hung", "edited"];
const CLIENTS: usize = 5;

/// Takes a tool and its arguments, and gives the whole reply.
type Call = Box<dyn FnMut(&str, Value) -> String>;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn config(remote: &Remote, edition: usize) -> Value {
    let plain = || fixture(json!({}));
    json!({"http": {"listen": 0, "session_timeout": 60}, "mcpServers": {
        "steady": plain(),
        "stateless": fixture(json!({"HABITS": "stateless"})),
        "flooding": fixture(json!({"HABITS": "floods"})),
        "remote": {"url": remote.url()},
        "killed": plain(),
        "hung": merged(plain(), json!({"call_timeout": 0.3})),
        "edited": merged(plain(), json!({"args": [edition]})),
    }})
}

fn client(world: &World, kind: usize) -> Call {
    let params = |tool: &str, arguments| json!({"name": tool, "arguments": arguments});
    match kind {
        0 | 1 => {
            let mut client = McpClient::start(world, "", [Era::Initialize, Era::Stateless][kind]);
            Box::new(move |tool, arguments| client.request("tools/call", params(tool, arguments)).to_string())
        }
        2 | 3 => {
            let http = Http::of(world);
            let session = (kind == 2).then(|| http.open_session());
            Box::new(move |tool, arguments| {
                let headers = Vec::from_iter(session.as_deref().map(|id| ("mcp-session-id", id)));
                http.post("tools/call", params(tool, arguments), &headers).2
            })
        }
        _ => {
            let mut session = Rpc::start(world.command("acp"));
            session.request("initialize", json!({"protocolVersion": 1}));
            Box::new(move |tool, arguments| {
                session
                    .request("_clotho/call", json!({"tool": tool, "arguments": {"json": arguments.to_string()}}))
                    .to_string()
            })
        }
    }
}

/// The daemon's heap and stacks, in KiB. Its code is left out, since that is paged in as it is first used.
fn anonymous_memory(daemon: &Value) -> usize {
    crate::memory::status_kib(daemon, "RssAnon:")
}

/// With an arena for each thread, glibc's own growth would hide a leak.
fn with_one_arena(config: Value) -> World {
    World::with_config(config).setting("MALLOC_ARENA_MAX", "1")
}

/// A client that asks for a lot, and reads none of it.
fn stalled_client(world: &World) -> Child {
    let mut child = world.command("mcp serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let request =
        |id: usize, method: &str, params| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let calls =
        (1..300).map(|id| request(id, "tools/call", json!({"name": "steady__big", "arguments": {"bytes": 10_000}})));
    let lines: String = [request(0, "initialize", initialize_params())]
        .into_iter()
        .chain(calls)
        .map(|line| format!("{line}\n"))
        .collect();
    child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    child
}

#[test]
fn no_call_is_misrouted_or_runs_twice_and_nothing_leaks() {
    let length = Duration::from_secs(setting("SOAK_SECONDS", 12));
    let seed = setting("SOAK_SEED", 1);
    let remote = Remote::guarded(Script { lifetime: Some(3), ..Script::default() });
    let world = with_one_arena(config(&remote, 0));

    log_in(&world, "remote").ok();
    world.ok("mcp --check");
    let daemon = world.daemon_pid();
    let descriptors = || std::fs::read_dir(format!("/proc/{daemon}/fd")).unwrap().count();
    let began = Instant::now();
    let initial_descriptors = descriptors();
    let calls = AtomicUsize::new(0);
    let failures = AtomicUsize::new(0);
    let mut samples = Vec::new();

    std::thread::scope(|threads| {
        for kind in 0..CLIENTS {
            let world = &world;
            let calls = &calls;
            let failures = &failures;
            threads.spawn(move || {
                let mut call = client(world, kind);
                let mut rng = TestRng(seed + 1 + kind as u64);
                while began.elapsed() < length {
                    let server = rng.below(SERVERS.len());
                    let mark = format!("mark-{}-", calls.fetch_add(1, Relaxed));
                    let (tool, expected) =
                        if SERVERS[server] == "remote" { ("whoami", "you") } else { ("echo", &*mark) };
                    let reply = call(&format!("{}__{tool}", SERVERS[server]), json!({"mark": mark}));
                    let has_worked = reply.contains(expected) && !reply.contains("isError");
                    assert!(
                        has_worked || (server >= 4 && !reply.contains("mark-")),
                        "{} gave {reply} for {mark}",
                        SERVERS[server]
                    );
                    failures.fetch_add(usize::from(!has_worked), Relaxed);
                    sleep_seconds(0.004);
                }
            });
        }
        let mut rng = TestRng(seed);
        let mut stalled = None::<Child>;
        let stop = |child: Option<Child>| {
            if let Some(mut child) = child {
                _ = child.kill().and_then(|()| child.wait());
            }
        };

        // Each disruption happens once before they are picked at random, so that a short run has them all.
        for round in (0..).take_while(|_| began.elapsed() < length) {
            let pid_of = |name| Some(world.server(name)["pid"].clone()).filter(Value::is_number);
            let disruption = if round < 6 { round } else { rng.below(6) };
            match disruption {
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
                3 => world.configure(config(&remote, round)),
                4 => stop(stalled.replace(stalled_client(&world))),
                _ => {
                    let mut departing = McpClient::start(&world, "", Era::Initialize);
                    departing.begin_call("steady__sleep", json!({"ms": 500}), json!({}));
                }
            }

            sleep_seconds(0.1 + rng.below(400) as f64 / 1000.0);
            samples.push((anonymous_memory(&daemon), descriptors()));
        }
        stop(stalled);
    });

    let mut marks = HashSet::new();
    let journal = BufReader::new(std::fs::File::open(world.path("journal")).unwrap());

    for line in journal.lines().map(Result::unwrap) {
        if let Some(rest) = line.split("mark-").nth(1) {
            let mark = rest.split('-').next().unwrap();
            assert!(marks.insert(mark.to_owned()), "twice: {line}");
        }
    }

    assert!(marks.len() > 100 && !remote.refreshes().is_empty());

    // What is left are pooled connections to the remote server.
    eventually(descriptors, |count| *count <= initial_descriptors + CLIENTS);
    let thirds = samples.chunks(samples.len().div_ceil(3));
    let peaks: Vec<_> = thirds
        .map(|third| (third.iter().max().unwrap().0, third.iter().map(|sample| sample.1).max().unwrap()))
        .collect();
    println!(
        "{calls:?} calls, {failures:?} of them to a server that was down; {} disruptions; peak KiB and descriptors by thirds: {peaks:?}",
        samples.len()
    );

    // One client that does not read holds 3 MB, and may first do so in the last third.
    assert!(peaks[2].0 <= peaks[1].0 + (5 << 10), "{peaks:?}");
}

/// The soak's disruptions make too much noise to show a small leak, so this counts calls instead of seconds.
#[test]
fn calls_do_not_leak_memory() {
    const CALLS: usize = 1000;
    const MAX_BYTES_PER_CALL: usize = 100;

    let world = with_one_arena(json!({"http": {"listen": 0}, "mcpServers": {"s": {"command": "srv"}}}));

    world.ok("mcp --check");
    let daemon = world.daemon_pid();
    let mut clients: Vec<_> = (0..CLIENTS).map(|kind| client(&world, kind)).collect();
    let mut memory_after = |calls: usize| {
        for call in &mut clients {
            for number in 0..calls {
                let mark = format!("mark-{number}-");
                has(call("s__echo", json!({"mark": mark})), &[&mark]);
            }
        }
        anonymous_memory(&daemon)
    };

    let warm = memory_after(CALLS / 4);
    let growth = memory_after(CALLS).saturating_sub(warm) << 10;
    assert!(growth <= CLIENTS * CALLS * MAX_BYTES_PER_CALL, "{growth} bytes in {} calls", CLIENTS * CALLS);
}
