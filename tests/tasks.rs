//! The endpoint's tasks, in both protocol versions.

use crate::endpoint_http::Http;
use crate::support::mcp::{initialize_params, stateless_meta};
use crate::support::rpc::Rpc;
use crate::support::*;
use crate::tasks_of_servers::{outcomes, servers};

const RELATED: &str = "io.modelcontextprotocol/related-task";

pub(crate) fn legacy_client(world: &World, flags: &str) -> Rpc {
    let mut client = Rpc::start(world.command(&format!("mcp serve {flags}")));
    let greeting = client.request("initialize", merged(initialize_params(), json!({"protocolVersion": "2025-11-25"})));
    assert_eq!(greeting["capabilities"]["tasks"]["requests"], json!({"tools": {"call": {}}}));
    client
}

/// Returns the parameters that name the task.
pub(crate) fn begin_task(client: &mut Rpc, tool: &str, arguments: Value) -> Value {
    let created = client.request("tools/call", json!({"name": tool, "arguments": arguments, "task": {}}));
    assert_eq!(created["task"]["status"], "working", "{created}");
    json!({"taskId": created["task"]["taskId"]})
}

pub(crate) fn with_extension(params: Value) -> Value {
    let capabilities = json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
    let meta = merged(stateless_meta(), json!({"io.modelcontextprotocol/clientCapabilities": capabilities}));
    merged(params, json!({"_meta": meta}))
}

#[track_caller]
pub(crate) fn await_status(client: &mut Rpc, task: &Value, status: &str) -> Value {
    eventually(|| client.request("tasks/get", task.clone()), |state| state["status"] == status)
}

#[test]
fn a_legacy_task_is_asked_for_permission_relays_an_extensions_question_and_is_its_clients_alone() {
    let permissions = json!({"tool_overrides": {"new__confirm_delete": "ask"}});
    let world = World::with_config(json!({"mcpServers": servers(json!({})), "permissions": permissions}));
    let mut client = legacy_client(&world, "");
    let task = begin_task(&mut client, "new__confirm_delete", json!({}));
    await_status(&mut client, &task, "input_required");
    assert_eq!(world.journal("tools/call").len(), 0);

    let mut other = legacy_client(&world, "");
    for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
        assert_eq!(other.request(method, task.clone())["code"], -32602);
    }
    assert_eq!(other.request("tasks/list", json!({})), json!({"tasks": []}));

    let waiting = client.begin("tasks/result", task.clone());
    for message in ["Allow new__confirm_delete", "Who?"] {
        let asked = client.answer("elicitation/create", json!({"action": "accept", "content": {"name": "Ada"}}));
        has(&asked["message"], &[message]);
        assert_eq!(asked["_meta"][RELATED], task);
    }
    let result = client.reply_to(waiting);
    has(&result["content"], &["Ada"]);
    assert_eq!(result["_meta"][RELATED], task);
    assert_eq!(client.request("tasks/result", task.clone()), result);
    assert_eq!(client.request("tasks/list", json!({}))["tasks"][0]["status"], "completed");
    assert_eq!(client.request("tasks/cancel", task)["code"], -32602);

    let task = begin_task(&mut client, "new__failing_job", json!({}));
    assert_eq!(await_status(&mut client, &task, "failed")["statusMessage"], "the job failed");
    assert_eq!(client.request("tasks/result", task)["isError"], true);
    assert_eq!(outcomes(&world), ["new__confirm_delete ok", "new__failing_job error"]);
}

/// Limit: Tasks and detached calls that run
#[test]
fn tasks_are_limited_expire_and_are_cancelled_by_request_or_with_their_client() {
    let world = World::with_servers(servers(json!({}))).capped();
    let mut client = legacy_client(&world, "--detach-after 0.01");
    let brief = client.request("tools/call", json!({"name": "s__echo", "task": {"ttl": 1}}));
    let brief = json!({"taskId": brief["task"]["taskId"]});
    has(client.request("tasks/result", brief.clone()), &["content"]);

    let held = json!({"after_file": world.path("never")});
    let first = begin_task(&mut client, "old__report", held.clone());
    for _ in 1..64 {
        begin_task(&mut client, "s__echo", held.clone());
    }
    let refused = client.request("tools/call", json!({"name": "s__echo", "task": {}}));
    has(&refused["message"], &["64 tasks", "was not made"]);
    let slow = client.request("tools/call", json!({"name": "s__sleep", "arguments": {"ms": 100}}));
    assert_eq!(slow["content"][0]["text"], "slept");
    world.await_journal("tasks/result", 1);

    assert_eq!(client.request("tasks/cancel", first.clone())["status"], "cancelled");
    assert_eq!(client.request("tasks/result", first)["code"], -32800);
    world.await_journal("tasks/cancel", 1);
    eventually(|| client.request("tasks/get", brief.clone()), |reply| reply["code"] == -32602);

    drop(client);
    let cancelled = || outcomes(&world).iter().filter(|line| line.ends_with("cancelled")).count();
    eventually(cancelled, |count| *count == 64);
    assert_eq!(world.journal("tools/call").len(), 66);
}

/// Limit: Their results
#[test]
fn past_a_limit_a_fetched_result_goes_first_and_then_the_oldest_or_the_largest() {
    let world = World::with_servers(servers(json!({}))).capped();
    let mut client = legacy_client(&world, "");
    let finish = |client: &mut Rpc, bytes: usize| {
        let task = begin_task(client, "s__big", json!({"bytes": bytes - BIG_OVERHEAD}));
        while client.request("tasks/get", task.clone())["status"] == "working" {
            sleep_seconds(0.002);
        }
        task
    };
    let await_dropped = |client: &mut Rpc, task: &Value| {
        eventually(|| client.request("tasks/get", task.clone()), |reply| reply["code"] == -32602);
    };

    let small: Vec<_> = (0..256).map(|_| finish(&mut client, 100)).collect();
    client.request("tasks/result", small[9].clone());
    let large = finish(&mut client, 33 << 20);
    await_dropped(&mut client, &small[9]);
    finish(&mut client, 100);
    await_dropped(&mut client, &small[0]);
    // With this one they have 64 MiB, so only their number drops one.
    finish(&mut client, (31 << 20) - 255 * 100);
    await_dropped(&mut client, &small[1]);
    assert_eq!(client.request("tasks/get", large.clone())["status"], "completed");
    finish(&mut client, 101);
    await_dropped(&mut client, &large);
    assert_eq!(client.request("tasks/list", json!({}))["tasks"].as_array().unwrap().len(), 256);
}

#[test]
fn a_tool_that_calls_others_is_offered_as_a_task_whose_steps_are_permitted_and_cancelled_with_it() {
    let permissions = json!({"tool_overrides": {"old__report": "ask"}});
    let world = World::with_config(json!({"mcpServers": servers(json!({})), "permissions": permissions}));
    let held = json!({"after_file": world.path("never")});
    for (count, mode, tool, arguments) in [
        (1, "search", "call_tool", json!({"name": "old__report", "arguments": held})),
        (2, "pipeline", "toolflow", json!({"flow": format!("old__report {held}")})),
        (3, "code", "run_code", json!({"code": format!("return await tools.old.report({held})")})),
    ] {
        let mut client = legacy_client(&world, &format!("--expose {mode}"));
        let listing = client.request("tools/list", json!({}));
        let listed = listing["tools"].as_array().unwrap().iter().find(|listed| listed["name"] == tool).unwrap();
        assert_eq!(listed["execution"]["taskSupport"], "optional");

        let task = begin_task(&mut client, tool, arguments);
        client.begin("tasks/result", task.clone());
        has(client.answer("elicitation/create", json!({"action": "accept"})), &["Allow old__report"]);
        world.await_journal("tasks/result", count);
        client.request("tasks/cancel", task);
        world.await_journal("tasks/cancel", count);
        eventually(|| outcomes(&world), |lines| lines.contains(&format!("{tool} cancelled")));
    }
    assert_eq!(outcomes(&world).iter().filter(|line| *line == "old__report cancelled").count(), 3);
}

#[test]
fn a_task_keeps_its_progress_and_its_result_through_a_reload() {
    let world = World::with_servers(servers(json!({})));
    let mut client = legacy_client(&world, "");
    let call = json!({"name": "old__report", "arguments": {"after_file": world.path("go")}, "task": {}});
    let created = client.request("tools/call", merged(call, json!({"_meta": {"progressToken": "p"}})));
    let task = json!({"taskId": created["task"]["taskId"]});
    assert_eq!(client.expect("notifications/progress")["params"]["_meta"][RELATED], task);

    world.ok("mcp remove s");
    eventually(|| client.request("tools/list", json!({})).to_string(), |tools| !tools.contains("s__echo"));
    world.write("go", "");
    has(client.request("tasks/result", task), &["reported"]);
}

#[test]
fn a_client_with_the_extension_gets_a_task_for_a_legacy_task_and_for_a_slow_call() {
    let world = World::with_servers(servers(json!({})));
    let mut client = Rpc::start(world.command("mcp serve"));
    has(client.request("server/discover", with_extension(json!({}))), &["io.modelcontextprotocol/tasks"]);
    let quick = client.request("tools/call", with_extension(json!({"name": "s__echo"})));
    assert_eq!(quick["resultType"], "complete");

    let mut impatient = Rpc::start(world.command("mcp serve --detach-after 0.05"));
    lacks(impatient.request("tools/list", with_extension(json!({}))), &["wait_for_result"]);
    for (client, tool) in [(&mut client, "old__report"), (&mut impatient, "s__ask")] {
        let arguments = json!({"ask": "Sure?", "after_file": world.path(tool)});
        let created = client.request("tools/call", with_extension(json!({"name": tool, "arguments": arguments})));
        assert_eq!(created["resultType"], "task");
        let task = with_extension(json!({"taskId": created["taskId"]}));
        world.write(tool, "");

        let asking = await_status(client, &task, "input_required");
        let key = asking["inputRequests"].as_object().unwrap().keys().next().unwrap();
        let responses = json!({"inputResponses": {key: {"action": "accept", "content": {"age": 77}}, "other": {}}});
        assert_eq!(client.request("tasks/update", merged(task.clone(), responses)), json!({"resultType": "complete"}));

        let ended = await_status(client, &task, "completed");
        has(&ended["result"]["content"], &["77"]);
        lacks(&ended, &[RELATED]);
        let undeclared = merged(task, json!({"_meta": stateless_meta()}));
        assert_eq!(client.request("tasks/get", undeclared)["code"], -32021);
    }
}

#[test]
fn over_http_a_task_is_its_tokens_outlasts_the_session_timeout_and_ends_with_the_token() {
    let http = json!({"listen": 0, "session_timeout": 0.1});
    let world = World::with_config(json!({"http": http, "mcpServers": servers(json!({}))}));
    let other = Http::of(&world);
    let owner = other.with(world.ok("token"));
    let post = |http: &Http, method: &str, name: &str, params: Value| {
        let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", method), ("mcp-name", name)];
        let (status, _, body) = http.post(method, with_extension(params), &headers);
        (status, serde_json::from_str::<Value>(&body).unwrap()["result"].take())
    };

    let call = json!({"name": "new__slow_compute", "arguments": {"seconds": 600}});
    let created = post(&owner, "tools/call", "new__slow_compute", call).1;
    let id = created["taskId"].as_str().unwrap();
    let get = |http: &Http, name: &str| post(http, "tasks/get", name, json!({"taskId": id}));
    world.await_journal("tasks/get", 15);
    assert_eq!(get(&owner, id).1["statusMessage"], "computing");
    assert_eq!([get(&other, id).0, get(&owner, "another").0], [400, 400]);

    let with_query = |http: &Http| Http { url: format!("{}?expose=search", http.url), token: http.token.clone() };
    assert_eq!([get(&with_query(&owner), id).0, get(&with_query(&other), id).0], [200, 400]);
    let cancel = json!({"name": "wait_for_result", "arguments": {"id": id, "cancel": true}});
    lacks(post(&with_query(&other), "tools/call", "wait_for_result", cancel).1, &["was cancelled"]);
    assert_eq!(get(&owner, id).1["status"], "working");

    world.ok(&format!("token revoke {}", world.json("token list --json")[1]["id"]));
    world.await_journal("tasks/cancel", 1);
    assert_eq!(get(&owner, id).0, 401);
}
