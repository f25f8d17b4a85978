//! The catalog of tools, each session's view of it, and the one door that every call goes through.

mod arguments;
mod builtin;
mod call_log;
mod catalog;
mod door;
mod finder;
mod hub;
mod local;
mod member;
mod names;
mod offers;
mod policy;
mod reload;
mod safeguard;
mod sandbox;
mod search;
mod shape;
mod shelf;
mod view;

pub use arguments::from_pairs;
pub use catalog::{Catalog, Tool};
pub use door::{Call, CallError, explain};
pub use finder::{Finder, Found};
pub use hub::{Hub, HubOptions};
pub use local::{LocalTool, Output, Workspace};
pub use member::Member;
pub use policy::{Asking, Grant};
pub use sandbox::run_confined;
pub use shelf::Item;
pub use view::{Client, STARTUP_PATIENCE, View};

/// The tool that runs a pipeline. Rules can name it, though it is in no catalog.
pub const FLOW_TOOL: &str = "toolflow";
