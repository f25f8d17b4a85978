//! Searching tools by their words.

use crate::search::search_tools;
use crate::support::mcp::{Era, McpClient};
use crate::support::*;

/// Limit: A search
#[test]
fn a_search_reads_2000_characters_of_its_query_and_8000_of_a_description_and_gives_50_tools() {
    let ending_with = |word: &str, characters: usize| "—".repeat(characters - word.len()) + word;
    let mut tools = vec![
        json!({"name": "within", "description": ending_with("zebra", 8000)}),
        json!({"name": "past", "description": ending_with("walnut", 8001)}),
    ];
    tools.extend((0..51).map(|number| json!({"name": format!("t{number}"), "description": "Turns a knob"})));
    let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools"}))})).capped();
    world.write("tools", Value::from(tools));
    world.ok("mcp --wait");

    assert_eq!(world.tool_names(&ending_with("zebra", 2000)), ["s__within"]);
    assert_eq!(world.tool_names(&ending_with("zebra", 2001)), [""; 0]);
    assert_eq!(world.tool_names("walnut"), [""; 0]);

    let mut client = McpClient::start(&world, "--expose search", Era::Stateless);
    for (limit, expected) in [(49, 49), (50, 50), (51, 50)] {
        let found = search_tools(&mut client, json!({"query": "knob", "limit": limit}));
        assert_eq!(found["tools"].as_array().unwrap().len(), expected);
    }
}
