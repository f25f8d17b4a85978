//! The files of `page/`, which are part of the executable. They hold no data, so they need no token.

use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/page.rs"));

pub(super) fn get(path: &str) -> Option<Response> {
    // A server's login comes back to `/callback`, where the page's script finishes it.
    let path = if matches!(path, "/" | "/callback") { "/index.html" } else { path };
    let (_, text) = FILES.iter().find(|(route, _)| *route == path)?;

    let content_type = match path.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(([(CONTENT_TYPE, content_type)], *text).into_response())
}
