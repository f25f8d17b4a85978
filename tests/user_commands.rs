//! `!command` in the REPL, and Tab completion of paths.

use crate::support::model::{Model, Step};
use crate::support::terminal::Terminal;
use crate::support::*;
use crate::typing::{ESC, await_end, pasted};

fn start() -> (World, Model) {
    let world = World::new();
    let model = Model::start(&world, "openai", []);
    (world, model)
}

#[test]
fn a_commands_output_reaches_the_model_once_with_the_next_message() {
    let (world, model) = start();
    model.set_profile(&world, json!({"api_key": "sk-planted7f3a9c2e81d4"}));
    world.write("work/key", "sk-planted7f3a9c2e81d4\n");
    world.script("own-shell", "echo in my shell; exec sh \"$@\"");
    let world = world.setting("SHELL", "own-shell");
    let mut repl = Terminal::repl(&world);

    repl.enter("!cat key; echo @key >&2; exit 3", "[exit status: 3]");
    assert_eq!(model.requests().len(), 0);

    repl.enter("why?", "Done.");
    let attached = "Before this message, the user ran a command:\n$ cat key; echo @key >&2; exit 3\n\
                    in my shell\n[secret]\n@key\n[exit status: 3]\n";
    has(model.last_message(0), &["why?\n<attachments>\n", attached]);
    assert_eq!(world.json("chats --json")[0]["title"], "why?");

    repl.press("again\r");
    eventually(|| model.requests().len(), |count| *count == 2);
    assert_eq!(model.last_message(1), "again");
}

#[test]
fn a_commands_output_is_neither_lost_nor_repeated_when_a_turn_fails() {
    let world = World::new();
    let refusal = Step::Fail(400, &[], json!({"error": {"message": "no good"}}));
    let model = Model::start(&world, "openai", [refusal]);
    let mut repl = Terminal::repl(&world);

    repl.enter("!echo planted-$((6*7))", "planted-42");
    repl.enter("/skill:missing", "there is no skill");
    repl.enter("first", "no good");
    repl.enter("second", "Done.");
    assert_eq!(model.body(1).to_string().matches("planted-42").count(), 1);
}

#[test]
fn a_command_reads_the_terminal_and_gets_ctrl_c() {
    let (world, _model) = start();
    let mut repl = Terminal::repl(&world);

    repl.press("!printf 'Name:'; read name; echo hello $name\r");
    repl.answer("\nName:", "Ada");
    repl.await_text("hello Ada");
    repl.await_prompt();

    repl.press("!echo one; exec sleep 600\r");
    await_end(&mut repl, "\none");
    repl.press("\x03");
    repl.await_text("SIGINT");
    repl.await_prompt();

    repl.press("!trap 'echo ignored' INT; echo two; while :; do sleep 0.05; done\r");
    await_end(&mut repl, "\ntwo");
    repl.press("\x03");
    await_end(&mut repl, "ignored");
    repl.press("\x03");
    repl.await_text("SIGKILL");
    repl.await_prompt();
}

#[test]
fn what_a_command_leaves_running_does_not_hold_the_prompt() {
    let (world, _model) = start();
    world.script("server", "until [ -e go ]; do sleep 0.02; done; echo log && touch alive");
    let mut repl = Terminal::repl(&world);

    repl.enter("!server & echo $((6*7))", "42");
    world.write("work/go", "");
    eventually(|| world.path("work/alive").exists(), |is_alive| *is_alive);
}

#[test]
fn pasted_text_that_starts_with_a_bang_is_run_only_if_the_user_says_so() {
    let (world, model) = start();
    let mut repl = Terminal::repl(&world);

    repl.press(&format!("{}\r", pasted("!touch never")));
    await_end(&mut repl, "send it to the model:");
    repl.press(ESC);
    await_end(&mut repl, "\n> !touch never");
    repl.press("\r");
    repl.answer("send it to the model:", "s");
    repl.await_text("Done.");
    repl.await_prompt();
    assert_eq!(model.last_message(0), "!touch never");

    repl.press(&format!("{}\r", pasted("!echo $((6*7))")));
    repl.answer("send it to the model:", "r");
    repl.await_text("42");
    repl.await_prompt();

    repl.enter(&format!("!{}", pasted("echo $((6*8))")), "48");
    assert!(!world.path("work/never").exists());
    lacks(world.read("home/history"), &["never"]);
}

#[test]
fn piped_text_and_arguments_are_never_run() {
    let (world, model) = start();

    world.pipe("!touch never\n", "").ends(0, &["only when it is typed"]);
    world.ok("-p '!touch never'");
    Terminal::start(&world, "'!touch never'").await_text("Done.");

    assert_eq!([0, 1, 2].map(|index| model.last_message(index)), ["!touch never"; 3]);
    assert!(!world.path("work/never").exists());
}

#[test]
fn tab_completes_paths() {
    let world = World::new();
    for file in ["work/my plan.md", "work/src/deep/parser.rs", "work/built/parser.o", "user/todo"] {
        world.write(file, "");
    }
    world.write("work/.gitignore", "built");
    let mut repl = Terminal::repl(&world);

    for (keys, completed) in [
        ("see @s\t\t\t", "> see @src/deep/parser.rs"),
        ("@my\t", "> @my\\ plan.md"),
        ("@\"my p\t", "> @\"my plan.md\""),
        ("@~/t\t", "> @~/todo"),
        ("@PARS\t", "> @src/deep/parser.rs"),
        ("!cat my\\ \t", "> !cat my\\ plan.md"),
        ("/cle\t", "> /clear"),
    ] {
        repl.press(&format!("\x15{keys}"));
        await_end(&mut repl, completed);
    }
}
