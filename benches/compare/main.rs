//! Measures clotho and mcp-proxy by turns, in front of the same instant server. `benches/run` runs it.

mod client;
mod counts;
mod floor;
mod gateway;
mod program;
mod prompt;
mod report;
mod sandbox;
mod scale;
mod server;
mod speed;
mod upstream;

use anyhow::{Result, bail};
use program::Subjects;

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let (clotho, peer, part) = match words.as_slice() {
        [mode, tools, delay] if mode == "stdio" => return server::serve_stdio(tools.parse()?, delay.parse()?),
        [mode, port] if mode == "floor" => return floor::relay_to_stdio(port.parse()?),
        [mode, port, server] if mode == "floor" => return floor::relay_to_http(port.parse()?, server),
        [mode, clotho, clients] if mode == "prompt" => return prompt::run(clotho.as_ref(), clients.as_ref()),
        [clotho, peer, part @ ..] => (clotho, peer, part.first().map(String::as_str)),
        _ => bail!("run this through benches/run"),
    };

    let other_builds: Vec<_> = std::env::var_os("BESIDE").iter().flat_map(std::env::split_paths).collect();
    let subjects = Subjects::new(clotho.as_ref(), peer.as_ref(), &other_builds)?;
    match part {
        Some("speed") => speed::run(&subjects),
        Some("counts") => counts::run(&subjects),
        Some("scale") => scale::run(&subjects),
        Some("sandbox") => sandbox::run(subjects.clotho()),
        Some(other) => bail!("there is no part {other}; the parts are speed, counts, scale, sandbox and prompt"),
        None => {
            speed::run(&subjects)?;
            counts::run(&subjects)?;
            scale::run(&subjects)?;
            sandbox::run(subjects.clotho())
        }
    }
}
