//! `server.json`: how the registry describes a server, and which of its packages or addresses is used.

mod container;
mod format;
mod inputs;
mod packages;
mod remote;
mod runtime_options;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::text::one_line;
use clotho_shared::wire::{About, Placement, RegistryServer};
use clotho_shared::{UsageError, files};

pub(super) use self::format::{Description, Status};
use self::format::{Package, Remote};
use self::inputs::Inputs;
use super::installer::Installer;
use super::mcpb::{self, WrongDigest};
use super::plan::{PackageId, Plan, Target};
use super::record::Origin;

const MAX_REASON: usize = 300;

pub(super) enum Wanted<'a> {
    New(Option<Placement>),
    /// An update keeps to the type of package that is installed.
    Like(&'a PackageId),
}

/// One way to use a server.
#[derive(Clone, Copy)]
enum Offer<'a> {
    Package(&'a Package),
    Remote(&'a Remote),
}

/// This blocks.
pub(super) fn read(path: &Path) -> Result<Description> {
    let text = files::read_text(path)?.ok_or_else(|| UsageError(format!("{}: no such file", path.display())))?;
    let description = serde_json::from_str(&text).map_err(Into::into).and_then(Description::parse);
    Ok(description.map_err(|error| UsageError(format!("{} is not a server.json: {error:#}", path.display())))?)
}

impl Description {
    pub(super) fn summary(&self) -> RegistryServer {
        let mut packages: Vec<_> = self.packages.iter().map(|package| package.kind().to_owned()).collect();
        packages.sort();
        packages.dedup();
        RegistryServer {
            name: self.name.clone(),
            description: self.description.clone(),
            version: self.version.clone(),
            remote: !self.remotes.is_empty(),
            packages,
            deprecated: self.status == Status::Deprecated,
        }
    }

    /// Plans the first offer that can be used.
    pub(super) async fn plan(&self, wanted: &Wanted<'_>, origin: &Origin, installer: &Installer) -> Result<Plan> {
        ensure!(self.status != Status::Deleted, "{} was deleted from the registry{}", self.name, self.status_reason());
        let offers = self.offers(wanted)?;

        let mut refusals = Vec::new();
        for offer in offers {
            match self.plan_offer(offer, wanted, origin, installer).await {
                Err(error) if error.is::<WrongDigest>() => return Err(error),
                Err(error) => {
                    refusals.push(format!("{}: {}", offer.label(), one_line(&format!("{error:#}"), MAX_REASON)))
                }
                Ok(mut plan) => {
                    plan.warnings.extend(refusals.iter().map(|refusal| format!("skipped {refusal}")));
                    plan.deprecation = (self.status == Status::Deprecated).then(|| self.status_reason());
                    return Ok(plan);
                }
            }
        }
        bail!("{} cannot be installed:\n  {}", self.name, refusals.join("\n  "))
    }

    async fn plan_offer(
        &self,
        offer: Offer<'_>,
        wanted: &Wanted<'_>,
        origin: &Origin,
        installer: &Installer,
    ) -> Result<Plan> {
        if let Offer::Package(package) = offer
            && package.kind() == mcpb::KIND
        {
            let planned = mcpb::plan_download(installer, origin, &package.identifier, package.file_sha256.as_deref());
            return Ok(Plan { about: self.about(), ..planned.await? });
        }

        let mut inputs = Inputs::default();
        let (package, target) = offer.target(&mut inputs, &|program| installer.find_program(program).is_some())?;
        let needs_podman = package.kind == "oci" && installer.find_program("docker").is_none();
        if needs_podman && matches!(wanted, Wanted::New(_)) && installer.has_stricter_default() {
            bail!("Podman cannot run in the sandbox that `mcp.sandbox` asks for; add it with `mcp add --no-sandbox`");
        }

        let Inputs { settings, warnings } = inputs;
        Ok(Plan { about: self.about(), package, target, settings, deprecation: None, warnings, bundle: None })
    }

    /// Packages come first, since only they can be pinned, and SSE comes last.
    fn offers(&self, wanted: &Wanted) -> Result<Vec<Offer<'_>>> {
        let mut packages: Vec<_> = self.packages.iter().collect();
        packages
            .sort_by_key(|package| package.kind() == mcpb::KIND && mcpb::is_for_another_machine(&package.identifier));
        let packages = packages.into_iter().map(Offer::Package);
        let mut offers: Vec<_> = packages.chain(self.remotes.iter().map(Offer::Remote)).collect();
        offers.sort_by_key(|offer| matches!(offer, Offer::Remote(remote) if remote.kind == "sse"));

        let lack = match wanted {
            Wanted::New(None) => "lists no package and no address".into(),
            Wanted::New(Some(Placement::Local)) => {
                offers.retain(|offer| matches!(offer, Offer::Package(_)));
                "has no package, so it cannot run on this machine".into()
            }
            Wanted::New(Some(Placement::Remote)) => {
                offers.retain(|offer| matches!(offer, Offer::Remote(_)));
                "has no remote address, so it can only run on this machine".into()
            }
            Wanted::Like(installed) => {
                offers.retain(|offer| offer.kind() == installed.kind);
                offers.sort_by_key(|offer| !offer.is(installed));
                format!("is no longer offered as {}; remove it and install it again", installed.kind)
            }
        };
        ensure!(!offers.is_empty(), UsageError(format!("{} {lack}", self.name)));
        Ok(offers)
    }

    fn about(&self) -> About {
        About {
            name: self.name.clone(),
            version: self.version.clone(),
            description: self.description.clone(),
            website: self.repository.url.clone().or(self.website_url.clone()),
        }
    }

    fn status_reason(&self) -> String {
        self.status_message.as_ref().map(|message| format!(": {}", one_line(message, MAX_REASON))).unwrap_or_default()
    }
}

impl Offer<'_> {
    fn kind(&self) -> &str {
        match self {
            Self::Package(package) => package.kind(),
            Self::Remote(_) => PackageId::REMOTE,
        }
    }

    fn is(&self, installed: &PackageId) -> bool {
        match self {
            Self::Package(package) => {
                let rest = package.identifier.strip_prefix(&installed.identifier);
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '@']))
            }
            Self::Remote(remote) => remote.url == installed.identifier,
        }
    }

    fn label(&self) -> String {
        match self {
            Self::Package(package) => format!("its {} package", one_line(package.kind(), 20)),
            Self::Remote(_) => "its remote address".into(),
        }
    }

    fn target(&self, inputs: &mut Inputs, has_program: &dyn Fn(&str) -> bool) -> Result<(PackageId, Target)> {
        let package = match self {
            Self::Remote(remote) => return remote::target(remote, inputs),
            Self::Package(package) => package,
        };
        let transport = package.transport.kind.as_deref().unwrap_or("stdio");
        ensure!(transport == "stdio", "it serves {transport} on a port; start it yourself, and `mcp add` its address");

        let (program, product, (id, target)) = match package.kind() {
            "npm" => ("npx", "Node.js", packages::npm(package, inputs)?),
            "pypi" => ("uvx", "uv", packages::pypi(package, inputs)?),
            "oci" => {
                let engine = if !has_program("docker") && has_program("podman") { "podman" } else { "docker" };
                (engine, "Docker or Podman", container::target(engine, package, inputs)?)
            }
            other => bail!("clotho does not install this type ({other:?}), only npm, pypi, oci and mcpb"),
        };
        has_program(program).then_some(()).with_context(|| format!("{program} was not found; install {product}"))?;
        if let Some(hint) = package.runtime_hint.as_ref().filter(|hint| *hint != program) {
            inputs.warnings.push(format!("it asks to be run by {}, but is run by {program}", one_line(hint, 40)));
        }
        Ok((id, target))
    }
}
