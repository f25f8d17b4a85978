//! SIGKILL at any moment of a write. `interop::system` fills the disk under the same writers.

use rustix::process::Signal;

use crate::support::model::Model;
use crate::support::remote::{Remote, Script, log_in};
use crate::support::*;

/// A home in which a login, the config, secrets, chats and runs are all being written.
pub(crate) struct Writers {
    pub(crate) world: World,
    remote: Remote,
    _model: Model,
    /// Each command that lists what is stored, with something that it must show.
    acknowledged: Vec<(&'static str, String)>,
}

impl Writers {
    pub(crate) fn new(world: World) -> Self {
        // A kill between an issuer's rotating a token and our hearing of it loses any client's login.
        let remote = Remote::guarded(Script { keeps_refresh_token: true, ..Script::default() });
        world.configure(json!({"mcpServers": {"r": {"url": remote.url()}}}));
        log_in(&world, "r").ok();
        Self { _model: Model::start(&world, "openai", []), world, remote, acknowledged: Vec::new() }
    }

    /// Starts one writer of each kind, lets `meanwhile` at them, and returns how each ended.
    pub(crate) fn write(&mut self, round: usize, meanwhile: impl FnOnce(&mut [Running])) -> Vec<Outcome> {
        let (world, name) = (&self.world, format!("n{round}x"));
        world
            .write("work/w.yaml", format!("name: {name}\nsteps: [{{id: a, pipe: echo, loop: {{maxIterations: 10}}}}]"));
        self.remote.script().access_tokens.clear();
        let lines = [
            format!("permission set {name} deny"),
            format!("secret set {name}"),
            format!("-p {name}"),
            "flow w.yaml".into(),
            "call r.whoami".into(),
        ];
        let mut running = lines.map(|line| world.spawn(&line));
        for writer in &mut running {
            writer.send("value");
            writer.child.stdin.take();
        }
        meanwhile(&mut running);
        let outcomes = running.map(Running::finish);
        let listings =
            ["permissions", "secret list", "chats --limit 999", "runs --limit 999"].into_iter().zip(&outcomes);
        self.acknowledged.extend(
            listings.filter(|(_, outcome)| outcome.code == Some(0)).map(|(listing, _)| (listing, name.clone())),
        );
        outcomes.into()
    }

    pub(crate) fn assert_nothing_is_lost(&self) {
        let world = &self.world;
        world.ok("reload");
        assert_eq!(world.ok("call r.whoami"), "you");
        self.acknowledged.iter().for_each(|(listing, name)| has(world.ok(listing), &[name]));
        for (folder, line) in [("chats", "-p again --chat"), ("runs", "runs")] {
            let files = std::fs::read_dir(world.path("home").join(folder))
                .unwrap()
                .map(|file| file.unwrap().file_name().into_string().unwrap());
            files.for_each(|file| {
                file.strip_suffix(".jsonl").iter().for_each(|id| drop(world.ok(&format!("{line} {id}"))))
            });
        }
        world.ok("calls");
    }
}

#[test]
fn every_file_opens_and_nothing_acknowledged_is_lost_after_kills_at_random_moments() {
    let (mut writers, mut dice) = (Writers::new(World::new()), Dice(1));
    let began = std::time::Instant::now();
    writers.write(0, |_| {}).iter().for_each(|outcome| drop(outcome.ok()));
    let (whole, mut cut_short) = (began.elapsed().as_secs_f64(), 0);
    for round in 1..=25 {
        writers.world.ok("mcp --wait");
        let daemon = writers.world.daemon_pid();
        let outcomes = writers.write(round, |running| {
            let_pass(whole * dice.below(100) as f64 / 100.0);
            signal(&daemon, Signal::KILL);
            running.iter_mut().for_each(|writer| _ = writer.child.kill());
        });
        cut_short += outcomes.iter().filter(|outcome| outcome.code != Some(0)).count();
    }
    assert!(cut_short > 0);
    writers.assert_nothing_is_lost();
}

#[test]
fn drafts_that_a_killed_writer_left_are_removed_when_the_daemon_starts() {
    let world = World::new();
    let drafts = ["home/.tmpA1b2C3", "home/chats/.clotho-draft-0123456789ab", "home/mcp/tokens/.tmpZ9y8X7"];
    for draft in drafts {
        world.write(draft, "half");
    }
    world.ok("mcp");
    eventually(|| drafts.map(|draft| world.path(draft).exists()), |exist| *exist == [false; 3]);
}
