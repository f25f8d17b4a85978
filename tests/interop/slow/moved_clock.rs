//! The waits of jobs, models, downloads and a bundle's agent, with libfaketime moving the timers ahead.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::Instant;

use crate::bundle_agent::{Agent, agent_project, with_model};
use crate::interop::run;
use crate::replicas::await_ready;
use crate::support::jobs::RARELY;
use crate::support::model::{Model, Step};
use crate::support::registry::{Registry, package, server};
use crate::support::web::{Web, open_stream};
use crate::support::*;

/// How near to a limit a wait is taken on each side, in seconds. Real time passes too.
const MARGIN: u64 = 15;

/// A process whose clocks can be moved ahead. A timer that is then due fires when the process next wakes.
struct Clock<'a> {
    world: &'a World,
    process: Running,
    started: Instant,
    ahead: Cell<u64>,
}

impl<'a> Clock<'a> {
    fn start(world: &'a World, line: &str) -> Self {
        let library = run(world, "sh -c 'ls /usr/lib/*/faketime/libfaketimeMT.so.1'").ok();
        world.write("clock", "+0");
        let mut command = world.command(line);
        command.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", world.path("clock"));
        command.envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "0")]);
        Self { world, process: Running::of(&mut command), started: Instant::now(), ahead: Cell::new(0) }
    }

    fn of_daemon(world: &'a World) -> Self {
        let clock = Self::start(world, "daemon");
        eventually(|| world.run("status").code, |code| *code == Some(0));
        clock
    }

    fn now(&self) -> u64 {
        self.started.elapsed().as_secs() + self.ahead.get()
    }

    fn move_to(&self, time: u64) {
        self.ahead.set(self.ahead.get() + time.saturating_sub(self.now()));
        self.world.write("clock", format!("+{}", self.ahead.get()));
    }

    /// Checks that the daemon lets a command wait until shortly before `deadline`, and returns how it ends after that.
    #[track_caller]
    fn outcome_at(&self, deadline: u64, mut waiting: Running) -> Outcome {
        self.move_to(deadline - MARGIN);
        self.world.ok("status");
        sleep_seconds(2.0);
        assert_eq!(waiting.child.try_wait().unwrap(), None, "{}", waiting.await_output(""));

        self.move_to(deadline + MARGIN);
        self.world.ok("status");
        waiting.finish()
    }
}

/// Limit: A job's run; one delivery
#[test]
#[ignore = "interop"]
fn a_job_runs_for_an_hour_and_a_delivery_for_five_minutes() {
    let server = merged(fixture(json!({})), json!({"call_timeout": 7200}));
    let world = World::with_servers(json!({"s": server})).capped();
    let endless = "tool: s__echo, arguments: {after_file: never}";
    world.write_job("run", RARELY, endless, "allow: [s]");
    world.write_job("deliver", RARELY, "pipe: echo 1", &format!("delivery: [{{type: tool, {endless}}}]"));
    let clock = Clock::of_daemon(&world);

    let running = world.spawn("jobs run run");
    world.await_journal("tools/call", 1);
    clock.outcome_at(clock.now() + 3600, running).ends(1, &["timed out after 1h"]);
    world.await_journal("notifications/cancelled", 1);

    let delivering = world.spawn("jobs run deliver");
    world.await_journal("tools/call", 2);
    clock.outcome_at(clock.now() + 300, delivering).ends(1, &["no reply within 300 s"]);
    assert_eq!(world.job("deliver")["last"]["deliveries"][0]["status"], "unknown");
}

/// Limit: A model's answer
#[test]
#[ignore = "interop"]
fn a_model_may_be_silent_for_ten_minutes() {
    let world = World::new().capped();
    let model = Model::start(&world, "openai", [Step::Stall("Hm")]);
    let clock = Clock::of_daemon(&world);

    let mut turn = world.spawn("-p go");
    drop(turn.child.stdin.take());
    eventually(|| model.requests().len(), |count| *count == 1);
    sleep_seconds(1.0);
    clock.outcome_at(clock.now() + 600, turn).ends(1, &["silent for 600 s"]);
}

/// Limit: A `.mcpb` file; downloading it
#[test]
#[ignore = "interop"]
fn a_download_may_be_silent_for_a_minute_and_take_ten() {
    let [(_silent, first), (trickle, second)] = [open_stream(), open_stream()];
    let responses = Mutex::new(vec![second, first]);
    let web = Web::start(move |_| responses.lock().unwrap().pop().unwrap());
    let listed = package("mcpb", &web.url("/a.mcpb"), "0", json!({"fileSha256": "0".repeat(64)}));
    let registry = Registry::with([server("notes", "1.0.0", json!({"packages": [listed]}))]);
    let world = registry.world().capped();
    let clock = Clock::of_daemon(&world);
    let begin_download = |number: usize| {
        let install = world.spawn("mcp install com.example/notes --yes");
        eventually(|| web.requests(|_| true).len(), |count| *count == number);
        sleep_seconds(1.0);
        install
    };

    let install = begin_download(1);
    clock.outcome_at(clock.now() + 60, install).ends(1, &["silent for 60 s"]);

    let install = begin_download(2);
    let deadline = clock.now() + 600;
    while clock.now() + 30 < deadline - MARGIN {
        clock.move_to(clock.now() + 30);
        trickle.unbounded_send("x".into()).unwrap();
        sleep_seconds(0.5);
    }
    clock.move_to(deadline - MARGIN);
    trickle.unbounded_send("x".into()).unwrap();
    clock.outcome_at(deadline, install).ends(1, &["limit of 600 s"]);
}

/// Limit: A bundle's agent
#[test]
#[ignore = "interop"]
fn an_agents_turn_takes_five_minutes_and_its_session_is_idle_for_an_hour() {
    let (world, _model) = with_model(agent_project("").capped(), [Step::Stall("Hm")]);
    let clock = Clock::start(&world, "serve");
    let agent = Agent(await_ready(&clock.process));

    let mut turn = agent.begin("GET /sessions/s/stream?message=Hi", "");
    turn.until("Hm");
    let began = clock.now();
    clock.move_to(began + 300 - MARGIN);
    assert_eq!([agent.say("s", "Hi").0, agent.say("s", "Hi").0], [409, 409]);
    clock.move_to(began + 300 + MARGIN);
    web::get(&agent.url("/health"));
    turn.until("limit of 300 s");

    assert_eq!([agent.open_session("a"), agent.open_session("b")], [201, 201]);
    let opened = clock.now();
    clock.move_to(opened + 3600 - MARGIN);
    assert_eq!(agent.say("a", "Hi").0, 200);
    clock.move_to(opened + 3600 + MARGIN);
    assert_eq!(agent.say("b", "Hi").0, 404);
}
