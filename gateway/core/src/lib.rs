//! The catalog of tools, each session's view of it, and the one door that every call goes through.

mod arguments;
mod builtin;
mod call_log;
mod catalog;
mod door;
mod gateway;
mod local;
mod member;
mod names;
mod offers;
mod permission_backup;
mod policy;
mod reload;
mod resource_index;
mod sandbox;
mod search;
mod search_tools;
mod session;
mod shape;

pub use arguments::from_pairs;
pub use catalog::{Catalog, Tool};
pub use door::{Call, CallError, explain};
pub use gateway::{GatewayOptions, GatewayState};
pub use local::{LocalTool, Output, Workspace};
pub use member::SessionServer;
pub use policy::{ApprovalMode, Grant};
pub use resource_index::Item;
pub use sandbox::run_confined;
pub use search_tools::{Found, SearchTools};
pub use session::{Client, STARTUP_TIMEOUT, Session};

/// The tool that runs a pipeline. Rules can name it, though it is in no catalog.
pub const FLOW_TOOL: &str = "toolflow";
