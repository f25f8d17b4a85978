//! `clotho mcp files`.

use crate::support::*;

/// Limit: A folder that `mcp files` lists
#[test]
fn a_folder_is_listed_up_to_its_limit() {
    let world =
        World::with_servers(json!({"f": {"command": executable(), "args": ["mcp", "files", "@/work"]}})).capped();
    let add = |number: usize| std::fs::write(world.path(&format!("work/{number}")), "").unwrap();

    (0..10_000).for_each(add);
    assert_eq!(world.ok("call f.list_directory").lines().count(), 10_000);

    add(10_000);
    world.run("call f.list_directory").ends(1, &["limit of 10000 entries"]);
}
