//! Code mode: a script that runs away ends its own call with a clear error, and nothing else.

use rustix::process::Signal;

use crate::code::{run, run_code, value, with_fixture};
use crate::support::mcp::{Era, McpClient};
use crate::support::*;

/// The ids of the daemon's interpreters that are running.
fn interpreters(daemon: &Value) -> Vec<String> {
    children_running(daemon, "run-code")
}

/// The ids of the daemon's processes for a hidden subcommand.
pub(crate) fn children_running(daemon: &Value, subcommand: &str) -> Vec<String> {
    let listing = std::process::Command::new("ps").args(["-A", "-ww", "-o", "ppid=,pid=,args="]).output().unwrap();
    let listing = String::from_utf8_lossy(&listing.stdout);
    let rows = listing
        .lines()
        .filter(|row| row.contains(&format!(" {subcommand}")))
        .map(|row| row.split_whitespace().collect::<Vec<_>>());
    let daemon = daemon.to_string();
    rows.filter(|row| row[0] == daemon).map(|row| row[1].into()).collect()
}

/// Limit: A [script](code-mode.md#permissions-and-limits)
#[test]
fn a_script_that_computes_without_end_fails_alone() {
    let world = with_fixture(json!({})).capped();
    let scripts = [
        // QuickJS may give the place of the statement before a loop, so that is on the loop's line.
        "await tools.s.set({value: 1});\nconsole.log('once'); while (true) try { for (;;) console.log('again') } catch {}",
        "const spin = () => Promise.resolve().then(spin);\nawait spin()",
        "return /^(a+)+$/.test('a'.repeat(50) + 'b')",
    ];
    let running = scripts.map(|script| world.spawn(&format!("code {}", shlex::try_quote(script).unwrap())));
    assert_eq!(value(&world, "await tools.s.sleep()"), "slept");

    let [looping, chain, pattern] = running.map(|script| script.finish_within(120));
    looping.ends(1, &["line 2", "5 s of computing time", "succeeded: s.set", "again", "logs were cut"]);
    pattern.ends(1, &["line 1", "computing time"]);
    // Each link of the chain is kept, so a fast machine runs out of memory first.
    chain.ends(1, &["passed its", "limit of"]);
    assert_eq!(world.ok("call s.get"), "1");
}

#[test]
fn each_other_limit_ends_one_call_and_the_next_one_works() {
    let world = with_fixture(json!({})).capped();
    let mut client = McpClient::start(&world, "--expose code", Era::Initialize);
    let bomb = "const all = []; for (;;) all.push(new ArrayBuffer(1 << 20))";
    for (script, expected) in [
        (bomb, "memory limit of 256 MiB"),
        ("const all = []; for (let n = 0; ; n++) all.push(new ArrayBuffer(n < 250 ? 1 << 20 : 8))", "memory limit"),
        (&format!("for (;;) try {{ {bomb} }} catch {{}}"), "memory limit"),
        ("let text = 'x'; for (;;) text += text", "memory limit"),
        ("await new Promise(() => {})", "never settles"),
        ("await new Promise(done => setTimeout(done, 1e9))", "time limit of 120 s"),
        ("const down = () => down() + 1; down()", "recursed too deeply"),
        ("return 'x'.repeat(2 << 20)", "limit of 1 MiB"),
        ("for (;;) tools.s.get()", "limit of 1000 calls"),
        (&" ".repeat(300_000), "limit of 256 KiB"),
        ("await tools.s['x'.repeat(1e6)]()", "limit of 4096 bytes"),
        ("await import('./tools.js')", "no modules"),
        ("await tools.s.echo({text: '日'.repeat(6 << 20)})", "limit of 16 MiB"),
        ("JSON.stringify = () => `{\"returned\": {\"value\": [${'1,'.repeat(1e5)}1]}}`; return 1", "invalid message"),
        ("JSON.stringify = () => '{\"call\": 1}'; await tools.s.get()", "invalid message"),
    ] {
        let result = run_code(&mut client, script);
        assert_eq!(result["isError"], true, "{result}");
        has(&result["content"][0]["text"], &[expected]);
        assert_eq!(client.call("run_code", json!({"code": "await tools.s.sleep()"})), "slept");
    }

    assert_eq!(world.journal("started").len(), 1);
    let daemon = world.daemon_pid();
    eventually(|| interpreters(&daemon), Vec::is_empty);
}

/// Limit: A script's calls at once; its logs
#[test]
fn eight_calls_run_side_by_side_and_cancelling_ends_them_and_the_interpreter() {
    let world = with_fixture(json!({})).capped();
    let many = |ms: u64| format!("return Promise.all(Array.from({{length: 20}}, () => tools.s.sleep({{ms: {ms}}})))");
    let mut client = McpClient::start(&world, "--expose code", Era::Initialize);
    let id = client.begin_call("run_code", json!({"code": many(600_000)}), json!({}));
    world.await_journal("tools/call", 8);
    let daemon = world.daemon_pid();
    let interpreter = interpreters(&daemon).remove(0);
    if cfg!(target_os = "linux") {
        assert_eq!(std::fs::read(format!("/proc/{interpreter}/environ")).unwrap(), b"");
    }

    client.rpc.notify("notifications/cancelled", json!({"requestId": id}));
    world.await_journal("notifications/cancelled", 8);
    await_gone(interpreter);
    assert_eq!(world.journal("tools/call").len(), 8);
    assert_eq!(run(&world, &many(1))["value"], json!(vec!["slept"; 20]));

    world.run("code 'await tools.s.sleep({ms: 600000})' --timeout 1").ends(1, &["time limit of 1s"]);
}

/// Limit: A [script](code-mode.md#permissions-and-limits)
#[test]
fn a_client_runs_eight_scripts_at_once_all_run_32_and_none_outlives_the_daemon() {
    let world = with_fixture(json!({})).capped();
    let mut client = McpClient::start(&world, "--expose code", Era::Initialize);
    for _ in 0..8 {
        client.begin_call("run_code", json!({"code": "await tools.s.sleep({ms: 600000})"}), json!({}));
    }
    world.await_journal("tools/call", 8);
    has(run_code(&mut client, "return 1"), &["too many scripts", "8 for a client"]);
    assert_eq!(value(&world, "return 1"), 1);

    let mut others = [(); 3].map(|()| McpClient::start(&world, "--expose code", Era::Initialize));
    for number in 0..24 {
        others[number % 3].begin_call("run_code", json!({"code": "await tools.s.sleep({ms: 600000})"}), json!({}));
    }
    world.await_journal("tools/call", 32);
    has(run(&world, "return 1"), &["too many scripts", "32 in all"]);

    let daemon = world.daemon_pid();
    let running = eventually(|| interpreters(&daemon), |running| running.len() == 32);
    signal(&daemon, Signal::KILL);
    running.into_iter().for_each(await_gone);
}
