//! `clotho acp`.

use crate::support::model::{Model, Step, call};
use crate::support::rpc::Rpc;
use crate::support::*;

pub(crate) fn editor(world: &World) -> Rpc {
    let mut editor = Rpc::start(world.command("acp"));
    assert_eq!(editor.request("initialize", json!({"protocolVersion": 1}))["agentCapabilities"]["loadSession"], true);
    editor
}

pub(crate) fn new_session(editor: &mut Rpc, world: &World) -> Value {
    editor.request("session/new", json!({"cwd": world.path("work"), "mcpServers": []}))
}

pub(crate) fn prompt(session: &Value, text: &str) -> Value {
    json!({"sessionId": session["sessionId"], "prompt": [{"type": "text", "text": text}]})
}

#[test]
fn an_editors_session_has_its_own_folder_and_servers_and_can_be_loaded_again() {
    let world = World::new();
    let model = Model::start(&world, "openai", [call("brought__info", json!({})), Step::Say("Seen.")]);
    world.write("project/file", "");
    let server =
        json!({"name": "brought", "command": world.path("bin/srv"), "args": [], "env": [{"name": "K", "value": "v"}]});
    let place = json!({"cwd": world.path("project"), "mcpServers": [server]});
    let mut first = editor(&world);

    let session = first.request("session/new", place.clone());
    let turn = first.begin("session/prompt", prompt(&session, "look"));
    let asked =
        first.answer("session/request_permission", json!({"outcome": {"outcome": "selected", "optionId": "once"}}));

    assert_eq!(asked["toolCall"]["title"], json!("brought__info"));
    assert_eq!(first.reply_to(turn)["stopReason"], json!("end_turn"));

    let info: Value = serde_json::from_str(&model.last_message(1)).unwrap();
    assert_eq!(info["cwd"], json!(world.path("project")));
    assert_eq!(info["env"]["K"], json!("v"));
    has(json!(first.unread), &["tool_call_update", "brought:greet"]);
    assert_eq!(world.server("brought"), Value::Null);

    drop(first);
    await_gone(&info["pid"]);

    let mut second = editor(&world);
    second.request("session/load", merged(place, session));
    has(json!(second.unread), &["user_message_chunk", "look", "Seen."]);
}

#[test]
fn a_cancel_that_follows_its_prompt_at_once_is_not_lost() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [Step::Stall("Well ")]);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    let turn = editor.begin("session/prompt", prompt(&session, "go"));

    editor.notify("session/cancel", session);
    assert_eq!(editor.reply_to(turn)["stopReason"], "cancelled");
    assert_eq!(editor.request("no/such/method", json!({}))["code"], -32601);
}

#[test]
fn a_commands_output_arrives_while_it_runs_and_an_edit_has_its_diff() {
    for sandbox in [false, crate::builtins::kernel_can_confine()] {
        let config = json!({"sandbox": {"enabled": sandbox}, "permissions": {"tool_overrides": {"*": "allow"}}});
        let world = World::with_config(config).setting("GEMINI_API_KEY", "planted3");
        world.write("work/a", "planted3\n");
        let command = "cat a; printf working; until [ -e go ]; do sleep 0.05; done; echo; seq 20000; exit 1";
        let edit = json!({"path": "a", "old_string": "planted", "new_string": "new"});
        let model = Model::start(&world, "openai", [call("bash", json!({"command": command})), call("edit", edit)]);
        let mut editor = editor(&world);
        let session = new_session(&mut editor, &world);

        let turn = editor.begin("session/prompt", prompt(&session, "go"));
        let live = eventually(
            || editor.expect("session/update")["params"]["update"].take(),
            |update| update["content"][0]["content"]["text"] == "```\n[secret]\nworking\n```\n",
        );
        assert_eq!((&live["status"], &live["_meta"]), (&json!("in_progress"), &json!({"clotho/output": true})));

        world.write("work/go", "");
        editor.reply_to(turn);
        has(model.last_message(1), &["[secret]\nworking\n1\n", "[This was cut", "\n20000\n[exit status: 1]"]);

        let mut contents = editor.unread.iter().map(|message| &message["params"]["update"]["content"][1]);
        let diff = contents.find(|content| content["type"] == "diff").unwrap();
        assert_eq!((&diff["path"], &diff["newText"]), (&json!(world.path("work/a")), &json!("new3\n")));
    }
}

#[test]
fn a_command_is_in_its_calls_title_and_whole_in_its_permission_question() {
    let world = World::new();
    let command = "echo '# one'\necho '\u{202E}two'";
    let _model = Model::start(&world, "openai", [call("bash", json!({"command": command}))]);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);

    let turn = editor.begin("session/prompt", prompt(&session, "go"));
    let asked =
        editor.answer("session/request_permission", json!({"outcome": {"outcome": "selected", "optionId": "once"}}));
    editor.reply_to(turn);
    let title = "bash echo '# one' echo 'two'";
    assert_eq!(asked["toolCall"]["title"], "bash");
    assert_eq!(asked["toolCall"]["content"][0]["content"]["text"], "```\necho '# one'\necho '\\u{202e}two'\n```\n");

    let updates = || editor.unread.iter().map(|message| &message["params"]["update"]);
    assert_eq!(updates().filter_map(|update| update.get("title")).collect::<Vec<_>>(), ["bash", title, title]);
    let ended = updates().find(|update| update["status"] == "completed").unwrap();
    assert_eq!(ended["content"][0]["content"]["text"], "```\n# one\n\u{202E}two\n```\n");
}
