//! From a registry's entry or a file to a server in the config.
//!
//! A description becomes a [`plan::Plan`], which the user is shown. With their values it becomes an entry, which
//! keeps a [`record::Record`] for later updates.

mod address;
mod any_case;
mod installer;
mod mcpb;
mod merge;
mod names;
mod pending;
mod plan;
mod record;
mod registry;
mod reserved;
mod server_json;
mod update;
mod values;
mod versions;

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzz;

pub(crate) use self::installer::Installer;
pub(crate) use self::pending::Pending;
pub(crate) use self::update::Update;
