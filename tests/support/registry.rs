//! An MCP Registry on loopback, with the two reading routes of the registry's OpenAPI document.

use std::sync::{Arc, Mutex};

use super::web::{Request, Response, Web, json_response};
use super::{Value, World, json, merged};

const OFFICIAL: &str = "io.modelcontextprotocol.registry/official";

pub(crate) struct Registry {
    pub(crate) web: Web,
    /// Every version of every server, in the order of publication.
    rows: Arc<Mutex<Vec<Value>>>,
}

impl Registry {
    pub(crate) fn with(servers: impl IntoIterator<Item = Value>) -> Self {
        let rows = Arc::<Mutex<Vec<Value>>>::default();
        let served = rows.clone();
        let registry = Self { web: Web::start(move |request| answer(request, &served.lock().unwrap())), rows };
        servers.into_iter().for_each(|server| registry.publish(server));
        registry
    }

    pub(crate) fn publish(&self, server: Value) {
        self.publish_as("active", server);
    }

    pub(crate) fn publish_as(&self, status: &str, server: Value) {
        let mut rows = self.rows.lock().unwrap();
        for earlier in rows.iter_mut().filter(|row| row["server"]["name"] == server["name"]) {
            earlier["_meta"][OFFICIAL]["isLatest"] = false.into();
        }
        let mut official = json!({"status": status, "publishedAt": "2026-01-01T00:00:00Z", "isLatest": true});
        if status != "active" {
            official["statusMessage"] = "Use another.".into();
        }
        rows.push(json!({"server": server, "_meta": {OFFICIAL: official}}));
    }

    /// A world with no config, whose `npx`, `uvx` and `docker` are the fixture server.
    pub(crate) fn world(&self) -> World {
        let world = World::new().setting("CLOTHO_REGISTRY", &self.web.url(""));
        for runtime in ["npx", "uvx", "docker"] {
            std::os::unix::fs::symlink("srv", world.path("bin").join(runtime)).unwrap();
        }
        world
    }
}

fn answer(request: &Request, rows: &[Value]) -> Response {
    let is_latest = |row: &&Value| row["_meta"][OFFICIAL]["isLatest"] == true;
    let is_shown =
        |row: &&Value| row["_meta"][OFFICIAL]["status"] != "deleted" || request.field("include_deleted") == "true";
    let rows = rows.iter().filter(is_shown);
    match request.path.split('/').collect::<Vec<_>>()[..] {
        ["", "v0.1", "servers"] => {
            let search = request.field("search").to_lowercase();
            let found = rows.filter(|row| row["server"]["name"].as_str().unwrap().to_lowercase().contains(&search));
            let mut found: Vec<_> =
                found.filter(|row| request.field("version") != "latest" || is_latest(row)).collect();

            let limit = request.field("limit").parse().unwrap_or(30);
            let mut metadata = json!({"count": found.len().min(limit)});
            if found.len() > limit {
                metadata["nextCursor"] = "next".into();
            }
            found.truncate(limit);
            json_response(200, json!({"servers": found, "metadata": metadata}))
        }
        ["", "v0.1", "servers", name, "versions", "latest"] => {
            match rows.filter(is_latest).find(|row| row["server"]["name"] == name.replace("%2F", "/")) {
                Some(row) => json_response(200, row.clone()),
                None => json_response(404, json!({"error": "Server not found"})),
            }
        }
        _ => json_response(404, json!({"error": "No such route"})),
    }
}

/// The description of `com.example/NAME`.
pub(crate) fn server(name: &str, version: &str, more: Value) -> Value {
    merged(json!({"name": format!("com.example/{name}"), "description": "An example.", "version": version}), more)
}

pub(crate) fn package(kind: &str, identifier: &str, version: &str, more: Value) -> Value {
    let package = json!({"registryType": kind, "identifier": identifier, "version": version});
    merged(merged(package, json!({"transport": {"type": "stdio"}})), more)
}

/// `com.example/notes-mcp`, with the npm package `notes`.
pub(crate) fn notes(version: &str, more: Value) -> Value {
    server("notes-mcp", version, json!({"packages": [package("npm", "notes", version, more)]}))
}
