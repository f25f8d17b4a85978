//! Each kind of work alone in a daemon, whose live heap must not grow with it.

use super::heap::Heap;
use super::setup::Soak;
use super::workloads::{self, TASKS_AT_ONCE, Work};
use crate::support::mcp::{Era, McpClient};
use crate::support::*;

/// Half of glibc's smallest block.
const MAX_BYTES_PER_UNIT: i64 = 16;
const MAX_BATCHES: usize = 8;
/// A session keeps 256 results.
const FILLS_THE_RESULTS: usize = 256 / TASKS_AT_ONCE + 1;

/// The units of work in a batch, and the bytes by which the heap grew.
type Batch = (usize, i64);

/// Does the work in batches until one leaves the heap as it was. It is `Err` if none does.
///
/// A leak shows in every batch, and a new thread, with its caches, only in some. Each batch is as large as all
/// before it, so that it also makes a leaking list double its room. A heap that shrinks could hide a leak.
fn find_steady_batch(heap: &Heap, mut work: Work, warm_up: usize, tries: usize) -> Result<Vec<Batch>, Vec<Batch>> {
    let mut heap_after = |units| {
        for _ in 0..units {
            work();
        }
        heap.settled()
    };

    let mut before = heap_after(warm_up);
    let mut batches = Vec::new();
    for units in (0..tries).map(|batch| warm_up << batch) {
        let growth = heap_after(units) - before;
        before += growth;
        batches.push((units, growth));
        if growth.abs() <= MAX_BYTES_PER_UNIT * units as i64 {
            return Ok(batches);
        }
    }
    Err(batches)
}

/// After `warm_up` units, the daemon has all that it means to keep of this work.
fn assert_no_leak(start: fn(&Soak) -> Work, servers: &[&'static str], warm_up: usize) {
    let soak = Soak::start(servers);
    let Some(heap) = &soak.heap else { return };
    let batches =
        find_steady_batch(heap, start(&soak), warm_up, MAX_BATCHES).expect("each batch of (units, bytes) grew");
    println!("{}: (units, bytes) {batches:?}", std::thread::current().name().unwrap_or_default());
}

#[test]
fn calls() {
    assert_no_leak(workloads::calls, &["steady", "stateless"], 50);
}

#[test]
fn failed_and_cancelled_calls() {
    assert_no_leak(workloads::failed_and_cancelled_calls, &["steady"], 50);
}

#[test]
fn refreshed_logins() {
    assert_no_leak(workloads::refreshed_logins, &["remote"], 16);
}

#[test]
fn tasks() {
    assert_no_leak(workloads::tasks, &["steady"], FILLS_THE_RESULTS);
}

#[test]
fn tasks_of_a_server() {
    assert_no_leak(workloads::tasks_of_a_server, &["tasks"], FILLS_THE_RESULTS);
}

#[test]
fn detached_calls() {
    assert_no_leak(workloads::detached_calls, &["steady"], FILLS_THE_RESULTS);
}

#[test]
fn scripts() {
    assert_no_leak(workloads::scripts, &["steady"], 16);
}

#[test]
fn jobs() {
    assert_no_leak(workloads::jobs, &["steady"], 8);
}

#[test]
fn detached_runs() {
    assert_no_leak(workloads::detached_runs, &["steady"], 16);
}

#[test]
fn sandboxed_calls() {
    assert_no_leak(workloads::sandboxed_calls, &["confined"], 32);
}

#[test]
fn sandboxed_restarts() {
    assert_no_leak(workloads::sandboxed_restarts, &["restarted"], 8);
}

#[test]
fn config_edits() {
    assert_no_leak(workloads::config_edits, &["edited"], 8);
}

#[test]
fn short_sessions() {
    assert_no_leak(workloads::short_sessions, &["steady"], 8);
}

#[test]
fn dashboard_views() {
    assert_no_leak(workloads::dashboard_views, &["steady"], 16);
}

#[test]
fn a_leak_of_the_smallest_block_for_each_call_is_caught() {
    let soak = Soak::start(&["steady"]);
    let Some(heap) = &soak.heap else { return };
    let mut client = McpClient::start(&soak.world, "", Era::Initialize);

    // This fails if the daemon gets an allocator that glibc does not see.
    let before = heap.settled();
    let mut keeping = crate::tasks::legacy_client(&soak.world, "");
    let task = crate::tasks::begin_task(&mut keeping, "steady__big", json!({"bytes": 1 << 20}));
    keeping.request("tasks/result", task);
    assert!(heap.settled() - before > 1 << 20);

    let leaking_call = || {
        assert_eq!(client.call("steady__echo", json!({})), "{}");
        heap.leak(1);
    };
    find_steady_batch(heap, Box::new(leaking_call), 256, 2).unwrap_err();
}
