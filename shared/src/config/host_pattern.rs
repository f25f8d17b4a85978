//! One item of a sandbox's list of hosts.

use std::fmt;
use std::net::Ipv6Addr;
use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Host;

use crate::UsageError;

const MAX_NAME_LENGTH: usize = 253;

/// `host`, or `*.host` for every name below it. Either may end in `:port`; without one, every port matches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    host: Host,
    is_wildcard: bool,
    port: Option<NonZeroU16>,
}

impl HostPattern {
    /// `host` is a name or an address. Letter case, a final dot and the brackets of IPv6 make no difference.
    pub fn matches(&self, host: &str, port: u16) -> bool {
        self.port.is_none_or(|own| own.get() == port) && parse_host(host).is_some_and(|host| self.matches_host(&host))
    }

    pub fn is_wildcard(&self) -> bool {
        self.is_wildcard
    }

    /// Whether this matches everything that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let is_same = self.host == other.host && self.is_wildcard == other.is_wildcard;
        let covers_hosts = is_same || (self.is_wildcard && self.matches_host(&other.host));
        covers_hosts && (self.port.is_none() || self.port == other.port)
    }

    fn matches_host(&self, host: &Host) -> bool {
        match (&self.host, host) {
            (Host::Domain(own), Host::Domain(name)) if self.is_wildcard => {
                name.strip_suffix(own.as_str()).is_some_and(|start| start.ends_with('.'))
            }
            (own, host) => own == host,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (text, None),
        };
        let below = host.strip_prefix("*.");
        let pattern = Self { host: parse_host(below.unwrap_or(host))?, is_wildcard: below.is_some(), port };

        let is_name = matches!(pattern.host, Host::Domain(_));
        (is_name || !pattern.is_wildcard).then_some(pattern)
    }
}

fn parse_host(text: &str) -> Option<Host> {
    if let Ok(address) = text.parse::<Ipv6Addr>() {
        return Some(Host::Ipv6(address));
    }

    // A URL's host may hold escapes and punctuation that no name in the DNS has.
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    };
    match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
        _ if text.contains('%') => None,
        Host::Domain(name) if name.len() > MAX_NAME_LENGTH || !name.split('.').all(is_label) => None,
        host => Some(host),
    }
}

impl FromStr for HostPattern {
    type Err = UsageError;

    fn from_str(text: &str) -> Result<Self, UsageError> {
        let text = text.trim();
        // A URL is not quoted, since it may hold a password.
        if text.contains(['/', '@']) {
            return Err(UsageError("give a host without a scheme or a path, such as api.example.com".into()));
        }
        if matches!(text, "all" | "none" | "*") {
            return Err(UsageError(r#""all" and "none" stand alone, in place of a list of hosts"#.into()));
        }
        let error = || format!("{text:?} is not a host; write example.com, *.example.com or example.com:443");
        Self::parse(text).ok_or_else(|| UsageError(error()))
    }
}

impl TryFrom<String> for HostPattern {
    type Error = UsageError;

    fn try_from(text: String) -> Result<Self, UsageError> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let wildcard = if self.is_wildcard { "*." } else { "" };
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        write!(formatter, "{wildcard}{}{port}", self.host)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NAME: &str = "[b-m]{1,3}(\\.[b-m]{1,3}){0,2}";
    const PATTERN: &str = "(\\*\\.)?[bc](\\.[bc]){0,2}(:[12])?";

    fn pattern(text: &str) -> HostPattern {
        text.parse().unwrap()
    }

    #[test]
    fn a_host_matches_however_it_is_spelt() {
        for (written, host, port, expected) in [
            ("Example.COM", "example.com.", 80, true),
            ("example.com:443", "example.com", 443, true),
            ("example.com:443", "example.com", 80, false),
            ("bücher.example", "xn--bcher-kva.example", 443, true),
            ("[::1]:8080", "::1", 8080, true),
            ("::1", "[0::1]", 1, true),
            ("127.0.0.1", "localhost", 80, false),
            ("*.example.com", "other.test/.example.com", 80, false),
            ("*.example.com", "other.test%2e.example.com", 80, false),
            ("*.example.com", ".example.com", 80, false),
        ] {
            assert_eq!(pattern(written).matches(host, port), expected, "{written} and {host}:{port}");
        }
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        let texts =
            ["", "*", "*.", "a.*.b", "*a.b", "*.10.0.0.1", "a:0", "a:65536", "a:", "a b", "a,b", "a..b", "none"];
        for text in texts.into_iter().chain(["https://a.b", "a.b/c", "me@a.b", "10.0.0.0/8", "a\"b", "$HOST"]) {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_name_matches_only_itself_and_a_wildcard_only_what_is_below(name in NAME, other in NAME, port: u16) {
            let exact = pattern(&name);
            let wildcard = pattern(&format!("*.{name}"));
            let below = format!("{other}.{name}");
            let lookalike = format!("x{name}");
            let above = format!("{name}.x");

            prop_assert_eq!(exact.matches(&other, port), name == other);
            prop_assert!(wildcard.matches(&below, port) && !exact.matches(&below, port));
            for host in [&name, &lookalike, &above] {
                prop_assert!(!wildcard.matches(host, port));
            }
        }

        #[test]
        fn what_is_accepted_is_plain_text_and_reads_back_the_same(text in "[a-c0-2*.:\\[\\]\"%é -]{0,8}") {
            if let Ok(read) = text.parse::<HostPattern>() {
                let written = read.to_string();
                prop_assert!(written.chars().all(|c| c.is_ascii_alphanumeric() || "*.:[]-_".contains(c)));
                prop_assert_eq!(pattern(&written), read);
            }
        }

        #[test]
        fn a_pattern_covers_another_exactly_when_it_matches_all_of_its_hosts(wide in PATTERN, narrow in PATTERN) {
            let (wide, narrow) = (pattern(&wide), pattern(&narrow));
            let host = if narrow.is_wildcard { format!("x.{}", narrow.host) } else { narrow.host.to_string() };
            let matches_all = (1..=3).all(|port| !narrow.matches(&host, port) || wide.matches(&host, port));
            prop_assert_eq!(wide.covers(&narrow), matches_all);
        }
    }
}
