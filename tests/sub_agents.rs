//! The `agent` tool.

use crate::editors::{editor, new_session, prompt};
use crate::support::model::{Model, Step, call};
use crate::support::*;

fn hand_on(prompt: &str) -> Step {
    call("agent", json!({"description": "look around", "prompt": prompt}))
}

fn hand_on_with(tools: &[&str]) -> Step {
    call("agent", json!({"description": "look around", "prompt": "task", "tools": tools}))
}

fn tool_names(model: &Model, request: usize) -> Vec<String> {
    model.tools(request).into_iter().map(|(name, _)| name).collect()
}

#[test]
fn a_sub_agent_has_a_fresh_context_and_only_its_answer_comes_back() {
    let world = World::new();
    world.write("work/notes.txt", "bulky details");
    let steps = [hand_on("count the notes"), call("read", json!({"path": "notes.txt"})), Step::Say("One note.")];
    let model = Model::start(&world, "openai", steps);

    assert_eq!(world.ok("-p 'the first question'"), "Done.");
    assert_eq!(model.last_message(1), "count the notes");
    lacks(model.body(1), &["the first question"]);
    has(model.last_message(2), &["bulky details"]);
    assert_eq!(model.last_message(3), "One note.");
    lacks(model.body(3), &["bulky details"]);

    assert_eq!(world.json("chats --json").as_array().unwrap().len(), 1);
    has(world.ok("calls"), &["agent", "look around", "notes.txt"]);
}

#[test]
fn its_parents_rules_hold_for_it() {
    let world = World::new();
    let write = call("write", json!({"path": "a", "content": ""}));
    let model = Model::start(&world, "openai", [hand_on("task"), call("bash", json!({"command": "touch a"})), write]);

    world.run("-p go --deny bash");
    has(model.last_message(2), &["--deny"]);
    has(model.last_message(3), &["needs permission"]);
    assert!(!world.path("work/a").exists());
}

#[test]
fn it_cannot_hand_on_more_tools_than_it_was_given() {
    let world = World::new();
    let steps = [
        hand_on_with(&["read", "agent", "toolflow"]),
        hand_on_with(&["bash"]),
        hand_on_with(&["*"]),
        call("bash", json!({"command": "touch a", "run_in_background": true})),
        call("toolflow", json!({"flow": "echo x |> write 'a'"})),
    ];
    let model = Model::start(&world, "openai", steps);

    world.ok("-p go --yolo");
    has(model.last_message(2), &["you have no tool `bash`"]);
    for request in [1, 3] {
        assert_eq!(tool_names(&model, request), ["read", "toolflow", "agent"]);
    }
    has(model.last_message(4), &["There is no tool `bash`"]);
    has(model.last_message(5), &["not granted"]);
    assert!(!world.path("work/a").exists());
}

/// Limit: Sub-agents
#[test]
fn sub_agents_go_three_deep_and_a_turn_starts_ten() {
    let world = World::new().capped();
    let model = Model::start(&world, "openai", (0..4).map(|_| hand_on("deeper")));
    world.ok("-p go");
    let has_agent = [2, 3].map(|request| tool_names(&model, request).contains(&"agent".into()));
    assert_eq!(has_agent, [true, false]);
    has(model.last_message(4), &["There is no tool `agent`"]);

    let many = (0..11).map(|_| ("agent", json!({"description": "d", "prompt": "task"})));
    let model = Model::start(&world, "openai", [Step::Call(many.collect())]);
    world.ok("-p go");
    assert_eq!(model.requests().len(), 12);
    assert_eq!(model.body(11).to_string().matches("a turn may start 10 sub-agents").count(), 1);
}

#[test]
fn its_failure_is_a_result_and_the_turn_goes_on() {
    let world = World::new();
    let failure = Step::Fail(400, &[], json!({"error": {"message": "no such luck"}}));
    let model = Model::start(&world, "openai", [hand_on("task"), failure, hand_on(" ")]);

    assert_eq!(world.ok("-p go"), "Done.");
    has(model.last_message(2), &["the sub-agent failed", "no such luck"]);
    has(model.last_message(3), &["the prompt is empty"]);
}

#[test]
fn its_calls_show_under_its_own_and_a_cancel_ends_them() {
    let world = World::new();
    let command = call("bash", json!({"command": "echo $$ > pid; sleep 300"}));
    let _model = Model::start(&world, "openai", [hand_on("task"), command]);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);

    let turn = editor.begin("session/prompt", prompt(&session, "go"));
    let asked =
        editor.answer("session/request_permission", json!({"outcome": {"outcome": "selected", "optionId": "once"}}));
    let pid = eventually(|| world.read("work/pid"), |pid| pid.ends_with('\n'));
    editor.notify("session/cancel", json!({"sessionId": session["sessionId"]}));
    assert_eq!(editor.reply_to(turn)["stopReason"], "cancelled");
    await_gone(pid);

    let updates: Vec<_> = editor.unread.iter().map(|message| &message["params"]["update"]).collect();
    let began = |title: &str| *updates.iter().find(|update| update["title"] == title).unwrap();
    let [bash, agent] = ["bash", "agent"].map(began);
    assert_eq!(bash["_meta"]["clotho/parent"], agent["toolCallId"]);
    assert_eq!(bash["toolCallId"], asked["toolCall"]["toolCallId"]);

    let failed: Vec<_> = updates.iter().filter(|update| update["status"] == "failed").collect();
    let failed: Vec<_> = failed.iter().map(|update| &update["toolCallId"]).collect();
    assert_eq!(failed, [&bash["toolCallId"], &agent["toolCallId"]]);
}

#[test]
fn a_rule_turns_it_off() {
    let world = World::new();
    let model = Model::start(&world, "openai", [hand_on("task")]);
    world.ok("-p go --deny agent");
    assert!(!tool_names(&model, 0).contains(&"agent".into()));
    has(model.last_message(1), &["There is no tool `agent`"]);
}

#[test]
fn a_servers_tool_named_agent_keeps_its_name() {
    let world =
        World::with_servers(json!({"s": merged(fixture(json!({"TOOLS": "@/tools"})), json!({"tool_prefix": ""}))}));
    world.write("tools", json!([{"name": "agent"}]));
    let model = Model::start(&world, "openai", [call("agent", json!({}))]);

    world.ok("-p go --yolo");
    assert_eq!(tool_names(&model, 0).iter().filter(|name| *name == "agent").count(), 1);
    assert_eq!(model.last_message(1), "agent of fixture got {}");
}
