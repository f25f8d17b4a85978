//! A server's sandbox on macOS: a Seatbelt profile for `sandbox-exec`. It is only text, so every system tests it.
//!
//! The last rule that matches wins. No host is in a profile: the daemon's proxy checks those.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::sandbox::{AllowList, Network, Plan};

pub(crate) const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// What programs need in order to run at all. `/System` is not taken whole, since the data volume is mounted in it.
const SYSTEM: [&str; 17] = [
    "/Applications/Xcode.app",
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Frameworks",
    "/Library/Preferences",
    "/System/Cryptexes",
    "/System/Library",
    "/System/Volumes/Preboot",
    "/bin",
    "/nix",
    "/opt",
    "/private/etc",
    "/private/var/db/dyld",
    "/private/var/db/timezone",
    "/private/var/select",
    "/sbin",
    "/usr",
];
const DEVICES: [&str; 6] = ["/dev/dtracehelper", "/dev/fd", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];

/// These stand for the session bus: the keychain, and the ways to have a program started outside the sandbox.
const SESSION_SERVICES: [&str; 2] = [
    "(deny job-creation lsopen appleevent-send)",
    r#"(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc"))"#,
];
/// Names are resolved through this socket.
const RESOLVER: &str = r#"(remote unix-socket (path-literal "/private/var/run/mDNSResponder"))"#;

/// Runs the plan's program in its sandbox. The caller adds the program's arguments.
pub(crate) fn command(plan: &Plan, proxy_port: Option<u16>) -> Result<Command> {
    let mut command = Command::new(SANDBOX_EXEC);
    command.arg("-p").arg(profile(plan, proxy_port)?).arg(&plan.program);
    Ok(command)
}

fn profile(plan: &Plan, proxy_port: Option<u16>) -> Result<String> {
    let mut rules = vec!["(version 1)".to_owned(), "(allow default)".into()];
    if !plan.allows_bus {
        rules.extend(SESSION_SERVICES.map(String::from));
    }
    if let Some(files) = &plan.files {
        rules.extend(allow_list(files)?);
    }
    rules.extend(network(plan, proxy_port));
    // These come last, so that no rule above can open what is hidden.
    rules.extend(hidden(plan)?);
    Ok(rules.join("\n"))
}

fn allow_list(files: &AllowList) -> Result<Vec<String>> {
    // Metadata stays readable, or no path could be resolved. The dynamic linker lists the root.
    let mut rules = vec![
        "(deny file-read-data file-read-xattr file-write*)".to_owned(),
        r#"(allow file-read-data (literal "/"))"#.into(),
    ];
    for path in SYSTEM.iter().map(Path::new).chain(files.read.iter().map(AsRef::as_ref)) {
        rules.push(format!("(allow file-read-data file-read-xattr (subpath {}))", quote(path)?));
    }
    for path in DEVICES.iter().map(Path::new).chain(files.write.iter().map(AsRef::as_ref)) {
        rules.push(format!("(allow file-read-data file-read-xattr file-write* (subpath {}))", quote(path)?));
    }
    Ok(rules)
}

fn network(plan: &Plan, proxy_port: Option<u16>) -> Vec<String> {
    let mut rules = Vec::new();
    if plan.network != Network::All {
        rules.push("(deny network-outbound (remote ip))".into());
        rules.push("(deny network-bind network-inbound (local ip))".into());
        rules.extend(proxy_port.map(|port| format!(r#"(allow network-outbound (remote tcp "localhost:{port}"))"#)));
    }

    if !plan.allows_sockets {
        rules.push("(deny network-outbound (remote unix-socket))".into());
    }
    // A query for a name would carry data out of a network that is limited.
    let verdict = if plan.network == Network::All { "allow" } else { "deny" };
    rules.push(format!("({verdict} network-outbound {RESOLVER})"));
    rules
}

fn hidden(plan: &Plan) -> Result<Vec<String>> {
    let mut rules = Vec::new();
    for path in plan.hidden().chain(plan.closed_bus()) {
        let path = quote(path)?;
        rules.push(format!("(deny file-read-data file-read-xattr file-write* (subpath {path}))"));
        rules.push(format!("(deny network-outbound (remote unix-socket (subpath {path})))"));
    }

    // Rules go by path, so renaming a folder above a hidden one would uncover it.
    let above: BTreeSet<_> = plan.hidden().flat_map(|path| path.ancestors().skip(1)).collect();
    for folder in above {
        rules.push(format!("(deny file-write-unlink (literal {}))", quote(folder)?));
    }
    Ok(rules)
}

/// A path as a string of the profile's language, which is Scheme.
fn quote(path: &Path) -> Result<String> {
    let text = path.to_str().with_context(|| format!("{path:?} is not UTF-8; rename it"))?;
    ensure!(!text.contains(char::is_control), "{path:?} has a control character in it; rename it");
    Ok(format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn default_plan() -> Plan {
        Plan { hidden_folders: vec!["/Users/me/.clotho".into()], allows_sockets: true, ..Plan::default() }
    }

    fn listing(path: &str) -> Plan {
        let files = AllowList { read: vec![path.into()], write: vec![path.into()] };
        Plan { files: Some(files), hidden_files: vec![path.into()], ..Plan::default() }
    }

    /// The profile's code with its strings left out, and those strings as a reader of Scheme gets them.
    fn split(profile: &str) -> (String, Vec<String>) {
        let mut code = String::new();
        let mut strings = Vec::new();
        let mut characters = profile.chars();
        while let Some(character) = characters.next() {
            if character != '"' {
                code.push(character);
                continue;
            }
            let next_in_string = || match characters.next().unwrap() {
                '"' => None,
                '\\' => characters.next(),
                other => Some(other),
            };
            strings.push(std::iter::from_fn(next_in_string).collect());
        }
        (code, strings)
    }

    #[test]
    fn the_default_hides_the_home_its_socket_and_the_sessions_services() {
        let expected = r#"(version 1)
(allow default)
(deny job-creation lsopen appleevent-send)
(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc"))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(deny file-read-data file-read-xattr file-write* (subpath "/Users/me/.clotho"))
(deny network-outbound (remote unix-socket (subpath "/Users/me/.clotho")))
(deny file-write-unlink (literal "/"))
(deny file-write-unlink (literal "/Users"))
(deny file-write-unlink (literal "/Users/me"))"#;
        assert_eq!(profile(&default_plan(), None).unwrap(), expected);

        let with_bus = profile(&Plan { allows_bus: true, ..default_plan() }, None).unwrap();
        assert!(!with_bus.contains("SecurityServer"));
    }

    #[test]
    fn a_limited_network_allows_only_the_proxys_port() {
        let allowed = |network, port| {
            let profile = profile(&Plan { network, allows_sockets: false, ..default_plan() }, port).unwrap();
            assert!(profile.contains("(deny network-outbound (remote ip))"));
            assert!(profile.contains("(deny network-outbound (remote unix-socket))"));
            profile.lines().filter(|rule| rule.starts_with("(allow network")).collect::<String>()
        };
        assert_eq!(allowed(Network::None, None), "");
        assert_eq!(allowed(Network::Proxied, Some(4711)), r#"(allow network-outbound (remote tcp "localhost:4711"))"#);
    }

    #[test]
    fn what_is_hidden_stays_so_below_a_listed_folder() {
        let files = AllowList { read: vec!["/data".into()], write: vec!["/Users/me".into()] };
        let profile = profile(&Plan { files: Some(files), ..default_plan() }, None).unwrap();
        let in_order = [
            "(deny file-read-data file-read-xattr file-write*)",
            r#"(allow file-read-data file-read-xattr (subpath "/data"))"#,
            r#"(allow file-read-data file-read-xattr file-write* (subpath "/Users/me"))"#,
            r#"(deny file-read-data file-read-xattr file-write* (subpath "/Users/me/.clotho"))"#,
        ];
        assert!(in_order.map(|rule| profile.find(rule).unwrap()).is_sorted());
    }

    #[test]
    fn a_path_with_a_control_character_is_refused() {
        assert!(profile(&listing("/a\nb"), None).unwrap_err().to_string().contains("control character"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_path_stays_text(path in r##"/x[an"\\()#;|' é]{0,12}"##) {
            let (plain_code, plain_strings) = split(&profile(&listing("/plain"), None).unwrap());
            let expected: Vec<_> = plain_strings.iter().map(|text| text.replace("/plain", &path)).collect();
            prop_assert_eq!(split(&profile(&listing(&path), None).unwrap()), (plain_code, expected));
        }
    }
}
