//! The line editor. rustyline blocks, so it runs on a thread of its own.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clotho_shared::text::printable;
use clotho_shared::variables::is_credential_name;
use clotho_shared::{Home, files};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{
    Cmd, CompletionType, ConditionalEventHandler, Config, Editor, Event, EventContext, EventHandler, ExternalPrinter,
    KeyCode, KeyEvent, Modifiers, RepeatCount,
};
use tokio_util::task::AbortOnDropHandle;

use super::completion::{Completions, EditorHelper};
use crate::link::Link;
use crate::terminal::{self, Pasted, TypedLine, modes};

const PROMPT: &str = "> ";
/// Without a limit, an Esc that comes just after the turn has ended would take the next key for Alt and that key.
const ESC_TIMEOUT_MS: u16 = 100;
const SECOND_CTRL_C: Duration = Duration::from_secs(5);

enum Request {
    /// Read a line that starts as this one.
    Read(TypedLine),
    /// Add a line to the history.
    Remember(TypedLine),
}

enum Outcome {
    Entered(TypedLine),
    /// Ctrl-Z, with the line so far.
    Suspended(TypedLine),
    /// Ctrl-C.
    Discarded(TypedLine),
}

pub(super) struct LineEditor {
    requests: mpsc::Sender<Request>,
    outcomes: tokio::sync::mpsc::Receiver<rustyline::Result<Outcome>>,
    /// A dumb terminal has none.
    printer: Option<Box<dyn ExternalPrinter>>,
    completions: Arc<Mutex<Completions>>,
    refresh_task: Option<AbortOnDropHandle<()>>,
    /// When Ctrl-C was last pressed at an empty prompt.
    asked_to_exit: Option<Instant>,
}

impl LineEditor {
    pub(super) fn start(home: &Home) -> Result<Self> {
        let config =
            Config::builder().max_history_size(5000)?.history_ignore_space(true).completion_type(CompletionType::List);
        let config = config.keyseq_timeout(Some(ESC_TIMEOUT_MS));
        let mut editor = Editor::<EditorHelper, FileHistory>::with_config(config.build())?;
        let completions = Arc::default();
        editor.set_helper(Some(EditorHelper(Arc::clone(&completions))));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        let keys = KeyWatcher::default();
        editor.bind_sequence(Event::Any, EventHandler::Conditional(Box::new(keys.clone())));
        let history = home.history();
        files::create_private_folder(home.path())?;
        _ = editor.load_history(&history);
        let printer =
            editor.create_external_printer().ok().map(|printer| Box::new(printer) as Box<dyn ExternalPrinter>);

        let (requests, request_receiver) = mpsc::channel();
        let (outcome_sender, outcomes) = tokio::sync::mpsc::channel(1);
        std::thread::spawn(move || {
            for request in request_receiver {
                match request {
                    Request::Remember(line) => remember(&mut editor, &line, &history),
                    Request::Read(start) => {
                        let outcome = keys.read_line(&mut editor, start);
                        if let Ok(Outcome::Entered(line)) = &outcome {
                            remember(&mut editor, line, &history);
                        }
                        _ = outcome_sender.blocking_send(outcome);
                    }
                }
            }
        });
        Ok(Self { requests, outcomes, printer, completions, refresh_task: None, asked_to_exit: None })
    }

    /// Whether the terminal can do more than read whole lines.
    pub(super) fn can_edit(&self) -> bool {
        self.printer.is_some() && terminal::has_user()
    }

    pub(super) fn prompt(&self, start: TypedLine) {
        // The editor would take the modes that the shell has set for those to go back to.
        modes::wait_for_foreground();
        _ = self.requests.send(Request::Read(start));
    }

    /// Returns the line that was prompted for, or `None` after Ctrl-D or a second Ctrl-C.
    pub(super) async fn line(&mut self) -> Result<Option<TypedLine>> {
        loop {
            match self.outcomes.recv().await.context("the line editor has stopped")? {
                Ok(Outcome::Entered(line)) => {
                    self.asked_to_exit = None;
                    return Ok(Some(TypedLine { text: line.text.replace("\\\n", "\n"), ..line }));
                }
                Ok(Outcome::Discarded(line)) if line.text.is_empty() => {
                    if self.asked_to_exit.replace(Instant::now()).is_some_and(|last| last.elapsed() < SECOND_CTRL_C) {
                        return Ok(None);
                    }
                    terminal::note("Press Ctrl-C again to exit.");
                    self.prompt(line);
                }
                Ok(Outcome::Suspended(line)) => {
                    modes::suspend();
                    self.prompt(line);
                }
                Ok(Outcome::Discarded(_)) | Err(ReadlineError::Interrupted) => return Ok(Some(TypedLine::default())),
                Err(ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(error).context("cannot read from the terminal"),
            }
        }
    }

    /// Shows and remembers a line that was typed during a turn, as if it had been entered now.
    pub(super) fn enter(&self, line: &TypedLine) {
        terminal::write(format_args!("{PROMPT}{}\n", printable(&line.text)));
        _ = self.requests.send(Request::Remember(line.clone()));
    }

    pub(super) fn print_above(&mut self, text: &str) {
        match &mut self.printer {
            Some(printer) => _ = printer.print(printable(text) + "\n"),
            None => terminal::note(text),
        }
    }

    /// Brings completion up to date in the background.
    pub(super) fn refresh_completions(&mut self, link: Option<&Link>) {
        self.refresh_task =
            link.map(|link| AbortOnDropHandle::new(tokio::spawn(Completions::refresh(link, self.completions.clone()))));
    }
}

/// Notes what rustyline does not report.
#[derive(Clone, Default)]
struct KeyWatcher(Arc<Mutex<KeysSeen>>);

#[derive(Default)]
struct KeysSeen {
    pasted: Pasted,
    /// How the line ended, if not by Enter or Ctrl-D.
    outcome: Option<Outcome>,
}

impl KeyWatcher {
    fn read_line(
        &self,
        editor: &mut Editor<EditorHelper, FileHistory>,
        start: TypedLine,
    ) -> rustyline::Result<Outcome> {
        self.replace(KeysSeen { pasted: start.pasted, outcome: None });
        let entered = editor.readline_with_initial(PROMPT, (&start.text, ""));

        let KeysSeen { pasted, outcome } = self.replace(KeysSeen::default());
        match (entered, outcome) {
            (Err(ReadlineError::Interrupted), Some(outcome)) => Ok(outcome),
            (entered, _) => Ok(Outcome::Entered(TypedLine { text: entered?, pasted })),
        }
    }

    fn replace(&self, seen: KeysSeen) -> KeysSeen {
        self.0.lock().map(|mut old| std::mem::replace(&mut *old, seen)).unwrap_or_default()
    }
}

impl ConditionalEventHandler for KeyWatcher {
    fn handle(&self, event: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let mut seen = self.0.lock().ok()?;
        let key = *event.get(0)?;
        let pasted = seen.pasted;
        let line = || TypedLine { text: context.line().into(), pasted };
        // rustyline would stop the job from this thread, which can take the terminal again before the job has stopped.
        if key == KeyEvent::ctrl('Z') {
            seen.outcome = Some(Outcome::Suspended(line()));
            return Some(Cmd::Interrupt);
        }
        if key == KeyEvent::ctrl('C') {
            seen.outcome = Some(Outcome::Discarded(line()));
            return Some(Cmd::Interrupt);
        }

        if context.line().is_empty() {
            seen.pasted = Pasted::Nothing;
        }
        if key.0 == KeyCode::BracketedPasteStart {
            seen.pasted.add_at(context.pos());
        }
        None
    }
}

fn remember(editor: &mut Editor<EditorHelper, FileHistory>, line: &TypedLine, file: &Path) {
    // Once recalled, it would pass for a command that was typed.
    let is_pasted_command = line.pasted == Pasted::Start && line.text.starts_with('!');
    if !is_pasted_command && !may_hold_secret(&line.text) && editor.add_history_entry(&line.text).is_ok() {
        _ = editor.append_history(file);
    }
}

fn may_hold_secret(line: &str) -> bool {
    let command = line.trim_start_matches(['!', ' ']).trim_start_matches("clotho ").trim_start_matches('/');
    let command = command.to_lowercase();
    let words: Vec<_> = command.split_whitespace().filter(|word| *word != "--json").collect();
    match words[..] {
        ["secret", "set", ..] => true,
        ["mcp", "add" | "add-json", ..] => {
            command.contains(['=', '\'', '"', '@']) || words.iter().any(|word| is_credential_name(word))
        }
        ["mcp", "install" | "update", ..] => command.contains('='),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_may_hold_a_secret_stay_out_of_the_history() {
        let private = [
            "/secret set A b",
            "/Secret  set A b",
            "clotho --json secret set A b",
            "/mcp add a -- x --token b",
            "/mcp add a -e K=v -- x",
            r#"/mcp add-json a {"url": "x"}"#,
            "/mcp install a/b --set KEY=v",
            "/mcp update a --set KEY=v",
        ];
        assert!(private.into_iter().all(may_hold_secret));
        assert!(!["/mcp add a https://h/mcp", "/mcp install a/b", "what is a token?"].into_iter().any(may_hold_secret));
    }
}
