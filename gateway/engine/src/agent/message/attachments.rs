//! Attaching the files that a message names. Each is read by a built-in, through the door, so the rules, the
//! sandbox and the call log hold for it as for any other read.

use std::path::{Component, Path};

use anyhow::{Result, bail, ensure};
use clotho_gateway_base::caller::Caller;
use clotho_gateway_base::journal;
use clotho_gateway_core::door::{self, Request};
use clotho_gateway_core::{Access, ApprovalMode, Grant, Session};
use clotho_shared::blocking::run_blocking;
use clotho_shared::json::Json;
use clotho_shared::text::count;
use clotho_shared::wire::Origin;
use serde_json::json;
use url::Url;

use super::file_mentions::{FileReference, Lines, find_mentions};
use super::server_mentions::split_server;
use crate::agent::content::{MAX_IMAGES, parts_of_result};
use crate::agent::tools::page::Page;
use crate::agent::{Part, ToolUse, TurnObserver, TurnWarning, Update, text_of};

const MAX_FILES: usize = 20;
const MAX_TEXT_BYTES: usize = 50_000;
/// Pasted code may be full of words that start with `@`.
const MAX_WORDS_TRIED: usize = 1000;

struct Attached {
    parts: Vec<Part>,
    /// For the user, as in "12 lines".
    summary: String,
    is_cut: bool,
}

impl Attached {
    fn warn_if_cut(&self, observer: &dyn TurnObserver, file: &FileReference) {
        if self.is_cut {
            let how = format!("cut to {}; the model can read the rest", self.summary);
            observer.show(Update::Warning(TurnWarning::Truncated { what: &file.path, how: &how }));
        }
    }
}

/// The files and folders that `typed` mentions. One that looks like a path and does not exist gets a warning.
pub(super) fn mentioned_files(session: &Session, observer: &dyn TurnObserver, typed: &str) -> Vec<FileReference> {
    let servers = session.servers();

    let mut files = Vec::new();
    for (index, mention) in find_mentions(typed).enumerate() {
        if index == MAX_WORDS_TRIED {
            let how = format!("searched for files only in its first {MAX_WORDS_TRIED} words with @");
            observer.show(Update::Warning(TurnWarning::Truncated { what: "your message", how: &how }));
            break;
        }
        if mention.readings.iter().any(|reading| split_server(&servers, &reading.path).is_some()) {
            continue;
        }
        let exists = |reading: &&FileReference| session.folders().absolute(&reading.path).exists();
        if let Some(file) = run_blocking(|| mention.readings.iter().find(exists)) {
            if !files.contains(file) {
                files.push(file.clone());
            }
        } else if let Some(path) =
            run_blocking(|| mention.intended_path(|folder| session.folders().absolute(folder).is_dir()))
        {
            observer.show(Update::Warning(TurnWarning::NoSuchFile(path)));
        }
    }
    files
}

/// The file that an editor links to, if the link is to one on this machine.
pub(super) fn linked_file(session: &Session, uri: &str) -> Option<FileReference> {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    let path = url.to_file_path().ok()?;
    let path = match path.strip_prefix(&session.client.folder) {
        Ok(inside) if !inside.as_os_str().is_empty() && !inside.starts_with("~") => inside,
        _ => &path,
    };
    Some(FileReference { path: path.to_str()?.into(), lines: url.fragment().and_then(Lines::parse) })
}

/// Nothing here fails the message, since its text may only happen to name files.
pub(super) async fn attach_files(
    session: &Session,
    observer: &dyn TurnObserver,
    files: &[FileReference],
    origin: Origin,
) -> Vec<Part> {
    let warn_of_limit = |limit: usize, noun: &str| {
        let how = format!("sent with only its first {}", count(limit, noun));
        observer.show(Update::Warning(TurnWarning::Truncated { what: "your message", how: &how }));
    };

    let mut parts = Vec::new();
    for file in files.iter().take(MAX_FILES) {
        parts.extend(match origin {
            Origin::Typed | Origin::Pasted => attach_as_call(session, observer, file, origin).await,
            Origin::Script => attach_quietly(session, observer, file).await,
        });
    }

    if files.len() > MAX_FILES {
        warn_of_limit(MAX_FILES, "file");
    }
    if parts.iter().filter(|part| matches!(part, Part::Image { .. })).count() > MAX_IMAGES {
        warn_of_limit(MAX_IMAGES, "image");
    }
    parts
}

/// If it fails, the model is told why.
async fn attach_as_call(
    session: &Session,
    observer: &dyn TurnObserver,
    file: &FileReference,
    origin: Origin,
) -> Vec<Part> {
    let mut arguments = json!({"path": file.path});
    if let Some(Lines { first, last }) = file.lines {
        arguments["lines"] = format!("{first}-{last}").into();
    }
    let call = ToolUse { id: format!("attach-{}", journal::new_id()), name: "attach".into(), arguments };
    observer.show(Update::CallBegan {
        id: &call.id,
        tool: &call.name,
        arguments: &Json::of(&call.arguments),
        parent: None,
    });

    match read(session, &*observer.caller(Some(&call)), file, origin).await {
        Ok(attached) => {
            observer.show(Update::CallEnded { id: &call.id, is_error: false, text: &attached.summary, change: None });
            attached.warn_if_cut(observer, file);
            attached.parts
        }
        Err(reason) => {
            observer.show(Update::CallEnded { id: &call.id, is_error: true, text: &reason, change: None });
            vec![Part::text(TurnWarning::NotAttached { path: &file.path, reason: &reason }.to_string())]
        }
    }
}

/// A script gets no events for it, and if it fails, the model gets the text as it is.
async fn attach_quietly(session: &Session, observer: &dyn TurnObserver, file: &FileReference) -> Vec<Part> {
    match read(session, &*observer.caller(None), file, Origin::Script).await {
        Ok(attached) => {
            attached.warn_if_cut(observer, file);
            attached.parts
        }
        Err(reason) => {
            observer.show(Update::Warning(TurnWarning::NotAttached { path: &file.path, reason: &reason }));
            Vec::new()
        }
    }
}

/// The error has no secrets in it.
async fn read(
    session: &Session,
    caller: &dyn Caller,
    file: &FileReference,
    origin: Origin,
) -> Result<Attached, String> {
    let path = session.folders().absolute(&file.path);
    let (is_folder, is_approved) =
        run_blocking(|| (path.is_dir(), origin == Origin::Typed && naming_approves(session, &path)));
    let approval = if is_approved { ApprovalMode::Preapproved } else { ApprovalMode::AskUser };

    let access = Access { session, grant: &Grant::all(approval), caller };
    let outcome = if is_folder { list_folder(access, &file.path).await } else { read_file(access, file).await };
    outcome.map_err(|error| session.redactor().apply(&error.to_string()))
}

/// Typing a file's name is permission to read it, unless the user may not know what it holds. This blocks.
fn naming_approves(session: &Session, path: &Path) -> bool {
    let is_really_in = |folder: &Path| match (path.canonicalize(), folder.canonicalize()) {
        (Ok(path), Ok(folder)) => path.starts_with(folder),
        _ => false,
    };
    let folder = &session.client.folder;
    let seems_inside = path.starts_with(folder) && !path.components().any(|part| part == Component::ParentDir);
    // A cloned project may link an innocent name to a private file.
    let links_out = seems_inside && !is_really_in(folder);
    let is_in_home = session.gateway.home.as_ref().is_some_and(|home| is_really_in(home.path()));

    !links_out && !is_in_home && session.why_withheld(path).is_none()
}

async fn list_folder(access: Access<'_>, path: &str) -> Result<Attached> {
    let parts = call(access, "glob", Json::of(&json!({"pattern": "**", "path": path}))).await?;
    let listing = access.session.redactor().apply(&text_of(&parts));
    let (listing, is_cut) = cut(&listing);

    // Notes are in brackets.
    let files = listing.lines().filter(|line| !line.starts_with('[') && *line != "No matches.").count();
    let parts = vec![Part::text(format!("The files in the folder {path}:\n{listing}"))];
    Ok(Attached { parts, summary: format!("the names of {}", count(files, "file")), is_cut })
}

async fn read_file(access: Access<'_>, file: &FileReference) -> Result<Attached> {
    let FileReference { path, lines } = file;
    let mut arguments = Json::of(&match lines {
        Some(lines) => json!({"path": path, "offset": lines.first, "limit": lines.count()}),
        None => json!({"path": path}),
    });
    let page = Page::bound(&mut arguments);
    let parts = call(access, "read", arguments).await?;

    if let Some(image) = parts.iter().find(|part| matches!(part, Part::Image { .. })) {
        let parts = vec![Part::text(format!("The image {path} is attached.")), image.clone()];
        return Ok(Attached { parts, summary: "an image".into(), is_cut: false });
    }

    let text = access.session.redactor().apply(&text_of(&parts));
    ensure!(!text.contains('\0'), "it is not text");
    ensure!(lines.is_none() || !text.is_empty(), "it does not have that many lines");

    let numbered = page.number(&text, MAX_TEXT_BYTES);
    let shown = numbered.lines().filter(|line| !line.starts_with('[')).count();
    let wanted = text.lines().count().min(lines.map_or(usize::MAX, Lines::count));
    let (numbered, is_line_cut) = cut(&numbered);
    let summary = if is_line_cut { format!("{} kB", MAX_TEXT_BYTES / 1000) } else { count(shown, "line") };
    let parts = vec![Part::text(format!("The file {path}, with line numbers:\n{numbered}"))];
    Ok(Attached { parts, summary, is_cut: is_line_cut || shown < wanted })
}

async fn call(access: Access<'_>, tool: &str, arguments: Json) -> Result<Vec<Part>> {
    let reply = Box::pin(door::send(access, Request::tool_named(tool, arguments))).await?;
    let parts = parts_of_result(&reply.json);
    if reply.is_error {
        bail!("{}", text_of(&parts));
    }

    let is_image = reply.json.to_value_lossy()["content"][0]["type"] == "image";
    let is_usable = !is_image || matches!(parts.first(), Some(Part::Image { .. }));
    ensure!(is_usable, "a model takes only a PNG, JPEG, GIF or WebP image of up to 3.75 MiB");
    Ok(parts)
}

/// Also returns whether anything was cut.
fn cut(text: &str) -> (String, bool) {
    let text = text.trim_end_matches('\n');
    if text.len() <= MAX_TEXT_BYTES {
        return (text.into(), false);
    }
    (format!("{}\n[The rest is left out.]", &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]), true)
}
