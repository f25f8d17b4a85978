//! A project that Zil made, as an agent, with a real server and the official A2A client. Its model is scripted.

use super::*;
use crate::bundle_agent::{Agent, serve};
use crate::bundle_agent_a2a::{message, request};
use crate::endpoint_http::Http;
use crate::support::model::{Model, Step, call};

/// What `zil init` makes, with the official filesystem server in place of the command that would download it.
fn zil_project(steps: impl IntoIterator<Item = Step>) -> (World, Model) {
    let model = Model::start(&World::new(), "gemini", steps);
    let world = world(json!({}));
    let flags = "--non-interactive --skip-install --mcp filesystem --skills greeting";
    run(&world, &format!("{} init notes {flags}", installed("zil/bin/zil"))).ok();
    world.script("npx", r#"exec mcp-server-filesystem "$3""#);
    world.write("files/today.txt", "Buy milk.");

    let folder = world.path("files").display().to_string();
    let world = world.setting("WORKSPACE_DIR", &folder).setting("CLOTHO_TOKEN", "planted-token").setting("PORT", "0");
    (world.setting("GOOGLE_GEMINI_BASE_URL", &model.url()), model)
}

#[test]
#[ignore = "interop"]
fn a_project_of_zil_init_and_its_archive_answer_invoke_with_a_tool_call() {
    let read = call("filesystem__read_file", json!({"path": "today.txt"}));
    let steps = [call("load_skill", json!({"name": "greeting"})), read, Step::Say("You need milk.")];
    let (world, model) = zil_project([steps.clone(), steps].concat());
    let (replica, without_key) = serve(&world, "notes");
    has(without_key.invoke("Hi").1, &["set GOOGLE_API_KEY"]);
    drop(replica);

    let world = world.setting("GOOGLE_API_KEY", "planted-model-key");
    run(&world, &format!("sh -c 'cd notes && {} pack --skip-evals'", installed("zil/bin/zil"))).ok();
    for (bundle, last_request) in [("notes", 2), ("notes/dist/notes-0.1.0.zil", 5)] {
        let (replica, agent) = serve(&world, bundle);
        has(replica.await_output(""), &["does not enforce `detection.pii_output`, `detection.prompt_injection`"]);
        let (status, reply) = agent.invoke("What is on my list?");
        assert_eq!((status, &reply["text"]), (200, &json!("You need milk.")), "{reply}");
        assert_eq!(reply["events"][2]["tool_name"], "filesystem__read_file");

        let request = &model.requests()[last_request];
        assert_eq!(request.header("x-goog-api-key"), "planted-model-key");
        has(
            &request.json,
            &["You are **notes**", "Refuse requests for illegal activities.", "name: greeting", "Buy milk."],
        );
    }
}

#[test]
#[ignore = "interop"]
fn the_official_a2a_client_discovers_the_agent_and_streams_an_answer() {
    let read = call("filesystem__read_file", json!({"path": "today.txt"}));
    let (world, model) = zil_project([read, Step::Say("You need milk."), Step::Say("Only milk."), Step::Stall("Hm")]);
    let world = world.setting("GOOGLE_API_KEY", "planted-model-key");
    let (_replica, agent) = serve(&world, "notes");

    let client = format!("{} {} {} planted-token", installed("a2a/bin/python"), beside("a2a-client.py"), agent.url(""));
    let expected = [
        "without a token: refused",
        "card: notes, bearer, with greeting",
        "status: Calling filesystem__read_file",
        "streamed: You need milk.",
        "fetched: TASK_STATE_COMPLETED You need milk.",
        "sent: Only milk.",
        "cancelled: TASK_STATE_CANCELED",
        "unknown task: TaskNotFoundError",
        "empty message: InvalidParamsError",
    ];
    assert_eq!(run(&world, &client).ok(), expected.join("\n"));
    has(model.body(2), &["Buy milk.", "You need milk.", "Anything else?"]);
}

/// Each path in a value, with the type that is there.
fn fields(value: &Value, path: &str) -> Vec<String> {
    match value {
        // The stub names its counts `prompt` and `completion`, and Zil's real frameworks `input` and `output`.
        _ if path.ends_with(".token_usage") => vec![format!("{path}.total: {}", value["total"].is_number())],
        Value::Object(members) => members.iter().flat_map(|(key, at)| fields(at, &format!("{path}.{key}"))).collect(),
        Value::Array(items) if items.is_empty() => vec![format!("{path}: []")],
        Value::Array(items) => items.iter().flat_map(|item| fields(item, &format!("{path}[]"))).collect(),
        Value::String(word) if [".type", ".kind", ".state", ".status"].iter().any(|key| path.ends_with(key)) => {
            vec![format!("{path}: {word}")]
        }
        Value::String(_) => vec![format!("{path}: text")],
        other => vec![format!("{path}: {other}")],
    }
}

#[test]
#[ignore = "interop"]
fn each_reply_has_the_status_and_every_field_of_the_real_zil_serve() {
    let (world, _model) = zil_project([]);
    let world = world.setting("GOOGLE_API_KEY", "planted-model-key");
    let manifest = world.read("work/notes/manifest.yaml");
    world.write("work/notes/manifest.yaml", manifest.replace("framework: adk", "framework: stub"));
    std::fs::remove_file(world.path("work/notes/notes/agent.py")).unwrap();

    let zil_serve = format!("{} serve -d notes --host 127.0.0.1 --port PORT", installed("zil/bin/zil"));
    let (_server, port) = super::serve(&world, &zil_serve);
    let zil = Agent(Http { url: format!("http://127.0.0.1:{port}/mcp"), token: String::new() });
    let (_replica, ours) = serve(&world, "notes");

    let hi = || json!({"message": "Hi"});
    for (line, body) in [
        ("GET /health", Value::Null),
        ("POST /invoke", hi()),
        ("POST /invoke", json!({"message": ""})),
        ("POST /sessions", Value::Null),
        ("POST /sessions", json!({"session_id": "s"})),
        ("POST /sessions/s/messages", hi()),
        ("POST /sessions/other/messages", hi()),
        ("GET /sessions/s/stream?message=Hi", Value::Null),
        ("GET /sessions/s/stream", Value::Null),
        ("POST /sessions/s/cancel", Value::Null),
        ("DELETE /sessions/s", Value::Null),
        ("DELETE /sessions/s", Value::Null),
        ("GET /.well-known/agent-card.json", Value::Null),
        ("GET /.well-known/agent.json", Value::Null),
        ("POST /a2a", request("message/send", message("Hi"))),
        ("POST /a2a", request("message/stream", message("Hi"))),
        ("POST /a2a", request("tasks/get", json!({"id": "other"}))),
        ("POST /a2a", request("other", json!({}))),
    ] {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let [expected, found] = [&zil, &ours].map(|agent| {
            let (status, _, text) = agent.send(line, &body, &[("content-type", "application/json")]);
            let values = text.lines().filter(|line| !line.is_empty()).map(|line| line.trim_start_matches("data: "));
            let values: Vec<Value> = values.map(|value| value.parse().expect(&text)).collect();
            let ends = [(&values[0], "first"), (values.last().unwrap(), "last")];
            let mut all = vec![format!("status: {status}")];
            all.extend(ends.iter().flat_map(|(value, name)| fields(value, name)));
            all.extend(values.iter().flat_map(|value| fields(value, "any")));
            all
        });
        let missing: Vec<_> = expected.iter().filter(|field| !found.contains(field)).collect();
        assert!(missing.is_empty(), "{line} {body} lacks {missing:?} in {found:#?}");
    }
}
