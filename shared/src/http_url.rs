//! URLs that start with `http://` or `https://`.

use url::Url;

/// `None` for any other scheme, and for text that is not a URL.
pub fn parse(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(is_http)
}

pub fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}
