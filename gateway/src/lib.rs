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

mod library;

pub use library::{Builder, Config, Error, Failure, Gateway, Run};

/// The main functions that the `clotho` executable hands commands to. They are not for other programs.
#[doc(hidden)]
pub mod commands {
    pub use clotho_gateway_serve::{run_daemon, serve_files, serve_replica};

    pub fn reap() {
        clotho_gateway_base::process::reap();
    }

    pub const LAUNCH_SERVER: &str = clotho_gateway_base::launcher::SUBCOMMAND;

    pub fn launch_server() -> anyhow::Result<()> {
        clotho_gateway_base::launcher::run()
    }

    pub const GUARD_CONTAINER: &str = clotho_gateway_base::container::SUBCOMMAND;

    pub fn guard_container(args: &[std::ffi::OsString]) -> anyhow::Result<()> {
        clotho_gateway_base::container::guard(args)
    }

    pub const RUN_EMBEDDINGS: &str = clotho_gateway_embed::SUBCOMMAND;

    pub fn run_embeddings(args: &[std::ffi::OsString]) -> anyhow::Result<()> {
        clotho_gateway_embed::run(args)
    }

    pub fn run_jq() -> anyhow::Result<()> {
        clotho_gateway_engine::run_jq()
    }

    pub const RUN_CODE: &str = clotho_gateway_engine::code::SUBCOMMAND;

    pub fn run_code() -> anyhow::Result<()> {
        clotho_gateway_engine::code::run_interpreter()
    }

    pub fn run_confined() -> anyhow::Result<()> {
        clotho_gateway_core::run_confined()
    }
}
