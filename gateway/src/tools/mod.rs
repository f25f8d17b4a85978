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

pub(crate) use arguments::from_pairs;
pub(crate) use catalog::{Catalog, Tool};
pub(crate) use door::{Call, CallError, explain};
pub(crate) use finder::{Finder, Found};
pub(crate) use hub::{Hub, HubOptions};
pub(crate) use local::{LocalTool, Output, Workspace};
pub(crate) use member::Member;
pub(crate) use policy::{Asking, Grant};
pub(crate) use sandbox::run_confined;
pub(crate) use shelf::Item;
pub(crate) use view::{Client, STARTUP_PATIENCE, View};

/// The tool that runs a pipeline. Rules can name it, though it is in no catalog.
pub(crate) const FLOW_TOOL: &str = "toolflow";
