//! `logs` and `calls`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clotho_shared::config::Config;
use clotho_shared::files;
use clotho_shared::text::did_you_mean;
use clotho_shared::wire::ListCalls;

use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, Table};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

pub(super) async fn print(app: &App, server: Option<&str>, count: usize, follow: bool) -> Result<()> {
    let path = app.home.log();
    let suffix = server.map(|name| format!(" server={name:?}"));
    let select = |line: String| match &suffix {
        Some(suffix) => line.strip_suffix(suffix).map(String::from),
        None => Some(line),
    };

    let mut latest = VecDeque::new();
    let mut newest = None;
    for file in files::generations(&path).rev().filter_map(|path| File::open(path).ok()) {
        let reader = newest.insert(BufReader::new(file));
        for line in lines(reader).filter_map(select) {
            latest.push_back(line);
            if latest.len() > count {
                latest.pop_front();
            }
        }
    }

    for line in &latest {
        terminal::print(line);
    }

    if follow {
        follow_log(&path, newest, select).await;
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

/// Prints new lines as they are written, and never returns.
async fn follow_log(path: &Path, mut reader: Option<BufReader<File>>, select: impl Fn(String) -> Option<String>) {
    let inode = |file: &File| file.metadata().ok().map(|metadata| metadata.ino());
    loop {
        tokio::time::sleep(FOLLOW_INTERVAL).await;
        let current = File::open(path);
        if let Some(reader) = &mut reader {
            for line in lines(reader).filter_map(&select) {
                terminal::print(&line);
            }
        }
        // The log may have been rotated, or only just created.
        if let Ok(current) = current
            && reader.as_ref().is_none_or(|old| inode(old.get_ref()) != inode(&current))
        {
            reader = Some(BufReader::new(current));
        }
    }
}

fn lines(file: &mut BufReader<File>) -> impl Iterator<Item = String> {
    file.split(b'\n').map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned())
}

pub(super) async fn calls(app: &mut App, limit: usize, format: Format) -> Result<()> {
    let calls = app.request(ListCalls { limit }).await?.calls;
    Table::new(&["TIME", "CALLER", "TOOL", ">TOOK", "OUTCOME"]).list(&calls, format, "No calls yet.", |call| {
        let took = terminal::duration(Duration::try_from_secs_f64(call.duration_ms / 1000.0).unwrap_or_default());
        let outcome = terminal::word(call.outcome).replace('_', " ");
        vec![call.time.clone(), call.caller.clone(), call.tool.clone(), took, outcome]
    });
    Ok(())
}
