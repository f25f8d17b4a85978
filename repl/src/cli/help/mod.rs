//! Help, for a shell and for the REPL.

mod examples;
mod groups;
mod shown;

use std::ffi::OsString;

use anyhow::Result;
use clap::Command;
use clotho_shared::bail_usage;
use clotho_shared::text::did_you_mean;
pub(crate) use examples::examples_of;
use groups::Group;
pub(super) use shown::new_path;
pub(crate) use shown::{shown_commands, shown_slash_commands};

use super::Slash;
use super::parse::command_path;
use crate::terminal;
use crate::terminal::line::{Line, PLAIN, hanging};

const USAGE: &str = "Usage: clotho [OPTIONS] [COMMAND | PROMPT]";
const MORE_HELP: &str = "`clotho help COMMAND` explains one, and `clotho help --all` lists every command\n\
                         and option. Each takes --json. Words that are no command are a prompt.";

const TYPING: [(&str, &str); 12] = [
    ("@FILE", "Attach a file, an image or a folder's listing"),
    ("@FILE:10-20", "Attach those lines; put a name with spaces in quotes"),
    ("@server:uri", "Attach a resource"),
    ("/server:prompt", "Run a prompt"),
    ("!COMMAND", "Run it in your shell; the model gets its output with your next message"),
    ("Tab", "Complete a command, a name or a path"),
    ("Alt-Enter", "Start a new line, as a \\ at the end does"),
    ("Up, Ctrl-R", "Recall or search earlier lines"),
    ("Esc, Ctrl-C", "Interrupt the turn"),
    ("Enter in a turn", "Queue the line to be sent next; Up takes it back"),
    ("Ctrl-Z", "Suspend"),
    ("Ctrl-D", "Exit, as Ctrl-C twice does"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Shell,
    Repl,
}

impl Place {
    /// What is typed before a command's name.
    pub(crate) fn prefix(self) -> &'static str {
        if self == Self::Repl { "/" } else { "clotho " }
    }
}

pub(crate) struct Help {
    place: Place,
    root: Command,
}

impl Help {
    pub(crate) fn new(place: Place) -> Self {
        let mut root = if place == Place::Repl { shown_slash_commands().clone() } else { shown_commands() };
        root.build();
        Self { place, root }
    }

    /// The help that `-h` in this line asks for.
    pub(super) fn for_line(&self, words: &[OsString]) -> Vec<Line> {
        let path = command_path(self.place, words);
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        // A hidden command has no help of its own.
        self.for_command(&path).unwrap_or_else(|_| self.overview())
    }

    pub(crate) fn for_command(&self, typed: &[&str]) -> Result<Vec<Line>> {
        let Some(first) = typed.first() else { return Ok(self.overview()) };
        let path = new_path(first).unwrap_or(typed);

        let mut command = &self.root;
        for word in path {
            let hint = did_you_mean(word, command.get_subcommands().map(Command::get_name));
            let Some(found) = command.find_subcommand(word) else { bail_usage!("there is no command `{word}`{hint}") };
            command = found;
        }

        let text = if path == ["mcp"] {
            let commands = grouped(command, groups::MCP, |command| vec![entry("", command)]);
            render(command, "{about}\n\n{usage-heading} {usage}") + "\n" + &commands + &options_of(command)
        } else {
            command.clone().render_help().to_string()
        };
        // In the REPL the program has no name, and clap leaves a gap for it.
        let text = text.replacen("Usage:  ", "Usage: ", 1);
        Ok([wrapped(&text), self.examples(path)].concat())
    }

    /// Every command and subcommand, with what it does.
    pub(crate) fn everything(&self) -> Vec<Line> {
        let prefix = if self.place == Place::Repl { "/" } else { "" };
        let commands = grouped(&self.root, groups::TOP_LEVEL, |command| {
            let parent = format!("{prefix}{} ", command.get_name());
            let subcommands = command.get_subcommands().map(|subcommand| entry(&parent, subcommand));
            [entry(prefix, command)].into_iter().chain(subcommands).collect()
        });
        match self.place {
            Place::Shell => wrapped(&format!("{USAGE}\n\n{commands}{}", options_of(&self.root))),
            Place::Repl => wrapped(&commands),
        }
    }

    fn overview(&self) -> Vec<Line> {
        wrapped(&if self.place == Place::Repl { self.repl_overview() } else { self.shell_overview() })
    }

    /// It fits 24 rows of 80 columns.
    fn shell_overview(&self) -> String {
        let width = examples_of(&[]).iter().map(|(line, _)| line.len()).max().unwrap_or_default();
        let mut text = format!("{}\n{USAGE}\n\n", about(&self.root));
        for group in groups::TOP_LEVEL {
            let names: Vec<_> = members(&self.root, group).map(Command::get_name).collect();
            text += &format!("{}: {}\n", group.title, names.join(", "));
            for (line, purpose) in group.examples {
                text += &format!("  clotho {line:width$}  {purpose}\n");
            }
        }
        text + "\n" + MORE_HELP
    }

    fn repl_overview(&self) -> String {
        let commands = grouped(&self.root, groups::TOP_LEVEL, |command| vec![entry("/", command)]);
        let keys = TYPING.map(|(key, effect)| (key.to_owned(), effect.to_owned()));
        format!("{commands}Anything else goes to the model.\n\n{}", sections(&[("Typing", keys.into())]))
    }

    /// They are never wrapped, so that they can be copied.
    fn examples(&self, path: &[&str]) -> Vec<Line> {
        let mut examples = examples_of(path);
        let prefix = self.place.prefix();
        if self.place == Place::Repl {
            // A session option has no place after a slash.
            examples.retain(|(line, _)| {
                Slash::definition().try_get_matches_from(shlex::split(line).unwrap_or_default()).is_ok()
            });
        }

        let mut lines = if examples.is_empty() { Vec::new() } else { wrapped("\nExamples:") };
        for (line, purpose) in examples {
            lines.push(Line::new(&format!("  # {purpose}"), PLAIN.dimmed()));
            lines.push(Line::new(&format!("  {prefix}{line}"), PLAIN));
        }
        lines
    }
}

/// A name, and what it does.
type Entry = (String, String);

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

fn entry(prefix: &str, command: &Command) -> Entry {
    (format!("{prefix}{}", command.get_name()), about(command))
}

fn members<'a>(parent: &'a Command, group: &'a Group) -> impl Iterator<Item = &'a Command> {
    group.commands.iter().filter_map(|name| parent.find_subcommand(name))
}

fn grouped(parent: &Command, groups: &[Group], entries_of: impl Fn(&Command) -> Vec<Entry>) -> String {
    let section = |group: &Group| (group.title, members(parent, group).flat_map(&entries_of).collect());
    sections(&groups.iter().map(section).collect::<Vec<_>>())
}

/// Each under its title, in two columns, and with a blank line after it.
fn sections(sections: &[(&str, Vec<Entry>)]) -> String {
    let names = sections.iter().flat_map(|(_, entries)| entries).map(|(name, _)| name.len());
    let width = names.max().unwrap_or_default();

    let mut text = String::new();
    for (title, entries) in sections {
        text += &format!("{title}:\n");
        for (name, purpose) in entries {
            text += &format!("  {name:width$}  {purpose}\n");
        }
        text += "\n";
    }
    text
}

fn render(command: &Command, template: &'static str) -> String {
    command.clone().help_template(template).render_help().to_string()
}

/// The sections on a command's arguments, without the one on its subcommands.
fn options_of(command: &Command) -> String {
    render(&command.clone().mut_subcommands(|subcommand| subcommand.hide(true)), "{all-args}")
}

/// Fits text to the terminal. A description, which follows two spaces, stays in its column. Titles are bold.
fn wrapped(text: &str) -> Vec<Line> {
    let width = terminal::width().unwrap_or(80);
    let rows_of = |line: &str| {
        let line = line.trim_end();
        let title_end = line.find(':').filter(|_| !line.starts_with(' ') && !line.contains('`'));
        let is_title = |colon: &usize| line[..*colon].split(' ').count() <= 3;
        match title_end.filter(is_title).map(|colon| line.split_at(colon + 1)) {
            Some((title, rest)) => Line::new(title, PLAIN.bold()).with(rest, PLAIN).wrap(width),
            None => {
                let (name, description) = line.split_at(line.rfind("  ").map_or(0, |gap| gap + 2));
                hanging(&Line::new(name, PLAIN), &Line::new(description, PLAIN), width)
            }
        }
    };
    text.trim_end().lines().flat_map(rows_of).collect()
}
