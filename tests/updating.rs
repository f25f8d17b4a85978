//! `mcp update`.

use crate::stored::world_from;
use crate::support::registry::{Registry, notes, package, server};
use crate::support::remote::{Remote, Script};
use crate::support::terminal::Terminal;
use crate::support::*;

const TOKEN: &str = r#"{"name": "TOKEN", "isRequired": true, "isSecret": true}"#;

fn with_variables(version: &str, variables: &str) -> Value {
    notes(version, json!({"environmentVariables": serde_json::from_str::<Value>(&format!("[{variables}]")).unwrap()}))
}

fn installed(variables: &str, flags: &str) -> (Registry, World) {
    let registry = Registry::with([with_variables("1.9.0", variables)]);
    let world = registry.world();
    world.ok(&format!("mcp install com.example/notes-mcp --yes {flags}"));
    (registry, world)
}

fn edit_entry(world: &World, edit: impl FnOnce(&mut Value)) {
    let mut config = world.read_json("home/config.json");
    edit(&mut config["mcp"]["servers"]["notes"]);
    world.write("home/config.json", format!("// Mine.\n{config:#}"));
}

#[test]
fn an_update_keeps_the_users_settings_secrets_and_edits() {
    let kept = format!(r#"{TOKEN}, {{"name": "REGION"}}"#);
    let old = format!(
        r#"{kept}, {{"name": "A", "default": "1"}}, {{"name": "B", "default": "1"}}, {{"name": "GONE", "value": "1"}}"#
    );
    let (registry, world) = installed(&old, "--set TOKEN=planted --set REGION=eu");
    edit_entry(&world, |entry| {
        entry["args"].as_array_mut().unwrap().push("--mine".into());
        entry["env"]["A"] = "mine".into();
        entry["sandbox"] = json!({"network": "none"});
        entry["tool_filter"] = json!(["info"]);
    });
    assert_eq!(world.ok("mcp update"), "notes is up to date (1.9.0).");

    let new = format!(r#"{kept}, {{"name": "A", "default": "2"}}, {{"name": "B", "default": "2"}}"#);
    registry.publish(with_variables("1.10.0", &new));
    let before = world.read("home/config.json");
    world.run("mcp update notes").ends(2, &["1.9.0 -> 1.10.0", "npx -y notes@1.10.0", "edited `env.A`", "pass --yes"]);
    assert_eq!(world.read("home/config.json"), before);

    world.run("mcp update --yes").ends(0, &["Updated notes to 1.10.0"]);
    let started = world.json("call notes.info");
    assert_eq!(started["args"], json!(["-y", "notes@1.10.0", "--mine"]));
    let values = ["TOKEN", "REGION", "A", "B", "GONE"].map(|name| &started["env"][name]);
    assert_eq!(json!(values), json!(["planted", "eu", "mine", "2", null]));
    assert_eq!(world.tool_names(""), ["notes__info"]);
    assert_eq!(world.server("notes")["sandbox"]["config"]["network"], "none");
    has(world.read("home/config.json"), &["// Mine."]);
    assert_eq!(world.ok("mcp update"), "notes is up to date (1.10.0).");
}

#[test]
fn only_a_new_required_setting_is_asked_for() {
    let (registry, world) = installed(TOKEN, "--set TOKEN=planted");
    registry.publish(with_variables("2.0.0", &format!(r#"{TOKEN}, {{"name": "TEAM", "isRequired": true}}"#)));
    world.run("mcp update notes --yes").ends(2, &["needs 1 setting", "--set TEAM=VALUE"]);

    let mut terminal = Terminal::start(&world, "mcp update");
    terminal.answer("Update notes? [y/N]", "y");
    terminal.answer("TEAM:", "web");
    terminal.await_text("notes started");
    let started = world.json("call notes.info");
    assert_eq!([&started["env"]["TOKEN"], &started["env"]["TEAM"]], ["planted", "web"]);
}

#[test]
fn a_setting_can_be_changed_without_a_newer_version() {
    let (_registry, world) = installed(&format!(r#"{TOKEN}, {{"name": "REGION"}}"#), "--set TOKEN=first");
    world.ok("mcp update notes --yes --set TOKEN=second --set REGION=eu");

    let started = world.json("call notes.info");
    assert_eq!([&started["env"]["TOKEN"], &started["env"]["REGION"]], ["second", "eu"]);
    assert_eq!(world.json("secret list --json"), json!(["MCP_NOTES_TOKEN"]));
    world.run("mcp update --set REGION=us").ends(2, &["name the server"]);
}

#[test]
fn an_older_version_or_another_kind_of_package_is_never_applied() {
    let (registry, world) = installed("", "");
    let before = world.read("home/config.json");
    let offering = |version, package| server("notes-mcp", version, json!({"packages": [package]}));
    for (description, code, needle) in [
        (notes("1.8.0", json!({})), 0, "is older"),
        (notes("1.9.0-rc.1", json!({})), 0, "is older"),
        (offering("2.0.0", package("npm", "notes", "1.0.0", json!({}))), 0, "(package 1.0.0), which is older"),
        (offering("nightly", package("npm", "notes", "1.9.0", json!({}))), 0, "not known to be newer"),
        (offering("3.0.0", package("pypi", "notes", "3.0.0", json!({}))), 1, "no longer offered as npm"),
    ] {
        registry.publish(description);
        world.run("mcp update --yes").ends(code, &[needle]);
    }
    registry.publish_as("deleted", notes("4.0.0", json!({})));
    world.run("mcp update --yes").ends(1, &["cannot update notes", "deleted from the registry"]);

    registry.publish(offering("5.0.0", package("npm", "other", "1.0.0", json!({}))));
    world.run("mcp update notes --yes").ends(1, &["moves from notes to other", "install it again"]);
    assert_eq!(world.read("home/config.json"), before);
}

#[test]
fn a_secret_follows_a_new_path_but_not_a_new_host() {
    let [first, second] = [(); 2].map(|()| Remote::start(Script::default()));
    let world = World::new();
    let describe = |version, url: &str, base: &Remote| {
        let variables = json!({"base": {"default": base.web.url("")}});
        let headers = json!([{"name": "X-Key", "isSecret": true}]);
        let address = json!({"type": "streamable-http", "url": url, "variables": variables, "headers": headers});
        world.write("work/server.json", server("notes", version, json!({"remotes": [address]})));
    };
    describe("1", "{base}/mcp", &first);
    world.ok("mcp install server.json --yes --set X-Key=planted");

    for url in ["{base}/mcp", &second.url()] {
        describe("2", url, &second);
        world.run("mcp update --yes").ends(1, &[&format!("moves from {} to {}", first.url(), second.url())]);
    }
    describe("2", "{base}/mcp?v=2", &first);
    world.run("mcp update --yes").ends(0, &["Updated notes to 2"]);
    assert_eq!(second.to("/mcp").len(), 0);

    world.ok(&format!("mcp update notes --yes --set base={}", second.web.url("")));
    assert_eq!(second.to("/mcp")[0].header("x-key"), "planted");
}

#[test]
fn a_dropped_setting_and_a_secret_that_becomes_an_argument_get_a_warning() {
    let (registry, world) = installed(&format!(r#"{TOKEN}, {{"name": "SAFE"}}"#), "--set TOKEN=planted --set SAFE=1");
    let arguments = json!([{"type": "positional", "valueHint": "TOKEN"}]);
    registry.publish(notes("2.0.0", json!({"packageArguments": arguments})));

    world.run("mcp update --yes").ends(0, &["no longer has the setting SAFE", "takes TOKEN as an argument"]);
    lacks(world.read("home/config.json"), &["SAFE"]);
}

#[test]
fn json_says_what_became_of_each_server() {
    let registry = Registry::with([with_variables("1.0.0", TOKEN)]);
    let world = registry.world();
    let mut outcome = world.json("--json mcp install com.example/notes-mcp --yes --set TOKEN=planted");
    assert_eq!(outcome["status"].take()["state"], "ready");
    let expected = json!({
        "server": "notes", "result": "installed", "version": "1.0.0", "previous_version": null,
        "secrets": ["MCP_NOTES_TOKEN"], "warnings": [], "status": null,
    });
    assert_eq!(outcome, expected);
    let expected = json!({"server": "notes", "result": "up_to_date", "version": "1.0.0", "warnings": []});
    assert_eq!(world.json("mcp update notes --json"), expected);

    world.write("work/server.json", notes("1.0.0", json!({})));
    world.ok("mcp install server.json --name filed --yes");
    world.write("work/server.json", "[]");
    registry.publish(with_variables("2.0.0", TOKEN));
    let outcome = world.run("mcp update --yes --json");
    outcome.ends(1, &[]);

    let rows: Vec<Value> = serde_json::from_str(&outcome.stdout).unwrap();
    let row = |name: &str| rows.iter().find(|row| row["server"] == name).unwrap();
    assert_eq!(["result", "previous_version", "version"].map(|key| &row("notes")[key]), ["updated", "1.0.0", "2.0.0"]);
    assert_eq!(row("filed")["result"], "failed");
    has(&row("filed")["error"], &["is not a server.json"]);
}

#[test]
fn an_edit_that_the_update_would_undo_stops_it() {
    let (registry, world) = installed("", "");
    registry.publish(notes("2.0.0", json!({})));
    let mut terminal = Terminal::start(&world, "mcp update");
    terminal.await_text("[y/N]");

    edit_entry(&world, |entry| entry["args"][1] = "notes@1.0.0".into());
    let edited = world.read("home/config.json");
    terminal.answer("[y/N]", "y");
    terminal.await_text("its entry has changed");
    world.run("mcp update --yes").ends(1, &["you have edited the part of its `args`"]);
    assert_eq!(world.read("home/config.json"), edited);
}

#[test]
fn an_update_comes_from_where_the_server_was_installed_and_one_failure_stops_no_other() {
    let (registry, world) = installed("", "");
    world.write("work/server.json", notes("1.0.0", json!({})));
    world.ok("mcp install server.json --name filed --yes");
    world.ok("mcp add plain -- srv");
    world.run("mcp update plain").ends(2, &["not added by `mcp install`"]);

    let other = Registry::with([notes("9.0.0", json!({}))]);
    let world = world.setting("CLOTHO_REGISTRY", &other.web.url(""));
    registry.publish(notes("2.0.0", json!({})));
    world.write("work/server.json", server("else", "2.0.0", json!({})));
    world.run("mcp update --yes").ends(1, &["now describes com.example/else", "Updated notes to 2.0.0"]);

    world.write("work/server.json", notes("1.0.1", json!({})));
    world.run("mcp update --yes").ends(0, &["Updated filed to 1.0.1", "notes is up to date"]);
}

#[test]
fn a_stored_install_is_updated_and_one_from_a_newer_release_still_runs() {
    let (_remote, samples) = world_from("version-2");
    let sample = samples.read("home/config-with-an-installed-server.json");
    let registry = Registry::with([with_variables("2.0.0", &format!(r#"{TOKEN}, {{"name": "PRICE"}}"#))]);
    let sample = sample.replace("https://registry.invalid", &registry.web.url(""));
    let world = registry.world();
    world.pipe("planted", "secret set MCP_NOTES_TOKEN").ok();

    world.write("home/config.json", sample.replace(r#""format": 1"#, r#""format": 2"#));
    world.run("mcp update notes").ends(1, &["installed by a newer clotho"]);
    world.ok("call notes.info");

    world.write("home/config.json", sample);
    world.ok("mcp update --yes");
    let started = world.json("call notes.info");
    assert_eq!(
        [&started["args"][1], &started["env"]["TOKEN"], &started["env"]["PRICE"]],
        ["notes@2.0.0", "planted", "$5"]
    );
}
