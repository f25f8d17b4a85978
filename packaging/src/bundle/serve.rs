//! `serve`: from a folder or an archive to what the gateway needs.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use clotho_shared::bundle::{Replica, ServeArgs, TOKEN_VARIABLE};
use clotho_shared::config::{Config, ServerConfig, ServerEntry};
use clotho_shared::dotenv::Dotenv;
use clotho_shared::variables::Environment;
use clotho_shared::{Secret, UsageError};

use super::manifest::{Bundle, Server};
use super::unpack::unpack;

const DEFAULT_PORT: u16 = 8080;

pub(crate) fn serve(args: &ServeArgs, run: fn(Replica) -> Result<()>) -> Result<()> {
    let scratch =
        args.bundle.is_file().then(|| tempfile::Builder::new().prefix("clotho-bundle-").tempdir()).transpose()?;
    let bundle = match &scratch {
        Some(scratch) => unpack(&args.bundle, scratch.path())?,
        None => Bundle::open(&args.bundle)?,
    };
    let mut env = local_variables(&bundle, args)?;
    let token = env.get(TOKEN_VARIABLE).filter(|_| !args.http_no_auth).map(|token| Secret::new(token.trim()));
    env.remove(TOKEN_VARIABLE);
    let server =
        |server: &Server| ServerConfig { name: server.name.value.clone(), entry: Ok(entry_in(&bundle.root, server)) };
    let mut servers: Vec<_> = bundle.tools.mcp_servers.iter().map(server).collect();
    servers.sort_by(|a, b| a.name.cmp(&b.name));
    run(Replica {
        config: Config { path: bundle.path.clone(), servers, ..Config::default() },
        address: address_of(args, &env)?,
        env,
        token,
    })
}

/// The environment, over the `.env.local` of the bundle's folder or, for an archive, of the working one.
pub(crate) fn local_variables(bundle: &Bundle, args: &ServeArgs) -> Result<Environment> {
    let folder = if args.bundle.is_dir() { &args.bundle } else { Path::new("") };
    let (file, current) = (Dotenv::read(&folder.join(".env.local")).whole()?, Environment::current());
    let mut env = file
        .iter()
        .chain(current.iter().filter(|(name, value)| !value.is_empty() || file.get(name).is_none()))
        .collect();
    bundle.complete(&mut env, !args.http_no_auth, "export them, or put them in .env.local")?;
    Ok(env)
}

pub(crate) fn address_of(args: &ServeArgs, env: &Environment) -> Result<SocketAddr> {
    let port = match (args.port, env.get("PORT").map(str::trim).filter(|port| !port.is_empty())) {
        (None, Some(port)) => {
            port.parse().ok().context(UsageError(format!("PORT is {port:?}, which is not a port")))?
        }
        (port, _) => port.unwrap_or(DEFAULT_PORT),
    };
    Ok((args.host, port).into())
}

/// The packed entry point, if it is there, takes the place of the word that named the unpacked one.
fn entry_in(root: &Path, server: &Server) -> ServerEntry {
    let mut entry = ServerEntry { cwd: Some(root.display().to_string()), ..server.entry() };
    let Some(entry_point) = server.entry_point.as_ref().map(|path| Path::new(path.value.trim_start_matches("./")))
    else {
        return entry;
    };
    let packed = root.join(server.packed_folder()).join(entry_point);
    if packed.is_file() {
        let (packed, names_it) =
            (packed.display().to_string(), |word: &&mut String| Path::new(word).ends_with(entry_point));
        match entry.args.iter_mut().chain(&mut entry.command).find(names_it) {
            Some(word) => *word = packed,
            None => _ = entry.args.splice(..entry.args.len().min(1), [packed]),
        }
    }
    entry
}
