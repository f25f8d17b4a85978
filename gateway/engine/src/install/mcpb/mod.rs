//! `.mcpb` bundles: a zip with a server in it, and a manifest that says how to run that.

mod archive;
mod command;
mod compatibility;
mod copy;
mod manifest;
mod paths;
mod variables;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clotho_gateway_base::net;
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{About, SettingKind};
use clotho_shared::{UsageError, installed_bundle};

use self::archive::Archive;
use self::command::Command;
pub(super) use self::compatibility::is_for_another_machine;
use self::copy::{PrivateCopy, Reach};
use self::manifest::Manifest;
use self::variables::Variables;
use super::installer::Installer;
use super::names;
use super::plan::{PackageId, Plan};
use super::record::{Origin, Record};

/// Its `registryType`, and the ending of its files.
pub(super) const KIND: &str = "mcpb";

/// A bundle that has been checked, and the folder that it will have once the user agrees.
pub(super) struct Bundle {
    archive: Archive,
    pub(super) folder: PathBuf,
}

/// No other package of the server is tried after this.
#[derive(Debug, thiserror::Error)]
#[error("the bundle's SHA-256 is {0}, which is not its `fileSha256`; it was damaged or replaced, so it is refused")]
pub(super) struct WrongDigest(String);

pub(super) fn is_bundle(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(KIND))
}

pub(super) async fn plan_file(installer: &Installer, file: &Path) -> Result<Plan> {
    let planned = async { plan(installer, run_blocking(|| PrivateCopy::of_file(file))?).await };
    Ok(planned.await.map_err(|error| UsageError(format!("cannot install {}: {error:#}", file.display())))?)
}

/// `origin` is where the description that names the address is from.
pub(super) async fn plan_download(
    installer: &Installer,
    origin: &Origin,
    address: &str,
    sha256: Option<&str>,
) -> Result<Plan> {
    let expected = sha256.context("it has no `fileSha256`, so it cannot be checked")?;
    let allows_loopback = match origin {
        Origin::File(_) => true,
        Origin::Registry(registry) => registry.parse().is_ok_and(|url| net::is_loopback(&url)),
    };
    let download = PrivateCopy::download(address, Reach { network: installer.network(), allows_loopback });
    let copy = download.await.with_context(|| format!("cannot download {address}"))?;
    ensure!(copy.sha256().eq_ignore_ascii_case(expected), WrongDigest(copy.sha256()));
    plan(installer, copy).await
}

async fn plan(installer: &Installer, copy: PrivateCopy) -> Result<Plan> {
    let sha256 = copy.sha256();
    let mut archive = run_blocking(|| Archive::open(copy.file))?;
    let text = run_blocking(|| archive.read_text(manifest::FILE, manifest::MAX_SIZE))?;
    let manifest = Manifest::parse(&text).with_context(|| format!("its {} is not valid", manifest::FILE))?;
    manifest.compatibility.check_platform()?;

    let bundles = installer.home.installed_bundles(&installer.env).context("cannot find your home folder")?;
    let short_name = names::default_server_name(&manifest.name);
    let folder = bundles.join(installed_bundle::name(&short_name, &sha256, installer.file()));

    let variables = run_blocking(|| Variables::new(&folder, &manifest.user_config))?;
    let settings = variables.settings()?;
    let Command { target, runtime } = Command::of(&manifest.server, &variables, &mut archive, &folder, installer)?;

    let mut warnings = Vec::new();
    if let Some((name, program)) = runtime {
        warnings.extend(manifest.compatibility.runtime_warning(name, &program, &installer.env).await);
    }
    if installer.has_stricter_default() && settings.iter().any(|setting| setting.kind == SettingKind::Path) {
        warnings.push("`mcp.sandbox` may hide its paths; allow one with `clotho mcp sandbox NAME --write PATH`".into());
    }

    let Manifest { name, version, description, homepage, .. } = manifest;
    Ok(Plan {
        package: PackageId { kind: KIND.into(), identifier: name.clone(), version: Some(version.clone()) },
        about: About { name, version, description, website: homepage },
        target,
        settings,
        deprecation: None,
        warnings,
        bundle: Some(Bundle { archive, folder }),
    })
}

impl Bundle {
    /// This blocks.
    pub(super) fn unpack(&self) -> Result<()> {
        installed_bundle::create(&self.folder, |draft| self.archive.unpack(draft))
    }

    /// For an update, if the installed version has files of its own in its folder. This blocks.
    pub(super) fn warning_of_stored_files(&self, installed: &Record) -> Option<String> {
        let old = installed_bundle::folder_of(installed.wrote.cwd.as_ref()?).filter(|old| *old != self.folder)?;
        let file = installed_bundle::stored_file(&old)?;
        Some(format!(
            "the new version starts without the files that the server has stored, such as {file:?}; they stay in {}",
            old.display()
        ))
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.fmt(formatter)
    }
}
