//! Finds the session bus and the user's service manager. Either would run a command outside the sandbox.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use clotho_gateway_base::sandbox::Bus;
use clotho_shared::variables::Environment;
use percent_encoding::percent_decode_str;

/// Looks wherever any of the environments points, and in the usual place, since a server could guess that.
pub(super) fn locate(environments: [&Environment; 3]) -> Bus {
    let values = |name| environments.iter().filter_map(move |env| env.get(name));
    let mut bus = parse(values("DBUS_SESSION_BUS_ADDRESS").flat_map(|addresses| addresses.split(';')));

    let usual = format!("/run/user/{}", rustix::process::getuid().as_raw());
    for folder in values("XDG_RUNTIME_DIR").chain([usual.as_str()]).map(PathBuf::from) {
        bus.paths.extend([folder.join("bus"), folder.join("systemd")]);
    }

    // People switch the bus off with the address `/dev/null`.
    let real = bus.paths.iter().filter(|path| path.is_absolute()).filter_map(|path| path.canonicalize().ok());
    bus.paths = real.filter(|path| path != "/dev/null").collect();
    bus.paths.sort();
    bus.paths.dedup();
    bus
}

/// An address is `transport:key=value,key=value`, with `%` escapes in its values.
fn parse<'a>(addresses: impl Iterator<Item = &'a str>) -> Bus {
    let mut bus = Bus::default();
    for (transport, options) in addresses.filter_map(|address| address.trim().split_once(':')) {
        for (key, value) in options.split(',').filter_map(|option| option.split_once('=')) {
            match (transport, key) {
                ("unix", "path") => bus.paths.push(OsString::from_vec(percent_decode_str(value).collect()).into()),
                ("unix", "abstract") => bus.is_abstract = true,
                ("tcp" | "nonce-tcp", _) => bus.is_tcp = true,
                _ => {}
            }
        }
    }
    bus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_address_is_read() {
        let addresses = ["unix:guid=1,path=/a%20b%2cc", "unix:abstract=/x,guid=2", "tcp:host=localhost,port=1"];
        assert_eq!(parse(addresses.into_iter()), Bus { paths: vec!["/a b,c".into()], is_abstract: true, is_tcp: true });
        assert_eq!(parse(["", "autolaunch:", "disabled:", "unixexec:path=/bin/true"].into_iter()), Bus::default());
    }
}
