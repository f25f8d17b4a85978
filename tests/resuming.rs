//! Starting the REPL, `/clear`, and `--continue`.

use crate::support::model::{Model, Step};
use crate::support::terminal::{Terminal, WIDTHS};
use crate::support::*;
use crate::typing::steady_rows;

#[test]
fn continue_takes_this_folders_latest_chat() {
    let world = World::new();
    let model = Model::start(&world, "openai", []);
    world.write("other/file", "");

    world.run("-c -p hello").ends(2, &["there is no chat to continue in"]);
    world.run("-c").ends(2, &["there is no chat to continue in"]);
    world.run("-c --chat abc").ends(2, &["cannot be used with"]);

    world.ok("-p older");
    world.ok("-p latest");
    world.run_with("-p elsewhere", |command| command.current_dir(world.path("other"))).ok();

    assert_eq!(world.ok("--continue -p more"), "Done.");
    has(&model.body(3)["messages"], &["latest", "more"]);
    lacks(&model.body(3)["messages"], &["older\"", "elsewhere\""]);

    has(Terminal::start(&world, "-c").await_prompt(), &["> latest", "> more"]);
}

#[test]
fn clear_starts_a_new_chat_and_exit_says_how_to_resume() {
    let world = World::new();
    let model = Model::start(&world, "openai", [Step::Say("One."), Step::Say("Two.")]);
    let mut repl = Terminal::repl(&world);

    repl.enter("planted-first", "One.");
    repl.enter("!echo planted-$((6*7))", "planted-42");
    repl.enter("/clear", "goes back");
    repl.enter("second", "Two.");
    lacks(model.body(1), &["planted-"]);

    repl.press("\x04");
    repl.await_exit();
    let chats = world.json("chats --json");
    let id = |index: usize| chats[index]["id"].as_str().unwrap();
    has(repl.text(), &[&format!("`/chat {}` goes back", id(1)), &format!("`clotho --chat {}`", id(0))]);

    let mut unused = Terminal::repl(&world);
    unused.enter("/clear", "This is chat");
    unused.press("\x04");
    unused.await_exit();
    lacks(unused.text(), &["resume", "goes back"]);
}

#[test]
fn the_prompt_does_not_wait_for_servers_and_reports_them_later() {
    let world = World::with_servers(json!({
        "slow": {"command": "late", "args": ["srv"]},
        "broken": {"command": "late", "args": ["sh", "-c", "echo no database >&2; exit 1"]},
    }));
    world.script("late", "until [ -e @/go ]; do sleep 0.02; done; exec \"$@\"");
    let mut repl = Terminal::repl(&world);
    assert_eq!(repl.text().matches("starting").count(), 2);

    repl.press("half a li");
    world.write("go", "");
    repl.await_text("slow is ready, with 12 tools");
    repl.await_text("no database");
    eventually(|| repl.text(), |screen| screen.ends_with("\n> half a li"));
}

#[test]
fn help_lists_the_keys_and_the_forms() {
    World::new().pipe("/help\n", "").ends(0, &["/clear", "@FILE", "!COMMAND", "Esc", "Ctrl-D"]);
}

#[test]
fn the_screen_shows_a_command_attachments_and_the_chat_resumed_as_it_was_typed() {
    for columns in WIDTHS {
        let world = World::new();
        world.write("work/src/main.rs", "fn main() {\n}\n");
        std::fs::write(world.path("work/logo.png"), b"\x89PNG").unwrap();
        let _model = Model::start(&world, "openai", []);
        let mut repl = Terminal::repl_at(&world, columns);

        repl.enter("!ls src; false", "[exit status: 1]");
        repl.enter("Do @src/main.rs, @src and @logo.png match @plan.md?", "Done.");
        repl.enter("/clear", "goes back");
        insta::assert_snapshot!(format!("attached_{columns}"), steady_rows(&mut repl, &world));

        let mut resumed = Terminal::start_at(&world, "-c", columns);
        resumed.await_text("Done.");
        resumed.await_prompt();
        resumed.press("\x04");
        resumed.await_exit();
        insta::assert_snapshot!(format!("resumed_{columns}"), steady_rows(&mut resumed, &world));
    }
}
