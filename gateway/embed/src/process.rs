//! The process that holds a model, so that the daemon does not.
//!
//! Each line of its stdin is a JSON list of texts, and is answered by a line with their vectors.

use std::ffi::OsString;
use std::io::{BufRead, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Resource, Rlimit, nice, setrlimit};

use crate::folder::Model;

pub const SUBCOMMAND: &str = "run-embeddings";
/// After the model's folder: give way to every other process.
pub const BACKGROUND_FLAG: &str = "--background";

const NICENESS: i32 = 10;
const MAX_MEMORY: u64 = 4 << 30;
const MAX_THREADS: usize = 4;

pub fn run(arguments: &[OsString]) -> Result<()> {
    let (folder, flags) = arguments.split_first().context("expected a model's folder")?;
    if flags == [BACKGROUND_FLAG] {
        _ = nice(NICENESS);
    }
    for (resource, limit) in [(Resource::Data, MAX_MEMORY), (Resource::Core, 0)] {
        _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }

    let model = Model::load(Path::new(folder))?;
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2)).min(MAX_THREADS);
    for line in std::io::stdin().lock().lines() {
        let texts: Vec<String> = serde_json::from_str(&line?)?;
        let mut answer = serde_json::to_vec(&embed_all(&model, &texts, threads)?)?;
        answer.push(b'\n');
        std::io::stdout().write_all(&answer)?;
    }
    Ok(())
}

fn embed_all(model: &Model, texts: &[String], threads: usize) -> Result<Vec<Vec<f32>>> {
    let embed = |share: &[String]| share.iter().map(|text| model.embed(text)).collect::<Result<Vec<_>>>();
    let mut shares = texts.chunks(texts.len().div_ceil(threads).max(1));
    let own_share = shares.next().unwrap_or_default();

    std::thread::scope(|scope| {
        let others: Vec<_> = shares.map(|share| scope.spawn(move || embed(share))).collect();
        let mut vectors = embed(own_share)?;
        for other in others {
            vectors.extend(other.join().map_err(|_| anyhow!("a thread panicked"))??);
        }
        Ok(vectors)
    })
}
