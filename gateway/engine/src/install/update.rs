//! Planning the update of an installed server.

use std::cmp::Ordering;

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::blocking::run_blocking;
use clotho_shared::text::one_line;
use clotho_shared::wire::PlanUpdate;
use clotho_shared::{UsageError, bail_usage};

use super::installer::Installer;
use super::pending::{Pending, Previous};
use super::plan::Plan;
use super::record::{Origin, Record};
use super::registry::Registry;
use super::server_json::{self, Status, Wanted};
use super::{address, mcpb, versions};

pub(crate) enum Update {
    None { version: String, warnings: Vec<String> },
    Planned(Box<Pending>),
}

impl Installer {
    pub(crate) async fn plan_update(&self, request: PlanUpdate) -> Result<Update> {
        let entry = self.entry(&request.server)?;
        let not_installed = || UsageError("it was not added by `mcp install`, so it has no source to check".into());
        let record = Record::of(&entry)?.ok_or_else(not_installed)?;

        let Some(plan) = self.latest_plan(&record, !request.values.is_empty()).await? else {
            return Ok(Update::None { version: record.version, warnings: Vec::new() });
        };
        match compare(&plan, &record) {
            Some(Ordering::Greater) => {}
            Some(Ordering::Equal) if !request.values.is_empty() => {}
            Some(Ordering::Equal) => return Ok(Update::None { version: record.version, warnings: plan.status() }),
            order => {
                let offered = plan.package.version.as_ref().map(|version| format!(" (package {version})"));
                let offered = format!("{}{}", plan.about.version, offered.unwrap_or_default());
                let relation = if order.is_some() { "is older" } else { "is not known to be newer" };
                let warning = format!("its source offers {offered}, which {relation}");
                if !request.values.is_empty() {
                    bail_usage!("{warning}, so the settings cannot be applied; edit the entry instead");
                }
                return Ok(Update::None { version: record.version, warnings: vec![warning] });
            }
        }

        check_is_not_moved(&plan, &record)?;
        let mut pending = Pending::new(request.server, record.from.clone(), plan, Some(Previous { record, entry }));
        pending.add_values(request.values, &self.folder)?;
        Ok(Update::Planned(Box::new(pending)))
    }

    /// `None` if that would only download the installed bundle again.
    async fn latest_plan(&self, record: &Record, has_new_values: bool) -> Result<Option<Plan>> {
        let check_name = |name: &str| {
            ensure!(name == record.name, "its source now describes {name}, not {}", record.name);
            Ok(())
        };
        let description = match &record.from {
            Origin::File(path) if mcpb::is_bundle(path) => {
                let remedy = "for a newer bundle, run `clotho mcp install FILE`";
                ensure!(run_blocking(|| path.exists()), "{} is gone; {remedy}", path.display());
                let plan = mcpb::plan_file(self, path).await?;
                return check_name(&plan.about.name).map(|()| Some(plan));
            }
            Origin::File(path) => run_blocking(|| server_json::read(path))?,
            Origin::Registry(address) => {
                let latest = Registry::at(address, self.network())?.latest(&record.name).await?;
                latest.with_context(|| format!("the registry no longer has {}", record.name))?
            }
        };
        check_name(&description.name)?;

        let is_unchanged = description.version == record.version && description.status == Status::Active;
        if record.package.kind == mcpb::KIND && is_unchanged && !has_new_values {
            return Ok(None);
        }
        description.plan(&Wanted::Like(&record.package), &record.from, self).await.map(Some)
    }
}

/// The entry's secrets, and whatever the user has added to it, were given for one package or one host.
fn check_is_not_moved(plan: &Plan, record: &Record) -> Result<()> {
    // A changed default can move an address too, so it is compared as the installed settings fill it.
    let (old, new) = match record.wrote.url.clone().zip(plan.preview(&record.settings)?.url) {
        Some((old, new)) if address::has_same_origin(&old, &new) => return Ok(()),
        Some(addresses) => addresses,
        None if plan.package.identifier == record.package.identifier => return Ok(()),
        None => (record.package.identifier.clone(), plan.package.identifier.clone()),
    };
    let [old, new] = [old, new].map(|place| one_line(&place, 200));
    bail!(
        "it moves from {old} to {new}, which would get your settings and secrets; if you trust that, remove the \
         server and install it again"
    )
}

/// A newer description may name an older package, and that is a downgrade too.
fn compare(plan: &Plan, record: &Record) -> Option<Ordering> {
    let is_same_package = plan.package.identifier == record.package.identifier;
    let package_versions = plan.package.version.as_ref().zip(record.package.version.as_ref());
    let of_package = package_versions.filter(|_| is_same_package).and_then(|(new, old)| versions::compare(new, old));

    match (versions::compare(&plan.about.version, &record.version), of_package) {
        (_, Some(Ordering::Less)) => of_package,
        (None | Some(Ordering::Equal), Some(Ordering::Greater)) => of_package,
        (of_server, _) => of_server,
    }
}
