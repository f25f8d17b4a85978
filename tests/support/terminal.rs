//! clotho in a pseudo-terminal, and the screen that a user would see.

use std::io::Write;

use expectrl::session::OsSession;

use super::model::{Model, Step};
use super::{World, eventually};

/// The widths at which screens are compared: a usual window, and a narrow one.
pub(crate) const WIDTHS: [u16; 2] = [80, 40];
const ROWS: u16 = 50;
const COLUMNS: u16 = 110;
const SCROLLBACK: usize = 1000;

pub(crate) struct Terminal {
    session: OsSession,
    screen: vt100::Parser,
    received: Vec<u8>,
}

impl Terminal {
    pub(crate) fn start(world: &World, line: &str) -> Self {
        Self::start_at(world, line, COLUMNS)
    }

    /// In a window of this width. `TERM` is `xterm`, unless the world sets it.
    pub(crate) fn start_at(world: &World, line: &str, columns: u16) -> Self {
        Self::start_program(world, &world.command(line), columns)
    }

    /// Any program, such as a shell that starts clotho as a job.
    pub(crate) fn start_program(world: &World, program: &std::process::Command, columns: u16) -> Self {
        // Spawning sets a size of its own, so the shell waits for a line before it sets ours and starts clotho.
        let script = format!(r#"read -r _ && /bin/stty echo rows {ROWS} cols {columns} && exec "$0" "$@""#);
        let mut command = world.program("/bin/sh");
        command.args(["-c", &script]).arg(program.get_program()).args(program.get_args());
        command.env("TERM", world.env.get("TERM").map_or("xterm", String::as_str));

        let screen = vt100::Parser::new(ROWS.try_into().unwrap(), columns.try_into().unwrap(), SCROLLBACK);
        let mut session = expectrl::Session::spawn(command).unwrap();
        session.write_all(b"\n").unwrap();
        Self { session, screen, received: Vec::new() }
    }

    /// The REPL, at its first prompt.
    pub(crate) fn repl(world: &World) -> Self {
        Self::repl_at(world, COLUMNS)
    }

    pub(crate) fn repl_at(world: &World, columns: u16) -> Self {
        let mut terminal = Self::start_at(world, "", columns);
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

    /// Whether the terminal has been told to mark pastes.
    pub(crate) fn marks_pastes(&mut self) -> bool {
        self.read_output();
        self.screen.screen().bracketed_paste()
    }

    pub(crate) fn kill(&self) {
        super::signal(&self.session.get_process().pid().as_raw().into(), rustix::process::Signal::KILL);
    }

    /// The text in the window. A line that the terminal wrapped is one line here.
    pub(crate) fn text(&mut self) -> String {
        self.read_output();
        self.screen.screen().contents().lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().into()
    }

    /// Every row as the terminal shows it, also those that have scrolled away, for a snapshot.
    pub(crate) fn rows(&mut self) -> String {
        self.read_output();
        let screen = self.screen.screen_mut();
        let columns = screen.size().1.get();

        let mut rows = Vec::new();
        for offset in (1..=screen.scrollback_len()).rev() {
            screen.set_scrollback(offset);
            rows.extend(screen.rows(0, columns).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, columns));
        rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n").trim_end().into()
    }

    /// The cell in the window where this text starts, for its style.
    #[track_caller]
    pub(crate) fn cell_of(&mut self, needle: &str) -> vt100::Cell {
        self.read_output();
        let screen = self.screen.screen();
        let columns = screen.size().1.get();
        let mut places = (0..ROWS).flat_map(|row| (0..columns).map(move |column| (row, column)));
        let place =
            places.find(|&(row, column)| screen.contents_between(row, column, row, columns).starts_with(needle));
        let (row, column) = place.expect("the text is in the window");
        screen.cell(row, column).unwrap().clone()
    }

    /// All that was sent to the terminal, with its escape sequences.
    pub(crate) fn received(&mut self) -> String {
        self.read_output();
        String::from_utf8_lossy(&self.received).into()
    }

    pub(crate) fn resize(&mut self, columns: u16) {
        self.read_output();
        self.session.get_process_mut().set_window_size(columns, ROWS).unwrap();
        self.read_output();
        self.screen.set_size(ROWS.try_into().unwrap(), columns.try_into().unwrap());
    }

    fn read_output(&mut self) {
        let mut chunk = [0; 4096];
        while let Ok(length @ 1..) = self.session.try_read(&mut chunk) {
            self.screen.process(&chunk[..length]);
            self.received.extend(&chunk[..length]);
        }
    }
}

/// Takes this turn in a REPL of each width, and compares its rows with the snapshot `NAME_WIDTH`.
pub(crate) fn assert_turn(name: &str, world: &World, steps: &[Step]) -> [Terminal; 2] {
    // Only Anthropic's scripted answers come with thinking.
    let provider = if matches!(steps, [Step::Events(_)]) { "anthropic" } else { "openai" };
    WIDTHS.map(|columns| {
        let _model = Model::start(world, provider, steps.to_vec());
        let mut repl = Terminal::repl_at(world, columns);
        repl.press("go\r");
        let has_ended = |rows: &String| rows.contains("\n> go\n") && rows.ends_with("\n>");
        let rows = steady(&eventually(|| repl.rows(), has_ended), world);

        insta::with_settings!({snapshot_path => "../snapshots", prepend_module_to_snapshot => false}, {
            insta::assert_snapshot!(format!("turn_{name}_{columns}"), rows[rows.find("> go\n").unwrap()..]);
        });
        repl
    })
}

/// A screen without what differs from run to run.
pub(crate) fn steady(screen: &str, world: &World) -> String {
    let screen =
        screen.replace(&world.path("").display().to_string(), "@/").replace(env!("CARGO_PKG_VERSION"), "VERSION");
    regex::Regex::new(r"\([\d.]+ m?s\)").unwrap().replace_all(&screen, "(TIME)").into()
}
