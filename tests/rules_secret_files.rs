//! `.env` files and private keys, by every way in.

use std::os::unix::fs::symlink;

use crate::rules::{call_with_no_user, results, world_with};
use crate::support::model::{Model, Step, call};
use crate::support::*;

fn world_with_secret_files(mode: &str) -> World {
    let world = world_with(mode, json!({}));
    world.write("work/.env", "TOKEN=planted");
    world.write("work/.env.example", "TOKEN=");
    world.write("work/deploy", format!("-----BEGIN {}-----\nTOKENplanted", "PRIVATE KEY"));
    symlink(".env", world.path("work/notes")).unwrap();
    world
}

fn read(path: &str) -> Step {
    call("read", json!({"path": path}))
}

#[test]
fn a_model_needs_permission_for_env_files_and_private_keys() {
    let world = world_with_secret_files("interactive");
    world.write("work/private.json", json!({"kty": "EC", "d": "k".repeat(43)}));
    world.write("work/public.json", json!({"kty": "EC", "x": "k".repeat(43), "d": "none"}));
    let files = [".env", "notes", "deploy", "private.json", ".env.example", "public.json"];
    let told = results(&world, "", files.map(read).into());
    for refusal in &told[..4] {
        has(refusal, &["read needs permission", "the file may hold secrets"]);
    }
    has(&told[4], &["TOKEN="]);
    has(&told[5], &["kty"]);

    let in_pipeline = call("toolflow", json!({"flow": "read .env"}));
    has(&results(&world, "", vec![in_pipeline])[0], &["read needs permission"]);
    has(&results(&world, "--allow 'read(.env)'", vec![read(".env")])[0], &["planted"]);
    has(world.ok("call read path=.env"), &["planted"]);
}

#[test]
fn readonly_refuses_secret_files_and_autonomous_reads_them() {
    has(&results(&world_with_secret_files("readonly"), "", vec![read(".env")])[0], &["mode is readonly"]);
    has(&results(&world_with_secret_files("autonomous"), "", vec![read(".env")])[0], &["planted"]);
}

#[test]
fn grep_leaves_secret_files_out_and_says_so() {
    let world = world_with_secret_files("interactive");
    let grep = |path: &str| call("grep", json!({"pattern": "TOKEN", "path": path}));
    let told = results(&world, "", [".", ".env", "notes"].map(grep).into());
    assert_eq!(told[0], ".env.example:1:TOKEN=\n[not searched, since they may hold secrets: .env, deploy]\n");
    assert_eq!(told[1], "No matches.\n[not searched, since they may hold secrets: .env]\n");
    assert_eq!(told[2], told[1]);
}

#[test]
fn an_edit_that_is_allowed_in_a_folder_cannot_probe_a_secret_file() {
    let world = world_with_secret_files("interactive");
    let probe = |path: &str| call("edit", json!({"path": path, "old_string": "TOKEN", "new_string": "TOKEN"}));
    let told = results(&world, "--allow 'edit(**)'", [".env.example", ".env", "notes", "deploy"].map(probe).into());
    assert_eq!(told[0], "Edited .env.example");
    for refusal in &told[1..] {
        has(refusal, &["edit needs permission"]);
    }
}

#[test]
fn an_mcp_client_needs_permission_for_a_secret_file() {
    let world = world_with_secret_files("interactive");
    world.ok("toolset add t read");
    let read = |path: &str| call_with_no_user(&world, "--toolset t", "read", json!({"path": path}));
    has(read(".env.example"), &["TOKEN="]);
    has(read(".env"), &["the file may hold secrets", "clotho permission set 'read(/", "/work/.env)' allow"]);

    world.ok("permission set 'read(.env)' allow");
    has(read(".env"), &["planted"]);
}

#[test]
fn the_files_server_does_not_serve_a_secret_file() {
    let world = world_with_secret_files("interactive");
    world.configure(
        json!({"mcpServers": {"files": {"command": executable(), "args": ["mcp", "files", world.path("work")]}}}),
    );
    has(world.ok("call files.read_file path=.env.example"), &["TOKEN="]);
    for path in [".env", "notes", "deploy"] {
        let refused = world.run(&format!("call files.read_file path={path}"));
        has(refused.stdout + &refused.stderr, &["it may hold secrets"]);
    }
}

#[test]
fn a_project_cannot_hand_a_model_a_secret_or_restricted_file() {
    let world = world_with_secret_files("interactive");
    let model = Model::start(&world, "openai", []);
    symlink(".env", world.path("work/AGENTS.md")).unwrap();
    world.run("-p go").ends(0, &["AGENTS.md is not read, since it may hold secrets"]);
    lacks(model.body(0), &["TOKEN"]);

    let agents = "agents: {a: {description: d}}";
    let steps = "steps: [{id: a, agent: a, instructions: go, contextFiles: [build/kept, deploy]}]";
    world.write("work/w.yaml", format!("name: w\n{agents}\n{steps}"));
    world.run("flow w.yaml").ends(2, &["deploy is not sent to a model, since it may hold secrets"]);
    world.run("--deny 'read(build)' flow w.yaml").ends(2, &["build/kept is not sent", "the rule `read(build)`"]);
    world.ok("flow w.yaml --allow 'read(deploy)'");
    has(model.body(1), &["TOKENplanted"]);
}
