//! clotho's gateway: it runs MCP servers, keeps their logins, and puts their tools behind one door.
//!
//! Each module uses only those below it:
//! `serve`, `agent`, `pipeline`, `tools`, `upstream`, `auth`, and the small ones beside them.

mod agent;
mod auth;
mod caller;
mod json;
mod net;
mod pipeline;
mod platform;
mod process;
mod redact;
mod rotated;
mod rpc;
mod serve;
mod tools;
mod upstream;

/// The main functions that the `clotho` executable hands commands to. They are not for other programs.
#[doc(hidden)]
pub mod commands {
    pub use crate::serve::{run_daemon, serve_files};

    pub fn reap() -> anyhow::Result<()> {
        crate::process::reap();
        Ok(())
    }

    pub fn run_jq() -> anyhow::Result<()> {
        crate::pipeline::run_jq()
    }

    pub fn run_confined() -> anyhow::Result<()> {
        crate::tools::run_confined()
    }
}
