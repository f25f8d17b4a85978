//! Bundles in Zil's format: a `manifest.yaml`, and the source of the servers that it names.

mod agent;
mod audit;
#[cfg(feature = "registry")]
mod docker_login;
mod letter_case;
mod manifest;
mod oauth;
mod pack;
#[cfg(feature = "registry")]
mod registry;
#[cfg(not(feature = "registry"))]
#[path = "registry_disabled.rs"]
mod registry;
mod serve;
mod tree;
mod unpack;
mod validate;

pub(crate) use audit::audit;
pub(crate) use manifest::{Bundle, DependencyKind, Purpose};
pub(crate) use oauth::{ACCESS_VARIABLES, OAUTH_VARIABLE, access_settings};
pub(crate) use pack::{pack, write_archive};
pub(crate) use registry::{pull, push};
pub(crate) use serve::{listen_address, local_variables, serve};
pub(crate) use unpack::unpack;
pub(crate) use validate::validate;
