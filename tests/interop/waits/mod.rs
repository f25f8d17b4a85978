//! Limits on time, in a daemon whose clock and timers stand still until a test moves them with libfaketime.

mod dashboard;
mod endpoint;
mod search;
mod tasks;
mod tools;

use std::cell::Cell;
use std::fmt::Debug;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use futures::channel::mpsc::UnboundedSender;

use super::jobs::daemon_with_faketime;
use crate::support::web::{Response, open_stream};
use crate::support::*;

struct Clock<'a> {
    world: &'a World,
    now: Cell<SystemTime>,
    _daemon: Running,
}

impl<'a> Clock<'a> {
    /// Starts the world's daemon.
    fn start(world: &'a World) -> Self {
        let now = SystemTime::now();
        write_time(world, now);
        Self { world, now: Cell::new(now), _daemon: daemon_with_faketime(world, "0") }
    }

    /// Returns once the daemon has seen the new time.
    fn advance(&self, seconds: f64) {
        self.now.set(self.now.get() + Duration::from_secs_f64(seconds));
        write_time(self.world, self.now.get());
        self.world.ok("status");
    }

    /// Like [`eventually`], for what needs some time to pass.
    #[track_caller]
    fn run_until<T: Debug>(&self, step: f64, mut poll: impl FnMut() -> T, passes: impl Fn(&T) -> bool) -> T {
        let after_step = || {
            self.advance(step);
            poll()
        };
        eventually(after_step, passes)
    }

    /// Asserts that something has not happened just before this time has passed, and has just after.
    #[track_caller]
    fn expect_after(&self, seconds: f64, mut has_happened: impl FnMut() -> bool) {
        // The daemon must have set its timer before the time moves.
        self.world.ok("status");
        // A timeout's period of grace begins when it fires, so each side takes two steps.
        let margin = (seconds / 10.0).min(0.25);
        self.advance(seconds - 2.0 * margin);
        self.advance(margin);
        sleep_seconds(0.2);
        assert!(!has_happened(), "it happened before {seconds} s");

        for _ in 0..3 {
            self.advance(margin * 1.1);
        }
        eventually(has_happened, |has_happened| *has_happened);
    }

    /// Asserts that a command ends after this time, and returns how.
    #[track_caller]
    fn expect_end(&self, seconds: f64, mut running: Running) -> Outcome {
        self.expect_after(seconds, || running.child.try_wait().unwrap().is_some());
        running.finish()
    }
}

fn write_time(world: &World, time: SystemTime) {
    world.write("clock", humantime::format_rfc3339_millis(time).to_string().replace('T', " ").trim_end_matches('Z'));
}

/// Replies that have begun, and stay open for as long as this is kept.
#[derive(Default)]
struct OpenReplies(Mutex<Vec<UnboundedSender<String>>>);

impl OpenReplies {
    fn begin(&self) -> Response {
        let (sender, response) = open_stream();
        self.0.lock().unwrap().push(sender);
        response
    }

    fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    fn send_to_latest(&self, text: &str) {
        self.0.lock().unwrap().last().unwrap().unbounded_send(text.into()).unwrap();
    }
}
