//! Getting the values of a server's settings, from the command line or by asking.

use anyhow::Result;
use clotho_shared::text::one_line;
use clotho_shared::variables::is_variable_name;
use clotho_shared::wire::{InstallPlan, Setting, SettingKind, SettingValues};
use clotho_shared::{Secret, bail_usage};

use crate::app::App;
use crate::cli::SettingArgs;
use crate::terminal;

pub(super) fn given(args: &SettingArgs) -> Result<SettingValues> {
    let mut values = Vec::new();
    for pair in &args.set {
        let Some((key, value)) = pair.split_once('=') else { bail_usage!("write a setting as --set KEY=VALUE") };
        values.push((key.into(), Secret::new(value)));
    }
    for pair in &args.set_from_env {
        let (key, variable) = pair.split_once('=').unwrap_or((pair, pair));
        // The variable is not named, since it may be the secret itself, pasted by mistake.
        let Some(value) = is_variable_name(variable).then(|| std::env::var(variable).ok()).flatten() else {
            bail_usage!("the variable for {key} is not set; export one, and pass --set-from-env {key}=VARIABLE");
        };
        values.push((key.into(), Secret::new(value)));
    }
    Ok(values)
}

pub(super) fn warn_of_typed_secrets(args: &SettingArgs, plan: &InstallPlan) {
    let typed = args.set.iter().filter_map(|pair| pair.split_once('=')).map(|(key, _)| key);
    for key in typed.filter(|key| plan.secrets.iter().any(|secret| secret == key)) {
        terminal::warning(&format!("--set leaves {key} in your shell's history; --set-from-env does not"));
    }
}

pub(super) fn ensure_none_missing(plan: &InstallPlan, is_confirmed: bool) -> Result<()> {
    if plan.missing.is_empty() {
        return Ok(());
    }

    let mut message = format!(
        "nothing was changed: {} needs {}, and there is no terminal to ask on. Pass{}:",
        plan.server,
        terminal::count(plan.missing.len(), "setting"),
        if is_confirmed { "" } else { " --yes, and" }
    );
    for setting in &plan.missing {
        let key = &setting.key;
        let for_secret = if setting.is_secret {
            format!(" (a secret: prefer --set-from-env {key}=VARIABLE)")
        } else {
            String::new()
        };
        message += format!("\n  --set {key}=VALUE{for_secret}  {}", explanation(setting)).trim_end();
    }
    bail_usage!("{message}")
}

pub(super) async fn ask(app: &mut App, settings: &[Setting]) -> Result<SettingValues> {
    let mut values = Vec::new();
    for setting in settings {
        let explanation = explanation(setting);
        if !explanation.is_empty() {
            terminal::note(&explanation);
        }
        values.extend(ask_one(app, setting).await?.into_iter().map(|value| (setting.key.clone(), value)));
    }
    Ok(values)
}

async fn ask_one(app: &mut App, setting: &Setting) -> Result<Vec<Secret>> {
    let mut values = Vec::new();
    while values.is_empty() || setting.is_multiple {
        let question =
            if values.is_empty() { setting.key.clone() } else { format!("Another {}, or Enter", setting.key) };
        let answer = match setting.is_secret {
            true => app.input.ask_hidden(&format!("{question} (not shown):")).await?,
            false => Secret::new(app.input.ask(&format!("{question}:")).await?),
        };
        match setting.check(answer.expose()) {
            Ok(()) => values.push(answer),
            Err(_) if answer.expose().is_empty() && !values.is_empty() => break,
            Err(error) => terminal::note(&error.0),
        }
    }
    Ok(values)
}

/// The publisher's description, and the values that it takes.
pub(super) fn explanation(setting: &Setting) -> String {
    let takes = match setting.kind {
        _ if !setting.choices.is_empty() => format!("({})", setting.choices.join(", ")),
        SettingKind::Boolean => "(true or false)".into(),
        _ => String::new(),
    };
    one_line(&format!("{} {takes}", one_line(&setting.description, 300)), 600)
}
