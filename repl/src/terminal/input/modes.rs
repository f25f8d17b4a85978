//! The terminal's modes: changing them to read single keys, and always putting them back. They belong to the job in
//! the foreground, so nothing here changes them from the background.

use std::io::{stdin, stdout};
use std::os::fd::AsFd;
use std::sync::Mutex;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, getpgrp, kill_current_process_group};
use rustix::termios::{
    InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcdrain, tcgetattr, tcgetpgrp, tcsetattr,
};
use signal_hook::consts::{SIGHUP, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

const MARK_PASTES: &str = "\x1b[?2004h";
const STOP_MARKING_PASTES: &str = "\x1b[?2004l";
/// `_POSIX_VDISABLE`.
const NO_KEY: u8 = if cfg!(target_os = "linux") { 0 } else { 0xff };

/// Held to change the modes, so that they are not changed again once a signal has restored them.
static CHANGING: Mutex<()> = Mutex::new(());

/// Keys arrive one by one and are not echoed, until this is dropped. Ctrl-C stays a signal.
#[derive(Default)]
pub(super) struct KeyMode {
    original: Option<Termios>,
}

impl KeyMode {
    /// Returns `false` in the background. A shell resets the modes when a job stops, so call this before each read.
    pub(super) fn enter(&mut self) -> bool {
        if !is_foreground() {
            return false;
        }
        let Ok(mut modes) = tcgetattr(stdin()) else { return true };
        if self.original.is_some() && !modes.local_modes.contains(LocalModes::ICANON) {
            return true;
        }

        self.original.get_or_insert_with(|| modes.clone());
        modes.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO | LocalModes::IEXTEN);
        modes.local_modes.insert(LocalModes::NOFLSH);
        modes.input_modes.remove(InputModes::ICRNL);
        modes.special_codes[SpecialCodeIndex::VMIN] = 1;
        modes.special_codes[SpecialCodeIndex::VTIME] = 0;
        // Ctrl-Z comes as a key, so that the modes can be restored before the job stops.
        modes.special_codes[SpecialCodeIndex::VSUSP] = NO_KEY;

        let _changing = CHANGING.lock();
        set(&modes, MARK_PASTES);
        true
    }

    pub(super) fn leave(&mut self) {
        if let Some(original) = self.original.take() {
            set(&original, STOP_MARKING_PASTES);
        }
    }
}

impl Drop for KeyMode {
    fn drop(&mut self) {
        self.leave();
    }
}

/// Puts back the modes as they were when it was made, when it is dropped.
pub(crate) struct SavedModes(Option<Termios>);

impl SavedModes {
    pub(crate) fn new() -> Self {
        Self(tcgetattr(stdin()).ok())
    }
}

impl Drop for SavedModes {
    fn drop(&mut self) {
        if let Some(modes) = &self.0 {
            set(modes, "");
        }
    }
}

/// From now on, a signal that ends the process first puts back the modes as they are now.
pub(crate) fn restore_on_signals() -> Result<()> {
    wait_for_foreground();
    let original = tcgetattr(stdin())?;
    let mut signals = Signals::new([SIGHUP, SIGQUIT, SIGTERM])?;

    // On a thread of its own, since the main one may be stuck in a write.
    std::thread::spawn(move || {
        for signal in &mut signals {
            let _changing = CHANGING.lock();
            set(&original, STOP_MARKING_PASTES);
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(())
}

/// Stops this job as Ctrl-Z does, and returns when it goes on. Only the main thread is sure to stop at once.
pub(crate) fn suspend() {
    _ = kill_current_process_group(Signal::TSTP);
}

/// A job in the background stops here, until `fg`.
pub(crate) fn wait_for_foreground() {
    if !is_foreground() {
        _ = tcdrain(stdin());
    }
}

pub(super) fn is_foreground() -> bool {
    is_foreground_on(stdin())
}

/// A terminal that is not ours has no jobs.
pub(crate) fn is_foreground_on(terminal: impl AsFd) -> bool {
    tcgetpgrp(terminal).ok().is_none_or(|group| group == getpgrp())
}

fn set(modes: &Termios, sequence: &str) {
    if !is_foreground() {
        return;
    }
    _ = tcsetattr(stdin(), OptionalActions::Now, modes);

    // Output may be held up, as by Ctrl-S, and with it the lock on stdout.
    let limit = Timespec { tv_sec: 1, tv_nsec: 0 };
    let can_write = poll(&mut [PollFd::new(&stdout(), PollFlags::OUT)], Some(&limit)).is_ok_and(|ready| ready > 0);
    if can_write && rustix::termios::isatty(stdout()) {
        _ = rustix::io::write(stdout(), sequence.as_bytes());
    }
}
