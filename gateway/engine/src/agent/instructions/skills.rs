//! Skills as a model gets them: a list in the system prompt, and the whole of one that is in use.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use clotho_gateway_core::Session;
use clotho_shared::bail_usage;
use clotho_shared::blocking::run_blocking;
use clotho_shared::skills::{Skill, Skills};
use clotho_shared::text::one_line;

use crate::agent::{Entry, Part};

pub(crate) const UNTRUSTED: &str = "it is from this project, and is new or has changed; run `clotho trust` to use it";
const INTRODUCTION: &str = "Skills are instructions for particular tasks. When a task fits a skill below, read its file \
    with the read tool before you begin, and follow it. Paths in a skill are relative to its folder.";
const INTRODUCTION_WITHOUT_READ: &str = "Skills are instructions for particular tasks. When a task fits a skill below, \
    load it with load_skill before you begin, and follow it. Load it again if its text is no longer in the conversation.";
/// The longest descriptions that are tried, in characters.
const DESCRIPTION_WIDTHS: [usize; 3] = [usize::MAX, 250, 80];
/// Parts a summary from the skills that follow it.
const KEPT_HEADING: &str = "\n\nThese skills were loaded earlier, and still apply:\n";

/// The tool with which a model gets a skill's text.
#[derive(Clone, Copy)]
pub(super) enum Loader {
    Read,
    LoadSkill,
}

/// The part of the system prompt, in at most `budget` bytes. `None` if there is nothing to list.
pub(super) fn list(skills: &[Skill], loader: Loader, budget: usize, warnings: &mut Vec<String>) -> Option<String> {
    let listed: Vec<_> = skills.iter().filter(|skill| !skill.is_manual).collect();
    if listed.is_empty() {
        return None;
    }

    let line = |skill: &Skill, width| {
        let description = one_line(&skill.description, width);
        match loader {
            Loader::Read => format!("\n- {} ({}): {description}", skill.name, skill.path.display()),
            Loader::LoadSkill => format!("\n- {}: {description}", skill.name),
        }
    };
    let mut text = match loader {
        Loader::Read => INTRODUCTION.to_owned(),
        Loader::LoadSkill => INTRODUCTION_WITHOUT_READ.to_owned(),
    };
    let fits =
        |width: &usize| text.len() + listed.iter().map(|skill| line(skill, *width).len()).sum::<usize>() <= budget;
    let width = DESCRIPTION_WIDTHS.into_iter().find(fits).unwrap_or(DESCRIPTION_WIDTHS[2]);

    let mut left_out = 0;
    for line in listed.iter().map(|skill| line(skill, width)) {
        if text.len() + line.len() <= budget {
            text += &line;
        } else {
            left_out += 1;
        }
    }
    if width != usize::MAX {
        let more = if left_out > 0 { format!(", and {left_out} are left out") } else { String::new() };
        warnings.push(format!(
            "the skills are too many for this model, so their descriptions are cut at {width} characters{more}"
        ));
    }
    Some(text)
}

/// Why skills that the user may expect are not used.
pub(super) fn warnings(skills: &Skills) -> Vec<String> {
    let mut warnings = skills.warnings.clone();
    if !skills.untrusted.is_empty() {
        let names: Vec<_> = skills.untrusted.iter().map(|skill| skill.name.as_str()).collect();
        let names = one_line(&names.join(", "), 200);
        warnings.push(format!("this project has new or changed skills ({names}); run `clotho trust` to use them"));
    }
    match skills.broken.as_slice() {
        [] => {}
        [only] => warnings.push(format!("{} is not used: {}", only.path.display(), only.cause)),
        several => warnings.push(format!("{} skills cannot be used; `clotho skills` says why", several.len())),
    }
    warnings
}

/// The skill that a message starts with, as `/NAME arguments`. `/skill:NAME` reaches one that has a command's name.
pub(crate) fn invoked_skill(session: &Session, typed: &str) -> Result<Option<Part>> {
    let Some(command) = typed.trim().strip_prefix('/') else { return Ok(None) };
    let (word, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    let explicit = word.strip_prefix("skill:").filter(|_| session.server("skill").is_err());
    let name = explicit.unwrap_or(word);

    let skills = run_blocking(|| session.load_skills());
    if let Some(skill) = skills.named(name) {
        let text = session.redactor().apply(&skill.text).replace("$ARGUMENTS", arguments.trim());
        return Ok(Some(Part::text(block(skill, &text))));
    }

    if skills.untrusted.iter().any(|skill| skill.name.eq_ignore_ascii_case(name)) {
        bail_usage!("the skill {name} is not used: {UNTRUSTED}");
    }
    if let Some(broken) = skills.broken.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)) {
        bail_usage!("{} is not used: {}", broken.path.display(), broken.cause);
    }
    if explicit.is_some() {
        bail_usage!("there is no skill {name}; /skills lists them");
    }
    Ok(None)
}

/// What to add to a summary of `entries`, so that the skills that were loaded in them go on applying. The latest are
/// kept whole, in `budget` bytes, and the others by their paths. This blocks.
pub(crate) fn kept_in_summary(session: &Session, entries: &[Entry], mut budget: usize) -> String {
    let skills = session.load_skills();
    let reads = last_reads(session, entries);
    let mut loads: Vec<_> = skills.usable.iter().filter_map(|skill| last_load(skill, entries, &reads)).collect();
    loads.sort_by_key(|load| std::cmp::Reverse(load.position));

    let mut blocks = Vec::new();
    for Load { skill, given, .. } in loads {
        let whole = given.map_or_else(|| block(skill, &session.redactor().apply(&skill.text)), Into::into);
        match budget.checked_sub(whole.len()) {
            Some(left) => {
                budget = left;
                blocks.push(whole);
            }
            None => {
                blocks.push(block(skill, "It is too long to repeat. Read its file again before you go on with it."))
            }
        }
    }
    if blocks.is_empty() { String::new() } else { format!("{KEPT_HEADING}{}", blocks.join("\n")) }
}

/// A summary without what [`kept_in_summary`] added.
pub(crate) fn without_kept(summary: &str) -> &str {
    summary.split_once(KEPT_HEADING).map_or(summary, |(summary, _)| summary)
}

struct Load<'a> {
    skill: &'a Skill,
    position: usize,
    /// Its block, which has the user's arguments in it. `None` if the model read the file.
    given: Option<&'a str>,
}

/// Where each file was last read, by its real path.
fn last_reads(session: &Session, entries: &[Entry]) -> HashMap<PathBuf, usize> {
    let folders = session.folders();
    let mut reads = HashMap::new();
    for (position, entry) in entries.iter().enumerate() {
        let Entry::Assistant(answer) = entry else { continue };
        let calls = answer.calls.iter().filter(|call| call.name == "read");
        let paths = calls.filter_map(|call| folders.absolute(call.arguments["path"].as_str()?).canonicalize().ok());
        reads.extend(paths.map(|path| (path, position)));
    }
    reads
}

fn last_load<'a>(skill: &'a Skill, entries: &'a [Entry], reads: &HashMap<PathBuf, usize>) -> Option<Load<'a>> {
    let read_at = reads.get(&skill.real_path);
    entries.iter().enumerate().rev().find_map(|(position, entry)| {
        let given = match entry {
            Entry::Summary { text, .. } => block_in(text.split_once(KEPT_HEADING)?.1, skill),
            Entry::User { parts } => parts.iter().find_map(|part| match part {
                Part::Text { text } => block_in(text, skill),
                Part::Image { .. } => None,
            }),
            _ => None,
        };
        (given.is_some() || read_at == Some(&position)).then_some(Load { skill, position, given })
    })
}

fn tags(skill: &Skill) -> (String, String) {
    (format!("<skill-{} path={:?}>", skill.name, skill.path), format!("</skill-{}>", skill.name))
}

fn block(skill: &Skill, text: &str) -> String {
    let (opening, closing) = tags(skill);
    format!("{opening}\nFollow this skill. Paths in it are relative to its folder.\n\n{}\n{closing}", text.trim())
}

fn block_in<'a>(text: &'a str, skill: &Skill) -> Option<&'a str> {
    let (opening, closing) = tags(skill);
    let rest = &text[text.find(&opening)?..];
    // A message that was too long has lost its end.
    Some(rest.rfind(&closing).map_or(rest, |end| &rest[..end + closing.len()]))
}
