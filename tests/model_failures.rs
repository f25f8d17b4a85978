//! What happens when a provider is busy, refuses a request, or breaks off its answer.

use crate::chat::world;
use crate::support::model::{Model, PROVIDERS, Step, call};
use crate::support::model_events::{delta, events, finish, frame, message, without_end};
use crate::support::*;

pub(crate) fn refusal(message: &str) -> Step {
    Step::Fail(400, &[], json!({"error": {"message": message}}))
}

fn ending(name: &str, response: Value) -> Value {
    json!({"type": format!("response.{name}"), "response": response})
}

#[test]
fn a_busy_provider_is_retried_after_the_delay_it_gives() {
    let world = world(json!({}));

    for provider in PROVIDERS {
        let limited = match provider {
            "gemini" => {
                Step::Fail(429, &[], json!({"error": {"message": "quota", "details": [{"retryDelay": "0.01s"}]}}))
            }
            _ => Step::Fail(429, &[("retry-after", "0")], json!({"error": {"message": "slow down"}})),
        };
        let model = Model::start(
            &world,
            provider,
            [limited, Step::Fail(529, &[("retry-after-ms", "5")], json!({"error": {"message": "Overloaded"}}))],
        );
        world.run("-p go").ends(0, &["is busy (Overloaded); trying again", "Done."]);
        assert_eq!(model.requests().len(), 3);
    }

    let model = Model::start(
        &world,
        "openai",
        [
            Step::Fail(429, &[("retry-after", "3600")], json!({})),
            Step::Fail(429, &[], json!({"error": {"code": "insufficient_quota"}})),
        ],
    );
    world.run("-p go").ends(1, &["is busy"]);
    world.run("-p go").ends(1, &["out of credit"]);
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn a_wrong_key_an_unknown_model_or_a_broken_stream_is_plain_and_leaves_the_chat_usable() {
    let world = world(json!({}));

    for provider in PROVIDERS {
        let failure = |status, message: &str| Step::Fail(status, &[], json!({"error": {"message": message}}));
        let _model = Model::start(
            &world,
            provider,
            [failure(401, "planted-model-key is wrong"), failure(404, "no such model"), Step::BreakOff("Half an ")],
        );
        let outcome = world.pipe("one\ntwo\nthree\nfour\n", "");
        outcome.ends(
            0,
            &[
                "refused the key ([secret] is wrong); check `api_key`",
                "was not found (no such model)",
                "broke off",
                "Half an \nDone.",
            ],
        );
    }

    world.write(
        "home/profiles.json",
        json!({"profiles": {"p": {"provider": "Ollama", "model": "m", "base_url": "127.0.0.1:9"}}}),
    );
    world.run("-p go").ends(
        1,
        &["no answer from ollama/m at http://127.0.0.1:9", "refused", "trying again", "check that it is running"],
    );
}

#[test]
fn a_failed_connection_is_retried_until_text_has_been_shown() {
    let world = world(json!({}));
    for provider in PROVIDERS {
        let steps = [Step::Disconnect(vec![]), Step::Say("Whole."), Step::Disconnect(without_end(provider, "Half"))];
        let model = Model::start(&world, provider, steps);

        let outcome = world.run("-p go");
        assert_eq!(outcome.ok(), "Whole.");
        has(outcome.stderr, &["trying again"]);

        world.run("-p go").ends(1, &["broke off"]);
        assert_eq!(model.requests().len(), 3, "{provider}");
    }
}

#[test]
fn a_call_in_a_stream_without_an_ending_does_not_run() {
    let world = world(json!({}));
    for provider in PROVIDERS {
        let mut events = events(provider, "", &[("s__echo", json!({}))]);
        events.truncate(events.len() - if matches!(provider, "openai" | "anthropic") { 2 } else { 1 });
        let _model = Model::start(&world, provider, [Step::Events(events)]);
        world.run("-p go").ends(1, &["broke off"]);
    }
    assert_eq!(world.journal("tools/call").len(), 0);
}

#[test]
fn an_error_in_a_stream_is_retried_if_it_may_pass_and_is_shown_otherwise() {
    let world = world(json!({}));
    let responses_error = |code| ending("failed", json!({"error": {"code": code, "message": "its own words"}}));
    let anthropic_error = |kind| json!({"type": "error", "error": {"type": kind, "message": "its own words"}});
    let numbered = |code| json!({"error": {"code": code, "message": "its own words"}});

    for (provider, passing, lasting) in [
        ("responses", responses_error("server_error"), responses_error("invalid_prompt")),
        ("anthropic", anthropic_error("overloaded_error"), anthropic_error("invalid_request_error")),
        ("openai", numbered(502), numbered(400)),
        ("gemini", numbered(503), numbered(400)),
    ] {
        let steps = [Step::Events(vec![passing]), Step::Say("Whole."), Step::Events(vec![lasting])];
        let model = Model::start(&world, provider, steps);
        world.run("-p go").ends(0, &["is busy (its own words); trying again", "Whole."]);
        world.run("-p go").ends(1, &["answered: its own words"]);
        assert_eq!(model.requests().len(), 3, "{provider}");
    }

    let error = json!({"error": "the runner ran out of memory"});
    let after_text = [without_end("ollama", "Half"), vec![error.clone()]].concat();
    let _model = Model::start(&world, "ollama", [Step::Events(vec![error]), Step::Events(after_text)]);
    world.run("-p go").ends(1, &["answered: the runner ran out of memory"]);
    world.run("-p go").ends(1, &["Half", "broke off: the runner ran out of memory"]);
}

#[test]
fn a_refusal_is_shown_with_its_reason() {
    let world = world(json!({}));
    let filtered = ending("incomplete", json!({"incomplete_details": {"reason": "content_filter"}}));
    let declined = json!({"type": "response.refusal.delta", "delta": "I will not."});

    for (provider, events, reason) in [
        ("responses", vec![filtered], "content_filter"),
        ("responses", vec![declined, ending("completed", json!({}))], "I will not."),
        ("openai", vec![delta(json!({"refusal": "I will not."})), finish("stop")], "I will not."),
        ("openai", vec![finish("content_filter")], "content_filter"),
        ("anthropic", message([], "refusal"), "refused"),
        ("gemini", vec![json!({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})], "PROHIBITED_CONTENT"),
        ("gemini", vec![json!({"candidates": [{"finishReason": "RECITATION"}]})], "RECITATION"),
    ] {
        let _model = Model::start(&world, provider, [Step::Events(events)]);
        world.run("-p go").ends(1, &["the model refused to answer", reason]);
    }
}

#[test]
fn a_call_in_an_answer_that_ran_out_of_tokens_does_not_run() {
    let world = world(json!({}));
    for (provider, done, truncated) in [
        ("openai", r#":"tool_calls""#, r#":"length""#),
        ("responses", r#""completed""#, r#""incomplete","incomplete_details":{"reason":"max_output_tokens"}"#),
        ("anthropic", r#""stop_reason":"tool_use""#, r#""stop_reason":"max_tokens""#),
        ("gemini", "STOP", "MAX_TOKENS"),
        ("ollama", r#""stop""#, r#""length""#),
    ] {
        let reply = frame(provider, &events(provider, "So ", &[("s__echo", json!({}))])).replace(done, truncated);
        let _model = Model::start(&world, provider, [Step::Reply(reply.into())]);
        world.run("-p go").ends(1, &["max_output_tokens"]);
    }
    assert_eq!(world.journal("tools/call").len(), 0);
}

#[test]
fn a_summary_that_is_refused_or_cut_leaves_the_chat_unchanged() {
    let world = world(json!({}));
    let refused = Step::Events(vec![delta(json!({"refusal": "I will not."})), finish("stop")]);
    let cut = Step::Events(vec![delta(json!({"content": "They"})), finish("length")]);
    let model = Model::start(&world, "openai", [Step::Say("Noted."), refused, cut]);

    world.pipe("one\n/compact\n/compact\ntwo\n", "").ends(0, &["refused to summarise", "the summary was cut"]);
    assert_eq!(crate::chat::roles(&model.body(3)), "system user assistant user");
}

#[test]
fn a_parameter_that_a_model_refuses_is_dropped_and_that_is_remembered() {
    let world = world(json!({}));
    let blaming = |param| Step::Fail(400, &[], json!({"error": {"message": "No.", "param": param}}));
    let mistral = json!({"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]});

    for (provider, refusal, dropped, kept) in [
        ("responses", blaming("reasoning.summary"), "\"summary\"", "\"include\""),
        ("responses", blaming("include"), "\"include\"", "\"summary\""),
        ("openai", Step::Fail(422, &[], mistral), "stream_options", "max_tokens"),
        ("openai", refusal("Use 'max_completion_tokens' instead."), "\"max_tokens", "max_completion_tokens"),
    ] {
        let model = Model::start(&world, provider, [refusal]);
        model.set_profile(&world, json!({"max_output_tokens": 9}));
        for _ in 0..2 {
            let outcome = world.run("-p go");
            assert_eq!((outcome.ok().as_str(), outcome.stderr.as_str()), ("Done.", ""));
        }

        assert_eq!(model.requests().len(), 3);
        has(model.body(0), &[dropped]);
        for body in [model.body(1), model.body(2)] {
            lacks(&body, &[dropped]);
            has(&body, &[kept]);
        }
    }
}

#[test]
fn a_refused_temperature_or_top_p_is_dropped_with_a_warning() {
    let world = world(json!({}));
    world.write(
        "work/w.yaml",
        "name: w\nagents: {a: {description: A., temperature: 0.5, topP: 0.25}}\nsteps: [{id: s, agent: a, instructions: Go.}]",
    );
    for provider in PROVIDERS {
        let steps =
            [refusal("`temperature` is deprecated."), refusal("`top_p` is deprecated."), call("s__echo", json!({}))];
        let model = Model::start(&world, provider, steps);

        world.run("flow w.yaml").ends(0, &["refused `temperature`", "refused `top_p`", "Done."]);
        has(model.body(0), &[":0.5", ":0.25"]);
        lacks(model.body(3), &[":0.5", ":0.25"]);
    }
}

#[test]
fn our_own_limit_on_an_answer_is_lowered_if_refused_but_the_users_is_not() {
    let world = world(json!({}));
    let too_many = refusal("max_tokens: 64000 > 8192");
    let model = Model::start(&world, "anthropic", [too_many.clone(), Step::Say("Short."), too_many]);

    assert_eq!(world.ok("-p go"), "Short.");
    assert_eq!([&model.body(0)["max_tokens"], &model.body(1)["max_tokens"]], [64000, 8192]);

    model.set_profile(&world, json!({"max_output_tokens": 64000}));
    world.run("-p go").ends(1, &["answered: max_tokens: 64000 > 8192"]);
}

#[test]
fn an_error_that_names_something_we_did_not_send_is_final() {
    let world = world(json!({}));
    let model = Model::start(&world, "openai", [refusal("unsupported image signature or temperature")]);

    let outcome = world.run("-p go");
    outcome.ends(1, &["answered: unsupported image"]);
    lacks(outcome.stderr, &["refused"]);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_reply_that_is_not_a_models_or_is_damaged_names_the_cause() {
    let world = world(json!({}));
    let damaged = "data: {\"choices\": [}\n\ndata: [DONE]\n\n";
    let _model =
        Model::start(&world, "openai", [Step::Reply("<!doctype html>\n<p>".into()), Step::Reply(damaged.into())]);

    world.run("-p go").ends(1, &["starts with <!doctype html>", "check the profile's base_url"]);
    world.run("-p go").ends(1, &["an event is not valid JSON"]);
}

/// Limit: A model's answer
#[test]
fn an_answer_past_the_limit_is_refused_and_one_at_it_is_not() {
    let world = world(json!({})).capped();
    let answer = |field: &str, mebibytes: usize, last: &str| {
        let mut events = vec![delta(json!({field: "x".repeat(1 << 20)})); mebibytes];
        events.extend([delta(json!({"content": last})), finish("stop")]);
        Step::Events(events)
    };
    let empty_values =
        Step::Events(vec![delta(json!({"reasoning_details": vec![json!({}); 200_000]})), finish("stop")]);
    let steps = [
        answer("content", 8, ""),
        answer("content", 8, "x"),
        answer("reasoning_content", 8, "x"),
        Step::Reply(vec![b'x'; 17 << 20]),
        empty_values,
    ];
    let _model = Model::start(&world, "openai", steps);
    assert_eq!(world.ok("-p go").len(), 8 << 20);
    for _ in 0..4 {
        world.run("-p go").ends(1, &["limit of 8 MiB"]);
    }
}
