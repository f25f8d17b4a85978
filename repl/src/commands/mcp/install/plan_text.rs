//! A plan, as the user reads it before they accept it.

use clotho_shared::text::one_line;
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
        None => match plan.launch.describe_sandbox() {
            Some(sandbox) => terminal::print(&format!("{launch}Sandbox:  {sandbox}")),
            None => terminal::print(&launch),
        },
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
    launch.describe().into_iter().map(|(label, text)| format!("{:<9} {text}", format!("{label}:"))).collect()
}
