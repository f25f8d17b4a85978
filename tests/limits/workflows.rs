//! Workflows. `interop/slow/gateway_limits.rs` has the runs with thousands of steps.

use super::InputOfSize;
use crate::support::model::Model;
use crate::support::*;
use crate::workflows::world;

pub(crate) fn workflow(steps: impl IntoIterator<Item = Value>) -> String {
    json!({"name": "w", "steps": Value::from_iter(steps)}).to_string()
}

/// Limit: A workflow
#[test]
fn a_workflow_is_accepted_at_each_limit_and_not_past_it() {
    let world = World::new().capped();
    let _model = Model::start(&world, "openai", []);
    let echo = |number: usize| json!({"id": format!("s{number}"), "pipe": "echo 1"});
    let of_size = |bytes: usize| {
        let text = workflow([echo(0)]) + "\n#";
        "x".repeat(bytes).replacen(&"x".repeat(text.len()), &text, 1)
    };
    let in_loop = |count| {
        workflow([json!({"id": "a", "loop": {"forEach": [1], "steps": Value::from_iter((0..count).map(echo))}})])
    };
    let instructing = |length: usize| workflow([json!({"id": "a", "instructions": "é".repeat(length)})]);
    let including = |depth: usize| match depth {
        0 => workflow([echo(0)]),
        _ => workflow([json!({"id": "a", "include": format!("{}.yaml", depth - 1)})]),
    };
    let naming = |count: usize| {
        let files: Value = (0..count).map(|number| format!("{number}.txt")).collect();
        workflow([json!({"id": "a", "instructions": "Read.", "contextFiles": files})])
    };
    for depth in 0..=5 {
        world.write(&format!("work/{depth}.yaml"), including(depth));
    }
    for number in 0..=1000 {
        world.write(&format!("work/{number}.txt"), "");
    }
    let cases: [(InputOfSize, usize, &str); 6] = [
        (&of_size, 1 << 20, "limit of 1 MiB"),
        (&|count| workflow((0..count).map(echo)), 100, "limit of 100"),
        (&in_loop, 100, "limit of 100"),
        (&instructing, 2000, "limit of 2000 characters"),
        (&including, 5, "limit of 5"),
        (&naming, 1000, "limit of 1000 files"),
    ];

    for (text, limit, message) in cases {
        world.write("work/w.yaml", text(limit));
        world.ok("flow w.yaml");
        world.write("work/w.yaml", text(limit + 1));
        world.run("flow w.yaml").ends(2, &[message]);
    }
}

/// Limit: A run
#[test]
fn a_loop_runs_64_items_at_once_however_many_it_asks_for() {
    // The cap counts the whole stack of each thread that records an item.
    let world = world("").capped_at(1024);
    let repetition = json!({"forEach": vec![0; 65], "maxConcurrency": 65});
    let arguments = json!({"after_file": world.path("go")});
    world.write(
        "work/w.yaml",
        workflow([json!({"id": "a", "tool": "s.echo", "arguments": arguments, "loop": repetition})]),
    );

    let run = world.spawn("flow w.yaml");
    world.await_journal("tools/call", 64);
    sleep_seconds(0.5);
    assert_eq!(world.journal("tools/call").len(), 64);

    world.write("go", "");
    run.finish().ok();
    assert_eq!(world.journal("tools/call").len(), 65);
}
