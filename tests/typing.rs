//! Esc, and text that is typed while a turn runs.

use crate::support::model::{Model, Step, call};
use crate::support::terminal::{Terminal, WIDTHS, steady};
use crate::support::*;

pub(crate) const ESC: &str = "\x1b";

pub(crate) fn pasted(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~")
}

/// A world whose model first runs a command that lasts until [`release`], and then takes these steps.
pub(crate) fn held_turn(steps: impl IntoIterator<Item = Step>) -> (World, Model) {
    let world = World::with_config(json!({
        "mcpServers": {"s": {"command": "srv"}},
        "permissions": {"tool_overrides": {"bash": "allow", "s": "allow"}},
    }));
    world.script("hold", "touch @/held; until [ -e @/released ]; do sleep 0.02; done");
    let model = Model::start(&world, "openai", [call("bash", json!({"command": "hold"}))].into_iter().chain(steps));
    world.ok("mcp --wait");
    (world, model)
}

pub(crate) fn begin_turn(world: &World, repl: &mut Terminal) {
    repl.press("go\r");
    eventually(|| (repl.text(), world.path("held").exists()), |(_, is_held)| *is_held);
}

pub(crate) fn release(world: &World) {
    world.write("released", "");
}

#[track_caller]
pub(crate) fn await_end(repl: &mut Terminal, end: &str) -> String {
    eventually(|| repl.text(), |screen| screen.ends_with(end))
}

/// The rows from the first prompt on, without a spinner, chats' ids and the time that a call has taken.
pub(crate) fn steady_rows(repl: &mut Terminal, world: &World) -> String {
    let rows = steady(&repl.rows(), world);
    let rows = regex::Regex::new(r"[⠀-⣿] (.*?)( \(TIME\))?\n").unwrap().replace_all(&rows, "* $1\n");
    let rows = regex::Regex::new(r"\b[0-9a-f]{12}\b").unwrap().replace_all(&rows, "0123456789ab");
    rows[rows.find("\n> ").unwrap() + 1..].into()
}

fn write_call() -> Step {
    call("write", json!({"path": "a.txt", "content": "x"}))
}

#[test]
fn finished_lines_are_sent_in_order_and_an_unfinished_one_waits_at_the_prompt() {
    let (world, model) = held_turn([Step::Say("One."), Step::Say("Two."), Step::Say("Three.")]);
    let mut repl = Terminal::repl(&world);
    begin_turn(&world, &mut repl);

    // Arrows, Delete, Alt-B and a paste all start with the byte of Esc.
    repl.press("caféx\x7f 中文\x7f\x1b[D\x1b[3~\x1bb wrong\x17\r");
    repl.press(&format!("see {}\r", pasted("a\r\n\x1b[31mb\r")));
    repl.press("no\x15half");
    repl.await_text("half");
    release(&world);

    repl.await_text("Three.");
    await_end(&mut repl, "\n> half");
    assert_eq!([model.last_message(2), model.last_message(3)], ["café 中", "see a\nb"]);
    assert_eq!(model.requests().len(), 4);

    repl.enter(" done", "Done.");
    assert_eq!(model.last_message(4), "half done");
    has(world.read("home/history"), &["café 中"]);
}

#[test]
fn up_takes_a_queued_line_back_and_a_queued_command_is_run() {
    let (world, model) = held_turn([]);
    let mut repl = Terminal::repl(&world);
    begin_turn(&world, &mut repl);

    repl.press("/call s.echo a=1\rregret\r\x1b[Ated");
    repl.await_text("regretted");
    release(&world);

    repl.await_text(r#"{"a":1}"#);
    await_end(&mut repl, "\n> regretted");
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn after_esc_or_ctrl_c_what_was_typed_goes_back_to_the_prompt() {
    for key in [ESC, "\x1b\x1b", "\x03"] {
        let (world, model) = held_turn([]);
        let mut repl = Terminal::repl(&world);
        begin_turn(&world, &mut repl);

        repl.press(&format!("first\rsecond{key}"));
        repl.await_text("Cancelled.");
        await_end(&mut repl, "\n> first\nsecond");
        assert_eq!(model.requests().len(), 1);

        repl.enter("", "Done.");
        assert_eq!(model.last_message(1), "first\nsecond");
    }
}

#[test]
fn after_a_failure_what_was_typed_goes_back_to_the_prompt() {
    let (world, model) = held_turn([Step::Fail(400, &[], json!({"error": {"message": "no good"}}))]);
    let mut repl = Terminal::repl(&world);
    begin_turn(&world, &mut repl);

    repl.press("next\r");
    repl.await_text("queued");
    release(&world);

    repl.await_text("no good");
    await_end(&mut repl, "\n> next");
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn text_that_is_being_typed_neither_answers_a_question_nor_is_lost_to_it() {
    let (world, model) = held_turn([write_call(), Step::Say("One."), Step::Say("Two."), Step::Say("Three.")]);
    let mut repl = Terminal::repl(&world);
    begin_turn(&world, &mut repl);

    // The question arrives in the middle of the typing, which goes on.
    repl.press("y\rtell me wh");
    repl.await_text("tell me wh");
    release(&world);
    let keep_typing = || {
        repl.press("x\x7f");
        repl.text()
    };
    eventually(keep_typing, |screen| screen.contains("a.txt"));
    repl.press("x\x7f");
    sleep_seconds(0.1);
    repl.press("y");

    // Enter by itself would mean no.
    repl.answer("[n] no:", "");
    repl.await_text("is kept for after the turn");
    repl.answer("[n] no:", "not thiz\x7fs file");

    repl.await_text("Three.");
    has(model.last_message(2), &["not this file"]);
    assert_eq!([model.last_message(3), model.last_message(4)], ["y", "tell me why"]);
    assert!(!world.path("work/a.txt").exists());
}

#[test]
fn what_may_be_the_end_of_a_message_answers_a_question_only_when_confirmed() {
    let (world, _model) = held_turn([write_call()]);
    let mut repl = Terminal::repl(&world);
    begin_turn(&world, &mut repl);

    repl.press("use plan ");
    repl.await_text("use plan");
    release(&world);
    repl.answer("[n] no:", "c");
    repl.await_text("press Enter again");
    await_end(&mut repl, "[n] no: c");
    assert!(!world.path("work/a.txt").exists());

    repl.press("\r");
    await_end(&mut repl, "\n> use plan");
    // The typed line can be on the screen again while the call still runs.
    eventually(|| world.path("work/a.txt").exists(), |exists| *exists);
}

#[test]
fn a_paste_does_not_answer_a_question_and_esc_interrupts_it() {
    let world = World::new();
    let model = Model::start(&world, "openai", [write_call()]);
    let mut repl = Terminal::repl(&world);

    repl.press("go\r");
    await_end(&mut repl, "[n] no:");
    repl.press(&format!("{}\x1b[C", pasted("y\r")));
    await_end(&mut repl, "[n] no: y");

    repl.press(ESC);
    repl.await_text("Cancelled.");
    repl.await_prompt();
    assert_eq!(model.requests().len(), 1);
    assert!(!world.path("work/a.txt").exists());
}

#[test]
fn esc_interrupts_a_form_in_a_turn_and_in_a_call() {
    let world =
        World::with_config(json!({"mcpServers": {"s": {"command": "srv"}}, "permissions": {"mode": "autonomous"}}));
    let model = Model::start(&world, "openai", [call("s__ask", json!({}))]);
    world.ok("mcp --wait");
    let mut repl = Terminal::repl(&world);

    for line in ["go\r", "/call s.ask\r"] {
        repl.press(line);
        await_end(&mut repl, "Answer it? [Y/n]");
        repl.press(ESC);
        repl.await_prompt();
    }
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn an_esc_at_the_prompt_does_not_take_the_next_key() {
    let world = World::new();
    let mut repl = Terminal::repl(&world);

    repl.press(ESC);
    sleep_seconds(0.5);
    repl.press("hello");
    await_end(&mut repl, "> hello");
}

#[test]
fn ctrl_c_discards_the_line_and_twice_at_an_empty_prompt_exits() {
    let world = World::new();
    let mut repl = Terminal::repl(&world);

    repl.press("draft\x03");
    await_end(&mut repl, "> draft\n>");
    repl.press("\x03");
    await_end(&mut repl, "> draft\n>\nPress Ctrl-C again to exit.\n>");
    repl.press("\x03");
    repl.await_exit();
}

#[test]
fn the_screen_shows_what_is_typed_during_a_turn_and_after_esc() {
    for columns in WIDTHS {
        let (world, _model) = held_turn([]);
        let mut repl = Terminal::repl_at(&world, columns);
        begin_turn(&world, &mut repl);

        repl.await_text("bash hold");
        repl.press("then run the tests\rand tell me which of them are slow, and why");
        await_end(&mut repl, "why");
        insta::assert_snapshot!(format!("typed_{columns}"), steady_rows(&mut repl, &world));

        repl.press(ESC);
        repl.await_text("Cancelled.");
        await_end(&mut repl, "why");
        insta::assert_snapshot!(format!("interrupted_{columns}"), steady_rows(&mut repl, &world));
    }
}

#[test]
fn an_answer_that_wraps_can_be_corrected() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [write_call()]);
    let mut repl = Terminal::repl_at(&world, 40);

    repl.press("go\r");
    await_end(&mut repl, "[n] no:");
    repl.press(&format!("use {}\x17b.txt", "x".repeat(100)));
    let screen = await_end(&mut repl, "[n] no: use b.txt");
    assert_eq!(screen.matches("[n] no:").count(), 1);
    lacks(screen, &["xx"]);
}
