//! clotho in a pseudo-terminal, and the screen that a user would see.

use std::io::Write;

use expectrl::session::OsSession;

use super::{World, eventually};

const ROWS: u16 = 50;
const COLUMNS: u16 = 110;

pub(crate) struct Terminal {
    session: OsSession,
    screen: vt100::Parser,
}

impl Terminal {
    pub(crate) fn start(world: &World, line: &str) -> Self {
        let mut command = world.command(line);
        command.env("TERM", "xterm");
        let mut session = expectrl::Session::spawn(command).unwrap();
        session.get_process_mut().set_window_size(COLUMNS, ROWS).unwrap();
        session.get_process_mut().set_echo(true, None).unwrap();
        Self { session, screen: vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0) }
    }

    /// The REPL, at its first prompt.
    pub(crate) fn repl(world: &World) -> Self {
        let mut terminal = Self::start(world, "");
        terminal.await_prompt();
        terminal
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.session.write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line, and returns the screen once it shows `needle` and the next prompt.
    #[track_caller]
    pub(crate) fn enter(&mut self, line: &str, needle: &str) -> String {
        self.press(&format!("{line}\r"));
        self.await_text(needle);
        self.await_prompt()
    }

    /// Waits for a question to be the last thing on the screen, and answers it.
    #[track_caller]
    pub(crate) fn answer(&mut self, question: &str, answer: &str) {
        eventually(|| self.text(), |screen| screen.ends_with(question));
        self.press(&format!("{answer}\r"));
    }

    #[track_caller]
    pub(crate) fn await_text(&mut self, needle: &str) -> String {
        eventually(|| self.text(), |screen| screen.contains(needle))
    }

    #[track_caller]
    pub(crate) fn await_prompt(&mut self) -> String {
        eventually(|| self.text(), |screen| screen.ends_with("\n>"))
    }

    pub(crate) fn await_exit(&mut self) {
        eventually(|| (self.text(), self.session.get_process().is_alive().unwrap()), |(_, is_alive)| !is_alive);
    }

    pub(crate) fn kill(&self) {
        super::signal(&self.session.get_process().pid().as_raw().into(), rustix::process::Signal::KILL);
    }

    pub(crate) fn text(&mut self) -> String {
        let mut chunk = [0; 4096];
        while let Ok(length @ 1..) = self.session.try_read(&mut chunk) {
            self.screen.process(&chunk[..length]);
        }
        self.screen.screen().contents().lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().into()
    }
}

/// A screen without what differs from run to run.
pub(crate) fn steady(screen: &str, world: &World) -> String {
    let screen =
        screen.replace(&world.path("").display().to_string(), "@/").replace(env!("CARGO_PKG_VERSION"), "VERSION");
    regex::Regex::new(r"\([\d.]+ m?s\)").unwrap().replace_all(&screen, "(TIME)").into()
}
