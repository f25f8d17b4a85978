//! Which files in `jobs/` are jobs, what they are called, and switching one on or off. All of this blocks.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::text::{did_you_mean, quoted};
use crate::wire::JobInfo;
use crate::yaml::{self, Spanned};
use crate::{Home, UsageError, bail_usage, files};

/// The types of delivery that only Python Clotho has.
const DISCORD_DELIVERIES: [&str; 2] = ["discord_channel", "discord_dm"];
const ABOUT_DISCORD: &str = "it does not run, since only Python Clotho delivers to Discord; use `type: tool` with a \
    Discord server, and list the job's tools in `allow`. Check its weekdays too: 0 is Sunday here, and was Monday there";
const MAX_FILES: usize = 200;
const MAX_SIZE: usize = 256 << 10;

pub struct JobFile {
    pub path: PathBuf,
    /// Its `name`, or else the file's.
    pub name: String,
    /// It is known for a file with mistakes too, as long as that is YAML.
    pub is_enabled: bool,
    /// Why it never runs, if it is a job for Python Clotho.
    pub unsupported: Option<String>,
    pub text: Result<String, UsageError>,
}

/// The keys that can be read even if the others are wrong.
#[derive(Default, Deserialize)]
struct Outline {
    name: Option<String>,
    enabled: Option<Spanned<String>>,
    trigger: Option<IgnoredAny>,
    steps: Option<IgnoredAny>,
}

/// Python Clotho ignores keys that it does not know, so nothing else about its jobs is checked.
#[derive(Deserialize)]
struct Deliveries {
    delivery: Vec<DeliveryType>,
}

#[derive(Deserialize)]
struct DeliveryType {
    #[serde(rename = "type")]
    kind: Spanned<String>,
}

/// The YAML files in `jobs/`, in order, without hidden ones and editors' copies.
pub fn paths(home: &Home) -> Result<Vec<PathBuf>> {
    let is_yaml = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with(['.', '#']) && (name.ends_with(".yaml") || name.ends_with(".yml"))
    };
    let folder = home.jobs();
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot read the folder {}", folder.display()))?,
    };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_yaml).collect();
    paths.sort();
    Ok(paths)
}

/// The folder and each file in it, since any of them may be a link to elsewhere.
pub fn places(home: &Home) -> impl Iterator<Item = PathBuf> + use<> {
    [home.jobs()].into_iter().chain(paths(home).unwrap_or_default())
}

/// The value of `enabled` or `sandbox`. Python Clotho reads all of these.
pub fn switch(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

pub fn no_such_job<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> UsageError {
    UsageError(format!("there is no job {}{}; `clotho jobs` lists them", quoted(name), did_you_mean(name, known)))
}

/// Whether one of them is scheduled, and nothing starts the daemon after a reboot.
pub fn lack_a_service(jobs: &[JobInfo], home: &Home) -> bool {
    jobs.iter().any(|job| job.next.is_some()) && !home.service().exists()
}

impl JobFile {
    /// In order of name. Of two with one name, the first is the job: a copy must not displace its original.
    pub fn read_all(paths: &[PathBuf]) -> Vec<Self> {
        let read = |(position, path): (usize, &PathBuf)| Self::read(path, position);
        let mut files: Vec<_> = paths.iter().enumerate().filter_map(read).collect();
        files.sort_by_cached_key(|file| (file.name.to_lowercase(), stem(&file.path) != file.name));
        files
    }

    /// The job of this name or, failing that, the one whose name or file is called so in any letter case.
    pub fn find(home: &Home, name: &str) -> Result<Self> {
        let mut files = Self::read_all(&paths(home)?);
        let is_alike = |file: &Self| {
            let file_name = file.path.file_name().unwrap_or_default().to_string_lossy();
            [&*file.name, &*stem(&file.path), &*file_name].iter().any(|other| other.eq_ignore_ascii_case(name))
        };
        match files.iter().position(|file| file.name == name).or_else(|| files.iter().position(is_alike)) {
            Some(position) => Ok(files.swap_remove(position)),
            None => Err(no_such_job(name, files.iter().map(|file| file.name.as_str())).into()),
        }
    }

    /// Whether its user expects it to run.
    pub fn is_scheduled(&self) -> bool {
        self.is_enabled && self.unsupported.is_none()
    }

    /// Changes `enabled`, and nothing else in the file.
    pub fn set_enabled(self, is_enabled: bool) -> Result<()> {
        let text = self.text?;
        let edited = with_enabled(&self.path, &text, is_enabled)?;
        if edited == text { Ok(()) } else { files::save_edit(&self.path, &edited) }
    }

    /// `None` for a workflow, which may be kept beside its job.
    fn read(path: &Path, position: usize) -> Option<Self> {
        let text = read_text(path, position);
        let outline: Outline = text.as_ref().ok().and_then(|text| yaml::parse(path, text).ok()).unwrap_or_default();
        if outline.steps.is_some() && outline.trigger.is_none() {
            return None;
        }
        let name = outline.name.filter(|name| !name.trim().is_empty()).unwrap_or_else(|| stem(path));
        let is_enabled = outline.enabled.and_then(|word| switch(&word.value)).unwrap_or(true);
        let unsupported = text.as_ref().ok().and_then(|text| discord_warning(path, text));
        Some(Self { path: path.into(), name, is_enabled, unsupported, text })
    }
}

fn discord_warning(path: &Path, text: &str) -> Option<String> {
    let Deliveries { delivery } = yaml::parse(path, text).ok()?;
    let to_discord = delivery.iter().find(|delivery| DISCORD_DELIVERIES.contains(&delivery.kind.value.as_str()))?;
    Some(yaml::error_at(path, &to_discord.kind, ABOUT_DISCORD))
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn read_text(path: &Path, position: usize) -> Result<String, UsageError> {
    let name = path.display();
    if position >= MAX_FILES {
        bail_usage!("{name}: past the limit of {MAX_FILES} files in this folder; remove some");
    }
    match files::read_text(path)? {
        Some(text) if text.len() > MAX_SIZE => bail_usage!("{name}: larger than the limit of {} KiB", MAX_SIZE >> 10),
        Some(text) => Ok(text),
        None => bail_usage!("{name}: the file that it links to is gone"),
    }
}

/// The result is parsed again, since lines can mislead.
fn with_enabled(path: &Path, text: &str, is_enabled: bool) -> Result<String> {
    let outline: Outline = yaml::parse(path, text)?;
    let edited = match outline.enabled {
        Some(old) => replace_word(text, &old, is_enabled),
        None if is_enabled => return Ok(text.into()),
        None => insert_disabled(text),
    };

    let mut expected: Value = yaml::parse(path, text)?;
    if let Some(keys) = expected.as_object_mut() {
        keys.insert("enabled".into(), is_enabled.into());
    }
    match edited.filter(|edited| yaml::parse(path, edited).is_ok_and(|read: Value| read == expected)) {
        Some(edited) => Ok(edited),
        None => {
            bail_usage!("the layout of {} cannot be kept; set `enabled: {is_enabled}` in it yourself", path.display())
        }
    }
}

fn replace_word(text: &str, old: &Spanned<String>, is_enabled: bool) -> Option<String> {
    let lines_before = usize::try_from(old.referenced.line()).ok()?.checked_sub(1)?;
    let chars_before = usize::try_from(old.referenced.column()).ok()?.checked_sub(1)?;
    let line_start: usize = text.split_inclusive('\n').take(lines_before).map(str::len).sum();
    let start = line_start + text[line_start..].char_indices().nth(chars_before)?.0;

    let (before, rest) = text.split_at(start);
    let after = rest.trim_start_matches(|c: char| !c.is_whitespace() && !",}".contains(c));
    Some(format!("{before}{is_enabled}{after}"))
}

/// Puts the key before the first one.
fn insert_disabled(text: &str) -> Option<String> {
    let is_preamble = |line: &&str| line.trim().is_empty() || line.trim().starts_with('#') || line.starts_with("---");
    let line_start: usize = text.split_inclusive('\n').take_while(is_preamble).map(str::len).sum();
    let (before, rest) = text.split_at(line_start);
    let indent = &rest[..rest.find(|c: char| !c.is_whitespace())?];

    if let Some(members) = rest.trim_start().strip_prefix('{') {
        return Some(format!("{before}{indent}{{\"enabled\": false, {members}"));
    }
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Some(format!("{before}{indent}enabled: false{line_end}{rest}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn disabling_changes_one_word_or_adds_one_key() {
        for (text, expected) in [
            ("# é\nenabled: true # why\nprompt: p\n", "# é\nenabled: false # why\nprompt: p\n"),
            ("{name: é, enabled: 'yes'}", "{name: é, enabled: false}"),
            (
                "---\r\n# top\r\nprompt: |\r\n  enabled: x",
                "---\r\n# top\r\nenabled: false\r\nprompt: |\r\n  enabled: x",
            ),
            ("  inputs:\n    enabled: true\n", "  enabled: false\n  inputs:\n    enabled: true\n"),
            (r#"{"prompt": "p"}"#, r#"{"enabled": false, "prompt": "p"}"#),
        ] {
            assert_eq!(with_enabled(Path::new("j"), text, false).unwrap(), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_edit_keeps_every_comment_or_is_refused(junk in "[{}\\[\\]'\":,&*é\r\n\t -]{0,4}", at in 0..34usize) {
            let mut text = "name: n\nenabled: true\nprompt: text\n# note\n".to_owned();
            text.insert_str(at, &junk);
            if let Ok(edited) = with_enabled(Path::new("j"), &text, false) {
                prop_assert!(edited.contains("false") && edited.ends_with("# note\n"), "{}", edited);
            }
        }
    }
}
