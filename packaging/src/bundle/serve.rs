//! `serve`: turns a folder or an archive into what the gateway needs.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use clotho_shared::bundle::{Replica, ServeArgs, TOKEN_VARIABLE};
use clotho_shared::config::{Config, ServerConfig, ServerEntry};
use clotho_shared::dotenv::Dotenv;
use clotho_shared::variables::Environment;
use clotho_shared::{Secret, UsageError};

use super::manifest::{Bundle, Purpose, Server};
use super::oauth::{OAUTH_VARIABLE, access_settings};
use super::unpack::unpack;
use crate::report;

const DEFAULT_PORT: u16 = 8080;

pub(crate) fn serve(args: &ServeArgs, run: fn(Replica) -> Result<()>) -> Result<()> {
    let scratch =
        if args.bundle.is_file() { Some(tempfile::Builder::new().prefix("clotho-bundle-").tempdir()?) } else { None };
    let mut bundle = match &scratch {
        Some(scratch) => unpack(&args.bundle, scratch.path())?,
        None => Bundle::open(&args.bundle)?,
    };
    let mut env = local_variables(&bundle, args)?;
    let mut settings = access_settings(&env)?;
    let mut token = env.get(TOKEN_VARIABLE).map(str::trim).filter(|token| !token.is_empty()).map(Secret::new);
    env.remove(TOKEN_VARIABLE);
    if args.http_no_auth {
        token = None;
        if settings.http.oauth.take().is_some() {
            report::warning(format_args!(
                "{OAUTH_VARIABLE} is ignored, since --http-no-auth lets in every local client; drop that flag to use it"
            ));
        }
    }

    for warning in &bundle.case_warnings {
        report::warning(warning);
    }

    let mut servers = Vec::new();
    for server in &bundle.tools.mcp_servers {
        servers.push(ServerConfig { name: server.name.value.clone(), entry: Ok(packed_entry(&bundle.root, server)) });
    }

    servers.sort_by(|a, b| a.name.cmp(&b.name));
    run(Replica {
        config: Config { path: bundle.path.clone(), servers, settings, ..Config::default() },
        address: listen_address(args, &env)?,
        agent: bundle.take_agent(&env)?,
        env,
        token,
    })
}

/// The environment, over the `.env.local` of the bundle's folder or, for an archive, of the working one.
pub(crate) fn local_variables(bundle: &Bundle, args: &ServeArgs) -> Result<Environment> {
    let folder = if args.bundle.is_dir() { &args.bundle } else { Path::new("") };
    let file = Dotenv::read(&folder.join(".env.local")).whole()?;
    let current = Environment::current();
    let overrides = current.iter().filter(|(name, value)| !value.is_empty() || file.get(name).is_none());
    let mut env = file.iter().chain(overrides).collect();
    bundle.complete_variables(&mut env, Purpose::Serving { needs_token: !args.http_no_auth })?;
    Ok(env)
}

pub(crate) fn listen_address(args: &ServeArgs, env: &Environment) -> Result<SocketAddr> {
    let from_env = env.get("PORT").map(str::trim).filter(|port| !port.is_empty());
    let port = match (args.port, from_env) {
        (Some(port), _) => port,
        (None, Some(port)) => {
            port.parse().ok().context(UsageError(format!("PORT is {port:?}, which is not a port")))?
        }
        (None, None) => DEFAULT_PORT,
    };
    Ok((args.host, port).into())
}

/// The packed entry point, if it is there, takes the place of the word that named the unpacked one.
fn packed_entry(root: &Path, server: &Server) -> ServerEntry {
    let mut entry = ServerEntry { cwd: Some(root.display().to_string()), ..server.entry() };
    let Some(entry_point) = &server.entry_point else { return entry };
    let entry_point = Path::new(entry_point.value.trim_start_matches("./"));
    let packed = root.join(server.packed_folder()).join(entry_point);
    if !packed.is_file() {
        return entry;
    }

    let packed = packed.display().to_string();
    let mut words = entry.args.iter_mut().chain(&mut entry.command);
    if let Some(word) = words.find(|word| Path::new(word).ends_with(entry_point)) {
        *word = packed;
    } else if let Some(first) = entry.args.first_mut() {
        *first = packed;
    } else {
        entry.args.push(packed);
    }
    entry
}
