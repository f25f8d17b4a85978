//! One turn: its steps and calls, its retries, and what a model is given of tools and their results.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::chat::{raw, world};
use crate::support::model::{Model, Step, call};
use crate::support::*;

/// Limit: A turn
#[test]
fn a_turn_may_answer_in_its_last_step() {
    let world = world(json!({})).capped();
    let model = Model::start(&world, "openai", vec![call("s__echo", json!({})); 49]);
    assert_eq!(world.ok("-p go"), "Done.");
    assert_eq!(model.requests().len(), 50);
}

/// Limit: A turn
#[test]
fn a_ninth_call_waits_for_one_of_the_first_eight() {
    let world = world(json!({})).capped();
    let held = ("s__echo", json!({"after_file": world.path("go")}));
    let _model = Model::start(&world, "openai", [Step::Call(vec![held; 9])]);
    let mut turn = world.spawn("-p go");
    drop(turn.child.stdin.take());

    world.await_journal("tools/call", 8);
    world.ok("call s.get");
    world.write("go", "");
    turn.finish().ok();

    let tools: Vec<_> = world.journal("tools/call").iter().map(|call| call["params"]["name"].clone()).collect();
    assert_eq!(tools, [&["echo"; 8][..], &["get", "echo"]].concat());
}

/// Limit: A turn
#[test]
fn a_message_has_a_limit_on_the_resources_that_it_mentions() {
    let world = world(json!({})).capped();
    let model = Model::start(&world, "openai", []);
    let mention = |count| {
        let words: Vec<_> = (0..count).map(|day| format!("@s:day://{day}")).collect();
        world.run(&format!("-p '{}'", words.join(" ")))
    };

    mention(20).ok();
    assert_eq!(model.last_message(0).matches("Buy milk").count(), 20);
    mention(21).ends(2, &["at most 20 resources"]);
}

/// Limit: A model's answer
#[test]
fn a_busy_model_is_asked_again_five_times_and_only_within_two_minutes() {
    let world = World::new().capped();
    let busy = |headers| Step::Fail(429, headers, json!({"error": {"message": "slow down"}}));
    for (refusals, code, message) in [(5, 0, "Done."), (6, 1, "is busy")] {
        let model = Model::start(&world, "openai", vec![busy(&[("retry-after", "0")]); refusals]);
        world.run("-p go").ends(code, &[message]);
        assert_eq!(model.requests().len(), 6);
    }

    let _model = Model::start(&world, "openai", [busy(&[("retry-after", "121")]), busy(&[("retry-after", "120")])]);
    world.run("-p go").ends(1, &["try again in 121 s"]);
    let mut waiting = world.spawn("-p go");
    drop(waiting.child.stdin.take());
    waiting.await_output("trying again");
}

/// Limit: A result or an image for a model
#[test]
fn a_long_result_becomes_a_preview() {
    let world = world(json!({})).capped();
    let model = Model::start(&world, "openai", [50_000, 50_001].map(|bytes| call("s__big", json!({"bytes": bytes}))));
    world.ok("-p go");

    assert_eq!(model.last_message(1), "x".repeat(50_000));
    has(model.last_message(2), &["cut to the first and last 25000 of 50001 bytes"]);
}

/// Limit: A result or an image for a model
#[test]
fn an_image_that_is_too_large_or_one_too_many_becomes_a_note() {
    let world = world(json!({})).capped();
    let png = |bytes: usize| [&b"\x89PNG\r\n\x1a\n"[..], &vec![0; bytes - 8]].concat();
    let read_image_of = |bytes: usize| {
        std::fs::write(world.path(&format!("work/{bytes}.png")), png(bytes)).unwrap();
        call("read", json!({"path": format!("{bytes}.png")}))
    };
    let image = json!({"type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(png(8))});
    let images = |count| raw(json!({"content": vec![&image; count]}));
    let most_bytes = (5 << 20) / 4 * 3;

    for (step, sent, note) in [
        (read_image_of(most_bytes), 1, ""),
        (read_image_of(most_bytes + 1), 0, "which you cannot be given"),
        (images(8), 8, ""),
        (images(9), 8, "Only the first 8 images"),
    ] {
        let model = Model::start(&world, "openai", [step]);
        world.ok("-p go");
        let body = String::from_utf8(model.requests()[1].body.to_vec()).unwrap();
        assert_eq!(body.matches("data:image/png").count(), sent);
        for known in ["which you cannot be given", "Only the first 8 images"] {
            assert_eq!(body.contains(known), known == note, "{known}");
        }
    }
}

/// Limit: A tool's schema for a model
#[test]
fn a_schema_is_left_open_past_its_limits() {
    let world = world(json!({"TOOLS": "@/tools"})).capped();
    let leaf = json!({"type": "integer"});
    let deep = |depth| (0..depth).fold(leaf.clone(), |inner, _| json!({"type": "object", "properties": {"a": inner}}));
    // The root is one of the parts.
    let wide =
        |parts| json!({"properties": (1..parts).map(|key| (format!("p{key}"), leaf.clone())).collect::<Value>()});
    // A model is sent a `description`, and no `title`.
    let referring = |times: usize, bytes: usize, keyword: &str| {
        let mut target = json!({"type": "integer", keyword: ""});
        target[keyword] = "x".repeat(bytes - target.to_string().len()).into();
        let properties: Value = (0..times).map(|key| (format!("p{key}"), json!({"$ref": "#/$defs/a"}))).collect();
        json!({"properties": properties, "$defs": {"a": target}})
    };
    let cases = [
        ("a", deep(16), 1),
        ("b", deep(17), 0),
        ("c", wide(2000), 1999),
        ("d", wide(2001), 1999),
        ("e", referring(16, 64 << 10, "title"), 16),
        ("f", referring(16, (64 << 10) + 1, "title"), 15),
        ("g", referring(900, (1 << 20) + 1, "description"), 0),
    ];
    let tools: Value = cases.iter().map(|(name, schema, _)| json!({"name": name, "inputSchema": schema})).collect();
    world.write("tools", tools);

    let model = Model::start(&world, "openai", []);
    // With a smaller window, these tools would be left to a search.
    model.set_profile(&world, json!({"context_window": 100_000_000}));
    world.ok("-p go");

    let offered = model.tools(0);
    for (name, _, leaves) in cases {
        let (_, schema) = offered.iter().find(|(offered, _)| *offered == format!("s__{name}")).unwrap();
        assert_eq!(schema.to_string().matches("integer").count(), leaves, "{name}");
    }
}
