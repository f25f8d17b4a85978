//! What an editor gets over ACP besides turns: commands, the choice of a model, and the saved chats.

use crate::editors::{editor, new_session, prompt};
use crate::support::model::{Model, call};
use crate::support::rpc::Rpc;
use crate::support::*;

const SKILL: &str = "---\nname: deploy\ndescription: Ships the site\n---\nRun the ship script.\n";

/// What the agent says in reply to a message.
fn send(editor: &mut Rpc, session: &Value, text: &str) -> String {
    editor.unread.clear();
    assert_eq!(editor.request("session/prompt", prompt(session, text))["stopReason"], "end_turn");
    let updates = editor.unread.iter().map(|message| &message["params"]["update"]);
    let chunks = updates.filter(|update| update["sessionUpdate"] == "agent_message_chunk");
    chunks.map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
}

fn add_second_profile(world: &World) {
    let mut profiles = world.read_json("home/profiles.json");
    profiles["profiles"]["big"] = merged(profiles["profiles"]["test"].clone(), json!({"model": "large"}));
    world.write("home/profiles.json", profiles);
}

#[test]
fn commands_skills_and_prompts_are_offered_as_soon_as_a_session_is_open() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    world.write("home/skills/deploy/SKILL.md", SKILL);
    let mut editor = editor(&world);
    new_session(&mut editor, &world);
    assert_eq!(editor.unread, [] as [Value; 0]);

    let mut next_names = || -> Vec<Value> {
        let commands = editor.expect("session/update")["params"]["update"]["availableCommands"].take();
        commands.as_array().unwrap().iter().map(|command| command["name"].clone()).collect()
    };
    let names = eventually(&mut next_names, |names| names.len() > 9);
    assert_eq!(
        names[..10],
        ["compact", "context", "kill", "model", "ps", "skills", "undo", "usage", "deploy", "s:greet"]
    );
}

#[test]
fn a_command_is_answered_without_the_model() {
    let world = World::with_config(json!({"permissions": {"tool_overrides": {"write": "allow"}}}));
    world.write("home/skills/deploy/SKILL.md", SKILL);
    let model = Model::start(&world, "openai", [call("write", json!({"path": "a_b_c", "content": "x"}))]);
    add_second_profile(&world);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    send(&mut editor, &session, "go");

    assert_eq!(send(&mut editor, &session, "/undo"), "```\nRemoved a_b_c.\n```\n");
    has(send(&mut editor, &session, "/usage"), &["openai/m: ", " in, "]);
    has(send(&mut editor, &session, "/ps"), &["no background commands"]);
    has(editor.request("session/prompt", prompt(&session, "/kill 3")), &["no background command 3"]);
    has(send(&mut editor, &session, "/skills"), &["deploy: Ships the site"]);
    has(send(&mut editor, &session, "/context"), &["built-in tools", "are in use for openai/m"]);
    has(send(&mut editor, &session, "/model big"), &["This chat uses openai/large", "Also available: openai/m"]);
    has(json!(editor.unread), &["config_option_update", r#""currentValue":"big""#]);
    has(editor.request("session/prompt", prompt(&session, "/undo it all")), &["takes no arguments"]);
    assert_eq!(model.requests().len(), 2);

    send(&mut editor, &session, "/deploy now");
    has(model.body(2), &["Run the ship script."]);
    has(send(&mut editor, &session, "/compact"), &["Compacted."]);
}

#[test]
fn each_session_has_its_own_choice_of_model() {
    let world = World::new();
    let model = Model::start(&world, "openai", []);
    add_second_profile(&world);
    let mut editor = editor(&world);
    let [first, second] = [(); 2].map(|()| new_session(&mut editor, &world));

    let offered = &first["configOptions"][0];
    assert_eq!((&offered["category"], &offered["currentValue"]), (&json!("model"), &json!("test")));
    has(&offered["options"], &["openai/large (profile big)", "openai/m (profile test)"]);

    let choose = |value: &str| json!({"sessionId": first["sessionId"], "configId": "model", "value": value});
    assert_eq!(editor.request("session/set_config_option", choose("big"))["configOptions"][0]["currentValue"], "big");
    assert_eq!(editor.request("session/set_config_option", choose("unknown"))["code"], -32602);
    send(&mut editor, &first, "go");
    send(&mut editor, &second, "go");
    assert_eq!([0, 1].map(|request| model.body(request)["model"].take()), ["large", "m"]);

    let place = json!({"sessionId": first["sessionId"], "cwd": world.path("work"), "mcpServers": []});
    let mut later = crate::editors::editor(&world);
    assert_eq!(later.request("session/resume", place)["configOptions"][0]["currentValue"], "big");
    lacks(json!(later.unread), &["user_message_chunk"]);
}

#[test]
fn saved_chats_are_listed_by_folder_in_pages_and_can_be_deleted() {
    let world = World::new();
    let _model = Model::start(&world, "openai", []);
    world.ok("-p 'the only one here'");
    for number in 0..100 {
        let header = json!({"version": 1, "title": "elsewhere", "folder": "/elsewhere"});
        world.write(&format!("home/chats/{number:012}.jsonl"), format!("{header}\n"));
    }
    let mut editor = editor(&world);

    let first = editor.request("session/list", json!({}));
    let second = editor.request("session/list", json!({"cursor": first["nextCursor"]}));
    assert_eq!([&first, &second].map(|page| page["sessions"].as_array().unwrap().len()), [100, 1]);
    assert_eq!(second["nextCursor"], Value::Null);

    let here = json!({"cwd": world.path("work")});
    let sessions = editor.request("session/list", here.clone())["sessions"].take();
    assert_eq!((sessions.as_array().unwrap().len(), &sessions[0]["title"]), (1, &json!("the only one here")));

    for _ in 0..2 {
        assert_eq!(editor.request("session/delete", json!({"sessionId": sessions[0]["sessionId"]})), json!({}));
    }
    assert_eq!(editor.request("session/list", here)["sessions"], json!([]));
}
