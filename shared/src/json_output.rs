//! What a command has printed under `--json`, so that its stdout can be made to parse however it ends.
//!
//! The state is the process's, as stdout is. Each crate that prints a result asks [`hold`] first.

use std::sync::{Mutex, PoisonError};

/// The JSON that is on stdout already.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Printed {
    #[default]
    Nothing,
    /// One value on each line, which an error may follow.
    Lines,
    /// The command's result, which nothing may follow.
    Result,
}

#[derive(Debug, Default)]
pub struct JsonOutput {
    pub printed: Printed,
    /// What the command would have printed for a person.
    pub text: String,
    pub errors: Vec<String>,
}

static CURRENT: Mutex<Option<JsonOutput>> = Mutex::new(None);

fn with_current<T>(work: impl FnOnce(&mut Option<JsonOutput>) -> T) -> T {
    work(&mut CURRENT.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Returns `None` without `--json`.
fn update<T>(change: impl FnOnce(&mut JsonOutput) -> T) -> Option<T> {
    with_current(|current| current.as_mut().map(change))
}

pub fn begin() {
    with_current(|current| *current = Some(JsonOutput::default()));
}

pub fn end() -> Option<JsonOutput> {
    with_current(Option::take)
}

pub fn is_on() -> bool {
    with_current(|current| current.is_some())
}

/// Keeps text that is not JSON off stdout. Returns `false` without `--json`, when the caller prints it.
pub fn hold(text: &str) -> bool {
    update(|output| output.text.push_str(text)).is_some()
}

/// Takes back the text that has been held so far.
pub fn release() -> String {
    update(|output| std::mem::take(&mut output.text)).unwrap_or_default()
}

pub fn mark(printed: Printed) {
    update(|output| output.printed = printed);
}

/// Notes a reason for the command's failure.
pub fn add_error(reason: &str) {
    update(|output| output.errors.push(reason.into()));
}
