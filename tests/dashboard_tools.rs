//! What the dashboard's Tools screen is told.

use crate::support::dashboard::Page;
use crate::support::model::Model;
use crate::support::*;

fn world_with(tools: usize, permissions: Value) -> World {
    let world = World::new();
    let schema = json!({
        "properties": {"owner": {"type": "string"}, "unit": {"$ref": "#/$defs/unit"}},
        "$defs": {"unit": {"enum": ["cm", "in"]}},
    });
    let tool = |index| json!({"name": format!("t{index}"), "description": "Measures.", "inputSchema": schema});
    world.write("tools.json", (0..tools).map(tool).collect::<Value>());

    let fixed = json!({"tools": {"t1": {"arguments": {"owner": "acme"}}}});
    let server = merged(fixture(json!({"TOOLS": "@/tools.json"})), fixed);
    world.configure(json!({"mcpServers": {"s": server}, "permissions": permissions}));
    world.await_state("s", "ready");
    world
}

#[test]
fn the_total_is_what_context_counts_and_leaves_out_a_denied_tool() {
    let world = world_with(5, json!({"tool_overrides": {"s__t0": "deny"}}));
    let _model = Model::start(&world, "openai", []);
    let listed = Page::open(&world).ok("tools/page", json!({"server": "s"}));
    assert_eq!([&listed["total"], &listed["tools"][0]["cost"]["is_offered"]], [&json!(5), &json!(false)]);

    let context = world.pipe("hi\n/context\n", "").ok();
    let counted = context.lines().find(|line| line.contains("s tools")).and_then(|line| line.split(' ').next_back());
    assert_eq!(counted, Some(listed["total_tokens"].to_string().as_str()), "{context}");
}

#[test]
fn the_rule_that_is_shown_is_the_one_that_a_call_meets() {
    let overrides = json!({"s": "allow", "s(owner=acme)": "deny", "read(*.pem)": "deny"});
    let world = world_with(2, json!({"mode": "readonly", "tool_overrides": overrides}));
    let page = Page::open(&world);
    let rules = |tool: &str| page.ok("tools/get", json!({"tool": tool}))["rules"].clone();
    let applied = |rule: &str, source: Value| json!({"rule": rule, "source": source, "in_project": false});
    let by = |rule, pattern: &str| applied(rule, json!({"kind": "override", "pattern": pattern}));

    assert_eq!(rules("s__t0"), json!({"deciding": by("allow", "s"), "exceptions": [by("deny", "s(owner=acme)")]}));
    // Its fixed argument matches in every call.
    assert_eq!(rules("s.t1"), json!({"deciding": by("deny", "s(owner=acme)"), "exceptions": []}));
    has(page.error("call", json!({"tool": "s__t1", "arguments": {"pairs": []}})), &["`s(owner=acme)`"]);

    let by_mode = applied("deny", json!({"kind": "mode", "mode": "readonly"}));
    let exceptions = [by("deny", "read(*.pem)"), applied("allow", json!({"kind": "reads_in_folder"}))];
    assert_eq!(rules("grep"), json!({"deciding": by_mode, "exceptions": exceptions}));
    has(page.error("tools/get", json!({"tool": "s__t9"})), &["there is no tool `s__t9`", "did you mean"]);
}

#[test]
fn a_page_of_many_tools_is_small_and_an_offset_past_the_end_gives_the_last() {
    let world = world_with(1010, json!({}));
    let page = Page::open(&world);
    let first = page.ok("tools/page", json!({"query": "measures"}));
    assert_eq!([&first["total"], &first["servers"]], [&json!(1010), &json!([["s", 1010]])]);
    assert_eq!(first["tools"].as_array().unwrap().len(), 50);
    lacks(&first, &["owner"]);

    let by_name = page.ok("tools/page", json!({"query": "_T100"}));
    assert_eq!([&by_name["total"], &by_name["tools"][0]["name"]], [&json!(11), &json!("s__t100")]);

    let last = page.ok("tools/page", json!({"query": "s", "offset": u64::MAX}));
    assert_eq!((&last["offset"], last["tools"].as_array().unwrap().len()), (&json!(1000), 10));
}
