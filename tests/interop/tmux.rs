//! The live area in tmux, which wraps its rows again when the window shrinks, and has its own idea of an emoji's width.

use super::*;
use crate::support::model::{Model, call};
use crate::support::terminal::steady;

const WAIT: &str = "until [ -e go ]; do sleep 0.05; done";

/// Runs `clotho -p` in a window of 80 columns.
fn start(world: &World) -> Running {
    // In the foreground, so that it ends with the test.
    let server = Running::of(&mut outside(world, "tmux -D -S @/tmux"));
    eventually(|| world.path("tmux").exists(), |exists| *exists);
    tmux(world, &format!("new-session -d -x 80 -y 24 '{} -p go --yolo; sleep 60'", executable()));
    server
}

fn tmux(world: &World, line: &str) -> String {
    run(world, &format!("tmux -u -S @/tmux {line}")).ok()
}

#[track_caller]
fn await_text(world: &World, needle: &str) -> String {
    eventually(|| tmux(world, "capture-pane -p -S -"), |screen| screen.contains(needle))
}

#[test]
#[ignore = "interop"]
fn a_window_that_shrinks_keeps_what_was_printed_and_no_live_row() {
    let world = world(json!({})).setting("LANG", "C.UTF-8");
    world.script("build", &format!("printf '%070d\\n' 1 2; {WAIT}"));
    let steps = [call("bash", json!({"command": "echo first"})), call("bash", json!({"command": "build"}))];
    let _model = Model::start(&world, "openai", steps);
    let _server = start(&world);

    await_text(&world, "0002");
    tmux(&world, "resize-window -x 40");
    await_text(&world, "000…");
    world.write("work/go", "");

    let screen = steady(&await_text(&world, "Done."), &world);
    assert!(screen.starts_with("✓ bash echo first (TIME)\n  │ first\n✓ bash build (TIME)\n"), "{screen}");
}

#[test]
#[ignore = "interop"]
fn a_row_that_is_wider_than_expected_leaves_no_live_row() {
    let world = world(json!({})).setting("LANG", "C.UTF-8");
    // tmux 3.3 gives each of these four columns, where newer terminals give it two.
    world.script("build", &format!("echo {}; {WAIT}", "👍🏽".repeat(30)));
    let _model = Model::start(&world, "openai", [call("bash", json!({"command": "build"}))]);
    let _server = start(&world);

    await_text(&world, "│ 👍");
    world.write("work/go", "");
    let screen = await_text(&world, "Done.");
    assert_eq!(screen.matches("bash build").count(), 1, "{screen}");
}
