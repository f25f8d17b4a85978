//! A JSON file with comments, whose errors are reported by line and column.

use std::collections::HashSet;
use std::path::Path;

use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, ast};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{UsageError, text};

pub const MARKDOWN_FENCE: &str = "this is a Markdown fence; remove it, and the one at the end";
pub const NO_BREAK_SPACE: &str = "this line has a no-break space, as text from a web page may; type a plain one";
/// A parsed value takes a hundred times the two bytes in which it can be written.
const MAX_VALUES: usize = 500_000;
/// Each one that is read costs another pass over its object.
const MAX_QUOTED_VALUES: usize = 64;
/// Keys under which people write `8080` and `true` where text is meant.
const TEXT_KEYS: [&str; 5] = ["args", "authorize_params", "env", "headers", "listen"];
/// Keys whose values are keywords, in whatever letter case.
const KEYWORD_KEYS: [&str; 10] =
    ["assertion_audience", "era", "private", "transport", "type", "scope", "pin", "flow", "mode", "credential_store"];

/// Comments and trailing commas are common, so they are allowed. The parser's other extensions hide mistakes.
pub(super) fn syntax() -> ParseOptions {
    ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    }
}

pub struct Document<'a> {
    path: &'a Path,
    line_starts: Vec<usize>,
    text: &'a str,
    pub(super) root: Option<ast::Object<'a>>,
}

impl<'a> Document<'a> {
    pub fn parse(path: &'a Path, text: &'a str) -> Result<Self, UsageError> {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut document = Self { path, line_starts, text, root: None };
        if let Some(offset) = first_value_past_limit(text) {
            return Err(document.error(offset, format!("more than the limit of {MAX_VALUES} keys and values")));
        }

        let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &syntax())
            .map_err(|error| document.explain(&error))?;
        match parsed.value {
            Some(ast::Value::Object(root)) => document.root = Some(root),
            Some(other) => return Err(document.error(other.start(), "expected an object: { … }")),
            None => {}
        }
        Ok(document)
    }

    /// The whole document as a `T`, with the paths of the keys that `T` has no place for.
    pub fn read<T: DeserializeOwned>(&self) -> Result<(T, Vec<String>), UsageError> {
        let Some(root) = &self.root else {
            let empty = serde_json::from_str("{}").map_err(|error| self.error(0, error))?;
            return Ok((empty, Vec::new()));
        };
        self.deserialize(root, self.members(&root.properties, false)?)
    }

    /// Another program's file, as it is: that program may allow a key twice, and its nulls are kept.
    pub fn to_value(&self) -> Value {
        self.root.clone().map_or_else(Value::default, |root| ast::Value::Object(root).into())
    }

    /// An error at the deepest of these nested keys that exists.
    pub(crate) fn error_at(&self, keys: &[&str], message: impl std::fmt::Display) -> UsageError {
        let offset = self.root.as_ref().map_or(0, |root| offset_of(root, keys.iter().copied()));
        self.error(offset, message)
    }

    /// The parser's messages do not explain the mistakes that come from pasting out of a web page.
    fn explain(&self, error: &ParseError) -> UsageError {
        let is_fence = |start: &&usize| self.text[**start..].trim_start_matches([' ', '\t']).starts_with("```");
        if let Some(fence) = self.line_starts.iter().find(is_fence) {
            return self.error(*fence, MARKDOWN_FENCE);
        }

        let at = error.range().start;
        let cause = match error.kind() {
            _ if self.text.get(at..).is_some_and(|rest| rest.starts_with(['“', '”', '‘', '’'])) => {
                r#"this is a curly quote; JSON needs the straight one, ""#
            }
            _ if self.text.trim_start().starts_with('"') => "the file must be one object; put { and } around it",
            ParseErrorKind::MultipleRootJsonValues => {
                "the file's object has ended before this; join the two, or fix the braces"
            }
            other => return self.error(at, other),
        };
        self.error(at, cause)
    }

    /// `PATH:LINE:COL: message`.
    pub(super) fn error(&self, offset: usize, message: impl std::fmt::Display) -> UsageError {
        let line = self.line_starts.partition_point(|start| *start <= offset);
        let line_start = self.line_starts[line - 1];
        let column = self.text[line_start..self.text.floor_char_boundary(offset)].chars().count() + 1;
        UsageError(format!("{}:{line}:{column}: {message}", self.path.display()))
    }

    /// Turns `members`, which were read from `object`, into a `T`, and lists the unknown keys.
    pub(super) fn deserialize<T: DeserializeOwned>(
        &self,
        object: &ast::Object,
        members: Map<String, Value>,
    ) -> Result<(T, Vec<String>), UsageError> {
        let mut value = Value::Object(members);
        let mut unquoted = 0;
        loop {
            let mut unknown = Vec::new();
            let mut note = |path: serde_ignored::Path| unknown.push(path.to_string().replace("?.", ""));
            let error = match serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&value, &mut note)) {
                Ok(read) => return Ok((read, unknown)),
                Err(error) => error,
            };

            let keys: Vec<_> = error.path().iter().map(ToString::to_string).collect();
            let cause = error.inner().to_string();
            if unquoted < MAX_QUOTED_VALUES && unquote(&mut value, &keys, &cause).is_some() {
                unquoted += 1;
                continue;
            }
            let message = format!("`{}`: {}", error.path(), without_value(&cause));
            return Err(self.error(offset_of(object, keys.iter().map(String::as_str)), message));
        }
    }

    /// Properties as JSON. A `null` counts as absent.
    pub(super) fn members<'p>(
        &self,
        properties: impl IntoIterator<Item = &'p ast::ObjectProp<'p>>,
        as_text: bool,
    ) -> Result<Map<String, Value>, UsageError> {
        let mut members = Map::new();
        let mut seen = HashSet::new();
        for property in properties {
            let key = property.name.as_str();
            if !seen.insert(key) {
                return Err(self.error(property.start(), format!("`{key}` is given twice; keep one")));
            }

            let value = match self.value(&property.value, as_text || TEXT_KEYS.contains(&key))? {
                Value::Null => continue,
                Value::String(word) if !as_text && KEYWORD_KEYS.contains(&key) => word.trim().to_lowercase().into(),
                value => value,
            };
            members.insert(key.into(), value);
        }
        Ok(members)
    }

    fn value(&self, node: &ast::Value, as_text: bool) -> Result<Value, UsageError> {
        Ok(match node {
            // The literal's own text, so that the version 1.10 does not become 1.1.
            ast::Value::NumberLit(number) if as_text => number.value.into(),
            ast::Value::BooleanLit(boolean) if as_text => boolean.value.to_string().into(),
            ast::Value::Object(object) => self.members(&object.properties, as_text)?.into(),
            ast::Value::Array(array) => {
                array.elements.iter().map(|item| self.value(item, as_text)).collect::<Result<_, _>>()?
            }
            scalar => scalar.clone().into(),
        })
    }
}

/// Where the deepest of these nested keys that exists begins.
pub(super) fn offset_of<'k>(object: &ast::Object, keys: impl IntoIterator<Item = &'k str>) -> usize {
    let mut offset = object.start();
    let mut current = Some(object);
    for key in keys {
        let Some(property) = current.and_then(|object| object.get(key)) else { break };
        offset = property.start();
        current = property.value.as_object();
    }
    offset
}

/// Turns the text under these keys into the number or the boolean that serde expected there, if it is one.
fn unquote(root: &mut Value, keys: &[String], cause: &str) -> Option<()> {
    let (_, expected) = cause.strip_prefix("invalid type: string")?.rsplit_once(", expected ")?;
    let slot = keys.iter().try_fold(root, |value, key| value.get_mut(key))?;
    let text = slot.as_str()?.trim();
    *slot = match expected {
        "a boolean" => text::as_boolean(text)?.into(),
        "f64" if keys.last()?.ends_with("timeout") => text::as_seconds(text)?.into(),
        "f32" | "f64" | "i32" | "i64" | "u16" | "u32" | "u64" | "usize" => Value::Number(text.parse().ok()?),
        _ => return None,
    };
    Some(())
}

/// Counting stops at a mistake, which the parser reports.
fn first_value_past_limit(text: &str) -> Option<usize> {
    if text.len() <= MAX_VALUES {
        return None;
    }

    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut count = 0;
    while count <= MAX_VALUES {
        match scanner.scan().ok()?? {
            Token::CloseBrace | Token::CloseBracket | Token::Comma | Token::Colon => {}
            Token::CommentLine(_) | Token::CommentBlock(_) => {}
            _ => count += 1,
        }
    }
    Some(scanner.token_start())
}

/// serde quotes a value of the wrong type, and in a config that may be a secret. It also names types as Rust does.
fn without_value(message: &str) -> String {
    let parts = message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "));
    let Some((found, expected)) = parts else { return message.into() };

    let found = match found.split(' ').next() {
        Some("string") => "text",
        Some("integer" | "floating") => "a number",
        Some("boolean") => "a boolean",
        Some("sequence") => "a list",
        Some("map") => "an object",
        _ => found,
    };
    let expected = match expected {
        "a sequence" => "a list",
        "f64" => "a number",
        "u32" => "a whole number",
        _ if expected == "a map" || expected.starts_with("struct ") => "an object",
        _ => expected,
    };
    format!("expected {expected}, not {found}")
}
