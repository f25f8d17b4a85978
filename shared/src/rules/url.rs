//! A pattern for a web address, such as `https://docs.rs/*`. The parts are matched one by one, so that a `*` in the
//! host cannot reach into the path, and a user name cannot pass for the host.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::{Match, text, wildcard};
use crate::http_url;

#[derive(Debug)]
pub struct UrlPattern {
    scheme: Option<String>,
    host: String,
    /// The scheme's own when absent.
    port: Option<String>,
    /// With the query, and decoded.
    path: String,
}

impl UrlPattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        // Claude Code writes a site as `domain:docs.rs`.
        let text = text.strip_prefix("domain:").unwrap_or(text);
        let (scheme, rest) = match text.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
            Some((scheme, rest)) => (Some(scheme.to_ascii_lowercase()), rest),
            None => (None, text),
        };
        let (site, path) = rest.find('/').map_or((rest, "/*"), |slash| rest.split_at(slash));
        let (host, port) = match site.rsplit_once(':').filter(|_| !site.ends_with(']')) {
            Some((host, port)) => (host, Some(port)),
            None if site == "*" => (site, Some("*")),
            None => (site, None),
        };
        if host.is_empty() || host.contains(|c: char| !c.is_ascii_alphanumeric() && !"*.-_[]:".contains(c)) {
            return Err("its address needs a host in ASCII, as in `https://docs.rs/*`".into());
        }
        if port.is_some_and(|port| port.is_empty() || port.contains(|c: char| !c.is_ascii_digit() && c != '*')) {
            return Err("the port in its address must be a number or `*`".into());
        }
        Ok(Self { scheme, host: host.to_ascii_lowercase(), port: port.map(Into::into), path: decode(path) })
    }

    pub fn allows(&self, address: &str) -> bool {
        // Other parsers end the host at another place in such an address.
        let is_ambiguous = address.trim().contains(|c: char| c == '\\' || c.is_control());
        let Some(url) = Url::parse(address).ok().filter(|_| !is_ambiguous) else { return false };

        let is_same_scheme = match &self.scheme {
            Some(scheme) => wildcard::matches(scheme, '*', url.scheme()),
            None => http_url::is_http(&url),
        };
        let is_same_port = self.port.as_ref().map_or(url.port().is_none(), |port| has_port(&url, port));
        // `docs.rs*` must not allow `docs.rs.example.com`.
        let is_same_host = self.host == "*" || wildcard::matches(self.host.trim_end_matches('*'), '*', host_of(&url));
        // Some servers decode `..%2f` before they resolve the path.
        let leaves_folder = text::leaves_folder(&decode(url.path()));

        is_same_scheme
            && is_same_host
            && is_same_port
            && url.username().is_empty()
            && !leaves_folder
            && wildcard::matches(&self.path, '*', &path_of(&url))
    }

    /// It holds for any scheme and letter case, and for any port unless it names one.
    pub fn restricts(&self, address: &str) -> Match {
        let Some(url) = Url::parse(address).ok().filter(Url::has_host) else {
            return Match::Unknown("the address is not like https://host/path");
        };
        let pattern = self.path.to_lowercase();
        let matches_path = |path: String| {
            let mut path = path.to_lowercase();
            while path.contains("//") && !pattern.contains("//") {
                path = path.replace("//", "/");
            }
            // Most servers take `/admin` and `/admin/` for one page.
            let bare = path.strip_suffix('/').unwrap_or(&path);
            [bare, &format!("{bare}/")].iter().any(|path| wildcard::matches(&pattern, '*', path))
        };
        let is_same_path = wildcard::matches(&self.path, '*', &path_of(&url))
            || [path_of(&url), decode(url.path())].into_iter().any(matches_path);
        Match::from(
            wildcard::matches(&self.host, '*', host_of(&url))
                && self.port.as_ref().is_none_or(|port| has_port(&url, port))
                && is_same_path,
        )
    }
}

fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

fn has_port(url: &Url, pattern: &str) -> bool {
    url.port_or_known_default().is_some_and(|port| wildcard::matches(pattern, '*', &port.to_string()))
}

fn path_of(url: &Url) -> String {
    decode(&url[Position::BeforePath..Position::AfterQuery])
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_allowed_only_on_the_site_that_the_pattern_names() {
        for (pattern, address, expected) in [
            ("https://docs.rs/*", "https://DOCS.rs:443/serde?x=1#top", true),
            ("https://docs.rs/*", "https://docs.rs", true),
            ("docs.rs", "http://docs.rs/a", true),
            ("https://docs.rs*", "https://docs.rs/a", true),
            ("https://*.docs.rs/*", "https://a.b.docs.rs/", true),
            ("http://[::1]:*/*", "http://[::1]:81/a", true),
            ("*", "https://example.com:8443/a", true),
            ("https://docs.rs*", "https://docs.rs.example.com/", false),
            ("https://docs.rs/*", "https://docs.rs@example.com/", false),
            ("https://docs.rs/*", r"https://docs.rs\@example.com/", false),
            ("https://*.docs.rs/*", "https://example.com/a.docs.rs/", false),
            ("https://docs.rs/*", "http://docs.rs/", false),
            ("https://docs.rs/*", "https://docs.rs:8443/", false),
            ("https://docs.rs/a/*", "https://docs.rs/a/%2e%2e/b", false),
            ("https://docs.rs/a/*", "https://docs.rs/a/..%2fb", false),
            ("*", "file:///etc/passwd", false),
        ] {
            assert_eq!(UrlPattern::parse(pattern).unwrap().allows(address), expected, "{pattern} {address}");
        }
    }

    #[test]
    fn no_other_spelling_gets_past_a_restriction() {
        let pattern = UrlPattern::parse("https://example.com/admin").unwrap();
        for address in ["http://me@EXAMPLE.com.:8080//Admin?x", " https://example.com/a/../%61dmin#b"] {
            assert_eq!(pattern.restricts(address), Match::Yes, "{address}");
        }
        assert_eq!(pattern.restricts("https://example.com/admin/"), Match::Yes);
        assert_eq!(UrlPattern::parse("a.b/admin/*").unwrap().restricts("https://a.b/admin?x"), Match::Yes);
        assert_eq!(UrlPattern::parse("a.b/x/*/y").unwrap().restricts("https://a.b/x//y"), Match::Yes);
        assert_eq!(pattern.restricts("https://example.com/administrators"), Match::No);
        assert!(matches!(pattern.restricts("example.com/admin"), Match::Unknown(_)));
    }
}
