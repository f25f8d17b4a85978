//! How much the dashboard is told of a run.

use crate::chat_browsing::write_lines;
use crate::support::dashboard::Page;
use crate::support::jobs::RARELY;
use crate::support::*;

/// Stores a completed run, with more members in its header, and the records of its steps.
fn write_run(world: &World, id: &str, header: Value, steps: &[Value]) {
    let header = merged(json!({"version": 2, "workflow": "w", "file": "@/work/w.yaml", "started": ""}), header);
    let steps = steps.iter().map(|step| json!({"step": step}));
    let end = json!({"end": {"status": "completed", "duration_ms": 1}});
    write_lines(world, &format!("home/runs/{id}.jsonl"), [header].into_iter().chain(steps).chain([end]));
}

/// Limit: A run's graph in the dashboard
#[test]
fn after_400_steps_a_loop_or_an_include_opens_only_when_it_is_chosen() {
    let world = World::new().capped();
    let page = Page::open(&world);
    let steps = |count| Value::from_iter((0..count).map(|number| json!({"id": format!("s{number}"), "kind": "pipe"})));
    let include = |id: &str, file: &str| json!({"id": id, "kind": "include", "subject": file});
    let repeat = json!({"id": "last", "kind": "loop", "loop": {"is_for_each": false, "limit": 3, "steps": steps(1)}});

    for last in [include("last", "one"), repeat] {
        for (before_last, inside_last) in [(399, 1), (400, 0)] {
            // Five steps at the top, and 300 in the first three of them.
            let top = ["a", "b", "c"].map(|id| include(id, "full")).into_iter();
            let top = Value::from_iter(top.chain([include("d", "rest"), last.clone()]));
            let includes = [("full", 100), ("rest", before_last - 305), ("one", 1)];
            let includes = Value::from_iter(includes.map(|(file, count)| (file, json!({"steps": steps(count)}))));
            let id = format!("{}{before_last}", last["kind"].as_str().unwrap());
            write_run(&world, &id, json!({"outline": {"steps": top, "includes": includes}}), &[]);

            let drawn = |chosen: &str| {
                let graph = page.ok("runs/graph", json!({"id": id, "step": chosen}));
                graph["steps"][4]["steps"].as_array().unwrap().len()
            };
            assert_eq!([drawn(""), drawn("last")], [inside_last, 1], "{id}");
        }
    }
}

/// Limit: A step in the dashboard
#[test]
fn a_steps_texts_and_tools_are_cut_and_its_output_and_result_can_be_had_whole() {
    const LIMIT: usize = 64 << 10;
    let world = World::new().capped();
    let step = |id: &str, extra: usize| {
        let text = |letter: &str| letter.repeat(LIMIT + extra);
        let offered = Value::from_iter((0..200 + extra).map(|number| format!("t{number}")));
        // The result is shown as JSON, so with two quotes.
        let result = &text("r")[2..];
        json!({"id": id, "status": "failed", "content": text("c"), "result": result, "error": text("e"), "offered": offered})
    };
    write_run(&world, "run", json!({}), &[step("at", 0), step("past", 1)]);
    let page = Page::open(&world);

    for (id, is_whole, length, cut_from) in
        [("at", false, LIMIT, None), ("past", false, LIMIT, Some(LIMIT + 1)), ("past", true, LIMIT + 1, None)]
    {
        let step = page.ok("runs/step", json!({"id": "run", "step": id, "is_whole": is_whole}));
        for excerpt in [&step["content"], &step["result"]] {
            assert_eq!((excerpt["text"].as_str().unwrap().len(), &excerpt["cut_from"]), (length, &json!(cut_from)));
        }
        assert!(step["record"]["error"] == "e".repeat(length) + cut_from.map_or("", |_| "…"), "{id}");
        assert_eq!(step["record"]["offered"].as_array().unwrap().len(), 200);
        assert_eq!(step["offered_count"], if id == "at" { 200 } else { 201 });
    }
}

/// Limit: A job's runs that the dashboard marks with a delivery problem
#[test]
fn the_last_100_runs_with_a_delivery_problem_are_marked() {
    let world = World::new().capped();
    world.write_job("j", RARELY, "pipe: echo 1", "delivery: [{type: file, path: blocked/out.md}]");
    world.write("work/blocked", "");
    let earlier = Value::from_iter((1..=99).map(|age| json!({"run": format!("old{age}"), "cause": "it bounced"})));
    world.write("home/job-state/j.json", json!({"version": 1, "undelivered": earlier}));
    for id in ["old98", "old99"] {
        write_run(&world, id, json!({"job": "j"}), &[]);
    }
    let page = Page::open(&world);

    for oldest_mark in [json!("it bounced"), Value::Null] {
        world.run("jobs run j").ends(1, &["blocked"]);
        let runs = page.ok("runs/find", json!({"job": "j", "limit": 10}))["runs"].take();
        let row = |id: &str| runs.as_array().unwrap().iter().find(|row| row["id"] == id).unwrap();
        assert_eq!(row("old98")["undelivered"], "it bounced");
        assert_eq!([&row("old99")["undelivered"], &row("old99")["status"]], [&oldest_mark, &json!("completed")]);
    }
}
