//! `logs` and `calls`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::Result;
use clotho_shared::config::Config;
use clotho_shared::files;
use clotho_shared::text::did_you_mean;
use clotho_shared::wire::ListCalls;

use crate::app::App;
use crate::cli::Format;
use crate::terminal::{self, Table};

pub(super) async fn print(app: &App, server: Option<&str>, count: usize, follow: bool) -> Result<()> {
    let (path, mark) = (app.home.log(), server.map(|name| format!(" server={name:?}")));
    let wanted =
        |line: String| mark.as_ref().map_or(Some(line.clone()), |mark| line.strip_suffix(mark).map(Into::into));
    let (mut latest, mut newest) = (VecDeque::new(), None);
    for file in files::generations(&path).rev().filter_map(|path| File::open(path).ok()) {
        for line in lines(newest.insert(BufReader::new(file))).filter_map(wanted) {
            latest.push_back(line);
            latest.drain(..latest.len().saturating_sub(count));
        }
    }
    if latest.is_empty() && !follow {
        let servers = Config::load(&app.servers_file()).unwrap_or_default().servers;
        let others = servers.iter().map(|other| other.name.as_str()).filter(|other| Some(*other) != server);
        let about = server.map(|name| format!(" about {name}{}", did_you_mean(name, others)));
        terminal::note(&format!("Nothing has been logged{}.", about.unwrap_or(" yet".into())));
    }
    latest.iter().for_each(|line| terminal::print(line));
    if !follow {
        return Ok(());
    }
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let current = File::open(&path).ok();
        newest.iter_mut().flat_map(lines).filter_map(wanted).for_each(|line| terminal::print(&line));
        // The log has been rotated, or has only now begun.
        let identity = |file: &File| file.metadata().ok().map(|file| file.ino());
        if let Some(current) =
            current.filter(|current| newest.as_ref().is_none_or(|old| identity(old.get_ref()) != identity(current)))
        {
            newest = Some(BufReader::new(current));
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
