//! CEL in a workflow.

use crate::support::*;
use crate::workflows::world;

/// Limit: A CEL expression
#[test]
fn an_expression_has_a_limit_on_its_length_its_loops_and_what_it_builds() {
    let world = world("").capped();
    let run = |condition: &str| {
        let steps = json!([
            {"id": "text", "tool": "s.big", "arguments": {"bytes": 1 << 20}},
            {"id": "list", "pipe": "jq '[range(32)]'"},
            {"id": "use", "dependsOn": ["text", "list"], "condition": condition, "pipe": "echo held"},
        ]);
        world.write("work/w.yaml", json!({"name": "w", "steps": steps}));
        world.run("flow w.yaml")
    };
    // Neither a character of several bytes nor the way that a step's name is evaluated makes it longer.
    let of_length = |length: usize| format!("{:é<width$}'", "steps.list.status != '", width = length - 1);
    let with_loops = |count: usize| format!("[1]{}.all(a, true)", ".map(a, a)".repeat(count - 1));
    let builds_64_mib = "steps.list.result.all(a, size(steps.text.content + steps.text.content) > 0)";

    for (at_limit, past_limit, code, message) in [
        (of_length(2000), of_length(2001), 2, "limit of 2000 characters"),
        (with_loops(3), with_loops(4), 2, "limit of 3 uses"),
        (builds_64_mib.into(), format!("{builds_64_mib} && 'a' + '' != ''"), 1, "memory limit of 64 MiB"),
    ] {
        assert_eq!(run(&at_limit).ok(), "held");
        run(&past_limit).ends(code, &[message]);
    }
}
