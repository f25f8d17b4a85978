//! `profiles` and `profile`.

use anyhow::Result;
use clotho_shared::config::Editor;
use clotho_shared::profiles::{Profile, Profiles, Provider};
use clotho_shared::variables::check_names_a_variable;
use clotho_shared::wire::ChooseModel;
use clotho_shared::{UsageError, bail_usage};
use serde::Serialize;
use serde_json::json;

use super::secrets;
use crate::app::App;
use crate::cli::{Format, NewProfile, ProfileCommand};
use crate::terminal::{self, Table};

pub(super) fn list(app: &App, format: Format) -> Result<()> {
    /// A profile without its key.
    #[derive(Serialize)]
    struct ProfileRow<'a> {
        name: &'a str,
        provider: Provider,
        model: &'a str,
        base_url: Option<&'a str>,
        default: bool,
    }

    let Profiles { default, profiles, warnings, errors } = Profiles::load(&app.home.profiles())?;
    for warning in errors.values().chain(&warnings) {
        terminal::warning(warning);
    }

    let rows = profiles.iter().map(|(name, Profile { provider, model, base_url, .. })| ProfileRow {
        name,
        provider: *provider,
        model,
        base_url: base_url.as_deref(),
        default: default.as_ref() == Some(name),
    });

    let empty_note = format!("No profiles yet. Add one with `{}profile add`.", app.command_prefix());
    Table::new(&["PROFILE", "MODEL", "DETAIL"]).list(&rows.collect::<Vec<_>>(), format, &empty_note, |row| {
        let in_use = app.options.profile.as_deref() == Some(row.name);
        let detail = [row.default.then_some("default"), in_use.then_some("in use"), row.base_url].into_iter().flatten();
        vec![row.name.into(), format!("{}/{}", row.provider, row.model), detail.collect::<Vec<_>>().join(", ")]
    });
    Ok(())
}

pub(super) async fn change(app: &mut App, command: ProfileCommand) -> Result<()> {
    let profiles = Profiles::load(&app.home.profiles())?;
    match command {
        ProfileCommand::List(format) => list(app, format)?,
        ProfileCommand::Use { .. } if !app.is_repl => {
            bail_usage!("outside the REPL, pass --profile NAME, or run `clotho profile default NAME`")
        }
        ProfileCommand::Use { name } => {
            let model = app.request(ChooseModel { profile: Some(name.clone()) }).await?.model;
            app.options.profile = Some(name);
            app.options.model = None;
            app.model_choices.clear();
            terminal::print(&format!("Now using {}.", model.unwrap_or_default()));
        }
        ProfileCommand::Default { name } => {
            profiles.named(&name)?;
            let editor = Editor::open(&app.home.profiles())?;
            editor.set(&["default"], &json!(name));
            editor.save()?;
            terminal::print(&format!("{name} is now the default."));
        }
        ProfileCommand::Add(new) => add(app, new, &profiles).await?,
        ProfileCommand::Remove { name } => remove(app, &name, &profiles)?,
    }
    Ok(())
}

fn remove(app: &App, name: &str, profiles: &Profiles) -> Result<()> {
    if !profiles.profiles.contains_key(name) {
        profiles.named(name)?;
    }
    if app.options.profile.as_deref() == Some(name) {
        bail_usage!("{name} is in use; switch to another profile first");
    }

    let editor = Editor::open(&app.home.profiles())?;
    let mut message = format!("Removed the profile {name}.");
    editor.remove(&["profiles", name]);
    match profiles.profiles.keys().find(|other| *other != name) {
        Some(_) if profiles.default.as_deref() != Some(name) => {}
        Some(next) => {
            editor.set(&["default"], &json!(next));
            message += &format!(" {next} is now the default.");
        }
        None => {
            editor.remove(&["default"]);
            message += " With none left, a provider's key in the environment decides the model.";
        }
    }

    editor.save()?;
    terminal::print(&message);
    Ok(())
}

async fn add(app: &mut App, new: NewProfile, profiles: &Profiles) -> Result<()> {
    let NewProfile { name, provider, base_url, api_key_env } = new;
    if let Some(variable) = &api_key_env {
        check_names_a_variable("--api-key-env", variable).map_err(UsageError)?;
    }

    let is_scripted = provider.is_some() && !terminal::has_user();
    let provider = match provider {
        Some(provider) => provider,
        None => {
            let answer = app.input.ask_or("Provider (anthropic, openai, gemini, ollama)", "anthropic").await?;
            answer.try_into().map_err(UsageError)?
        }
    };

    let model = app.options.model.clone().unwrap_or_else(|| provider.default_model().into());
    let model = model.trim_start_matches(&format!("{provider}/"));
    let mut profile = Profile { base_url, api_key_env, ..Profile::new(provider, model) };
    let name = match name {
        Some(name) => name,
        None if is_scripted => provider.to_string(),
        None => app.input.ask_or("Name of the profile", &provider.to_string()).await?,
    };
    if profiles.profiles.contains_key(&name) {
        bail_usage!(
            "there is already a profile `{name}`; pick another name, or edit {}",
            app.home.profiles().display()
        );
    }

    if !is_scripted {
        ask_details(app, &name, &mut profile).await?;
    }

    let editor = Editor::open(&app.home.profiles())?;
    editor.set(&["profiles", &name], &json!(profile));
    if profiles.default.is_none() {
        editor.set(&["default"], &json!(profiles.profiles.keys().next().unwrap_or(&name)));
    }
    editor.save()?;
    terminal::print(&format!("Added the profile {name}."));
    Ok(())
}

async fn ask_details(app: &mut App, name: &str, profile: &mut Profile) -> Result<()> {
    profile.model = app.input.ask_or("Model", &profile.model).await?;
    if profile.base_url.is_none() {
        let url = app.input.ask("Base URL (leave empty for the provider's own):").await?;
        if !url.is_empty() {
            profile.base_url = Some(url);
        }
    }

    if profile.api_key_env.is_none() {
        let variable = profile.provider.key_variables()[0];
        let key = app.input.ask_hidden(&format!("API key (not shown; leave empty for {variable} or none):")).await?;
        if !key.expose().is_empty() {
            let variable = secrets::store_under_new_name(app, &format!("PROFILE_{name}_API_KEY"), key).await?;
            profile.api_key_env = Some(variable);
        }
    }
    Ok(())
}
