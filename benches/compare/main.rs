//! Measures clotho and mcp-proxy by turns, in front of the same instant server. `benches/run` runs it.

mod client;
mod gateway;
mod prompt;
mod report;
mod sandbox;
mod scale;
mod server;
mod speed;

use anyhow::{Result, bail};
use gateway::Program;

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let (clotho, peer, part) = match words.as_slice() {
        [mode, tools, delay] if mode == "stdio" => return server::serve_stdio(tools.parse()?, delay.parse()?),
        [mode, clotho, clients] if mode == "prompt" => return prompt::run(clotho.as_ref(), clients.as_ref()),
        [clotho, peer, part @ ..] => (clotho, peer, part.first().map(String::as_str)),
        _ => bail!("run this through benches/run"),
    };
    drop_from_page_cache(clotho)?;
    drop_from_page_cache(peer)?;
    let programs = [Program::Clotho(clotho.into()), Program::at(peer.into())];
    match part {
        Some("speed") => speed::run(&programs),
        Some("scale") => scale::run(&programs),
        Some("sandbox") => sandbox::run(&programs[0]),
        Some(other) => bail!("there is no part {other}; the parts are speed, scale, sandbox and prompt"),
        None => {
            speed::run(&programs)?;
            scale::run(&programs)?;
            sandbox::run(&programs[0])
        }
    }
}

/// A file that has just been written is cached in huge pages, each of which is mapped whole and counts as memory.
fn drop_from_page_cache(executable: &str) -> Result<()> {
    let file = std::fs::File::open(executable)?;
    file.sync_all()?;
    Ok(rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?)
}
