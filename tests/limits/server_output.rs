//! What a server lists, writes on one line, nests and prints.

use super::message_sizes::padded;
use crate::support::mcp::{Era, McpClient};
use crate::support::sloppy::result;
use crate::support::web::respond;
use crate::support::*;

/// Checks that a server whose tools come in the pages that `page` makes works at the limit, and fails just past it.
/// `page` gets the amount to list, and the page's number.
fn check_list(limit: usize, page: fn(usize, usize) -> String) {
    let server = sloppy::server(move |method, request| {
        let number = request.json["params"]["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        (method == "tools/list").then(|| {
            let page = page(request.field("amount").parse().unwrap(), number);
            let reply = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{page}}}"#, request.json["id"]);
            respond(200, &[("content-type", "application/json")], reply)
        })
    });
    let world = |amount: usize| {
        let url = server.url(&format!("/mcp?amount={amount}"));
        World::with_servers(json!({"s": {"url": url, "timeout": 120}})).capped()
    };
    let started = |world: World| eventually_within(120, || world.server("s"), |server| server["state"] != "starting");

    assert_eq!(started(world(limit))["state"], "ready");
    has(&started(world(limit + 1))["error"], &["limit of 20000 items, 2000 pages or 64 MiB"]);
}

/// Limit: One list of a server's
#[test]
fn a_list_may_have_20_000_items() {
    check_list(20_000, |items, _| {
        let tools = Vec::from_iter((0..items).map(|number| format!(r#"{{"name":"t{number}"}}"#)));
        format!(r#"{{"tools":[{}]}}"#, tools.join(","))
    });
}

/// Limit: One list of a server's
#[test]
fn a_list_may_have_2_000_pages() {
    check_list(2000, |pages, number| {
        json!({"tools": [], "nextCursor": (number + 1 < pages).then(|| (number + 1).to_string())}).to_string()
    });
}

/// Limit: One list of a server's
#[test]
fn a_list_may_have_64_mib() {
    check_list(64 << 20, |bytes, number| match number {
        0 => padded(json!({"tools": [{"name": "a"}], "nextCursor": "1", "more": "PADDING"}), 32 << 20),
        _ => padded(json!({"tools": [{"name": "b"}], "more": "PADDING"}), bytes - (32 << 20)),
    });
}

/// Limit: Messages on one line from a server; a pause within a message that spans lines
#[test]
fn a_line_may_have_1_024_messages() {
    let ping = |id: &str| json!({"jsonrpc": "2.0", "id": id, "method": "ping"}).to_string();
    let in_a_row = |count| ping("counted").repeat(count);
    let in_a_batch = |count| format!("[{}]", vec![ping("counted"); count].join(","));

    for (line, answered) in
        [(in_a_row(1024), 1024), (in_a_row(1025), 1024), (in_a_batch(1024), 1024), (in_a_batch(1025), 0)]
    {
        let world = World::with_servers(json!({"s": fixture(json!({}))})).capped();
        world.pipe(&json!({"before": [line, ping("last")], "result": "{}"}).to_string(), "call s.raw -").ok();
        let journal = eventually(|| world.read("journal"), |journal| journal.contains(r#""id":"last""#));
        assert_eq!(journal.matches(r#""id":"counted""#).count(), answered);
    }
}

/// Limit: Nesting in which a server's odd fields are repaired; values in a completion
#[test]
fn a_schema_is_repaired_to_a_depth_of_48_steps() {
    let object: fn(Value) -> Value = |inner| json!({"type": "object", "properties": {"a": inner}});
    let list: fn(Value) -> Value = |inner| json!({"type": "array", "items": inner});
    // The tool, its schema and the innermost `type` take three steps. An object takes three, and a list two.
    for (objects, lists, expected) in [(15, 0, "string"), (14, 2, "str"), (16, 0, "str")] {
        let wrappers = std::iter::repeat_n(list, lists).chain(std::iter::repeat_n(object, objects));
        let schema = |name: &str| wrappers.clone().fold(json!({"type": name}), |inner, wrap| wrap(inner));
        let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools.json"}))})).capped();
        world.write("tools.json", json!([{"name": "deep", "inputSchema": schema("str")}]));

        let listing = McpClient::start(&world, "", Era::Initialize).request("tools/list", json!({}));
        assert_eq!(listing["tools"][0]["inputSchema"], schema(expected));
    }
}

/// Limit: Nesting in which a server's odd fields are repaired; values in a completion
#[test]
fn a_completion_is_cut_to_100_values() {
    let values = |count: usize| Value::from_iter((0..count).map(|number| number.to_string()));
    let server = sloppy::server(move |method, request| match method {
        "prompts/list" => Some(result(request, json!({"prompts": [{"name": "greet"}]}))),
        "completion/complete" => {
            let count = request.json["params"]["argument"]["value"].as_str()?.parse().ok()?;
            Some(result(request, json!({"completion": {"values": values(count)}})))
        }
        _ => None,
    });
    let world = sloppy::world(&server).capped();
    let mut client = McpClient::start(&world, "", Era::Initialize);
    let prompt = client.request("prompts/list", json!({}))["prompts"][0]["name"].clone();

    for count in ["100", "101"] {
        let params = json!({"ref": {"type": "ref/prompt", "name": prompt}, "argument": {"name": "a", "value": count}});
        assert_eq!(client.request("completion/complete", params)["completion"]["values"], values(100));
    }
}

/// What the log has of a server that prints these lines at once when it starts.
fn log_of(lines: &[String]) -> String {
    let world = World::with_servers(json!({"s": {"command": "prints", "era": "initialize"}})).capped();
    world.write("lines", lines.join("\n") + "\n");
    world.script("prints", "cat @/lines; exec srv");
    world.ok("call s.echo");
    world.ok("stop");
    world.read("home/gateway.log")
}

/// Limit: What a server prints
#[test]
fn the_log_takes_200_lines_a_second() {
    let logged = |count| {
        let log = log_of(&vec!["chatter".into(); count]);
        (log.matches("chatter").count(), log.contains("prints too fast"))
    };

    assert_eq!(logged(200), (200, false));
    // A new second may begin among the lines.
    assert_eq!(eventually(|| logged(201), |(count, _)| *count != 201), (200, true));
}

/// Limit: What a server prints
#[test]
fn the_log_takes_400_characters_of_a_line() {
    let log = log_of(&["é".repeat(400), "ü".repeat(401)]);
    has(log, &[&format!(": {}", "é".repeat(400)), &format!(": {}…", "ü".repeat(399))]);
}
