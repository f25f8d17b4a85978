//! Code mode: what scripts can write, what comes back, and whose rights their calls have.

use crate::endpoint_http::Http;
use crate::support::mcp::{ERAS, Era, McpClient};
use crate::support::model::{Model, Step, call};
use crate::support::terminal::Terminal;
use crate::support::*;

/// The whole result of a script.
pub(crate) fn run(world: &World, script: &str) -> Value {
    world.script_result("code", script)
}

#[track_caller]
pub(crate) fn value(world: &World, script: &str) -> Value {
    let result = run(world, script);
    assert_eq!(result["status"], "success", "{script}: {result:#}");
    result["value"].clone()
}

pub(crate) fn run_code(client: &mut McpClient, script: &str) -> Value {
    client.request("tools/call", json!({"name": "run_code", "arguments": {"code": script}}))
}

pub(crate) fn with_fixture(more: Value) -> World {
    World::with_config(merged(json!({"mcpServers": {"s": fixture(json!({}))}}), more))
}

/// A call that gives this result.
fn raw(result: Value) -> String {
    format!("tools.s.raw({})", json!({"result": result.to_string()}))
}

fn failing_call() -> String {
    raw(json!({"content": [{"type": "text", "text": "no luck"}], "isError": true}))
}

#[test]
fn a_script_runs_in_each_form_that_models_write() {
    let world = with_fixture(json!({}));
    let echo = "await tools.s.echo({n: 1})";
    for script in [
        format!("return {echo}"),
        format!("{echo};"),
        format!("\u{feff}#!/usr/bin/env -S clotho code\r\nx = {echo} // loose\r\nreturn x // done"),
        format!("```javascript\nreturn {echo};\n```\n"),
        format!("async () => {{ return {echo} }}; // whole"),
        format!("export default async function (tools) {{ return {echo} }}"),
        format!("// first\nasync function main() {{ return {echo} }}"),
        format!("async function main() {{ return {echo} }}\n\nawait main();"),
        format!("async function go() {{ return {echo} }}\ngo()"),
        format!("console.time(); console.assert(true); const result = {echo};\nresult"),
        format!("(async () => {{ return {echo} }})();"),
        format!("await new Promise(done => setTimeout(done, 5)); setInterval(() => {{}}, 9); return {echo}"),
        "return {n: tools.s.echo({n: 1}).then(echoed => echoed.n)}".into(),
    ] {
        assert_eq!(value(&world, &script), json!({"n": 1}), "{script}");
    }

    world.write("work/job.js", "\u{feff}console.log('%s of', 1, [2]);\r\nreturn 'text'\r\n");
    let outcome = world.run("code job.js");
    assert_eq!((outcome.ok().as_str(), outcome.stderr.trim()), ("text", "1 of [2]"));
    world.run("code jbo.js").ends(2, &["there is no file jbo.js"]);
    world.run("code 'const a = 1;\nreturn;'").ends(0, &["returned nothing"]);
    Terminal::repl(&world).enter(r#"/code return "it's " + 6 * 7"#, "it's 42");
}

#[test]
fn values_cross_in_both_directions_without_loss() {
    let world = with_fixture(json!({}));
    let structured = raw(json!({"content": [{"type": "text", "text": "prose"}], "structuredContent": {"a": 1}}));
    let script = format!(
        "const cycle = {{}}; cycle.self = cycle;
        return [await {structured}, await tools.s.echo(), await tools.s.sleep(), undefined, cycle,
            new Map([['k', new Set([1])]]), new RangeError('far'), new Date(0), 'a\\ud800']"
    );
    let error = json!({"name": "RangeError", "message": "far"});
    let expected = json!([{"a": 1}, {}, "slept", null, {"self": "[circular]"}, {"k": [1]}, error, "1970-01-01T00:00:00.000Z", "a\u{fffd}"]);
    assert_eq!(value(&world, &script), expected);
    assert_eq!(value(&world, "return new Map([[1, 2]]).values()"), json!([2]));
    assert_eq!(world.ok("code 'return null'"), "null");
    has(world.ok("code 'return (await tools.s.echo({id: 2n ** 70n})).id + 1n'"), &["1180591620717411303425"]);

    let image = json!({"type": "image", "data": "aGk=", "mimeType": "image/png"});
    let captioned = raw(json!({"content": [{"type": "text", "text": "A cat."}, image]}));
    let mut client = McpClient::start(&world, "--expose code", Era::Initialize);
    for call in [&captioned, &raw(json!({"content": [image]}))] {
        let result = run_code(&mut client, &format!("return {{shot: await {call}}}"));
        assert_eq!(result["content"][1], image);
        lacks(&result["content"][0], &["aGk="]);
    }
    has(run_code(&mut client, &format!("return (await {captioned}).length")), &["left out 1 attachment"]);
    let many = format!("return Array.from({{length: 103}}, (_, n) => ({{...{image}, data: btoa(n)}}))");
    has(run_code(&mut client, &many), &["left out 3 attachments past the limit of 100"]);
}

#[test]
fn an_error_has_its_line_and_says_what_to_do() {
    let world = with_fixture(json!({}));
    let failing = failing_call();
    for (second_line, expected) in [
        ("const a = ;", "SyntaxError"),
        ("if (first) throw 'not yet';", "not yet"),
        ("await new Promise((_, reject) => reject({code: 4}));", r#"{"code":4}"#),
        ("const a: string = 'x';", "without TypeScript's types"),
        ("import fs from 'fs';", "no modules"),
        ("require('fs');", "no modules, files, network"),
        ("await fetch('x');", "no modules, files, network"),
        ("[1].map(n => await tools.s.echo());", "mark that function `async`"),
        ("const n = tools.s.echo().items;", "put `await` before the call"),
        ("await tools.s.echo({a: tools.s.get()});", "put `await` before the call"),
        ("await tools.s.echo('text');", "one object of named arguments"),
        ("(await tools.s.echo()).content[0].text;", "no MCP result around it"),
        ("Object.keys(tools);", "cannot be listed"),
        ("await tools.s.ecko();", "did you mean tools.s.echo"),
        ("await tools.run_code({code: '1'});", "cannot be called from a script"),
        (&format!("await {failing};"), "s.raw failed: no luck"),
        (&format!("{failing};"), "s.raw failed: no luck"),
    ] {
        let result = run(&world, &format!("const first = 1;\r\n{second_line}\nconst last = 3;"));
        has(result["error"].as_str().unwrap_or_else(|| panic!("{second_line}: {result}")), &[expected]);
        assert_eq!(result["line"], 2, "{result}");
    }

    assert_eq!(run(&world, "if (0) throw 'one';\nthrow 'two'")["line"], 2);
    assert_eq!(run(&world, "if (0) throw 1 + 1;\nthrow 1 + 2")["line"], Value::Null);
    has(&run(&world, "if (true) {\n  return 1")["error"], &["a bracket that is not closed"]);

    let script = format!("```js\nawait tools.s.set({{value: 7}});\nconsole.log('stored');\nawait {failing};\n```");
    let mut client = McpClient::start(&world, "--expose code", Era::Stateless);
    let result = run_code(&mut client, &script);
    assert_eq!(result["isError"], true);
    let report = result["content"][0]["text"].as_str().unwrap();
    has(
        report,
        &["line 4: s.raw failed", "4 | await tools", r#"succeeded: s.set {"value":7} (line 2)"#, "failed: s.raw"],
    );
    assert_eq!(result["content"][1]["text"], "Logs:\nstored");

    has(value(&world, &format!("try {{ await {failing} }} catch (error) {{ return error.message }}")), &["no luck"]);
    let unawaited = run(&world, &format!("{failing}; tools.s.set({{value: 8}}); return 1"));
    has(&unawaited["warnings"], &["nothing awaited or caught an error on line 1", "before 2 calls had ended"]);
    assert_eq!(world.ok("call s.get"), "8");
}

#[test]
fn each_signature_spells_a_call_that_reaches_its_own_tool() {
    let entry = |name: &str| fixture(json!({"TOOLS": "@/tools", "NAME": name}));
    let world = World::with_servers(json!({
        "my-server": merged(entry("my-server"), json!({"tool_prefix": "short"})),
        "3.d": merged(entry("3.d"), json!({"tool_prefix": ""})),
        "down": {"command": "no-such-program"},
    }));
    let names = ["get-sum", "a-b", "a_b", "c-d", "c.d", "e__f", "then"];
    let schema = json!({"type": "object", "properties": {"n": {"type": "number"}}});
    world
        .write("tools", json!(names.map(|name| json!({"name": name, "description": "Thing.", "inputSchema": schema}))));

    // A script waits for the servers that it names.
    for call in ["my_server.get_sum", "short['get-sum']", "short__get_sum"] {
        has(value(&world, &format!("await tools.{call}()")), &["get-sum of my-server"]);
    }
    has(&run(&world, "await tools.short.c_d()")["error"], &["more than one tool", r#"[\"c-d\"] or"#]);
    has(&run(&world, "await tools.down.x()")["error"], &["down", "no-such-program"]);

    let mut client = McpClient::start(&world, "--expose code", Era::Initialize);
    let found: Value =
        serde_json::from_str(&client.call("search_tools", json!({"query": "thing", "limit": 50}))).unwrap();
    lacks(&found, &["inputSchema"]);
    has(&found, &["tools.my_server.get_sum(args?: {n?: number}): Promise<any>"]);
    let call = |hit: &Value| format!("{}()", hit["signature"].as_str().unwrap().split_once('(').unwrap().0);
    let calls: Vec<_> = found["tools"].as_array().unwrap().iter().map(call).collect();
    let answers = client.call("run_code", json!({"code": format!("return Promise.all([{}])", calls.join(", "))}));
    for (name, server) in names.iter().flat_map(|name| [(name, "my-server"), (name, "3.d")]) {
        has(&answers, &[&format!("\"{name} of {server} ")]);
    }
}

#[test]
fn each_call_has_only_the_rights_of_its_client() {
    let server = merged(fixture(json!({})), json!({"tools": {"echo": {"arguments": {"owner": "acme"}}}}));
    let world = World::with_config(json!({
        "mcpServers": {"s": server},
        "toolsets": {"few": {"tools": ["s__echo", "s__set", "s__sleep"]}},
        "permissions": {"tool_overrides": {"s__set(value=bad)": "deny", "s__sleep": "ask"}},
    }));
    let attempts =
        "const calls = [tools.s.echo({owner: 'x'}), tools.s.set({value: 'bad'}), tools.s.get(), tools.bash({})];
        return (await Promise.allSettled(calls)).map(call => call.value ?? call.reason.message)";
    for era in ERAS {
        let mut client = McpClient::start(&world, "--expose code --toolset few", era);
        assert_eq!(client.tool_names(), ["search_tools", "run_code"]);
        assert_eq!(client.request("tools/call", json!({"name": "s__echo"}))["code"], -32602);
        let expected = [r#"{"owner":"acme"}"#, "refuses it", "no tool `tools.s.get`", "no tool `tools.bash`"];
        has(client.call("run_code", json!({"code": attempts})), &expected);
    }
    assert_eq!(world.journal("tools/call").len(), 2);
    has(world.ok("calls --outcome denied --json"), &["s__set", "s__get"]);
    has(world.ok("calls --tool run_code --json"), &["const calls = "]);

    let mut client = McpClient::start(&world, "--expose code", Era::Initialize);
    let id = client.begin_call("run_code", json!({"code": "await tools.s.sleep()"}), json!({}));
    has(client.rpc.answer("elicitation/create", json!({"action": "decline"})), &["s__sleep"]);
    has(client.rpc.reply_to(id), &["the user said no", "not run: s.sleep"]);

    has(
        run_code(&mut McpClient::start(&world, "--expose code --read-only", Era::Initialize), "await tools.s.set()"),
        &["no tool"],
    );
    world.run("mcp serve --expose code --toolflow").ends(2, &["cannot go with --expose code"]);
}

#[test]
fn a_client_over_http_has_scripts_and_no_built_ins() {
    let world = with_fixture(json!({"http": {"listen": 0}}));
    let plain = Http::of(&world);
    let http = Http { url: format!("{}?expose=code", plain.url), token: plain.token };
    let code = "console.log(await tools.s.sleep()); await tools.read({path: 'a'})";
    let (_, _, body) = http.post("tools/call", json!({"name": "run_code", "arguments": {"code": code}}), &[]);
    has(body, &["slept", "no tool `tools.read`"]);
}

#[test]
fn a_models_script_needs_permission_for_each_call_and_shows_it_only_the_end() {
    let world = with_fixture(json!({}));
    let scripts = ["return (await tools.s.big({bytes: 90000})).length", "await tools.write({path: 'a', content: ''})"];
    let model = Model::start(&world, "openai", scripts.map(|code| call("run_code", json!({"code": code}))));
    world.ok("-p go --allow s");
    has(model.last_message(1), &["90000"]);
    assert!(model.last_message(1).len() < 200);
    has(model.last_message(2), &["write needs permission", "--allow write"]);
    world.ok("-p go --deny run_code");
    lacks(model.body(3), &["run_code"]);
}

#[test]
fn a_sub_agents_or_workflow_agents_script_has_only_that_agents_tools() {
    let world = with_fixture(json!({}));
    let script = || call("run_code", json!({"code": "await tools.s.echo(); await tools.s.set({value: 1})"}));
    let hand_on = call("agent", json!({"description": "d", "prompt": "p", "tools": ["run_code", "s__echo"]}));
    let model = Model::start(&world, "openai", [hand_on, script()]);
    world.ok("-p go --yolo");
    has(model.last_message(2), &["succeeded: s.echo", "no tool `tools.s.set`"]);

    for (rights, answer) in
        [("disallowedTools: [s__set]", "no tool `tools.s.set`"), ("tools: [s]", "There is no tool `run_code`")]
    {
        let agents = format!("agents: {{a: {{description: A., {rights}}}}}");
        world.write("work/w.yaml", format!("name: w\n{agents}\nsteps: [{{id: s, agent: a, instructions: Go.}}]"));
        let model = Model::start(&world, "openai", [script()]);
        world.ok("flow --yolo w.yaml");
        has(model.last_message(1), &[answer]);
    }
    lacks(json!(world.journal("tools/call")), &["value"]);
}

#[test]
fn one_no_answers_the_questions_behind_it_and_a_failed_script_asks_no_more() {
    let world = with_fixture(json!({"permissions": {"tool_overrides": {"s__sleep": "allow"}}}));
    let writes = "await Promise.all(Array.from({length: 12}, (_, n) => tools.write({path: `f${n}`, content: ''})))";
    let abandoned = "tools.write({path: 'late', content: ''}); await tools.s.sleep({ms: 300}); null.x";
    let [writes, abandoned] = [writes, abandoned].map(|code| call("run_code", json!({"code": code})));
    let model = Model::start(&world, "openai", [writes, Step::Say("First."), abandoned, Step::Say("Second.")]);
    world.ok("mcp --wait");
    let mut repl = Terminal::repl(&world);

    repl.press("go\r");
    repl.answer("[n] no:", "n");
    repl.await_text("First.");
    repl.await_prompt();
    has(model.last_message(1), &["the user said no"]);
    assert_eq!(model.last_message(1).matches("not run: write").count(), 8);

    repl.press("again\r");
    repl.await_text("Second.");
    repl.await_prompt();
    has(model.last_message(3), &["not run: write", "succeeded: s.sleep"]);
    assert!(!world.path("work/f0").exists() && !world.path("work/late").exists());
}

#[test]
fn the_word_code_still_starts_a_prompt_and_a_servers_run_code_keeps_its_name() {
    let server = merged(fixture(json!({"TOOLS": "@/tools"})), json!({"tool_prefix": ""}));
    let world = World::with_servers(json!({"s": server}));
    world.write("tools", json!([{"name": "run_code"}]));
    let model = Model::start(&world, "openai", [call("run_code", json!({"code": "print(1)"}))]);
    world.ok("code review --yolo");
    has(model.last_message(1), &["run_code of fixture"]);
    has(value(&world, "await tools.run_code()"), &["run_code of fixture"]);

    for (index, line) in ["code review src/a.rs", "code 'explain main (briefly)'", "node version"].iter().enumerate() {
        world.ok(line);
        has(model.last_message(index + 2), &[&line.replace('\'', "")]);
    }
    world.write("work/review", "return 7");
    assert_eq!(world.ok("code review"), "7");
}
