//! What bounds pipelines and workflows in time and memory, and that no call with an unknown outcome is repeated.

use crate::support::mcp::{Era, McpClient};
use crate::support::model::{Model, Step, call};
use crate::support::remote::{Remote, Script};
use crate::support::*;
use crate::workflows::{last_run, states, world};

/// A workflow whose step `use` evaluates an expression, with 3,000 numbers in `steps.list.result`.
fn world_with_expression(expression: &str, timeout: &str) -> World {
    let expression = json!(format!("{{{{ {} }}}}", expression.replace("LIST", "steps.list.result")));
    world(&format!(
        "steps:\n- {{id: list, pipe: \"jq '[range(3000)]'\"}}\n\
         - {{id: use, dependsOn: [list], timeout: {timeout}, tool: s.echo, arguments: {{value: {expression}}}}}"
    ))
}

#[test]
fn each_waits_for_the_items_in_flight_and_starts_no_more_after_an_error() {
    let world = world("");
    let fails = json!({"command": "until [ $(ls *.started | wc -l) = 7 ]; do sleep 0.01; done; false"});
    let slow = |index| json!({"command": format!("touch {index}.started; sleep 2; echo -n x >> ended")});
    let items: Value = [fails].into_iter().chain((1..20).map(slow)).collect();

    world.pipe(&format!("echo {items} |> each bash"), "pipe -").ends(1, &["item 0: bash failed"]);
    assert_eq!(world.read("work/ended"), "xxxxxxx");
    assert!(!world.path("work/8.started").exists());
}

#[test]
fn a_pipeline_is_not_retried_if_the_outcome_of_any_item_is_unknown() {
    let world = world("");
    let server = merged(fixture(json!({})), json!({"call_timeout": 1}));
    world.configure(json!({"mcpServers": {"s": server}, "permissions": {"mode": "autonomous"}}));
    // The first item fails with a known outcome. The second item's reply is unreadable, so it times out.
    let failure = json!({"result": r#"{"isError":true,"content":[]}"#});
    let script = format!("echo {} |> each s.raw", json!([failure, {"result": "not JSON"}]));
    world.write("work/w.yaml", json!({"name": "w", "steps": [{"id": "a", "retries": 2, "pipe": script}]}));
    world.run("flow w.yaml").ends(1, &["item 0: s.raw failed", "another item's call is unknown"]);
    let step = &last_run(&world)["steps"][0];
    assert_eq!(json!([step["attempts"], step["outcome_unknown"]]), json!([1, true]));
}

#[test]
fn a_loop_is_not_retried_if_the_outcome_of_any_item_or_parallel_step_is_unknown() {
    let world = world(
        "steps:\n- id: each\n  retries: 2\n  loop:\n    forEach: [0, 1]\n    steps:\n    \
         - {id: fails, pipe: json}\n    - {id: lost, condition: item == 1, tool: s.crash}",
    );
    world.run("flow w.yaml").ends(1, &["the step each[0].fails failed"]);
    assert_eq!(world.journal("tools/call").len(), 1);
    has(states(&world), &["each[1].lost=failed"]);
}

#[test]
fn an_agent_or_a_judge_is_not_retried_after_a_call_whose_outcome_is_unknown() {
    let agents = "agents:\n  a: {description: d, tools: [s], \
                  resultSchema: {type: object, required: [done], properties: {done: {type: boolean}}}}";
    for step in ["agent: a", "pipe: echo, loop: {maxIterations: 1, untilAgent: a}"] {
        let world = world(&format!("{agents}\nsteps: [{{id: only, retries: 2, {step}}}]"));
        let model = Model::start(&world, "openai", [call("s__crash", json!({})), Step::Say("Lost.")]);
        world.run("flow w.yaml").ends(1, &["the step only failed"]);

        let record = &last_run(&world)["steps"][0];
        assert_eq!(json!([record["attempts"], record["outcome_unknown"]]), json!([1, true]), "{step}");
        assert_eq!(world.journal("tools/call").len(), 1);
        has(model.last_message(1), &["outcome unknown"]);
    }
}

#[test]
fn steps_that_never_wait_stop_at_the_time_limit() {
    // Each of these steps is done before a timer is looked at, and together they take many times the limit.
    let quick_steps = format!("echo {}{}", json!({"a": vec![1; 200_000]}), r#" |> echo {"a": $a}"#.repeat(900));
    World::new().pipe(&quick_steps, "pipe - --timeout 50ms").ends(1, &["time limit of 50ms"]);

    // Without a limit, this takes minutes.
    let script =
        format!("echo {}{}", json!(vec![[1]; 10_000]), " |> each each echo [$] |> each each jq '.0'".repeat(450));
    let world = world(&format!("steps: [{{id: a, timeout: 1s, pipe: \"{script}\"}}]"));
    world.pipe(&script, "pipe - --timeout 1").ends(1, &["time limit of 1s"]);
    world.run("flow w.yaml").ends(1, &["a: it timed out after 1s"]);
}

#[test]
fn a_loop_that_timed_out_starts_no_more_items() {
    let world = world(
        "steps:\n- {id: list, pipe: \"jq '[range(1000)]'\"}\n- {id: each, dependsOn: [list], timeout: 2s, \
         tool: s.sleep, arguments: {ms: 60000}, loop: {forEach: steps.list.result, maxConcurrency: 1}}",
    );
    world.run("flow w.yaml").ends(1, &["each: it timed out after 2s"]);
    assert_eq!(states(&world), "each=failed each[0]=cancelled list=completed");
}

#[test]
fn a_pipelines_error_names_a_command_that_its_reader_can_run() {
    let remote = Remote::guarded(Script::default());
    let world = remote.world(json!({}));
    world.await_state("r", "needs_auth");
    let mut client = McpClient::start(&world, "--expose pipeline", Era::Initialize);
    let reply = client.request("tools/call", json!({"name": "toolflow", "arguments": {"flow": "r.whoami"}}));
    has(reply, &["run: clotho mcp auth r"]);
}

/// Limit: A CEL expression
#[test]
fn an_expression_that_runs_too_long_fails_and_names_the_limit() {
    let world = world_with_expression("LIST.all(a, LIST.all(b, LIST.all(c, c >= 0))) || true", "1h").capped();
    world.spawn("flow w.yaml").finish_within(120).ends(1, &["time limit of 10 s"]);
}

#[test]
fn a_number_that_json_lacks_is_an_error_and_not_null() {
    world_with_expression("[1.0 / 0.0]", "1h").run("flow w.yaml").ends(1, &["a number that JSON lacks"]);
}

#[cfg(target_os = "linux")]
mod resources {
    use super::*;
    use crate::memory::peak_memory;

    fn start_daemon(world: &World) -> Value {
        world.ok("call s.echo");
        world.daemon_pid()
    }

    /// The CPU time that a process has used, in hundredths of a second.
    fn cpu_time(pid: &Value) -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        let (_, fields) = stat.rsplit_once(") ").unwrap();
        fields.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }

    #[test]
    fn an_expression_that_builds_too_much_fails_and_names_the_limit() {
        let grow = |seed: &str, step: &str| format!("[{seed}]{}", format!(".map(a, {step})").repeat(3));
        for expression in [
            "LIST.map(a, LIST.map(b, LIST))".to_owned(),
            "LIST.exists(a, size(LIST.map(b, {'list': LIST})) == 0) || true".to_owned(),
            grow(&format!("'{}'", "x".repeat(1000)), &["a"; 60].join("+")),
            grow("LIST", &format!("[{}]", ["a"; 100].join(","))),
        ] {
            let world = world_with_expression(&expression, "1h");
            let daemon = start_daemon(&world);
            let before = peak_memory(&daemon);
            world.run("flow w.yaml").ends(1, &["memory limit of 64 MiB"]);

            let growth = peak_memory(&daemon) - before;
            assert!(growth < 150, "{expression} took {growth} MiB");
        }
    }

    #[test]
    fn an_expression_stops_with_its_step() {
        let world = world_with_expression("LIST.map(a, LIST.filter(b, LIST.exists(c, c < 0)))", "1s");
        world.run("flow w.yaml").ends(1, &["use: it timed out after 1s"]);

        let daemon = world.daemon_pid();
        let before = cpu_time(&daemon);
        sleep_seconds(3.0);
        let used = cpu_time(&daemon) - before;
        assert!(used < 15, "the daemon used {used} ticks after the run");
    }

    #[test]
    fn a_large_run_is_held_and_stored_once() {
        const DATA_MIB: u64 = 67;
        let world = world(&format!(
            "steps:\n- {{id: each, tool: s.big, arguments: {{bytes: '{{{{ item + 0 }}}}'}}, loop: {{forEach: {}}}}}",
            json!(vec![100_000; 700]).to_string().replace(']', ",LAST]")
        ));
        let template = world.read("work/w.yaml");
        let daemon = start_daemon(&world);
        let before = peak_memory(&daemon);

        // The last item fails, so nothing needs the loop's whole output.
        world.write("work/w.yaml", template.replace("LAST", "null"));
        world.spawn("flow w.yaml").finish_within(300).ends(1, &["each[700]"]);
        let growth = peak_memory(&daemon) - before;
        assert!(growth < DATA_MIB * 2, "{DATA_MIB} MiB of results took {growth} MiB");

        world.write("work/w.yaml", template.replace("LAST", "1"));
        let id = world.json("runs --json")[0]["id"].as_str().unwrap().to_owned();
        let answer = world.spawn(&format!("flow --resume {id}")).finish_within(300).ok();
        assert_eq!(answer.matches('x').count(), 70_000_001);

        let stored = world.path(&format!("home/runs/{id}.jsonl")).metadata().unwrap().len() >> 20;
        assert!(stored <= DATA_MIB + 1, "{DATA_MIB} MiB of results are stored in {stored} MiB");
        world.spawn(&format!("runs {id}")).finish_within(300).ends(0, &["each[700]", "completed"]);

        let growth = peak_memory(&daemon) - before;
        assert!(growth < DATA_MIB * 5, "an answer of {DATA_MIB} MiB took {growth} MiB");
    }

    #[test]
    fn the_items_of_a_loop_share_the_result_that_their_template_reads() {
        let world = world(
            "steps:\n- {id: list, pipe: \"jq '{owner: 7, items: [range(200)], rest: [range(200000)]}'\"}\n\
             - {id: each, dependsOn: [list], pipe: echo $owner, arguments: {owner: '{{ steps.list.result.owner }}'}, \
             loop: {forEach: steps.list.result.items, outputMode: last}}",
        );
        let daemon = start_daemon(&world);
        let before = peak_memory(&daemon);
        assert_eq!(world.spawn("flow w.yaml").finish_within(120).ok(), "7");

        let growth = peak_memory(&daemon) - before;
        assert!(growth < 120, "200 items that read one field of 1 MB took {growth} MiB");
    }
}

#[test]
fn loops_that_are_nested_up_to_the_limit_of_yaml_and_past_it_get_an_error() {
    let world = World::new();
    for (depth, cause) in [(20, "a loop cannot be inside a loop"), (40, "too complex")] {
        let innermost = json!({"id": "last", "pipe": "echo 1"});
        let nest = |step, level| json!({"id": format!("l{level}"), "loop": {"forEach": [1], "steps": [step]}});
        world.write("work/deep.yaml", json!({"name": "deep", "steps": [(0..depth).fold(innermost, nest)]}));
        world.run("flow deep.yaml --check").ends(2, &[cause]);
    }
}
