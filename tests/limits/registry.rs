//! What the MCP Registry and a `server.json` may hold.

use crate::support::registry::{Registry, notes, server};
use crate::support::web::{Web, respond};
use crate::support::*;

/// Limit: A reply from the registry; a search
#[test]
fn a_reply_from_the_registry_may_have_8_mib() {
    let web = Web::start(|request| {
        let page = json!({"servers": [{"server": notes("1.0.0", json!({}))}]}).to_string();
        let padding = request.field("search").parse::<usize>().unwrap() - page.len();
        respond(200, &[], " ".repeat(padding) + &page)
    });
    let world = World::new().setting("CLOTHO_REGISTRY", &web.url("")).capped();

    world.run(&format!("mcp search {}", 8 << 20)).ends(0, &["com.example/notes-mcp"]);
    world.run(&format!("mcp search {}", (8 << 20) + 1)).ends(1, &["limit of 8 MiB"]);
}

/// Limit: A reply from the registry; a search
#[test]
fn a_search_has_100_results() {
    let numbered = |number| server(&format!("many-{number}"), "1.0.0", json!({}));
    let registry = Registry::with((0..100).map(numbered));
    let world = registry.world().capped();
    let search = || {
        let outcome = world.run("mcp search many");
        (outcome.ok().matches("com.example/many-").count(), format!("{outcome:?}").contains("The registry has more"))
    };

    assert_eq!(search(), (100, false));
    registry.publish(numbered(100));
    assert_eq!(search(), (100, true));
}

fn with_bytes(bytes: usize) -> Value {
    let description = |padding| merged(notes("1.0.0", json!({})), json!({"_meta": {"padding": "x".repeat(padding)}}));
    description(bytes - description(0).to_string().len())
}

fn with_settings(count: usize) -> Value {
    let variables: Value = (0..count).map(|number| json!({"name": format!("V{number}"), "default": "a"})).collect();
    notes("1.0.0", json!({"environmentVariables": variables}))
}

fn with_placeholders(count: usize) -> Value {
    let variable = json!({"name": "V", "value": "{a}".repeat(count), "variables": {"a": {"default": "a"}}});
    notes("1.0.0", json!({"environmentVariables": [variable]}))
}

/// Limit: A `server.json`
#[test]
fn a_server_json_may_have_256_kib_500_settings_and_32_placeholders_in_a_value() {
    for (description, limit, message) in [
        (with_bytes as fn(usize) -> Value, 256 << 10, "limit of 256 KiB"),
        (with_settings, 500, "limit of 500 settings"),
        (with_placeholders, 32, "limit of 32 placeholders"),
    ] {
        let world = Registry::with([]).world().capped();
        world.write("work/server.json", description(limit + 1));
        let refused = world.run("mcp install server.json --yes");
        assert_ne!(refused.code, Some(0));
        has(refused.stderr, &[message]);

        world.write("work/server.json", description(limit));
        world.ok("mcp install server.json --yes");
        assert_eq!(world.ok("call notes.echo"), "{}");
    }
}
