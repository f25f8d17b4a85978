//! The keyboard during a turn. Esc interrupts, and other keys go to the typeahead, or to a question while one is shown.

use std::io::{Write, stderr};
use std::time::{Duration, Instant};

use clotho_shared::text::printable;
use console::{Term, measure_text_width};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::keyboard::Keyboard;
use super::keys::Key;
use super::typeahead::TypedLine;
use super::{Input, modes};

/// A question waits for a pause this long, or the end of a sentence could be taken for the answer.
const TYPING_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Listening {
    keyboard: Keyboard,
    escape: CancellationToken,
    last_typed: Option<Instant>,
}

pub(crate) enum Typing {
    Changed,
    /// Ctrl-Z. The caller clears the screen's live lines, and calls [`Input::suspend`].
    Suspend,
}

impl Input {
    /// Takes the keyboard, until [`Self::stop_listening`].
    pub(crate) fn listen(&mut self) {
        // From its first listener on, Ctrl-C no longer ends the process, which would leave the modes changed.
        _ = signal(SignalKind::interrupt());
        self.listening =
            Some(Listening { keyboard: Keyboard::open(), escape: CancellationToken::new(), last_typed: None });
    }

    pub(crate) async fn stop_listening(&mut self) {
        self.take_ready_keys();
        // The line editor would take the rest of a paste for keys.
        while self.listening.as_ref().is_some_and(|listening| listening.keyboard.is_mid_key()) {
            tokio::time::sleep(Duration::from_millis(5)).await;
            self.take_ready_keys();
        }

        // An Esc that came too late for the turn still holds back what is queued.
        if self.listening.take().is_some_and(|listening| listening.escape.is_cancelled()) {
            self.typeahead.unqueue();
        }
    }

    pub(crate) fn is_listening(&self) -> bool {
        self.listening.is_some()
    }

    /// Returns at Ctrl-C, or at Esc while the keyboard is listened to.
    pub(crate) fn interruption(&self) -> impl Future<Output = ()> + use<> {
        let escape = self.listening.as_ref().map(|listening| listening.escape.clone()).unwrap_or_default();
        async move {
            escape.run_until_cancelled(tokio::signal::ctrl_c()).await;
        }
    }

    /// Waits for keys, and adds them to the typeahead. Never returns unless it is listening. Cancel safe.
    pub(crate) async fn read_ahead(&mut self) -> Typing {
        let Some(listening) = &mut self.listening else { return std::future::pending().await };
        let Some(key) = listening.keyboard.key().await else { return std::future::pending().await };
        if self.type_ahead(key) || self.take_ready_keys() { Typing::Suspend } else { Typing::Changed }
    }

    /// How much longer a question should wait for the user to stop typing.
    pub(crate) fn time_until_pause(&mut self) -> Option<Duration> {
        self.take_ready_keys();
        let listening = self.listening.as_ref()?;
        if listening.keyboard.is_mid_key() {
            return Some(TYPING_PAUSE);
        }
        TYPING_PAUSE.checked_sub(listening.last_typed?.elapsed())
    }

    pub(crate) fn suspend(&mut self) {
        if let Some(listening) = &mut self.listening {
            listening.keyboard.suspend();
        }
    }

    /// Shows a question and reads its answer. Returns `None` at Ctrl-D, and never after Esc.
    pub(super) async fn ask_by_keys(&mut self, question: &str) -> Option<String> {
        modes::wait_for_foreground();
        self.take_ready_keys();

        let mut echo = Echo::new(question);
        let mut answer = TypedLine::default();
        loop {
            let listening = self.listening.as_mut()?;
            match listening.keyboard.key().await? {
                // It finishes the line that was being typed before the question came.
                Key::Enter if answer.text.is_empty() && !self.typeahead.draft.is_blank() => {
                    self.typeahead.press(Key::Enter);
                    echo.replace_with("(What you typed before the question is kept for after the turn.)");
                    drop(echo);
                    echo = Echo::new(question);
                }
                // After a pause, the `a` of "use plan a" would mean always.
                Key::Enter if !self.typeahead.draft.is_blank() && listening.last_typed.take().is_some() => {
                    echo.replace_with("(You were typing a message. If this is your answer, press Enter again.)");
                    drop(echo);
                    echo = Echo::new(&format!("{question}{}", flattened(&answer.text)));
                }
                Key::Enter => return Some(answer.text),
                Key::EndOfInput if answer.text.is_empty() => return None,
                Key::Escape => {
                    listening.escape.cancel();
                    return std::future::pending().await;
                }
                Key::Suspend => {
                    drop(echo);
                    listening.keyboard.suspend();
                    modes::wait_for_foreground();
                    echo = Echo::new(&format!("{question}{}", flattened(&answer.text)));
                }
                key => {
                    let before = answer.text.len();
                    answer.edit(key);
                    match answer.text.get(before..) {
                        Some(added) => echo.append(&flattened(added)),
                        None => echo.replace_with(&format!("{question}{}", flattened(&answer.text))),
                    }
                }
            }
        }
    }

    /// Returns whether Ctrl-Z was among them.
    fn take_ready_keys(&mut self) -> bool {
        let mut wants_suspend = false;
        while let Some(key) = self.listening.as_mut().and_then(|listening| listening.keyboard.ready_key()) {
            wants_suspend |= self.type_ahead(key);
        }
        wants_suspend
    }

    /// Returns whether it is Ctrl-Z.
    fn type_ahead(&mut self, key: Key) -> bool {
        let Some(listening) = &mut self.listening else { return false };
        match key {
            Key::Suspend => return true,
            Key::Escape => listening.escape.cancel(),
            key => {
                self.typeahead.press(key);
                listening.last_typed = Some(Instant::now());
            }
        }
        false
    }
}

fn flattened(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

/// The line with a question and its answer so far. However the question ends, the line is ended.
struct Echo {
    width: usize,
}

impl Echo {
    fn new(text: &str) -> Self {
        let mut echo = Self { width: 0 };
        echo.append(text);
        echo
    }

    fn append(&mut self, text: &str) {
        self.width += measure_text_width(text);
        _ = write!(stderr(), "{text}");
    }

    fn replace_with(&mut self, text: &str) {
        let term = Term::stderr();
        let rows_above = std::mem::take(&mut self.width).saturating_sub(1) / usize::from(term.size().1.max(1));
        _ = term.move_cursor_up(rows_above);
        _ = term.clear_to_end_of_screen();
        self.append(text);
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        _ = writeln!(stderr());
    }
}
