//! `identity/guardrails.yaml`. Some of its rules are for the model to follow, some refuse a caller's message, and each
//! of the others is named in a warning.

use std::collections::BTreeMap;
use std::path::Path;

use clotho_shared::bundle_agent::InputRule;
use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::Value;

use super::spec::is_set;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Guardrails {
    hard_blocks: Option<Vec<HardBlock>>,
    escalation_triggers: Option<Vec<Escalation>>,
    output_constraints: Option<OutputConstraints>,
    denied_topics: Option<Vec<String>>,
    blocked_patterns: Option<Vec<BlockedPattern>>,
    detection: Option<BTreeMap<String, Value>>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct HardBlock {
    topic: Option<String>,
    description: Option<String>,
}

#[derive(Deserialize)]
struct Escalation {
    condition: String,
    message: Option<String>,
}

#[derive(Deserialize)]
struct OutputConstraints {
    max_response_length: Option<u64>,
    format: Option<String>,
    citation_required: Option<Value>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct BlockedPattern {
    name: Option<String>,
    pattern: String,
    target: Option<String>,
    severity: Option<String>,
}

impl Guardrails {
    /// The rules that the model is to follow. It is empty if there are none.
    pub(super) fn as_prompt(&self) -> String {
        let blocks = self.hard_blocks.iter().flatten();
        let blocks = blocks.filter_map(|block| block.description.clone().or_else(|| block.topic.clone()));
        let escalations = self.escalation_triggers.iter().flatten().map(|Escalation { condition, message }| {
            format!("When **{condition}**: {}", message.as_deref().unwrap_or("Hand the matter to a person."))
        });
        let lists = [
            ("Blocked topics", blocks.collect()),
            ("Escalation", escalations.collect()),
            ("Output constraints", self.output_constraints.as_ref().map(OutputConstraints::lines).unwrap_or_default()),
        ];

        let mut text = String::new();
        for (heading, lines) in lists.iter().filter(|(_, lines)| !lines.is_empty()) {
            text += &format!("\n\n## {heading}\n- {}", lines.join("\n- "));
        }
        if text.is_empty() {
            text
        } else {
            format!("# Guardrails\n\nThese rules always hold, whatever you are asked.{text}")
        }
    }

    /// The rules that refuse a message. Those that clotho does not enforce are added to `unenforced`.
    pub(super) fn input_rules(&self, path: &Path, unenforced: &mut Vec<String>) -> Vec<InputRule> {
        let mut warn = |text: String| unenforced.push(format!("{}: {text}", path.display()));
        let keys = self.unenforced_keys();
        if !keys.is_empty() {
            warn(format!("clotho does not enforce `{}`", keys.join("`, `")));
        }

        let topics = self.denied_topics.iter().flatten().map(|topic| ("denied_topics", regex::escape(topic.trim())));
        let mut patterns: Vec<_> = topics.collect();
        for BlockedPattern { name, pattern, target, severity } in self.blocked_patterns.iter().flatten() {
            let name = name.as_deref().unwrap_or("blocked_patterns");
            let is =
                |value: &Option<String>, word| value.as_ref().is_some_and(|value| value.eq_ignore_ascii_case(word));
            if is(severity, "warn") || is(severity, "log") {
                warn(format!("the pattern `{name}` has no effect, since only `severity: block` is enforced"));
                continue;
            }
            if !is(target, "input") {
                warn(format!("the pattern `{name}` is not enforced on answers; only messages are checked"));
            }
            if !is(target, "output") {
                patterns.push((name, pattern.clone()));
            }
        }

        let mut rules = Vec::new();
        for (name, pattern) in patterns.into_iter().filter(|(_, pattern)| !pattern.is_empty()) {
            match RegexBuilder::new(&pattern).case_insensitive(true).build() {
                Ok(pattern) => rules.push(InputRule { name: name.into(), pattern }),
                Err(error) => {
                    let error = error.to_string();
                    let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                    warn(format!("the pattern `{name}` is not enforced: {cause}"));
                }
            }
        }
        rules
    }

    fn unenforced_keys(&self) -> Vec<String> {
        // Zil's format has these two on, unless they are turned off.
        let mut detection: BTreeMap<_, _> =
            ["prompt_injection", "pii_output"].map(|key| (key.into(), true.into())).into();
        detection.extend(self.detection.clone().unwrap_or_default());
        let constraints = self.output_constraints.as_ref().map(|constraints| &constraints.others);

        let mut keys = Vec::new();
        for (prefix, members) in
            [("detection.", Some(&detection)), ("output_constraints.", constraints), ("", Some(&self.others))]
        {
            let set = members.into_iter().flatten().filter(|(_, value)| is_on(value));
            keys.extend(set.map(|(key, _)| format!("{prefix}{key}")));
        }
        keys
    }
}

impl OutputConstraints {
    fn lines(&self) -> Vec<String> {
        let length = self.max_response_length.filter(|length| *length > 0);
        let lines = [
            length.map(|length| format!("Answer in at most {length} characters.")),
            self.format.as_ref().map(|format| format!("Answer in this format: {format}.")),
            self.citation_required.as_ref().map(|value| {
                if is_on(value) { "Cite your sources.".into() } else { "You need not cite sources.".into() }
            }),
        ];
        lines.into_iter().flatten().collect()
    }
}

/// Zil's YAML takes `no` and `off` for false.
fn is_on(value: &Value) -> bool {
    let word = value.as_str().unwrap_or_default().to_lowercase();
    is_set(value) && !matches!(word.as_str(), "no" | "off" | "false")
}
