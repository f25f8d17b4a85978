//! A plan that waits for the user's consent: how it is shown, and how it is applied.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use clotho_gateway_upstream::auth::{Secrets, Vault};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::{Editor, INSTALL_RECORD};
use clotho_shared::text::first_free_name;
use clotho_shared::variables::{Environment, referenced_by, secret_name};
use clotho_shared::wire::{
    Applied, ChangeSecrets, InstallPlan, InstalledVersion, ServerLaunch, Setting, SettingValues,
};
use clotho_shared::{Secret, bail_usage, installed_bundle, visible};
use serde_json::{Value, json};

use super::installer::Installer;
use super::plan::{Plan, Written};
use super::record::{Origin, Record};
use super::values::Values;
use super::{address, merge};

/// Two installs at once could pick one name for their secrets.
static APPLYING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub(crate) struct Pending {
    pub(crate) id: u64,
    server: String,
    origin: Origin,
    plan: Plan,
    values: Values,
    previous: Option<Previous>,
}

/// The server that an update changes, as it was when the update was planned.
pub(super) struct Previous {
    pub(super) record: Record,
    pub(super) entry: Value,
}

impl Pending {
    pub(super) fn new(server: String, origin: Origin, mut plan: Plan, previous: Option<Previous>) -> Self {
        if let (Some(bundle), Some(previous)) = (&plan.bundle, &previous) {
            plan.warnings.extend(run_blocking(|| bundle.warning_of_stored_files(&previous.record)));
        }

        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), server, origin, plan, values: Values::default(), previous }
    }

    pub(super) fn add_values(&mut self, given: SettingValues, folder: &Path) -> Result<()> {
        self.values.add(given, &self.plan.settings, folder)
    }

    pub(crate) fn show(&self) -> Result<InstallPlan> {
        let written = self.written(|key, _| format!("<{key}>"));
        let missing = self.plan.missing(|key| written.contains_key(key));
        let launch = self.plan.preview(&written)?;
        let warnings = self.warnings(&written, &missing, &launch)?;

        let sandbox = launch.describe_sandbox().filter(|_| self.previous.is_none());
        let summary = launch.describe().into_iter().chain(sandbox.map(|text| ("Sandbox", text.into())));
        let is_optional = |setting: &&Setting| !written.contains_key(&setting.key) && !missing.contains(setting);
        Ok(InstallPlan {
            id: self.id,
            server: self.server.clone(),
            about: self.plan.about.clone(),
            launch,
            summary: summary.map(|(label, text)| (label.into(), visible(&text))).collect(),
            replaces: self.previous.as_ref().map(|Previous { record, .. }| InstalledVersion {
                version: record.version.clone(),
                launch: record.wrote.clone(),
            }),
            optional: self.plan.settings.iter().filter(is_optional).cloned().collect(),
            missing,
            secrets: self.values.secret_keys(),
            warnings,
        })
    }

    fn warnings(&self, written: &Written, missing: &[Setting], launch: &ServerLaunch) -> Result<Vec<String>> {
        let mut warnings = [self.plan.status(), self.plan.warnings.clone()].concat();

        let is_stored = |values: &[String]| values.iter().any(|value| !referenced_by(value).is_empty());
        let mut secrets = self.values.secret_keys();
        secrets.extend(missing.iter().filter(|setting| setting.is_secret).map(|setting| setting.key.clone()));
        secrets.extend(written.iter().filter(|(_, values)| is_stored(values)).map(|(key, _)| key.clone()));
        for key in secrets.iter().filter(|key| self.plan.is_in_arguments(key)) {
            warnings.push(format!("it takes {key} as an argument, which other programs can see"));
        }

        if let Some(Previous { record, entry }) = &self.previous {
            for key in record.settings.keys().filter(|key| !self.plan.has_setting(key)) {
                warnings.push(format!("it no longer has the setting {key}, so your value is dropped"));
            }
            warnings.extend(merge::changes(&record.wrote, entry, launch)?.warnings);
        }
        Ok(warnings)
    }

    /// Stores the secrets and then the entry, since the server starts as soon as that is saved.
    pub(crate) async fn apply(
        mut self: Box<Self>,
        installer: &Installer,
        vault: &Vault,
        answers: SettingValues,
    ) -> Result<Applied> {
        self.add_values(answers, &installer.folder)?;
        let _applying = APPLYING.lock().await;
        let stored = Secrets::read(vault).await?.secrets;
        let (settings, secrets) = self.name_secrets(installer, &stored);
        if let Some(setting) = self.plan.missing(|key| settings.contains_key(key)).first() {
            bail_usage!("the setting {} has no value", setting.key);
        }

        let record = Record {
            format: Record::FORMAT,
            from: self.origin.clone(),
            name: self.plan.about.name.clone(),
            version: self.plan.about.version.clone(),
            package: self.plan.package.clone(),
            wrote: self.plan.fill(&settings)?,
            settings,
        };
        if let Some(url) = &record.wrote.url {
            address::check(url, &[&secrets, &stored])?;
        }
        if let Some(bundle) = &self.plan.bundle {
            run_blocking(|| bundle.unpack())?;
        }
        let names: Vec<String> = secrets.iter().map(|(name, _)| name.into()).collect();
        let saved = copy_secrets(vault, &names, &secrets).await;
        let saved = saved.and_then(|()| run_blocking(|| self.save(installer, &record)));
        run_blocking(|| self.delete_unused_bundles(installer));
        if let Err(error) = saved {
            _ = copy_secrets(vault, &names, &stored).await;
            return Err(error);
        }
        Ok(Applied { secrets: names })
    }

    /// That is the old version's after an update, and the new one's after a failure.
    fn delete_unused_bundles(&self, installer: &Installer) {
        let old = self.previous.as_ref().and_then(|previous| previous.record.wrote.cwd.as_deref());
        let old = old.and_then(installed_bundle::folder_of);
        for folder in old.iter().chain(self.plan.bundle.as_ref().map(|bundle| &bundle.folder)) {
            let deleted =
                installed_bundle::delete_if_unused(&installer.home, folder, installer.file(), &installer.folder);
            if let Err(error) = deleted {
                tracing::warn!(server = self.server, "{error:#}");
            }
        }
    }

    /// The user's values, over those of the installed version.
    fn written(&self, stand_in: impl FnMut(&str, &Secret) -> String) -> Written {
        let mut written = self.previous.as_ref().map(|previous| previous.record.settings.clone()).unwrap_or_default();
        written.retain(|key, _| self.plan.has_setting(key));
        written.extend(self.values.written(stand_in));
        written
    }

    /// The settings as they are written, and the secrets that they refer to. A secret replaces only the one that the
    /// same setting had, and takes no name that something else has or reads.
    fn name_secrets(&self, installer: &Installer, stored: &Environment) -> (Written, Environment) {
        let read_by_others = installer.variables_of_others(&self.server);
        let mut secrets = Environment::default();
        let settings = self.written(|key, value| {
            let earlier = self.previous.iter().filter_map(|previous| previous.record.settings.get(key)).flatten();
            let own: Vec<_> = earlier.flat_map(|text| referenced_by(text)).collect();
            let is_free = |name: &String| {
                let existing = stored.get(name).or(installer.env.get(name));
                let may_replace = own.contains(name) || existing.is_none_or(|existing| existing == value.expose());
                may_replace && secrets.get(name).is_none() && !read_by_others.contains(name)
            };
            let name = first_free_name(&secret_name(&self.server, key), is_free);
            secrets.set(&name, value.expose());
            format!("${{{name}}}")
        });
        (settings, secrets)
    }

    fn save(&self, installer: &Installer, record: &Record) -> Result<()> {
        let editor = Editor::config(installer.file())?;
        match &self.previous {
            None => editor.add_server(&self.server, &new_entry(installer, record))?,
            Some(previous) => self.update_entry(&editor, previous, &record.wrote)?,
        }
        editor.set_in_server(&self.server, &[INSTALL_RECORD], Some(&json!(record)))?;
        editor.save()
    }

    fn update_entry(&self, editor: &Editor, previous: &Previous, launch: &ServerLaunch) -> Result<()> {
        let is_unchanged = editor.entry(&self.server)? == previous.entry;
        ensure!(is_unchanged, "its entry has changed since the update was shown; run the command again");

        for (keys, value) in merge::changes(&previous.record.wrote, &previous.entry, launch)?.edits {
            let keys: Vec<_> = keys.iter().map(String::as_str).collect();
            editor.set_in_server(&self.server, &keys, value.as_ref())?;
        }
        Ok(())
    }
}

fn new_entry(installer: &Installer, record: &Record) -> Value {
    let mut entry = json!(record.wrote);
    if record.wrote.command.is_some() && !installer.has_stricter_default() {
        entry["sandbox"] = record.wrote.can_be_sandboxed().into();
    }
    entry
}

/// Gives these stored secrets the values in `source`, and removes those that it lacks.
async fn copy_secrets(vault: &Vault, names: &[String], source: &Environment) -> Result<()> {
    for name in names {
        let change = match source.get(name) {
            Some(value) => ChangeSecrets::Set { name: name.clone(), value: Secret::new(value) },
            None => ChangeSecrets::Remove { name: name.clone() },
        };
        Secrets::change(vault, change).await?;
    }
    Ok(())
}
