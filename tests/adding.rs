//! `mcp add`, `add-json` and `remove`.

use crate::support::remote::{Remote, Script, redirect_of};
use crate::support::terminal::Terminal;
use crate::support::*;

const PROJECT_CONFIG: &str = "work/.clotho/config.json";

fn entry(world: &World, name: &str) -> Value {
    world.read_json("home/config.json")["mcp"]["servers"][name].clone()
}

#[test]
fn add_says_whether_the_server_started_and_exits_with_0() {
    let world = World::new();
    world.script("broken", "echo 'Starting' >&2; echo 'DATABASE_URL is not set' >&2; exit 3");

    world.run("mcp add good -- srv").ends(0, &["Added good.", "good started, with 12 tools."]);
    world.run("mcp add typo -- no-such-program").ends(0, &["typo did not start", "no-such-program"]);
    world.run("mcp add db -- broken").ends(0, &["db did not start", "3: DATABASE_URL is not set (clotho logs db)"]);
    world.pipe("/mcp add again -- srv\n", "").ends(0, &["again started"]);

    world.ok("stop");
    assert_eq!(world.server("typo")["state"], "failed");
}

#[test]
fn a_named_file_is_edited_and_none_of_its_servers_is_started() {
    let world = World::new();
    world.write("work/theirs.json", json!({"mcpServers": {"other": fixture(json!({}))}}));

    let add = world.run("mcp add s --mcp-config theirs.json -e API_KEY=planted -- no-such-program");
    add.ends(0, &["Added s to", "`no-such-program` was not found", "It was not started"]);
    world.run("mcp add s --mcp-config new.json -e API_KEY=planted -- srv").ends(0, &["Added s to"]);

    lacks(world.read("work/theirs.json") + &world.read("work/new.json"), &["planted"]);
    assert_eq!(world.journal("started").len(), 0);
}

#[test]
fn a_token_goes_to_the_secret_store_and_still_reaches_the_server() {
    let remote = Remote::start(Script::default());
    let world = World::new();

    let add = world.run(&format!("mcp add r {} -H 'Authorization: Bearer planted-1' -H 'X-Team: core'", remote.url()));
    add.ends(0, &["MCP_R_TOKEN", "r is connected"]);
    world.ok("mcp add s -e API_KEY=planted-2 -e REGION=eu -- srv --token planted-3");

    lacks(world.read("home/config.json") + &add.stdout + &add.stderr, &["planted"]);
    assert_eq!(entry(&world, "r")["headers"], json!({"Authorization": "Bearer ${MCP_R_TOKEN}", "X-Team": "core"}));
    assert_eq!(remote.to("/mcp")[0].header("authorization"), "Bearer planted-1");
    let info = world.json("call s.info");
    assert_eq!([&info["env"]["API_KEY"], &info["env"]["REGION"], &info["args"][1]], ["planted-2", "eu", "planted-3"]);
}

#[test]
fn a_default_with_a_password_in_it_still_works() {
    let world = World::new();

    world.ok("mcp add s -e A=${A:-x://me:sesame@db}?token=planted -e B=${B:-two} -- srv");

    lacks(world.read("home/config.json"), &["planted"]);
    let env = &world.json("call s.info")["env"];
    assert_eq!([&env["A"], &env["B"]], ["x://me:sesame@db?token=planted", "two"]);
}

#[test]
fn a_refused_add_stores_nothing() {
    let world = World::new();
    world.ok("mcp add s -- srv");
    let before = world.read("home/config.json");

    for (line, cause) in [
        ("mcp add s -e API_KEY=planted -- srv", "--replace"),
        ("mcp add x -t http -- srv", "needs a URL"),
        ("mcp add x -t stdio http://127.0.0.1:9/mcp", "a URL is not a command"),
        ("mcp add x http://127.0.0.1:9/mcp -e API_KEY=planted", "--header"),
        ("mcp add x http://127.0.0.1:9/mcp -H Authorization: Bearer planted", "quote each header"),
        ("mcp add x example.com/mcp", "https://"),
        ("mcp add x --scope project --mcp-config a.json -- srv", "give one"),
        (r#"mcp add-json x '{"env": {"API_KEY": "planted"}}'"#, "`command`"),
        (r#"mcp add-json x '{"command": "srv", "sandbox": {"netwrok": "none"}}'"#, "netwrok"),
        (r#"mcp add-json x '{"command": srv}'"#, "the JSON:1:"),
        ("mcp add-json x ''", "empty"),
        (r#"mcp add-json x '{"mcpServers": {"a": {"command": "srv"}, "b": {"command": "srv"}}}'"#, "a, b"),
    ] {
        world.run(line).ends(2, &[cause]);
    }

    assert_eq!(world.read("home/config.json"), before);
    assert_eq!(world.json("secret list --json"), json!([]));
}

#[test]
fn claude_codes_spellings_give_the_same_entries() {
    let world = World::new();
    let url = "http://127.0.0.1:9/mcp";

    for (name, line, expected) in [
        ("a", "a srv one two", json!({"command": "srv", "args": ["one", "two"]})),
        ("b", "-t stdio -s user b srv", json!({"command": "srv"})),
        ("c", "c -e A=1 B=2 -- srv -v", json!({"command": "srv", "args": ["-v"], "env": {"A": "1", "B": "2"}})),
        ("d", "d srv -- -v", json!({"command": "srv", "args": ["-v"]})),
        ("e", &format!("--transport http e {url}"), json!({"type": "http", "url": url})),
        ("f", &format!("--transport SSE f {url}"), json!({"type": "sse", "url": url})),
    ] {
        world.ok(&format!("mcp add {line}"));
        assert_eq!(entry(&world, name), expected);
    }
}

#[test]
fn add_json_takes_an_entry_or_a_config_with_it() {
    let world = World::new();
    let plain = json!({"type": "stdio", "command": "srv", "env": {"API_KEY": "planted"}, "disabledTools": ["crash"]});

    world.run(&format!("mcp add-json a '{plain}'")).ends(0, &["a started", "crash is denied"]);
    world.ok(&format!("mcp add-json b '{}'", json!({"mcpServers": {"their-name": plain}})));
    world.ok(&format!("mcp add-json c '{}'", json!({"servers": {"other": {"command": "x"}, "c": plain}})));
    world.pipe(&format!("\u{feff}// from a README\r\n{:#}\r\n", json!({"srv": plain})), "mcp add-json d -").ok();
    world.pipe(&format!("/mcp add-json e {plain}\n"), "").ends(0, &["e started"]);

    lacks(world.read("home/config.json"), &["planted"]);
    for name in ["a", "b", "c", "d", "e"] {
        assert_eq!(world.json(&format!("call {name}.info"))["env"]["API_KEY"], "planted");
        world.run(&format!("call {name}.crash")).ends(1, &["was not run"]);
    }
}

#[test]
fn replace_keeps_the_limits_and_names_what_it_drops() {
    let limits = json!({"sandbox": {"network": "none"}, "tool_filter": ["echo", "info"], "pin": "hold"});
    let limits = merged(limits, json!({"inherit_env": false, "tool_prefix": "p"}));
    let old = merged(json!({"command": "srv", "timeout": 60}), limits.clone());
    let world = World::with_config(json!({"mcp": {"servers": {"s": old}}}));

    let replace = world.run("mcp add s --replace --sandbox -e API_KEY=first -- srv new");
    replace.ends(0, &["Replaced s, in a sandbox", "Kept from the old entry: `sandbox`", "Dropped", "`timeout`"]);
    let new = json!({"command": "srv", "args": ["new"], "env": {"API_KEY": "${MCP_S_API_KEY}"}});
    assert_eq!(entry(&world, "s"), merged(new, limits));

    let replace = world.run("mcp add s --replace --no-sandbox -e API_KEY=second -- srv");
    replace.ends(0, &["Changed from the old entry: `sandbox`.", "secret remove MCP_S_API_KEY`"]);
    assert_eq!(entry(&world, "s")["sandbox"], false);
    assert_eq!(world.json("call s.info")["env"]["API_KEY"], "second");
    world.run("mcp add other --replace -- srv").ends(0, &["Added other"]);
}

#[test]
fn scope_project_writes_a_portable_entry_and_trusts_only_that() {
    let world = World::new();
    world.write("work/.git/HEAD", "");
    world.write("work/src/server.js", "");
    let theirs = json!({"command": "srv", "tools": {"echo": {"arguments": {"key": "${SECRET}"}}}});
    world.write(PROJECT_CONFIG, json!({"mcpServers": {"theirs": theirs, "again": theirs}}));
    let in_src = |line| world.run_with(line, |command| command.current_dir(world.path("work/src")));

    in_src("mcp add s --scope project -- srv server.js").ends(0, &[".clotho/config.json", "s started"]);
    in_src("mcp add again -s project --replace -- srv").ends(0, &["again started"]);

    let servers = &world.read_json(PROJECT_CONFIG)["mcpServers"];
    assert_eq!(servers["s"]["args"], json!(["${workspaceFolder}/src/server.js"]));
    assert_eq!(servers["again"], json!({"command": "srv"}));
    assert_eq!(world.json("call s.info")["args"], json!([world.path("work/src/server.js")]));
    has(&world.server("theirs")["error"], &["clotho trust"]);
    assert!(!world.path("home/config.json").exists());

    world.run("mcp add s -- srv").ends(0, &["is used instead"]);
    in_src("mcp remove s --scope project").ends(0, &["Removed s from"]);
    assert_eq!(world.server("s")["source"], json!(world.path("home/config.json")));
}

#[test]
fn scope_project_never_writes_the_user_config() {
    let world = World::with_servers(json!({}));
    std::os::unix::fs::symlink(world.path("home"), world.path("work/.clotho")).unwrap();

    world.run("mcp add s -s project -- srv").ends(2, &["symbolic link"]);
    let at_home = world.run_with("mcp add s -s project -- srv", |command| command.current_dir(world.path("user")));
    at_home.ends(2, &["is your user config"]);
}

#[test]
fn a_server_that_needs_a_login_gets_the_offer_on_a_terminal() {
    let remote = Remote::guarded(Script::default());
    let world = World::new();
    world.run(&format!("mcp add script {}", remote.url())).ends(0, &["needs a login", "clotho mcp auth script"]);

    world.script("browser", &format!("echo \"$1\" > {}", world.path("opened").display()));
    let world = world.setting("BROWSER", "browser").setting("DISPLAY", ":0");
    let mut terminal = Terminal::start(&world, &format!("mcp add r {}", remote.url()));
    terminal.answer("Log in now? [Y/n]", "");
    let url = eventually(|| world.read("opened"), |url| url.ends_with('\n'));
    terminal.press(&format!("{}\r", redirect_of(url.trim())));
    terminal.await_text("Logged in to r");
}

#[test]
fn removing_a_server_or_a_secret_names_the_other() {
    let world = World::new();
    world.pipe("shared", "secret set SHARED").ok();
    world.ok("mcp add a -e API_KEY=own -e B=${SHARED} -e C=${PATH} -- srv");
    world.ok("mcp add b -e B=${SHARED} -- srv");
    world.ok("profile add work --provider openai --model m --api-key-env SHARED");
    world.run("secret list").ends(0, &["the profile work, the server a, the server b"]);

    let remove = world.run("mcp remove a");
    remove.ends(0, &["`clotho secret remove MCP_A_API_KEY`"]);
    lacks(remove.stderr, &["SHARED", "PATH"]);

    world.run("secret remove SHARED").ends(0, &["SHARED is still needed by the profile work, the server b"]);
    assert_eq!(world.run("secret remove MCP_A_API_KEY").stderr, "");
}
