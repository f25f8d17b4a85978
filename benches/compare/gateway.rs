//! Starting either gateway, and reading what it costs from `/proc`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::client::{Client, Protocol};
use crate::server::TOKEN;

pub(crate) enum Program {
    Clotho(PathBuf),
    Peer(PathBuf),
}

/// The servers behind a gateway.
#[derive(Clone, Copy)]
pub(crate) enum Upstream<'a> {
    Stdio {
        servers: usize,
        tools: usize,
        delay_ms: u64,
    },
    Http(&'a str),
    /// One stdio server with one tool, and this JSON as its `sandbox`.
    Sandboxed(&'a str),
}

impl Upstream<'_> {
    pub(crate) const fn with_tools(tools: usize) -> Self {
        Self::Stdio { servers: 1, tools, delay_ms: 0 }
    }

    fn server_names(self) -> impl Iterator<Item = String> {
        let count = match self {
            Self::Stdio { servers, .. } => servers,
            Self::Http(_) | Self::Sandboxed(_) => 1,
        };
        (0..count).map(|number| format!("s{number}"))
    }

    fn total_tools(self) -> usize {
        match self {
            Self::Stdio { servers, tools, .. } => servers * tools,
            Self::Http(_) | Self::Sandboxed(_) => 1,
        }
    }

    fn clotho_config(self) -> Result<String> {
        let entry = match self {
            Self::Stdio { tools, delay_ms, .. } => {
                json!({"command": std::env::current_exe()?, "args": stdio_args(tools, delay_ms)})
            }
            Self::Sandboxed(sandbox) => {
                let sandbox: Value = serde_json::from_str(sandbox)?;
                json!({"command": std::env::current_exe()?, "args": stdio_args(1, 0), "sandbox": sandbox})
            }
            Self::Http(url) => json!({"url": url, "headers": {"Authorization": format!("Bearer {TOKEN}")}}),
        };

        let servers: Value = self.server_names().map(|name| (name, entry.clone())).collect();
        Ok(json!({"mcpServers": servers, "permissions": {"tool_overrides": {"*__delete_*": "deny"}}}).to_string())
    }

    fn peer_config(self, port: u16) -> Result<String> {
        let backend = match self {
            Self::Stdio { tools, delay_ms, .. } => {
                let server = std::env::current_exe()?;
                format!("transport = 'stdio'\ncommand = {server:?}\nargs = {}", stdio_args(tools, delay_ms))
            }
            Self::Sandboxed(_) => bail!("the peer has no sandbox"),
            Self::Http(url) => format!("transport = 'http'\nurl = '{url}'\nbearer_token = '{TOKEN}'"),
        };

        let mut config =
            format!("[proxy]\nname = 'peer'\nseparator = '__'\n[proxy.listen]\nhost = '127.0.0.1'\nport = {port}\n");
        for name in self.server_names() {
            config += &format!("[[backends]]\nname = '{name}'\n{backend}\n");
        }
        Ok(config)
    }
}

/// The arguments that make this executable act as a stdio server.
fn stdio_args(tools: usize, delay_ms: u64) -> Value {
    json!(["stdio", tools.to_string(), delay_ms.to_string()])
}

pub(crate) struct Gateway {
    pub(crate) port: u16,
    /// The request line, and any credential.
    pub(crate) head: String,
    pub(crate) home: tempfile::TempDir,
    /// The time from its start until it listed every tool.
    pub(crate) startup_time: Duration,
    executable: PathBuf,
    child: Child,
    /// Where a sandboxed server gets its own folder, in place of the user's cache.
    _cache: tempfile::TempDir,
}

impl Program {
    /// The peer may be another build of clotho, to tell a change from noise.
    pub(crate) fn at(executable: PathBuf) -> Self {
        if executable.ends_with("clotho") { Self::Clotho(executable) } else { Self::Peer(executable) }
    }

    pub(crate) fn name_as_peer(&self) -> &'static str {
        match self {
            Self::Clotho(_) => "The other clotho",
            Self::Peer(_) => "mcp-proxy",
        }
    }
    /// clotho runs as it is shipped: with a bearer token, a permission rule to check, and its call log.
    pub(crate) fn start(&self, upstream: Upstream) -> Result<Gateway> {
        let home = tempfile::tempdir()?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let (Self::Clotho(executable) | Self::Peer(executable)) = self;
        let mut command = Command::new(executable);
        let cache = tempfile::tempdir()?;
        command.env("CLOTHO_HOME", home.path()).env("XDG_CACHE_HOME", cache.path()).current_dir(&home);

        let head = if let Self::Clotho(_) = self {
            fs::write(home.path().join("config.json"), upstream.clotho_config()?)?;
            let token = Command::new(executable).arg("token").env("CLOTHO_HOME", home.path()).output()?.stdout;
            command.args(["daemon", "--http", &port.to_string()]);
            format!("POST /mcp HTTP/1.1\r\nauthorization: Bearer {}\r\n", String::from_utf8(token)?.trim())
        } else {
            fs::write(home.path().join("proxy.toml"), upstream.peer_config(port)?)?;
            command.args(["--config", "proxy.toml"]);
            "POST / HTTP/1.1\r\n".into()
        };

        let started = Instant::now();
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let mut gateway = Gateway {
            port,
            head,
            home,
            startup_time: Duration::ZERO,
            executable: executable.clone(),
            child,
            _cache: cache,
        };
        while !gateway.is_ready(upstream)? {
            let is_starting = started.elapsed().as_secs() < 120 && gateway.child.try_wait()?.is_none();
            ensure!(is_starting, "{} did not start", executable.display());
            std::thread::sleep(Duration::from_millis(1));
        }

        gateway.startup_time = started.elapsed();
        Ok(gateway)
    }
}

impl Gateway {
    /// Whether it listens, and lists every tool.
    fn is_ready(&self, upstream: Upstream) -> Result<bool> {
        if TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            return Ok(false);
        }

        let (_, tools) = Client::open(self, Protocol::Stateless)?.list()?;
        Ok(tools >= upstream.total_tools())
    }
    /// One of clotho's commands, in this gateway's home.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(line.split(' ')).env("CLOTHO_HOME", self.home.path()).current_dir(&self.home);
        command
    }

    /// The time that a whole command takes. Its output must have `expected` in it.
    pub(crate) fn time_command(&self, line: &str, expected: &str) -> Result<Duration> {
        let started = Instant::now();
        let output = self.command(line).output()?;
        let took = started.elapsed();
        ensure!(
            String::from_utf8(output.stdout)?.contains(expected),
            "`{line}` failed: {}",
            String::from_utf8(output.stderr)?
        );
        Ok(took)
    }

    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let (_, after_name) = stat.rsplit_once(") ").context("no fields")?;
        // These are `utime` and `stime`.
        let fields = after_name.split(' ').skip(11).take(2);
        let ticks: u64 = fields.map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Duration::from_micros(ticks * 1_000_000 / rustix::param::clock_ticks_per_second()))
    }

    /// The proportional set size in MiB, with that of any helper process of its own, and not of its servers.
    pub(crate) fn memory(&self) -> Result<f64> {
        let own = self.executable.canonicalize()?;
        let pid = self.child.id().to_string();
        let mut total = 0.0;
        for entry in fs::read_dir("/proc")?.flatten() {
            let process = entry.path();
            let Ok(stat) = fs::read_to_string(process.join("stat")) else { continue };
            // The first field is its own id, and the fourth is its parent's.
            let is_related = stat.split(' ').step_by(3).take(2).any(|id| id == pid);
            if is_related && fs::read_link(process.join("exe")).is_ok_and(|path| path == own) {
                total += pss_in_mib(&process)?;
            }
        }
        Ok(total)
    }
}

fn pss_in_mib(process: &Path) -> Result<f64> {
    let sizes = fs::read_to_string(process.join("smaps_rollup"))?;
    let pss = crate::client::header(&sizes, "Pss").context("no size")?;
    let kib: f64 = pss.trim_end_matches(" kB").parse()?;
    Ok(kib / 1024.0)
}

impl Drop for Gateway {
    fn drop(&mut self) {
        _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let started = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && started.elapsed().as_secs() < 3 {
            std::thread::sleep(Duration::from_millis(5));
        }

        _ = self.child.kill();
        _ = self.child.wait();
    }
}
