//! `retention`: what the daemon deletes, and what it must keep.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::support::model::{Model, Step, call};
use crate::support::*;

const CHAT: &str = include_str!("samples/version-1/chats/0123456789ab.jsonl");
const RUN: &str = include_str!("samples/version-1/runs/fedcba987654.jsonl");
const JOBS_RUN: &str = include_str!("samples/version-2/runs/876543abcdef.jsonl");
const PYTHON_CHAT: &str = "3f2b8c1e-7a4d-4e9b-9c55-0d1e2f3a4b5c.jsonl";

fn set_age(world: &World, path: &str, hours: u64) {
    let modified = SystemTime::now() - Duration::from_secs(hours * 3600);
    File::open(world.path(&format!("home/{path}"))).unwrap().set_modified(modified).unwrap();
}

fn write_aged(world: &World, path: &str, text: &str, hours: u64) {
    world.write(&format!("home/{path}"), text);
    set_age(world, path, hours);
}

fn names_in(world: &World, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(world.path(&format!("home/{folder}"))).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Usage is swept last, so the end of this file says that the whole sweep is done.
fn restart_and_await_sweep(world: &World, retention: Value) {
    write_aged(world, "usage/run-last.jsonl", "", 100_000);
    world.configure(json!({"retention": merged(retention, json!({"usage": "10years"}))}));
    world.ok("restart");
    eventually(|| world.path("home/usage/run-last.jsonl").exists(), |exists| !exists);
}

#[test]
fn nothing_is_deleted_until_its_own_setting_says_so() {
    let world = World::new();
    for (name, hours) in [("old", 49), ("new", 47)] {
        write_aged(&world, &format!("chats/{name}.jsonl"), CHAT, hours);
        write_aged(&world, &format!("runs/{name}.jsonl"), RUN, hours);
        write_aged(&world, &format!("results/{name}.txt"), "text", hours);
    }
    let counts = || ["chats", "runs", "results"].map(|folder| names_in(&world, folder).len());

    restart_and_await_sweep(&world, json!({}));
    assert_eq!(counts(), [2, 2, 2]);
    restart_and_await_sweep(&world, json!({"runs": "2d", "chats": "forever"}));
    assert_eq!(counts(), [2, 1, 2]);
    restart_and_await_sweep(&world, json!({"chats": "2d", "results": "48h"}));
    assert_eq!(counts(), [1, 1, 1]);

    assert_eq!(world.json("chats --json")[0]["id"], "new");
    assert_eq!(world.json("runs --json")[0]["id"], "new");
    assert_eq!(names_in(&world, "results"), ["new.txt"]);
    eventually(|| world.ok("logs"), |log| log.contains("by retention.chats"));
}

/// A job with these runs, each of an age in days. The first is its latest.
fn write_runs_of_job(world: &World, runs: &[(&str, u64)]) {
    let state = include_str!("samples/version-2/job-state/nightly.json").replace("abcdef012345", runs[0].0);
    world.write("home/job-state/nightly.json", state);
    for (id, days) in runs {
        write_aged(world, &format!("runs/{id}.jsonl"), JOBS_RUN, days * 24);
    }
}

#[test]
fn the_runs_of_a_job_are_kept_for_30_days_or_as_the_config_says_and_its_latest_stays() {
    let world = World::new();
    write_aged(&world, "runs/mine.jsonl", RUN, 50 * 24);
    write_runs_of_job(&world, &[("latest", 100), ("31", 31), ("29", 29), ("5", 5)]);
    let sweep = |retention| {
        restart_and_await_sweep(&world, retention);
        names_in(&world, "runs").join(" ").replace(".jsonl", "")
    };

    assert_eq!(sweep(json!({"runs": "forever"})), "29 31 5 latest mine");
    assert_eq!(sweep(json!({"job_runs": "forever"})), "29 31 5 latest mine");
    assert_eq!(sweep(json!({})), "29 5 latest mine");
    assert_eq!(sweep(json!({"runs": "2d", "job_runs": "10d"})), "5 latest");
    assert_eq!(sweep(json!({"runs": "2d"})), "latest");
}

#[test]
fn a_config_that_does_not_load_deletes_nothing_by_default() {
    let world = World::new();
    write_runs_of_job(&world, &[("latest", 100), ("old", 100)]);
    world.write("home/config.json", r#"{"retention": {"job_runs": "forever"}"#);
    world.run("restart");
    has(world.ok("runs --json"), &["old"]);
    // The daemon finishes a sweep before it exits.
    world.ok("stop");
    assert_eq!(names_in(&world, "runs"), ["latest.jsonl", "old.jsonl"]);
}

#[test]
fn an_old_chat_takes_its_own_files_with_it_and_leaves_its_usage() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [call("bash", json!({"command": "seq 100000"})), Step::Say("Done.")]);
    world.ok("-p count --allow bash");
    let id = world.json("chats --json")[0]["id"].as_str().unwrap().to_owned();
    assert_eq!([names_in(&world, "chats").len(), names_in(&world, "results").len()], [2, 1]);

    set_age(&world, &format!("chats/{id}.jsonl"), 25);
    restart_and_await_sweep(&world, json!({"chats": "1d"}));
    assert_eq!([names_in(&world, "chats").len(), names_in(&world, "results").len()], [0, 0]);
    has(world.ok("usage"), &["(deleted)"]);
}

#[test]
fn what_is_in_use_or_is_not_ours_stays() {
    let world = World::new();
    let python_chat = include_str!("samples/python-clotho/projects/3f2b8c1e-7a4d-4e9b-9c55-0d1e2f3a4b5c.jsonl");
    let kept = [
        ("chats/busy.jsonl", CHAT),
        ("runs/busy.jsonl", RUN),
        ("runs/notes.md", "mine"),
        ("workflows/goal.yaml", "name: goal"),
        (&format!("projects/{PYTHON_CHAT}"), python_chat),
    ];
    for (path, text) in kept {
        write_aged(&world, path, text, 1000);
    }
    write_aged(&world, "chats/damaged.jsonl", "{", 1000);
    let locked = ["chats", "runs"].map(|folder| File::open(world.path(&format!("home/{folder}/busy.jsonl"))).unwrap());
    for file in &locked {
        file.lock().unwrap();
    }

    restart_and_await_sweep(&world, json!({"chats": "1d", "runs": "1d", "results": "1d"}));
    for (path, _) in kept {
        assert!(world.path(&format!("home/{path}")).exists(), "{path}");
    }
    assert_eq!(names_in(&world, "chats"), ["busy.jsonl"]);
}

#[test]
fn a_period_that_may_be_a_mistake_is_refused_and_a_project_cannot_set_one() {
    let world = World::new();
    write_aged(&world, "chats/old.jsonl", CHAT, 1000);
    for period in [json!("6m"), json!(30), json!("0")] {
        world.configure(json!({"retention": {"chats": period}}));
        has(world.run("doctor").stdout, &["config.json:", "retention.chats", "a day or more with its unit"]);
    }

    world.write("work/.clotho/config.json", json!({"retention": {"chats": "1d"}}));
    restart_and_await_sweep(&world, json!({}));
    assert_eq!(names_in(&world, "chats"), ["old.jsonl"]);
}
