//! The launcher: a hidden subcommand that confines itself, and then becomes a server.
//!
//! Its input is a socket. The daemon writes a [`Plan`] to it, and gets back a [`Report`] with the descriptors of the
//! server's real input and of the proxy's listener. The server's variables travel in the plan, so that one such as
//! `LD_PRELOAD` cannot act on the launcher before it is confined.

use std::io::{self, IoSlice, IoSliceMut, PipeReader};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use clotho_shared::wire::SandboxMode;
use rustix::io::FdFlags;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStdin};

use crate::process::{ProcessGroup, Reaper};
use crate::sandbox::{Enforcement, Network, Plan, UnusableNamespaces};
use crate::{platform, seatbelt};

pub const SUBCOMMAND: &str = "launch-server";
const PROXY_VARIABLES: [&str; 3] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"];
const MAX_REPORT: u64 = 1 << 20;
const DESCRIPTOR_SPACE: usize = rustix::cmsg_space!(ScmRights(2));

#[derive(Serialize, Deserialize)]
enum Report {
    Confined(Enforcement),
    UnusableNamespaces,
    Refused(String),
}

/// A server that runs in its sandbox. All three of its standard streams are pipes.
pub struct Launched {
    pub child: Child,
    pub group: ProcessGroup,
    pub enforcement: Enforcement,
    /// Where its connections to the proxy arrive.
    pub proxy: Option<TcpListener>,
}

/// Starts a server through the launcher.
pub async fn launch(executable: &Path, plan: &Plan, reaper: &Arc<Reaper>) -> Result<Launched> {
    // The only sure test of namespaces is to enter them. A failure costs a launcher, so it is remembered.
    static ARE_UNUSABLE: AtomicBool = AtomicBool::new(false);

    if !ARE_UNUSABLE.load(Ordering::Relaxed) {
        match launch_once(executable, Plan { tries_namespaces: true, ..plan.clone() }, reaper).await {
            Err(error) if error.is::<UnusableNamespaces>() => ARE_UNUSABLE.store(true, Ordering::Relaxed),
            outcome => return outcome,
        }
    }
    launch_once(executable, Plan { tries_namespaces: false, ..plan.clone() }, reaper).await
}

async fn launch_once(executable: &Path, plan: Plan, reaper: &Arc<Reaper>) -> Result<Launched> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let (mut child, group) = spawn(executable, theirs.into(), reaper)?;
    let (report, descriptors) = exchange(ours, &plan)
        .await
        .context("the launcher did not answer; if clotho was upgraded, run `clotho restart`")?;

    match report {
        Report::UnusableNamespaces => bail!(UnusableNamespaces),
        Report::Refused(cause) => bail!(cause),
        Report::Confined(enforcement) => {
            let mut descriptors = descriptors.into_iter();
            let input = descriptors.next().context("too many files are open")?;
            child.stdin = Some(ChildStdin::from_std(input.into())?);
            Ok(Launched { child, group, enforcement, proxy: descriptors.next().map(Into::into) })
        }
    }
}

fn spawn(executable: &Path, input: OwnedFd, reaper: &Arc<Reaper>) -> Result<(Child, ProcessGroup)> {
    let mut command = tokio::process::Command::new(executable);
    command.arg(SUBCOMMAND).env_clear().current_dir("/");
    command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
    ProcessGroup::spawn(&mut command, reaper).with_context(|| format!("cannot start {}", executable.display()))
}

async fn exchange(socket: std::os::unix::net::UnixStream, plan: &Plan) -> Result<(Report, Vec<OwnedFd>)> {
    socket.set_nonblocking(true)?;
    let mut socket = UnixStream::from_std(socket)?;
    socket.write_all(&serde_json::to_vec(plan)?).await?;
    socket.shutdown().await?;

    let descriptors = socket.async_io(Interest::READABLE, || receive_descriptors(&socket)).await?;
    let mut report = Vec::new();
    socket.take(MAX_REPORT).read_to_end(&mut report).await?;
    Ok((serde_json::from_slice(&report)?, descriptors))
}

/// Descriptors need a byte to travel with, which comes before the report.
fn receive_descriptors(socket: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    #[cfg(target_os = "linux")]
    const FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    const FLAGS: RecvFlags = RecvFlags::empty();

    let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
    let mut messages = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut messages, FLAGS)?;

    let Some(RecvAncillaryMessage::ScmRights(received)) = messages.drain().next() else { return Ok(Vec::new()) };
    let descriptors: Vec<_> = received.collect();
    for descriptor in &descriptors {
        rustix::io::fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
    }
    Ok(descriptors)
}

/// The launcher's own main function. It returns only if the server did not start.
pub fn run() -> Result<()> {
    let plan: Plan = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
    let confined = match Confined::enter(&plan) {
        Ok(confined) => confined,
        Err(error) if error.is::<UnusableNamespaces>() => return send(&Report::UnusableNamespaces, &[]),
        Err(error) => return send(&Report::Refused(format!("{error:#}")), &[]),
    };

    let mut command = confined.command;
    command.args(&plan.args).envs(plan.env.iter()).stdin(confined.input);
    let mut descriptors = vec![confined.input_writer];
    if let Some(proxy) = confined.proxy {
        let url = format!("http://{}", proxy.local_addr()?);
        for name in PROXY_VARIABLES {
            command.env(name, &url).env(name.to_lowercase(), &url);
        }
        descriptors.push(proxy.into());
    }

    send(&Report::Confined(confined.enforcement), &descriptors)?;
    Err(command.exec()).with_context(|| format!("cannot start {}", plan.program.display()))
}

/// What this process has once it is confined.
struct Confined {
    /// Runs the server's program, and has no arguments for it yet.
    command: Command,
    enforcement: Enforcement,
    input: PipeReader,
    input_writer: OwnedFd,
    proxy: Option<TcpListener>,
}

impl Confined {
    fn enter(plan: &Plan) -> Result<Self> {
        close_inherited_descriptors().context("cannot list its open files")?;
        let enforcement = platform::confine_server(plan)?;

        // A folder that was entered before its cover was mounted would still be open.
        std::env::set_current_dir(&plan.cwd).with_context(|| format!("cannot enter {}", plan.cwd.display()))?;
        let (input, input_writer) = io::pipe()?;
        let proxy = (plan.network == Network::Proxied).then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let proxy = proxy.transpose()?;

        let proxy_address = proxy.as_ref().map(TcpListener::local_addr).transpose()?;
        let command = match enforcement.mode {
            SandboxMode::Seatbelt => seatbelt::command(plan, proxy_address.map(|address| address.port()))?,
            _ => Command::new(&plan.program),
        };
        Ok(Self { command, enforcement, input, input_writer: input_writer.into(), proxy })
    }
}

/// The daemon passes on whatever the shell that started it had open, and no sandbox limits a file that is open.
fn close_inherited_descriptors() -> io::Result<()> {
    let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let entries = std::fs::read_dir(folder)?.flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        _ = nix::unistd::close(descriptor);
    }
    Ok(())
}

fn send(report: &Report, descriptors: &[OwnedFd]) -> Result<()> {
    let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
    let mut messages = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        messages.push(SendAncillaryMessage::ScmRights(&descriptors));
    }

    let text = serde_json::to_vec(report)?;
    rustix::net::sendmsg(io::stdin(), &[IoSlice::new(b" "), IoSlice::new(&text)], &mut messages, SendFlags::empty())?;
    Ok(())
}
