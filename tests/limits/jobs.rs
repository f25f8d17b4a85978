//! A job's file.

use crate::support::jobs::RARELY;
use crate::support::*;

/// Limit: Jobs
#[test]
fn a_jobs_file_and_its_expression_have_a_limit() {
    let world = World::new().capped();
    let of_size = |bytes: usize| {
        world.write_job("j", RARELY, "pipe: echo hello", "");
        let text = world.read("home/jobs/j.yaml");
        world.write("home/jobs/j.yaml", format!("{text}{}", "#".repeat(bytes - text.len())));
        world.run("jobs run j")
    };
    assert_eq!(of_size(256 << 10).ok(), "hello");
    of_size((256 << 10) + 1).ends(2, &["limit of 256 KiB"]);

    let with_expression_of = |length: usize| {
        let trigger = format!("trigger: {{expression: '{:<width$}*'}}", "0 0 29 2", width = length - 1);
        world.write_job("k", &trigger, "pipe: echo hello", "");
        world.run("jobs run k")
    };
    assert_eq!(with_expression_of(500).ok(), "hello");
    with_expression_of(501).ends(2, &["limit of 500"]);
}
