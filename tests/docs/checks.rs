//! What is checked without running anything: links, configs, and the commands that cannot run here.

use std::ffi::OsString;
use std::path::Path;

use clotho_repl::Cli;
use clotho_shared::config::{Config, Document};

use super::page::{Block, Page, is_unfinished};
use crate::support::Value;

pub(super) fn links(page: &Page) {
    for link in page.links.iter().filter(|link| !link.contains("://")) {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
        assert!(target.exists(), "{}: there is no {link}", page.path.display());

        let has_anchor = anchor.is_empty() || Page::at(target).anchors.iter().any(|other| other == anchor);
        assert!(has_anchor, "{}: no heading fits {link}", page.path.display());
    }
}

/// An object must parse, and a config must load with no warning. A block may leave out the outer braces.
pub(super) fn json(block: &Block) {
    if !["json", "jsonc"].contains(&block.language.as_str()) || block.text.starts_with('[') {
        return;
    }
    let place = &block.place;
    let path = Path::new("the block");
    let text = if block.text.starts_with('"') { format!("{{{}}}", block.text) } else { block.text.clone() };
    let value = Document::parse(path, &text).unwrap_or_else(|error| panic!("{place}: {error}")).to_value();

    let members = value.as_object().unwrap();
    let schema = Config::schema();
    let is_entry = |member: &Value| member.get("command").or(member.get("url")).is_some();
    let text = if members.keys().any(|key| schema["properties"].get(key).is_some()) {
        text
    } else if members.values().all(is_entry) {
        format!(r#"{{"mcpServers": {text}}}"#)
    } else {
        return;
    };

    let config = Config::parse(path, &text).unwrap_or_else(|error| panic!("{place}: {error}"));
    let bad_entries = config.servers.into_iter().filter_map(|server| server.entry.err());
    let problems: Vec<_> = bad_entries.chain(config.warnings).collect();
    assert!(problems.is_empty(), "{place}: {problems:#?}");
}

/// Each `clotho` command in a block that is not run must still parse.
pub(super) fn commands(block: &Block) {
    let lines = match block.language.as_str() {
        "sh" => whole_lines(&block.text),
        "console" => block.exchanges().into_iter().map(|(command, _)| command).collect(),
        _ => return,
    };
    for line in lines {
        let words = shlex::split(&line).unwrap_or_else(|| panic!("{}: a quote is open in {line}", block.place));
        for command in words.split(|word| ["|", "||", "&&", "&"].contains(&word.as_str())) {
            let after_variables = command.iter().skip_while(|word| word.contains('='));
            let words: Vec<_> = after_variables.take_while(|word| !is_redirection(word)).map(OsString::from).collect();
            if words.first().is_some_and(|program| program == "clotho") {
                parse(&words).unwrap_or_else(|error| panic!("{}: {line}\n{error}", block.place));
            }
        }
    }
}

fn parse(words: &[OsString]) -> Result<(), String> {
    let is_bare_word = |word: &str| !word.starts_with('-') && !word.contains(' ');
    match Cli::from_words(words) {
        // A command that does not exist would otherwise pass as a prompt.
        Ok(cli) if cli.command.is_none() && words.get(1).is_some_and(|word| is_bare_word(&word.to_string_lossy())) => {
            Err("this is no command; if it is a prompt, put it in quotes".into())
        }
        Err(error) if error.use_stderr() => Err(error.to_string()),
        _ => Ok(()),
    }
}

fn whole_lines(script: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for line in script.lines() {
        match lines.last_mut() {
            Some(last) if is_unfinished(last) => *last += &format!("\n{line}"),
            _ => lines.push(line.into()),
        }
    }
    lines
}

fn is_redirection(word: &str) -> bool {
    word.strip_prefix('2').unwrap_or(word).starts_with(['<', '>'])
}
