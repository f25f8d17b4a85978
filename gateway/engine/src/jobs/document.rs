//! A job's file as it is written, and the checks that need nothing but that file.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use clotho_shared::jobs::switch;
use clotho_shared::wire::SessionOptions;
use clotho_shared::yaml::{self, Findings, Spanned};
use clotho_shared::{CallPattern, UsageError, files};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::delivery::Delivery;
use super::delivery_path;
use super::job::{Job, Work};
use super::schedule::{Schedule, zone_named};
use crate::workflow::{check_bash_command, check_templates};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_NAME: usize = 100;
const MAX_DELIVERIES: usize = 20;
const WITH_OUTPUT: &[&str] = &["inputs", "run", "output"];
const WITHOUT_OUTPUT: &[&str] = &["inputs", "run"];
const ADVICE: &yaml::Advice = &[
    (
        &["trigger", "schedule", "cron", "on", "every", "interval", "timezone"],
        r#"a schedule is written as trigger: { type: cron, expression: "0 7 * * *", timezone: UTC }"#,
    ),
    (&["steps", "run", "command", "script"], "steps and commands go in a file of their own, which `workflow` names"),
    (&["tools", "permissions"], "list what the job may call in `allow`"),
    (&["file", "output"], "a file is written with delivery: [{ type: file, path: report.md }]"),
];

pub(super) type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    name: Option<Text>,
    /// It is only for the file's readers.
    #[serde(rename = "description")]
    _description: Option<String>,
    enabled: Option<Text>,
    trigger: Trigger,
    workflow: Option<Text>,
    prompt: Option<Text>,
    inputs: Option<Map<String, Value>>,
    folder: Option<Text>,
    allow: Option<Vec<Spanned<CallPattern>>>,
    sandbox: Option<Text>,
    profile: Option<String>,
    model: Option<String>,
    max_steps: Option<NonZeroUsize>,
    timeout: Option<Text>,
    delivery: Option<Vec<WrittenDelivery>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Trigger {
    #[serde(rename = "type")]
    kind: Option<Text>,
    expression: Text,
    timezone: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenDelivery {
    #[serde(rename = "type")]
    kind: Text,
    path: Option<Text>,
    tool: Option<Text>,
    arguments: Option<Spanned<Map<String, Value>>>,
}

/// This blocks.
pub(super) fn parse(path: &Path, name: &str, text: &str, now: Timestamp) -> Result<Job, UsageError> {
    let document: Document = yaml::parse_with_advice(path, text, ADVICE)?;
    let mut findings = Findings::new(path);

    if let Some(written) = &document.name
        && (name.chars().count() > MAX_NAME || name.contains(char::is_control))
    {
        findings.error(written, format!("a name is one line of up to {MAX_NAME} characters"));
    }
    for word in document.enabled.iter().chain(&document.sandbox).filter(|word| switch(&word.value).is_none()) {
        findings.error(word, "expected true or false");
    }
    let sandbox = document.sandbox.as_ref().filter(|word| switch(&word.value) == Some(true));
    if let Some(word) = sandbox.filter(|_| document.folder.is_none()) {
        findings.error(word, "a sandbox confines the job to its `folder`; add one");
    }
    let sandbox = sandbox.is_some();
    let timeout = document.timeout.as_ref().and_then(|text| checked(&mut findings, text, duration));
    let schedule = schedule(&document.trigger, now, &mut findings);
    let work = work(&document, &mut findings);

    let allow = document.allow.unwrap_or_default();
    for rule in &allow {
        if let Some(error) = rule.value.error() {
            findings.error(rule, format!("this rule is malformed: {error}"));
        }
    }

    let written = document.delivery.unwrap_or_default();
    if let Some(excess) = written.get(MAX_DELIVERIES) {
        findings.error(&excess.kind, format!("a job has a limit of {MAX_DELIVERIES} deliveries"));
    }
    let deliveries = written.into_iter().filter_map(|written| delivery(written, &mut findings)).collect();

    let (Some(schedule), Some(work), []) = (schedule, work, &findings.errors[..]) else {
        return Err(UsageError(findings.errors.join("; ")));
    };
    let options = SessionOptions {
        allow: allow.iter().map(|rule| rule.value.clone()).collect(),
        sandbox,
        profile: document.profile,
        model: document.model,
        max_steps: document.max_steps,
        ..SessionOptions::default()
    };
    Ok(Job {
        name: name.into(),
        file: path.into(),
        inputs: document.inputs.unwrap_or_default(),
        folder: folder(document.folder.as_ref()),
        written_folder: document.folder,
        timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        schedule,
        work,
        allow,
        options,
        deliveries,
    })
}

fn checked<T>(findings: &mut Findings, text: &Text, read: impl FnOnce(&str) -> Result<T>) -> Option<T> {
    read(&text.value).map_err(|error| findings.error(text, format!("{error:#}"))).ok()
}

fn duration(text: &str) -> Result<Duration> {
    match humantime::parse_duration(text) {
        Ok(duration) if !duration.is_zero() => Ok(duration),
        _ => bail!("expected a time above 0 with its unit, such as 90s, 10m or 2h"),
    }
}

fn folder(written: Option<&Text>) -> PathBuf {
    let user_folder = files::user_folder().unwrap_or_else(|| "/".into());
    let written = written.map_or("", |written| &written.value);
    user_folder.join(files::expand_tilde(Path::new(written))).components().collect()
}

fn schedule(trigger: &Trigger, now: Timestamp, findings: &mut Findings) -> Option<Schedule> {
    if let Some(kind) = trigger.kind.as_ref().filter(|kind| !kind.value.eq_ignore_ascii_case("cron")) {
        findings.error(kind, "the only type of trigger is cron");
    }
    let zone = trigger.timezone.as_ref().and_then(|name| checked(findings, name, zone_named));
    checked(findings, &trigger.expression, |expression| Schedule::new(expression, zone, now))
}

fn work(document: &Document, findings: &mut Findings) -> Option<Work> {
    match (&document.workflow, &document.prompt) {
        (Some(workflow), None) => return Some(Work::Workflow(workflow.clone())),
        (None, Some(prompt)) if prompt.value.trim().is_empty() => findings.error(prompt, "the prompt is empty"),
        (None, Some(prompt)) => return Some(Work::Prompt(prompt.clone())),
        (Some(_), Some(prompt)) => findings.error(prompt, "a job has a `workflow` or a `prompt`, not both"),
        (None, None) => {
            findings.error(&document.trigger.expression, "nothing runs then; add a `workflow` or a `prompt`")
        }
    }
    None
}

fn delivery(written: WrittenDelivery, findings: &mut Findings) -> Option<Delivery> {
    let WrittenDelivery { kind, path, tool, arguments } = written;
    match (kind.value.to_lowercase().as_str(), path, tool, arguments) {
        ("file", Some(path), None, None) => {
            checked(findings, &path, |path| check_templates(&json!(path), WITH_OUTPUT));
            checked(findings, &path, delivery_path::check);
            return Some(Delivery::File { path });
        }
        ("tool", None, Some(tool), None) => return Some(Delivery::Tool { tool, arguments: json!({}) }),
        ("tool", None, Some(tool), Some(arguments)) => {
            if let Err(error) = check_arguments(&tool.value, &arguments.value) {
                findings.error(&arguments, format!("{error:#}"));
            }
            return Some(Delivery::Tool { tool, arguments: arguments.value.into() });
        }
        ("file", ..) => findings.error(&kind, "a delivery to a file has a `path`, and nothing else"),
        ("tool", ..) => findings.error(&kind, "a delivery through a tool has a `tool` and its `arguments`"),
        _ => findings.error(&kind, "the type of a delivery is file or tool"),
    }
    None
}

/// A delivery needs no permission, so the output must not choose what is run or which file is replaced.
fn check_arguments(tool: &str, arguments: &Map<String, Value>) -> Result<()> {
    check_templates(&arguments.clone().into(), WITH_OUTPUT)?;
    if tool == "bash" {
        check_bash_command(&arguments.clone().into())?;
    }
    let using_output = arguments.iter().filter(|(_, value)| check_templates(value, WITHOUT_OUTPUT).is_err());
    for (name, _) in using_output {
        match (tool, name.to_lowercase().as_str()) {
            (_, "command" | "cmd") => {
                bail!("the output would be run as part of `{name}`; deliver it to a file first, and read that")
            }
            ("write" | "edit", "path") => bail!("the output could name any file here; use `type: file`"),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_file_loads_or_is_located(at in 0..130usize, cut in 0..9usize, junk in "[{}\\[\\]'\":,&*é\n\t-]{0,3}") {
            let mut text = "trigger: {type: cron, expression: '0 7 * * *'}\nprompt: p\nallow: ['bash(ls *)']\ntimeout: 1m\ndelivery:\n  - type: file\n    path: reports/latest.md\n".to_owned();
            text.replace_range(at..at + cut, &junk);
            if let Err(error) = parse(Path::new("j.yaml"), "j", &text, Timestamp::UNIX_EPOCH) {
                let location = regex::Regex::new(r"^j\.yaml:\d+:\d+: \S").unwrap();
                prop_assert!(location.is_match(&error.0), "{}", error);
            }
        }
    }
}
