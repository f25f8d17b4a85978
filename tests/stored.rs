//! Everything that a release stores must open in every later one. Files in `samples/` are added, and never changed.

use crate::editors::editor;
use crate::support::jobs::RARELY;
use crate::support::model::{Model, PROVIDERS};
use crate::support::remote::{Remote, Script, log_in};
use crate::support::*;

/// A world whose home is a copy of a sample, with its remote server at the mock's address.
pub(crate) fn world_from(sample: &str) -> (Remote, World) {
    let remote = Remote::guarded(Script {
        refresh_tokens: [("stored-refresh".into(), "read".into())].into(),
        ..Script::default()
    });
    let world = World::new();
    let root = format!("{}/tests/samples/{sample}", env!("CARGO_MANIFEST_DIR"));

    let found = std::process::Command::new("find").args([".", "-type", "f"]).current_dir(&root).output().unwrap();
    for file in String::from_utf8(found.stdout).unwrap().lines() {
        let bytes = std::fs::read(format!("{root}/{file}")).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        world.write(&format!("home/{file}"), text.replace("http://sample.invalid", &remote.web.url("")));
    }
    (remote, world)
}

#[test]
fn a_home_written_by_python_clotho_works_as_it_is() {
    let (remote, world) = world_from("python-clotho");
    remote.script().access_tokens.insert("stored-access".into(), (None, "read".into()));
    let check = world.run("mcp --check");
    assert_eq!((check.code, check.stderr.as_str()), (Some(0), ""));
    assert_eq!((world.ok("call tracker__whoami"), remote.refreshes().len()), ("you".into(), 0));

    // Its files name no issuer, so a refresh has to find that first.
    remote.script().access_tokens.clear();
    assert_eq!(world.ok("call tracker__whoami"), "you");
    assert_eq!(
        ["client_id", "client_secret"].map(|key| remote.refreshes()[0].field(key).to_owned()),
        ["stored-client", "stored-secret"]
    );
    world.run("call bash command=true").ends(1, &["override `bash`"]);
    assert_eq!(world.json("profiles --json")[0]["provider"], "gemini");
}

#[test]
fn a_login_of_python_clotho_is_found_under_a_name_that_we_would_escape() {
    let (remote, world) = world_from("python-clotho");
    remote.script().access_tokens.insert("stored-access".into(), (None, "read".into()));
    let entry = json!({"url": remote.url(), "tool_prefix": "t"});
    world.configure(json!({"mcp": {"servers": {"Mes données": entry}}}));
    let file = "home/mcp/tokens/Mes données.json";
    std::fs::rename(world.path("home/mcp/tokens/nulls.json"), world.path(file)).unwrap();
    assert_eq!(world.ok("call t__whoami"), "you");

    world.ok("mcp logout 'Mes données'");
    assert!(!world.path(file).exists());
    log_in(&world, "'Mes données'").ok();
    assert_eq!(world.ok("call t__whoami"), "you");
}

#[test]
fn a_jobs_stored_output_and_undelivered_runs_are_shown() {
    let (_remote, world) = world_from("version-2");
    world.write("home/job-state/nightly.json", world.read("home/job-state-with-undelivered-runs.json"));
    world.write_job("nightly", RARELY, "pipe: echo 1", "");
    assert_eq!(world.ok("jobs show nightly"), "The stored output.");

    let runs = editor(&world).request("_clotho/runs/find", json!({"job": "nightly", "limit": 1}));
    assert_eq!(runs["runs"][0]["undelivered"], "the delivery to chat__post failed: chat is unavailable");
}

#[test]
fn a_home_of_version_1_opens_whole() {
    let (remote, world) = world_from("version-1");
    world.write("work/.clotho/config.json", "{");
    world.run("call grep pattern=a").ends(1, &["override `grep`"]);
    world.write("work/.clotho/config.json", "{}");
    assert_eq!(
        (world.server("cached")["state"].clone(), world.tool_names("old")),
        (json!("idle"), vec!["cached__old".into()])
    );
    assert_eq!((world.ok("call tracker.whoami"), remote.refreshes().len()), ("you".into(), 1));
    assert_eq!(world.json("call local.info")["args"], json!(["stored-pin"]));
    assert_eq!(world.json("calls --json")[0]["tool"], "local__echo");
    world.run("doctor").ends(1, &["sample.service is gone"]);

    world.write("work/.mcp.json", json!({"mcpServers": {"project": {"command": "srv", "args": ["a"]}}}));
    world.ok("call project.echo");

    assert_eq!(world.json("mcp diff local --json")[0]["old"]["description"], "As it was.");
    assert_eq!(
        world.json("token list --json"),
        json!([{"id": "0123abcd", "toolset": null, "created": "2026-12-25T12:00:00Z"}])
    );
    world.ok("token revoke clotho_0123abcd_sample");
    world.ok("mcp disconnect cursor");
    assert_eq!(world.read_json("user/.cursor/mcp.json"), json!({"mcpServers": {"old": {"command": "srv"}}}));

    world.run("runs fedc").ends(0, &["no luck", "offered: read"]);
    world.write(
        "work/sample.yaml",
        "name: sample\nsteps: [{id: a, pipe: echo 'again'}, {id: b, pipe: echo, dependsOn: [a]}]",
    );
    assert_eq!(world.ok("flow --resume fedc"), "stored");

    let model = Model::start(&world, "openai", []);
    world.run("chats").ends(0, &["0123456789ab", "What is this?"]);
    world.ok("-p next --chat 0123");
    has(model.body(0), &["They looked at a picture.", "call-1", "It is a dot.", "base64,AAAA"]);
    lacks(model.body(0), &["What is this?"]);
}

#[test]
fn a_chat_of_version_1_resumes_with_each_provider() {
    for provider in PROVIDERS {
        let (_remote, world) = world_from("version-1");
        let model = Model::start(&world, provider, []);
        world.ok("-p next --chat 0123");
        has(model.body(0), &["They looked at a picture.", "dot.png", "AAAA", "It is a dot."]);
        lacks(model.body(0), &["signed"]);
    }
}

#[test]
fn gemini_still_gets_the_signatures_in_a_chat_of_version_1() {
    let (_remote, world) = world_from("version-1");
    let path = "home/chats/0123456789ab.jsonl";
    let native = json!([{"ToolCall": {"call_id": "call-1", "fn_name": "read", "thought_signatures": ["stored"]}}]);
    world.write(path, world.read(path).replace(r#""openai/m""#, &format!(r#""gemini/m","native":{native}"#)));

    let model = Model::start(&world, "gemini", []);
    world.ok("-p next --chat 0123");
    assert_eq!(model.body(0)["contents"][1]["parts"][0]["thoughtSignature"], "stored");
}

#[test]
fn a_chat_with_raw_answers_gives_each_back_to_its_own_model() {
    let marks = ["reasoned-in-chat", "encrypted-item", "bound-signature", "signed-part", "thought-locally"];
    for (provider, own_mark) in PROVIDERS.into_iter().zip(marks) {
        let (_remote, world) = world_from("version-2");
        let model = Model::start(&world, provider, []);
        world.ok("-p next --chat 2222");

        let body = model.body(0).to_string();
        has(&body, &["One.", "Two.", "Three.", "Four.", "Five.", "Six."]);
        lacks(&body, &["refused-once"]);
        for mark in marks {
            // Anthropic's thinking is bound to a system prompt that had another folder and date.
            assert_eq!(body.contains(mark), mark == own_mark && provider != "anthropic", "{provider}: {mark}");
        }
    }
}

#[test]
fn a_chats_stored_model_and_usage_are_read_and_added_to() {
    let (_remote, world) = world_from("version-2");
    let report = world.json("usage --json");
    let usage = json!({"input": 1020, "output": 51, "cached": 400, "cost": 0.25, "unpriced": 21, "unreported": 1});
    assert_eq!(report["chats"], json!([{"id": "555566667777", "title": "Think hard", "usage": usage}]));
    assert_eq!(report["runs"][0]["title"], "sample");
    assert_eq!(world.json("usage --since 2026-12-30T09:30:00Z --json")["total"]["input"], 29);

    let model = Model::start(&world, "openai", []);
    world.ok("-p next --chat 5555");
    assert_eq!([&model.body(0)["model"], &model.body(0)["reasoning_effort"]], ["kept", "high"]);
    assert_eq!(world.json("chats show 5555 --json")["usage"]["input"], 1029);
}

#[test]
fn a_run_of_version_1_resumes_its_loop_and_stays_version_1() {
    let (_remote, world) = world_from("version-1");
    let path = "home/runs/fedcba987654.jsonl";
    let iteration = json!({"step": {"id": "b[0]", "status": "completed", "content": "old", "result": "old"}});
    let error = "the loop reached `maxIterations` before it was done";
    let failed_loop = json!({"step": {"id": "b", "status": "failed", "is_group": true, "error": error}});
    world.write(path, format!("{}{iteration}\n{failed_loop}\n", world.read(path)));
    world.write(
        "work/sample.yaml",
        "name: sample\nsteps: [{id: b, pipe: echo 'new', loop: {maxIterations: 1, until: content == 'new'}}]",
    );

    assert_eq!(world.ok("flow --resume fedc"), "new");
    let step = &world.json("runs fedc --json")["steps"][1];
    assert_eq!([&step["id"], &step["content"], &step["result"]], ["b", "new", "new"]);
    has(world.read(path), &[r#"{"version":1,"#]);
    lacks(world.read(path), &["derived"]);
}

#[test]
fn a_run_of_version_2_is_shown_and_resumed() {
    let (_remote, world) = world_from("version-2");
    let run = world.json("runs abcd --json");
    assert_eq!(run["steps"][0]["content"], "stored\n\n---\n\n{\"n\":1}\n\n---\n\nwords");
    assert_eq!(run["steps"][0]["result"], json!(["stored", {"n": 1}, [2]]));
    lacks(&run, &["derived", "hit_iteration_limit"]);

    world.write(
        "work/sample.yaml",
        "name: sample\nsteps:\n- {id: each, pipe: echo 'again', loop: {forEach: [1, 2, 3]}}\n\
         - {id: poll, dependsOn: [each], pipe: 'echo $1.n', loop: {maxIterations: 1, until: result == 1}}",
    );
    assert_eq!(world.ok("flow --resume abcd"), "1");
}

#[test]
fn a_run_that_is_damaged_or_too_new_is_refused() {
    let deep = format!(r#""result":{}{}"#, "[".repeat(200), "]".repeat(200));
    for (old, new, complaint) in [
        (r#""version":2"#, r#""version":3"#, "written by a newer clotho"),
        (r#"["each[2]"]"#, r#"["each[3]"]"#, "lacks a step's output"),
        (r#"{\"n\":1}"#, "{", "lacks a step's output"),
        (r#""result":[2]"#, &deep, "a line that clotho did not write"),
    ] {
        let (_remote, world) = world_from("version-2");
        let path = "home/runs/abcdef012345.jsonl";
        world.write(path, world.read(path).replace(old, new));
        world.run("runs abcd").ends(1, &[complaint]);
    }
}

#[test]
fn a_file_from_a_newer_release_or_a_damaged_one_is_refused_and_kept() {
    for (text, complaint) in [
        (r#"{"version": 99}"#, "written by a newer clotho"),
        (r#"{"version": 1, "secrets": "planted"#, "secrets.json:1:"),
    ] {
        let world = World::new();
        world.write("home/secrets.json", text);
        let outcome = world.pipe("value", "secret set A");
        outcome.ends(1, &[complaint]);
        lacks(outcome.stderr, &["planted"]);
        assert_eq!(world.read("home/secrets.json"), text);
    }
}
