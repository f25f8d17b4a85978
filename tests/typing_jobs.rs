//! The terminal's modes, when the REPL is a job of a shell that does not repair them.

use rustix::process::Signal;

use crate::support::terminal::Terminal;
use crate::support::*;
use crate::typing::{ESC, await_end, begin_turn, held_turn, release};

struct Shell<'a> {
    world: &'a World,
    terminal: Terminal,
    original_modes: String,
}

impl<'a> Shell<'a> {
    /// With the REPL at its prompt.
    fn with_repl(world: &'a World) -> Self {
        world.script("repl", &format!("echo $$ > @/pid; exec {}", executable()));
        let mut terminal = Terminal::start_program(world, world.program("env").args(["PS1=sh%", "dash", "-i"]), 80);
        await_end(&mut terminal, "sh%");
        terminal.press("tty > ../tty\r");
        eventually(|| world.read("tty"), |name| name.ends_with('\n'));

        let mut shell = Self { world, terminal, original_modes: String::new() };
        shell.original_modes = shell.modes();
        shell.terminal.press("repl\r");
        shell.terminal.await_prompt();
        shell
    }

    fn modes(&self) -> String {
        let read = format!("stty -g < {}", self.world.read("tty"));
        String::from_utf8(self.world.program("sh").args(["-c", &read]).output().unwrap().stdout).unwrap()
    }

    #[track_caller]
    fn assert_restored(&mut self) {
        await_end(&mut self.terminal, "sh%");
        assert_eq!(self.modes(), self.original_modes);
        assert!(!self.terminal.marks_pastes());
    }

    fn await_key_mode(&mut self) {
        eventually(|| self.terminal.marks_pastes(), |marks_pastes| *marks_pastes);
        assert_ne!(self.modes(), self.original_modes);
    }

    fn signal_repl(&self, sent: Signal) {
        signal(&self.world.read("pid").trim().parse().unwrap(), sent);
    }
}

#[test]
fn a_signal_restores_the_modes_in_a_turn_and_at_the_prompt() {
    for (sent, is_in_turn) in [(Signal::TERM, true), (Signal::HUP, true), (Signal::TERM, false)] {
        let (world, _model) = held_turn([]);
        let mut shell = Shell::with_repl(&world);
        if is_in_turn {
            begin_turn(&world, &mut shell.terminal);
        }
        shell.await_key_mode();

        shell.signal_repl(sent);
        shell.assert_restored();
    }
}

#[test]
fn a_daemon_that_dies_in_a_turn_loses_neither_the_text_nor_the_modes() {
    let (world, _model) = held_turn([]);
    let mut shell = Shell::with_repl(&world);
    begin_turn(&world, &mut shell.terminal);
    shell.terminal.press("kept\r");
    shell.terminal.await_text("queued");

    signal(&world.daemon_pid(), Signal::KILL);
    shell.terminal.await_text("the daemon stopped");
    await_end(&mut shell.terminal, "\n> kept");

    shell.terminal.press("\x15\x04");
    shell.assert_restored();
}

#[test]
fn ctrl_z_restores_the_modes_and_fg_goes_on() {
    let (world, _model) = held_turn([]);
    let mut shell = Shell::with_repl(&world);

    shell.terminal.press("draft\x1a");
    shell.assert_restored();
    shell.terminal.press("fg\r");
    await_end(&mut shell.terminal, "\n> draft");

    shell.terminal.press("\x15");
    begin_turn(&world, &mut shell.terminal);
    shell.terminal.press("before\x1a");
    shell.assert_restored();

    shell.terminal.press("fg\r");
    shell.await_key_mode();
    shell.terminal.press(&format!(" after{ESC}"));
    shell.terminal.await_text("Cancelled.");
    await_end(&mut shell.terminal, "\n> before after");
}

#[test]
fn in_the_background_a_turn_goes_on_and_leaves_the_terminal_to_the_shell() {
    let (world, model) = held_turn([]);
    let mut shell = Shell::with_repl(&world);
    begin_turn(&world, &mut shell.terminal);
    shell.terminal.press("\x1a");
    shell.assert_restored();

    let before_background = shell.terminal.received().len();
    shell.terminal.press("bg\recho $((6*7))th\r");
    shell.terminal.await_text("42th");
    release(&world);
    shell.terminal.await_text("Done.");

    // It stops where it would prompt.
    let state = || world.program("ps").args(["-o", "stat=", "-p", world.read("pid").trim()]).output().unwrap().stdout;
    eventually(state, |state| state.trim_ascii().starts_with(b"T"));
    lacks(&shell.terminal.received()[before_background..], &["\x1b[J", "\x1b[K", "\x1b[?"]);
    assert_eq!(shell.modes(), shell.original_modes);
    assert!(!shell.terminal.marks_pastes());

    shell.terminal.press("fg\r");
    shell.terminal.await_prompt();
    shell.terminal.press("\x04");
    shell.assert_restored();
    assert_eq!(model.requests().len(), 2);
}
