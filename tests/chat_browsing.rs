//! The operations behind the dashboard's chats and usage.

use crate::editors::editor;
use crate::stored::world_from;
use crate::support::model::{Model, Step};
use crate::support::rpc::Rpc;
use crate::support::*;

pub(crate) fn write_lines(world: &World, path: &str, lines: impl IntoIterator<Item = Value>) {
    world.write(path, lines.into_iter().map(|line| format!("{line}\n")).collect::<String>());
}

pub(crate) fn write_chat(world: &World, id: &str, entries: impl IntoIterator<Item = Value>) {
    let header = json!({"version": 1, "title": id, "folder": world.path("work")});
    write_lines(world, &format!("home/chats/{id}.jsonl"), [header].into_iter().chain(entries));
}

pub(crate) fn message(text: &str) -> Value {
    json!({"role": "user", "parts": [{"type": "text", "text": text}]})
}

/// An answer with two calls, whose results come in the other order. Each step has the same ids.
fn step(number: usize) -> [Value; 3] {
    let calls = ["a", "b"].map(|id| json!({"id": id, "name": "tool", "arguments": {}}));
    let result = |id: &str| json!({"role": "result", "id": id, "is_error": false, "parts": [{"type": "text", "text": format!("<{id}{number}>")}]});
    [json!({"role": "assistant", "text": number.to_string(), "calls": calls}), result("b"), result("a")]
}

fn transcript(client: &mut Rpc, chat: &str, part: Value) -> Value {
    client.request("_clotho/chats/transcript", json!({"chat": chat, "part": part}))
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

pub(crate) fn column(list: &Value, pointer: &str) -> Vec<Value> {
    items(list).iter().map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
}

/// A request to a model, for each time.
fn write_usage(world: &World, id: &str, model: &str, times: &[&str]) {
    let usage = |requests: usize| json!({"input": 10 * requests, "output": requests, "cached": 0});
    let line = |(index, time): (usize, &&str)| json!({"version": 1, "time": time, "turn": time, "model": model, "usage": usage(1), "totals": {model: usage(index + 1)}});
    write_lines(world, &format!("home/usage/chat-{id}.jsonl"), times.iter().enumerate().map(line));
}

/// Limit: A chat in the dashboard
#[test]
fn a_long_chat_is_read_in_parts_in_both_directions_with_each_result_at_its_call() {
    let world = World::new().capped();
    write_chat(&world, "long", (0..300).flat_map(step));
    let mut client = editor(&world);

    let mut forwards = vec![transcript(&mut client, "long", json!({"from": 0}))];
    while let Some(later) = forwards.last().unwrap()["later"].as_u64() {
        forwards.push(transcript(&mut client, "long", json!({"from": later})));
    }
    let mut backwards = vec![transcript(&mut client, "long", json!("latest"))];
    while let Some(earlier) = backwards[0]["earlier"].as_u64() {
        backwards.insert(0, transcript(&mut client, "long", json!({"before": earlier})));
    }

    for parts in [forwards, backwards] {
        assert_eq!(parts.len(), 5);
        let links = parts.iter().map(|part| [&part["earlier"], &part["later"]].map(Value::is_u64));
        assert!(links.eq([[false, true], [true, true], [true, true], [true, true], [true, false]]));
        let results = parts.iter().flat_map(|part| column(&part["messages"], "/message/calls/0/result/text"));
        assert!(results.eq((0..300).map(|number| json!(format!("<a{number}>")))));
    }

    let around = transcript(&mut client, "long", json!({"around": "<A150>"}));
    let found = items(&around["messages"]).iter().find(|row| row["position"] == around["found"]).unwrap();
    assert_eq!(found["message"]["text"], "150");
    assert_eq!(around["resume"], format!("cd {} && clotho --chat long", world.path("work").display()));
}

#[test]
fn a_damaged_chat_and_one_of_python_clothos_have_a_transcript() {
    let (_remote, world) = world_from("python-clotho");
    write_chat(&world, "torn", [message("before"), json!({"role": "odd"}), step(1)[1].clone(), message("after")]);
    world.write("home/chats/torn.jsonl", world.read("home/chats/torn.jsonl") + r#"{"role":"us"#);
    let mut client = editor(&world);

    let torn = transcript(&mut client, "torn", json!("latest"));
    assert_eq!(column(&torn["messages"], "/message/text"), ["before", "<b1>", "after"]);
    has(&torn["problems"], &["a line that clotho did not write"]);
    assert_eq!(transcript(&mut client, "torn", json!({"from": u64::MAX}))["messages"], json!([]));

    let id = "3f2b8c1e-7a4d-4e9b-9c55-0d1e2f3a4b5c";
    let latest = transcript(&mut client, id, json!("latest"));
    has(&latest["messages"], &["Plan my trip", "no such file", "It will rain."]);
    lacks(&latest["messages"], &[r#""role":"result""#]);
    let around = transcript(&mut client, id, json!({"around": "no such file"}));
    assert_eq!(around["messages"], latest["messages"]);
    assert!(around["found"].is_u64());
}

#[test]
fn chats_are_browsed_in_pages_and_found_by_text_or_by_id() {
    let world = World::new();
    for number in 0..60 {
        write_chat(&world, &format!("chat{number:02}"), [message(if number == 7 { "see chat59" } else { "hello" })]);
    }
    let mut client = editor(&world);
    let mut browse = |text: &str, page: usize| {
        let listing = client.request("_clotho/chats/browse", json!({"text": text, "page": page}));
        (column(&listing["chats"], "/id"), listing["has_more"] == true)
    };

    for (text, total) in [(" ", 60), ("HELLO", 59)] {
        let ((first, has_second), (second, has_third)) = (browse(text, 0), browse(text, 1));
        assert_eq!((first.len(), has_second, second.len(), has_third), (50, true, total - 50, false));
        assert!(second.iter().all(|id| !first.contains(id)));
    }
    assert_eq!(browse("chat59", 0).0, ["chat59", "chat07"]);
    assert_eq!(browse("", usize::MAX), (Vec::new(), false));
}

#[test]
fn the_thinking_of_each_api_is_read_from_its_stored_answer() {
    let world = World::new();
    let completion = |fields: Value| json!({"choices": [{"delta": merged(json!({"content": "Yes."}), fields), "finish_reason": "stop"}]});
    let details = json!([{"type": "reasoning.text", "text": "Hm."}, {"type": "reasoning.encrypted", "data": "x"}]);
    let output = json!([
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]},
    ]);
    let blocks = json!([{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "Yes."}]);
    let parts = json!([{"text": "Hm.", "thought": true}, {"text": "Yes."}]);

    for (provider, event) in [
        ("openai", completion(json!({"reasoning": "Hm.", "reasoning_details": details}))),
        ("openai", completion(json!({"reasoning_details": details}))),
        ("responses", json!({"type": "response.completed", "response": {"output": output}})),
        ("anthropic", json!({"type": "message", "content": blocks, "stop_reason": "end_turn"})),
        ("gemini", json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]})),
        ("ollama", json!({"message": {"thinking": "Hm.", "content": "Yes."}, "done": true})),
    ] {
        let _model = Model::start(&world, provider, [Step::Events(vec![event])]);
        world.ok("-p go");
        let id = world.json("chats --json")[0]["id"].as_str().unwrap().to_owned();
        let answer = &world.json(&format!("chats show {id} --json"))["messages"][1];
        assert_eq!([&answer["thinking"], &answer["text"]], ["Hm.", "Yes."], "{provider}");
    }
}

#[test]
fn days_are_those_of_the_clients_time_zone() {
    let world = World::new().setting("TZ", "UTC0");
    write_usage(&world, "one", "a/m", &["2020-03-01T10:00:00Z", "2020-03-01T20:00:00Z"]);
    write_usage(&world, "two", "b/m", &["2020-03-02T01:00:00Z"]);
    let days = |world: &World, flags: &str| {
        let report = world.json(&format!("usage --json {flags}"));
        json!([column(&report["days"], "/date"), column(&report["days"], "/usage/input")])
    };

    assert_eq!(days(&world, ""), json!([["2020-03-01", "2020-03-02"], [20, 10]]));
    let world = world.setting("TZ", "JST-9");
    assert_eq!(days(&world, ""), json!([["2020-03-01", "2020-03-02"], [10, 20]]));
    assert_eq!(days(&world, "--since 2020-03-01T12:00:00Z"), json!([["2020-03-02"], [20]]));
    assert_eq!(column(&world.json("usage --json")["days"][1]["models"], "/model"), ["a/m", "b/m"]);

    world.write("home/usage/chat-two.jsonl", format!("{{}}\n{}", world.read("home/usage/chat-two.jsonl")));
    let report = world.json("usage --json");
    assert_eq!(report["total"]["input"], 30);
    has(&report["problems"], &["in `days`", "chat-two.jsonl"]);
}

#[test]
fn an_overview_has_every_day_and_a_bounded_number_of_rows() {
    let world = World::new();
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    for number in 0..25 {
        write_usage(&world, &format!("chat{number}"), &format!("p/m{number:02}"), &["2020-03-01T10:00:00Z", &now]);
    }
    let mut client = editor(&world);

    let week = client.request("_clotho/usage/overview", json!({"since": "7d", "time_zone": "No/Where"}));
    let report = &week["report"];
    assert_eq!(["days", "models", "chats"].map(|list| items(&report[list]).len()), [7, 20, 20]);
    assert_eq!([&report["total"]["input"], &week["counts"]["chats"]], [250, 25]);
    assert_eq!(week["series"], json!(["p/m00", "p/m01", "p/m02", "p/m03", "Other models"]));
    let busy_day = items(&report["days"]).iter().find(|day| day["usage"]["input"] == 250).unwrap();
    assert_eq!(column(&busy_day["models"], "/usage/input"), [210, 10, 10, 10, 10]);

    let all = client.request("_clotho/usage/overview", json!({"since": "all"}));
    assert_eq!(items(&all["report"]["days"]).len(), 366);
    assert_eq!([&all["report"]["total"]["input"], &all["has_earlier_days"]], [&json!(500), &json!(true)]);

    for since in ["soon", "0d", "4000000000d", "9999-01-01"] {
        has(client.request("_clotho/usage/overview", json!({"since": since})), &["use days such as 7d"]);
    }
}

#[test]
fn a_search_and_an_overview_that_are_repeated_follow_each_change_of_a_file() {
    let world = World::new();
    let mut client = editor(&world);
    let mut ask = |text: &str, since: &str| {
        let found = client.request("_clotho/chats/browse", json!({"text": text, "page": 0}));
        let report = client.request("_clotho/usage/overview", json!({"since": since}))["report"].take();
        json!([column(&found["chats"], "/excerpt"), report["total"]["input"], column(&report["chats"], "/title")])
    };
    write_chat(&world, "one", [message("red")]);
    write_usage(&world, "one", "a/m", &["2020-03-01T10:00:00Z"]);
    assert_eq!(ask("blue", "all"), json!([[], 10, ["one"]]));

    write_chat(&world, "one", [message("red"), message("blue")]);
    write_usage(&world, "one", "a/m", &["2020-03-01T10:00:00Z", "2020-03-09T10:00:00Z"]);
    assert_eq!(ask("blue", "all"), json!([["blue"], 20, ["one"]]));
    assert_eq!(ask("red", "2020-03-05"), json!([["red"], 10, ["one"]]));

    std::fs::remove_file(world.path("home/chats/one.jsonl")).unwrap();
    assert_eq!(ask("red", "2020-03-05"), json!([[], 10, [null]]));
}
