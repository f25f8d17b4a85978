//! The waits of search by meaning.

use std::sync::Arc;

use super::*;
use crate::code_limits::children_running;
use crate::search::{answer, best, inputs_of, world_with, write_model};
use crate::support::web::{Request, Web, respond};

fn is_query(request: &Request) -> bool {
    inputs_of(request) == ["invoice"]
}

/// An endpoint that never finishes its reply to these requests, and a world that uses it.
fn hanging_on(hangs: fn(&Request) -> bool) -> (Web, Arc<OpenReplies>, World) {
    let replies = Arc::new(OpenReplies::default());
    let open = replies.clone();
    let endpoint = Web::start(move |request| if hangs(request) { open.begin() } else { answer(request, 4) });
    let world = world_with(json!({"model": "m", "base_url": endpoint.url("")}));
    (endpoint, replies, world)
}

/// Limit: A search's wait for new tools' vectors; for its query's
#[test]
#[ignore = "interop"]
fn a_search_waits_1_s_for_the_vectors_of_up_to_64_tools() {
    for (count, waits) in [(64, true), (65, false)] {
        let (_endpoint, replies, world) = hanging_on(|_| true);
        world.write("tools", json!([]));
        let clock = Clock::start(&world);
        world.ok("mcp --wait");
        let builtins = world.json("tools --json").as_array().unwrap().len();
        let tools = (builtins..count).map(|number| json!({"name": format!("t{number}"), "description": "invoice"}));
        world.write("tools", Value::from_iter(tools));
        world.ok("mcp restart a");
        clock.run_until(0.1, || world.tool_names("").len(), |listed| *listed == count - builtins);

        let search = world.spawn("tools invoice");
        eventually(|| replies.count(), |count| *count == 1);
        let outcome = if waits { clock.expect_end(1.0, search) } else { search.finish() };
        outcome.ends(0, &["a__t", "words alone"]);
    }
}

/// Limit: A search's wait for new tools' vectors; for its query's
#[test]
#[ignore = "interop"]
fn a_search_waits_2_s_for_the_vector_of_its_query() {
    let (_endpoint, replies, world) = hanging_on(is_query);
    let clock = Clock::start(&world);
    assert_eq!(best(&world, "umbrella --wait"), "a__sky");

    let search = world.spawn("tools invoice");
    eventually(|| replies.count(), |count| *count == 1);

    clock.expect_end(2.0, search).ends(0, &["a__pay", "words alone", "more than 2s"]);
}

/// Limit: A reply from `/embeddings`; a vector
#[test]
#[ignore = "interop"]
fn a_reply_has_60_s() {
    let (_endpoint, replies, world) = hanging_on(|_| true);
    let clock = Clock::start(&world);
    let search = world.spawn("tools invoice --wait");
    eventually(|| replies.count(), |count| *count == 1);

    clock.expect_end(60.0, search).ends(0, &["a__pay", "words alone", "timed out"]);
}

/// Limit: Retries of a busy `/embeddings`
#[test]
#[ignore = "interop"]
fn tools_are_sent_again_4_times_and_a_query_once_after_at_most_60_s() {
    for (is_for_query, refusals, delay, is_by_meaning) in [
        (false, 4, "60", true),
        (false, 5, "60", false),
        (true, 1, "60", true),
        (true, 2, "60", false),
        (true, 1, "61", false),
    ] {
        let left = Mutex::new(0..refusals);
        let endpoint = Web::start(move |request| {
            let is_refused = is_query(request) == is_for_query && left.lock().unwrap().next().is_some();
            if is_refused { respond(429, &[("retry-after", delay)], "") } else { answer(request, 4) }
        });
        let world = world_with(json!({"model": "m", "base_url": endpoint.url("")}));
        let clock = Clock::start(&world);
        world.ok("mcp --wait");

        let mut search = world.spawn("tools invoice --wait");
        eventually(|| endpoint.requests(|request| is_query(request) == is_for_query).len(), |count| *count > 0);
        clock.run_until(10.0, || search.child.try_wait().unwrap(), Option::is_some);

        let outcome = search.finish();
        outcome.ends(0, &["a__pay"]);
        assert_eq!(outcome.stderr.contains("answered 429"), !is_by_meaning, "{outcome:#?}");
        assert_eq!(outcome.stderr.contains("words alone"), !is_by_meaning, "{outcome:#?}");
    }
}

/// Limit: An embedding model's weights; its other files; its download
#[test]
#[ignore = "interop"]
fn a_download_has_an_hour_and_60_s_of_silence() {
    let replies = Arc::new(OpenReplies::default());
    let open = replies.clone();
    let hub = Web::start(move |_| open.begin());
    let world = world_with(json!({"model": "us/tiny"})).setting("HF_ENDPOINT", &hub.url(""));
    let clock = Clock::start(&world);
    let await_size = |bytes: u64| {
        let size = || {
            let draft = std::fs::read_dir(world.path("home/mcp/embeddings/models")).ok()?.next()?.ok()?;
            Some(draft.path().join("config.json").metadata().ok()?.len())
        };
        eventually(size, |size| *size == Some(bytes));
    };

    let silent = world.spawn("tools invoice --wait");
    await_size(0);
    clock.expect_end(60.0, silent).ends(0, &["a__pay", "config.json broke off", "timed out"]);

    let slow = world.spawn("tools invoice --wait");
    await_size(0);
    for bytes in 1..=71 {
        clock.advance(50.0);
        replies.send_to_latest(" ");
        await_size(bytes);
    }
    clock.expect_end(50.0, slow).ends(0, &["a__pay", "it took over an hour"]);
}

/// Limit: An embedding model's process
#[test]
#[ignore = "interop"]
fn a_models_process_has_300_s_to_answer() {
    let world = world_with(json!({"model": "~/model"}));
    write_model(&world);
    let clock = Clock::start(&world);
    assert_eq!(best(&world, "umbrella --wait"), "a__sky");
    let daemon = world.daemon_pid();
    let process = eventually(|| children_running(&daemon, "run-embeddings"), |running| running.len() == 1).remove(0);
    signal(&process.parse::<u32>().unwrap().into(), rustix::process::Signal::STOP);

    let search = world.spawn("tools invoice --wait");
    let input = std::fs::File::open(format!("/proc/{process}/fd/0")).unwrap();
    eventually(|| rustix::io::ioctl_fionread(&input).unwrap(), |unread| *unread > 0);

    clock.expect_end(300.0, search).ends(0, &["a__pay", "no answer in 300s"]);
    await_gone(process);
}
