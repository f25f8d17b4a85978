//! Landlock's rules. They can only allow, so a path is hidden by allowing everything beside it.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use crate::sandbox::AllowList;

/// What programs need in order to run at all.
const SYSTEM: [&str; 11] =
    ["/bin", "/etc", "/lib", "/lib32", "/lib64", "/nix", "/opt", "/sbin", "/usr", "/dev/random", "/dev/urandom"];
const DEVICES: [&str; 3] = ["/dev/full", "/dev/null", "/dev/zero"];

/// The right to connect to a Unix socket by its path.
pub(super) const CONNECT: AccessFs = AccessFs::ResolveUnix;

pub(super) fn all_access() -> BitFlags<AccessFs> {
    AccessFs::from_all(ABI::V3)
}

pub(super) fn read_access() -> BitFlags<AccessFs> {
    AccessFs::from_read(ABI::V3)
}

/// The newest version that the kernel has, of those that add something we use.
pub(super) fn landlock_version() -> ABI {
    let is_supported = |version: &ABI| {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let ruleset = ruleset.handle_access(AccessFs::from_all(*version));
        let scopes = Scope::from_all(*version);
        ruleset.is_ok_and(|ruleset| scopes.is_empty() || ruleset.scope(scopes).is_ok())
    };
    [ABI::V9, ABI::V6, ABI::V3, ABI::V2].into_iter().find(is_supported).unwrap_or(ABI::Unsupported)
}

/// Keeps signals or abstract sockets within the sandbox, and leaves files alone.
pub(super) fn enforce_scopes(scopes: BitFlags<Scope>) -> Result<()> {
    if scopes.is_empty() {
        return Ok(());
    }
    Rules(Ruleset::default().scope(scopes)?.create()?).enforce()
}

/// What the kernel lacks is left out of these, so the caller checks its version first.
pub(super) struct Rules(RulesetCreated);

impl Rules {
    /// Rules that refuse the `handled` rights wherever they are not allowed.
    pub(super) fn new(handled: BitFlags<AccessFs>, scopes: BitFlags<Scope>) -> Result<Self> {
        let mut ruleset = Ruleset::default().handle_access(handled)?;
        if !scopes.is_empty() {
            ruleset = ruleset.scope(scopes)?;
        }
        Ok(Self(ruleset.create()?))
    }

    /// Allows a list, and the system's own files.
    pub(super) fn allow_list(&mut self, list: &AllowList, hidden: &[PathBuf]) -> Result<()> {
        self.allow_each(SYSTEM, read_access(), hidden)?;
        self.allow_each(DEVICES, all_access(), hidden)?;
        self.allow_each(&list.read, read_access(), hidden)?;
        self.allow_each(&list.write, all_access(), hidden)
    }

    /// Allows those of the paths that exist, less what is hidden in them.
    pub(super) fn allow_each(
        &mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        access: BitFlags<AccessFs>,
        hidden: &[PathBuf],
    ) -> Result<()> {
        for path in paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()) {
            self.allow_around(&path, access, hidden)?;
        }
        Ok(())
    }

    pub(super) fn enforce(self) -> Result<()> {
        let status = self.0.restrict_self().context("Landlock refused its rules")?;
        ensure!(status.ruleset != RulesetStatus::NotEnforced, "Landlock enforces none of its rules");
        Ok(())
    }

    fn allow_around(&mut self, path: &Path, access: BitFlags<AccessFs>, hidden: &[PathBuf]) -> Result<()> {
        if hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return Ok(());
        }

        // These steps toward hidden paths are known even where a folder cannot be listed.
        let steps = hidden.iter().filter_map(|hidden| hidden.strip_prefix(path).ok()?.iter().next());
        let mut entries: BTreeSet<_> = steps.map(|name| path.join(name)).collect();
        if entries.is_empty() {
            return self.allow(path, access);
        }

        self.allow(path, access & AccessFs::ReadDir)?;
        entries.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        for entry in entries {
            self.allow_around(&entry, access, hidden)?;
        }
        Ok(())
    }

    fn allow(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<()> {
        let Some((file, kind)) = open_without_following(path) else { return Ok(()) };
        let access = match kind {
            // It may lead to a hidden path. What it leads to has a rule of its own, or should have none.
            FileType::Symlink => BitFlags::EMPTY,
            FileType::Directory => access,
            _ => access & AccessFs::from_file(ABI::V9),
        };
        if !access.is_empty() {
            let added = (&mut self.0).add_rule(PathBeneath::new(file, access));
            added.with_context(|| format!("cannot allow {}", path.display()))?;
        }
        Ok(())
    }
}

fn open_without_following(path: &Path) -> Option<(OwnedFd, FileType)> {
    let file = rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let kind = FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode);
    Some((file, kind))
}
