//! YAML files that people write, whose errors are reported by line and column. JSON is YAML too.

use std::fmt::Display;
use std::path::Path;

use serde::de::DeserializeOwned;
pub use serde_saphyr::Spanned;
use serde_saphyr::{Location, UserMessageFormatter};

use crate::UsageError;
use crate::config::{MARKDOWN_FENCE, NO_BREAK_SPACE};

const NO_BREAK_SPACE_ABOVE: &str = "the line above has a no-break space, as text from a web page may; type a plain one";

/// Keys that other programs' files have, and what to write instead.
pub type Advice = [(&'static [&'static str], &'static str)];

pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, UsageError> {
    parse_with_advice(path, text, &[])
}

pub fn parse_with_advice<T: DeserializeOwned>(path: &Path, text: &str, advice: &Advice) -> Result<T, UsageError> {
    // `no` and `on` stay text. A snippet could quote a secret.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let message = error.render_with_formatter(&UserMessageFormatter);
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let place = error.location().unwrap_or(Location::UNKNOWN);
        let number = place.line().saturating_sub(1) as usize;
        let line = text.lines().nth(number).unwrap_or_default();
        // `key:` and a no-break space are plain text, so the parser fails only on the line after.
        let previous = number.checked_sub(1).and_then(|number| text.lines().nth(number)).unwrap_or_default();
        let advice = advice_for(cause, line, advice).map(|advice| format!("; {advice}")).unwrap_or_default();
        let cause = if previous.contains(":\u{a0}") { NO_BREAK_SPACE_ABOVE } else { explain(cause, line) };
        UsageError(located(path, place, format!("{cause}{advice}")))
    })
}

/// For a key that is unknown or missing, or that has a plain value in place of a mapping.
fn advice_for(cause: &str, line: &str, advice: &Advice) -> Option<&'static str> {
    let key = match cause {
        "expected mapping start" => line.split(':').next()?,
        _ => cause.strip_prefix("unknown field `").or(cause.strip_prefix("missing field `"))?.split('`').next()?,
    };
    advice.iter().find(|(keys, _)| keys.contains(&key)).map(|(_, advice)| *advice)
}

fn explain<'a>(cause: &'a str, line: &str) -> &'a str {
    match cause {
        _ if line.starts_with('\u{a0}') || line.contains(":\u{a0}") || line.contains("-\u{a0}") => NO_BREAK_SPACE,
        _ if line.starts_with("```") => MARKDOWN_FENCE,
        "expected string scalar" if line.contains(": {{") => "put quotes around this template",
        "invalid i64" | "invalid u64" | "invalid u32" => "expected a whole number, without quotes",
        "invalid floating point" => "expected a number such as 0.5, without quotes",
        "expected mapping start" => "expected `key: value` lines here",
        "expected sequence start" => "expected a list here, such as [a, b]",
        "reference to unknown value" => "no anchor has this name; put quotes around text that starts with `*`",
        "unexpected character: `@'" => "put quotes around text that starts with `@`",
        "null is not allowed here" => "this needs a value",
        _ => cause,
    }
}

#[derive(Clone, Copy)]
pub enum Severity {
    Warning,
    Error,
}

/// What is wrong with one file.
pub struct Findings<'a> {
    path: &'a Path,
    text: &'a str,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'a> Findings<'a> {
    /// A longer list would distract from its first entries.
    const MAX: usize = 50;

    pub fn new(path: &'a Path) -> Self {
        Self::with_text(path, "")
    }

    /// With the file's text, a finding can point inside a value.
    pub fn with_text(path: &'a Path, text: &'a str) -> Self {
        Self { path, text: text.trim_start_matches('\u{feff}'), errors: Vec::new(), warnings: Vec::new() }
    }

    /// Points at `part` of a value, or at the value's start if the file spells that part in another way.
    pub fn report_part<T>(&mut self, severity: Severity, at: &Spanned<T>, part: &str, message: impl Display) {
        let list = match severity {
            Severity::Warning => &mut self.warnings,
            Severity::Error => &mut self.errors,
        };
        if list.len() >= Self::MAX {
            return;
        }

        let finding = match find_from(self.text, at.defined, part) {
            Some((line, column)) => format!("{}:{line}:{column}: {message}", self.path.display()),
            None => error_at(self.path, at, message),
        };
        if !list.contains(&finding) {
            list.push(finding);
        }
    }

    pub fn error<T>(&mut self, at: &Spanned<T>, message: impl Display) {
        if self.errors.len() < Self::MAX {
            self.errors.push(error_at(self.path, at, message));
        }
    }

    pub fn warn<T>(&mut self, at: &Spanned<T>, message: impl Display) {
        if self.warnings.len() < Self::MAX {
            self.warnings.push(error_at(self.path, at, message));
        }
    }

    /// The warnings, if there are no errors.
    pub fn into_result(self) -> Result<Vec<String>, UsageError> {
        if self.errors.is_empty() { Ok(self.warnings) } else { Err(UsageError(self.errors.join("\n"))) }
    }
}

/// `PATH:LINE:COL: message`.
pub fn error_at<T>(path: &Path, at: &Spanned<T>, message: impl Display) -> String {
    located(path, at.referenced, message)
}

/// The line and column at which the first line of `part` next occurs.
fn find_from(text: &str, start: Location, part: &str) -> Option<(usize, usize)> {
    let part = part.lines().next()?;
    let first_line = start.line() as usize;
    let mut lines = (1..).zip(text.lines()).skip(first_line.saturating_sub(1));
    lines.find_map(|(number, line)| {
        let skipped = if number == first_line { start.column().saturating_sub(1) as usize } else { 0 };
        let (offset, _) = line.char_indices().nth(skipped)?;
        let (before, _) = line[offset..].split_once(part)?;
        Some((number, skipped + before.chars().count() + 1))
    })
}

fn located(path: &Path, place: Location, message: impl Display) -> String {
    format!("{}:{}:{}: {message}", path.display(), place.line().max(1), place.column().max(1))
}
