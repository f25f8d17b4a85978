//! The REPL: it reads lines, and hands each to a command or to the model.

mod completion;
mod editor;
mod greeting;
mod paths;
mod slash;
mod user_command;

use std::io::IsTerminal;

use anyhow::Result;
use clotho_shared::json_output;
use clotho_shared::wire::{NoticeKind, Origin};

use self::editor::LineEditor;
use self::greeting::StartingServers;
use crate::app::App;
use crate::chat::{self, Showing};
use crate::cli::{Command, Slash, TurnArgs};
use crate::commands::{self, chats, interruptible};
use crate::terminal::{Pasted, TypedLine, modes};
use crate::{Exit, conclude, terminal};

enum Next {
    Continue,
    Exit,
}

struct Repl<'a> {
    app: &'a mut App,
    args: &'a TurnArgs,
    /// `None` when stdin is not a terminal.
    editor: Option<LineEditor>,
    starting: StartingServers,
}

pub(crate) async fn run(app: &mut App, args: &TurnArgs) -> Result<()> {
    app.is_repl = true;
    app.screen.shows_events = true;
    let is_interactive = std::io::stdin().is_terminal();
    if is_interactive {
        modes::restore_on_signals()?;
    }

    commands::mcp::import::first_run::offer(app).await?;
    commands::trust::offer(app).await?;
    let servers = greeting::greet(app, is_interactive).await?;
    if let Some(id) = chat::chat_to_resume(app, args).await? {
        chat::resume_found(app, &id).await?;
    }

    let editor = if is_interactive { Some(LineEditor::start(&app.home)?) } else { None };
    let starting = if is_interactive { StartingServers::watch(app, servers) } else { StartingServers::default() };
    // With `--json`, each line has an outcome of its own, and the greeting is part of none.
    terminal::show_held_text();
    json_output::end();
    Repl { app, args, editor, starting }.run().await?;

    if is_interactive && let Some(id) = chat::saved_id(app).await {
        terminal::note(&format!("To resume: `clotho --chat {id}`\nThis folder's latest: `clotho -c`"));
    }
    Ok(())
}

impl Repl<'_> {
    async fn run(mut self) -> Result<()> {
        let is_interactive = self.editor.is_some();
        let mut first = Some(TypedLine::new(self.args.prompt.join(" ")));
        let mut outcome = Ok(());
        loop {
            let is_from_arguments = first.is_some();
            let line = match first.take() {
                Some(line) => Some(line),
                None => self.next_line().await?,
            };
            let Some(line) = line else { return outcome };

            let handled = self.handle(&line, is_interactive && !is_from_arguments).await;
            self.app.screen.set_typed("");
            self.app.input.stop_listening().await;
            let exit_code = conclude(handled.as_ref().err());
            if let Ok(Next::Exit) = handled {
                return Ok(());
            }
            if exit_code == Exit::DONE.0 {
                continue;
            }

            self.app.input.typeahead.unqueue();
            self.app.screen.showing = Showing::Everything;
            if !is_interactive && exit_code == Exit::INTERRUPTED.0 {
                return Err(Exit::INTERRUPTED.into());
            }
            if !is_interactive && is_from_arguments {
                outcome = Err(Exit::FAILED.into());
            }
        }
    }

    /// Returns `None` at the end of the input.
    async fn next_line(&mut self) -> Result<Option<TypedLine>> {
        let Some(editor) = &mut self.editor else {
            return tokio::select! {
                text = self.app.input.line() => Ok(text?.map(TypedLine::new)),
                _ = tokio::signal::ctrl_c() => Err(Exit::INTERRUPTED.into()),
            };
        };

        if let Some(line) = self.app.input.typeahead.take_queued() {
            editor.enter(&line);
            return Ok(Some(line));
        }
        editor.prompt(self.app.input.typeahead.take_draft());
        read_interactively(self.app, editor, &mut self.starting).await
    }

    /// Only a line from the keyboard can be a `!command`.
    async fn handle(&mut self, line: &TypedLine, is_from_keyboard: bool) -> Result<Next> {
        let text = line.text.trim();
        if text.is_empty() {
            return Ok(Next::Continue);
        }
        // From here on, whatever needs a server waits for it and reports on it.
        self.starting = StartingServers::default();
        if self.args.reporting.json {
            json_output::begin();
        }

        if let Some(command) = slash::command_in(text)
            && !commands::skills::is_invocation(self.app, text).await?
        {
            return self.run_command(slash::parse(command)?).await;
        }

        self.listen();
        if let Some(command) = line.text.strip_prefix('!') {
            if !is_from_keyboard {
                terminal::note("A line that starts with ! is run only when it is typed; this one goes to the model.");
            } else if user_command::is_meant(self.app, line).await? {
                return user_command::run(self.app, command.trim()).await.map(|()| Next::Continue);
            }
        }

        let origin = match self.editor {
            None => Origin::Script,
            Some(_) if is_from_keyboard && line.pasted == Pasted::Nothing => Origin::Typed,
            Some(_) => Origin::Pasted,
        };
        chat::take_turn_as_asked(self.app, &[text], origin, self.args).await?;
        Ok(Next::Continue)
    }

    async fn run_command(&mut self, command: Slash) -> Result<Next> {
        if slash::runs_like_a_turn(&command) {
            self.listen();
        }

        let app = &mut *self.app;
        match command {
            Slash::Command(Command::Exit) => return Ok(Next::Exit),
            Slash::Command(command) => commands::run(app, command).await?,
            Slash::Chat { which } => interruptible(app, async |app| switch_chat(app, which.as_deref()).await).await?,
            Slash::Clear => interruptible(app, async |app| switch_chat(app, Some("new")).await).await?,
            Slash::Context(format) => interruptible(app, async |app| chats::context(app, format).await).await?,
            Slash::Model { name, format } => {
                interruptible(app, async |app| commands::model::run(app, name, format).await).await?
            }
            Slash::Compact => interruptible(app, chats::compact).await?,
            Slash::Undo => commands::undo::run(app).await?,
            Slash::Ps(format) => commands::background::list(app, None, format).await?,
            Slash::Kill { id } => commands::background::list(app, Some(id), Default::default()).await?,
        }
        Ok(Next::Continue)
    }

    fn listen(&mut self) {
        if self.editor.as_ref().is_some_and(LineEditor::can_edit) {
            self.app.input.listen();
            chat::typing::show(&self.app.input, &mut self.app.screen);
        }
    }
}

async fn switch_chat(app: &mut App, which: Option<&str>) -> Result<()> {
    let left = chat::saved_id(app).await;
    chats::switch(app, which).await?;
    if which.is_some() {
        app.unsent.clear();
    }
    if let Some(id) = left.filter(|id| app.chat.as_ref() != Some(id)) {
        app.link().await?.close_chat(&id).await;
        terminal::note(&format!("`/chat {id}` goes back to the one before."));
    }
    Ok(())
}

/// While the user types, notifications are printed above the prompt and completion is kept up to date.
async fn read_interactively(
    app: &mut App,
    editor: &mut LineEditor,
    starting: &mut StartingServers,
) -> Result<Option<TypedLine>> {
    editor.refresh_completions(app.link.as_ref());
    loop {
        let incoming = async {
            match &app.link {
                Some(link) => link.next_incoming().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            line = editor.line() => return line,
            report = starting.next_report(app) => {
                editor.print_above(&report);
                editor.refresh_completions(app.link.as_ref());
            }
            incoming = incoming => match incoming.map(|incoming| chat::notice_in(&incoming)) {
                Some(Some(notice)) if notice.kind == NoticeKind::Event => {
                    editor.print_above(&notice.text);
                    editor.refresh_completions(app.link.as_ref());
                }
                Some(_) => {}
                None => {
                    app.link = None;
                    editor.print_above("The daemon has stopped. Your next line starts it again, and the chat continues.");
                }
            },
        }
    }
}
