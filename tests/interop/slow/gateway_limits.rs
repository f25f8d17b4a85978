//! The limits of the endpoint, scripts and runs that are too large or too slow for the default tests.

use std::io::Write;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::limits::http_endpoint::{bundle, fill_connections, with_open_files};
use crate::limits::workflows::workflow;
use crate::replicas::await_ready;
use crate::support::*;
use crate::tasks::{begin_task, legacy_client};

/// Runs a script of `code` or `pipe`, which may take minutes.
fn run_script(world: &World, command: &str, script: &str) -> Outcome {
    let mut running = world.spawn(&format!("{command} -"));
    running.send(script);
    running.finish_within(300)
}

/// Limit: HTTP connections
#[test]
#[ignore = "interop"]
fn there_are_at_most_8192_connections_however_many_files_may_be_open() {
    let own = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: own.current.max(Some(12_000)), ..own }).unwrap();
    let world = bundle();
    let replica = with_open_files(&world, 12_000, "bundle serve");
    fill_connections(&await_ready(&replica), 8192);
}

/// Limit: Their results
#[test]
#[ignore = "interop"]
fn the_results_of_all_sessions_have_at_most_512_mib() {
    let world = World::with_servers(json!({"s": fixture(json!({}))})).capped_at(768);
    let mut clients = [(); 9].map(|()| legacy_client(&world, ""));
    let mut finish = |client: usize, bytes: usize| {
        let task = begin_task(&mut clients[client], "s__big", json!({"bytes": bytes}));
        eventually(|| clients[client].request("tasks/get", task.clone()), |state| state["status"] != "working")
    };

    for number in 0..32 {
        assert_eq!(finish(number % 8, (16 << 20) - BIG_OVERHEAD)["status"], "completed");
    }

    has(finish(8, 0), &["failed", "the call ran to its end", "512 MiB"]);
}

/// Limit: A chat of Python Clotho's
#[test]
#[ignore = "interop"]
fn a_chat_of_python_clothos_of_256_mib_is_searched_to_its_end() {
    let world = World::new().capped();
    let line = |role: &str, text: &str| format!("{}\n", json!({"role": role, "content": text}));
    let filler = |role: &str, bytes: usize| line(role, &"x".repeat(bytes - line(role, "").len()));
    let last = line("assistant", "The needle.");
    let turn = filler("user", 512 << 10) + &filler("assistant", 512 << 10);
    world.write("home/projects/large.jsonl", filler("user", (1 << 20) - last.len()));
    let mut file = std::fs::File::options().append(true).open(world.path("home/projects/large.jsonl")).unwrap();
    for text in std::iter::repeat_n(&turn, 255).chain([&last]) {
        file.write_all(text.as_bytes()).unwrap();
    }
    assert_eq!(file.metadata().unwrap().len(), 256 << 20);

    world.spawn("chats search needle").finish_within(300).ends(0, &["The needle."]);
}

/// Limit: A chat of Python Clotho's
#[test]
#[ignore = "interop"]
fn a_chat_of_python_clothos_of_256_mib_is_shown_to_its_end_with_one_warning() {
    let world = World::new().capped();
    let line = |role: &str, text: &str| format!("{}\n", json!({"role": role, "content": text}));
    let section = |number: usize| {
        let question = line("user", &format!("Question {number}."));
        question + &line("assistant", &"x".repeat(1023 << 10)) + &line("compaction", "")
    };
    world.write("home/projects/large.jsonl", "not a turn\n");
    let mut file = std::fs::File::options().append(true).open(world.path("home/projects/large.jsonl")).unwrap();
    for number in 1..=255 {
        file.write_all(section(number).as_bytes()).unwrap();
    }

    let shown = world.spawn("chats show large").finish_within(300);

    assert_eq!(shown.stdout.matches("Question ").count(), 255);
    assert_eq!(shown.stderr.matches("line 1 of").count(), 1, "{}", shown.stderr);
}

/// Limit: A jq program
#[cfg(target_os = "linux")]
#[test]
#[ignore = "interop"]
fn a_jq_program_has_1_gib() {
    let world = World::new().capped_at(1536);
    let holding = |mib: usize| run_script(&world, "pipe", &format!(r#"jq '"x" * ({mib} * 1048576) | type'"#));

    // The limit is on addresses, of which the executable takes some.
    assert_eq!(holding(700).ok(), "string");
    holding(1024).ends(1, &["limit of 1024 MiB"]);
}

/// Limit: A [script](code-mode.md#permissions-and-limits)
#[test]
#[ignore = "interop"]
fn a_script_computes_for_5_s_and_waits_for_120_s() {
    let world = World::new().capped();
    let computing = "for (const end = Date.now() + 4700; Date.now() < end;); return 1";
    let waiting = |seconds: u32| format!("await new Promise(done => setTimeout(done, {seconds}e3)); return 1");

    assert_eq!(run_script(&world, "code", computing).ok(), "1");
    run_script(&world, "code", "for (;;);").ends(1, &["limit of 5 s"]);

    assert_eq!(run_script(&world, "code", &waiting(117)).ok(), "1");
    run_script(&world, "code", &waiting(121)).ends(1, &["limit of 120 s"]);
}

/// Limit: What a script returns
/// Limit: A script's attachments
#[test]
#[ignore = "interop"]
fn clotho_code_takes_a_value_of_16_mib_and_as_much_in_attachments() {
    let world = World::new().capped();
    let returning = |bytes: usize| run_script(&world, "code", &format!("return 'x'.repeat({bytes} - 2)"));
    assert_eq!(returning(16 << 20).ok().len(), (16 << 20) - 2);
    returning((16 << 20) + 1).ends(1, &["limit of 16 MiB"]);

    let attaching = |bytes: usize| {
        let script = format!(
            "const image = data => ({{type: 'image', data, mimeType: 'image/png'}});
             return [image('A'.repeat({bytes} - 2 * JSON.stringify(image('')).length)), image('')]"
        );
        let result = world.script_result("code", &script);
        (result["attachments"].as_array().unwrap().len(), result["warnings"].to_string().contains("or 16 MiB"))
    };
    assert_eq!([16 << 20, (16 << 20) + 1].map(attaching), [(2, false), (1, true)]);
}

/// Limit: A run
#[test]
#[ignore = "interop"]
fn a_run_has_at_most_10000_items_in_a_loop_and_20000_steps_or_iterations() {
    // The cap counts the whole stack of each thread that records an item or evaluates a condition.
    let world = World::new().capped_at(1536);
    let run = |steps: Vec<Value>| {
        world.write("work/w.yaml", workflow(steps));
        world.spawn("flow w.yaml").finish_within(900)
    };
    let each = |id: &str, items: usize| json!({"id": id, "pipe": "echo 1", "loop": {"forEach": vec![0; items]}});
    let skipping = |id: &str, items: usize| {
        let skipped = json!({"id": "never", "condition": "false", "pipe": "echo 1"});
        json!({"id": id, "loop": {"forEach": vec![0; items], "steps": [skipped]}})
    };

    run(vec![each("a", 10_001)]).ends(1, &["limit of 10000 items"]);

    // Each loop is a step too.
    run(vec![each("a", 10_000), each("b", 9998)]).ok();
    run(vec![each("a", 10_000), each("b", 9999)]).ends(1, &["limit of 20000 steps"]);

    run(vec![skipping("a", 10_000), skipping("b", 10_000)]).ok();
    run(vec![skipping("a", 10_000), skipping("b", 10_000), skipping("c", 1)]).ends(1, &["limit of 20000 iterations"]);
}
