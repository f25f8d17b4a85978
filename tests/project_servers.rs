//! A project's servers stay running between commands, unless that would change what a command does.

use crate::support::*;

fn project(entry: Value) -> World {
    let world = World::new();
    world.write("work/.mcp.json", json!({"mcpServers": {"s": entry}}));
    world.ok("trust");
    world
}

/// The server's pid, once the daemon has closed the session of the command that asked.
fn pid_with(world: &World, variable: (&str, &str)) -> Value {
    let info = world.run_with("call s.info", |command| command.env(variable.0, variable.1)).ok();
    eventually(|| world.json("status --json")["sessions"].clone(), |sessions| *sessions == 0);
    serde_json::from_str::<Value>(&info).unwrap()["pid"].clone()
}

fn pid(world: &World) -> Value {
    pid_with(world, ("SHLVL", "1"))
}

#[test]
fn the_next_command_finds_the_server_running() {
    let in_user_config = World::with_servers(json!({"s": {"command": "srv", "scope": "project"}}));
    let shared = project(json!({"command": "srv", "scope": "shared"}));
    for world in [project(json!({"command": "srv"})), shared, in_user_config] {
        let first = pid(&world);
        // Longer than the daemon's poll for changed files.
        sleep_seconds(0.6);
        assert_eq!(pid_with(&world, ("OLDPWD", "/")), first);

        world.ok("stop");
        await_gone(first);
    }
}

#[test]
fn a_server_of_one_session_ends_with_it() {
    await_gone(pid(&project(json!({"command": "srv", "scope": "session"}))));

    let world = World::new();
    world.write("work/named.json", json!({"mcpServers": {"s": {"command": "srv"}}}));
    await_gone(&world.json("call s.info --mcp-config named.json")["pid"]);
}

#[test]
fn it_is_let_go_when_its_time_is_up() {
    let world = project(json!({"command": "srv", "idle_timeout": 0.5}));
    pid(&world);
    eventually(|| world.json("status --json")["servers"].clone(), |servers| *servers == 0);
}

#[test]
fn it_stops_when_its_trust_or_its_entry_is_gone() {
    let world = project(json!({"command": "srv"}));
    let first = pid(&world);
    world.ok("trust --revoke");
    await_gone(first);

    world.ok("trust");
    let second = pid(&world);
    world.write("work/.mcp.json", "{}");
    await_gone(second);
}

#[test]
fn a_command_with_other_variables_gets_a_new_server() {
    let world = project(json!({"command": "srv"}));
    let first = pid_with(&world, ("AWS_PROFILE", "dev"));

    let info = world.run_with("call s.info", |command| command.env("AWS_PROFILE", "prod")).ok();

    has(info, &[r#""AWS_PROFILE":"prod""#]);
    await_gone(first);
}

#[test]
fn an_edit_to_its_script_or_its_env_file_restarts_it() {
    let world = project(json!({"command": "srv", "args": ["server.js"], "env_file": "server.env"}));
    world.write("work/server.js", "");
    world.write("work/server.env", "A=1");

    for file in ["work/server.js", "work/server.env"] {
        let before = pid(&world);
        // A file's time comes from a clock that lags by some milliseconds.
        sleep_seconds(0.05);
        world.write(file, "A=2");
        assert_ne!(pid(&world), before);
    }

    let before = pid(&world);
    world.write("work/notes.txt", "");
    assert_eq!(pid(&world), before);
}

#[test]
fn an_edit_during_a_session_reaches_the_next_one() {
    let world = project(json!({"command": "srv", "args": ["server.js"]}));
    world.write("work/server.js", "");
    let before = pid(&world);
    sleep_seconds(0.05);

    world.ok("call write path=server.js content=edited");
    eventually(|| world.json("status --json")["sessions"].clone(), |sessions| *sessions == 0);

    assert_ne!(pid(&world), before);
}

#[test]
fn one_that_failed_shows_its_error_and_is_tried_again_by_a_command_that_waits() {
    let world = project(json!({"command": "flaky"}));
    world.script("flaky", "test -e fixed && exec srv; echo 'the database is down' >&2; exit 1");
    let is_left_alone = || eventually(|| world.json("status --json")["sessions"].clone(), |sessions| *sessions == 0);

    // By then it waits for seconds between its own attempts.
    eventually(|| world.ok("mcp"), |table| table.contains("keeps crashing"));
    is_left_alone();
    world.write("work/fixed", "");

    world.run("mcp --check").ends(0, &["ready"]);
}

/// Limit: Projects' servers that no session uses
#[test]
fn only_the_latest_32_are_kept() {
    let world = World::with_servers(json!({"s": {"command": "srv", "scope": "project"}})).capped();
    let pid_in = |number: usize| {
        world.write(&format!("p{number}/file"), "");
        let info = world.run_with("call s.info", |command| command.current_dir(world.path(&format!("p{number}"))));
        serde_json::from_str::<Value>(&info.ok()).unwrap()["pid"].clone()
    };

    let pids: Vec<_> = (0..33).map(pid_in).collect();

    await_gone(&pids[0]);
    assert!(pids[1..].iter().all(is_running));
}
