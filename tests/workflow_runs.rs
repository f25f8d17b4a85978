//! Runs that the daemon owns: detaching, following and cancelling them, and stopping the daemon under them.

use rustix::process::Signal;

use crate::support::model::{Model, Step, call};
use crate::support::rpc::Rpc;
use crate::support::terminal::Terminal;
use crate::support::*;
use crate::workflow_resuming::paste;
use crate::workflows::{last_run, states, world};

/// The step `wait` makes the file `waiting`, and ends once there is a file `go`.
const WAIT: &str =
    "{id: wait, tool: bash, arguments: {command: 'touch waiting; until [ -e go ]; do sleep 0.02; done'}}";

fn waiting_world() -> World {
    world(&format!("steps:\n- {WAIT}\n- {{id: last, dependsOn: [wait], pipe: echo 'the answer'}}"))
}

fn await_waiting(world: &World) {
    eventually(|| std::fs::remove_file(world.path("work/waiting")).is_ok(), |was_there| *was_there);
}

fn await_status(world: &World, id: &str, status: &str) {
    eventually(|| world.json(&format!("runs {id} --json"))["status"].clone(), |seen| seen == status);
}

fn kinds(events: &str) -> String {
    let kind = |line| serde_json::from_str::<Value>(line).unwrap()["type"].as_str().unwrap().to_owned();
    events.lines().map(kind).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_detached_run_outlives_its_command_and_is_followed_from_anywhere_at_any_time() {
    let world = waiting_world();
    let id = world.ok("flow w.yaml --detach");
    assert_eq!(last_run(&world)["id"], id);
    world.run("status").ends(0, &[&format!("running w, as the run {id}")]);

    let follow = format!("runs {} -f", &id[..6]);
    let [leaving, staying] = [(); 2].map(|()| world.spawn(&follow));
    let as_json = world.spawn(&format!("{follow} --json"));
    leaving.await_output("… wait");
    leaving.interrupt();
    leaving.finish().ends(130, &["No longer following"]);

    world.write("work/go", "");
    assert_eq!(staying.finish().ok(), "the answer");
    assert_eq!(kinds(&as_json.finish().ok()), "workflow_start step_start step_end step_start step_end workflow_end");

    world.ok("restart");
    assert_eq!(world.ok(&follow), "the answer");
    assert_eq!(last_run(&world)["answer"], "the answer");
    world.run(&format!("runs {id}")).ends(0, &["-f` prints the run's answer"]);
    world.run(&format!("runs cancel {id}")).ends(1, &["already `completed`"]);
    world.run("runs none -f").ends(2, &["there is no run none"]);
    world.run("runs cancel none").ends(2, &["there is no run none"]);
    world.run("runs cancel ''").ends(2, &["id is empty"]);
}

#[test]
fn a_follower_gets_an_agents_events_in_the_order_of_the_runs_own_client() {
    let world = world(&format!(
        "agents: {{a: {{description: d}}}}\nsteps:\n- {WAIT}\n- {{id: ask, agent: a, dependsOn: [wait]}}"
    ));
    let _model = Model::start(&world, "openai", [call("s__echo", json!({})), Step::Say("Hi.")]);
    let own = world.spawn("flow w.yaml --json");
    await_waiting(&world);
    let follower = world.spawn(&format!("runs {} -f --json", last_run(&world)["id"].as_str().unwrap()));
    follower.await_output("step_start");

    world.write("work/go", "");
    let followed = follower.finish().ok();
    assert_eq!(kinds(&followed), kinds(&own.finish().ok()));
    has(followed, &[r#""tool_name":"s__echo""#, r#""delta":"Hi"#]);
}

#[test]
fn a_follower_that_stops_reading_does_not_hold_up_the_run_and_misses_no_step() {
    // Its events are far more than a connection's buffers hold.
    let items: Vec<_> = (0..24).collect();
    let world = world(&format!(
        "steps:\n- {WAIT}\n- {{id: big, dependsOn: [wait], tool: s.echo, arguments: {{text: {}}}, loop: {{forEach: {items:?}}}}}\n\
         - {{id: last, dependsOn: [big], pipe: echo 1}}",
        "x".repeat(150_000)
    ));
    let id = world.ok("flow w.yaml --detach");
    let follower = world.spawn(&format!("runs {id} -f --json"));
    follower.await_output("step_start");

    signal(&follower.child.id().into(), Signal::STOP);
    world.write("work/go", "");
    eventually(|| world.json("runs --json")[0]["status"].clone(), |status| status == "completed");
    signal(&follower.child.id().into(), Signal::CONT);
    assert_eq!(kinds(&follower.finish().ok()).matches("step_end").count(), items.len() + 3);
}

/// Limit: A model's text, tool calls and warnings waiting for one follower of a run
#[test]
fn a_follower_that_stops_reading_is_told_how_much_of_an_answer_it_missed() {
    let steps = format!("steps:\n- {WAIT}\n- {{id: ask, agent: a, dependsOn: [wait]}}");
    let world = world(&format!("agents: {{a: {{description: d}}}}\n{steps}")).capped();
    // They are more than the connection's buffers and the follower's queue hold together.
    let pieces = (0..120).map(|_| model_events::delta(json!({"content": "x".repeat(64 << 10)})));
    let _model = Model::start(&world, "openai", [Step::Events(pieces.chain([model_events::finish("stop")]).collect())]);
    let id = world.ok("flow w.yaml --detach");
    let follower = world.spawn(&format!("runs {id} -f --json"));
    follower.await_output("step_start");

    signal(&follower.child.id().into(), Signal::STOP);
    world.write("work/go", "");
    eventually(|| world.json("status --json")["runs"].clone(), |runs| *runs == json!([]));
    signal(&follower.child.id().into(), Signal::CONT);

    let events = follower.finish().ok();
    assert!(events.contains("events were read too slowly"));
    assert_eq!(events.matches(r#""type":"step_end""#).count(), 2);
}

#[test]
fn what_can_be_known_at_once_is_reported_by_the_command_that_detaches() {
    let world = world("steps: [{id: a, tool: s.ecko}]");
    world.run("flow w.yaml --detach").ends(2, &["unknown tool"]);
    world.run("flow none.yaml --detach").ends(2, &["no such workflow file"]);
    world.run("flow w.yaml --detach --no-daemon").ends(2, &["cannot be used with --no-daemon"]);
    world.write("work/w.yaml", "name: w\nsteps: [{id: a, instructions: Hi}]");
    world.run("flow w.yaml --detach --json").ends(2, &[r#""type":"error""#, "model"]);
    assert_eq!(world.json("runs --json"), json!([]));
}

#[test]
fn a_detached_run_is_refused_what_needs_permission_and_is_resumed_with_it() {
    let world = World::new();
    world.write(
        "work/w.yaml",
        "name: w\nsteps:\n- {id: a, tool: read, arguments: {path: w.yaml}}\n\
         - {id: b, dependsOn: [a], tool: write, arguments: {path: out, content: x}}",
    );
    // A terminal is not asked either.
    let mut terminal = Terminal::start(&world, "flow w.yaml --detach");
    terminal.await_exit();
    has(terminal.text(), &["write needs permission, and a detached run cannot ask"]);
    lacks(terminal.text(), &["read needs"]);

    let id = last_run(&world)["id"].as_str().unwrap().to_owned();
    world.run(&format!("runs {id} -f")).ends(1, &["Pass --allow write.", "the step b failed"]);
    let resumed = world.run(&format!("flow --resume {id} --detach --allow 'write(out)' --json"));
    assert_eq!((resumed.ok(), resumed.stderr), (json!({"id": id, "workflow": "w"}).to_string(), String::new()));
    world.ok(&format!("runs {id} -f"));
    assert_eq!(world.read("work/out"), "x");
}

#[test]
fn any_terminal_cancels_a_run_which_can_then_be_resumed() {
    let world = waiting_world();
    let own = world.spawn("flow w.yaml");
    await_waiting(&world);
    let id = last_run(&world)["id"].as_str().unwrap().to_owned();
    world.ok(&format!("runs cancel {id}"));
    own.finish().ends(1, &["the run was cancelled", "--resume"]);
    assert_eq!(states(&world), "last=cancelled wait=cancelled");

    world.run(&format!("flow --resume {id} --detach")).ends(1, &["--if-unknown"]);
    assert_eq!(world.ok(&format!("flow --resume {id} --detach --if-unknown repeat")), id);
    await_waiting(&world);
    let follower = world.spawn(&format!("runs {id} -f --json"));
    let cancelled = world.ok(&format!("runs cancel {id}"));
    follower.finish().ends(1, &[r#""data":{"status":"cancelled","answer":"""#]);
    world.run(&format!("runs cancel {id}")).ends(0, &["already cancelled"]);

    world.write("work/go", "");
    assert_eq!(paste(&world, &cancelled).ok(), "the answer");
}

#[test]
fn a_run_in_another_process_can_be_followed_but_not_cancelled() {
    let world = waiting_world();
    let private = world.spawn("flow w.yaml --no-daemon");
    await_waiting(&world);
    let id = last_run(&world)["id"].as_str().unwrap().to_owned();
    world.run(&format!("runs cancel {id}")).ends(1, &["belongs to another process"]);

    let follower = world.spawn(&format!("runs {id} -f"));
    follower.await_output("… wait");
    world.write("work/go", "");
    assert_eq!([follower.finish().ok(), private.finish().ok()], ["the answer"; 2]);
}

#[test]
fn an_upgrade_waits_for_a_detached_run_and_a_stop_names_it() {
    // No call is in flight during the delay.
    let world = world("steps: [{id: a, pipe: echo 1, loop: {maxIterations: 2, delay: 10m}}]");
    let id = world.ok("flow w.yaml --detach");
    eventually(|| states(&world), |states| states.contains("a[0]=completed"));

    let mut newer = Rpc::start(world.command("acp"));
    newer.request("initialize", json!({"protocolVersion": 1}));
    assert_eq!(newer.request("_clotho/stop", json!({"only_if_idle": true})), json!({"stopping": false}));
    drop(newer);

    world.run("restart").ends(0, &[&format!("interrupted the run {id} of w")]);
    let run = last_run(&world);
    assert_eq!([&run["status"], &run["error"]], ["interrupted", "the daemon was stopped"]);
    assert_eq!(run["unknown_outcomes"], json!([]));
}

#[test]
fn a_run_whose_daemon_was_killed_is_followed_to_where_it_stopped() {
    let world = waiting_world();
    let id = world.ok("flow w.yaml --detach");
    await_waiting(&world);
    let follower = world.spawn(&format!("runs {id} -f"));
    follower.await_output("… wait");
    signal(&world.daemon_pid(), Signal::KILL);
    follower.finish().ends(1, &[&format!("the daemon has stopped; `clotho runs {id}` shows")]);
    eventually(|| world.run("status").code, |code| *code == Some(1));
    await_status(&world, &id, "interrupted");

    let followed = world.run(&format!("runs {id} -f"));
    followed.ends(1, &["the run was interrupted", "That repeats wait"]);
    world.write("work/go", "");
    assert_eq!(paste(&world, &followed.stderr).ok(), "the answer");
}

/// Limit: Detached runs at one time
#[test]
fn detached_runs_have_a_limit_which_does_not_hold_for_the_foreground() {
    let world = world(
        "inputs: {wait: true}\nsteps: [{id: a, pipe: echo 1, loop: {maxIterations: 2, delay: 10m}, condition: inputs.wait}]",
    ).capped();
    let ids: Vec<_> = (0..32).map(|_| world.ok("flow w.yaml --detach")).collect();
    world.run("flow w.yaml --detach").ends(1, &["limit of 32 detached runs"]);
    world.ok("flow w.yaml --input wait=no");

    world.ok(&format!("runs cancel {}", ids[0]));
    world.ok("flow w.yaml --detach");
    assert_eq!(world.json("runs --json --limit 50").as_array().unwrap().len(), 34);
}

#[test]
fn a_goal_is_planned_in_the_foreground_and_then_detached() {
    let world = world("");
    let draft = |inputs| {
        format!("name: g\ninputs: {inputs}\nsteps: [{{id: a, pipe: echo $n, arguments: {{n: '{{{{ inputs.n }}}}'}}}}]")
    };
    let model = Model::start(&world, "openai", ["[n]", "{n: 7}"].map(|inputs| Step::Say(draft(inputs).leak())));
    let id = world.ok("goal count --detach");
    has(model.last_message(1), &["every input needs a default"]);
    assert_eq!(world.ok(&format!("runs {id} -f")), "7");
}

#[test]
fn the_repl_detaches_follows_and_cancels() {
    let world = waiting_world();
    let mut repl = Terminal::repl(&world);
    repl.enter("/flow w.yaml --detach", "/runs cancel");
    let id = last_run(&world)["id"].as_str().unwrap().to_owned();

    repl.press(&format!("/runs {id} -f\r"));
    repl.await_text(&format!("Run {id} of w"));
    repl.press("\x03");
    repl.await_text("No longer following");
    repl.await_prompt();
    assert_eq!(last_run(&world)["status"], "running");
    await_waiting(&world);
    repl.enter(&format!("/runs cancel {id}"), &format!("`/flow --resume {id}`"));

    repl.press(&format!("/flow --resume {id}\r"));
    repl.answer("[n] stop:", "r");
    await_waiting(&world);
    repl.press("\x03");
    repl.await_text("has stopped");
    repl.await_prompt();

    repl.enter(&format!("/flow --resume {id} --if-unknown repeat --detach"), "/runs cancel");
    await_waiting(&world);
    repl.press("\x04");
    repl.await_exit();
    world.write("work/go", "");
    await_status(&world, &id, "completed");
}
