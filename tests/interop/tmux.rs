//! The live area in tmux, which wraps its rows again when the window shrinks.

use super::*;
use crate::support::model::{Model, call};
use crate::support::terminal::steady;

#[test]
#[ignore = "interop"]
fn a_window_that_shrinks_keeps_what_was_printed_and_no_live_row() {
    let world = world(json!({})).setting("LANG", "C.UTF-8");
    world.script("build", "printf '%070d\\n' 1 2; until [ -e go ]; do sleep 0.05; done");
    let steps = [call("bash", json!({"command": "echo first"})), call("bash", json!({"command": "build"}))];
    let _model = Model::start(&world, "openai", steps);

    // In the foreground, so that it ends with the test.
    let _server = Running::of(&mut outside(&world, "tmux -D -S @/tmux"));
    eventually(|| world.path("tmux").exists(), |exists| *exists);
    let tmux = |line: &str| run(&world, &format!("tmux -u -S @/tmux {line}")).ok();
    let await_text = |needle: &str| eventually(|| tmux("capture-pane -p -S -"), |screen| screen.contains(needle));

    tmux(&format!("new-session -d -x 80 -y 24 '{} -p go --yolo; sleep 60'", executable()));
    await_text("0002");
    tmux("resize-window -x 40");
    await_text("000…");
    world.write("work/go", "");

    let screen = steady(&await_text("Done."), &world);
    assert!(screen.starts_with("✓ bash echo first (TIME)\n  │ first\n✓ bash build (TIME)\n"), "{screen}");
}
