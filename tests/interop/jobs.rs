//! Jobs against the official git server, on a clock that libfaketime moves.

use super::*;

/// A daemon with no terminal, whose wall clock is in the file `clock`. As in a suspend, its timers do not move with it.
pub(super) fn daemon_on_a_fake_clock(world: &World, time: &str) -> Running {
    world.write("clock", time);
    daemon_with_faketime(world, "1")
}

/// `keeps_timers` is `1` if the file `clock` is only for the wall clock, and else `0`.
pub(super) fn daemon_with_faketime(world: &World, keeps_timers: &str) -> Running {
    let library = run(world, "sh -c 'ls /usr/lib/*/faketime/libfaketimeMT.so.1'").ok();
    let clock = [("LD_PRELOAD", library), ("FAKETIME_TIMESTAMP_FILE", world.path("clock").display().to_string())];
    let settings = [("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", keeps_timers)];
    let daemon = Running::of(world.command("daemon").envs(clock).envs(settings));
    eventually(|| world.run("status").code, |code| *code == Some(0));
    daemon
}

#[test]
#[ignore = "interop"]
fn the_example_report_runs_from_its_schedule_against_the_git_server() {
    let server = json!({"command": "mcp-server-git", "env": {"FAKETIME_DONT_FAKE_MONOTONIC": "1"}});
    let world = world(json!({"mcpServers": {"git": server}})).setting("TZ", "UTC");
    world.write("user/code/web/untracked.txt", "");
    let git = "git -C @/user/code/web -c user.name=A -c user.email=a@example.com";
    run(&world, &format!("{git} init -q -b trunk")).ok();
    for (date, message) in [("2030-01-01T12:00Z", "Long ago"), ("2030-01-06T18:00Z", "Fix the login page")] {
        run(&world, &format!("env GIT_COMMITTER_DATE={date} {git} commit -q --allow-empty -m '{message}'")).ok();
    }
    world.write("home/jobs/nightly.yaml", include_str!("../../examples/jobs/nightly.yaml"));
    world.write("home/jobs/git-report.yaml", include_str!("../../examples/jobs/git-report.yaml"));

    // A Saturday.
    let _daemon = daemon_on_a_fake_clock(&world, "2030-01-05 12:00:00");
    let job = world.job("nightly");
    assert_eq!(
        [&job["next"], &job["error"], &job["warnings"]],
        [&json!("2030-01-07T07:00:00+00:00"), &Value::Null, &json!([])]
    );

    world.write("clock", "2030-01-07 07:00:00");
    let report = eventually(|| world.read("user/code/web/reports/2030-01-07.md"), |report| !report.is_empty());
    has(&report, &["2030-01-07", "Fix the login page", "On branch trunk", "untracked.txt"]);
    lacks(&report, &["Long ago"]);
    world.await_job("nightly", "completed");

    // The machine sleeps through nine weekdays.
    world.write("clock", "2030-01-19 12:00:00");
    eventually(|| world.read("user/code/web/reports/2030-01-19.md"), |report| !report.is_empty());
    world.await_job("nightly", "completed");
    assert_eq!((&world.job("nightly")["next"], world.run_count()), (&json!("2030-01-21T07:00:00+00:00"), 2));
}

#[test]
#[ignore = "interop"]
fn a_job_in_a_named_zone_reports_to_a_file_and_through_a_tool() {
    let git = json!({"command": "mcp-server-git", "env": {"FAKETIME_DONT_FAKE_MONOTONIC": "1"}});
    let slack = fixture(json!({"FAKETIME_DONT_FAKE_MONOTONIC": "1", "TOOLS": "@/tools.json"}));
    let world = world(json!({"mcpServers": {"git": git, "slack": slack}})).setting("TZ", "UTC");
    world.write("tools.json", json!([{"name": "post_message", "inputSchema": {"type": "object"}}]));
    run(&world, "git init -q -b trunk @/user/code/web").ok();
    let step = "{id: status, tool: git__git_status, arguments: {repo_path: '~/code/{{ inputs.repo }}'}}";
    world.write("user/code/web/report.yaml", format!("name: report\ninputs: {{repo: {{}}}}\nsteps: [{step}]"));
    world.write(
        "home/jobs/nightly.yaml",
        r#"name: nightly
trigger: { type: cron, expression: "0 7 * * 1-5", timezone: Europe/Paris }
workflow: report.yaml
inputs: { repo: web }
folder: ~/code/web
allow: [git, "bash(cargo test*)"]
timeout: 10m
delivery:
  - { type: file, path: "reports/{{ run.date }}.md" }
  - { type: tool, tool: slack__post_message, arguments: { channel: ops, text: "{{ output }}" } }
"#,
    );

    let _daemon = daemon_on_a_fake_clock(&world, "2030-01-07 05:00:00");
    assert_eq!(world.job("nightly")["next"], "2030-01-07T07:00:00+01:00");
    world.write("clock", "2030-01-07 06:00:00");
    assert_eq!(world.await_job("nightly", "completed")["at"], "2030-01-07T07:00:00+01:00");

    let report = world.read("user/code/web/reports/2030-01-07.md");
    has(&report, &["On branch trunk"]);
    let posted: Vec<_> = world.journal("tools/call").iter().map(|call| call["params"]["arguments"].clone()).collect();
    assert_eq!(posted, [json!({"channel": "ops", "text": report.trim_end()})]);
}

#[test]
#[ignore = "interop"]
fn a_change_of_summer_time_neither_drops_nor_doubles_a_job() {
    let world = world(json!({})).setting("TZ", "UTC");
    let trigger = "trigger: {expression: '30 2 * * *', timezone: Europe/Paris}";
    world.write_job("night", trigger, "pipe: echo 1", "");
    let _daemon = daemon_on_a_fake_clock(&world, "2030-03-30 12:00:00");
    assert_eq!(world.job("night")["next"], "2030-03-31T03:00:00+02:00");

    for (clock, at, next) in [
        ("2030-03-31 01:00:00", "2030-03-31T03:00:00+02:00", "2030-04-01T02:30:00+02:00"),
        ("2030-10-27 00:30:00", "2030-10-27T02:30:00+02:00", "2030-10-28T02:30:00+01:00"),
        ("2030-10-27 01:30:00", "2030-10-27T02:30:00+02:00", "2030-10-28T02:30:00+01:00"),
        ("2030-10-27 00:10:00", "2030-10-27T02:30:00+02:00", "2030-10-28T02:30:00+01:00"),
    ] {
        world.write("clock", clock);
        let job =
            eventually(|| world.job("night"), |job| job["last"]["at"] == at && job["last"]["status"] == "completed");
        assert_eq!(job["next"], next, "at {clock}");
    }
    assert_eq!(world.run_count(), 2);
}
