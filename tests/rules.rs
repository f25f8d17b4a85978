//! Rules on arguments, by every way in.

use std::os::unix::fs::symlink;

use crate::support::mcp::{ERAS, McpClient};
use crate::support::model::{Model, Step, call};
use crate::support::web::{Web, respond};
use crate::support::*;

pub(crate) fn bash(command: &str) -> Step {
    call("bash", json!({"command": command}))
}

pub(crate) fn world_with(mode: &str, overrides: Value) -> World {
    let permissions = json!({"mode": mode, "tool_overrides": overrides});
    let world = World::with_config(json!({"mcpServers": {"s": fixture(json!({}))}, "permissions": permissions}));
    world.write("work/build/kept", "");
    world
}

/// What a model with no user to ask is told of each call.
pub(crate) fn results(world: &World, flags: &str, calls: Vec<Step>) -> Vec<String> {
    let count = calls.len();
    let model = Model::start(world, "openai", calls.into_iter().chain([Step::Say("Done.")]));
    assert_eq!(world.ok(&format!("-p {flags} go")), "Done.");
    (1..=count).map(|request| model.last_message(request)).collect()
}

/// What an MCP client that takes no questions is told.
pub(crate) fn call_with_no_user(world: &World, flags: &str, tool: &str, arguments: Value) -> String {
    let params = json!({"name": tool, "arguments": arguments});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    world.pipe(&request.to_string(), &format!("mcp serve {flags}")).stdout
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
    let doctor = world.run("doctor");
    doctor.ends(1, &[]);
    has(doctor.stdout, &["✗ permissions: the rule `bash(rm *` is malformed"]);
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

#[test]
fn a_rule_sees_a_fixed_argument() {
    let shaped = json!({"tools": {"echo": {"arguments": {"text": "prod"}}}});
    let world = World::with_servers(json!({"s": merged(fixture(json!({"TOOLS": "@/tools"})), shaped)}));
    let schema = json!({"type": "object", "properties": {"text": {}, "other": {}}});
    world.write("tools", json!([{"name": "echo", "inputSchema": schema}]));
    assert_eq!(world.run("permission set 's__echo(text=prod)' deny").stderr, "");
    world.run("call s.echo other=a").ends(1, &["the override `s__echo(text=prod)`"]);
}

#[test]
fn an_ask_that_cannot_be_put_names_the_rule_to_allow() {
    let world = world_with("autonomous", json!({"s__echo(text=prod)": "ask", "bash(ls *)": "ask"}));
    let refusal = call_with_no_user(&world, "", "s__echo", json!({"text": "prod"}));
    has(refusal, &["permission set 's__echo(text=prod)' allow"]);

    let told = results(&world, "", vec![bash("ls -l"), bash("ls $HOME")]);
    has(&told[0], &["Pass --allow 'bash(ls *)'."]);
    has(&told[1], &["Pass --allow bash."]);
}

#[test]
fn a_rule_in_a_filter_is_reported() {
    let world = World::with_servers(json!({"s": merged(fixture(json!({})), json!({"tool_filter": ["echo(text=a)"]}))}));
    let only = "only a permission can have a pattern for arguments";
    has(&world.await_state("s", "ready")["warnings"], &[only]);
    world.run("calls --tool 'bash(rm *)'").ends(2, &[only, "write `bash` here"]);
}
