//! `/undo`.

use std::os::unix::fs::{PermissionsExt, symlink};

use clotho_shared::files::Draft;

use crate::builtins::kernel_can_confine;
use crate::editors::{editor, new_session, prompt};
use crate::support::model::{Model, Step, call};
use crate::support::terminal::{Terminal, WIDTHS, steady};
use crate::support::*;

fn write(path: &str, content: &str) -> Step {
    call("write", json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> Step {
    call("edit", json!({"path": path, "old_string": old, "new_string": new}))
}

fn bash(command: &str) -> Step {
    call("bash", json!({"command": command}))
}

#[test]
fn it_restores_each_byte_and_removes_what_was_created() {
    for flag in ["", "--sandbox"] {
        if flag == "--sandbox" && !kernel_can_confine() {
            continue;
        }
        let world = World::new();
        world.write("work/run.sh", "one\r\ntwo\r\n");
        std::fs::set_permissions(world.path("work/run.sh"), PermissionsExt::from_mode(0o750)).unwrap();
        std::fs::write(world.path("work/latin1"), b"caf\xe9").unwrap();
        symlink("latin1", world.path("work/link")).unwrap();
        let steps = [
            edit("run.sh", "one", "1"),
            edit("run.sh", "two", "2"),
            write("link", "replaced"),
            write("new/deep/a", "a"),
            call("toolflow", json!({"flow": "echo b |> write 'new/b'"})),
            call("agent", json!({"description": "d", "prompt": "task"})),
            write("by-agent", "c"),
        ];
        let model = Model::start(&world, "openai", steps);

        let outcome = world.pipe("go\n/undo\nand now?\n", &format!("--yolo {flag}"));
        outcome.ends(0, &["Restored run.sh, latin1. Removed new/deep/a, new/b, by-agent."]);
        assert_eq!(world.read("work/run.sh"), "one\r\ntwo\r\n");
        assert_eq!(mode_of(world.path("work/run.sh")), 0o750);
        assert_eq!(std::fs::read(world.path("work/link")).unwrap(), b"caf\xe9");
        assert!(world.path("work/link").is_symlink());
        assert!(!world.path("work/new").exists() && !world.path("work/by-agent").exists());
        has(&model.requests().last().unwrap().json, &["The user ran /undo. Restored run.sh"]);
    }
}

#[test]
fn each_undo_goes_one_turn_further_back_and_skips_turns_that_only_talked() {
    let world = World::new();
    let done = || Step::Say("Done.");
    let _model = Model::start(&world, "openai", [write("a", "1"), done(), write("a", "2"), done()]);
    let mut repl = Terminal::start(&world, "--yolo");
    repl.await_prompt();
    repl.enter("/undo", "nothing to undo");
    for message in ["first", "second", "why?"] {
        repl.enter(message, message);
    }

    repl.enter("/undo", "Restored a.");
    assert_eq!(world.read("work/a"), "1");
    repl.enter("/undo", "Removed a.");
    assert!(!world.path("work/a").exists());
}

#[test]
fn it_changes_nothing_if_a_file_has_changed_since() {
    let cases = [
        ("echo mine >> b", "b: it has changed since"),
        ("rm b", "b: it has changed since"),
        ("mv b c; ln -s c b", "b: it has changed since"),
    ];
    for (command, cause) in cases {
        let world = World::new();
        world.write("work/a", "old");
        world.write("work/b", "old");
        let _model = Model::start(&world, "openai", [write("a", "new"), write("b", "new"), bash(command)]);

        world.pipe("go\n/undo\n", "--yolo").ends(0, &["nothing was undone", cause]);
        assert_eq!(world.read("work/a"), "new");
    }
}

#[test]
fn a_change_between_two_edits_is_not_lost() {
    let world = World::new();
    world.write("work/a", "one two\n");
    let _model = Model::start(&world, "openai", [edit("a", "one", "1"), bash("echo mine >> a"), edit("a", "two", "2")]);

    world.pipe("go\n/undo\n", "--yolo").ends(0, &["nothing was undone", "between two of the model's edits"]);
    assert_eq!(world.read("work/a"), "1 2\nmine\n");
}

#[test]
fn a_file_written_by_way_of_a_missing_folder_is_restored_and_not_removed() {
    let world = World::new();
    world.write("work/a", "mine");
    let _model = Model::start(&world, "openai", [write("missing/../a", "new")]);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);

    let turn = editor.begin("session/prompt", prompt(&session, "go"));
    let asked =
        editor.answer("session/request_permission", json!({"outcome": {"outcome": "selected", "optionId": "once"}}));
    assert_eq!(asked["toolCall"]["content"][0]["oldText"], "mine");
    editor.reply_to(turn);
    assert_eq!(world.read("work/a"), "new");

    editor.request("session/prompt", prompt(&session, "/undo"));
    assert_eq!(world.read("work/a"), "mine");
    assert!(!world.path("work/missing").exists());
}

#[test]
fn a_message_that_is_refused_during_a_turn_does_not_split_that_turn() {
    let world = World::with_config(json!({"permissions": {"tool_overrides": {"*": "allow"}}}));
    let steps = [write("a", "1"), bash("touch waiting; until [ -e go ]; do sleep 0.05; done"), write("b", "2")];
    let _model = Model::start(&world, "openai", steps);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);

    let turn = editor.begin("session/prompt", prompt(&session, "go"));
    eventually(|| world.path("work/waiting").exists(), |exists| *exists);
    for message in ["hurry", "/undo"] {
        has(editor.request("session/prompt", prompt(&session, message)), &["in the middle of another turn"]);
    }
    world.write("work/go", "");
    editor.reply_to(turn);

    editor.request("session/prompt", prompt(&session, "/undo"));
    has(json!(editor.unread), &["Removed a, b."]);
}

#[test]
fn a_write_that_is_cancelled_halfway_is_finished_and_can_be_undone() {
    for sandbox in [false, kernel_can_confine()] {
        let config = json!({"sandbox": {"enabled": sandbox}, "permissions": {"tool_overrides": {"*": "allow"}}});
        let world = World::with_config(config);
        let _model = Model::start(&world, "openai", [write("a", "new")]);
        let mut editor = editor(&world);
        let session = new_session(&mut editor, &world);
        let file = world.path("work/a");

        let lock = Draft::create(&file).unwrap();
        let turn = editor.begin("session/prompt", prompt(&session, "go"));
        eventually(|| file.exists(), |exists| *exists);
        editor.notify("session/cancel", json!({"sessionId": session["sessionId"]}));
        assert_eq!(editor.reply_to(turn)["stopReason"], "cancelled");
        drop(lock);

        eventually(|| world.read("work/a"), |text| text == "new");
        let undo = || editor.request("session/prompt", prompt(&session, "/undo"));
        eventually(undo, |reply| reply["stopReason"] == "end_turn");
        assert!(!file.exists());
    }
}

/// Limit: What `/undo` keeps
#[test]
fn a_file_over_the_limit_is_named_and_left() {
    for (size, outcome) in [(16 << 20, "Restored big."), ((16 << 20) + 1, "big: it was too large")] {
        let world = World::new().capped();
        world.write("work/big", "x".repeat(size));
        let _model = Model::start(&world, "openai", [write("big", "small")]);
        world.pipe("go\n/undo\n", "--yolo").ends(0, &[outcome]);
    }
}

#[test]
fn it_names_the_calls_that_it_cannot_undo_and_not_those_that_were_refused() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    let steps = [write("a", "1"), bash("rm x"), Step::Say("Done."), bash("touch b"), call("s__info", json!({}))];
    let _model = Model::start(&world, "openai", steps);

    let outcome = world.pipe("first\nsecond\n/undo\n/undo\n", "--yolo --deny 'bash(rm *)'");
    let expected =
        "That turn changed no file with write or edit. /undo cannot undo bash, s__info, which that turn ran.";
    outcome.ends(0, &[&format!("{expected}\nRemoved a.\n")]);
    assert!(world.path("work/b").exists());
}

#[test]
fn on_screen() {
    for columns in WIDTHS {
        let world = World::with_config(json!({"permissions": {"mode": "autonomous"}}));
        world.write("work/a", "one\n");
        let _model = Model::start(&world, "openai", [edit("a", "one", "1"), write("b", "2\n"), bash("true")]);
        let mut repl = Terminal::repl_at(&world, columns);
        repl.enter("go", "Done.");

        world.write("work/b", "mine\n");
        repl.enter("/undo", "nothing was undone");
        world.write("work/b", "2\n");
        repl.enter("/undo", "Restored");

        // Where the error wraps depends on the length of the temporary folder's path.
        let rows = steady(&repl.text(), &world);
        let error = &rows[rows.find("error:").unwrap()..rows.rfind("\n> /undo").unwrap()];
        let rows = rows.replace(error, &error.replace('\n', " "));
        insta::assert_snapshot!(format!("at_{columns}"), rows[rows.find("> /undo").unwrap()..]);
    }
}
