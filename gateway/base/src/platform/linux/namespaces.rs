//! A server's own user, mount and network namespaces.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use rustix::fs::Access;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};

use crate::sandbox::Plan;

/// In a user namespace root's files belong to nobody, and ssh refuses to run if it has to include such a file.
const SSH_INCLUDES: &str = "/etc/ssh/ssh_config.d";
const NONE: Option<&str> = None;

/// Enters a user and a mount namespace, as the same user. Returns false, with nothing changed, if the system has none.
/// AppArmor allows the first step, and refuses a later one.
pub(super) fn enter() -> Result<bool> {
    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    if unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS).is_err() {
        return Ok(false);
    }

    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    // Disks that are mounted later still appear.
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    Ok(true)
}

/// Puts an empty folder or `/dev/null` over each path that the server must not reach.
pub(super) fn cover(plan: &Plan) -> Result<()> {
    let paths: Vec<&Path> = plan.hidden().chain(plan.closed_bus()).map(AsRef::as_ref).collect();

    // If the server renamed a folder above one, its next start would cover the wrong place. A mount cannot be renamed.
    let above: BTreeSet<_> = paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    for folder in above.into_iter().filter(|folder| can_be_renamed(folder)) {
        let pinned = mount(Some(folder), folder, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE);
        pinned.with_context(|| format!("cannot keep {} in place", folder.display()))?;
    }

    for path in paths.into_iter().chain([Path::new(SSH_INCLUDES)]).filter(|path| path.exists()) {
        let covered = if path.is_dir() {
            mount(Some("tmpfs"), path, Some("tmpfs"), MsFlags::MS_RDONLY, Some("mode=0555"))
        } else {
            mount(Some("/dev/null"), path, NONE, MsFlags::MS_BIND, NONE)
        };
        covered.with_context(|| format!("cannot hide {}", path.display()))?;
    }
    Ok(())
}

fn can_be_renamed(folder: &Path) -> bool {
    folder.parent().is_some_and(|parent| rustix::fs::access(parent, Access::WRITE_OK).is_ok())
}

/// Enters a network that has only a loopback interface of its own.
pub(super) fn isolate_network() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNET)?;
    bring_up_loopback()
}

/// Does `ip link set lo up`, by netlink, since the `ioctl` for it has no safe wrapper.
fn bring_up_loopback() -> Result<()> {
    const LENGTH: u32 = 32;
    const LOOPBACK_INDEX: u32 = 1;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let up = libc::IFF_UP.to_ne_bytes();

    // `nlmsghdr` is the length, type, flags, sequence and port. `ifinfomsg` is the kind, index, flags and their mask.
    let header = [&LENGTH.to_ne_bytes()[..], &libc::RTM_NEWLINK.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]].concat();
    let link = [[0; 4], LOOPBACK_INDEX.to_ne_bytes(), up, up].concat();
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(&socket, &[header, link].concat(), SendFlags::empty())?;

    // The answer is a header, and then an error number.
    let mut answer = [0; 20];
    rustix::net::recv(&socket, &mut answer, RecvFlags::empty())?;
    ensure!(answer.ends_with(&[0; 4]), "cannot bring up its loopback interface");
    Ok(())
}
