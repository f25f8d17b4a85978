//! clotho's gateway as a library: MCP servers, the built-in tools and your own, with no daemon.
//!
//! ```no_run
//! # async fn example() -> Result<(), clotho_gateway::Error> {
//! use clotho_gateway::{Config, Gateway};
//!
//! let gateway = Gateway::builder(Config::load("servers.json")?).allow("github").connect().await?;
//! for failure in gateway.failures() {
//!     eprintln!("{}", failure.reason);
//! }
//! println!("{}", gateway.run_workflow("triage.yaml").await?.answer);
//! gateway.close().await;
//! # Ok(())
//! # }
//! ```
#![warn(missing_docs)]

mod agent;
mod auth;
mod backoff;
mod caller;
mod error;
mod journal;
mod library;
mod lines;
mod log_file;
mod net;
mod pipeline;
mod platform;
mod process;
mod redact;
mod serve;
mod timeouts;
mod tools;
mod upstream;
mod workflow;

pub use library::{Builder, Config, Error, Failure, Gateway, Run};

/// The main functions that the `clotho` executable hands commands to. They are not for other programs.
#[doc(hidden)]
pub mod commands {
    pub use crate::serve::{run_daemon, serve_files, serve_replica};

    pub fn reap() {
        crate::process::reap();
    }

    pub fn run_jq() -> anyhow::Result<()> {
        crate::pipeline::run_jq()
    }

    pub fn run_confined() -> anyhow::Result<()> {
        crate::tools::run_confined()
    }
}
