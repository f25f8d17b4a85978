//! The traces of runs and jobs, which have tasks of their own.

use crate::support::collector::Collector;
use crate::support::jobs::{EVERY_SECOND, RARELY};
use crate::support::*;
use crate::traces::{PARENT, TRACE, TRACEPARENT};
use crate::workflows::{last_run, world};

const STEPS: &str = "steps:
- {id: first, tool: s.get}
- {id: wait, dependsOn: [first], tool: bash, arguments: {command: 'touch waiting; until [ -e go ]; do sleep 0.02; done'}}";

fn traced(workflow: &str) -> (World, Collector) {
    let world = world(workflow);
    let collector = Collector::start();
    collector.attach(&world, "");
    (world, collector)
}

#[track_caller]
fn run_in_trace(world: &World, line: &str) -> Outcome {
    world.run_with(line, |command| command.env("TRACEPARENT", TRACEPARENT))
}

#[track_caller]
fn assert_joined(span: &Value) {
    assert_eq!([&span["traceId"], &span["parentSpanId"]], [TRACE, PARENT]);
}

#[test]
fn a_detached_run_is_in_its_commands_trace_and_a_resumed_one_in_the_next_commands() {
    let (world, collector) = traced(STEPS);
    world.ok("call s__echo");
    let id = run_in_trace(&world, "flow w.yaml --detach").ok();
    eventually(|| world.path("work/waiting").exists(), |exists| *exists);
    world.ok(&format!("runs cancel {id}"));

    let expected = [
        "invoke_workflow w (cancelled)",
        "  step first",
        "    execute_tool s__get",
        "      tools/call get",
        "  step wait (cancelled)",
        "    execute_tool bash (cancelled)",
    ];
    assert_eq!(collector.tree("invoke_workflow w"), expected.join("\n"));
    assert_joined(&collector.span("invoke_workflow w"));

    let collector = Collector::start();
    collector.attach(&world, "");
    world.ok("reload");
    world.write("work/go", "");
    world.ok(&format!("flow w.yaml --resume {id} --if-unknown repeat"));
    assert_eq!(collector.tree("invoke_workflow w"), "invoke_workflow w\n  step wait\n    execute_tool bash");
    let resumed = collector.span("invoke_workflow w");
    assert_eq!([&resumed["parentSpanId"], &resumed["attributes"]["clotho.run.id"]], ["", &id]);
}

#[test]
fn a_run_that_times_out_or_whose_daemon_stops_says_so() {
    let (world, collector) = traced("steps: [{id: slow, timeout: 1s, tool: s.sleep, arguments: {ms: 60000}}]");
    run_in_trace(&world, "flow w.yaml").ends(1, &["timed out"]);
    has(collector.tree("invoke_workflow w"), &["invoke_workflow w (failed)\n  step slow (timeout)"]);
    assert_joined(&collector.span("invoke_workflow w"));

    world.write("work/w.yaml", format!("name: stopped\n{STEPS}"));
    world.ok("flow w.yaml --detach");
    eventually(|| world.path("work/waiting").exists(), |exists| *exists);
    world.ok("stop");
    has(collector.tree("invoke_workflow stopped"), &["stopped (cancelled)", "  step wait (cancelled)"]);
}

#[test]
fn a_job_and_its_deliveries_are_one_trace_under_the_command_that_ran_it() {
    let (world, collector) = traced(STEPS);
    let deliveries = "delivery:
- {type: file, path: planted.md}
- {type: tool, tool: s__echo, arguments: {text: '{{ output }}'}}
- {type: tool, tool: s__crash}";
    world.write_job("report", RARELY, "pipe: echo planted-answer", &format!("allow: [s]\n{deliveries}"));
    world.ok("call s__get");
    run_in_trace(&world, "jobs run report").ends(1, &[]);

    let expected = [
        "job report (failed)",
        "  invoke_workflow report",
        "    step only",
        "      pipeline",
        "        step echo",
        "  deliver file",
        "    execute_tool write",
        "  deliver s__echo",
        "    execute_tool s__echo",
        "      tools/call echo",
        "  deliver s__crash (outcome_unknown)",
        "    execute_tool s__crash (outcome_unknown)",
        "      tools/call crash (outcome_unknown)",
    ];
    assert_eq!(collector.tree("job report"), expected.join("\n"));
    assert_joined(&collector.span("job report"));
    assert_eq!(collector.span("step only")["attributes"]["clotho.run.id"], last_run(&world)["id"]);
    lacks(json!(collector.spans()), &["planted"]);
}

#[test]
fn jobs_and_shared_servers_are_no_part_of_the_trace_that_started_the_daemon() {
    let (world, collector) = traced(STEPS);
    let info = world.run_with("call s__info", |command| command.env("TRACEPARENT", TRACEPARENT).env("BAGGAGE", "a=1"));
    lacks(info.ok(), &["TRACEPARENT", "BAGGAGE"]);

    world.write_job("tick", EVERY_SECOND, "tool: s.get", "allow: [s]");
    let is_job = |span: &Value| span["name"] == "job tick";
    let firings = || collector.spans().into_iter().filter(is_job).collect::<Vec<_>>();
    let firings = eventually(firings, |firings| firings.len() >= 2);
    assert_eq!([&firings[0]["parentSpanId"], &firings[1]["parentSpanId"]], ["", ""]);
    assert_ne!(firings[0]["traceId"], firings[1]["traceId"]);
    lacks(&world.journal("tools/call")[1], &[TRACE, "a=1"]);
}
