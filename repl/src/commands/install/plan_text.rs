//! A plan, as the user reads it before they accept it.

use clotho_shared::text::{one_line, quoted};
use clotho_shared::variables::expand;
use clotho_shared::wire::{InstallPlan, ServerLaunch};

use super::settings::explanation;
use crate::terminal::{self, visible};

/// Of the optional settings, this many are explained. The others are only named.
const MAX_EXPLAINED: usize = 6;

/// What will run comes after the publisher's own words, so that those cannot push it off the screen.
pub(super) fn show(plan: &InstallPlan) {
    let about = &plan.about;
    let mut lines = vec![match &plan.replaces {
        None => format!("{} {}", about.name, about.version),
        Some(old) => format!("{}: {} {} -> {}", plan.server, about.name, old.version, about.version),
    }];

    if plan.replaces.is_none() {
        let texts = [&about.description].into_iter().chain(&about.website).filter(|text| !text.is_empty());
        lines.extend(texts.map(|text| format!("  {}", one_line(text, 300))));
        lines.extend(optional_settings(plan));
        lines.push(String::new());
    }
    terminal::print(&printed(&lines));

    let launch = printed(&launch_lines(&plan.launch));
    match plan.replaces.as_ref().map(|old| printed(&launch_lines(&old.launch))) {
        Some(old) if old == launch => terminal::print(&launch),
        Some(old) => terminal::write(terminal::diff(&old, &launch)),
        None if plan.launch.command.is_none() => terminal::print(&launch),
        None if !plan.launch.can_be_sandboxed() => {
            terminal::print(&format!("{launch}Sandbox:  off, since Podman cannot run in it; the container confines it"))
        }
        None => terminal::print(&format!("{launch}Sandbox:  on, which hides your logins and secrets")),
    }
    warn(&plan.warnings);
}

pub(super) fn warn(warnings: &[String]) {
    for warning in warnings {
        terminal::warning(&visible(warning));
    }
}

fn printed(lines: &[String]) -> String {
    lines.iter().map(|line| visible(line) + "\n").collect()
}

fn optional_settings(plan: &InstallPlan) -> Vec<String> {
    if plan.optional.is_empty() {
        return Vec::new();
    }

    let mut lines = vec![String::new(), "Optional settings, for --set KEY=VALUE:".into()];
    if plan.optional.len() <= MAX_EXPLAINED {
        let width = plan.optional.iter().map(|setting| setting.key.len()).max().unwrap_or_default();
        let rows = plan
            .optional
            .iter()
            .map(|setting| format!("  {:width$}  {}", setting.key, one_line(&explanation(setting), 100)));
        lines.extend(rows.map(|row| row.trim_end().into()));
    } else {
        let keys: Vec<_> = plan.optional.iter().map(|setting| setting.key.as_str()).collect();
        lines.push(format!("  {}", keys.join(", ")));
    }
    lines
}

fn launch_lines(launch: &ServerLaunch) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(command) = &launch.command {
        let words: Vec<_> = [command].into_iter().chain(&launch.args).map(|word| shown_word(&as_run(word))).collect();
        lines.push(format!("Runs:     {}", words.join(" ")));
    }
    lines.extend(launch.cwd.iter().map(|cwd| format!("In:       {}", as_run(cwd))));
    lines.extend(launch.env.iter().map(|(name, value)| format!("Variable: {name}={}", as_run(value))));
    lines.extend(launch.url.iter().map(|url| format!("Address:  {}", as_run(url))));
    lines.extend(launch.headers.iter().map(|(name, value)| format!("Header:   {name}: {}", as_run(value))));
    lines
}

/// An entry's text as the server gets it, with `<NAME>` for a stored secret.
fn as_run(written: &str) -> String {
    expand(written, |name| Some(format!("<{name}>"))).unwrap_or_else(|_| written.into())
}

/// No shell reads it, so quotes only show where a word starts and ends.
fn shown_word(word: &str) -> String {
    if word.is_empty() || word.contains(|c: char| c.is_whitespace() || matches!(c, '"' | '\'')) {
        quoted(word)
    } else {
        word.into()
    }
}
