//! Workflows whose steps need no model: order, failures, loops, includes and resuming.

use rustix::process::Signal;

use crate::support::terminal::Terminal;
use crate::support::*;

pub(crate) const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

/// A world with the server `s`, the broken server `down`, and `w.yaml` with this after its name.
pub(crate) fn world(rest: &str) -> World {
    let down = json!({"command": "sh", "args": ["-c", "echo planted-words >&2; exit 1"]});
    let servers = json!({"s": fixture(json!({})), "down": down});
    let world = World::with_config(json!({"mcpServers": servers, "permissions": {"mode": "autonomous"}}));
    world.write("work/w.yaml", format!("name: w\n{rest}"));
    world
}

pub(crate) fn last_run(world: &World) -> Value {
    world.json(&format!("runs --json {}", world.json("runs --json")[0]["id"].as_str().unwrap()))
}

/// Each step of the latest run as `id=status`, in order of id.
pub(crate) fn states(world: &World) -> String {
    let run = last_run(world);
    let state = |step: &Value| format!("{}={}", step["id"], step["status"]).replace('"', "");
    let mut states: Vec<_> = run["steps"].as_array().unwrap().iter().map(state).collect();
    states.sort();
    states.join(" ")
}

fn resume(world: &World, flags: &str) -> Outcome {
    world.run(&format!("flow --resume {} {flags}", last_run(world)["id"].as_str().unwrap()))
}

#[test]
fn the_example_without_a_model_runs_and_so_does_its_error_handler() {
    let world = World::new();
    let line = format!("flow {EXAMPLES}/workflows/inventory.yaml --mcp-config {EXAMPLES}/quickstart.json");
    assert_eq!(world.ok(&format!("{line} --allow files")), "This folder has no Markdown files.");

    world.write("work/a.md", "one\ntwo\n");
    world.write("work/b.md", "one\n");
    let run = world.run(&format!("{line} --allow files --verbose"));
    assert_eq!(run.ok(), "a.md: 2 lines\nb.md: 1 lines");
    has(run.stderr, &["MCP loaded 2 tool(s) from server(s) [files]", "✓ measure[1].line"]);
    assert_eq!(world.ok(&line), "The folder could not be listed.");
    has(last_run(&world), &["needs permission"]);
}

#[test]
fn templates_fill_values_and_never_change_the_shape() {
    let world = world(
        r#"steps:
- {id: run-tests, tool: s.echo, arguments: {n: 41, list: [a], text: '", "x": {{ "{{" }} steps.y }}'}}
- id: use
  dependsOn: [run-tests]
  condition: steps.run-tests.status == 'completed' && steps.run-tests.result.list.contains('a')
  tool: s__echo
  arguments: {n: "{{ steps.run-tests.result.n + 1 }}", said: ["<{{steps.run-tests.result.text}}>"], on: no}
- {id: save, dependsOn: [use], tool: write, arguments: {path: out, content: "{{ steps.use.result }}"}}"#,
    );
    world.ok("flow w.yaml");
    assert_eq!(world.read_json("work/out"), json!({"n": 42, "said": [r#"<", "x": {{ steps.y }}>"#], "on": "no"}));
}

#[test]
fn an_unreachable_server_takes_the_error_step_and_its_error_stays_out_of_the_answer() {
    let text = |tool: &str| {
        format!(
            r#"steps:
- {{id: fetch, tool: {tool}, onError: note}}
- {{id: use, pipe: echo 'used', dependsOn: [fetch]}}
- {{id: note, tool: write, arguments: {{path: failed.txt, content: "{{{{ steps.fetch.error }}}}"}}}}
- {{id: join, pipe: echo 'bye', dependsOn: [use, note], condition: 'true'}}"#
        )
    };
    let failing = world(&text("down__x"));
    let run = failing.run("flow w.yaml");
    assert_eq!(run.ok(), "bye");
    lacks(run.stderr, &["planted-words"]);
    has(failing.read("work/failed.txt"), &["planted-words"]);
    has(last_run(&failing), &["planted-words"]);
    assert_eq!(states(&failing), "fetch=failed join=completed note=completed use=skipped");

    let working = world(&text("s__echo"));
    working.ok("flow w.yaml");
    assert_eq!(states(&working), "fetch=completed join=completed note=skipped use=completed");
}

#[test]
fn each_failure_strategy_decides_the_state_of_the_other_steps() {
    for (strategy, expected) in [
        ("cascade", "a=failed b=cancelled c=cancelled other=completed"),
        ("skip-dependents", "a=failed b=skipped c=skipped other=completed"),
        ("abort", "a=failed b=cancelled c=cancelled other=cancelled"),
    ] {
        let world = world(&format!(
            "options: {{onStepFailure: {strategy}, maxConcurrency: 1}}\nsteps:\n- {{id: a, tool: down.x}}\n\
             - {{id: b, pipe: echo, dependsOn: [a]}}\n- {{id: c, pipe: echo, dependsOn: [b]}}\n- {{id: other, pipe: echo}}"
        ));
        world.run("flow w.yaml").ends(1, &["the step a failed", "planted-words", "--resume"]);
        assert_eq!(states(&world), expected);
    }
}

#[test]
fn branches_and_items_run_side_by_side() {
    let meet =
        |own: &str| format!("touch {own}; until [ -e a -a -e b -a -e 0 -a -e 1 ]; do sleep 0.01; done; echo -n {own}");
    let step = |id: &str, own: &str, more: &str| {
        format!("- {{id: {id}, tool: bash, arguments: {{command: '{}'}}{more}}}\n", meet(own))
    };
    let each = step("each", "{{ index }}", ", loop: {forEach: [x, y]}");
    let world = world(&format!("steps:\n{}{}{each}", step("a", "a", ""), step("b", "b", "")));
    assert_eq!(world.ok("flow w.yaml"), "a\n\nb\n\n0\n\n---\n\n1");
}

#[test]
fn a_failure_is_retried_and_a_call_whose_outcome_is_unknown_is_not() {
    let world = world(
        "steps:\n- {id: flaky, tool: bash, retries: 2, arguments: {command: 'echo >> tries; [ $(wc -l < tries) = 2 ]'}}\n\
         - {id: slow, tool: s.sleep, arguments: {ms: 60000}, timeout: 1s, retries: 3, onError: lost}\n\
         - {id: lost, tool: s.crash, retries: 3}",
    );
    world.run("flow w.yaml --verbose").ends(1, &["slow: it timed out after 1s", "lost: outcome unknown"]);
    assert_eq!((world.read("work/tries").len(), world.journal("tools/call").len()), (2, 2));
    resume(&world, "").ends(1, &["the outcome of lost, slow is unknown", "--if-unknown"]);
    assert_eq!(world.journal("tools/call").len(), 2);
}

#[test]
fn loops_repeat_until_their_condition_and_fail_at_their_cap() {
    let text = |most: u32| {
        format!(
            "steps:\n- id: poll\n  tool: s.echo\n  arguments: {{n: '{{{{ iteration }}}}'}}\n  \
             loop: {{maxIterations: {most}, until: result.n == 2, outputMode: cumulative}}"
        )
    };
    assert_eq!(world(&text(5)).ok("flow w.yaml"), "{\"n\":0}\n\n---\n\n{\"n\":1}\n\n---\n\n{\"n\":2}");
    let capped = world(&text(2));
    capped.run("flow w.yaml").ends(1, &["maxIterations"]);
    resume(&capped, "").ends(1, &["maxIterations"]);
    assert_eq!(capped.journal("tools/call").len(), 4);
}

#[test]
fn includes_are_relative_to_their_file_and_bounded() {
    let world = world(
        "includes: {sub: lib/sub.yaml}\nsteps:\n- {id: first, pipe: echo 7}\n- {id: outer, include: sub, dependsOn: [first]}",
    );
    world.write("work/lib/sub.yaml", "name: sub\nsteps: [{id: inner, include: leaf.json}]");
    world.write("work/lib/leaf.json", json!({"name": "leaf", "steps": [{"id": "add", "pipe": "jq '. + 1'"}]}));
    assert_eq!(world.ok("flow w.yaml"), "8");
    has(states(&world), &["outer.inner.add=completed"]);
    world.write("work/lib/leaf.json", json!({"name": "leaf", "steps": [{"id": "again", "include": "leaf.json"}]}));
    world.run("flow w.yaml").ends(2, &["leaf.json:1:", "limit of 5"]);
}

#[test]
fn a_run_resumes_after_a_killed_daemon_and_repeats_nothing_without_asking() {
    let world = world(
        "steps:\n- {id: a, tool: bash, arguments: {command: echo -n a | tee -a log}}\n\
         - {id: b, dependsOn: [a], tool: bash, arguments: {command: 'echo -n b >> log; [ -e go ] || sleep 600'}}\n\
         - {id: c, dependsOn: [a, b], tool: s.echo, arguments: {from: '{{ steps.a.content }}'}}",
    );
    let interrupt = |line: &str, log: &str| {
        let running = world.spawn(line);
        eventually(|| world.read("work/log"), |seen| seen == log);
        resume(&world, "").ends(1, &["still running"]);
        signal(&world.daemon_pid(), Signal::KILL);
        running.finish().ends(1, &["outcome is unknown"]);
    };
    interrupt("flow w.yaml", "ab");
    assert_eq!(states(&world), "a=completed b=interrupted");
    let id = last_run(&world)["id"].as_str().unwrap().to_owned();
    interrupt(&format!("flow w.yaml --resume {id} --if-unknown repeat"), "abb");

    let mut terminal = Terminal::start(&world, &format!("flow --resume {id}"));
    terminal.answer("[n] stop:", "s");
    terminal.await_text(r#"{"from":"a"}"#);
    assert_eq!((world.read("work/log"), last_run(&world)["status"].clone()), ("abb".into(), json!("completed")));
}

#[test]
fn a_failed_run_resumes_from_its_failure_also_inside_a_loop() {
    let world = world(
        "steps:\n- {id: each, loop: {forEach: [a, b]}, tool: bash, arguments: {command: 'cat {{ item }} >> log'}}",
    );
    world.write("work/a", "1");
    world.run("flow w.yaml").ends(1, &["each[1]", "No such file"]);
    world.write("work/b", "2");
    resume(&world, "").ok();
    assert_eq!(world.read("work/log"), "12");
}

#[test]
fn a_program_embeds_the_gateway_with_no_daemon() {
    let world = World::new();
    world.script("clotho", &format!("exec {} \"$@\"", executable()));
    let mut servers = json!({"s": fixture(json!({"HABITS": "greets"})), "hung": {"command": "sleep", "args": ["600"]}});
    servers["files"] = json!({"command": "clotho", "args": ["mcp", "files"]});
    world.write("work/c.json", json!({"mcpServers": servers}));
    let mut command =
        std::process::Command::new(std::path::Path::new(env!("CARGO_BIN_EXE_clotho")).with_file_name("examples/embed"));
    command
        .args(["c.json", &format!("{EXAMPLES}/workflows/embedded.yaml")])
        .env_clear()
        .envs(&world.env)
        .current_dir(world.path("work"));
    let expected =
        [r#"["files", "s"]"#, "without hung", "no answer within 5s", "{\"lines\":2}\n{\"lines\":1}", "[s] hello"];
    Running::of(&mut command).finish().ends(0, &expected);
    assert_eq!(world.journal("initialize")[0]["params"]["clientInfo"]["name"], "embed-example");
    assert_eq!((world.journal("input closed").len(), world.path("home").exists()), (1, false));
}
