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
        // Any client loses its login if it is killed after the issuer rotates a token and before the reply arrives.
        let remote = Remote::guarded(Script { keeps_refresh_token: true, ..Script::default() });
        world.configure(json!({"mcpServers": {"r": {"url": remote.url()}}}));
        log_in(&world, "r").ok();
        Self { _model: Model::start(&world, "openai", []), world, remote, acknowledged: Vec::new() }
    }

    /// Starts one writer of each kind, runs `meanwhile` on them, and returns how each ended.
    pub(crate) fn write(&mut self, round: usize, meanwhile: impl FnOnce(&mut [Running])) -> Vec<Outcome> {
        let world = &self.world;
        let name = format!("n{round}x");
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

        let listings = ["permissions", "secret list", "chats --limit 999", "runs --limit 999"];
        for (listing, outcome) in listings.into_iter().zip(&outcomes) {
            if outcome.code == Some(0) {
                self.acknowledged.push((listing, name.clone()));
            }
        }
        outcomes.into()
    }

    pub(crate) fn assert_nothing_is_lost(&self) {
        let world = &self.world;
        world.ok("reload");
        assert_eq!(world.ok("call r.whoami"), "you");
        for (listing, name) in &self.acknowledged {
            has(world.ok(listing), &[name]);
        }
        for (folder, line) in [("chats", "-p again --chat"), ("runs", "runs")] {
            for file in std::fs::read_dir(world.path("home").join(folder)).unwrap() {
                let name = file.unwrap().file_name().into_string().unwrap();
                if let Some(id) = name.strip_suffix(".jsonl") {
                    world.ok(&format!("{line} {id}"));
                }
            }
        }
        world.ok("calls");
    }
}

#[test]
fn every_file_opens_and_nothing_acknowledged_is_lost_after_kills_at_random_moments() {
    let mut writers = Writers::new(World::new());
    let mut rng = TestRng(1);
    let began = std::time::Instant::now();

    for outcome in writers.write(0, |_| {}) {
        outcome.ok();
    }

    let full_duration = began.elapsed().as_secs_f64();
    let mut cut_short = 0;

    for round in 1..=25 {
        writers.world.ok("mcp --wait");
        let daemon = writers.world.daemon_pid();
        let outcomes = writers.write(round, |running| {
            sleep_seconds(full_duration * rng.below(100) as f64 / 100.0);
            signal(&daemon, Signal::KILL);
            for writer in running {
                _ = writer.child.kill();
            }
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
