//! The line editor. rustyline blocks, so it runs on a thread of its own.

use std::sync::{Arc, Mutex, mpsc};

use anyhow::{Context, Result};
use clotho_shared::text::printable;
use clotho_shared::variables::is_credential_name;
use clotho_shared::{Home, files};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Cmd, CompletionType, Config, Editor, ExternalPrinter, KeyCode, KeyEvent, Modifiers};
use tokio_util::task::AbortOnDropHandle;

use super::completion::{Completions, EditorHelper};
use crate::link::Link;
use crate::terminal;

pub(super) struct LineEditor {
    prompts: mpsc::Sender<()>,
    lines: tokio::sync::mpsc::Receiver<rustyline::Result<String>>,
    /// A dumb terminal has none.
    printer: Option<Box<dyn ExternalPrinter>>,
    completions: Arc<Mutex<Completions>>,
    refresh_task: Option<AbortOnDropHandle<()>>,
}

impl LineEditor {
    pub(super) fn start(home: &Home) -> Result<Self> {
        let config =
            Config::builder().max_history_size(5000)?.history_ignore_space(true).completion_type(CompletionType::List);
        let mut editor = Editor::<EditorHelper, FileHistory>::with_config(config.build())?;
        let completions = Arc::default();
        editor.set_helper(Some(EditorHelper(Arc::clone(&completions))));
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        let history = home.history();
        files::create_private_folder(home.path())?;
        _ = editor.load_history(&history);
        let printer =
            editor.create_external_printer().ok().map(|printer| Box::new(printer) as Box<dyn ExternalPrinter>);

        let (prompts, prompt_receiver) = mpsc::channel();
        let (line_sender, lines) = tokio::sync::mpsc::channel(1);
        std::thread::spawn(move || {
            for () in prompt_receiver {
                let line = editor.readline("> ");
                if let Ok(line) = &line
                    && !may_hold_secret(line)
                    && editor.add_history_entry(line).is_ok()
                {
                    _ = editor.append_history(&history);
                }
                _ = line_sender.blocking_send(line);
            }
        });
        Ok(Self { prompts, lines, printer, completions, refresh_task: None })
    }

    pub(super) fn prompt(&self) {
        _ = self.prompts.send(());
    }

    /// Returns the line that was prompted for, or `None` after Ctrl-D.
    pub(super) async fn line(&mut self) -> Result<Option<String>> {
        match self.lines.recv().await.context("the line editor has stopped")? {
            Ok(line) => Ok(Some(line.replace("\\\n", "\n"))),
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            Err(error) => Err(error).context("cannot read from the terminal"),
        }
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

fn may_hold_secret(line: &str) -> bool {
    let command = line.trim_start_matches("clotho ").trim_start_matches('/');
    let has_value = command.contains(['=', '\'', '"', '@']) || command.split(' ').any(is_credential_name);
    command.starts_with("secret set") || (command.starts_with("mcp add") && has_value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_may_hold_a_secret_stay_out_of_the_history() {
        let private =
            ["/secret set A b", "clotho secret set A b", "/mcp add a -- x --token b", "/mcp add a -e K=v -- x"];
        assert!(private.into_iter().all(may_hold_secret));
        assert!(!["/mcp add a https://h/mcp", "what is a token?"].into_iter().any(may_hold_secret));
    }
}
