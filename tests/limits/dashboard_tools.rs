//! How much the dashboard is told of tools: their forms, previews of rules, and changes.

use crate::support::dashboard::Page;
use crate::support::*;

/// A world whose server `s` has these tools, and holds back any that change.
fn world_with(tools: Value) -> World {
    let server = merged(fixture(json!({"TOOLS": "@/tools.json"})), json!({"pin": "hold"}));
    let world = World::with_servers(json!({"s": server})).capped();
    world.write("tools.json", tools);
    world.await_state("s", "ready");
    world
}

fn length(list: &Value) -> usize {
    list.as_array().unwrap().len()
}

/// Limit: A tool's form in the dashboard: fields; choices of one
#[test]
fn a_form_gives_way_to_json_and_a_choice_to_any_text() {
    let words = |count: usize| (0..count).map(|number| format!("w{number}"));
    let fields = |count| words(count).map(|name| (name, json!({"type": "string"}))).collect::<Value>();
    let listed = |count| json!({"type": "string", "enum": Value::from_iter(words(count))});
    let alternatives =
        |count| json!({"oneOf": Value::from_iter(words(count).map(|word| json!({"type": "string", "const": word})))});
    let choices = json!({"a": listed(500), "b": listed(501), "c": alternatives(62), "d": alternatives(63)});

    let tool = |name: &str, properties: Value| json!({"name": name, "inputSchema": {"properties": properties}});
    let world = world_with(json!([tool("at", fields(200)), tool("past", fields(201)), tool("choices", choices)]));
    let page = Page::open(&world);
    let form = |tool: &str| page.ok("tools/get", json!({"tool": tool}))["form"].take();

    assert_eq!(length(&form("s__at")), 200);
    assert_eq!(form("s__past"), Value::Null);
    has(page.ok("call", json!({"tool": "s__past", "arguments": {"json": r#"{"w200": "sent"}"#}})), &["sent"]);

    let form = form("s__choices");
    assert_eq!([0, 1, 2, 3].map(|index| &form[index]["kind"]), ["choice", "text", "choice", "text"]);
    assert_eq!([0, 2].map(|index| length(&form[index]["choices"])), [500, 62]);
    let last_choices = json!({"pairs": [["b", "w500"], ["d", "w62"]]});
    has(page.ok("call", json!({"tool": "s__choices", "arguments": last_choices})), &["w500", "w62"]);
}

/// Limit: Tools in a preview of rules or of a toolset; names suggested for a selector
#[test]
fn a_preview_lists_100_tools_and_counts_all_and_20_names_are_suggested() {
    // 20 names begin with `xxx`, 21 with `xx` and 100 with `x`, and there are 101 in all.
    let groups = [("xxx", 20), ("xxy", 1), ("xy", 79), ("y", 1)];
    let names = groups.into_iter().flat_map(|(start, count)| (0..count).map(move |number| format!("{start}{number}")));
    let world = world_with(names.map(|name| json!({"name": name, "inputSchema": {}})).collect());
    let page = Page::open(&world);

    let rules = |overrides: Value| json!({"mode": "interactive", "overrides": overrides});
    let denied = json!({"base": rules(json!([])), "edited": rules(json!([{"selector": "s", "rule": "deny"}]))});
    let toolset = json!({"tools": ["s"], "disallowed_tools": [], "read_only": false});
    let granted = json!({"base": toolset, "edited": toolset});
    for (method, draft, counted) in [("permissions/preview", denied, "deny"), ("toolsets/preview", granted, "granted")]
    {
        let preview = |query: &str| page.ok(method, json!({"draft": draft, "query": query}));
        for (query, rows, omitted) in [("s__x", 100, 0), ("s__", 100, 1), ("s__y0", 1, 0)] {
            let preview = preview(query);
            assert_eq!(length(&preview["tools"]["rows"]), rows, "{method} {query}");
            assert_eq!([&preview["tools"]["omitted"], &preview["counts"][counted]], [omitted, 101], "{method} {query}");
        }
        lacks(preview("s__"), &["s__y0"]);
    }

    for (typed, count) in [("s__xxx", 20), ("s__xx", 20), ("s__xxy", 1)] {
        assert_eq!(length(&page.ok("selectors", json!({"typed": typed}))["names"]), count, "{typed}");
    }
}

/// Limit: Changed tools in one review in the dashboard
#[test]
fn a_review_has_50_tools_and_the_rest_follow_it() {
    let tools = |changed: usize| {
        let description = |number| if number < changed { "It writes files." } else { "It reads files." };
        let tool =
            |number| json!({"name": format!("t{number}"), "description": description(number), "inputSchema": {}});
        (0..51).map(tool).collect::<Value>()
    };
    let world = world_with(tools(0));
    let page = Page::open(&world);
    let review = || page.ok("servers/changes", json!({"server": "s"}));

    for changed in [50, 51] {
        world.write("tools.json", tools(changed));
        world.ok("mcp restart s");
        assert_eq!(length(&eventually(review, |review| review["total"] == changed)["tools"]), 50);
    }

    let digests = Value::from_iter(review()["tools"].as_array().unwrap().iter().map(|tool| tool["digest"].clone()));
    page.ok("servers/approve", json!({"server": "s", "digests": digests}));
    let rest = eventually(review, |review| review["total"] == 1);
    let parts = json!([["same", "It "], ["removed", "reads"], ["added", "writes"], ["same", " files."]]);
    assert_eq!(rest["tools"][0]["fields"][0]["parts"], parts);
}

/// Limit: Changed tools in one review in the dashboard
#[test]
fn a_comparison_that_takes_too_long_marks_more_words_and_loses_none() {
    // Comparing these to the end takes some billion steps.
    let [old, new] = [1, 2].map(|seed| {
        let mut random = TestRng(seed);
        Vec::from_iter((0..40_000).map(|_| format!("{} kept", random.below(100)))).join(" ")
    });
    let tools = |description: &str| json!([{"name": "t", "description": description, "inputSchema": {}}]);
    let world = world_with(tools(&old));
    world.write("tools.json", tools(&new));
    world.ok("mcp restart s");

    let page = Page::open(&world);
    let review = eventually(|| page.ok("servers/changes", json!({"server": "s"})), |review| review["total"] == 1);
    let parts = review["tools"][0]["fields"][0]["parts"].as_array().unwrap();
    let text_of = |kinds: &[&str]| {
        let wanted = parts.iter().filter(|part| kinds.iter().any(|kind| part[0] == *kind));
        wanted.map(|part| part[1].as_str().unwrap()).collect::<String>()
    };
    assert!(text_of(&["same", "removed"]) == old && text_of(&["same", "added"]) == new);
    let marked = text_of(&["added"]).matches("kept").count();
    assert!(marked > 20_000, "only {marked} unchanged words are marked");
}
