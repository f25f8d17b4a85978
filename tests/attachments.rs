//! `@file` in a message, and an editor's links to files.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::editors::{editor, new_session};
use crate::support::model::Model;
use crate::support::terminal::Terminal;
use crate::support::*;
use crate::typing::pasted;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\nplanted";

fn world() -> (World, Model) {
    let world = World::new();
    world.write("work/notes.txt", "one\ntwo\nthree\n");
    let model = Model::start(&world, "openai", []);
    (world, model)
}

#[test]
fn files_lines_and_folders_are_attached_after_what_was_typed() {
    let (world, model) = world();
    world.write("work/my plan.md", "a plan");
    world.write("work/src/deep/a.rs", "");
    world.write("work/todo", "shop");
    let typed = r#"Is @notes.txt:2-2 in @"my plan.md" (or @todo)? See @src, and @src."#;

    let outcome = world.run_with("-p", |command| command.arg(typed));
    assert_eq!((outcome.ok(), outcome.stderr), ("Done.".into(), String::new()));
    let attached = [
        "The file notes.txt, with line numbers:\n2\ttwo\n[The file goes on; read it with offset 3.]",
        "The file my plan.md, with line numbers:\n1\ta plan",
        "The file todo, with line numbers:\n1\tshop",
        "The files in the folder src:\nsrc/deep/a.rs",
    ];
    assert_eq!(model.last_message(0), format!("{typed}\n<attachments>\n{}\n</attachments>", attached.join("\n")));

    assert_eq!(world.json("chats --json")[0]["title"], typed);
    has(world.ok("calls"), &["read", "notes.txt", "glob"]);
}

#[test]
fn addresses_decorators_packages_and_piped_text_attach_nothing() {
    let (world, model) = world();
    let typed = "ada@notes.txt wrote @property for @types/node in `x @notes.txt`";

    let outcome = world.pipe("@notes.txt", &format!("-p '{typed}'"));
    assert_eq!(outcome.stderr, "");
    assert_eq!(model.last_message(0), format!("{typed}\n@notes.txt"));
}

#[test]
fn a_scripts_text_needs_permission_for_a_file_outside_the_folder() {
    let (world, model) = world();
    world.write("user/diary", "planted");
    let text = "See @~/diary, @../user/diary and @~/";

    let printed = world.run(&format!("-p '{text}'"));
    printed.ends(0, &["~/diary is not attached", "--allow"]);
    assert_eq!(printed.ok(), "Done.");
    assert_eq!(world.pipe(&format!("{text}\n"), "").ok(), "Done.");
    assert_eq!([model.last_message(0), model.last_message(1)], [text; 2]);

    world.ok("-p --allow 'read(~/diary)' @~/diary");
    has(model.last_message(2), &["1\tplanted"]);
}

#[test]
fn a_mention_adds_no_events_to_a_scripts_json() {
    let (world, model) = world();
    world.write("user/diary", "planted");

    let count_events = |text: &str| world.ok(&format!("-p --json '{text}'")).lines().count();
    assert_eq!(count_events("@notes.txt @~/diary @missing.txt"), count_events("hello"));
    has(model.last_message(0), &["three"]);
}

#[test]
fn only_a_name_that_is_typed_at_the_prompt_is_permission() {
    let (world, model) = world();
    world.write("user/diary", "planted");
    let refuse = |terminal: &mut Terminal| {
        terminal.answer("[n] no:", "n");
        terminal.await_text("Done.");
    };

    Terminal::repl(&world).enter("@~/diary", "Done.");
    has(model.last_message(0), &["1\tplanted"]);

    let mut repl = Terminal::repl(&world);
    repl.press(&format!("explain {}\r", pasted("this @~/diary")));
    refuse(&mut repl);
    refuse(&mut Terminal::start(&world, "@~/diary"));
    refuse(&mut Terminal::start(&world, "-p @~/diary"));
    for index in 1..=3 {
        lacks(model.last_message(index), &["planted"]);
    }

    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    editor.request("session/prompt", merged(session, json!({"prompt": [{"type": "text", "text": "@~/diary"}]})));
    has(model.last_message(4), &["1\tplanted"]);
}

#[test]
fn an_image_is_attached_as_an_image() {
    let (world, model) = world();
    std::fs::write(world.path("work/shot.png"), PNG).unwrap();

    world.ok("-p 'What is in @shot.png?'");
    has(model.body(0), &[&format!("data:image/png;base64,{}", BASE64_STANDARD.encode(PNG))]);
}

#[test]
fn a_file_that_is_missing_binary_or_huge_is_reported_and_the_message_is_sent() {
    let (world, model) = world();
    std::fs::write(world.path("work/a.bin"), b"\xff\xfe").unwrap();
    world.write("work/zeros", "planted\0");
    world.write("work/fake.png", "planted");
    world.write("work/long.log", "line\n".repeat(5000));
    world.write("work/wide.js", "é".repeat(100_000));

    world.run("-p '@note.txt @a.bin @zeros @fake.png @notes.txt:9 @long.log @wide.js'").ends(
        0,
        &[
            "there is no file note.txt",
            "a.bin is not UTF-8 text",
            "it is not text",
            "a model takes only a PNG",
            "it does not have that many lines",
            "long.log was cut to 2000 lines",
            "wide.js was cut to 50 kB",
        ],
    );
    let message = model.last_message(0);
    has(&message, &["read it with offset 2001"]);
    lacks(&message, &["planted"]);
    assert!(message.len() < 80_000);

    Terminal::repl(&world).enter("@a.bin", "Done.");
    has(model.last_message(1), &["a.bin is not attached"]);
}

#[test]
fn secret_files_denied_files_and_links_out_of_the_folder_are_not_attached_unasked() {
    let (world, model) = world();
    world.write("work/.env", "A=planted-env");
    world.write("work/private/a.txt", "planted-private");
    world.write("user/diary", "planted-diary");
    world.write("home/other", "planted-home");
    std::os::unix::fs::symlink(world.path("user/diary"), world.path("work/readme")).unwrap();
    std::os::unix::fs::symlink(world.path("work/private/a.txt"), world.path("work/alias")).unwrap();

    let mut repl = Terminal::start(&world, "--deny 'read(private/**)'");
    repl.await_prompt();
    repl.press("@.env @private/a.txt @alias @readme @../home/other\r");
    for path in [".env", "readme", "../home/other"] {
        repl.await_text(&format!("path: {path}"));
        repl.answer("[n] no:", "n");
    }
    has(repl.await_text("Done."), &["may hold secrets", "read(private/**)"]);
    assert_eq!(model.last_message(0).matches("is not attached").count(), 5);
    lacks(model.last_message(0), &["planted"]);

    world.ok("-p --deny read @notes.txt");
    lacks(model.last_message(1), &["three"]);

    world.run("-p '@.env @readme'").ends(0, &["may hold secrets"]);
    lacks(model.last_message(2), &["planted"]);

    world.ok("-p --allow 'read(.env)' @.env");
    has(model.last_message(3), &["planted-env"]);
}

#[test]
fn the_user_is_asked_about_a_secret_file_and_known_secrets_are_redacted() {
    let (world, model) = world();
    model.set_profile(&world, json!({"api_key": "sk-planted7f3a9c2e81d4"}));
    world.write("work/.env", "MODE=quiet\nKEY=sk-planted7f3a9c2e81d4");
    let mut repl = Terminal::repl(&world);

    repl.press("check @.env\r");
    repl.answer("[n] no:", "y");
    repl.await_text("Done.");
    has(model.last_message(0), &["MODE=quiet", "KEY=[secret]"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_sandbox_holds_for_an_attachment() {
    let (world, model) = world();
    world.write("user/diary", "planted");

    world.run("-p --sandbox --yolo '@~/diary @notes.txt'").ends(0, &["the sandbox is on"]);
    has(model.last_message(0), &["three"]);
    lacks(model.last_message(0), &["planted"]);
}

#[test]
fn an_editors_link_attaches_the_file_and_history_shows_only_its_name() {
    let (world, model) = world();
    world.write("work/my plan.md", "first\nsecond\n");
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    let uri = format!("file://{}/my%20plan.md#L2:2", world.path("work").display());
    let prompt = json!([
        {"type": "text", "text": "explain"},
        {"type": "resource_link", "name": "my plan.md", "uri": uri},
        {"type": "resource", "resource": {"uri": "memo://a", "text": "embedded"}},
    ]);

    editor.request("session/prompt", merged(session.clone(), json!({"prompt": prompt})));
    has(model.last_message(0), &["2\tsecond", "embedded"]);
    lacks(model.last_message(0), &["first"]);

    editor.unread.clear();
    editor.request("session/load", merged(session, json!({"cwd": world.path("work"), "mcpServers": []})));
    has(json!(editor.unread), &["explain\\n@my plan.md"]);
    lacks(json!(editor.unread), &["second", "embedded"]);
}
