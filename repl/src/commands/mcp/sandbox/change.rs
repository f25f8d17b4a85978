//! What the flags of `mcp sandbox` make of a sandbox.

use clotho_shared::config::{HostPattern, Network, Sandbox, SandboxLimits};

use crate::cli::{SandboxArgs, sandbox_path};

pub(super) fn apply(args: &SandboxArgs, current: &Sandbox) -> Sandbox {
    if args.off {
        return Sandbox::Off;
    }
    let kept = current.limits().filter(|_| !args.reset);
    let mut limits = kept.cloned().unwrap_or_default();

    for item in &args.remove {
        remove(&mut limits, item);
    }
    add_paths(&mut limits.read, &args.read);
    add_paths(&mut limits.write, &args.write);
    for network in &args.network {
        limits.network = add_network(&limits.network, network);
    }
    limits.sockets = args.sockets.or(limits.sockets);
    limits.bus = args.bus.unwrap_or(limits.bus);

    // An object stays one even when it is empty, since it refuses to run unconfined.
    if kept.is_none() && limits == SandboxLimits::default() { Sandbox::On } else { Sandbox::Strict(limits) }
}

pub(super) fn lists(sandbox: &Sandbox, item: &str) -> bool {
    let Some(limits) = sandbox.limits() else { return false };
    let mut without = limits.clone();
    remove(&mut without, item);
    without != *limits
}

/// A list that becomes empty stays, and allows nothing: taking something away must never allow more.
fn remove(limits: &mut SandboxLimits, item: &str) {
    // A shell has expanded `~` already.
    let in_user_folder = |path: &str| Some(clotho_shared::files::user_folder()?.join(path.strip_prefix("~/")?));
    let absolute = sandbox_path(item).ok().map(std::path::PathBuf::from);
    let is_item = |path: &String| path == item || Some(in_user_folder(path).unwrap_or_else(|| path.into())) == absolute;
    for paths in [&mut limits.read, &mut limits.write].into_iter().flatten() {
        paths.retain(|path| !is_item(path));
    }

    if let (Network::Hosts(hosts), Ok(host)) = (&limits.network, item.parse::<HostPattern>()) {
        limits.network = Network::of_hosts(hosts.iter().filter(|listed| **listed != host).cloned().collect());
    }
}

fn add_paths(list: &mut Option<Vec<String>>, paths: &[String]) {
    for path in paths {
        let list = list.get_or_insert_default();
        if !list.contains(path) {
            list.push(path.clone());
        }
    }
}

fn add_network(current: &Network, added: &Network) -> Network {
    let Network::Hosts(added) = added else { return added.clone() };
    let mut hosts = current.hosts().to_vec();
    for host in added {
        if !hosts.contains(host) {
            hosts.push(host.clone());
        }
    }
    Network::Hosts(hosts)
}
