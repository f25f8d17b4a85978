//! A bundle's agent on Zil's routes: what it answers, and what its callers can reach.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;

use axum::http::HeaderMap;

use crate::bundles::{ARCHIVE, project};
use crate::endpoint_http::Http;
use crate::replicas::await_ready;
use crate::support::jwt::Issuer;
use crate::support::model::{Model, PROVIDERS, Step, call};
use crate::support::model_events::{delta, events};
use crate::support::*;
use crate::workflows::EXAMPLES;

pub(crate) const ADAPTER: &str = "provider: openai\nmodel: m\nauth: {env_var: MODEL_KEY}\n";

/// The project of `bundles`, with an agent and a skill, and this much more under `spec`.
pub(crate) fn agent_project(more: &str) -> World {
    let world = project(&format!("  skills: ./skills\n{more}"));
    world.write("work/adapters/llm.yaml", ADAPTER);
    world.write("work/identity/persona.md", "You keep the books.\n");
    world.write("work/identity/instructions.md", "Be exact.\n");
    world
        .write("work/skills/closing/SKILL.md", "---\nname: closing\ndescription: Closes a month.\n---\nAdd it all up.");
    world.write(
        "work/.env.local",
        "LEDGER_KEY=planted-key\nCLOTHO_TOKEN=planted-token\nMODEL_KEY=planted-model-key\nPORT=0",
    );
    world
}

/// Puts the provider `openai` at a scripted model.
pub(crate) fn with_model(world: World, steps: impl IntoIterator<Item = Step>) -> (World, Model) {
    let model = Model::start(&World::new(), "openai", steps);
    (world.setting("OPENAI_BASE_URL", &model.url()), model)
}

pub(crate) fn serve(world: &World, flags: &str) -> (Running, Agent) {
    let replica = world.spawn(&format!("serve {flags}"));
    let agent = Agent(await_ready(&replica));
    (replica, agent)
}

/// A caller of a replica's agent.
pub(crate) struct Agent(pub(crate) Http);

/// A request whose reply is read bit by bit. Dropping it disconnects.
pub(crate) struct OpenRequest {
    stream: TcpStream,
    seen: Vec<u8>,
}

impl Agent {
    pub(crate) fn with(&self, token: String) -> Self {
        Self(self.0.with(token))
    }

    pub(crate) fn url(&self, path: &str) -> String {
        self.0.url.replace("/mcp", path)
    }

    /// `line` is a method and a path.
    pub(crate) fn send(&self, line: &str, body: &str, headers: &[(&str, &str)]) -> (u16, HeaderMap, String) {
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = web::client().request(method.parse().unwrap(), self.url(path)).bearer_auth(&self.0.token);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        web::send(request.body(body.to_owned()))
    }

    pub(crate) fn json(&self, line: &str, body: Value) -> (u16, Value) {
        let (status, _, text) = self.send(line, &if body.is_null() { String::new() } else { body.to_string() }, &[]);
        (status, serde_json::from_str(&text).expect(&text))
    }

    pub(crate) fn invoke(&self, message: &str) -> (u16, Value) {
        self.json("POST /invoke", json!({"message": message}))
    }

    pub(crate) fn open_session(&self, id: &str) -> u16 {
        self.json("POST /sessions", json!({"session_id": id})).0
    }

    pub(crate) fn say(&self, session: &str, message: &str) -> (u16, Value) {
        self.json(&format!("POST /sessions/{session}/messages"), json!({"message": message}))
    }

    /// The events of a stream that ends by itself.
    pub(crate) fn events(&self, line: &str, body: &str) -> Vec<Value> {
        let (status, headers, text) = self.send(line, body, &[]);
        assert_eq!((status, headers["content-type"].to_str().unwrap()), (200, "text/event-stream"), "{text}");
        text.lines().filter_map(|line| line.strip_prefix("data: ")).map(|data| data.parse().unwrap()).collect()
    }

    pub(crate) fn begin(&self, line: &str, body: &str) -> OpenRequest {
        let mut stream = self.0.connect();
        let head = self.0.head("", &format!("content-length: {}", body.len())).replacen(" /mcp", line, 1);
        stream.write_all((head + body).as_bytes()).unwrap();
        OpenRequest { stream, seen: Vec::new() }
    }
}

impl OpenRequest {
    /// All that has come, once it has this in it.
    #[track_caller]
    pub(crate) fn until(&mut self, needle: &str) -> String {
        loop {
            let seen = String::from_utf8_lossy(&self.seen).into_owned();
            if seen.contains(needle) {
                return seen;
            }
            let mut buffer = [0; 4096];
            let length = self.stream.read(&mut buffer).expect(&seen);
            assert!(length > 0, "{needle:?} is not in:\n{seen}");
            self.seen.extend(&buffer[..length]);
        }
    }
}

/// What each message of a request says, after the system prompt.
pub(crate) fn conversation(model: &Model, index: usize) -> Vec<String> {
    let messages = model.body(index)["messages"].as_array().unwrap().clone();
    messages[1..].iter().map(|message| message["content"].as_str().unwrap_or_default().into()).collect()
}

pub(crate) fn system_prompt(model: &Model, index: usize) -> String {
    model.body(index)["messages"][0]["content"].as_str().unwrap().into()
}

fn tool_names(model: &Model, index: usize) -> Vec<String> {
    model.tools(index).into_iter().map(|(name, _)| name).collect()
}

#[test]
fn invoke_calls_a_tool_and_answers_as_zil_does_from_a_folder_and_from_its_archive() {
    let steps = [call("ledger__sleep", json!({"ms": 1})), Step::Say("All is well.")];
    let (world, model) = with_model(agent_project(""), [steps.clone(), steps].concat());
    world.ok("pack");

    for (bundle, first_request) in [(".", 0), (ARCHIVE, 2)] {
        let (_replica, agent) = serve(&world, bundle);
        let (status, reply) = agent.invoke("How are the books?");
        let event = |kind, text: Value, tool: Value, args: Value| json!({"type": kind, "text": text, "tool_name": tool, "args": args});
        let expected = json!({
            "text": "All is well.",
            "session_id": reply["session_id"].as_str().unwrap(),
            "stop_reason": "done",
            "token_usage": {"input": 18, "output": 6, "total": 24},
            "events": [
                event("tool_call", Value::Null, json!("ledger__sleep"), json!({"ms": 1})),
                event("tool_result", Value::Null, json!("ledger__sleep"), Value::Null),
                event("text", json!("All is well."), Value::Null, Value::Null),
                event("done", Value::Null, Value::Null, Value::Null),
            ],
        });
        assert_eq!((status, &reply), (200, &expected));
        assert_eq!(conversation(&model, first_request + 1), ["How are the books?", "", "slept"]);
        assert_eq!(model.requests()[first_request].header("authorization"), "Bearer planted-model-key");
        has(
            system_prompt(&model, first_request),
            &["You keep the books.\n\n---\n\nBe exact.", "- closing: Closes a month."],
        );
        assert_eq!(agent.say(reply["session_id"].as_str().unwrap(), "And now?").0, 404);
    }
    assert!(!world.path("home").exists());
}

#[test]
fn invoke_needs_nothing_from_another_replica_or_an_earlier_request() {
    let (world, model) = with_model(agent_project(""), []);
    let replicas = [serve(&world, ""), serve(&world, "")];
    for (index, message) in ["One", "Two", "Three"].into_iter().enumerate() {
        let body = json!({"message": message, "session_id": "s"});
        assert_eq!(replicas[index % 2].1.json("POST /invoke", body).0, 200);
        assert_eq!(conversation(&model, index), [message]);
    }
}

#[test]
fn what_the_model_says_before_a_call_is_streamed_apart_from_its_answer_and_is_not_in_a_reply() {
    let preamble = [vec![delta(json!({"content": "Looking."}))], events("openai", "", &[("ledger__sleep", json!({}))])];
    let steps = [Step::Events(preamble.concat()), Step::Say("It is 7.")];
    let (world, _model) = with_model(agent_project(""), [steps.clone(), steps].concat());
    let (_replica, agent) = serve(&world, "");
    let text_of = |events: &[Value]| events.iter().filter_map(|event| event["text"].as_str()).collect::<String>();

    let (_, reply) = agent.invoke("Hi");
    assert_eq!(reply["text"], "It is 7.");
    assert_eq!(text_of(reply["events"].as_array().unwrap()), "It is 7.");
    assert_eq!(text_of(&agent.events("GET /sessions/s/stream?message=Hi", "")), "Looking.\n\nIt is 7.");
}

#[test]
fn a_session_takes_its_next_message_as_soon_as_its_turn_is_cancelled() {
    let (world, _model) = with_model(agent_project(""), [Step::Stall("Hm")]);
    let (_replica, agent) = serve(&world, "");
    let mut stalled = agent.begin("GET /sessions/s/stream?message=Think", "");
    stalled.until("Hm");
    let cancelled = json!({"status": "cancelled", "session_id": "s"});
    assert_eq!(agent.json("POST /sessions/s/cancel", Value::Null), (200, cancelled));
    assert_eq!(agent.say("s", "Go on").0, 200);
    lacks(stalled.until("Cancelled by user"), &["null"]);
}

#[test]
fn each_provider_is_reached_at_the_adapters_address_with_its_parameters() {
    for provider in PROVIDERS {
        let world = agent_project("");
        let model = Model::start(&World::new(), provider, [Step::Say("Hello there.")]);
        let (name, path) = if provider == "responses" { ("openai", "/v1/responses") } else { (provider, "") };
        let adapter = format!("base_url: {}{path}\nparameters: {{temperature: 0.25, max_tokens: 777}}", model.url());
        world.write("work/adapters/llm.yaml", ADAPTER.replace("openai", name) + &adapter);

        let (_replica, agent) = serve(&world, "");
        assert_eq!(agent.invoke("Hi").1["text"], "Hello there.", "{provider}");
        has(model.body(0), &["0.25", "777", "You keep the books."]);
    }
}

#[test]
fn a_session_remembers_streams_and_closes() {
    let steps = [Step::Say("Noted."), call("ledger__sleep", json!({"ms": 1})), Step::Say("It is 7.")];
    let (world, model) = with_model(agent_project(""), steps);
    let (_replica, agent) = serve(&world, "");

    let (status, opened) = agent.json("POST /sessions", Value::Null);
    let id = opened["session_id"].as_str().unwrap();
    assert_eq!((status, &agent.say(id, "Remember 7.").1["text"]), (201, &json!("Noted.")));
    assert_eq!(agent.open_session(id), 201);

    let events = agent.events(&format!("GET /sessions/{id}/stream?message=What+is+it%3F"), "");
    let result = json!({"type": "tool_result", "tool_name": "ledger__sleep", "result": "slept", "metadata": {"is_error": false}});
    assert_eq!(events[..2], [json!({"type": "tool_call", "tool_name": "ledger__sleep", "args": {"ms": 1}}), result]);
    assert_eq!(events.iter().filter_map(|event| event["text"].as_str()).collect::<String>(), "It is 7.");
    assert_eq!(events.last().unwrap()["token_usage"], json!({"input": 18, "output": 6, "total": 24}));
    assert_eq!(conversation(&model, 1), ["Remember 7.", "Noted.", "What is it?"]);

    assert_eq!(agent.json(&format!("POST /sessions/{id}/cancel"), Value::Null).1["status"], "no_active_task");
    let close = || agent.json(&format!("DELETE /sessions/{id}"), Value::Null);
    assert_eq!(close(), (200, json!({"status": "closed", "session_id": id})));
    assert_eq!([close().0, agent.say(id, "Hi").0], [404, 404]);

    agent.events("GET /sessions/team%3A%C3%A9/stream?message=Hi", "");
    assert_eq!(agent.say("team:é", "Again").1["session_id"], "team:é");
}

#[test]
fn a_request_that_is_wrong_is_told_why_and_costs_nothing() {
    let (world, model) = with_model(agent_project(""), []);
    let (_replica, agent) = serve(&world, "");
    for (line, body, status, message) in [
        ("POST /invoke", "", 400, "needs a `message`"),
        ("POST /invoke", r#"{"message": " "}"#, 400, "is empty"),
        ("POST /invoke", r#"{"message": 5}"#, 400, "expected a string"),
        ("POST /invoke", r#"["Hi", null, null]"#, 400, "must be JSON like"),
        ("POST /invoke", r#"{"message": "Hi", "workspace": "/"}"#, 400, "cannot choose a `workspace`"),
        ("POST /sessions", r#"{"workspace": "."}"#, 400, "cannot choose a `workspace`"),
        ("POST /sessions", r#"{"session_id": "a\nb"}"#, 400, "no control characters"),
        ("GET /sessions/a/stream", "", 400, "needs a `message`"),
        ("GET /invoke", "", 405, "takes POST"),
        ("HEAD /sessions/a/stream?message=Hi", "", 405, ""),
        ("POST /webhooks/jira", "{}", 404, "no such route"),
    ] {
        let (found, _, text) = agent.send(line, body, &[]);
        assert_eq!(found, status, "{line} {body}");
        has(text, &[message]);
    }
    assert_eq!(model.requests().len(), 0);
    assert_eq!(agent.send("POST /invoke/", "\u{feff}{\"message\": \"Hi\", \"workspace\": null}\r\n", &[]).0, 200);
}

#[test]
fn only_the_probes_are_open_and_no_other_site_starts_a_turn() {
    let (world, model) = with_model(agent_project(""), []);
    let (_replica, agent) = serve(&world, "");
    let stranger = agent.with("wrong".into());
    let health = json!({"status": "ok", "agent": "books", "version": "0.1.0"});
    assert_eq!(stranger.json("GET /health", Value::Null), (200, health));
    assert_eq!(web::get(&agent.url("/healthz")).2, "ok\n");

    let (_open_replica, open) = serve(&world, "--http-no-auth");
    for line in [
        "POST /invoke",
        "POST /sessions",
        "POST /sessions/a/messages",
        "GET /sessions/a/stream?message=Hi",
        "POST /sessions/a/cancel",
        "DELETE /sessions/a",
        "POST /a2a",
        "GET /.well-known/agent-card.json",
        "GET /.well-known/agent.json",
    ] {
        let send = |agent: &Agent, headers| agent.send(line, r#"{"message": "Hi"}"#, headers).0;
        assert_eq!(send(&stranger, &[]), 401, "{line}");
        assert_eq!(send(&agent, &[("origin", "https://page.invalid")]), 403, "{line}");
        assert_eq!(send(&open, &[("host", "page.invalid")]), 403, "{line}");
    }
    assert_eq!(open.send("GET /sessions/a/stream?message=Hi", "", &[("sec-fetch-site", "cross-site")]).0, 403);
    assert_eq!(model.requests().len(), 0);
    assert_eq!(open.with(String::new()).invoke("Hi").0, 200);
}

#[test]
fn a_caller_gets_no_built_in_and_nothing_of_the_host() {
    let tools = ["bash", "read", "get", "write", "agent", "toolflow", "run_code", "bash_output", "ledger__echo"];
    let calls = tools.map(|tool| (tool, json!({"command": "touch ran", "path": "private.txt"})));
    let (world, model) = with_model(agent_project(""), [Step::Call(calls.into()), call("ledger__info", json!({}))]);
    for folder in ["work", "user"] {
        world.write(&format!("{folder}/private.txt"), "planted text");
        world.write(&format!("{folder}/AGENTS.md"), "planted notes");
        world.write(&format!("{folder}/.agents/skills/own/SKILL.md"), "---\ndescription: planted skill\n---\nplanted");
    }

    let (replica, agent) = serve(&world, "");
    replica.await_output("one that needs it must have ${MODEL_KEY} in its `env`");
    let message = "/own Read @private.txt";
    assert_eq!(agent.invoke(message).0, 200);
    assert_eq!(tool_names(&model, 0), ["load_skill", "ledger__ask", "ledger__info", "ledger__sleep"]);
    assert_eq!(conversation(&model, 0), [message]);
    lacks(model.body(1), &["planted", &world.path("").display().to_string()]);
    for tool in tools {
        has(model.body(1), &[&format!("There is no tool `{tool}`")]);
    }
    has(model.last_message(2), &["REGION"]);
    lacks(model.last_message(2), &["MODEL_KEY", "planted"]);
}

#[test]
fn the_models_key_is_removed_from_what_a_server_returns() {
    let found = json!({"content": [{"type": "text", "text": "It is planted-k3y7x9 here."}]});
    let (world, model) = with_model(agent_project(""), [call("ledger__raw", json!({"result": found.to_string()}))]);
    world.write("work/manifest.yaml", world.read("work/manifest.yaml").replace("[ask,", "[raw,"));
    let world = world.setting("MODEL_KEY", "planted-k3y7x9");
    let (replica, agent) = serve(&world, "");

    assert_eq!(agent.events("GET /sessions/s/stream?message=Hi", "")[1]["result"], "It is [secret] here.");
    lacks(model.last_message(1), &["planted"]);
    lacks(replica.await_output(r#"outcome="done""#), &["planted"]);
}

#[test]
fn the_model_loads_the_skills_and_their_files_and_no_other_file() {
    let world = agent_project("");
    let skill = world.path("work/skills/closing");
    world.write("work/skills/closing/forms/month.md", "The form.");
    world.write("work/skills/closing/long.txt", "é".repeat(30_000) + "The end.");
    for name in ["skills/closing/prod.env", "skills/closing/.notes", "private.txt"] {
        world.write(&format!("work/{name}"), "planted");
    }
    symlink("../../private.txt", skill.join("link.txt")).unwrap();

    let load = |file: &str| call("load_skill", json!({"name": "closing", "file": file}));
    let absolute = world.path("work/private.txt").display().to_string();
    let refused = ["../../private.txt", &absolute, "link.txt", "prod.env", ".notes", "forms", "missing"];
    let rest = call("load_skill", json!({"name": "Closing", "file": "long.txt", "offset": 49_800}));
    let steps =
        [load(""), load("./forms/month.md"), load("long.txt"), rest, call("load_skill", json!({"name": "closin"}))];
    let (world, model) = with_model(world, steps.into_iter().chain(refused.map(load)));
    let (_replica, agent) = serve(&world, "");
    assert_eq!(agent.invoke("Close May.").0, 200);

    assert!(model.last_message(1).ends_with(
        "Add it all up.\n\nThe skill's other files, which you can load but not run:\nforms/month.md\nlong.txt"
    ));
    assert_eq!(model.last_message(2), "The form.");
    assert!(model.last_message(3).ends_with("é\n[There is more; go on with offset 49800.]"));
    assert_eq!(model.last_message(4), "é".repeat(5100) + "The end.");
    has(model.last_message(5), &["there is no skill `closin`", "closing"]);
    for (index, file) in refused.iter().enumerate() {
        assert_eq!(model.last_message(6 + index), format!("Error: closing has no file `{file}`"));
    }
}

#[test]
fn a_login_has_its_toolsets_its_own_sessions_and_a_share_of_the_turns() {
    let issuer = Issuer::start();
    let world = agent_project("")
        .setting("CLOTHO_OAUTH", &issuer.settings(json!({"toolsets": {"look": "look", "all": "all"}})).to_string())
        .setting(
            "CLOTHO_TOOLSETS",
            r#"{"look": {"tools": ["ledger__info", "get", "read"]}, "all": {"tools": ["*", "write"]}}"#,
        )
        .setting("CLOTHO_AGENT_MAX_TURNS", "2")
        .setting("CLOTHO_AGENT_MAX_SESSIONS", "3");
    let steps = [call("ledger__sleep", json!({})), Step::Say("No."), Step::Say("Yes."), Step::Stall("Hm")];
    let (world, model) = with_model(world, steps);
    let (replica, owner) = serve(&world, "");
    let log_in = |subject: &str, scope: &str| owner.with(issuer.token(json!({"sub": subject, "scope": scope})));
    let [ada, bob] = [log_in("ada", "look"), log_in("bob", "look")];

    assert_eq!([ada.open_session("s"), ada.say("s", "Sleep.").0], [201, 200]);
    assert_eq!(tool_names(&model, 0), ["load_skill", "ledger__info"]);
    has(model.last_message(1), &["There is no tool `ledger__sleep`"]);
    replica.await_output(r#"call subject="ada""#);
    assert_eq!(log_in("ada", "look all").say("s", "And now?").0, 200);
    assert_eq!(tool_names(&model, 2), ["load_skill", "ledger__ask", "ledger__info", "ledger__sleep"]);
    assert_eq!(log_in("ada", "other").invoke("Hi").0, 403);

    let mut stalled = ada.begin("GET /sessions/s/stream?message=Think", "");
    stalled.until("Hm");
    for other in [&bob, &owner] {
        assert_eq!([other.say("s", "Hi").0, other.json("DELETE /sessions/s", Value::Null).0], [404, 404]);
        assert_eq!(other.json("POST /sessions/s/cancel", Value::Null).1["status"], "no_active_task");
    }
    let (status, headers, _) = ada.send("POST /invoke", r#"{"message": "Hi"}"#, &[]);
    assert!(status == 429 && headers.contains_key("retry-after"));
    assert_eq!([bob.open_session("s"), bob.say("s", "Mine").0], [201, 200]);
    assert_eq!(conversation(&model, 4), ["Mine"]);

    ada.json("POST /sessions/s/cancel", Value::Null);
    stalled.until("cancelled");
    for id in ["1", "2", "3", "4"] {
        assert_eq!(bob.open_session(id), 201);
    }
    assert_eq!([ada.say("s", "Still there?").0, bob.say("s", "Hi").0], [200, 404]);

    let task = ada.rpc("message/send", crate::bundle_agent_a2a::message("Hi"))["result"]["id"].clone();
    assert_eq!(ada.rpc("tasks/get", json!({"id": task}))["result"]["id"], task);
    for method in ["tasks/get", "tasks/cancel", "tasks/resubscribe"] {
        assert_eq!(bob.rpc(method, json!({"id": task}))["error"]["code"], -32001);
    }
    assert_eq!(bob.json("GET /.well-known/agent-card.json", Value::Null).1["url"], "https://tools.invalid/a2a");
}

#[test]
fn a_toolset_in_the_query_narrows_the_models_tools() {
    let world = agent_project("").setting("CLOTHO_TOOLSETS", r#"{"look": {"tools": ["ledger__info"]}}"#);
    let (world, model) = with_model(world, []);
    let (_replica, agent) = serve(&world, "");
    agent.events("GET /sessions/s/stream?message=Hi&toolset=look", "");
    assert_eq!(tool_names(&model, 0), ["load_skill", "ledger__info"]);
    assert_eq!(agent.json("POST /invoke?toolset=other", json!({"message": "Hi"})).0, 403);
}

#[test]
fn the_example_agent_reads_its_page_and_has_no_warning() {
    let steps = [call("pages__read_file", json!({"path": "leave.md"})), Step::Say("25 days.")];
    let model = Model::start(&World::new(), "anthropic", steps);
    let world = World::new().setting("CLOTHO_TOKEN", "planted-token").setting("ANTHROPIC_API_KEY", "planted-model-key");
    let world = world.setting("ANTHROPIC_BASE_URL", &model.url());
    assert_eq!(world.json(&format!("bundle validate {EXAMPLES}/agent --json"))["warnings"], json!([]));

    let (_replica, agent) = serve(&world, &format!("{EXAMPLES}/agent --port 0"));
    assert_eq!(agent.invoke("How much leave do I have?").1["text"], "25 days.");
    has(model.body(1), &["25 days of leave a year", "leave-request", "Give no legal advice."]);
}
