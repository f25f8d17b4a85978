//! `mcp get`, and `tools` with a server's name.

use crate::support::remote::{Script, logged_in};
use crate::support::*;

#[test]
fn get_shows_one_server_with_its_secrets_hidden() {
    let entry = json!({
        "command": "srv", "args": ["--token", "planted-1", "\u{1b}[2J"], "tool_filter": ["echo", "info"],
        "env": {"API_KEY": "planted-2", "OTHER": "${STORED}"}, "sandbox": true,
    });
    let world = World::with_servers(json!({"s": entry, "other": {"command": "srv"}}));
    world.pipe("planted-3", "secret set STORED").ok();

    let text = world.ok("mcp get s");
    has(&text, &["ready, stdio", "home/config.json", "STORED, from the secret store", "network: all", "s__info"]);
    lacks(&text, &["planted", "\u{1b}", "other__"]);

    let details = world.json("mcp get s --json");
    lacks(&details, &["planted"]);
    assert_eq!(details["entry"]["env"], json!({"API_KEY": "${hidden}", "OTHER": "${STORED}"}));
    assert_eq!(details["tool_names"], json!(["s__echo", "s__info"]));
    assert_eq!([&details["state"], &details["sandbox"]["config"]], [&json!("ready"), &json!(true)]);
    world.run("mcp get othr").ends(2, &["no server `othr`", "other"]);
}

#[test]
fn get_hides_what_only_may_be_a_secret() {
    let url = "http://127.0.0.1:9/s/planted-0123456789/mcp?sig=planted0123456789&team=core";
    let headers =
        json!({"X-Access": "planted-0123456789", "X-Team": "core", "X-Id": "${SOME_LONG_VARIABLE_2:-planted}"});
    let local = json!({"command": "srv", "args": [url, "${userHome}"], "env": {"DB": "${DB:-x://me:planted@db}"}});
    let world = World::with_servers(json!({"r": {"url": url, "headers": headers}, "s": local}));

    let entry = &world.json("mcp get r --json")["entry"];
    assert_eq!(entry["url"], "http://127.0.0.1:9/s/${hidden}/mcp?${hidden}&team=core");
    let headers = json!({"X-Access": "${hidden}", "X-Team": "core", "X-Id": "${SOME_LONG_VARIABLE_2:-hidden}"});
    assert_eq!(entry["headers"], headers);
    lacks(world.ok("mcp get s"), &["planted", "userHome is not set"]);
}

#[test]
fn get_shows_the_whole_error_and_the_login() {
    let world = World::with_servers(json!({"dies": {"command": "dies"}, "invalid": {"args": []}}));
    world.script("dies", "printf 'Traceback:\\n  line 7\\nKeyError: DATABASE_URL\\n' >&2; exit 1");
    world.run("mcp get dies").ends(0, &["failed", "Traceback:", "  line 7", "KeyError: DATABASE_URL"]);
    world.run("mcp get invalid").ends(0, &["failed", "give it a `command`"]);

    let (_remote, world) = logged_in(Script::default());
    world.run("mcp get r").ends(0, &["login", "scopes read"]);
}

#[test]
fn a_servers_name_lists_all_its_tools_and_a_cut_list_says_so() {
    let world = World::with_servers(json!({"files": {"command": "srv", "tool_prefix": "fs"}, "s": {"command": "srv"}}));

    for name in ["files", "fs"] {
        let names = world.tool_names(name);
        assert_eq!(names.len(), 12);
        assert!(names.iter().all(|name| name.starts_with("fs__")), "{names:?}");
        assert_eq!(world.run(&format!("tools {name}")).stderr, "");
    }
    world.run("tools fs --limit 3").ends(0, &["Showing 3 of 12 tools; --limit 12"]);
    world.run("tools fs tool").ends(0, &["Showing 10 of "]);
    assert_eq!(world.run("tools fs.echo").stderr, "");
}
