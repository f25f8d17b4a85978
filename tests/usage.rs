//! The tokens that chats and runs spend, and what they cost.

use crate::editors::{editor, new_session, prompt};
use crate::support::model::{Model, PROVIDERS, Step, call};
use crate::support::model_events::{delta, events};
use crate::support::terminal::{Terminal, WIDTHS, steady};
use crate::support::*;

/// An answer with these counts, in the form of Chat Completions.
fn answer_spending(usage: Value) -> Step {
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage});
    Step::Events(vec![delta(json!({"content": "Done."})), end, json!("[DONE]")])
}

fn large_answer() -> Step {
    answer_spending(
        json!({"prompt_tokens": 12_000, "completion_tokens": 500, "prompt_tokens_details": {"cached_tokens": 8000}}),
    )
}

fn with_price() -> Value {
    json!({"price": {"input": 3, "output": 15, "cached": 0.5}})
}

fn last_event(outcome: &Outcome) -> Value {
    serde_json::from_str(outcome.stdout.lines().last().unwrap()).unwrap()
}

fn total(world: &World) -> Value {
    world.json("usage --json")["total"].clone()
}

#[test]
fn a_turn_ends_with_what_it_spent_and_the_chat_adds_it_up() {
    // The estimate depends on the system prompt.
    let estimate = regex::Regex::new(r"about \d%").unwrap();
    for width in WIDTHS {
        let world = World::new();
        let model = Model::start(&world, "openai", [large_answer(), answer_spending(Value::Null), large_answer()]);
        model.set_profile(&world, with_price());
        let mut terminal = Terminal::repl_at(&world, width);

        terminal.enter("/usage", "No usage");
        terminal.enter("one", "% full");
        terminal.enter("two", "unknown");
        terminal.enter("/model openai/other", "This chat uses");
        terminal.enter("three", "500 out ·");
        terminal.enter("/usage", "Total:");
        terminal.enter("/usage --all", "CHAT");

        let id = world.json("chats --json")[0]["id"].as_str().unwrap().to_owned();
        let screen = steady(&terminal.rows(), &world).replace(&id, "0123456789ab");
        let screen = estimate.replace(&screen, "about N%");
        insta::assert_snapshot!(format!("usage_at_{width}"), screen);
    }
}

#[test]
fn print_mode_shows_usage_only_when_asked_and_never_in_the_answer() {
    let world = World::new();
    let _model =
        Model::start(&world, "openai", [Step::Say("A."), Step::Say("B."), call("glob", json!({"pattern": "*"}))]);

    let quiet = world.run("-p one");
    assert_eq!((quiet.stdout.as_str(), quiet.stderr.as_str()), ("A.\n", ""));

    let verbose = world.run("-p two --verbose");
    assert_eq!(verbose.stdout, "B.\n");
    has(verbose.stderr, &["9 in, 3 out · window 0% full"]);

    let event = last_event(&world.run("-p three --json"));
    let chat = &world.json("chats --json")[0];
    let usage = json!({"input": 18, "output": 6, "cached": 0});
    assert_eq!(event["data"], json!({"chat": chat["id"], "usage": usage, "window": {"used": 12, "size": 128_000}}));
    assert_eq!(event["tokens"], json!({"prompt": 18, "completion": 6, "total": 24}));
    assert_eq!(chat["usage"], usage);
}

#[test]
fn input_has_the_cached_part_and_output_has_thinking_with_every_provider() {
    let counts = [
        json!({"usage": {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 120, "prompt_tokens_details": {"cached_tokens": 60}}}),
        json!({"response": {"status": "completed", "usage": {"input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 60}, "output_tokens_details": {"reasoning_tokens": 15}}}}),
        json!({"usage": {"input_tokens": 10, "cache_creation_input_tokens": 30, "cache_read_input_tokens": 60, "output_tokens": 20}}),
        json!({"usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 5, "thoughtsTokenCount": 15}}),
        json!({"prompt_eval_count": 100, "prompt_eval_cached_count": 60, "eval_count": 20}),
    ];
    for (provider, counts) in PROVIDERS.into_iter().zip(counts) {
        let mut events = events(provider, "Hi.", &[]);
        let last_count = events.len() - if matches!(provider, "openai" | "anthropic") { 2 } else { 1 };
        events[last_count] = merged(events[last_count].clone(), counts);

        let world = World::new();
        let model = Model::start(&world, provider, [Step::Events(events)]);
        let price = json!({"input": 100_000, "output": 500_000, "cached": 50_000, "cache_write": 200_000});
        model.set_profile(&world, json!({"price": price}));
        world.ok("-p hi");

        let cost = if provider == "anthropic" { 1.0 + 6.0 + 3.0 + 10.0 } else { 4.0 + 3.0 + 10.0 };
        assert_eq!(total(&world), json!({"input": 100, "output": 20, "cached": 60, "cost": cost}), "{provider}");
    }
}

#[test]
fn a_provider_that_reports_nothing_is_unknown_and_not_zero() {
    let world = World::new();
    let model = Model::start(&world, "openai", [answer_spending(Value::Null)]);
    model.set_profile(&world, with_price());

    let event = last_event(&world.run("-p one --json"));
    assert_eq!([&event["data"]["usage"], &event["tokens"]], [&Value::Null; 2]);
    assert_eq!(world.json("chats --json")[0]["usage"], Value::Null);
    assert_eq!(world.json("usage --json")["models"], json!([{"model": "openai/m", "usage": null}]));
    has(world.ok("usage"), &["Total: unknown"]);
    lacks(world.ok("usage"), &["$"]);

    world.ok("-p two");
    has(world.ok("usage"), &["Total: 9 in, 3 out, <$0.0001, and 1 request not fully reported"]);
}

#[test]
fn a_turn_that_fails_or_is_cancelled_keeps_what_it_spent() {
    let world = World::new();
    let look = || call("glob", json!({"pattern": "*"}));
    let refusal = Step::Fail(400, &[], json!({"error": {"message": "no"}}));
    let _model = Model::start(&world, "anthropic", [look(), refusal, look(), Step::Stall("Well ")]);

    let failed = last_event(&world.run("-p one --json"));
    assert_eq!(failed["type"], "error");
    assert_eq!(failed["data"]["usage"], json!({"input": 9, "output": 3, "cached": 4}));

    let mut turn = world.spawn("-p two --verbose");
    drop(turn.child.stdin.take());
    turn.await_output("Well");
    turn.interrupt();
    turn.finish().ends(130, &["18 in (8 cached), 4 out, and 1 request not fully reported"]);
    assert_eq!(total(&world), json!({"input": 27, "output": 7, "cached": 12, "unreported": 1}));
}

#[test]
fn a_turn_whose_client_is_killed_keeps_what_it_spent() {
    let world = World::new();
    let _model = Model::start(&world, "anthropic", [Step::Stall("Well ")]);
    let mut turn = world.spawn("-p one");
    drop(turn.child.stdin.take());
    turn.await_output("Well");
    drop(turn);

    eventually(|| total(&world), |total| *total == json!({"input": 9, "output": 1, "cached": 4, "unreported": 1}));
}

#[test]
fn summaries_are_counted() {
    let world = World::new();
    let too_long = Step::Fail(400, &[], json!({"error": {"code": "context_length_exceeded", "message": "too long"}}));
    let _model = Model::start(&world, "openai", [Step::Say("A."), too_long]);

    let repl = world.pipe("one\ntwo\n/compact\n/usage\n", "");
    let lines: Vec<_> =
        repl.stderr.lines().filter_map(|line| line.split_once(" out")).map(|(start, _)| start).collect();
    assert_eq!(lines, ["9 in, 3", "18 in, 6", "9 in, 3"]);
    has(repl.stdout, &["openai/m: 36 in, 12 out"]);
}

#[test]
fn a_sub_agents_requests_are_counted_in_its_parents_turn() {
    let world = World::new();
    let task = call("agent", json!({"description": "Look", "prompt": "Look around."}));
    let _model = Model::start(&world, "openai", [task, large_answer()]);

    let event = last_event(&world.run("-p go --json"));
    assert_eq!(event["data"]["usage"], json!({"input": 12_018, "output": 506, "cached": 8000}));
    assert_eq!(event["data"]["window"]["used"], 12);
    assert_eq!(total(&world), event["data"]["usage"]);
}

#[test]
fn runs_and_goals_are_counted_beside_chats() {
    let world = World::new();
    let plan = Step::Say("name: planned\nsteps: [{id: a, instructions: A}, {id: b, instructions: B}]");
    let _model = Model::start(&world, "openai", [plan]);
    world.ok("goal do it");
    world.ok("-p hello");

    let report = world.json("usage --json");
    let usage = |requests: u64| json!({"input": 9 * requests, "output": 3 * requests, "cached": 0});
    assert_eq!(
        report["runs"][0],
        json!({"id": world.json("runs --json")[0]["id"], "title": "planned", "usage": usage(2)})
    );
    assert_eq!([&report["runs"][1]["title"], &report["runs"][1]["usage"]], [&json!("(planning a goal)"), &usage(1)]);
    assert_eq!(
        report["chats"],
        json!([{"id": world.json("chats --json")[0]["id"], "title": "hello", "usage": usage(1)}])
    );
    assert_eq!(report["models"], json!([{"model": "openai/m", "usage": usage(4)}]));
}

#[test]
fn since_counts_only_the_later_part_of_a_chat_and_a_damaged_file_is_named() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [large_answer()]);
    world.ok("-p one");
    let id = world.json("chats --json")[0]["id"].as_str().unwrap().to_owned();
    let path = format!("home/usage/chat-{id}.jsonl");
    let old_line = merged(world.read_json(&path), json!({"time": "2020-01-01T00:00:00Z"}));
    world.write(&path, format!("{old_line}\n{{\"torn"));
    world.ok(&format!("-p two --chat {id}"));

    assert_eq!(total(&world), json!({"input": 12_009, "output": 503, "cached": 8000}));
    assert_eq!(world.json("usage --since 7d --json")["total"], json!({"input": 9, "output": 3, "cached": 0}));
    world.run("usage --since soon").ends(2, &["--since"]);

    world.write(&path, "{}\n");
    has(world.ok("usage"), &["Not counted: ", "a line that clotho did not write"]);
    world.run(&format!("-p three --chat {id}")).ends(0, &["Done.", "the usage of this turn was not saved"]);
    assert_eq!(world.read(&path), "{}\n");
}

#[test]
fn a_price_that_is_not_valid_is_refused() {
    let world = World::new();
    let model = Model::start(&world, "openai", []);
    for (price, complaint) in [
        (json!({"input": 1}), "output"),
        (json!({"input": -1, "output": 1}), "dollars for a million tokens"),
        (json!({"input": 1, "output": 1, "cahced": 1}), "cahced"),
    ] {
        model.set_profile(&world, json!({"price": price}));
        world.run("-p hi").ends(2, &["profiles.json:", complaint]);
    }
}

#[test]
fn an_editor_gets_the_turns_tokens_and_the_chats_cost_if_that_is_whole() {
    let world = World::new();
    let model = Model::start(&world, "openai", [large_answer(), large_answer(), answer_spending(Value::Null)]);
    model.set_profile(&world, json!({"price": {"input": 250, "output": 1000, "cached": 0}}));
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);

    let replies =
        ["one", "two", "three"].map(|text| editor.request("session/prompt", prompt(&session, text))["usage"].clone());
    let usage = json!({"totalTokens": 12_500, "inputTokens": 12_000, "outputTokens": 500, "cachedReadTokens": 8000});
    assert_eq!(replies, [usage.clone(), usage, Value::Null]);

    let updates = editor.unread.iter().map(|message| &message["params"]["update"]);
    let costs: Vec<_> =
        updates.filter(|update| update["sessionUpdate"] == "usage_update").map(|update| &update["cost"]).collect();
    assert_eq!(json!(costs), json!([{"amount": 1.5, "currency": "USD"}, {"amount": 3.0, "currency": "USD"}, null]));
}
