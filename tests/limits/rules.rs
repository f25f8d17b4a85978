//! Rules on arguments. The limits on command lines and lists have unit tests.

use std::os::unix::fs::symlink;

use crate::rules::world_with;
use crate::support::mcp::{Era, McpClient};
use crate::support::*;

/// Limit: A rule's pattern
#[test]
fn a_pattern_has_at_most_4096_bytes() {
    let world = World::new().capped();
    let denied = |bytes: usize| {
        let command = format!("{:a<bytes$}", "echo ");
        world.run(&format!("call bash 'command={command}' --deny 'bash({command})'"))
    };

    denied(4096).ends(1, &["refuses it"]);
    denied(4097).ends(2, &["limit of 4096 bytes"]);
}

/// Limit: A path, or a list, that a rule is matched against
#[test]
fn a_path_past_4096_bytes_or_40_links_is_never_allowed_and_always_denied() {
    let rules =
        json!({"s__echo(allowed=@/work/**)": "allow", "s__sleep": "allow", "s__sleep(denied=@/user/**)": "deny"});
    let world = world_with("readonly", rules).capped();
    for number in 1..=41 {
        symlink((number - 1).to_string(), world.path(&format!("work/{number}"))).unwrap();
    }
    let behind_links = |count: usize| world.path(&format!("work/{count}")).display().to_string();
    let of_length =
        |bytes: usize| format!("{}{}", world.path("work").display(), "/abc".repeat(1024))[..bytes - 1].to_owned() + "z";
    let mut client = McpClient::start(&world, "", Era::Initialize);

    for (at_limit, past) in [(of_length(4096), of_length(4097)), (behind_links(40), behind_links(41))] {
        lacks(client.call("s__echo", json!({"allowed": at_limit})), &["was not run"]);
        assert_eq!(client.call("s__sleep", json!({"denied": at_limit})), "slept");

        has(client.call("s__echo", json!({"allowed": past})), &["was not run"]);
        has(client.call("s__sleep", json!({"denied": past})), &["was not run", "the path cannot be resolved"]);
    }
}
