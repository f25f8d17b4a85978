//! The REPL: it reads lines, and hands each to a command or to the model.

mod completion;
mod editor;

use std::io::IsTerminal;

use anyhow::Result;
use clap::Parser;
use clotho_shared::text::did_you_mean;
use clotho_shared::wire::{ChooseModel, ListServers, NoticeKind};
use clotho_shared::{VERSION, bail_usage};

use self::editor::LineEditor;
use crate::app::App;
use crate::chat::{self, Showing};
use crate::cli::{Command, Slash, TurnArgs, with_suggestion};
use crate::commands::{self, chats, interruptible};
use crate::{Exit, report, terminal};

enum Next {
    Continue,
    Exit,
}

pub(crate) async fn run(app: &mut App, args: &TurnArgs) -> Result<()> {
    app.is_repl = true;
    app.screen.shows_events = true;
    let is_interactive = std::io::stdin().is_terminal();

    commands::trust::offer(app).await?;
    greet(app, is_interactive).await?;
    if let Some(id) = &args.chat {
        chat::resume(app, id).await?;
    }

    let mut editor = if is_interactive { Some(LineEditor::start(&app.home)?) } else { None };
    let mut first = Some(args.prompt.join(" "));
    let mut outcome = Ok(());
    loop {
        let is_from_arguments = first.is_some();
        let line = match (first.take(), &mut editor) {
            (Some(line), _) => Some(line),
            (None, Some(editor)) => read_interactively(app, editor).await?,
            (None, None) => tokio::select! {
                line = app.input.line() => line?,
                _ = tokio::signal::ctrl_c() => return Err(Exit::INTERRUPTED.into()),
            },
        };
        let Some(line) = line else { return outcome };

        match handle(app, line.trim(), args).await {
            Ok(Next::Continue) => {}
            Ok(Next::Exit) => return Ok(()),
            Err(error) if report(&error) == Exit::INTERRUPTED.0 && !is_interactive => return Err(error),
            Err(_) if is_from_arguments && !is_interactive => outcome = Err(Exit::FAILED.into()),
            Err(_) => app.screen.showing = Showing::Everything,
        }
    }
}

async fn greet(app: &mut App, is_interactive: bool) -> Result<()> {
    let servers = app.request(ListServers { wait_seconds: 1.5, wait_for: None }).await?;
    if is_interactive {
        let model = match app.request(ChooseModel { profile: None }).await {
            Ok(chosen) => chosen.model.unwrap_or_else(|| "no model yet (/profile add sets one up)".into()),
            Err(error) => format!("no model ({error})"),
        };
        terminal::print(&format!("clotho {VERSION}, {model}. /help lists the commands."));
    }
    commands::servers::print_table(app, &servers);
    Ok(())
}

/// While the user types, notifications are printed above the prompt and completion is kept up to date.
async fn read_interactively(app: &mut App, editor: &mut LineEditor) -> Result<Option<String>> {
    editor.prompt();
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

async fn handle(app: &mut App, line: &str, args: &TurnArgs) -> Result<Next> {
    let Some(command) = command_in(line) else {
        if !line.is_empty() {
            chat::take_turn(app, &[line], args.timeout).await?;
        }
        return Ok(Next::Continue);
    };

    match parse(command)? {
        None => {}
        Some(Slash::Command(Command::Exit)) => return Ok(Next::Exit),
        Some(Slash::Command(command)) => commands::run(app, command).await?,
        Some(Slash::Chat { which }) => {
            interruptible(app, async |app| chats::switch(app, which.as_deref()).await).await?
        }
        Some(Slash::Context(format)) => interruptible(app, async |app| chats::context(app, format).await).await?,
        Some(Slash::Model { name, format }) => {
            interruptible(app, async |app| commands::model::run(app, name, format).await).await?
        }
        Some(Slash::Compact) => interruptible(app, chats::compact).await?,
    }
    Ok(Next::Continue)
}

/// Returns the command in a line without its prefix, or `None` if the line is a message for the model.
fn command_in(line: &str) -> Option<&str> {
    if let Some(rest) = line.strip_prefix('/') {
        // `/etc/hosts is odd` and `/server:prompt` are not commands.
        let name = rest.split_whitespace().next().unwrap_or_default();
        return (!name.contains(['/', ':'])).then_some(rest);
    }

    // Messages suggest commands in their shell form, and users paste them here.
    if let Some(rest) = line.strip_prefix("clotho ") {
        let name = rest.split_whitespace().next()?;
        return Slash::described().find_subcommand(name).is_some().then_some(rest);
    }

    matches!(line, "exit" | "quit").then_some(line)
}

/// Returns `None` if clap has already printed the response, as it does for `--help`.
fn parse(command: &str) -> Result<Option<Slash>> {
    let Some(words) = split(command) else { bail_usage!("a quote is not closed") };
    let mut words = words.into_iter();
    let name = words.next().map_or("help".into(), |name| name.to_lowercase());

    let known = Slash::described();
    if known.find_subcommand(&name).is_none() {
        let visible = known.get_subcommands().filter(|command| !command.is_hide_set());
        let hint = did_you_mean(&name, visible.map(clap::Command::get_name));
        bail_usage!("there is no command /{name}{hint}; /help lists them");
    }

    match Slash::try_parse_from(std::iter::once(name).chain(words)) {
        Ok(command) => Ok(Some(command)),
        Err(error) => {
            _ = with_suggestion(error).print();
            Ok(None)
        }
    }
}

/// Splits as a shell would, except that a JSON object needs no quotes around it.
fn split(command: &str) -> Option<Vec<String>> {
    if let Some(words) = split_pipeline(command) {
        return Some(words);
    }

    let Some(json_start) = command.find(" {") else { return shlex::split(command) };
    let Some(mut words) = shlex::split(&command[..json_start]) else { return shlex::split(command) };

    let rest = command[json_start..].trim();
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    let json_length = if matches!(values.next(), Some(Ok(_))) { values.byte_offset() } else { rest.len() };
    let (json, after) = rest.split_at(json_length);

    words.push(json.into());
    words.extend(shlex::split(after)?);
    Some(words)
}

/// A pipeline has quotes of its own, so it is taken as typed, unless it is quoted for a shell.
fn split_pipeline(command: &str) -> Option<Vec<String>> {
    let rest = command.strip_prefix("pipe ")?.trim();
    let script = rest.trim_start_matches("--json ").trim_end_matches(" --json").trim();
    if script.starts_with(['"', '\'', '-']) {
        return None;
    }

    let mut words = vec!["pipe".into(), script.into()];
    if script != rest {
        words.push("--json".into());
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_one_word_with_or_without_quotes() {
        assert_eq!(split(r#"call t {"a": "it's }"} --json"#).unwrap(), ["call", "t", r#"{"a": "it's }"}"#, "--json"]);
        assert_eq!(split(r#"call t '{"a": {"b": 1}}'"#).unwrap(), ["call", "t", r#"{"a": {"b": 1}}"#]);
        assert_eq!(split("call bash command='echo {a,b}'").unwrap(), ["call", "bash", "command=echo {a,b}"]);
    }
}
