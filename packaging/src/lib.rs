//! Installs clotho as a service, and packs, publishes and deploys a set of servers as a bundle.
//!
//! This crate is internal to clotho. Programs use `clotho-gateway`.

mod bundle;
mod deploy;
mod report;
mod service;

use anyhow::Result;
use clotho_shared::bundle::{BundleCommand, Replica};
pub use service::service;

/// Runs a bundle command. `serve` is passed in because this crate must not depend on the gateway.
pub fn bundle(command: &BundleCommand, serve: fn(Replica) -> Result<()>) -> Result<()> {
    match command {
        BundleCommand::Validate(args) => bundle::validate(args),
        BundleCommand::Audit(args) => bundle::audit(args),
        BundleCommand::Pack { project, out, .. } => bundle::pack(&project.path(), out.as_deref()),
        BundleCommand::Push { archive, registry } => bundle::push(archive, registry),
        BundleCommand::Pull { reference, out } => {
            let path = bundle::pull(reference, out)?;
            report::result(path.display());
            Ok(())
        }
        BundleCommand::Serve(args) if args.docker => deploy::run_in_docker(args),
        BundleCommand::Serve(args) => bundle::serve(args, serve),
        BundleCommand::Deploy(args) => deploy::deploy(args),
    }
}
