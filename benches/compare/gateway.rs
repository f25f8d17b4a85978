//! Starting either gateway, and reading what it costs from `/proc`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::client::{Client, Era};
use crate::server::TOKEN;

pub(crate) enum Program {
    Clotho(PathBuf),
    Peer(PathBuf),
}

/// What a gateway stands in front of.
#[derive(Clone, Copy)]
pub(crate) enum Upstream<'a> {
    Stdio { servers: usize, tools: usize, delay_ms: u64 },
    Http(&'a str),
}

impl Upstream<'_> {
    pub(crate) const fn with_tools(tools: usize) -> Self {
        Self::Stdio { servers: 1, tools, delay_ms: 0 }
    }
}

pub(crate) struct Gateway {
    pub(crate) port: u16,
    /// The request line, and any credential.
    pub(crate) head: String,
    pub(crate) home: tempfile::TempDir,
    /// From its start until it listed every tool.
    pub(crate) start_up: Duration,
    executable: PathBuf,
    child: Child,
}

impl Program {
    /// clotho runs as it is shipped: with a bearer token, a permission rule to check, and its call log.
    pub(crate) fn start(&self, upstream: Upstream) -> Result<Gateway> {
        let (home, port, server) =
            (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(), std::env::current_exe()?);
        let (entry, backend, servers, tools) = match upstream {
            Upstream::Stdio { servers, tools, delay_ms } => {
                let args = json!(["stdio", tools.to_string(), delay_ms.to_string()]);
                (
                    json!({"command": server, "args": args}),
                    format!("transport = 'stdio'\ncommand = {server:?}\nargs = {args}"),
                    servers,
                    tools,
                )
            }
            Upstream::Http(url) => {
                let entry = json!({"url": url, "headers": {"Authorization": format!("Bearer {TOKEN}")}});
                (entry, format!("transport = 'http'\nurl = '{url}'\nbearer_token = '{TOKEN}'"), 1, 1)
            }
        };
        let (Self::Clotho(executable) | Self::Peer(executable)) = self;
        let (names, mut command) = ((0..servers).map(|number| format!("s{number}")), Command::new(executable));
        command.env("CLOTHO_HOME", home.path()).current_dir(&home);
        let head = if let Self::Clotho(_) = self {
            let servers: Value = names.map(|name| (name, entry.clone())).collect();
            let config = json!({"mcpServers": servers, "permissions": {"tool_overrides": {"*__delete_*": "deny"}}});
            fs::write(home.path().join("config.json"), config.to_string())?;
            let token = Command::new(executable).arg("token").env("CLOTHO_HOME", home.path()).output()?.stdout;
            command.args(["daemon", "--http", &port.to_string()]);
            format!("POST /mcp HTTP/1.1\r\nauthorization: Bearer {}\r\n", String::from_utf8(token)?.trim())
        } else {
            let backends: String = names.map(|name| format!("[[backends]]\nname = '{name}'\n{backend}\n")).collect();
            let config = format!(
                "[proxy]\nname = 'peer'\nseparator = '__'\n[proxy.listen]\nhost = '127.0.0.1'\nport = {port}\n{backends}"
            );
            fs::write(home.path().join("proxy.toml"), config)?;
            command.args(["--config", "proxy.toml"]);
            "POST / HTTP/1.1\r\n".into()
        };
        let (began, child) = (Instant::now(), command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        let mut gateway = Gateway { port, head, home, start_up: Duration::ZERO, executable: executable.clone(), child };
        while TcpStream::connect(("127.0.0.1", port)).is_err()
            || Client::open(&gateway, Era::Stateless)?.list()?.1 < servers * tools
        {
            ensure!(
                began.elapsed().as_secs() < 120 && gateway.child.try_wait()?.is_none(),
                "{} did not start",
                executable.display()
            );
            std::thread::sleep(Duration::from_millis(1));
        }
        gateway.start_up = began.elapsed();
        Ok(gateway)
    }
}

impl Gateway {
    /// One of clotho's commands, in this gateway's home.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(line.split(' ')).env("CLOTHO_HOME", self.home.path()).current_dir(&self.home);
        command
    }

    /// The time that a whole command takes. Its output must have `expected` in it.
    pub(crate) fn time_command(&self, line: &str, expected: &str) -> Result<Duration> {
        let (began, output) = (Instant::now(), self.command(line).output()?);
        let took = began.elapsed();
        ensure!(
            String::from_utf8(output.stdout)?.contains(expected),
            "`{line}` failed: {}",
            String::from_utf8(output.stderr)?
        );
        Ok(took)
    }

    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let fields = stat.rsplit_once(") ").context("no fields")?.1.split(' ').skip(11).take(2);
        let ticks: u64 = fields.map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Duration::from_micros(ticks * 1_000_000 / rustix::param::clock_ticks_per_second()))
    }

    /// The proportional set size in MiB, with that of any helper process of its own, and not of its servers.
    pub(crate) fn memory(&self) -> Result<f64> {
        let own = self.executable.canonicalize()?;
        let is_own = |process: &PathBuf| {
            let runs_here = fs::read_to_string(process.join("stat"))
                .is_ok_and(|stat| stat.split(' ').step_by(3).take(2).any(|id| id == self.child.id().to_string()));
            runs_here && fs::read_link(process.join("exe")).is_ok_and(|path| path == own)
        };
        let kib = |process: PathBuf| {
            let sizes = fs::read_to_string(process.join("smaps_rollup"))?;
            Ok(crate::client::header(&sizes, "Pss").context("no size")?.trim_end_matches(" kB").parse::<f64>()?
                / 1024.0)
        };
        fs::read_dir("/proc")?.flatten().map(|entry| entry.path()).filter(is_own).map(kib).sum()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let began = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && began.elapsed().as_secs() < 3 {
            std::thread::sleep(Duration::from_millis(5));
        }
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
