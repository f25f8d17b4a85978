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
