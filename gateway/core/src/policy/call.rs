//! Whether a rule matches a call.

use std::borrow::Cow;
use std::sync::OnceLock;

use clotho_shared::blocking::{run_blocking, run_blocking_if_large};
use clotho_shared::config::Rule;
use clotho_shared::json::Json;
use clotho_shared::rules::{Calls, Condition, Folders, Match, PathPattern, ValuePattern};
use clotho_shared::{CallPattern, ToolIdentity};

use crate::secret_files::is_secret_file;
use crate::shape::are_alike;
use crate::shell::{Command, CommandLine};

const COMMAND: &str = "command";
/// For the items of a list in one argument.
const MAX_VALUES: usize = 1000;
/// For the copies of the arguments that the commands of a line get. A longer line is judged as a whole.
const MAX_BYTES_OF_PARTS: usize = 16 << 20;

pub(crate) struct Call<'a> {
    pub(super) tool: &'a ToolIdentity,
    /// `null` where only the rules for a whole tool count.
    pub(super) arguments: Json,
    pub(super) folders: Folders<'a>,
    /// It only reads, only in the client's folder, and no secret.
    pub(super) is_harmless: bool,
    line: OnceLock<Option<CommandLine>>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(tool: &'a ToolIdentity, arguments: Json, folders: Folders<'a>, is_harmless: bool) -> Self {
        Self { tool, arguments, folders, is_harmless, line: OnceLock::new() }
    }

    /// One call for each command of a plain command line that has several. Otherwise none.
    pub(super) fn parts(&self) -> Vec<Self> {
        let commands = self.line().and_then(CommandLine::plain_commands).unwrap_or_default();
        if commands.len() < 2 || commands.len() * self.arguments.as_bytes().len() > MAX_BYTES_OF_PARTS {
            return Vec::new();
        }
        let Some(arguments) = self.arguments.object() else { return Vec::new() };
        let part = |command: &Command| Self {
            arguments: arguments.clone().with(COMMAND, Json::of(&command.source)).to_json(),
            line: Some(CommandLine::of(command.clone())).into(),
            ..*self
        };
        commands.iter().map(part).collect()
    }

    /// Its `command`, if that is one string.
    pub(super) fn line(&self) -> Option<&CommandLine> {
        let parse = || match self.members_named(COMMAND).as_slice() {
            [(name, value)] if name == COMMAND => Some(CommandLine::parse(&value.as_str()?)),
            _ => None,
        };
        self.line.get_or_init(parse).as_ref()
    }

    pub(super) fn is_allowed_by(&self, rule: &CallPattern) -> bool {
        match rule.calls_of(self.tool) {
            Calls::All => true,
            Calls::Matching(conditions) => conditions.iter().all(|condition| self.satisfies(condition)),
            Calls::None | Calls::Unknown => false,
        }
    }

    pub(super) fn is_restricted_by(&self, rule: &CallPattern) -> Match {
        let conditions = match rule.calls_of(self.tool) {
            Calls::All => return Match::Yes,
            Calls::Unknown if self.arguments == Json::NULL => return Match::No,
            Calls::Unknown => return Match::Unknown("the rule is malformed"),
            Calls::Matching(conditions) => conditions,
            Calls::None if self.is_path_rule_of_twin(rule) => rule.conditions(),
            Calls::None => return Match::No,
        };
        if !self.arguments.is_object() && self.arguments != Json::NULL {
            return Match::Unknown("the arguments are not an object");
        }
        conditions.iter().map(|condition| self.may_satisfy(condition)).min().unwrap_or(Match::No)
    }

    /// Whether a rule holds for some calls of this tool, and not for all.
    pub(super) fn depends_on_arguments(&self, pattern: &CallPattern, rule: Rule) -> bool {
        match pattern.calls_of(self.tool) {
            Calls::Matching(_) => true,
            Calls::None => rule != Rule::Allow && self.is_path_rule_of_twin(pattern),
            Calls::All | Calls::Unknown => false,
        }
    }

    fn is_path_rule_of_twin(&self, rule: &CallPattern) -> bool {
        self.tool.server.is_none()
            && matches!(rule.conditions(), [only] if only.argument == "path")
            && restricting_tools(&self.tool.own).any(|tool| rule.selector().matches_name(tool))
    }

    /// Every value that a server could take for the argument must match: servers differ in which of two equal keys
    /// they read, and in whether letter case counts.
    fn satisfies(&self, condition: &Condition) -> bool {
        let members = self.members_named(&condition.argument);
        let allows = |value: &Json| match value.items() {
            Some(items) if items.len() > MAX_VALUES || matches!(condition.pattern, ValuePattern::Command(_)) => false,
            Some(items) => !items.is_empty() && items.iter().all(|item| self.allows_value(condition, item)),
            None => self.allows_value(condition, value),
        };
        members.iter().any(|(name, _)| *name == condition.argument) && members.iter().all(|(_, value)| allows(value))
    }

    fn allows_value(&self, condition: &Condition, value: &Json) -> bool {
        let Some(text) = text_of(value) else { return false };
        match &condition.pattern {
            ValuePattern::Command(pattern) => self.with_line(condition, &text, |line| line.is_allowed_by(pattern)),
            ValuePattern::Path(pattern) => {
                self.is_known_path(&text) && run_blocking(|| self.allows_path(pattern, &text))
            }
            ValuePattern::Url(pattern) => pattern.allows(&text),
            ValuePattern::Text(pattern) => run_blocking_if_large(text.len(), || pattern.allows(&text)),
        }
    }

    fn allows_path(&self, pattern: &PathPattern, path: &str) -> bool {
        let path = self.folders.absolute(path);
        if !self.is_builtin(["edit", "write"]) {
            return pattern.allows(&path, self.folders);
        }
        // Whether an edit succeeds tells what the file holds.
        pattern.allows_change(&path, self.folders) && !(pattern.ends_with_wildcard() && is_secret_file(&path))
    }

    fn may_satisfy(&self, condition: &Condition) -> Match {
        let mut values = Vec::new();
        for (_, value) in self.members_named(&condition.argument) {
            let items = items_of(&value);
            if items.is_some() && matches!(condition.pattern, ValuePattern::Command(_)) {
                return Match::Unknown("the command is a list");
            }
            if items.is_none() || value.is_string() {
                values.push(value);
            }
            values.extend(items.into_iter().flatten());
        }
        if values.len() > MAX_VALUES {
            return Match::Unknown("the argument has too many values");
        }
        values.iter().map(|value| self.restricts_value(condition, value)).max().unwrap_or(Match::No)
    }

    fn restricts_value(&self, condition: &Condition, value: &Json) -> Match {
        let Some(text) = text_of(value) else { return Match::Unknown("the argument is not text or a number") };
        match &condition.pattern {
            ValuePattern::Command(pattern) => self.with_line(condition, &text, |line| line.is_restricted_by(pattern)),
            ValuePattern::Path(_) if !self.is_known_path(&text) => Match::Unknown("the path is not absolute"),
            ValuePattern::Path(pattern) => {
                run_blocking(|| pattern.restricts(&self.folders.absolute(&*text), self.folders))
            }
            ValuePattern::Url(pattern) => pattern.restricts(&text),
            ValuePattern::Text(pattern) => run_blocking_if_large(text.len(), || pattern.restricts(&text)).into(),
        }
    }

    fn with_line<T>(&self, condition: &Condition, text: &str, check: impl FnOnce(&CommandLine) -> T) -> T {
        match self.line().filter(|_| condition.argument == COMMAND) {
            Some(line) => check(line),
            None => check(&CommandLine::parse(text)),
        }
    }

    /// Only a server knows what its relative paths start from.
    fn is_known_path(&self, path: &str) -> bool {
        self.tool.server.is_none() || path.starts_with('/') || path.starts_with("~/")
    }

    fn is_builtin(&self, names: [&str; 2]) -> bool {
        self.tool.server.is_none() && names.contains(&self.tool.own.as_str())
    }

    /// The members that a server may take for that argument. `null` counts as left out.
    pub(super) fn members_named(&self, argument: &str) -> Vec<(Cow<'_, str>, Json)> {
        let find = || -> Vec<_> { self.arguments.members().filter(|(name, _)| are_alike(name, argument)).collect() };
        let mut members = run_blocking_if_large(self.arguments.as_bytes().len(), find);
        if members.iter().all(|(_, value)| *value == Json::NULL) {
            members.clear();
        }

        let lacks_path =
            || self.arguments.is_object() && self.arguments.get("path").is_none_or(|path| path == Json::NULL);
        if self.is_builtin(["glob", "grep"]) && argument == "path" && lacks_path() {
            members.push(("path".into(), Json::literal("\".\"")));
        }
        members
    }
}

/// Whether some of its calls only read, in the client's folder.
pub(crate) fn may_be_harmless(tool: &ToolIdentity) -> bool {
    tool.server.is_none() && ["read", "glob", "grep"].contains(&tool.own.as_str())
}

/// The built-ins whose `deny` and `ask` on a path hold for this one, since it can do the same to the file.
pub(crate) fn restricting_tools(builtin: &str) -> impl Iterator<Item = &str> {
    let twins: &[&str] = match builtin {
        "grep" => &["read"],
        "edit" => &["write", "read"],
        "write" => &["edit"],
        _ => &[],
    };
    [builtin].into_iter().chain(twins.iter().copied())
}

/// The items of a list. Some servers also read one out of a string.
fn items_of(value: &Json) -> Option<Vec<Json>> {
    match value.as_str() {
        Some(text) if text.trim_start().starts_with('[') => Json::parse(text.into_owned()).ok()?.items(),
        _ => value.items(),
    }
}

/// A string's text, or a number or a boolean as it is written.
fn text_of(value: &Json) -> Option<Cow<'_, str>> {
    match value.as_bytes().first()? {
        b'"' => value.as_str(),
        b'{' | b'[' => None,
        _ => Some(value.to_string().into()),
    }
}
