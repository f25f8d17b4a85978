//! When jobs run: on time, after downtime, never twice at once, and as their files are now.

use rustix::process::Signal;

use crate::support::jobs::{EVERY_SECOND, RARELY};
use crate::support::*;

const YEARLY: &str = "trigger: {type: cron, expression: '0 0 1 7 *', timezone: UTC}";
const HELLO: &str = "pipe: echo hello";
/// A step that lasts until the file `go` exists.
const WAITING: &str = "tool: bash, arguments: {command: 'echo >> began; until [ -e go ]; do sleep 0.05; done'}";

/// As a daemon left it that last ran as 2020 began.
fn store_old_state(world: &World, job: &str) {
    let followed = json!({"schedule": "0 0 1 7 * (UTC)", "until": 1_577_836_800});
    world.write(&format!("home/job-state/{job}.json"), json!({"version": 1, "followed": followed}));
}

#[test]
fn a_first_job_is_noticed_with_no_command_and_follows_each_edit() {
    let world = World::new();
    assert_eq!(world.json("jobs --json"), json!([]));
    assert!(!world.path("home/job-state").exists());

    world.write_job("tick", EVERY_SECOND, HELLO, "delivery: [{type: file, path: one.txt}]");
    eventually(|| world.read("work/one.txt"), |text| text == "hello\n");
    let edited = world.read("home/jobs/tick.yaml").replace("one.txt", "two.txt");
    std::fs::write(world.path("home/jobs/tick.yaml"), edited).unwrap();
    eventually(|| world.read("work/two.txt"), |text| text == "hello\n");

    std::fs::rename(world.path("home/jobs/tick.yaml"), world.path("home/jobs/tock.YML")).unwrap();
    world.await_job("tock", "completed");
    assert_eq!(world.job("tick"), Value::Null);
    std::fs::remove_file(world.path("home/jobs/tock.YML")).unwrap();
    assert_eq!(world.json("jobs --json"), json!([]));
    assert_eq!(world.read_json("home/job-state/tock.json")["followed"], Value::Null);
}

#[test]
fn after_downtime_a_job_runs_once_unless_it_is_new_rescheduled_or_was_disabled() {
    let world = World::new();
    for (job, trigger) in [("late", YEARLY), ("new", YEARLY), ("moved", RARELY), ("off", YEARLY)] {
        world.write_job(job, trigger, HELLO, "");
    }
    ["late", "moved", "off"].iter().for_each(|job| store_old_state(&world, job));

    // This starts the daemon.
    world.ok("jobs disable off");
    world.await_job("late", "completed");
    has(world.ok("jobs enable off"), &["It runs next at", "-07-01 00:00 +00:00"]);
    world.ok("restart");

    world.write_job("clock", EVERY_SECOND, HELLO, "");
    world.await_job("clock", "completed");
    let runs = world.json("runs --json --limit 1000");
    let others: Vec<_> =
        runs.as_array().unwrap().iter().map(|run| &run["workflow"]).filter(|name| *name != "clock").collect();
    assert_eq!(others, ["late"]);
}

#[test]
fn a_job_never_overlaps_itself_even_if_it_is_renamed() {
    let world = World::new();
    world.write_job("slow", EVERY_SECOND, WAITING, "allow: [bash]\ndelivery: [{type: file, path: done.txt}]");
    let last = eventually(|| world.job("slow")["last"].clone(), |last| last["skipped"].as_u64() >= Some(2));
    world.run("jobs run slow").ends(1, &["running already", last["run"].as_str().unwrap()]);

    let is_running = ["running already", last["run"].as_str().unwrap()];
    world.write_job("slow", RARELY, WAITING, "name: other\nallow: [bash]");
    world.run("jobs run other").ends(1, &is_running);

    // Its name and its file change at once, and then its work.
    let unnamed = world.read("home/jobs/slow.yaml").replace("name: other", "");
    std::fs::remove_file(world.path("home/jobs/slow.yaml")).unwrap();
    world.write("home/jobs/moved.yaml", unnamed);
    world.run("jobs run moved").ends(1, &is_running);
    world.write_job("moved", RARELY, WAITING, "allow: [bash]");
    world.run("jobs run moved").ends(1, &is_running);
    assert_eq!(world.read("work/began"), "\n");

    // The run ends as its file was.
    world.write("work/go", "");
    eventually(|| world.path("work/done.txt").exists(), |exists| *exists);
    assert_eq!(world.run_count(), 1);
}

#[test]
fn a_run_that_the_daemon_did_not_finish_is_shown_and_not_repeated() {
    for stop in [Signal::KILL, Signal::TERM] {
        let world = World::new();
        world.write_job("late", YEARLY, WAITING, "allow: [bash]");
        store_old_state(&world, "late");
        world.await_job("late", "running");
        eventually(|| world.read("work/began"), |began| began == "\n");

        let pid = world.daemon_pid();
        signal(&pid, stop);
        await_gone(pid);
        assert_eq!(world.job("late")["last"]["status"], "interrupted");
        world.run("status").ends(0, &["the job late failed", "the daemon", "stopped"]);
        assert_eq!(world.run_count(), 1);
    }
}

#[test]
fn after_a_crash_a_job_does_not_start_beside_a_command_that_is_slow_to_end() {
    let world = World::new();
    world.script(
        "stubborn",
        "[ -e pid ] && { echo \"state: $(ps -o stat= -p $(cat pid))\"; exit; }\n\
         trap '' TERM; echo $$ > pid; while :; do sleep 0.05; done",
    );
    world.write_job("j", RARELY, "tool: bash, arguments: {command: stubborn}", "allow: [bash]");
    let _first = world.spawn("jobs run j");
    eventually(|| world.read("work/pid"), |pid| !pid.is_empty());
    let pid = world.daemon_pid();
    signal(&pid, Signal::KILL);
    await_gone(pid);

    let output = world.ok("jobs run j");
    let state = output.strip_prefix("state:").unwrap().trim();
    assert!(state.is_empty() || state.starts_with('Z'), "{output}");
}

#[test]
fn a_failure_is_shown_until_the_job_completes() {
    let world = World::new();
    let failures = || world.json("status --json")["job_problems"].clone();
    world.write_job("j", RARELY, "tool: read, arguments: {path: gone.txt}", "allow: [read]");
    world.run("jobs run j").ends(1, &["gone.txt"]);
    let first = failures();
    has(&first, &["gone.txt"]);

    world.write_job("j", RARELY, WAITING, "allow: [bash]");
    let running = world.spawn("jobs run j");
    world.await_job("j", "running");
    assert_eq!(failures(), first);
    running.interrupt();
    world.await_job("j", "cancelled");
    assert_eq!(failures(), first);
    world.run("jobs show j").ends(0, &["cancelled", "Earlier", "gone.txt"]);

    world.write("work/go", "");
    world.ok("jobs run j");
    assert_eq!(failures(), json!([]));
    world.run("stop").ends(0, &["no job runs until the daemon is started again"]);
}

/// Limit: A job's run; one delivery
#[test]
fn a_run_ends_at_its_timeout_or_when_it_is_cancelled_and_delivers_nothing() {
    let world = World::new().capped();
    let more = "allow: [bash]\ndelivery: [{type: file, path: done.txt}]";
    world.write_job("slow", RARELY, WAITING, &format!("{more}\ntimeout: 300ms"));
    world.run("jobs run slow").ends(1, &["timed out after 300ms", "`timeout`"]);
    assert_eq!(world.job("slow")["last"]["status"], "failed");

    world.write_job("slow", RARELY, WAITING, more);
    let running = world.spawn("jobs run slow");
    running.await_output("only");
    running.interrupt();
    has(running.finish().stderr, &["has stopped; `clotho jobs run slow` runs its job again"]);
    world.await_job("slow", "cancelled");

    let running = world.spawn("jobs run slow");
    running.await_output("only");
    world.ok(&format!("runs cancel {}", world.job("slow")["last"]["run"].as_str().unwrap()));
    running.finish().ends(1, &["cancelled"]);
    assert_eq!(world.job("slow")["last"]["status"], "cancelled");
    assert!(!world.path("work/done.txt").exists());
    let resume = format!("flow --resume {}", world.job("slow")["last"]["run"].as_str().unwrap());
    world.run(&resume).ends(2, &["clotho jobs run slow"]);
}

#[test]
fn a_private_gateway_lists_jobs_and_runs_none() {
    let world = World::new();
    world.write_job("late", YEARLY, HELLO, "");
    store_old_state(&world, "late");
    let stored = world.read("home/job-state/late.json");

    assert_eq!(world.json("jobs --json --no-daemon")[0]["next"], "2020-07-01T00:00:00+00:00");
    world.run("jobs run late --no-daemon").ends(2, &["only the daemon runs jobs"]);
    assert_eq!((world.read("home/job-state/late.json"), world.path("home/runs").exists()), (stored, false));
    world.run("status").ends(1, &["no job runs until the daemon is started again"]);
}

#[test]
fn a_job_whose_state_is_damaged_does_not_run_until_that_is_moved() {
    let world = World::new();
    world.write_job("tick", EVERY_SECOND, HELLO, "");
    world.write("home/job-state/tick.json", "{");
    has(&world.job("tick")["error"], &["tick.json:1:1", "damaged"]);
    world.run("jobs run tick").ends(1, &["damaged"]);
    assert_eq!((world.read("home/job-state/tick.json").as_str(), world.run_count()), ("{", 0));

    std::fs::remove_file(world.path("home/job-state/tick.json")).unwrap();
    world.await_job("tick", "completed");
}

#[test]
fn the_time_zone_is_the_systems_unless_the_job_names_one() {
    let world = World::new().setting("TZ", "JST-9");
    world.write_job("local", "trigger: {expression: '30 7 * * *'}", HELLO, "");
    world.write_job("utc", "trigger: {expression: '30 7 * * *', timezone: UTC}", HELLO, "");
    has(&world.job("local")["next"], &["T07:30:00+09:00"]);
    has(&world.job("utc")["next"], &["T07:30:00+00:00"]);
}

#[test]
fn a_jobs_run_is_named_as_such_and_stopping_it_suggests_no_resume() {
    let world = World::new();
    world.write_job("late", YEARLY, WAITING, "allow: [bash]");
    store_old_state(&world, "late");
    world.await_job("late", "running");
    eventually(|| world.read("work/began"), |began| began == "\n");

    has(world.ok("status"), &["It is running the job late, as the run"]);
    has(world.ok("runs list"), &["late (job late)"]);
    let id = world.json("runs list --json")[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(world.json(&format!("runs show {id} --json"))["job"], "late");

    let stopped = world.run("stop");
    stopped.ends(0, &["`clotho jobs run late` runs its job again"]);
    lacks(stopped.stderr, &["resume"]);
}
