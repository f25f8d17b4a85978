//! What a record in the call log says.

use crate::support::mcp::{Era, McpClient};
use crate::support::model::{Model, Step, call};
use crate::support::*;

/// These fields of each record, oldest first, joined by ` | `. A field that is absent is `-`.
pub(crate) fn logged(world: &World, flags: &str, fields: &[&str]) -> Vec<String> {
    let describe = |call: &Value| {
        let values: Vec<_> = fields.iter().map(|field| call[field].as_str().unwrap_or("-")).collect();
        values.join(" | ")
    };
    world.json(&format!("calls --json {flags}")).as_array().unwrap().iter().map(describe).collect()
}

fn world(more: Value) -> World {
    World::with_config(merged(json!({"mcpServers": {"s": fixture(json!({}))}}), more))
}

#[test]
fn a_record_has_the_main_argument_and_neither_content_nor_a_credential() {
    let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools.json"}))}));
    let required = ["api_key", "body", "owner", "number"];
    world.write("tools.json", json!([{"name": "file", "inputSchema": {"required": required}}]));

    world.ok("call bash 'command=echo one\n  echo     two'");
    world.ok("call write path=notes.txt content=private");
    world.ok("call grep pattern=needle");
    world.ok(r#"call s.file '{"api_key": "private", "body": "private", "owner": "acme", "number": 7}'"#);
    world.ok(r#"call s.file '{"query": "second", "paths": ["a", "b"], "owner": "acme"}'"#);
    world.ok(r#"call s.file '{"api_key": "private"}'"#);

    let expected = [r"echo one\n echo two", "notes.txt", "needle", "owner=acme number=7", "a b query=second", "-"];
    assert_eq!(logged(&world, "", &["summary"]), expected);
    lacks(world.read("home/calls.jsonl"), &["private"]);
}

#[test]
fn an_argument_that_the_tool_ignores_cannot_pose_as_the_main_one() {
    let world = World::new();
    world.ok(r#"call bash '{"command": ": real", "COMMAND": "decoy"}'"#);
    world.ok(r#"call write '{"path": "real", "content": "", "command": "decoy", "url": "decoy"}'"#);
    assert_eq!(logged(&world, "", &["summary"]), [": real", "real"]);
}

#[test]
fn a_harmless_argument_does_not_hide_another_that_the_tool_may_act_on() {
    let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools.json"}))}));
    let run = json!({"name": "run", "inputSchema": {"properties": {"command": {}, "sql": {}}}});
    world.write("tools.json", json!([run, {"name": "drop", "inputSchema": {"required": ["database"]}}]));

    world.ok("call grep pattern=needle path=.");
    world.ok(r#"call s.run '{"COMMAND": "real", "command": "decoy"}'"#);
    world.ok(r#"call s.run '{"command": false, "sql": "real"}'"#);
    world.ok(r#"call s.drop '{"database": "prod"}'"#);
    assert_eq!(logged(&world, "", &["summary"]), [". pattern=needle", "decoy COMMAND=real", "real", "database=prod"]);
}

#[test]
fn padding_does_not_keep_a_command_out_of_the_log() {
    let world = World::new();
    let paddings = [format!(": {};", "x".repeat(300)), " ".repeat(100_000), "true\n".repeat(5000)];
    for padding in &paddings {
        world.pipe(&json!({"command": format!("{padding}TOKEN=hunter2 touch made")}).to_string(), "call bash -").ok();
    }
    world.ok("call bash command=true");
    world.run(&format!("call read path={}", "x".repeat(300)));

    let whole = paddings.map(|padding| format!("{padding}TOKEN=[secret] touch made"));
    assert_eq!(logged(&world, "", &["command"]), [&whole[..], &["-".into(), "-".into()]].concat());
    world.run("calls").ends(0, &["--json has the whole of it"]);
}

#[test]
fn a_credentials_label_does_not_hide_a_command_that_runs() {
    let world = World::new();
    for (index, wording) in
        ["# token=\"x\nRUN", r#": '\"' token=\"x; RUN; : \""#, r#"echo "token='x$(RUN)'""#, "bash -c token='x RUN'"]
            .into_iter()
            .enumerate()
    {
        let command = format!("touch made{index}");
        world.pipe(&json!({"command": wording.replace("RUN", &command)}).to_string(), "call bash -").ok();
        assert!(world.path(&format!("work/made{index}")).exists(), "{wording}");
        has(&logged(&world, "", &["summary"])[index], &[&command]);
    }
}

#[test]
fn a_summary_is_redacted_before_it_is_cut() {
    let world = world(json!({}));
    world.ok("call bash command=true");
    world.pipe("st0red-value", "secret set MINE").ok();

    let padding = "x".repeat(190);
    world.ok("call bash 'command=DB_PASSWORD=hunter2 echo st0red-value'");
    world.ok("call s.echo 'url=http://me:hunter2@localhost/a?token=hunter2&page=2'");
    world.ok(&format!("call s.echo 'query={padding} st0red-value and more'"));
    world.pipe(&json!({"path": "é".repeat(1 << 20)}).to_string(), "call s.get -").ok();

    let expected = [
        "true".into(),
        "DB_PASSWORD=[secret] echo [secret]".into(),
        "http://me:[secret]@localhost/a?token=[secret]&page=2".into(),
        format!("{padding} [secret]…"),
        "é".repeat(199) + "…",
    ];
    assert_eq!(logged(&world, "", &["summary"]), expected);
}

#[test]
fn a_secret_that_a_server_brings_later_is_redacted_in_a_session_that_is_open() {
    let late = merged(fixture(json!({})), json!({"env_file": "@/late.env"}));
    let world = World::with_servers(json!({"s": fixture(json!({})), "late": late}));
    let mut client = McpClient::start(&world, "", Era::Initialize);
    client.call("s__echo", json!({"query": "first"}));

    world.write("late.env", "LATE_TOKEN=l4te-value");
    world.await_state("late", "ready");
    client.call("s__echo", json!({"query": "find l4te-value"}));
    assert_eq!(logged(&world, "", &["summary"]), ["first", "find [secret]"]);
}

#[test]
fn summaries_can_be_turned_off() {
    let world = world(json!({"call_log": {"summaries": false}}));
    world.ok("call bash command=true");
    assert_eq!(logged(&world, "", &["tool", "summary"]), ["bash | -"]);
}

#[test]
fn a_refusal_names_its_rule() {
    let world = world(json!({"permissions": {"tool_overrides": {"s__c*": "deny", "s__get": "ask"}}}));
    world.run("call s.crash");
    world.run("call bash command=ls --deny bash");
    let _model = Model::start(&world, "openai", [call("bash", json!({"command": "touch x"}))]);
    world.ok("-p go");

    let mut client = McpClient::start(&world, "", Era::Initialize);
    let id = client.begin_call("s__get", json!({}), json!({}));
    client.rpc.answer("elicitation/create", json!({"action": "decline"}));
    client.rpc.reply_to(id);
    world.configure(json!({"permissions": {"mode": "readonly"}}));
    world.run("call write path=x content=");

    assert_eq!(
        logged(&world, "--outcome denied", &["tool", "summary", "rule"]),
        [
            "s__crash | - | override s__c*",
            "bash | ls | --deny bash",
            "bash | touch x | no terminal",
            "s__get | - | user refused",
            "write | x | mode readonly",
        ]
    );
}

#[test]
fn a_tool_outside_the_toolset_is_a_refusal_in_the_log_and_a_typo_to_its_caller() {
    let world = world(json!({"toolsets": {"t": {"tools": ["s__e*", "s__set"], "disallowedTools": ["s__set"]}}}));
    let mut client = McpClient::start(&world, "--toolset t", Era::Initialize);
    client.tool_names();
    for name in ["s__get", "s.set", "s__zzz"] {
        let error = client.request("tools/call", json!({"name": name, "arguments": {"path": "p"}}));
        has(&error["message"], &[&format!("there is no tool `{name}`")]);
        lacks(error, &["toolset"]);
    }
    McpClient::start(&world, "--read-only", Era::Stateless).request("tools/call", json!({"name": "s__echo"}));

    assert_eq!(
        logged(&world, "", &["tool", "server", "summary", "outcome", "rule", "reason"]),
        [
            "s__get | s | p | denied | toolset t | -",
            "s__set | s | p | denied | toolset t, disallowedTools s__set | -",
            "s__zzz | - | p | unavailable | - | no such tool",
            "s__echo | s | - | denied | read-only | -",
        ]
    );
}

#[test]
fn a_name_that_is_rejected_before_the_door_is_recorded_once() {
    let servers = json!({"s": fixture(json!({})), "down": {"command": "absent"}});
    let world = World::with_config(json!({"mcpServers": servers, "toolsets": {"t": {"tools": ["s__echo"]}}}));
    world.run("call nothing a=1");
    world.run("pipe 's.echo |> s.ehco'");
    world.write("work/w.yaml", "name: w\nsteps: [{id: a, tool: down.x}, {id: b, pipe: down.y, dependsOn: [a]}]");
    world.run("flow --yolo w.yaml");
    let _model = Model::start(&world, "openai", [call("shell", json!({"command": "ls"}))]);
    world.ok("-p go");

    let mut searching = McpClient::start(&world, "--toolset t --expose search", Era::Initialize);
    searching.call("call_tool", json!({"name": "s__get", "arguments": {"path": "p"}}));
    searching.request("tools/call", json!({"name": "s__echo"}));
    let mut piping = McpClient::start(&world, "--toolset t --expose pipeline", Era::Initialize);
    piping.call("toolflow", json!({"flow": "read 'a'"}));

    assert_eq!(
        logged(&world, "", &["tool", "summary", "outcome", "rule", "reason"]),
        [
            "nothing | - | unavailable | - | no such tool",
            "s.ehco | - | unavailable | - | no such tool",
            "down.x | - | unavailable | - | server unavailable",
            "shell | ls | unavailable | - | no such tool",
            "s__get | p | denied | toolset t | -",
            "call_tool | s__get | error | - | -",
            "s__echo | - | unavailable | - | not offered by that name",
            "read | - | denied | toolset t | -",
            "toolflow | read 'a' | error | - | -",
        ]
    );
}

#[test]
fn the_wait_for_approval_is_kept_apart_also_in_the_pipeline_around_it() {
    let world = world(json!({"permissions": {"tool_overrides": {"s__get": "ask"}}}));
    let mut client = McpClient::start(&world, "--expose pipeline", Era::Initialize);
    let id = client.begin_call("toolflow", json!({"flow": "s.echo |> s.get"}), json!({}));
    let question = client.rpc.expect("elicitation/create");
    let asked = std::time::Instant::now();
    sleep_seconds(0.2);
    let least_wait = asked.elapsed();
    client.rpc.send_line(&json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}}).to_string());
    client.rpc.reply_to(id);
    let read_at = std::time::SystemTime::now();

    let calls = world.json("calls --json");
    assert_eq!(calls[0].get("approval_ms"), None);
    for call in [&calls[1], &calls[2]] {
        let [own, waited] = ["duration_ms", "approval_ms"].map(|key| call[key].as_f64().unwrap() / 1000.0);
        let began = humantime::parse_rfc3339(call["time"].as_str().unwrap()).unwrap();
        assert!(waited >= least_wait.as_secs_f64(), "{call}");
        assert!(own + waited <= read_at.duration_since(began).unwrap().as_secs_f64(), "{call}");
    }
}

#[test]
fn a_record_carries_its_chat_or_its_run() {
    let world = world(json!({}));
    let steps = [call("toolflow", json!({"flow": "s.echo"})), Step::Say("One."), call("s__get", json!({}))];
    let _model = Model::start(&world, "openai", steps);
    world.ok("-p --yolo one");
    let chat = world.json("chats --json")[0]["id"].as_str().unwrap().to_owned();
    world.ok("-p --yolo two");
    world.write("work/w.yaml", "name: w\nsteps: [{id: a, pipe: s.set}]");
    world.ok("flow --yolo w.yaml");
    let run = world.json("runs --json")[0]["id"].as_str().unwrap().to_owned();

    let of = |id: &str| logged(&world, &format!("--chat {}", &id[..8]), &["tool", "chat", "run"]);
    assert_eq!(of(&chat), [format!("s__echo | {chat} | -"), format!("toolflow | {chat} | -")]);
    assert_eq!(of(&run), [format!("s__set | - | {run}")]);
}
