//! The variables that a sandbox takes away from a server, and those that it adds.

use std::path::Path;

use clotho_gateway_base::sandbox::{Network, Plan};
use clotho_shared::config::ServerEntry;
use clotho_shared::variables::{Environment, is_credential_name};
use url::Url;

use crate::launch::variables::is_base_variable;

/// Each variable, and its folder within the server's own.
const CACHES: [(&str, &str); 5] = [
    ("XDG_CACHE_HOME", "cache"),
    ("npm_config_cache", "npm"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("UV_CACHE_DIR", "uv"),
    ("UV_TOOL_DIR", "uv-tools"),
];
/// An installer that lost the address of a private registry would take a stranger's package of the same name.
const INSTALLER_PREFIXES: [&str; 3] = ["NPM_CONFIG_", "PIP_", "UV_"];

/// Removes the home's `.env` and the credentials that the entry does not name, and returns their names.
/// Hiding files and other processes would be of little use if these were handed over.
pub(super) fn withhold_credentials(env: &mut Environment, entry: &ServerEntry, process: &Environment) -> Vec<String> {
    if entry.inherit_env == Some(true) {
        return Vec::new();
    }

    let named = entry.variables();
    let is_needed = |name: &str| {
        let is_for_installer = INSTALLER_PREFIXES.iter().any(|prefix| name.to_ascii_uppercase().starts_with(prefix));
        is_base_variable(name) || named.iter().any(|own| own == name) || (is_for_installer && !is_credential_name(name))
    };
    let is_private = |name: &str, value: &str| {
        let is_from_dotenv = process.get(name) != Some(value);
        is_from_dotenv || is_credential_name(name) || Url::parse(value).is_ok_and(|url| url.password().is_some())
    };

    let private = env.iter().filter(|(name, value)| is_private(name, value) && !is_needed(name));
    let withheld: Vec<String> = private.map(|(name, _)| name.into()).collect();
    for name in &withheld {
        env.remove(name);
    }
    withheld
}

/// The launcher adds the proxy's address, which only it knows.
pub(super) fn prepare_for_network(plan: &mut Plan, entry: &ServerEntry) {
    match plan.network {
        Network::All => {}
        // Otherwise npx retries for over a minute before it uses its cache, and uvx fails.
        Network::None => {
            set(&mut plan.env, entry, "npm_config_offline", "true");
            set(&mut plan.env, entry, "UV_OFFLINE", "1");
        }
        Network::Proxied => {
            set(&mut plan.env, entry, "NODE_USE_ENV_PROXY", "1");
            // The machine's own loopback is behind the proxy too.
            for name in ["NO_PROXY", "no_proxy"].into_iter().filter(|name| !entry.env.contains_key(*name)) {
                plan.env.remove(name);
            }
        }
    }
}

pub(super) fn move_caches(plan: &mut Plan, entry: &ServerEntry, own_folder: &Path) {
    for (name, folder) in CACHES {
        set(&mut plan.env, entry, name, &own_folder.join(folder).to_string_lossy());
    }
    // A server that may use sockets finds them through this.
    if !plan.allows_sockets && !plan.allows_bus {
        set(&mut plan.env, entry, "XDG_RUNTIME_DIR", &own_folder.to_string_lossy());
    }
}

pub(super) fn move_temporary_files(env: &mut Environment, entry: &ServerEntry, folder: &Path) {
    set(env, entry, "TMPDIR", &folder.to_string_lossy());
}

/// The entry's own `env` wins. npm reads its variables in any letter case.
fn set(env: &mut Environment, entry: &ServerEntry, name: &str, value: &str) {
    if !entry.env.keys().any(|own| own.eq_ignore_ascii_case(name)) {
        env.remove(&name.to_ascii_uppercase());
        env.set(name, value);
    }
}
