//! A glob for a named argument's value, such as `web-*`.

use globset::GlobBuilder;

use crate::glob::Glob;

#[derive(Debug)]
pub struct TextPattern {
    exact: Glob,
    any_case: Glob,
    number: Option<f64>,
    may_leave_folder: bool,
}

impl TextPattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let compile = |text: &str| Glob::compile(GlobBuilder::new(text).empty_alternates(true));
        Ok(Self {
            exact: compile(text)?,
            any_case: compile(&text.to_lowercase())?,
            number: text.parse().ok(),
            may_leave_folder: text == "*" || leaves_folder(text),
        })
    }

    /// The value may be a path, or go into one, so `docs/*` does not allow `docs/../secrets`.
    pub fn allows(&self, value: &str) -> bool {
        self.exact.is_match(value) && (self.may_leave_folder || !leaves_folder(value))
    }

    /// Many services take `ACME` for `acme`, and `1.0` for `1`.
    pub fn restricts(&self, value: &str) -> bool {
        let trimmed = value.trim();
        self.exact.is_match(value)
            || self.any_case.is_match(&trimmed.to_lowercase())
            || self.number.is_some_and(|number| trimmed.parse() == Ok(number))
    }
}

pub(super) fn leaves_folder(text: &str) -> bool {
    text.split(['/', '\\']).any(|part| part == "..")
}
