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
    pub use clotho_gateway_base::container::{SUBCOMMAND as GUARD_CONTAINER, guard as guard_container};
    pub use clotho_gateway_base::launcher::{SUBCOMMAND as LAUNCH_SERVER, run as launch_server};
    pub use clotho_gateway_base::process::reap;
    pub use clotho_gateway_core::run_confined;
    pub use clotho_gateway_embed::{SUBCOMMAND as RUN_EMBEDDINGS, run as run_embeddings};
    pub use clotho_gateway_engine::code::{SUBCOMMAND as RUN_CODE, run_interpreter as run_code};
    pub use clotho_gateway_engine::run_jq;
    pub use clotho_gateway_serve::{run_daemon, serve_files, serve_replica};
}
