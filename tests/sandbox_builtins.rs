//! Python Clotho's `sandbox.enabled`.

use crate::builtins::kernel_can_confine;
use crate::support::*;

const READ_PRIVATE: &str = "call bash 'command=cat @/user/private'";

fn world_with(config: impl ToString) -> World {
    let world = World::new();
    world.write("user/private", "mine");
    world.write("home/config.json", config);
    world
}

#[track_caller]
fn assert_confined(world: &World) {
    let cause = if kernel_can_confine() { "Permission denied" } else { "cannot be enforced here" };
    world.run(READ_PRIVATE).ends(1, &[cause]);
}

#[test]
fn it_confines_the_builtins_and_its_other_keys_are_named() {
    let pythons = json!({
        "enabled": false, "memory_limit": "512m", "cpu_quota": 100_000, "timeout_seconds": 30,
        "network_enabled": true, "workspace_mode": "ro",
    });
    let world = world_with(json!({"sandbox": pythons}));
    assert_eq!(world.ok(READ_PRIVATE), "mine");
    lacks(world.run("mcp").stderr, &["warning"]);

    world.configure(json!({"sandbox": merged(pythons, json!({"enabled": true}))}));
    assert_confined(&world);
    world.run("mcp").ends(0, &["`sandbox.memory_limit`", "`sandbox.network_enabled`", "`sandbox.workspace_mode`"]);

    // A project cannot take it back.
    world.write("work/.clotho/config.json", json!({"sandbox": {"enabled": false}}));
    assert_confined(&world);
}

#[test]
fn where_it_cannot_be_enforced_only_the_builtins_are_refused() {
    let world = world_with(json!({"sandbox": {"enabled": true}, "mcpServers": {"s": fixture(json!({}))}}));
    let above_the_home = |line| world.run_with(line, |command| command.current_dir(world.path("")));

    above_the_home("call bash 'command=touch ran'").ends(1, &["`sandbox.enabled` in", "run it in a project's folder"]);
    assert!(!world.path("ran").exists());
    above_the_home("mcp --check").ok();
    above_the_home("call s.echo").ok();
}

#[test]
fn a_typo_elsewhere_in_the_config_does_not_switch_it_off() {
    assert_confined(&world_with("{\"sandbox\": {\n\"enabled\": true}, oops}"));
    assert_eq!(world_with("{\"sandbox\": {\n\"enabled\": false}, oops}").ok(READ_PRIVATE), "mine");
}
