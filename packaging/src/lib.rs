//! Getting clotho onto a machine and keeping it running there, and taking a set of servers further as a bundle.
//!
//! This crate is internal to clotho. Programs use `clotho-gateway`.

mod bundle;
mod deploy;
mod report;
mod service;

use anyhow::Result;
use clotho_shared::bundle::{BundleCommand, Replica};
pub use service::service;

/// `serve` runs the gateway, which this crate must not know.
pub fn bundle(command: &BundleCommand, serve: fn(Replica) -> Result<()>) -> Result<()> {
    match command {
        BundleCommand::Validate(args) => bundle::validate(args),
        BundleCommand::Audit(args) => bundle::audit(args),
        BundleCommand::Pack { project, out, .. } => bundle::pack(&project.path(), out.as_deref()),
        BundleCommand::Push { archive, registry } => bundle::push(archive, registry),
        BundleCommand::Pull { reference, out } => {
            bundle::pull(reference, out).map(|path| report::result(path.display()))
        }
        BundleCommand::Serve(args) if args.docker => deploy::run_in_docker(args),
        BundleCommand::Serve(args) => bundle::serve(args, serve),
        BundleCommand::Deploy(args) => deploy::deploy(args),
    }
}
