//! Scripts depend on every command and flag, so a line may be added to this snapshot but never removed or changed.

use clap::{Arg, Command, CommandFactory};
use clotho_repl::Cli;

fn describe_command(command: &Command, parent: &str, lines: &mut Vec<String>) {
    let path = format!("{parent}{}", command.get_name());
    lines.push(path.clone());
    for alias in command.get_all_aliases() {
        lines.push(format!("{parent}{alias} = {path}"));
    }
    for argument in command.get_arguments() {
        lines.push(format!("{path} {}", describe_argument(argument)));
    }
    for subcommand in command.get_subcommands() {
        describe_command(subcommand, &format!("{path} "), lines);
    }
}

fn describe_argument(argument: &Arg) -> String {
    let short = argument.get_short().map(|short| format!("-{short}"));
    let long = argument.get_long().into_iter().chain(argument.get_all_aliases().unwrap_or_default());
    let mut words: Vec<_> = short.into_iter().chain(long.map(|long| format!("--{long}"))).collect();

    if argument.get_action().takes_values() {
        let choices: Vec<_> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        let value = if choices.is_empty() { "VALUE".into() } else { choices.join("|") };
        let repeats = matches!(argument.get_action(), clap::ArgAction::Append);
        words.push(format!("<{value}>{}", if repeats { "..." } else { "" }));
    }
    if argument.is_required_set() {
        words.push("(required)".into());
    }
    if argument.is_global_set() {
        words.push("(global)".into());
    }
    words.join(" ")
}

#[test]
fn every_command_and_flag_is_still_there() {
    let mut lines = Vec::new();
    describe_command(&Cli::command(), "", &mut lines);
    insta::assert_snapshot!("commands", lines.join("\n"));
}
