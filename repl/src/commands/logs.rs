//! `logs`.

use anyhow::Result;
use clotho_shared::config::Config;
use clotho_shared::gateway_log::{LogTail, lines_about};
use clotho_shared::text::did_you_mean;

use super::log_follower::LogFollower;
use crate::app::App;
use crate::cli::Format;
use crate::terminal;

pub(super) async fn print(app: &App, server: Option<&str>, count: usize, follow: bool, format: Format) -> Result<()> {
    let path = app.home.log();
    let select = lines_about(server);
    let LogTail { lines: latest, end, .. } = LogTail::read(&path, count, usize::MAX, &select)?;

    if format.json && !follow {
        terminal::print_json(&latest);
        return Ok(());
    }

    let print = |line: &str| {
        if format.json { terminal::print_json(&line) } else { terminal::print(line) }
    };
    for line in &latest {
        print(line);
    }

    if follow {
        let print_line = |line: Vec<u8>| {
            if let Some(line) = select(&String::from_utf8_lossy(&line)) {
                print(line);
            }
        };
        LogFollower::at(path, end).follow(print_line).await;
    } else if latest.is_empty() {
        note_empty_log(app, server);
    }
    Ok(())
}

fn note_empty_log(app: &App, server: Option<&str>) {
    let Some(name) = server else { return terminal::note("Nothing has been logged yet.") };
    let servers = Config::load(&app.servers_file()).unwrap_or_default().servers;
    let others = servers.iter().map(|other| other.name.as_str()).filter(|other| *other != name);
    terminal::note(&format!("Nothing has been logged about {name}{}.", did_you_mean(name, others)));
}
