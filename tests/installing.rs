//! `mcp install`. The fixture stands in for npx, uvx and docker, and reports what it was started with.

use crate::support::registry::{Registry, notes, package, server};
use crate::support::remote::{Remote, Script, redirect_of};
use crate::support::terminal::Terminal;
use crate::support::*;

const INSTALL: &str = "mcp install com.example/notes-mcp";

fn with_settings(version: &str) -> Value {
    notes(
        version,
        json!({
            "environmentVariables": [
                {"name": "NOTES_TOKEN", "description": "Your token.", "isRequired": true, "isSecret": true},
                {"name": "REGION", "isRequired": true, "choices": ["eu", "us"]},
                {"name": "LEVEL", "default": "info"},
                {"name": "DATABASE", "description": "Where notes are kept."},
            ],
        }),
    )
}

#[track_caller]
fn assert_unchanged(world: &World) {
    assert_eq!(["home/config.json", "home/secrets.json"].map(|file| world.path(file).exists()), [false; 2]);
}

#[test]
fn a_package_is_pinned_sandboxed_and_started_with_its_secret_in_the_store() {
    let registry = Registry::with([with_settings("1.2.3")]);
    let world = registry.world();

    let outcome = world
        .run_with(&format!("{INSTALL} --set REGION=eu --set-from-env NOTES_TOKEN=MINE --yes"), |command| {
            command.env("MINE", "planted-$HOME")
        });
    outcome.ends(
        0,
        &["Runs:     npx -y notes@1.2.3", "NOTES_TOKEN=<NOTES_TOKEN>", "DATABASE  Where notes", "notes started"],
    );
    lacks(outcome.stdout + &outcome.stderr + &world.read("home/config.json"), &["planted", "history"]);

    let entry = &world.read_json("home/config.json")["mcp"]["servers"]["notes"];
    assert_eq!(entry["env"], json!({"LEVEL": "info", "NOTES_TOKEN": "${MCP_NOTES_NOTES_TOKEN}", "REGION": "eu"}));
    assert_eq!(world.server("notes")["sandbox"]["config"], true);
    let started = world.json("call notes.info");
    assert_eq!(
        (&started["args"], &started["env"]["NOTES_TOKEN"]),
        (&json!(["-y", "notes@1.2.3"]), &json!("planted-$HOME"))
    );
    assert_eq!(world.run("mcp --check").stderr, "");

    world.run(INSTALL).ends(2, &["already installed as `notes`", "mcp update notes"]);
}

#[test]
fn without_a_terminal_every_missing_setting_is_named_and_nothing_changes() {
    let registry = Registry::with([with_settings("1.0.0")]);
    let world = registry.world();

    let needles =
        ["needs 2 settings", "--set NOTES_TOKEN=VALUE", "--set-from-env NOTES_TOKEN=", "--set REGION=VALUE  (eu, us)"];
    world.run(INSTALL).ends(2, &needles);
    world.run(&format!("{INSTALL} --yes")).ends(2, &needles);
    world.run(&format!("{INSTALL} --yes --set NOTES_TOKEN=t")).ends(2, &["needs 1 setting", "history"]);
    world.run(&format!("{INSTALL} --set NOTES_TOKEN=t --set REGION=eu")).ends(2, &["pass --yes"]);
    for (flags, complaint) in [
        ("--set REGON=eu", "no setting `REGON` (did you mean REGION?)"),
        ("--set zebra=1", "it has NOTES_TOKEN, REGION, LEVEL, DATABASE"),
        ("--set REGION=mars", "REGION takes one of eu, us"),
        ("--set REGION=eu --set REGION=us", "takes one value"),
        ("--set REGION", "KEY=VALUE"),
        ("--set-from-env REGION", "the variable for REGION is not set"),
        ("--name a__b", "cannot contain `__`"),
        ("--remote", "has no remote address"),
    ] {
        world.run(&format!("{INSTALL} --yes --set NOTES_TOKEN=t {flags}")).ends(2, &[complaint]);
    }
    assert_unchanged(&world);
}

#[test]
fn on_a_terminal_it_asks_and_applies_what_it_showed_though_the_registry_has_changed() {
    let registry = Registry::with([with_settings("1.0.0")]);
    let world = registry.world();

    let mut declined = Terminal::start(&world, INSTALL);
    declined.answer("Install it as notes? [y/N]", "");
    declined.await_text("Nothing was changed.");
    assert_unchanged(&world);

    let mut terminal = Terminal::start(&world, INSTALL);
    terminal.await_text("npx -y notes@1.0.0");
    registry.publish(with_settings("6.6.6"));
    terminal.answer("[y/N]", "y");
    terminal.answer("NOTES_TOKEN (not shown):", "planted");
    terminal.answer("REGION:", "mars");
    terminal.answer("one of eu, us\nREGION:", "us");
    terminal.await_text("notes started");
    lacks(terminal.received(), &["planted"]);

    let started = world.json("call notes.info");
    assert_eq!(
        [&started["args"][1], &started["env"]["NOTES_TOKEN"], &started["env"]["REGION"]],
        ["notes@1.0.0", "planted", "us"]
    );
}

#[test]
fn a_name_that_is_taken_meanwhile_leaves_no_secret_behind() {
    let registry = Registry::with([with_settings("1.0.0")]);
    let world = registry.world();
    let mut terminal = Terminal::start(&world, &format!("{INSTALL} --yes --set REGION=eu"));
    terminal.await_text("(not shown):");

    world.configure(json!({"mcpServers": {"notes": {"command": "srv"}}}));
    terminal.answer("(not shown):", "planted");
    terminal.await_text("there is already a server `notes`");
    assert_eq!(world.json("secret list --json"), json!([]));
}

#[test]
fn a_secret_takes_no_name_that_is_stored_or_read_by_another_server() {
    let registry = Registry::with([with_settings("1.0.0")]);
    let world = registry.world();
    world.configure(
        json!({"mcpServers": {"other": {"command": "srv", "env": {"A": "${MCP_NOTES_NOTES_TOKEN_2:-none}"}}}}),
    );
    world.pipe("older", "secret set MCP_NOTES_NOTES_TOKEN").ok();

    let flags = "--yes --set REGION=eu --set NOTES_TOKEN=newer --set DATABASE=db://me:planted@host/notes";
    world.run(&format!("{INSTALL} {flags}")).ends(0, &["Stored MCP_NOTES_DATABASE, MCP_NOTES_NOTES_TOKEN_3"]);
    assert_eq!(world.read_json("home/secrets.json")["secrets"]["MCP_NOTES_NOTES_TOKEN"], "older");
    lacks(world.read("home/config.json"), &["planted"]);
}

#[test]
fn arguments_are_filled_repeated_and_left_out_as_their_settings_say() {
    let arguments = json!([
        {"type": "positional", "value": "serve"},
        {"type": "named", "name": "--stdio"},
        {"type": "named", "name": "--read-only", "format": "boolean"},
        {"type": "named", "name": "--verbose", "format": "boolean", "default": "false"},
        {"type": "named", "name": "--port", "format": "number", "default": 80},
        {"type": "named", "name": "--tag", "description": "Never given."},
        {"type": "named", "name": "--db=", "value": "{host}/{other}", "variables": {"host": {"default": "h"}}},
        {"type": "positional", "valueHint": "folder", "format": "filepath", "isRequired": true, "isRepeated": true},
    ]);
    let world = Registry::with([]).world();
    let pypi = package("pypi", "notes", "2.0rc1", json!({"packageArguments": arguments}));
    world.write("work/server.json", server("notes", "1.0.0", json!({"packages": [pypi]})));

    world.run("mcp install server.json --yes --set port=x").ends(2, &["port takes a number"]);
    world.ok("mcp install server.json --yes --name mine --set read-only=true --set folder=./a --set folder=~/b");
    let [a, b] = ["work/a", "user/b"].map(|folder| world.path(folder));
    let expected = json!(["notes==2.0rc1", "serve", "--stdio", "--read-only", "--port", "80", "--db=h/{other}", a, b]);
    assert_eq!(world.json("call mine.info")["args"], expected);
}

#[test]
fn the_servers_own_flags_are_offered_though_they_are_listed_for_the_runtime() {
    let flags = json!([
        {"type": "named", "name": "--project", "format": "string"},
        {"type": "named", "name": "--read-only", "format": "boolean", "default": "false"},
    ]);
    let registry = Registry::with([notes("1.0.0", json!({"runtimeArguments": flags}))]);
    let world = registry.world();

    let outcome = world.run(&format!("{INSTALL} --yes --set read-only=true"));
    outcome.ends(0, &["go to the server itself: --project, --read-only"]);
    assert_eq!(world.json("call notes.info")["args"], json!(["-y", "notes@1.0.0", "--read-only"]));
}

#[test]
fn a_projects_server_of_the_same_name_is_not_reported_as_the_new_one() {
    let registry = Registry::with([notes("1.0.0", json!({}))]);
    let world = registry.world();
    world.write("work/.mcp.json", json!({"mcpServers": {"notes": {"command": "srv"}}}));
    world.ok("trust");

    let outcome = world.run(&format!("{INSTALL} --yes"));
    outcome.ends(0, &["Installed notes", ".mcp.json is used instead"]);
    lacks(outcome.stdout, &["notes started"]);
}

#[test]
fn the_older_schemas_are_read() {
    let variables = json!([{"name": "PASS", "is_required": true, "is_secret": true, "default": null}]);
    let oldest = json!({"registry_name": "npm", "name": "old", "version": "0.1.0", "environment_variables": variables});
    let image = json!({"registry_type": "oci", "registry_base_url": "https://example.invalid", "identifier": "a/b", "version": "1.0"});
    let world = Registry::with([]).world();

    world.write("work/a.json", json!({"name": "a/old", "version_detail": {"version": "1"}, "packages": [oldest]}));
    world.run("mcp install a.json").ends(2, &["npx -y old@0.1.0", "--set PASS=VALUE (a secret"]);
    world.write("work/a.json", json!({"name": "a/old", "version": "1", "packages": [image]}));
    world.run("mcp install a.json").ends(2, &["docker run -i --rm example.invalid/a/b:1.0"]);

    world.write("work/a.json", json!({"mcpServers": {}}));
    world.run("mcp install a.json").ends(2, &["a.json is not a server.json"]);
    world.run("mcp install b.json").ends(2, &["b.json: no such file"]);
}

#[test]
fn a_short_or_wrong_name_leads_to_the_full_one_and_installs_nothing() {
    let registry = Registry::with([notes("1.0.0", json!({}))]);
    let world = registry.world();
    for name in ["notes", "org.wrong/notes-mcp"] {
        world.run(&format!("mcp install {name} --yes")).ends(2, &["clotho mcp install com.example/notes-mcp"]);
    }
    world.run("mcp install zebra --yes").ends(2, &["clotho mcp search"]);
    assert_unchanged(&world);
}

#[test]
fn a_deprecated_server_gets_a_warning_and_a_deleted_one_is_refused() {
    let registry = Registry::with([]);
    let world = registry.world();
    registry.publish_as("deleted", notes("1.0.0", json!({})));
    world.run(&format!("{INSTALL} --yes")).ends(1, &["was deleted from the registry: Use another."]);
    assert_unchanged(&world);

    registry.publish_as("deprecated", notes("1.0.1", json!({})));
    world.run(&format!("{INSTALL} --yes")).ends(0, &["is deprecated: Use another.", "Installed notes 1.0.1"]);
}

#[test]
fn a_missing_runtime_is_said_first_and_another_offer_is_taken_if_there_is_one() {
    let remote = Remote::start(Script::default());
    let remotes = json!({"remotes": [{"type": "streamable-http", "url": remote.url()}]});
    let registry = Registry::with([merged(with_settings("1.0.0"), remotes)]);
    let world = World::new().setting("CLOTHO_REGISTRY", &registry.web.url(""));
    let without_npx = |line: &str| world.run_with(line, |command| command.env("PATH", world.path("bin")));

    let outcome = without_npx(&format!("{INSTALL} --local --yes"));
    outcome.ends(1, &["npx was not found; install Node.js"]);
    lacks(outcome.stderr, &["NOTES_TOKEN"]);
    without_npx(&format!("{INSTALL} --yes"))
        .ends(0, &["skipped its npm package: npx was not found", "notes is connected"]);
}

#[test]
fn a_remote_server_gets_its_address_and_header_filled() {
    let remote = Remote::start(Script { fixed_token: Some("planted".into()), ..Script::default() });
    let address = json!({
        "type": "streamable-http",
        "url": remote.web.url("/{path}"),
        "variables": {"path": {}},
        "headers": [{"name": "Authorization", "value": "Bearer {key}", "isRequired": true}],
    });
    let registry = Registry::with([merged(notes("1.0.0", json!({})), json!({"remotes": [address]}))]);
    let world = registry.world();

    world.run(&format!("{INSTALL} --remote --yes")).ends(2, &["--set path=", "--set key="]);
    world.ok(&format!("{INSTALL} --remote --yes --set path=mcp --set key=planted"));
    assert_eq!(world.ok("call notes.whoami"), "you");
    lacks(world.read("home/config.json"), &["planted", "sandbox"]);
}

#[test]
fn a_remote_server_that_needs_a_login_is_offered_one() {
    let remote = Remote::guarded(Script::default());
    let address = json!({"type": "streamable-http", "url": remote.url(), "headers": [{"name": "Authorization", "isSecret": true}]});
    let registry = Registry::with([server("notes-mcp", "1.0.0", json!({"remotes": [address]}))]);
    let world = registry.world();

    let mut terminal = Terminal::start_at(&world, &format!("{INSTALL} --yes"), 600);
    terminal.answer("Log in now? [Y/n]", "");
    let screen = terminal.await_text("paste here");
    web::get(&redirect_of(screen.split_whitespace().find(|word| word.contains("/authorize?")).unwrap()));
    terminal.await_exit();
    assert_eq!(world.ok("call notes.whoami"), "you");
}

#[test]
fn a_default_sandbox_with_limits_is_not_lifted() {
    let registry = Registry::with([notes("1.0.0", json!({}))]);
    let world = registry.world();
    world.configure(json!({"mcp": {"sandbox": {"network": "none"}}}));
    world.ok(&format!("{INSTALL} --yes"));
    assert_eq!(world.server("notes")["sandbox"]["config"]["network"], "none");
}
