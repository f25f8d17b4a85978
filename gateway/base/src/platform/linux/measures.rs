//! Decides how this kernel enforces a plan, or why it cannot. Nothing here touches the system.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clotho_shared::wire::SandboxMode;
use landlock::{ABI, BitFlags, Scope};

use crate::sandbox::{Enforcement, Network, Plan};

pub(super) struct Measures {
    pub(super) enforcement: Enforcement,
    /// `None` if Landlock is to leave files alone.
    pub(super) hidden_by_landlock: Option<Vec<PathBuf>>,
    pub(super) unix_sockets: UnixSockets,
    pub(super) scopes: BitFlags<Scope>,
}

/// The Unix sockets that a server may connect to by their paths.
#[derive(Debug, PartialEq)]
pub(super) enum UnixSockets {
    All,
    AllBut(Vec<PathBuf>),
    Only(Vec<PathBuf>),
    /// It cannot even make one.
    NoneBySeccomp,
}

impl Measures {
    pub(super) fn choose(plan: &Plan, has_namespaces: bool, landlock: ABI) -> Result<Self> {
        let mut measures = Self {
            enforcement: Enforcement { mode: SandboxMode::Unconfined, warnings: Vec::new() },
            hidden_by_landlock: None,
            unix_sockets: UnixSockets::All,
            scopes: BitFlags::EMPTY,
        };

        // Version 1 refuses every move between folders, which installers need.
        if !has_namespaces && landlock < ABI::V2 {
            let cause = "this system has neither user namespaces nor Landlock as of Linux 5.19";
            ensure!(!plan.is_strict, "{cause}");
            measures.enforcement.warnings.push(format!("it runs without its sandbox: {cause}"));
            return Ok(measures);
        }

        measures.enforcement.mode = if has_namespaces { SandboxMode::Namespace } else { SandboxMode::Landlock };
        measures.choose_for_sockets(plan, has_namespaces, landlock)?;
        measures.choose_for_bus(plan, has_namespaces, landlock)?;
        measures.choose_for_files(plan, has_namespaces, landlock)?;
        Ok(measures)
    }

    fn choose_for_sockets(&mut self, plan: &Plan, has_namespaces: bool, landlock: ABI) -> Result<()> {
        if plan.allows_sockets {
            if !has_namespaces && landlock >= ABI::V9 {
                self.unix_sockets = UnixSockets::AllBut(plan.hidden().chain(plan.closed_bus()).cloned().collect());
            }
            return Ok(());
        }

        ensure!(
            !plan.allows_bus || (landlock >= ABI::V9 && !plan.bus.is_abstract),
            r#"this system cannot open the session bus alone; add "sockets": true"#
        );
        if landlock >= ABI::V9 {
            self.unix_sockets = UnixSockets::Only(if plan.allows_bus { plan.bus.paths.clone() } else { Vec::new() });
            self.scopes |= Scope::AbstractUnixSocket;
        } else {
            self.unix_sockets = UnixSockets::NoneBySeccomp;
        }
        Ok(())
    }

    fn choose_for_bus(&mut self, plan: &Plan, has_namespaces: bool, landlock: ABI) -> Result<()> {
        if plan.allows_bus {
            return Ok(());
        }

        // A network namespace has abstract sockets of its own.
        let reaches_abstract = plan.bus.is_abstract && plan.allows_sockets && plan.network != Network::Proxied;
        if reaches_abstract && landlock >= ABI::V6 {
            self.scopes |= Scope::AbstractUnixSocket;
        }

        let (cause, remedy) = if reaches_abstract && landlock < ABI::V6 {
            ("closing an abstract socket takes Linux 6.12", r#""sockets": false"#)
        } else if !plan.bus.paths.is_empty() && !has_namespaces && self.unix_sockets == UnixSockets::All {
            ("closing it alone takes user namespaces or Linux 7.1", r#""sockets": false"#)
        } else if plan.bus.is_tcp && plan.network == Network::All {
            ("it listens on TCP", r#""network": "none""#)
        } else {
            return Ok(());
        };
        ensure!(
            !plan.is_strict,
            r#"the session bus would stay open, since {cause}; set {remedy} to close it, or "bus": true to accept that"#
        );
        let warning = format!(
            r#"the session bus stays open, and leads to the keyring and out of the sandbox: {cause}; "sandbox": {{{remedy}}} closes it"#
        );
        self.enforcement.warnings.push(warning);
        Ok(())
    }

    fn choose_for_files(&mut self, plan: &Plan, has_namespaces: bool, landlock: ABI) -> Result<()> {
        if plan.files.is_some() {
            self.choose_for_list(plan, has_namespaces, landlock)?;
        }

        // The cover on a file is lost when the file is replaced, so Landlock hides those in a namespace too.
        let hidden = if has_namespaces { plan.hidden_files.clone() } else { plan.hidden().cloned().collect() };
        if landlock < ABI::V2 {
            for file in hidden {
                let problem = format!(
                    "{} is hidden only until it is next saved; move it into clotho's home, in place of the link",
                    file.display()
                );
                ensure!(!plan.is_strict, "{problem}");
                self.enforcement.warnings.push(problem);
            }
            return Ok(());
        }

        let limits_sockets = matches!(self.unix_sockets, UnixSockets::Only(_));
        if !has_namespaces || !hidden.is_empty() || plan.files.is_some() || limits_sockets {
            self.hidden_by_landlock = Some(hidden);
        }
        Ok(())
    }

    fn choose_for_list(&mut self, plan: &Plan, has_namespaces: bool, landlock: ABI) -> Result<()> {
        ensure!(landlock >= ABI::V2, "`read` and `write` need Landlock as of Linux 5.19");
        if landlock < ABI::V3 {
            self.enforcement.warnings.push("it can empty files outside `write`: stopping that needs Linux 6.2".into());
        }
        if landlock >= ABI::V6 {
            self.scopes |= Scope::Signal;
        }

        if !has_namespaces && let Some((listed, hidden)) = &plan.listed_above_hidden {
            bail!(
                "{} holds {}, and hiding that takes user namespaces; list the folders beside it instead",
                listed.display(),
                hidden.display()
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::{AllowList, Bus};

    #[track_caller]
    fn check(plan: &Plan, has_namespaces: bool, landlock: ABI, expected: &str) {
        let outcome = match Measures::choose(plan, has_namespaces, landlock) {
            Ok(measures) => format!("{:?} {:?}", measures.enforcement.mode, measures.enforcement.warnings),
            Err(error) => format!("refused: {error}"),
        };
        assert!(outcome.starts_with(expected), "{outcome}");
    }

    fn on_a_desktop() -> Plan {
        Plan { bus: Bus { paths: vec!["/mock/bus".into()], ..Bus::default() }, allows_sockets: true, ..Plan::default() }
    }

    #[test]
    fn the_default_takes_the_first_mode_that_works_and_says_what_stays_open() {
        let plan = on_a_desktop();
        check(&plan, true, ABI::Unsupported, "Namespace []");
        check(&plan, false, ABI::V9, "Landlock []");
        check(&plan, false, ABI::V6, r#"Landlock ["the session bus stays open"#);
        check(&plan, false, ABI::V1, r#"Unconfined ["it runs without its sandbox"#);

        let plan = Plan { bus: Bus { is_abstract: true, ..Bus::default() }, ..plan };
        check(&plan, true, ABI::V6, "Namespace []");
        check(&plan, true, ABI::V3, r#"Namespace ["the session bus stays open"#);
    }

    #[test]
    fn an_object_is_enforced_or_refused() {
        let plan = Plan { is_strict: true, files: Some(AllowList::default()), ..on_a_desktop() };
        check(&plan, true, ABI::V1, "refused: `read` and `write` need Landlock");
        check(&plan, true, ABI::V2, r#"Namespace ["it can empty files"#);
        check(&plan, false, ABI::V3, "refused: the session bus would stay open");

        let plan = Plan { allows_sockets: false, ..plan };
        check(&plan, false, ABI::V3, "Landlock []");

        let plan = Plan { allows_bus: true, ..plan };
        check(&plan, true, ABI::V6, "refused: this system cannot open the session bus alone");
        check(&plan, true, ABI::V9, "Namespace []");
    }
}
