//! `--thinking` and `--max-steps`.

use crate::editors::{editor, new_session, prompt};
use crate::support::model::{Model, Step, call};
use crate::support::rpc::Rpc;
use crate::support::*;

fn refusal(message: &str) -> Step {
    Step::Fail(400, &[], json!({"error": {"message": message}}))
}

/// The members of a request that say how much to think.
fn settings(body: &Value) -> Value {
    let mut members = body.get("generationConfig").unwrap_or(body).as_object().unwrap().clone();
    members.retain(|key, _| ["think", "reasoning", "output_config"].iter().any(|start| key.starts_with(start)));
    members.into()
}

fn budget(tokens: u32) -> Value {
    json!({"thinking": {"type": "enabled", "budget_tokens": tokens}})
}

fn adaptive(effort: &str) -> Value {
    json!({"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}})
}

fn gemini(more: Value) -> Value {
    json!({"thinkingConfig": merged(json!({"includeThoughts": true}), more)})
}

#[test]
fn each_api_gets_the_level_in_the_form_that_its_model_takes() {
    let world = World::new();
    for (provider, name, level, expected) in [
        ("anthropic", "claude-sonnet-5", "high", adaptive("high")),
        ("anthropic", "claude-opus-4-6", "low", adaptive("low")),
        ("anthropic", "claude-haiku-4-5", "high", budget(16_384)),
        ("anthropic", "qwen3", "medium", budget(4096)),
        ("anthropic", "claude-sonnet-5", "off", json!({"thinking": {"type": "disabled"}})),
        ("responses", "m", "medium", json!({"reasoning": {"effort": "medium", "summary": "auto"}})),
        ("responses", "m", "off", json!({"reasoning": {"effort": "none"}})),
        ("openai", "m", "HIGH", json!({"reasoning_effort": "high"})),
        ("openai", "m", "off", json!({"reasoning_effort": "none"})),
        ("gemini", "gemini-flash-latest", "low", gemini(json!({"thinkingLevel": "LOW"}))),
        ("gemini", "gemini-flash-latest", "off", json!({"thinkingConfig": {"thinkingLevel": "MINIMAL"}})),
        ("gemini", "gemini-2.5-pro", "low", gemini(json!({"thinkingBudget": 1024}))),
        ("gemini", "gemini-2.5-flash", "off", json!({"thinkingConfig": {"thinkingBudget": 0}})),
        ("ollama", "m", "high", json!({"think": "high"})),
        ("ollama", "m", "off", json!({"think": false})),
    ] {
        let model = Model::start(&world, provider, []);
        world.ok(&format!("-p go --model {name} --thinking {level}"));
        assert_eq!(settings(&model.body(0)), expected, "{provider} {name} {level}");
    }
}

#[test]
fn the_profile_gives_the_default_level_and_a_budget_leaves_room_for_the_answer() {
    let world = World::new();
    let model = Model::start(&world, "anthropic", []);
    world.ok("-p go");
    model.set_profile(&world, json!({"thinking": "high", "max_output_tokens": 8000}));
    world.ok("-p go");
    world.ok("-p go --thinking low");
    assert_eq!([0, 1, 2].map(|index| settings(&model.body(index))), [json!({}), budget(4000), budget(1024)]);

    model.set_profile(&world, json!({"thinking": "lots"}));
    world.run("-p go").ends(2, &["profiles.json", "use off, low, medium or high"]);
}

#[test]
fn a_model_that_refuses_one_form_gets_the_other_without_a_warning() {
    let world = World::new();
    for (provider, name, error, expected) in [
        ("anthropic", "claude-x", "adaptive thinking is not supported on this model", budget(1024)),
        ("anthropic", "alias", r#""thinking.type.enabled" is not supported for this model."#, adaptive("low")),
        ("gemini", "m", "Thinking level is not supported for this model.", gemini(json!({"thinkingBudget": 1024}))),
        ("ollama", "m", r#"think value "low" is not supported for this model"#, json!({"think": true})),
    ] {
        let model = Model::start(&world, provider, [refusal(error)]);
        for index in [1, 2] {
            let outcome = world.run(&format!("-p go --model {name} --thinking low"));
            assert_eq!((outcome.ok().as_str(), outcome.stderr.as_str()), ("Done.", ""));
            assert_eq!(settings(&model.body(index)), expected, "{provider}");
        }
    }
}

#[test]
fn a_model_that_refuses_the_level_is_asked_without_it_with_a_warning() {
    let world = World::new();
    for (provider, error, times, expected) in [
        ("anthropic", "'m' does not support thinking.", 1, json!({})),
        ("responses", "Unsupported value for 'reasoning.effort'.", 1, json!({"reasoning": {"summary": "auto"}})),
        ("responses", "Unsupported parameter: 'reasoning'.", 2, json!({})),
        ("openai", "Unrecognized request argument supplied: reasoning_effort", 1, json!({})),
        ("gemini", "Thinking is not supported by this model.", 2, json!({})),
        ("ollama", r#""m" does not support thinking"#, 1, json!({})),
    ] {
        let model = Model::start(&world, provider, vec![refusal(error); times]);
        world.run("-p go --thinking high").ends(0, &["Done.", "the model refused `thinking`"]);
        assert_eq!(settings(&model.body(times)), expected, "{provider}");
    }
}

#[test]
fn a_level_that_is_refused_in_both_forms_does_not_change_the_form_of_the_next() {
    let world = World::new();
    let refusals = [refusal("Thinking level MINIMAL is not supported."), refusal("Budget 0 is invalid.")];
    let model = Model::start(&world, "gemini", refusals);

    world.run("-p go --thinking off").ends(0, &["the model refused `thinking`"]);
    world.ok("-p go --thinking high");
    assert_eq!(settings(&model.body(3)), gemini(json!({"thinkingLevel": "HIGH"})));
}

#[test]
fn a_models_name_in_an_error_is_not_taken_for_a_refusal() {
    let world = World::new();
    let model = Model::start(&world, "openai", [refusal("There is no model Qwen3-Thinking.")]);

    let outcome = world.run("-p go --model Qwen3-Thinking --thinking high");
    outcome.ends(1, &["There is no model"]);
    lacks(outcome.stderr, &["refused `thinking`"]);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn the_thinking_of_each_api_reaches_an_editor_once() {
    let world = World::new();
    let reasoning = json!({"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]});
    let ending = json!({"type": "response.completed", "response": {"output": [reasoning]}});
    let streamed = json!({"type": "response.reasoning_summary_text.delta", "delta": "Hm."});
    let block = json!({"type": "thinking", "thinking": "Hm."});
    let candidate = json!({"content": {"parts": [{"text": "Hm.", "thought": true}]}, "finishReason": "STOP"});

    for (provider, events) in [
        ("openai", vec![json!({"choices": [{"delta": {"reasoning_content": "Hm."}, "finish_reason": "stop"}]})]),
        ("responses", vec![streamed, ending.clone()]),
        ("responses", vec![ending]),
        ("anthropic", vec![json!({"type": "message", "content": [block], "stop_reason": "end_turn"})]),
        ("gemini", vec![json!({"candidates": [candidate]})]),
        ("ollama", vec![json!({"message": {"thinking": "Hm."}, "done": true})]),
    ] {
        let _model = Model::start(&world, provider, [Step::Events(events)]);
        let mut editor = editor(&world);
        let session = new_session(&mut editor, &world);
        editor.request("session/prompt", prompt(&session, "go"));

        let updates = editor.unread.iter().map(|message| &message["params"]["update"]);
        let thoughts = updates.filter(|update| update["sessionUpdate"] == "agent_thought_chunk");
        assert_eq!(thoughts.map(|update| &update["content"]["text"]).collect::<Vec<_>>(), ["Hm."], "{provider}");
    }
}

#[test]
fn the_message_at_the_limit_of_steps_gives_the_number_and_the_flag() {
    let world = World::new();
    let model = Model::start(&world, "openai", vec![call("glob", json!({"pattern": "*"})); 9]);

    let outcome = world.run("-p go --max-steps 2");
    outcome.ends(1, &["limit of steps, 2;", "--max-steps"]);
    assert_eq!((outcome.stderr.matches("limit of steps").count(), model.requests().len()), (1, 2));
    world.run("-p go --max-steps 0").ends(2, &["a whole number above 0"]);

    let mut editor = Rpc::start(world.command("acp --max-steps 1 --thinking low"));
    editor.request("initialize", json!({"protocolVersion": 1}));
    let session = new_session(&mut editor, &world);
    assert_eq!(editor.request("session/prompt", prompt(&session, "go"))["stopReason"], "max_turn_requests");
    has(json!(editor.unread), &["limit of steps, 1;", "--max-steps"]);
    assert_eq!(model.body(2)["reasoning_effort"], "low");

    world.write("work/w.yaml", "name: w\nagents: {a: {description: d, maxTurns: 1}}\nsteps: [{id: s, agent: a}]");
    world.run("flow w.yaml --max-steps 3 --thinking high").ends(1, &["limit of steps, 3,"]);
    assert_eq!((model.requests().len(), &model.body(5)["reasoning_effort"]), (6, &json!("high")));
}
