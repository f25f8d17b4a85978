//! A project that Zil made, as an agent, with a real server and the official A2A client. Its model is scripted.

use super::*;
use crate::bundle_agent::serve;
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
        "public card: notes, bearer, 0 skills",
        "without a token: refused",
        "skills: greeting",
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
