//! Commands that a model starts in the background.

use crate::builtins::kernel_can_confine;
use crate::editors::{editor, new_session, prompt};
use crate::support::model::{Model, Step, call};
use crate::support::terminal::{Terminal, assert_turn};
use crate::support::*;

const SERVER: &str = "trap 'echo bye; touch cleaned; exit' TERM; echo $$ > pid; echo listening; sleep 300 & wait";

fn start(command: &str) -> Step {
    call("bash", json!({"command": command, "run_in_background": true}))
}

fn await_pid(world: &World) -> String {
    eventually(|| world.read("work/pid"), |pid| pid.ends_with('\n'))
}

#[test]
fn a_model_reads_a_background_commands_output_and_stops_it() {
    for flag in ["", "--sandbox"] {
        if flag == "--sandbox" && !kernel_can_confine() {
            continue;
        }
        let world = World::new();
        let steps = [start(SERVER), call("bash_output", json!({"id": 1})), call("bash_stop", json!({"id": "1"}))];
        let model = Model::start(&world, "openai", steps);

        world.ok(&format!("-p go --allow bash {flag}"));
        assert_eq!(model.last_message(1), "Started background command 1.");
        assert_eq!(model.last_message(2), "listening\n[still running]");
        assert_eq!(model.last_message(3), "bye\n[stopped]");
        assert!(!is_running(await_pid(&world)));
        assert!(world.path("work/cleaned").exists());

        let calls = world.json("calls --json");
        has(calls, &["bash_output", "bash_stop", "echo listening"]);
    }
}

#[test]
fn waiting_gives_all_of_its_output_once_and_how_it_ended() {
    let world = World::new();
    let wait = |id: u32| call("bash_output", json!({"id": id, "wait": 60}));
    let steps = [
        start("echo one; sleep 0.2; printf two; exit 3"),
        wait(1),
        wait(1),
        start("(sleep 0.2; echo late) & (sleep 0.5; touch later) > log 2>&1 &"),
        wait(2),
        start("echo first; yes | head -c 5000000; echo last"),
        wait(3),
        call("bash", json!({"command": "sleep 300", "run_in_background": true, "timeout": 1})),
        wait(4),
        wait(9),
    ];
    let model = Model::start(&world, "openai", steps);

    world.ok("-p go --allow bash");
    assert_eq!(model.last_message(2), "one\ntwo\n[exit status: 3]");
    assert_eq!(model.last_message(3), "[exit status: 3]");
    assert_eq!(model.last_message(5), "late\n[exit status: 0]");
    assert!(world.path("work/later").exists());
    assert!(model.last_message(7).starts_with("first\n"));
    assert!(model.last_message(7).ends_with("last\n[exit status: 0]"));
    has(model.last_message(9), &["[stopped after 1 s"]);
    has(model.last_message(10), &["there is no background command 9"]);
}

#[test]
fn it_outlives_its_turn_and_ends_with_its_chat_its_client_or_the_daemon() {
    for ending in ["close", "client", "daemon"] {
        let world = World::with_config(json!({"permissions": {"tool_overrides": {"bash": "allow"}}}));
        let model =
            Model::start(&world, "openai", [start(SERVER), Step::Say("Up."), call("bash_output", json!({"id": 1}))]);
        let mut editor = editor(&world);
        let session = new_session(&mut editor, &world);
        let id = json!({"sessionId": session["sessionId"]});

        editor.request("session/prompt", prompt(&session, "start it"));
        editor.notify("session/cancel", id.clone());
        editor.request("session/load", merged(id.clone(), json!({"cwd": world.path("work"), "mcpServers": []})));
        editor.request("session/prompt", prompt(&session, "is it up?"));
        assert_eq!(model.last_message(3), "listening\n[still running]");

        match ending {
            "close" => _ = editor.request("session/close", id),
            "client" => drop(editor),
            _ => signal(&world.daemon_pid(), rustix::process::Signal::KILL),
        }
        await_gone(await_pid(&world));
    }
}

#[test]
fn a_daemon_that_exits_lets_it_clean_up_and_logs_it() {
    let world = World::new();
    let slow_to_stop = "trap 'sleep 0.3; touch cleaned; exit' TERM; echo $$ > pid; echo listening; sleep 300 & wait";
    let _model = Model::start(&world, "openai", [start(slow_to_stop), call("bash_output", json!({"id": 1}))]);

    world.ok("-p go --allow bash --no-daemon");
    assert!(!is_running(await_pid(&world)));
    assert!(world.path("work/cleaned").exists());
    has(world.read("home/calls.jsonl"), &["echo listening"]);
}

#[test]
fn a_daemon_stops_although_a_question_about_one_is_open() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [start("touch ran")]);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    editor.begin("session/prompt", prompt(&session, "go"));
    editor.expect("session/request_permission");

    let daemon = world.daemon_pid();
    signal(&daemon, rustix::process::Signal::TERM);
    await_gone(&daemon);
    assert!(!world.path("work/ran").exists());
}

/// Limit: Background commands of a chat
#[test]
fn unread_output_is_cut_past_128_kib() {
    for (bytes, is_cut) in [(128 << 10, false), ((128 << 10) + 1, true)] {
        let world = World::new().capped();
        let steps = [start(&format!("yes | head -c {bytes}")), call("bash_output", json!({"id": 1, "wait": 60}))];
        let model = Model::start(&world, "openai", steps);

        world.ok("-p go --allow bash");
        let result = model.last_message(2);
        let (_, path) = result.split_once("all of it is in ").unwrap();
        let whole = std::fs::read_to_string(path.split_once(']').unwrap().0).unwrap();
        assert_eq!(whole.contains("[1 bytes left out]"), is_cut);
    }
}

#[test]
fn it_needs_the_permission_that_any_command_does() {
    let world = World::new();
    let model =
        Model::start(&world, "openai", [start("touch ran"), start("rm x"), Step::Say("No."), start("touch ran")]);

    world.run("-p go --deny 'bash(rm *)'");
    has(model.last_message(1), &["needs permission"]);
    has(model.last_message(2), &["bash(rm *)"]);

    world.run("-p go --yolo --deny 'bash(run_in_background=true)'");
    has(model.last_message(4), &["run_in_background=true"]);
    assert!(!world.path("work/ran").exists());
}

/// Limit: Background commands of a chat
#[test]
fn a_chat_has_at_most_sixteen() {
    let world = World::new().capped();
    let starts = (0..17).map(|_| ("bash", json!({"command": "sleep 300", "run_in_background": true})));
    let steps = [Step::Call(starts.collect()), call("bash_stop", json!({"id": 2})), start("true")];
    let model = Model::start(&world, "openai", steps);

    world.ok("-p go --allow bash");
    has(model.body(1), &["Started background command 16."]);
    has(model.last_message(1), &["may have 16 background commands"]);
    assert_eq!(model.last_message(3), "Started background command 17.");
}

#[test]
fn only_a_chat_with_bash_is_offered_it() {
    let world = World::new();
    let model = Model::start(&world, "openai", []);
    world.write("work/flow.yaml", "name: f\nsteps:\n  - id: a\n    instructions: go\n");

    world.ok("-p go");
    has(model.body(0), &["run_in_background", "bash_output", "bash_stop"]);

    world.ok("-p go --deny bash");
    world.ok("flow flow.yaml");
    for request in [1, 2] {
        lacks(model.body(request), &["run_in_background", "bash_output", "bash_stop"]);
    }
    world.run("call bash command=true run_in_background=true").ends(1, &["only a model in a chat"]);
}

#[test]
fn a_new_chat_in_the_repl_ends_the_old_ones_commands() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [start(SERVER)]);
    let mut repl = Terminal::start(&world, "--allow bash");
    repl.await_prompt();
    repl.enter("start it", "Done.");
    let pid = await_pid(&world);

    repl.enter("/clear", "goes back");
    await_gone(pid);
    assert!(world.path("work/cleaned").exists());
}

#[test]
fn a_user_lists_them_and_stops_one_and_the_model_learns_of_it() {
    let world = World::new();
    let steps = [start("sleep 300"), start("sleep 301"), Step::Say("Up."), call("bash_output", json!({"id": 1}))];
    let model = Model::start(&world, "openai", steps);

    let outcome = world.pipe("go\n/ps\n/kill 1\n/kill 7\nand now?\n", "--allow bash");
    let lines = "1  sleep 300  (running)\n2  sleep 301  (running)\n1  sleep 300  (stopped)\n2  sleep 301  (running)\n";
    outcome.ends(0, &[lines, "there is no background command 7"]);
    assert_eq!(model.last_message(4), "[stopped]");
}

#[test]
fn on_screen() {
    let world = World::with_config(json!({"permissions": {"mode": "autonomous"}}));
    let steps = [
        start("echo listening; sleep 300"),
        call("bash_output", json!({"id": 1})),
        call("bash_stop", json!({"id": 1})),
    ];
    assert_turn("background", &world, &steps);
}
