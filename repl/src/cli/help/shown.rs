//! The commands as help, completion and man pages show them.
//!
//! The parser accepts more: every old name, and every session option after any command.

use std::sync::LazyLock;

use clap::builder::Resettable;
use clap::{Arg, Command, CommandFactory};

use crate::cli::parse::{JSON, json_flag};
use crate::cli::{Cli, Slash};

/// Top-level commands that still work, and what they are called now.
const OLD_NAMES: [(&str, &[&str]); 10] = [
    ("profiles", &["profile", "list"]),
    ("permissions", &["permission", "list"]),
    ("registry", &["pipe"]),
    ("validate", &["bundle", "validate"]),
    ("audit", &["bundle", "audit"]),
    ("pack", &["bundle", "pack"]),
    ("push", &["bundle", "push"]),
    ("pull", &["bundle", "pull"]),
    ("serve", &["bundle", "serve"]),
    ("deploy", &["bundle", "deploy"]),
];

pub(crate) fn new_path(old_name: &str) -> Option<&'static [&'static str]> {
    OLD_NAMES.iter().find(|(name, _)| *name == old_name).map(|(_, path)| *path)
}

/// The ids of the session options that change what a command does.
fn session_options(path: &[&str]) -> Vec<&'static str> {
    const CONFIG: &[&str] = &["mcp_config"];
    const DAEMON: &[&str] = &["no_daemon"];
    const SERVERS: &[&str] = &["mcp_config", "no_mcp", "no_daemon"];
    const RULES: &[&str] = &["yolo", "allow", "deny"];
    const BUILT_INS: &[&str] = &["sandbox"];
    const MODEL: &[&str] = &["profile", "model"];
    const TURN: &[&str] = &["thinking", "max_steps"];

    let sets: &[&[&str]] = match path {
        ["agent" | "acp" | "flow" | "goal"] => &[SERVERS, MODEL, TURN, RULES, BUILT_INS],
        ["call" | "code" | "pipe"] => &[SERVERS, RULES, BUILT_INS],
        ["mcp", "serve"] => &[CONFIG, DAEMON, RULES],
        ["tools"] => &[SERVERS],
        ["prompts" | "resources"] | ["toolset", "show"] => &[CONFIG, DAEMON, &["deny"]],
        ["doctor"] => &[CONFIG, DAEMON, MODEL],
        ["permission", "list"] => &[RULES],
        ["profile", "add"] => &[&["model"]],
        ["profile", "list"] => &[&["profile"]],
        ["mcp", "connect" | "disconnect" | "files"] => &[],
        ["mcp", "enable" | "disable" | "export"] | ["toolset"] | ["toolset", "list" | "add" | "remove"] => &[CONFIG],
        ["token"] => &[CONFIG],
        ["ui"] => &[CONFIG, &["deny"], BUILT_INS],
        ["mcp", ..] | ["secret", "list" | "remove"] | ["reload"] => &[CONFIG, DAEMON],
        ["chats", ..] | ["secret", "set"] | ["usage" | "runs" | "calls" | "skills"] => &[DAEMON],
        _ => &[],
    };
    sets.concat()
}

pub(crate) fn shown_commands() -> Command {
    let root = Cli::command();
    let is_session_option = |argument: &&Arg| argument.is_global_set();
    // The option that one conflicts with may not be shown beside it.
    let for_one_command = |option: &Arg| option.clone().global(false).conflicts_with(Resettable::Reset);
    let options: Vec<_> = root.get_arguments().filter(is_session_option).map(for_one_command).collect();

    let is_shown = |command: &&Command| !command.is_hide_set() && new_path(command.get_name()).is_none();
    let commands = root.get_subcommands().filter(is_shown).map(|command| shown(command, &[], &options));
    let arguments = root.get_arguments().map(|argument| argument.clone().global(false));
    outline(&root).version(clotho_shared::VERSION).args(arguments).subcommands(commands)
}

/// Kept, since Tab needs it each time.
pub(crate) fn shown_slash_commands() -> &'static Command {
    static SHOWN: LazyLock<Command> = LazyLock::new(|| {
        let root = Slash::command();
        let is_shown = |name| Slash::works_in_repl(name) && new_path(name).is_none();
        let commands = root.get_subcommands().filter(|command| is_shown(command.get_name()));
        outline(&root).multicall(true).subcommands(commands.map(|command| shown(command, &[], &[])))
    });
    &SHOWN
}

/// clap cannot remove a subcommand or an argument, so this copies those that are shown.
fn shown(command: &Command, parent: &[&str], all_session_options: &[Arg]) -> Command {
    let path = [parent, &[command.get_name()]].concat();
    let is_own = |id: &str| command.get_arguments().any(|own| own.get_id() == id);
    let wanted = session_options(&path);
    let is_added = |option: &&Arg| wanted.contains(&option.get_id().as_str()) && !is_own(option.get_id().as_str());

    let subcommands = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    outline(command)
        .args(command.get_arguments().cloned())
        .args((!is_own(JSON)).then(json_flag))
        .args(all_session_options.iter().filter(is_added).cloned())
        .subcommands(subcommands.map(|subcommand| shown(subcommand, &path, all_session_options)))
}

fn outline(command: &Command) -> Command {
    Command::new(&*command.get_name().to_owned().leak())
        .about(command.get_about().cloned().unwrap_or_default())
        .groups(command.get_groups().cloned())
        .subcommand_required(command.is_subcommand_required_set())
        .disable_help_subcommand(true)
}
