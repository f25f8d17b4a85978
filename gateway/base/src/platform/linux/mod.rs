//! Linux: systemd's notifications, and confinement by namespaces, Landlock and seccomp.

mod files;
mod measures;
mod namespaces;
mod system_calls;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clotho_shared::wire::SandboxMode;
use landlock::{ABI, Scope};
use rustix::thread::CapabilitySet;

use self::files::Rules;
use self::measures::{Measures, UnixSockets};
use crate::sandbox::{AllowList, Enforcement, Network, Plan, UnusableNamespaces};

/// What a server may read besides what a built-in may. `/etc/resolv.conf` is often a link into `/run`, and on
/// openSUSE the certificates are links into `/var`.
const SERVER_SYSTEM: [&str; 10] = [
    "/proc",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/etc/resolv.conf",
    "/run/NetworkManager",
    "/run/resolvconf",
    "/run/systemd/resolve",
    "/home/linuxbrew/.linuxbrew",
    "/var/cache/fontconfig",
    "/var/lib/ca-certificates",
];

/// Programs make these in the user's folder on first use.
const USUAL_FOLDERS: [&str; 4] = [".cache", ".config", ".local", ".npm"];

/// Tells systemd, if it started us, that the socket answers.
pub fn announce_ready() {
    _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
}

/// Without this, systemd would take a request to start the service as already done.
pub fn announce_stopping() {
    _ = sd_notify::notify(&[sd_notify::NotifyState::Stopping]);
}

/// Confines this thread, and all that it starts, for a built-in: files by Landlock, and no new socket of any
/// kind, since even a Unix one would lead to the daemon and so out of the sandbox.
pub fn confine(writable: &[&Path], readable: &[PathBuf]) -> Result<()> {
    // Before version 3, Landlock lets any file be truncated.
    ensure!(files::landlock_version() >= ABI::V3, "it needs Landlock as of Linux 6.2");

    let list = AllowList { read: readable.into(), write: writable.iter().map(PathBuf::from).collect() };
    let mut rules = Rules::new(files::all_access(), Scope::Signal.into())?;
    rules.allow_list(&list, &[])?;
    rules.enforce()?;
    system_calls::refuse_sockets_and_new_groups()
}

/// Confines this process for a server. It must have only one thread, and is of no further use if this fails.
pub fn confine_server(plan: &Plan) -> Result<Enforcement> {
    // In a user namespace, root could remove the covers, and would lose other users' files.
    let is_root = rustix::process::geteuid().is_root();
    let has_namespaces = plan.tries_namespaces && !is_root && namespaces::enter().context(UnusableNamespaces)?;
    let measures = Measures::choose(plan, has_namespaces, files::landlock_version())?;
    if measures.enforcement.mode == SandboxMode::Unconfined {
        return Ok(measures.enforcement);
    }

    if has_namespaces {
        namespaces::cover(plan)?;
    }
    if plan.network == Network::Proxied {
        namespaces::isolate_network().context(
            r#"a list of hosts needs a network namespace, which this system does not allow; set `network` to "all" or "none""#,
        )?;
    }

    drop_privileges().context("cannot drop privileges")?;
    apply_landlock(plan, &measures)?;
    system_calls::limit_sockets(plan.network, measures.unix_sockets != UnixSockets::NoneBySeccomp)?;
    Ok(measures.enforcement)
}

/// Root keeps what lets it act as any user. With more, it could read other processes and raw memory.
fn drop_privileges() -> Result<()> {
    let kept = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::KILL
        | CapabilitySet::SETGID
        | CapabilitySet::SETUID
        | CapabilitySet::NET_BIND_SERVICE;
    let mut sets = rustix::thread::capabilities(None)?;
    sets.effective &= kept;
    sets.permitted &= kept;
    sets.inheritable &= kept;
    rustix::thread::set_capabilities(None, sets)?;

    // Without this, `exec` would give root all of them back.
    Ok(rustix::thread::set_no_new_privs(true)?)
}

fn apply_landlock(plan: &Plan, measures: &Measures) -> Result<()> {
    let Some(hidden) = &measures.hidden_by_landlock else {
        return files::enforce_scopes(measures.scopes);
    };

    let handles_sockets = matches!(measures.unix_sockets, UnixSockets::AllBut(_) | UnixSockets::Only(_));
    let handled = if handles_sockets { files::all_access() | files::CONNECT } else { files::all_access() };
    let mut rules = Rules::new(handled, measures.scopes)?;
    let root = Path::new("/");

    if let Some(list) = &plan.files {
        rules.allow_list(list, hidden)?;
        rules.allow_each(SERVER_SYSTEM, files::read_access(), hidden)?;
    } else {
        create_usual_folders(plan, hidden);
        rules.allow_each([root], files::all_access(), hidden)?;
    }
    match &measures.unix_sockets {
        UnixSockets::AllBut(closed) => rules.allow_each([root], files::CONNECT.into(), closed)?,
        UnixSockets::Only(open) => rules.allow_each(open, files::CONNECT.into(), hidden)?,
        UnixSockets::All | UnixSockets::NoneBySeccomp => {}
    }
    rules.enforce()
}

/// Landlock will let nothing be added to a folder that is above a hidden path.
fn create_usual_folders(plan: &Plan, hidden: &[PathBuf]) {
    let Some(user_folder) = plan.env.get("HOME").and_then(|path| Path::new(path).canonicalize().ok()) else { return };
    if hidden.iter().any(|path| path.starts_with(&user_folder)) {
        for name in USUAL_FOLDERS {
            _ = clotho_shared::files::create_private_folder(&user_folder.join(name));
        }
    }
}
