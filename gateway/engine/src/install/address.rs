//! A remote server's address, as it is written in an entry.

use anyhow::Result;
use clotho_shared::bail_usage;
use clotho_shared::http_url;
use clotho_shared::variables::{Environment, expand};

/// The error does not quote the address, since a secret may be in it.
pub(super) fn check(written: &str, secrets: &[&Environment]) -> Result<()> {
    let lookup = |name: &str| secrets.iter().find_map(|secrets| secrets.get(name)).map(String::from);
    if expand(written, lookup).is_ok_and(|address| http_url::parse(&address).is_none()) {
        bail_usage!("nothing was changed: with these settings, its address is not like https://host/mcp");
    }
    Ok(())
}

/// Whether both have one scheme, host and port. If a setting hides those, the whole text must be the same.
pub(super) fn has_same_origin(old: &str, new: &str) -> bool {
    let origin = |written| Some(http_url::parse(&expand(written, |name| Some(name.into())).ok()?)?.origin());
    old == new || origin(old).is_some_and(|old| Some(old) == origin(new))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_path_and_the_query_may_differ() {
        for (old, new, expected) in [
            ("https://a.invalid/sse", "https://A.invalid:443/mcp?key=${KEY}", true),
            ("https://a.invalid/mcp", "https://a.invalid/<team>/mcp", true),
            ("${BASE}/mcp", "${BASE}/mcp", true),
            ("${BASE}/mcp", "${BASE}.b.invalid/mcp", false),
            ("https://a.invalid/mcp", "http://a.invalid/mcp", false),
            ("https://a.invalid/mcp", "https://a.invalid:1/mcp", false),
            ("https://a.invalid/mcp", "https://a.invalid@b.invalid/mcp", false),
            ("https://a.invalid/mcp", "https://a.invalid<more>/mcp", false),
        ] {
            assert_eq!(has_same_origin(old, new), expected, "{old} and {new}");
        }
    }
}
