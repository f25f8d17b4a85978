//! `chats show`, `search` and `delete`.

use crate::support::model::{Model, Step, call};
use crate::support::terminal::{Terminal, WIDTHS, steady};
use crate::support::*;

fn latest(world: &World) -> String {
    world.json("chats --json")[0]["id"].as_str().unwrap().into()
}

fn write_chat(world: &World, id: &str, lines: impl IntoIterator<Item = String>) {
    let header = json!({"version": 1, "title": id, "folder": "/project"}).to_string();
    let lines: String = [header].into_iter().chain(lines).map(|line| line + "\n").collect();
    world.write(&format!("home/chats/{id}.jsonl"), lines);
}

fn message(text: &str) -> String {
    json!({"role": "user", "parts": [{"type": "text", "text": text}]}).to_string()
}

fn files_in(world: &World, folder: &str) -> usize {
    std::fs::read_dir(world.path(folder)).unwrap().count()
}

#[test]
fn chats_are_listed_searched_shown_and_deleted_after_a_slash() {
    for width in WIDTHS {
        let world = World::new();
        world.write("work/notes.txt", "Pack the umbrella.");
        let _model =
            Model::start(&world, "openai", [call("read", json!({"path": "notes.txt"})), Step::Say("It will rain.")]);
        world.ok("-p 'Read my notes'");
        let path = world.path(&format!("home/chats/{}.jsonl", latest(&world)));
        let chat = std::fs::read_to_string(&path).unwrap().replace(world.path("work").to_str().unwrap(), "/project");
        let usage = world.read(&format!("home/usage/chat-{}.jsonl", latest(&world)));
        std::fs::remove_file(path).unwrap();
        world.write("home/chats/0123456789ab.jsonl", chat);
        world.write("home/usage/chat-0123456789ab.jsonl", usage);
        let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(3 * 3600);
        std::fs::File::open(world.path("home/chats/0123456789ab.jsonl")).unwrap().set_modified(earlier).unwrap();

        let mut terminal = Terminal::repl_at(&world, width);
        terminal.enter("/chats", "TOKENS");
        terminal.enter("/chats search THE UMBRELLA", "MATCH");
        terminal.enter("/chats show 0123", "It will rain.");
        terminal.enter("/chats delete 0123", "Deleted");
        terminal.enter("/chats", "No chats yet.");
        insta::assert_snapshot!(format!("chats_at_{width}"), steady(&terminal.rows(), &world));
    }
}

#[test]
fn show_gives_every_message_as_json_and_nothing_that_drives_a_terminal() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [call("read", json!({"path": "gone"})), Step::Say("No\x1b[2J.")]);
    world.pipe("Read\n/compact\n", "");
    let id = latest(&world);

    let chat = world.json(&format!("chats show {} --json", &id[..4]));
    let error = &chat["messages"][2]["text"];
    let expected = json!([
        {"role": "user", "text": "Read", "images": 0},
        {"role": "assistant", "text": "", "model": "openai/m", "calls": [{"id": "id0", "name": "read", "arguments": {"path": "gone"}}]},
        {"role": "result", "id": "id0", "text": error, "is_error": true, "images": 0},
        {"role": "assistant", "text": "No\x1b[2J.", "model": "openai/m", "calls": []},
        {"role": "summary", "text": "Done."},
    ]);
    assert_eq!(chat, merged(world.json("chats --json")[0].clone(), json!({"messages": expected})));
    assert_eq!(world.json(&format!("chats --json show {id}")), chat);
    has(error, &["gone"]);

    has(world.ok(&format!("chats show {id}")), &["\nNo.\n"]);
    world.run("chats show nope").ends(2, &["there is no chat nope"]);
}

#[test]
fn a_large_chat_is_shown_whole_and_in_order() {
    let world = World::new();
    let texts: Vec<_> = (0..40).map(|index| format!("{index} {}", "é".repeat(50_000))).collect();
    write_chat(&world, "large", texts.iter().map(|text| message(text)));

    let chat = world.json("chats show large --json");
    assert!(chat["messages"].as_array().unwrap().iter().map(|message| &message["text"]).eq(&texts));
}

#[test]
fn search_finds_what_was_said_and_not_how_it_is_stored() {
    let world = World::new();
    let answer = json!({"role": "assistant", "text": "", "calls": [{"id": "1", "name": "bash", "arguments": {"command": "echo \"a\\b\""}}]});
    write_chat(&world, "first", [message("Line one\nA long way from here to ÜBER (.*) there")]);
    write_chat(&world, "second", [answer.to_string(), message("there")]);
    let search = |words: &str| {
        let found = world.json(&format!("chats search {words} --json"));
        let mut ids: Vec<_> =
            found.as_array().unwrap().iter().map(|chat| chat["id"].as_str().unwrap().to_owned()).collect();
        ids.sort();
        ids.join(" ")
    };

    for (words, ids) in
        [("über", "first"), ("'(.*)'", "first"), (r#"'"a\b"'"#, "second"), ("THERE", "first second"), ("role", "")]
    {
        assert_eq!(search(words), ids, "{words}");
    }
    assert_eq!(world.json("chats search über --json")[0]["excerpt"], "…ng way from here to ÜBER (.*) there");
    world.run("chats search there --limit 1").ends(0, &["raise --limit"]);
    world.run("chats search ' '").ends(2, &["give a text"]);
}

#[test]
fn delete_removes_the_chats_own_files_and_keeps_what_it_spent() {
    let world = World::new();
    let long = || call("bash", json!({"command": "seq 100000"}));
    let _model = Model::start(&world, "openai", [long(), Step::Say("A."), long(), Step::Say("B.")]);
    world.ok("-p kept --allow bash");
    let kept = latest(&world);
    world.ok("-p private --allow bash");
    assert_eq!([files_in(&world, "home/chats"), files_in(&world, "home/results")], [4, 2]);

    world.run("chats delete ''").ends(2, &["give the id"]);
    world.ok(&format!("chats delete {}", latest(&world)));
    assert_eq!([files_in(&world, "home/chats"), files_in(&world, "home/results")], [2, 1]);
    assert_eq!(latest(&world), kept);
    has(world.ok("usage"), &["(deleted)", "Total: 36 in"]);
    lacks(world.ok("usage --json"), &["private"]);
}

#[test]
fn a_chat_cannot_be_deleted_during_a_turn_and_a_client_that_has_it_open_is_told() {
    let world = World::new();
    let model = Model::start(&world, "openai", [Step::Stall("Well ")]);
    let mut terminal = Terminal::repl(&world);
    terminal.press("hello\r");
    terminal.await_text("Well");
    let delete = format!("chats delete {}", latest(&world));
    world.run(&delete).ends(1, &["in the middle of a turn"]);

    terminal.press("\x03");
    terminal.await_text("usage unknown");
    terminal.await_prompt();
    world.ok(&delete);
    terminal.enter("again", "this chat was deleted");
    assert_eq!((model.requests().len(), files_in(&world, "home/chats")), (1, 0));
}

#[test]
fn deleting_the_current_chat_starts_a_new_one() {
    let world = World::new();
    let model = Model::start(&world, "openai", []);
    write_chat(&world, "current", [message("private")]);

    world.pipe("/chats delete current\nhello\n", "--chat current").ends(0, &["starts a new chat", "Done."]);
    lacks(model.body(0), &["private"]);
    assert_ne!(latest(&world), "current");
}

#[test]
fn a_damaged_chat_is_listed_shown_as_far_as_it_can_be_and_deleted() {
    let world = World::new();
    write_chat(&world, "partly", [message("before"), r#"{"role":"odd"}"#.into(), "{\"torn".into(), message("after")]);
    world.write("home/chats/wholly.jsonl", "not a chat");

    let shown = world.run("chats show partly --json");
    shown.ends(1, &["a line that clotho did not write"]);
    assert_eq!(serde_json::from_str::<Value>(&shown.stdout).unwrap()["messages"][1]["text"], "after");
    assert_eq!(world.json("chats search after --json")[0]["id"], "partly");

    has(world.ok("chats"), &["wholly", "(unreadable)"]);
    world.run("chats show wholly").ends(1, &["wholly.jsonl:1:1: the file is damaged"]);
    world.ok("chats delete wholly");
    world.ok("chats delete partly");
    assert_eq!(files_in(&world, "home/chats"), 0);
}
