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
use crate::cli::{Command, Slash, TurnArgs, with_remedy};
use crate::commands::{self, chats, interruptible};
use crate::{Exit, report, terminal};

enum Next {
    GoOn,
    Leave,
}

pub(crate) async fn run(app: &mut App, args: &TurnArgs) -> Result<()> {
    (app.is_repl, app.screen.shows_events) = (true, true);
    let is_interactive = std::io::stdin().is_terminal();
    commands::trust::offer(app).await?;
    greet(app, is_interactive).await?;
    if let Some(id) = &args.chat {
        chat::resume(app, id).await?;
    }
    let mut editor = is_interactive.then(|| LineEditor::start(&app.home)).transpose()?;
    let (mut first, mut ending) = (Some(args.prompt.join(" ")), Ok(()));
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
        let Some(line) = line else { return ending };
        match handle(app, line.trim(), args).await {
            Ok(Next::GoOn) => {}
            Ok(Next::Leave) => return Ok(()),
            Err(error) if report(&error) == Exit::INTERRUPTED.0 && !is_interactive => return Err(error),
            Err(_) if is_from_arguments && !is_interactive => ending = Err(Exit::FAILED.into()),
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

/// While the person types, news is printed above the prompt and completion is kept up to date.
async fn read_interactively(app: &mut App, editor: &mut LineEditor) -> Result<Option<String>> {
    editor.prompt();
    editor.learn_from(app.link.as_ref());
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
                    editor.learn_from(app.link.as_ref());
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
    // Messages spell commands for a shell, and people paste them here.
    let pasted = line.strip_prefix("clotho ").filter(|rest| {
        rest.split_whitespace().next().is_some_and(|name| Slash::described().find_subcommand(name).is_some())
    });
    // `/etc/hosts is odd` and `/server:prompt` are not commands.
    let command =
        line.strip_prefix('/').filter(|rest| !rest.split_whitespace().next().unwrap_or_default().contains(['/', ':']));
    let leaving = Some(line).filter(|line| matches!(*line, "exit" | "quit"));
    let Some(command) = command.or(pasted).or(leaving) else {
        return if line.is_empty() { Ok(()) } else { chat::take_turn(app, &[line], args.timeout).await }
            .map(|()| Next::GoOn);
    };
    match parse(command)? {
        None => Ok(()),
        Some(Slash::Command(Command::Exit)) => return Ok(Next::Leave),
        Some(Slash::Command(command)) => commands::run(app, command).await,
        Some(Slash::Chat { which }) => interruptible(app, async |app| chats::switch(app, which.as_deref()).await).await,
        Some(Slash::Context(format)) => interruptible(app, async |app| chats::context(app, format).await).await,
        Some(Slash::Compact) => interruptible(app, chats::compact).await,
    }
    .map(|()| Next::GoOn)
}

/// `None` if clap has said all there is to say, as with `--help`.
fn parse(command: &str) -> Result<Option<Slash>> {
    let Some(mut words) = split(command) else { bail_usage!("a quote is not closed") };
    let name = words.first().map_or("help".into(), |name| name.to_lowercase());
    let known = Slash::described();
    if known.find_subcommand(&name).is_none() {
        let hint = did_you_mean(
            &name,
            known.get_subcommands().filter(|command| !command.is_hide_set()).map(clap::Command::get_name),
        );
        bail_usage!("there is no command /{name}{hint}; /help lists them");
    }
    words.splice(..words.len().min(1), [name]).for_each(drop);
    Ok(Slash::try_parse_from(words).map_err(with_remedy).inspect_err(|error| _ = error.print()).ok())
}

/// Splits as a shell would, except that a JSON object needs no quotes round it.
fn split(command: &str) -> Option<Vec<String>> {
    // A pipeline has quotes of its own, so it is taken as it is typed, unless it is wrapped for a shell.
    if let Some(rest) = command.strip_prefix("pipe ").map(str::trim) {
        let script = rest.trim_start_matches("--json ").trim_end_matches(" --json").trim();
        if !script.starts_with(['"', '\'', '-']) {
            return Some(
                ["pipe", script].into_iter().chain((script != rest).then_some("--json")).map(Into::into).collect(),
            );
        }
    }
    let before_json =
        command.find(" {").and_then(|start| Some((shlex::split(&command[..start])?, command[start..].trim())));
    let Some((mut words, rest)) = before_json else { return shlex::split(command) };
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    let (json, after) =
        rest.split_at(if matches!(values.next(), Some(Ok(_))) { values.byte_offset() } else { rest.len() });
    words.push(json.into());
    words.extend(shlex::split(after)?);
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
