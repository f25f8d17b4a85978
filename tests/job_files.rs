//! Jobs' files: what is wrong with them, where that is shown, and the commands that edit them.

use crate::support::jobs::{EVERY_SECOND, RARELY};
use crate::support::remote::{self, Remote, Script};
use crate::support::terminal::Terminal;
use crate::support::*;

const HELLO: &str = "pipe: echo hello";

/// Limit: Jobs
#[test]
fn a_bad_file_fails_alone_with_its_line_and_column() {
    let world = World::new().capped();
    let prompt = |more: &str| format!("{RARELY}\nprompt: p\n{more}");
    let delivery = |fields: &str| prompt(&format!("delivery:\n  - {{{fields}}}"));
    let workflow = |name: &str| format!("{RARELY}\nworkflow: {name}");
    let deliveries = |count| prompt(&format!("delivery:\n{}", "  - {type: file, path: a}\n".repeat(count)));
    world.write("home/jobs/takes.yaml", "name: w\ninputs: {repo: {}}\nsteps: [{id: a, pipe: echo 1}]");
    world.write("user/broken.yaml", "name: w\nsteps: [{id: a, dependsOn: [b], pipe: echo 1}]");

    let cases = [
        ("key", prompt("alow: [git]"), "key.yaml:3:1: unknown field"),
        ("cron", "prompt: p\ntrigger: {expression: '61 * * * *'}".into(), "cron.yaml:2:23: this is not a cron"),
        ("never", "prompt: p\ntrigger: {expression: '0 0 31 4 *'}".into(), "never.yaml:2:23: no date matches"),
        ("zone", "prompt: p\ntrigger: {expression: '@daily', timezone: Paris}".into(), "zone.yaml:2:43: "),
        ("both", prompt("workflow: w.yaml"), "both.yaml:2:9: a job has a `workflow` or a `prompt`"),
        ("neither", RARELY.into(), "add a `workflow` or a `prompt`"),
        ("empty", String::new(), "empty.yaml:1:1: "),
        ("rule", prompt("allow: ['bash(']"), "rule.yaml:3:9: this rule is malformed"),
        ("list", prompt("allow: git"), "list.yaml:3:8: expected a list"),
        ("star", "prompt: p\ntrigger:\n  expression: */5 * * * *".into(), "put quotes around"),
        ("at", "prompt: p\ntrigger:\n  expression: @daily".into(), "put quotes around text that starts with `@`"),
        ("schedule", "prompt: p\nschedule: '0 7 * * *'".into(), "a schedule is written as trigger: {"),
        ("plain", "prompt: p\ntrigger: '0 7 * * *'".into(), "a schedule is written as trigger: {"),
        ("manual", "prompt: p".into(), "missing field `trigger`; a schedule is written as"),
        ("command", format!("{RARELY}\ncommand: ls"), "which `workflow` names"),
        ("switch", prompt("enabled: maybe"), "switch.yaml:3:10: expected true or false"),
        ("time", prompt("timeout: 10"), "time.yaml:3:10: expected a time"),
        ("folder", prompt("folder: ~/gone"), "folder.yaml:3:9: there is no folder"),
        ("type", delivery("type: mail"), "type.yaml:4:12: the type of a delivery"),
        ("variable", delivery("type: file, path: '{{ outptu }}'"), "variable.yaml:4:24: "),
        ("name", delivery("type: file, path: reports/"), "name.yaml:4:24: this names no file"),
        ("dollar", delivery("type: file, path: $HOME/a.md"), "dollar.yaml:4:24: no shell reads this path"),
        ("sandbox", prompt("sandbox: yes"), "sandbox.yaml:3:10: a sandbox confines the job to its `folder`"),
        ("shell", delivery("type: tool, tool: bash, arguments: {command: 'echo {{ output }}'}"), "would be run"),
        ("missing", workflow("gone.yaml"), "missing.yaml:2:11: there is no workflow"),
        ("steps", workflow("broken.yaml"), "broken.yaml:2:"),
        ("input", workflow("takes.yaml"), "repo"),
        ("many", deliveries(21), "limit of 20 deliveries"),
        ("large", prompt(&"#".repeat(256 << 10)), "limit of 256 KiB"),
        (&"n".repeat(101), prompt(&format!("name: {}", "n".repeat(101))), "up to 100 characters"),
    ];
    for (name, text, _) in &cases {
        world.write(&format!("home/jobs/{name}.yaml"), text);
    }
    let at_the_limits = format!(
        "name: {}\n#{}\ndelivery:\n{}",
        "g".repeat(100),
        "-".repeat(255 << 10),
        "- {type: file, path: a}\n".repeat(20)
    );
    world.write_job("good", EVERY_SECOND, HELLO, &at_the_limits);
    for ignored in [".good.yaml.swp", ".#good.yaml", "#good.yaml", "good.yaml~", "notes.md"] {
        world.write(&format!("home/jobs/{ignored}"), "{");
    }

    let jobs = world.json("jobs --json");
    let jobs = jobs.as_array().unwrap();
    assert_eq!(jobs.len(), cases.len() + 1);
    for (name, _, expected) in &cases {
        has(&jobs.iter().find(|job| job["name"] == *name).unwrap()["error"], &[expected]);
    }
    eventually(|| world.read("work/a"), |text| text == "hello\n");
    world.run("jobs run key").ends(2, &["key.yaml:3:1"]);
    world.run("jobs run kee").ends(2, &["there is no job kee", "key"]);
    world.run("status").ends(0, &["the job key cannot run", "key.yaml:3:1"]);
    world.ok("jobs disable key");
    lacks(world.run("status").stderr, &["key.yaml"]);
}

/// Limit: Jobs
#[test]
fn a_copy_does_not_displace_its_original_and_files_past_the_limit_do_not_run() {
    let world = World::new().capped();
    world.write_job("b", RARELY, HELLO, "name: b");
    world.write("home/jobs/a copy.yaml", world.read("home/jobs/b.yaml"));
    let jobs = world.json("jobs --json");
    assert_eq!(jobs[0]["error"], Value::Null);
    has(&jobs[1]["error"], &["a copy.yaml:1:1", "b.yaml has the name"]);
    assert_eq!(world.ok("jobs run b"), "hello");

    for number in 3..=201 {
        world.write(&format!("home/jobs/c{number:03}.yaml"), "{");
    }
    lacks(&world.job("c200")["error"], &["limit"]);
    has(&world.job("c201")["error"], &["limit of 200 files"]);
}

#[test]
fn a_folder_of_jobs_that_cannot_be_read_is_reported_and_its_jobs_go_on_later() {
    let world = World::new();
    world.write("home/jobs", "");
    world.run("jobs").ends(1, &["cannot read the folder", "home/jobs"]);
    world.run("status").ends(0, &["cannot check the jobs", "home/jobs"]);

    std::fs::remove_file(world.path("home/jobs")).unwrap();
    world.write_job("tick", EVERY_SECOND, HELLO, "delivery: [{type: file, path: a}]");
    eventually(|| world.read("work/a"), |text| text == "hello\n");
}

#[test]
fn a_job_is_also_found_by_its_file() {
    let world = World::new();
    world.write_job("brief", RARELY, HELLO, "name: Morning brief");
    for typed in ["'morning brief'", "brief", "brief.yaml"] {
        assert_eq!(world.ok(&format!("jobs run {typed}")), "hello");
    }
    assert_eq!(world.json("jobs --json run brief")["status"], "completed");
    assert_eq!(world.json("jobs --json show brief")["name"], "Morning brief");
    assert_eq!(world.ok("jobs disable brief"), "Disabled Morning brief.");
}

#[test]
fn enable_and_disable_keep_the_rest_of_the_file() {
    let world = World::new();
    world.write_job("j", RARELY, HELLO, "timeout: 1m # enough");
    let body = world.read("home/jobs/j.yaml").replace('\n', "\r\n");
    world.write("home/jobs/j.yaml", format!("\u{feff}# Mine.\r\n{body}"));

    assert_eq!(world.ok("jobs disable j"), "Disabled j.");
    assert_eq!(world.read("home/jobs/j.yaml"), format!("# Mine.\r\nenabled: false\r\n{body}"));
    let job = world.job("j");
    assert_eq!([&job["enabled"], &job["next"], &job["last"]], [&json!(false), &Value::Null, &Value::Null]);
    assert_eq!(world.ok("jobs run j"), "hello");

    world.run("jobs enable j").ends(0, &["-02-29 00:00 +00:00", "clotho service install"]);
    assert_eq!(world.read("home/jobs/j.yaml"), format!("# Mine.\r\nenabled: true\r\n{body}"));
    world.run("jobs").ends(0, &["JOB", "-02-29 00:00 +00:00", "completed, 2"]);
}

#[test]
fn a_job_of_python_clothos_is_listed_with_a_warning_and_does_not_run() {
    let world = World::new();
    let job = "name: Morning brief\nenabled: yes\ntrigger:\n  type: cron\n  expression: '* * * * * 0-6'\nprompt: Hi\n\
               delivery:\n  - type: discord_channel\n    channel_id: 123456789012345678\n  - {type: discord_dm, user_id: '1'}\n\
               note: Python Clotho ignores keys that it does not know";
    world.write("home/jobs/brief.yaml", job);

    let job = world.job("Morning brief");
    assert_eq!([&job["enabled"], &job["next"], &job["error"]], [&json!(true), &Value::Null, &Value::Null]);
    world.run("jobs").ends(0, &["does not run", "brief.yaml:8:11", "Discord", "was Monday"]);
    world.run("jobs run 'Morning brief'").ends(2, &["Discord"]);
    assert_eq!(world.json("status --json")["job_problems"], json!([]));
    assert_eq!(world.run("stop").stderr, "");
}

#[test]
fn a_listing_finds_the_tools_and_the_model_that_a_job_would_lack() {
    let world = World::with_servers(json!({"s": fixture(json!({}))})).setting("OPENAI_API_KEY", "only-in-this-shell");
    world.write_job("rights", RARELY, "tool: s__echo", "allow: [s__ecko]");
    world.write_job("target", RARELY, HELLO, "delivery: [{type: tool, tool: s__ecko}]");
    world.write_job("lacking", RARELY, HELLO, "delivery: [{type: tool, tool: write, arguments: {path: a, text: b}}]");
    world.write("home/jobs/key.yaml", format!("{RARELY}\nprompt: p\nmodel: openai/m"));
    world.write("home/jobs/typo.yaml", format!("{RARELY}\nprompt: p\nallow: [s__ecko]\nmodel: openai/m"));
    world.write("home/jobs/profile.yaml", format!("{RARELY}\nprompt: p\nprofile: gone"));

    has(&world.job("rights")["warnings"], &["`s__ecko` matches no tool", "s__echo is not in the job's `allow`"]);
    has(&world.job("target")["warnings"], &["target.yaml:4:31: this delivery fails", "no tool `s__ecko`"]);
    has(&world.job("lacking")["warnings"], &["this delivery fails, since its `arguments` lack `content`"]);
    has(&world.job("typo")["error"], &["typo.yaml:3:9: no tool matches `s__ecko` in `allow`", "s__echo"]);
    has(&world.job("key")["warnings"], &["a service lacks", "clotho secret set OPENAI_API_KEY"]);
    has(&world.job("profile")["error"], &["profile.yaml:2:9", "gone"]);
    assert_eq!(world.json("calls --json"), json!([]));
}

#[test]
fn a_failure_shows_in_status_doctor_and_the_repl_until_the_job_is_disabled() {
    let world = World::new();
    let mut open = Terminal::repl(&world);
    world.write_job("bad", EVERY_SECOND, "tool: read, arguments: {path: gone.txt}", "allow: [read]");
    open.await_text("the job bad failed");
    world.write_job("bad", RARELY, "tool: read, arguments: {path: gone.txt}", "allow: [read]");
    world.await_job("bad", "failed");

    world.run("status").ends(0, &["the job bad failed at", "gone.txt", "clotho jobs show bad"]);
    assert_eq!(world.json("status --json")["job_problems"][0]["job"], "bad");
    world.run("doctor").ends(1, &["✗ job bad: failed at", "jobs run only while the daemon does"]);
    let mut next = Terminal::repl(&world);
    has(next.text(), &["the job bad failed", "/jobs show bad"]);

    next.enter("/jobs disable bad", "Disabled bad.");
    assert_eq!(world.json("status --json")["job_problems"], json!([]));
}

#[test]
fn a_job_that_needs_a_login_says_so_before_it_runs() {
    let remote = Remote::guarded(Script::default());
    let world = World::with_servers(json!({"r": {"url": remote.url()}}));
    world.write_job("who", RARELY, "tool: r__whoami", "allow: [r]");
    world.write_job("other", RARELY, HELLO, "allow: [read]");
    world.await_state("r", "needs_auth");

    let expected = json!([{"job": "who", "cause": "needs a login to r", "remedy": "clotho mcp auth r"}]);
    assert_eq!(world.json("status --json")["job_problems"], expected);
    world.run("doctor").ends(1, &["job who: needs a login to r"]);
    world.pipe("", "").ends(0, &["the job who needs a login to r", "/mcp auth r"]);
    world.run("jobs run who").ends(1, &["clotho mcp auth r"]);
    world.write("home/jobs/ask.yaml", format!("{RARELY}\nenabled: false\nprompt: p\nallow: [r]"));
    world.run("jobs run ask").ends(1, &["ask.yaml:4:9", "clotho mcp auth r"]);

    remote::log_in(&world, "r").ok();
    assert_eq!(world.ok("jobs run who"), "you");
    assert_eq!(world.json("status --json")["job_problems"], json!([]));
}

#[test]
fn a_purge_deletes_our_jobs_and_keeps_python_clothos() {
    for (delivery, is_kept) in [("{type: file, path: a}", false), ("{type: discord_dm, user_id: 1}", true)] {
        let mut world = World::new();
        world.env.remove("CLOTHO_HOME");
        world.write("user/.clotho/jobs/j.yaml", format!("{RARELY}\nprompt: p\ndelivery: [{delivery}]"));
        world.write("user/.clotho/jobs/ours.yaml", format!("{RARELY}\nprompt: p"));
        world.ok("jobs");
        assert!(world.path("user/.clotho/job-state").exists());

        world.ok("uninstall --purge --yes");
        assert_eq!(world.path("user/.clotho/jobs/j.yaml").exists(), is_kept);
        assert!(!world.path("user/.clotho/job-state").exists());
    }
}

#[test]
fn a_listing_warns_of_templates_that_would_not_give_what_was_meant() {
    let world = World::new().setting("OPENAI_API_KEY", "only-in-this-shell");
    let job = "description: A report.\nmodel: openai/m\ninputs: {day: '{{ run.date }}'}\n\
               prompt: '{{ date }} {{ day }} ${{ run.id }} {{ user }} ${{ inputs.theirs }}'\n\
               delivery: [{type: tool, tool: write, arguments: {path: a, content: '${{ output }}'}}]";
    world.write("home/jobs/j.yaml", format!("{RARELY}\n{job}"));

    let warnings = world.job("j")["warnings"].clone();
    has(&warnings, &["j.yaml:5:9: `{{ date }}` is not filled in", "`{{ day }}` is not filled in"]);
    has(&warnings, &["the `$` before `{{ run.id }}` stays", "the `$` before `{{ output }}` stays"]);
    has(&warnings, &["`{{ run.date }}` in the input `day` is not filled in"]);
    lacks(&warnings, &["{{ user", "theirs"]);
}

#[test]
fn the_example_that_an_empty_listing_shows_is_a_job() {
    let world = World::new().setting("OPENAI_API_KEY", "only-in-this-shell");
    let shown = world.run("jobs").stderr;
    let (_, example) = shown.split_once("such as:\n").unwrap();
    world.write("user/code/web/file", "");
    world.write("home/jobs/j.yaml", example);
    let job = world.job("j");
    assert_eq!((&job["error"], job["next"].is_string()), (&Value::Null, true));
}
