//! The only place that joins the crates: each command goes to its owner.

use std::process::ExitCode;

use clotho_gateway::commands as gateway;
use clotho_repl::{Cli, Command, McpCommand};
use clotho_shared::DaemonOptions;

fn main() -> ExitCode {
    // These start without defining every command. That would add to the memory of the daemon and its reaper, and would
    // slow the start of each sandboxed server and each script.
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match words.split_first().and_then(|(name, arguments)| Some((name.to_str()?, arguments))) {
        Some(("daemon", arguments)) if let Some(options) = DaemonOptions::from_words(arguments) => {
            gateway::run_daemon(&options)
        }
        Some(("reap", [])) => {
            gateway::reap();
            Ok(())
        }
        Some((gateway::RUN_CODE, [])) => gateway::run_code(),
        Some((gateway::LAUNCH_SERVER, [])) => gateway::launch_server(),
        Some((gateway::GUARD_CONTAINER, arguments)) => gateway::guard_container(arguments),
        Some((gateway::RUN_EMBEDDINGS, arguments)) => gateway::run_embeddings(arguments),
        _ => Cli::from_arguments().and_then(run),
    };
    clotho_repl::exit_code(outcome)
}

fn run(cli: Cli) -> anyhow::Result<()> {
    match &cli.command {
        Some(Command::Daemon(options)) => gateway::run_daemon(options),
        Some(Command::Mcp { command: Some(McpCommand::Files { folder }), .. }) => gateway::serve_files(folder),
        Some(Command::Service(command)) => clotho_packaging::service(command),
        Some(Command::Bundle(command) | Command::OldBundle(command)) => {
            clotho_packaging::bundle(command, gateway::serve_replica)
        }
        Some(Command::Confined) => gateway::run_confined(),
        Some(Command::RunJq) => gateway::run_jq(),
        _ => clotho_repl::run(cli),
    }
}
