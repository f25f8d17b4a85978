//! What a job may do, and how its output is delivered.

use rustix::process::Signal;

use crate::support::jobs::RARELY;
use crate::support::model::{Model, Step, call};
use crate::support::*;

const HELLO: &str = "pipe: echo hello";

fn with_fixture(permissions: Value) -> World {
    World::with_config(json!({"mcpServers": {"s": fixture(json!({}))}, "permissions": permissions}))
}

fn statuses(last: &Value) -> Vec<&Value> {
    last["deliveries"].as_array().unwrap().iter().map(|delivery| &delivery["status"]).collect()
}

#[test]
fn a_job_has_the_rights_in_its_allow_and_none_of_its_users() {
    let overrides = json!({"bash": "allow", "bash(touch denied*)": "deny", "bash(touch asked*)": "ask"});
    let world = with_fixture(json!({"mode": "autonomous", "tool_overrides": overrides}));
    let run = |step: &str, allow: &str| {
        world.write_job("j", RARELY, step, &format!("allow: [{allow}]"));
        world.run("jobs run j --yolo --allow bash")
    };
    let touch = |name: &str| format!("tool: bash, arguments: {{command: touch {name}}}");

    run(&touch("a"), "")
        .ends(1, &["the job's `allow` does not cover it", r#"add "bash(touch a)" to `allow` in"#, "j.yaml"]);
    run(&touch("b"), "'bash(touch a)'").ends(1, &["does not cover it"]);
    run("tool: read, arguments: {path: j-steps.yaml}", "s").ends(1, &["does not cover it"]);
    run("pipe: s.echo", "read").ends(1, &[r#"add "s__echo""#]);
    assert_eq!(world.json("calls --json --tool s__echo")[0]["rule"], "not in the job's allow");
    run(&touch("denied"), "bash").ends(1, &["the override `bash(touch denied*)`"]);

    run(&touch("a"), "'bash(touch a)'").ok();
    run(&touch("asked"), "bash").ok();
    let made = ["a", "b", "denied", "asked"].map(|name| world.path("work").join(name).exists());
    assert_eq!(made, [true, false, false, true]);
}

#[test]
fn a_prompts_model_is_offered_only_what_is_allowed_and_its_last_message_is_delivered() {
    let world = with_fixture(json!({"mode": "autonomous"}));
    let narrating = crate::support::model_events::events("openai", "Let me look.", &[("s__echo", json!({"a": 1}))]);
    let steps = [Step::Events(narrating), call("bash", json!({"command": "touch x"})), Step::Say("All is well.")];
    let model = Model::start(&world, "openai", steps);
    let prompt = format!("@team Report on {{{{ inputs.repo }}}}. {}", "Be brief. ".repeat(300));
    let delivery = "delivery: [{type: tool, tool: s__set, arguments: {value: '{{ inputs.repo }}: {{ output }}'}}]";
    let job =
        format!("{RARELY}\nprompt: '{prompt}'\ninputs: {{repo: web}}\nallow: [s__echo, 'bash(ls *)']\n{delivery}");
    world.write("home/jobs/brief.yaml", job);

    let outcome = world.run("jobs run brief");
    assert_eq!(outcome.ok(), "All is well.");
    has(&outcome.stderr, &["Delivered to s__set.", r#"add ["bash(touch x)"]"#]);
    assert_eq!(model.tools(0).into_iter().map(|(name, _)| name).collect::<Vec<_>>(), ["bash", "s__echo"]);
    has(model.last_message(0), &["@team Report on web."]);
    has(model.last_message(2), &["does not cover it"]);
    assert_eq!(world.ok("call s.get"), r#""web: All is well.""#);

    world.ok("jobs run brief");
    let usage = world.json("usage --json");
    assert_eq!(usage["jobs"], json!([{"name": "brief", "runs": 2, "usage": usage["total"]}]));
    has(world.ok("usage"), &["JOB", "brief"]);
}

#[test]
fn no_pipeline_sub_agent_or_background_command_gives_a_model_more_rights() {
    let world = with_fixture(json!({"mode": "autonomous"}));
    let calls = [
        ("toolflow", json!({"flow": "echo x |> write 'a'"}), "write"),
        ("toolflow", json!({"flow": "bash command='touch b'"}), "does not cover it"),
        ("run_code", json!({"code": "await tools.bash({command: 'touch f'})"}), "does not cover it"),
        ("bash", json!({"command": "touch c", "run_in_background": true}), "does not cover it"),
        ("bash", json!({"command": "sleep 60", "run_in_background": true}), "only a model in a chat"),
        ("bash", json!({"command": "sleep 0 & touch d"}), "does not cover it"),
        ("agent", json!({"description": "d", "prompt": "touch e"}), "no tool `agent`"),
    ];
    let steps = calls.iter().map(|(tool, arguments, _)| call(tool, arguments.clone()));
    let model = Model::start(&world, "openai", steps.chain([Step::Say("Done.")]));
    world.write(
        "home/jobs/j.yaml",
        format!("{RARELY}\nprompt: p\nfolder: @/work\nallow: [toolflow, run_code, 'bash(sleep *)']"),
    );

    assert_eq!(world.ok("jobs run j"), "Done.");
    for (index, (.., refusal)) in calls.iter().enumerate() {
        has(model.last_message(index + 1), &["Error", refusal]);
    }
    assert_eq!(world.path("work").read_dir().unwrap().count(), 0);
}

#[test]
fn a_models_output_stays_text_and_the_model_is_told_the_jobs_date() {
    const OUTPUT: &str = "\u{1b}]0;title\u{7}$(touch x) {{ run.id }} \", \"b\": \"";
    // At any time, it is not UTC's date in one of these.
    for zone in ["<+14>-14", "<-12>12"] {
        let world = with_fixture(json!({})).setting("TZ", zone);
        let model = Model::start(&world, "openai", [Step::Say(OUTPUT)]);
        let deliveries = "[{type: file, path: a.md}, {type: tool, tool: s__echo, arguments: {a: '<{{ output }}>'}}]";
        let trigger = "trigger: {expression: '0 0 29 2 *'}";
        world.write("home/jobs/j.yaml", format!("{trigger}\nprompt: p\ndelivery: {deliveries}"));

        for command in ["jobs run j", "jobs show j"] {
            let shown = world.ok(command);
            has(&shown, &["$(touch x) {{ run.id }}"]);
            lacks(&shown, &["\u{1b}", "\u{7}"]);
        }
        assert_eq!(world.read("user/a.md"), format!("{OUTPUT}\n"));
        assert_eq!(world.journal("tools/call")[0]["params"]["arguments"], json!({"a": format!("<{OUTPUT}>")}));
        let began = world.job("j")["last"]["at"].clone();
        has(model.body(0), &[&format!("Today is {}.", &began.as_str().unwrap()[..10])]);
    }
}

#[test]
fn an_empty_answer_fails_the_job_and_leaves_the_last_report() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [Step::Say("All is well."), Step::Say(" ")]);
    world.write("home/jobs/j.yaml", format!("{RARELY}\nprompt: p\ndelivery: [{{type: file, path: a.md}}]"));

    world.ok("jobs run j");
    world.run("jobs run j").ends(1, &["answer was empty"]);
    assert_eq!(world.job("j")["last"]["status"], "failed");
    assert_eq!(world.read("user/a.md"), "All is well.\n");
}

#[test]
fn a_prompt_is_not_sent_while_a_server_that_it_is_allowed_is_down() {
    let world = World::with_servers(json!({"down": {"command": "false"}}));
    let model = Model::start(&world, "openai", []);
    world.write("home/jobs/j.yaml", format!("{RARELY}\nprompt: p\nallow: [down]"));
    world.run("jobs run j").ends(1, &["j.yaml:3:9", "down is unavailable"]);
    assert_eq!(model.requests().len(), 0);
}

#[test]
fn a_projects_servers_need_trust() {
    let world = World::new();
    world.write("work/.mcp.json", json!({"mcpServers": {"s": fixture(json!({}))}}));
    world.write_job("j", RARELY, "tool: s__echo", "allow: [s]");
    has(&world.job("j")["warnings"], &["clotho trust"]);
    world.run("jobs run j").ends(1, &["clotho trust"]);
    assert_eq!(world.read("journal"), "");

    world.ok("trust");
    assert_eq!(world.ok("jobs run j"), "{}");
}

#[test]
fn a_job_cannot_write_jobs_or_settings() {
    let world = World::with_config(json!({}));
    world.write("work/dotfiles/linked.yaml", "{");
    world.write_job("j", RARELY, HELLO, "");
    std::os::unix::fs::symlink(world.path("work/dotfiles/linked.yaml"), world.path("home/jobs/linked.yaml")).unwrap();

    for path in ["../home/jobs/new.yaml", "../home/config.json", "dotfiles/linked.yaml"] {
        let before = world.read(&format!("work/{path}"));
        world.write_job(
            "j",
            RARELY,
            &format!("tool: write, arguments: {{path: {path}, content: x}}"),
            "allow: [write]",
        );
        world.run("jobs run j").ends(1, &["a job cannot change"]);
        world.write_job("j", RARELY, HELLO, &format!("delivery: [{{type: file, path: '@/work/{path}'}}]"));
        world.run("jobs run j").ends(1, &["a job cannot change"]);
        assert_eq!(world.read(&format!("work/{path}")), before);
    }
    world.run("call --sandbox write path=dotfiles/linked.yaml content=x").ends(1, &["change your jobs"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_with_a_sandbox_cannot_write_outside_its_folder() {
    let world = World::new();
    let step = "tool: bash, arguments: {command: 'touch inside ../user/outside'}";
    world.write_job("j", RARELY, step, "allow: [bash]\nsandbox: true");
    let outcome = world.run("jobs run j");
    assert!(!world.path("user/outside").exists());
    assert!(world.path("work/inside").exists() || outcome.stderr.contains("sandbox"), "{outcome:#?}");
}

#[test]
fn a_delivery_that_fails_does_not_stop_the_others_or_lose_the_output() {
    let world = with_fixture(json!({"mode": "readonly", "tool_overrides": {"s__set": "deny"}}));
    let deliveries = "delivery:
  - {type: tool, tool: s__set}
  - {type: file, path: 'reports/{{ output }}.md'}
  - {type: file, path: 'reports/{{ run.date }}-{{ run.id }}.md'}
  - {type: tool, tool: s__echo, arguments: {text: '{{ output }}'}}
  - {type: tool, tool: s__crash}";
    world.write_job("j", RARELY, "pipe: echo '../up'", deliveries);

    world.run("jobs run j").ends(1, &["the override `s__set`", "not a plain name", "s__crash may have arrived"]);
    let last = world.job("j")["last"].clone();
    assert_eq!(statuses(&last), ["failed", "failed", "delivered", "delivered", "unknown"]);
    let report = format!("work/reports/{}-{}.md", &last["at"].as_str().unwrap()[..10], last["run"].as_str().unwrap());
    assert_eq!((world.read(&report).as_str(), world.path("work/up.md").exists()), ("../up\n", false));
    assert_eq!(world.journal("tools/call")[0]["params"]["arguments"], json!({"text": "../up"}));
    assert_eq!(world.ok("jobs show j"), "../up");
    has(world.ok("calls --json --tool write"), &["job j delivery", last["run"].as_str().unwrap()]);
}

#[test]
fn a_crash_during_a_delivery_leaves_it_unknown_and_never_repeats_it() {
    let world = with_fixture(json!({}));
    let deliveries = "delivery: [{type: tool, tool: s__sleep, arguments: {ms: 60000}}, {type: file, path: late.txt}]";
    world.write_job("j", RARELY, HELLO, deliveries);
    let _running = world.spawn("jobs run j");
    world.await_journal("tools/call", 1);
    let pid = world.daemon_pid();
    signal(&pid, Signal::KILL);
    await_gone(pid);

    let details = world.json("jobs show j --json");
    assert_eq!((&details["last"]["status"], &details["output"]), (&json!("interrupted"), &json!("hello")));
    assert_eq!(statuses(&details["last"]), ["unknown", "not_sent"]);
    world.run("doctor").ends(1, &["s__sleep may have arrived, and is not repeated", "nothing was sent to late.txt"]);
    assert_eq!(world.journal("tools/call").len(), 1);
}

#[test]
fn an_unknown_delivery_is_still_shown_after_the_run_that_follows_a_restart() {
    let world = World::new();
    world.write("home/job-state/nightly.json", include_str!("samples/version-2/job-state/nightly.json"));
    world.write_job("nightly", "trigger: {expression: '0 0 1 1 *', timezone: UTC}", HELLO, "");
    world.await_job("nightly", "completed");
    has(&world.job("nightly")["warnings"], &["in the run before", "chat__post may have arrived"]);
}

#[test]
fn values_in_a_delivered_command_stay_text() {
    const VALUE: &str = r#"O'Brien "x"; touch a $(touch b) `touch c` *"#;
    let world = World::new();
    let command = r#"printf '%s\n' {{ inputs.who }} "<{{ inputs.who }}>" '<{{ inputs.who }}>' > out"#;
    let delivery = json!([{"type": "tool", "tool": "bash", "arguments": {"command": command}}]);
    world.write_job("j", RARELY, "pipe: echo 1", &format!("inputs: {}\ndelivery: {delivery}", json!({"who": VALUE})));

    world.ok("jobs run j");
    assert_eq!(world.read("work/out"), format!("{VALUE}\n<{VALUE}>\n<{VALUE}>\n"));
    assert!(["work/a", "work/b", "work/c"].iter().all(|file| !world.path(file).exists()));
}
