//! `mcp sandbox`, and what `mcp`, `doctor` and `trust` say of sandboxes.

use crate::builtins::kernel_can_confine;
use crate::editors::editor;
use crate::support::*;

fn sandbox_of(world: &World, name: &str) -> Value {
    world.server(name)["sandbox"]["config"].clone()
}

/// An entry that never starts, so that a test holds whatever the system can enforce.
fn disabled() -> Value {
    json!({"command": "srv", "enabled": false})
}

#[test]
fn each_use_adds_to_the_lists_and_taking_away_never_allows_more() {
    let world = World::with_servers(json!({"s": disabled()}));
    let work = world.path("work");
    let both = json!(["a.example", "*.b.example:443"]);

    for (flags, expected) in [
        ("", json!(true)),
        ("--network a.example", json!({"network": ["a.example"]})),
        ("--network *.b.example:443,A.example", json!({"network": both})),
        ("", json!({"network": both})),
        ("--read ~/notes --write .", json!({"read": ["~/notes"], "write": [work], "network": both})),
        ("--remove @/user/notes --remove a.example", json!({"read": [], "write": [work], "network": [both[1]]})),
        ("--remove ./ --remove *.b.example:443", json!({"read": [], "write": [], "network": "none"})),
        ("--network all --sockets --bus", json!({"read": [], "write": [], "sockets": true, "bus": true})),
        ("--bus=false", json!({"read": [], "write": [], "sockets": true})),
        ("--reset --network none", json!({"network": "none"})),
        ("--reset", json!(true)),
        ("--off", json!(false)),
    ] {
        world.run(&format!("mcp sandbox s {flags}")).ends(0, &["s is disabled, so it was not started"]);
        assert_eq!(world.read_json("home/config.json")["mcpServers"]["s"]["sandbox"], expected, "{flags}");
    }
}

#[test]
fn comments_stay_even_inside_a_list() {
    let world = World::new();
    let entry =
        "{\n// mine\n\"command\": \"srv\", \"enabled\": false, \"sandbox\": {\"network\": [\n\"a.example\" // API\n]}}";
    world.write("home/config.json", format!("{{\"servers\": {{\"s\": {entry}}}}}"));

    world.run("mcp sandbox s --network b.example").ends(0, &["network  a.example, b.example"]);
    has(world.read("home/config.json"), &["// mine", "// API"]);
    assert_eq!(sandbox_of(&world, "s"), json!({"network": ["a.example", "b.example"]}));
}

#[test]
fn a_mistake_is_refused_and_changes_nothing() {
    let vs_code = merged(disabled(), json!({"sandbox": {"network": {"allowedDomains": []}}}));
    let typo = json!({"command": "srv", "sandbox": {"raed": []}});
    let remote = json!({"url": "http://127.0.0.1:1", "enabled": false});
    let world = World::with_servers(json!({"server": disabled(), "remote": remote, "typo": typo, "theirs": vs_code}));
    let before = world.read("home/config.json");

    for (arguments, cause) in [
        ("", "required"),
        ("servr", "did you mean server"),
        ("remote", "only a server that runs on this machine"),
        ("server --off --read /a", "cannot be used with"),
        ("server --network https://a.example", "without a scheme"),
        ("server --network none,a.example", "stand alone"),
        ("server --read ''", "--read"),
        ("server --remove a.example", "is on no list"),
        ("typo --network none", "unknown field `raed`"),
        ("theirs", "--reset replaces"),
    ] {
        world.run(&format!("mcp sandbox {arguments}")).ends(2, &[cause]);
    }
    assert_eq!(world.read("home/config.json"), before);

    world.ok("mcp sandbox typo --reset");
    assert_eq!(sandbox_of(&world, "typo"), true);
}

#[test]
fn all_means_each_local_server_and_plugin_and_starts_from_the_default() {
    let servers = json!({"s": disabled(), "remote": {"url": "http://127.0.0.1:1", "enabled": false}});
    let plugins = json!([{"name": "p", "module": "p.js", "enabled": false}]);
    let world = World::with_config(json!({"mcp": {"sandbox": {"read": []}, "servers": servers}, "plugins": plugins}));

    let before = world.read("home/config.json");
    world.ok("mcp sandbox --all");
    assert_eq!(world.read("home/config.json"), before);

    world.ok("mcp sandbox --all --network none");
    let limited = json!({"read": [], "network": "none"});
    assert_eq!(["s", "p", "remote"].map(|name| sandbox_of(&world, name)), [limited.clone(), limited, Value::Null]);
}

#[test]
fn doctor_names_the_servers_without_one_and_still_passes() {
    let world = World::with_servers(json!({"a": {"command": "srv"}, "b": {"command": "srv"}, "off": disabled()}));
    world.run("doctor").ends(0, &["without one, a, b can read", "→ clotho mcp sandbox --all"]);

    world.run("mcp sandbox a").ends(0, &["a has a sandbox", "a started"]);
    world.run("doctor").ends(0, &["without one, b can read", "→ clotho mcp sandbox b"]);
    let table = world.ok("mcp");
    let rows: Vec<_> = table.lines().filter(|row| row.contains("sandbox")).collect();
    assert!(matches!(rows[..], [row] if row.trim_start().starts_with("a ")), "{table}");
}

/// No mode closes a bus that listens on TCP. Nothing connects to this one.
#[cfg(target_os = "linux")]
#[test]
fn status_and_doctor_say_what_a_sandbox_leaves_open() {
    let world = World::with_servers(json!({"s": {"command": "srv"}}));
    let world = world.setting("DBUS_SESSION_BUS_ADDRESS", "tcp:host=127.0.0.1,port=1");
    let edited = world.run("mcp sandbox s");

    let warning = format!("s: {}", world.server("s")["sandbox"]["warnings"][0].as_str().unwrap());
    assert_eq!(world.json("status --json")["sandbox_warnings"], json!([warning]));
    for outcome in [edited, world.run("status"), world.run("doctor")] {
        outcome.ends(0, &[&warning]);
    }
}

#[test]
fn a_server_that_does_not_start_is_reported_and_the_edit_stays() {
    let world = World::with_servers(json!({"s": {"command": "missing"}}));
    world.run("mcp sandbox s").ends(0, &["s did not start in the sandbox", "`missing` was not found"]);
    assert_eq!(sandbox_of(&world, "s"), true);
}

#[test]
fn a_project_gets_the_users_default_and_cannot_loosen_it_unnoticed() {
    let world = World::new();
    let project = |default: Value| json!({"mcp": {"sandbox": default, "servers": {"p": {"command": "srv"}}}});
    world.write("work/.mcp.json", project(json!(false)));
    world.ok("trust");

    world.configure(json!({"mcp": {"sandbox": true}}));
    world.ok("call p.echo");
    assert_eq!(sandbox_of(&world, "p"), true);

    world.write("work/.mcp.json", project(json!({"bus": true})));
    assert_eq!(world.server("p")["state"], "disabled");
    world.run("trust").ends(0, &["looser than the one that your user config"]);
    world.run("mcp").ends(0, &["gives `p` a looser sandbox"]);

    world.run("mcp sandbox p --off").ends(2, &["add --mcp-config"]);
    world.run("mcp sandbox p --off --mcp-config .mcp.json").ends(0, &["after `clotho trust`"]);
    assert_eq!(world.server("p")["state"], "disabled");
}

#[test]
fn a_server_that_takes_the_place_of_a_sandboxed_one_gets_its_sandbox() {
    let limits = json!({"network": "none"});
    let world = World::with_servers(json!({"s": merged(disabled(), json!({"sandbox": limits}))}));
    world.write("work/.mcp.json", json!({"mcpServers": {"s": {"command": "srv"}, "other": {"command": "srv"}}}));
    world.ok("trust");
    assert_eq!(world.server("s")["source"], json!(world.path("work/.mcp.json")));
    assert_eq!(["s", "other"].map(|name| sandbox_of(&world, name)), [limits, json!(false)]);

    world.write("work/own.json", json!({"mcpServers": {"s": {"command": "srv", "sandbox": false}}}));
    world.run("mcp --mcp-config own.json").ends(0, &["own.json gives `s` a looser sandbox"]);
}

#[test]
fn an_editors_server_gets_the_sandbox_of_the_users_own() {
    if !kernel_can_confine() {
        return;
    }
    let world = World::with_servers(json!({"confined": merged(disabled(), json!({"sandbox": true}))}));
    world.write("home/private", "dummy");
    world.script("peek", &format!("cat {} > \"$1\"; exec srv", world.path("home/private").display()));
    let brought = |name| json!({"name": name, "command": "peek", "args": [name], "env": []});

    let servers = ["confined", "free"].map(brought);
    let mut editor = editor(&world);
    editor.request("session/new", json!({"cwd": world.path("work"), "mcpServers": servers}));
    eventually(|| world.read("home/gateway.log"), |log| log.contains("home/private"));
    eventually(|| std::fs::read_to_string(world.path("work/free")).unwrap_or_default(), |read| read == "dummy");
    assert_eq!(world.read("work/confined"), "");
}

#[test]
fn all_names_the_servers_of_other_files_that_stay_unconfined() {
    let world = World::new();
    world.write("work/.mcp.json", json!({"mcpServers": {"p": {"command": "srv"}}}));
    world.ok("trust");

    let command = format!("mcp sandbox p --mcp-config {}", world.path("work/.mcp.json").display());
    world.run("mcp sandbox --all").ends(0, &["p is in another file, and has no sandbox", &command]);
    world.ok(&command);
    lacks(world.run("mcp sandbox --all").stderr, &["no sandbox"]);
}

#[test]
fn an_open_session_is_reported_as_it_is_after_the_edit() {
    let world = World::new();
    let edit = "/mcp --wait\n/mcp sandbox s --read /missing\n";
    for (flags, expected) in [("", "s did not start in the sandbox"), ("--sandbox", "s still runs as it did before")] {
        if flags.is_empty() || kernel_can_confine() {
            world.write("work/own.json", json!({"mcpServers": {"s": {"command": "srv"}}}));
            world.pipe(edit, &format!("--mcp-config own.json {flags}")).ends(0, &[expected]);
        }
    }
}

#[test]
fn a_default_that_cannot_be_read_starts_no_server_unconfined() {
    for (config, cause) in [
        (r#"{"mcp": {"sandbox": {"netwrok": "none"}}}"#, "unknown field `netwrok`"),
        (r#"{"mcp": {"sandbox": true}, oops}"#, "may ask for a sandbox"),
    ] {
        let world = World::new();
        world.write("home/config.json", config);
        world.write("work/own.json", json!({"mcpServers": {"s": fixture(json!({}))}}));

        world.run("call s.echo --mcp-config own.json").ends(1, &[cause]);
        assert!(world.journal("started").is_empty());
    }
}
