//! Rules on arguments, by every way in.

use std::os::unix::fs::symlink;

use crate::support::mcp::{ERAS, McpClient};
use crate::support::model::{Model, Step, call};
use crate::support::web::{Web, respond};
use crate::support::*;

pub(crate) fn bash(command: &str) -> Step {
    call("bash", json!({"command": command}))
}

fn world_with(mode: &str, overrides: Value) -> World {
    let permissions = json!({"mode": mode, "tool_overrides": overrides});
    let world = World::with_config(json!({"mcpServers": {"s": fixture(json!({}))}, "permissions": permissions}));
    world.write("work/build/kept", "");
    world
}

/// What a model with no user to ask is told of each call.
fn results(world: &World, flags: &str, calls: Vec<Step>) -> Vec<String> {
    let count = calls.len();
    let model = Model::start(world, "openai", calls.into_iter().chain([Step::Say("Done.")]));
    assert_eq!(world.ok(&format!("-p {flags} go")), "Done.");
    (1..=count).map(|request| model.last_message(request)).collect()
}

#[test]
fn an_allow_covers_a_line_only_if_it_covers_every_command() {
    let world = world_with("interactive", json!({"Bash(echo:*)": "allow"}));
    let lines =
        ["echo one && ls", "echo a; rm -r build", "echo $(rm -r build)", "echo a > build/kept", "echo=1 rm -r build"];
    let told = results(&world, "--allow 'bash(ls *)'", lines.map(bash).into());

    assert_eq!(told[0], "one\nbuild\n");
    for refusal in &told[1..] {
        has(refusal, &["bash needs permission"]);
    }
    has(&told[2], &["no pattern allows a command line with a substitution"]);
    assert_eq!(world.read("work/build/kept"), "");
}

#[test]
fn a_deny_on_a_command_holds_for_models_calls_pipelines_and_workflows() {
    let world = world_with("autonomous", json!({"bash(rm *)": "deny"}));
    let refusal = "the override `bash(rm *)`";
    let flow = r#"bash {"command": "ls; rm -r build"}"#;
    let calls =
        vec![bash("ls"), bash("ls | xargs /bin/rm -r"), call("toolflow", json!({"flow": flow})), bash("$x -r build")];
    let told = results(&world, "--yolo", calls);
    assert_eq!(told[0], "build\n");
    has(&told[1], &[refusal]);
    has(&told[2], &[refusal]);
    has(&told[3], &[refusal, "may match: a part of the command is known only when it runs"]);

    world.run("call bash 'command=rm -r build'").ends(1, &[refusal]);
    world.run(&format!("pipe '{flow}'")).ends(1, &[refusal]);
    world.write("work/w.yaml", "name: w\nsteps:\n  - {id: a, tool: bash, arguments: {command: rm -r build}}");
    world.run("flow w.yaml --yolo").ends(1, &[refusal]);
    world.run("--deny 'bash(ls*)' call bash command=ls").ends(1, &["--deny bash(ls*) refuses it"]);
    assert!(world.path("work/build/kept").exists());
}

#[test]
fn rules_on_named_arguments_hold_for_mcp_clients() {
    let world = world_with("readonly", json!({"s__echo(text=hi*)": "allow", "s(text=*secret*)": "deny"}));
    for (era, exposure) in ERAS.into_iter().zip(["all", "search"]) {
        let mut client = McpClient::start(&world, &format!("--expose {exposure}"), era);
        let mut echo = |text: &str| match exposure {
            "all" => client.call("s__echo", json!({"text": text})),
            _ => client.call("call_tool", json!({"name": "s__echo", "arguments": {"text": text}})),
        };
        lacks(echo("hi there"), &["was not run"]);
        has(echo("bye"), &["the permission mode is readonly"]);
        has(echo("hi, SECRET"), &["the override `s(text=*secret*)`"]);
    }
    assert_eq!(McpClient::start(&world, "", ERAS[0]).tool_names(), ["s__echo"]);
    assert_eq!(world.journal("tools/call").len(), 2);
}

#[test]
fn a_path_is_matched_where_its_links_lead() {
    let world = world_with("interactive", json!({"write(out/**)": "allow", "read(**/private/**)": "deny"}));
    world.write("work/private/notes", "planted");
    world.write("work/out/public", "plain");
    symlink("../private/notes", world.path("work/out/link")).unwrap();
    symlink("../new", world.path("work/out/dangling")).unwrap();

    let write = |path: &str| call("write", json!({"path": path, "content": "text"}));
    let read = call("read", json!({"path": "out/link"}));
    let grep = call("grep", json!({"pattern": "pla"}));
    let told = results(&world, "", vec![write("out/a/b"), write("out/../c"), write("out/dangling"), read, grep]);

    assert_eq!(world.read("work/out/a/b"), "text");
    has(&told[1], &["write needs permission"]);
    has(&told[2], &["write needs permission"]);
    has(&told[3], &["the override `read(**/private/**)`"]);
    assert_eq!(told[4], "out/public:1:plain\n[files that a permission rule leaves out: 1]\n");
    lacks(world.ok("--sandbox call grep pattern=pla"), &["planted"]);
}

#[test]
fn a_deny_on_an_address_holds_after_a_redirect() {
    let web = Web::start(|request| match request.path.as_str() {
        "/moved" => respond(302, &[("location", "/admin/users")], ""),
        _ => respond(200, &[], "a page"),
    });
    let world = World::with_config(json!({"network": {"private": "allow"}}));
    let flags = format!("--allow 'get({})' --deny 'get({})'", web.url("/*"), web.url("/admin/*"));
    let told =
        results(&world, &flags, ["/docs", "/moved"].map(|path| call("get", json!({"url": web.url(path)}))).into());

    assert_eq!(told[0], "a page");
    has(&told[1], &["it redirects to", "/admin/*)` restricts"]);
    assert!(web.requests(|request| request.path.starts_with("/admin")).is_empty());
}

#[test]
fn a_malformed_rule_is_refused() {
    let world = world_with("autonomous", json!({}));
    let before = world.read("home/config.json");
    world.run("permission set 'bash(rm *' deny").ends(2, &["bash(rm *", "must end with `)`"]);
    world.run("--deny 's__echo(hi)' call bash command=ls").ends(2, &["NAME=PATTERN"]);
    world.run("-p --allow 'bash()' go").ends(2, &["brackets are empty"]);
    assert_eq!(world.read("home/config.json"), before);
}

#[test]
fn a_malformed_rule_in_a_file_refuses_its_tool_and_costs_no_server() {
    let world = world_with("autonomous", json!({"bash(rm *": "deny"}));
    world
        .run("call bash 'command=rm -r build'")
        .ends(1, &["the rule `bash(rm *` is malformed: it must end", "was not run"]);
    world.run("call s.echo text=hi").ends(0, &["is malformed"]);
    world.ok("permission clear 'bash(rm *'");
    world.ok("call bash command=ls");
}

#[test]
fn a_rule_that_can_have_no_effect_gets_a_warning() {
    let permissions = json!({"tool_overrides": {"bash": "deny"}});
    let world = World::with_config(
        json!({"mcpServers": {"s": fixture(json!({"TOOLS": "@/tools"}))}, "permissions": permissions}),
    );
    world.write("tools", json!([{"name": "echo", "inputSchema": {"type": "object", "properties": {"text": {}}}}]));
    world.run("permission set 'tracker__close(id=1)' deny").ends(0, &["`tracker__close` matches no tool"]);
    world.run("permission set 's__echo(txet=a)' deny").ends(0, &["the argument `txet`", "did you mean text?"]);
    world.run("permission set 'bash(ls*)' allow").ends(0, &["the deny for `bash` comes first"]);
    assert_eq!(world.run("permission set 's__echo(text=a)' deny").stderr, "");

    world.run("mcp").ends(0, &["`tracker__close` matches no tool"]);
    world.run("--deny 's__ehco(text=a)' call s.echo text=b").ends(0, &["`s__ehco` matches no tool"]);
}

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
    let told = results(&world, "", [".env", "notes", "deploy", ".env.example"].map(read).into());
    for refusal in &told[..3] {
        has(refusal, &["read needs permission", "the file may hold secrets"]);
    }
    has(&told[3], &["TOKEN="]);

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
