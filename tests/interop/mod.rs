//! Tests against software that we did not write. `tests/interop/run` installs it and runs them.

mod apps;
mod bundle_agent;
mod bundles;
mod clients;
mod code;
mod coding_clients;
mod conformance;
mod crashes;
mod dashboard;
#[cfg(target_os = "linux")]
mod installing;
mod jobs;
mod logins;
#[cfg(target_os = "linux")]
mod mcpb;
mod packages;
mod pipelines;
#[cfg(target_os = "linux")]
mod sandbox;
mod search;
mod servers;
mod slow;
mod system;
mod tasks;
mod team;
mod tmux;
mod traces;
mod waits;

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use crate::support::*;

/// A path in the folder where the outside software is installed.
fn installed(name: &str) -> String {
    format!("{}/{name}", std::env::var("INTEROP").expect("run this through tests/interop/run"))
}

fn beside(name: &str) -> String {
    format!("{}/tests/interop/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A world that has the outside software on its PATH.
fn world(config: Value) -> World {
    let world = World::with_config(config);
    let path = format!("{}:{}", world.path("bin").display(), std::env::var("PATH").unwrap());
    world.setting("PATH", &path)
}

/// An outside program, run in a world.
fn outside(world: &World, line: &str) -> Command {
    let words = shlex::split(&line.replace("@/", &world.path("").display().to_string())).unwrap();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(&world.env).current_dir(world.path("work"));
    command
}

fn run(world: &World, line: &str) -> Outcome {
    Running::of(&mut outside(world, line)).finish_within(600)
}

/// A port that is free, as is the next one.
fn free_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(20_000);
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(2, std::sync::atomic::Ordering::Relaxed));
    ports
        .into_iter()
        .find(|port| [*port, port + 1].iter().all(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()))
        .unwrap()
}

/// Starts a server with `PORT` in its line replaced, and returns once it listens.
fn serve(world: &World, line: &str) -> (Running, u16) {
    let port = free_port();
    let server = Running::of(outside(world, &line.replace("PORT", &port.to_string())).env("PORT", port.to_string()));
    eventually(|| (TcpStream::connect(("127.0.0.1", port)).is_ok(), server.await_output("")), |(is_up, _)| *is_up);
    (server, port)
}

/// oidc-provider, and an MCP server that takes only its tokens.
fn oauth_server(world: &World, flags: &str) -> (Running, String) {
    let (server, port) = serve(world, &format!("node {} --port PORT {flags}", installed("oauth-server.mjs")));
    (server, format!("http://127.0.0.1:{port}/mcp"))
}

/// The address that a login has printed.
fn address_of(login: &Running) -> String {
    login.await_output("paste here").split_whitespace().find(|word| word.starts_with("http")).unwrap().into()
}

/// Logs in to an issuer that was started with `--auto`.
fn log_in(world: &World, server: &str) {
    let login = world.spawn(&format!("mcp auth {server}"));
    run(world, &format!("curl -sL -b '' '{}'", address_of(&login))).ends(0, &["Logged in"]);
    login.finish().ok();
}
