//! The gateways that are compared, and how each is started.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::gateway::Gateway;
use crate::server::TOKEN;
use crate::upstream::Upstream;

#[derive(Clone)]
pub(crate) struct Program {
    kind: Kind,
    executable: PathBuf,
}

#[derive(Clone, Copy)]
enum Kind {
    Clotho,
    OtherBuild,
    FirstRelease,
    Peer,
    Floor,
}

pub(crate) struct Subjects {
    /// clotho, the peer, and then any other builds of clotho, which tell a change from noise.
    pub(crate) gateways: Vec<Program>,
    floor: Program,
}

impl Subjects {
    pub(crate) fn new(clotho: &Path, peer: &Path, other_builds: &[PathBuf]) -> Result<Self> {
        let mut gateways = vec![Program::new(Kind::Clotho, clotho)?, Program::new(Kind::Peer, peer)?];
        for build in other_builds {
            let version = Command::new(build).arg("--version").output()?.stdout;
            let kind = if version.starts_with(b"clotho 0.1.") { Kind::FirstRelease } else { Kind::OtherBuild };
            gateways.push(Program::new(kind, build)?);
        }
        Ok(Self { gateways, floor: Program { kind: Kind::Floor, executable: std::env::current_exe()? } })
    }

    pub(crate) fn clotho(&self) -> &Program {
        &self.gateways[0]
    }

    pub(crate) fn peer(&self) -> &Program {
        &self.gateways[1]
    }

    pub(crate) fn with_floor(&self) -> Vec<Program> {
        self.gateways.iter().chain([&self.floor]).cloned().collect()
    }
}

impl Program {
    /// A file that has just been written is cached in huge pages, each of which is mapped whole and counts as memory.
    /// So it is dropped from the page cache.
    fn new(kind: Kind, executable: &Path) -> Result<Self> {
        let file = File::open(executable).with_context(|| format!("cannot open {}", executable.display()))?;
        file.sync_all()?;
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
        Ok(Self { kind, executable: executable.canonicalize()? })
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.kind {
            Kind::Clotho => "clotho",
            Kind::OtherBuild => "The other build",
            Kind::FirstRelease => "clotho 0.1",
            Kind::Peer => "mcp-proxy",
            Kind::Floor => "The floor",
        }
    }

    pub(crate) fn start(&self, upstream: Upstream) -> Result<Gateway> {
        self.start_under(&[], upstream)
    }

    /// `wrapper` is a command that takes the gateway's command as its last arguments.
    pub(crate) fn start_under(&self, wrapper: &[&str], upstream: Upstream) -> Result<Gateway> {
        let home = tempfile::tempdir()?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut words = wrapper.iter().map(OsStr::new).chain([self.executable.as_os_str()]);
        let mut command = Command::new(words.next().context("no program")?);
        command.args(words);

        let head = match self.kind {
            Kind::Clotho | Kind::OtherBuild | Kind::FirstRelease => {
                command.args(["daemon", "--http", &port.to_string()]);
                let token = self.set_up_home(home.path(), upstream)?;
                format!("POST /mcp HTTP/1.1\r\nauthorization: Bearer {token}\r\n")
            }
            Kind::Peer => {
                fs::write(home.path().join("proxy.toml"), upstream.peer_config(port)?)?;
                command.args(["--config", "proxy.toml"]);
                "POST / HTTP/1.1\r\n".into()
            }
            Kind::Floor => {
                command.args(["floor", &port.to_string()]);
                if let Upstream::Http(url) = upstream {
                    command.args(url.split('/').nth(2));
                }
                format!("POST /mcp HTTP/1.1\r\nauthorization: Bearer {TOKEN}\r\n")
            }
        };
        Gateway::start(command, self.executable.clone(), home, port, head, upstream.total_tools())
    }

    /// Writes clotho's config, and returns a bearer token.
    fn set_up_home(&self, home: &Path, upstream: Upstream) -> Result<String> {
        let config = match self.kind {
            Kind::FirstRelease => upstream.first_release_config()?,
            _ => upstream.clotho_config()?,
        };
        fs::write(home.join("config.json"), config.to_string())?;
        let token = Command::new(&self.executable).arg("token").env("CLOTHO_HOME", home).output()?.stdout;
        Ok(String::from_utf8(token)?.trim().into())
    }
}
