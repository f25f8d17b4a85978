//! What a permission prompt offers, and what each answer covers.

use crate::editors::{editor, new_session, prompt};
use crate::rules::bash;
use crate::support::model::{Model, Step, call};
use crate::support::terminal::Terminal;
use crate::support::*;

const QUESTION: &str = "[n] no:";

fn project() -> World {
    let world = World::new();
    world.script("python", "echo passed");
    world.write("work/build/kept", "");
    world
}

#[test]
fn approving_a_command_for_a_chat_covers_only_its_pattern() {
    let world = project();
    let first = [bash("python -m pytest -q"), Step::Say("First.")];
    let second = [bash("python -m pytest -x tests"), bash("python -m pytest; rm -rf build"), Step::Say("Second.")];
    let model = Model::start(&world, "openai", first.into_iter().chain(second));
    let mut repl = Terminal::repl(&world);

    repl.press("one\r");
    let offers = ["[c] Allow bash(python -m pytest*) for this chat", "[a] Always allow bash(python -m pytest*)"];
    has(repl.await_text(QUESTION), &offers);
    repl.answer(QUESTION, "c");
    repl.await_text("First.");
    repl.await_prompt();

    repl.press("two\r");
    repl.await_text("[c] Allow bash(python -m pytest*) and bash(rm -rf build) for this chat");
    repl.answer(QUESTION, "keep build, it takes an hour");
    repl.await_text("Second.");

    assert_eq!(model.last_message(3), "passed\n");
    has(model.last_message(4), &["bash was not run: the user said no", "keep build, it takes an hour"]);
    assert!(world.path("work/build/kept").exists());
    assert_eq!(world.json("permissions --json")["tool_overrides"], json!({}));
}

#[test]
fn always_saves_the_narrow_rule() {
    let world = project();
    let steps = [bash("echo hi"), Step::Say("First."), bash("echo again"), bash("rm -rf build"), Step::Say("Second.")];
    let model = Model::start(&world, "openai", steps);
    let mut repl = Terminal::repl(&world);
    repl.press("one\r");
    repl.answer(QUESTION, "yes but quietly");
    eventually(|| repl.text(), |screen| screen.matches(QUESTION).count() == 2);
    repl.answer(QUESTION, "a");
    repl.await_text("First.");

    assert_eq!(world.json("permissions --json")["tool_overrides"], json!({"bash(echo *)": "allow"}));
    assert_eq!(world.ok("-p two"), "Second.");
    assert_eq!(model.last_message(3), "again\n");
    has(model.last_message(4), &["bash needs permission"]);
}

#[test]
fn a_call_that_no_pattern_covers_is_approved_only_as_it_is() {
    let world = project();
    let steps = [bash("echo a >> log"), bash("echo a >> log"), bash("echo b >> log"), Step::Say("Done.")];
    let _model = Model::start(&world, "openai", steps);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    let turn = editor.begin("session/prompt", prompt(&session, "go"));

    let mut answer = |option: &str| {
        editor.answer("session/request_permission", json!({"outcome": {"outcome": "selected", "optionId": option}}))
    };
    let first = answer("chat");
    has(&first, &["echo a", "Allow exactly this call for this chat"]);
    lacks(&first, &["Always"]);
    has(answer("always"), &["echo b"]);

    editor.reply_to(turn);
    assert_eq!(world.read("work/log"), "a\na\n");
}

#[test]
fn approving_one_file_does_not_cover_a_secret_one() {
    let world = project();
    world.write("elsewhere/notes", "plain");
    world.write("work/.env", "TOKEN=planted");
    let read = |path: &str| call("read", json!({"path": path}));
    let model = Model::start(&world, "openai", [read("../elsewhere/notes"), read(".env"), Step::Say("Done.")]);
    let mut repl = Terminal::repl(&world);

    repl.press("go\r");
    repl.answer(QUESTION, "c");
    repl.await_text("read (the file may hold secrets)");
    repl.answer(QUESTION, "n use .env.example");
    repl.await_text("Done.");

    has(model.last_message(1), &["plain"]);
    assert_eq!(model.last_message(2), "Error: read was not run: the user said no, and added: use .env.example");
}
