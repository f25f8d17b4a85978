//! The seccomp filters. Each refuses io_uring, which makes sockets without the system call.

use anyhow::{Context, Result};
use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, c_int};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::sandbox::Network;

/// On x86-64 every system call has a second number, with this bit set.
const X32: i64 = 0x4000_0000;
/// The bits of a socket's type that are not flags.
const SOCKET_TYPE_MASK: u64 = 0xf;

/// A system call, which is refused when any of the rules matches, or always if there are none.
type Refusal = (i64, Vec<SeccompRule>);

/// For a built-in. Leaving the process group would let a process outlive its call.
pub(super) fn refuse_sockets_and_new_groups() -> Result<()> {
    refuse([libc::SYS_socket, libc::SYS_setsid, libc::SYS_setpgid].map(|call| (call, Vec::new())).into())
}

/// For a server: only the families of sockets that its network needs.
pub(super) fn limit_sockets(network: Network, allows_unix: bool) -> Result<()> {
    if network == Network::All && allows_unix {
        return Ok(());
    }

    // Listing the interfaces takes netlink. Some other families, such as vsock, lead out of a network namespace.
    let mut families = vec![AF_NETLINK];
    if network != Network::None {
        families.extend([AF_INET, AF_INET6]);
    }
    if allows_unix {
        families.push(AF_UNIX);
    }
    let is_other = families.into_iter().map(|family| argument(0, SeccompCmpOp::Ne, family)).collect::<Result<_>>()?;
    let mut refusals = vec![(libc::SYS_socket, vec![SeccompRule::new(is_other)?])];

    // One of a pair of datagram sockets can still send to any path. A raw Unix socket is such a socket too.
    if !allows_unix {
        let has_type = |kind| Ok(SeccompRule::new(vec![argument(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK), kind)?])?);
        let rules = [libc::SOCK_DGRAM, libc::SOCK_RAW].into_iter().map(has_type).collect::<Result<_>>()?;
        refusals.push((libc::SYS_socketpair, rules));
    }
    refuse(refusals)
}

fn argument(index: u8, comparison: SeccompCmpOp, value: c_int) -> Result<SeccompCondition> {
    Ok(SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value.try_into()?)?)
}

fn refuse(mut refusals: Vec<Refusal>) -> Result<()> {
    refusals.push((libc::SYS_io_uring_setup, Vec::new()));
    let rules = refusals.into_iter().flat_map(|(call, rules)| [(call, rules.clone()), (call | X32, rules)]).collect();

    let denial = SeccompAction::Errno(libc::EACCES.cast_unsigned());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, denial, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?).context("it needs seccomp")
}
