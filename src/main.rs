//! The only place that joins the crates: each command goes to its owner.

use std::process::ExitCode;

use clotho_gateway::commands as gateway;
use clotho_repl::{Cli, Command, McpCommand};

fn main() -> ExitCode {
    // The reaper lives as long as the daemon, and defining every command would be a quarter of its memory.
    if std::env::args_os().skip(1).eq(["reap"]) {
        gateway::reap();
        return ExitCode::SUCCESS;
    }
    // Defining them would also slow the start of each sandboxed server, and of each script.
    if std::env::args_os().skip(1).eq([gateway::RUN_CODE]) {
        return clotho_repl::exit_code(gateway::run_code());
    }
    if std::env::args_os().skip(1).eq([gateway::LAUNCH_SERVER]) {
        return clotho_repl::exit_code(gateway::launch_server());
    }
    if std::env::args_os().nth(1).is_some_and(|word| word == gateway::GUARD_CONTAINER) {
        return clotho_repl::exit_code(gateway::guard_container(&std::env::args_os().skip(2).collect::<Vec<_>>()));
    }
    if std::env::args_os().nth(1).is_some_and(|word| word == gateway::RUN_EMBEDDINGS) {
        return clotho_repl::exit_code(gateway::run_embeddings(&std::env::args_os().skip(2).collect::<Vec<_>>()));
    }
    clotho_repl::exit_code(Cli::from_arguments().and_then(run))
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
