//! Python Clotho's saved chats. Its own code wrote the samples, around a scripted model and a short system prompt.

use crate::editors::{editor, prompt};
use crate::stored::world_from;
use crate::support::model::{Model, PROVIDERS};
use crate::support::*;

/// It has images, calls, calls that were cancelled, and a compaction.
const TRIP: &str = "3f2b8c1e-7a4d-4e9b-9c55-0d1e2f3a4b5c";

fn original(world: &World) -> (String, std::time::SystemTime) {
    let path = format!("home/projects/{TRIP}.jsonl");
    (world.read(&path), world.path(&path).metadata().unwrap().modified().unwrap())
}

fn listed(world: &World) -> Vec<String> {
    let row = |chat: &Value| ["title", "source"].map(|key| chat[key].as_str().unwrap()).join(", ");
    let mut rows: Vec<_> = world.json("chats --json").as_array().unwrap().iter().map(row).collect();
    rows.sort();
    rows
}

#[test]
fn they_are_listed_shown_and_searched_without_being_copied() {
    let (_remote, world) = world_from("python-clotho");
    let _model = Model::start(&world, "openai", []);
    let before = original(&world);

    assert_eq!(listed(&world), ["Plan my trip, python_clotho", "Say hello, python_clotho"]);
    insta::assert_snapshot!("python_chat", world.ok("chats show 3f2b"));
    assert_eq!(world.json("chats search zürich --json")[0]["id"], TRIP);
    assert_eq!(world.json("chats search 'own system prompt' --json"), json!([]));
    world.pipe("/context\n", "--chat 3f2b").ends(0, &["It will rain.", "tool results"]);

    assert_eq!(original(&world), before);
    assert!(!world.path("home/chats").exists());
}

#[test]
fn one_that_is_continued_becomes_a_chat_of_ours_with_its_whole_history() {
    for provider in PROVIDERS {
        let (_remote, world) = world_from("python-clotho");
        let model = Model::start(&world, provider, []);
        let before = original(&world);
        let history = world.json("chats show 3f2b --json")["messages"].clone();

        world.run("-p next --chat 3f2b").ends(0, &["was with claude-sonnet-4-5, which no profile has"]);
        world.ok("-p again --chat 3f2b");
        for body in [model.body(0).to_string(), model.body(1).to_string()] {
            has(&body, &["trip to Zürich", "iVBORw0KGgo", "example.com/map.png", "no such file"]);
            lacks(&body, &["Where to?", "Its own system prompt"]);
            assert_eq!([body.matches("umbrella").count(), body.matches("was cancelled").count()], [1, 2]);
        }

        assert_eq!(original(&world), before);
        assert_eq!(listed(&world), ["Plan my trip, clotho", "Say hello, python_clotho"]);
        let continued = world.json("chats show 3f2b --json")["messages"].as_array().unwrap().clone();
        assert_eq!(json!(continued[..continued.len() - 4]), history);
    }
}

#[test]
fn an_editor_resumes_one_with_the_profile_that_has_its_model() {
    let (_remote, world) = world_from("python-clotho");
    let model = Model::start(&world, "anthropic", []);
    let profile = |name: &str| json!({"provider": "anthropic", "model": name, "base_url": model.url()});
    world.write(
        "home/profiles.json",
        json!({"default": "a", "profiles": {"a": profile("m"), "b": profile("claude-sonnet-4-5")}}),
    );

    let mut editor = editor(&world);
    let session = json!({"sessionId": TRIP, "cwd": world.path("work"), "mcpServers": []});
    editor.request("session/load", session.clone());
    has(json!(editor.unread), &["Plan my trip", "toolu_4", "Two more dots."]);
    assert_eq!(editor.request("session/prompt", prompt(&session, "next"))["stopReason"], "end_turn");
    assert_eq!(model.body(0)["model"], "claude-sonnet-4-5");
}

#[test]
fn one_that_an_earlier_release_has_deleted_stays_hidden() {
    let (_remote, world) = world_from("python-clotho");
    world.write(&format!("home/chats/{TRIP}.deleted"), "");
    assert_eq!(listed(&world), ["Say hello, python_clotho"]);
}

#[test]
fn delete_hides_one_and_names_the_file_that_it_leaves() {
    for is_continued in [false, true] {
        let (_remote, world) = world_from("python-clotho");
        let _model = Model::start(&world, "openai", []);
        let before = original(&world);
        if is_continued {
            world.ok("-p next --chat 3f2b");
        }

        world.run("chats delete 3f2b").ends(0, &["To erase that too: rm ", &format!("projects/{TRIP}.jsonl")]);
        assert_eq!(listed(&world), ["Say hello, python_clotho"]);
        assert_eq!(world.json("chats search umbrella --json"), json!([]));
        world.run(&format!("-p next --chat {TRIP}")).ends(2, &["there is no chat"]);
        assert_eq!(original(&world), before);
    }
}

#[test]
fn a_sloppy_line_costs_only_itself_and_is_reported() {
    let world = World::new();
    let model = Model::start(&world, "openai", []);
    let lines = [
        "\u{feff}{\"role\": \"user\", \"content\": \"caf\\u00e9\"}\r",
        "",
        r#"{"role": "assistant", "content": ""}"#,
        r#"{"role": "user", "content": "cut of"#,
        r#"{"role": "tool", "content": [{"type": "tool_result", "tool_use_id": "lost", "content": "an orphan"}]}"#,
        r#"{"role": "narrator", "content": "odd"}"#,
        r#"{"role": "user", "content": [{"type": "image", "data": "AAAA"}, {"type": "video", "name": "clip"}]}"#,
        r#"{"role": "assistant", "content": [{"type": "text", "text": "The end."}]}"#,
    ];
    world.write("home/projects/sloppy.jsonl", lines.join("\n"));

    assert_eq!(world.json("chats search CAFÉ --json")[0]["title"], "café");
    world.run("chats show sloppy").ends(1, &["The end.", "line 4 of ", "and 1 more cannot be read"]);
    world.run("-p next --chat sloppy").ends(0, &["line 4 of "]);

    let sent = model.body(0)["messages"].as_array().unwrap().clone();
    let roles: Vec<_> = sent.iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "user", "user", "assistant", "user"]);
    has(json!(sent), &["café", "an orphan", "3 bytes of an image", "clip"]);
}
