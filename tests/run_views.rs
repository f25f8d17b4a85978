//! The operations behind the dashboard's runs: the list, a run's graph, a step's details and resuming.

use crate::editors::editor;
use crate::stored::world_from;
use crate::support::dashboard::Page;
use crate::support::jobs::RARELY;
use crate::support::model::{Model, Step, call};
use crate::support::rpc::Rpc;
use crate::support::*;
use crate::workflows::{last_run, world};

fn graph(client: &mut Rpc, id: &Value, step: &str) -> Value {
    client.request("_clotho/runs/graph", json!({"id": id, "step": step}))
}

/// Each node as `id=status`, with its dependencies after `<` and its own steps in brackets.
fn drawn(holder: &Value) -> String {
    let draw = |node: &Value| {
        let mut text = format!("{}={}", node["id"], node["status"].as_str().unwrap_or("waiting"));
        text.extend(node["depends_on"].as_array().unwrap().iter().map(|id| format!("<{id}")));
        if node["steps"] != json!([]) {
            text += &format!("({})", drawn(node));
        }
        text.replace('"', "")
    };
    let nodes = holder["steps"].as_array().unwrap_or_else(|| panic!("{holder}"));
    nodes.iter().map(draw).collect::<Vec<_>>().join(" ")
}

#[test]
fn stored_runs_of_every_version_are_listed_and_drawn() {
    let (_remote, world) = world_from("version-2");
    world.write("home/runs/fedcba987654.jsonl", include_str!("samples/version-1/runs/fedcba987654.jsonl"));
    world.write("home/runs/damaged.jsonl", "{");
    let mut client = editor(&world);
    for (id, expected) in [
        ("fedc", "a=completed b=failed"),
        ("abcd", "each=completed(each[2]=completed) poll=failed(poll[0]=completed)"),
        ("9876", "a=interrupted b=waiting(b.e=waiting) c=waiting<a(c[0].d=waiting c[0]:judge=waiting<c[0].d)"),
    ] {
        let graph = graph(&mut client, &json!(id), "");
        assert_eq!((drawn(&graph).as_str(), &graph["has_outline"]), (expected, &json!(id == "9876")));
    }
    let each = client.request("_clotho/runs/step", json!({"id": "abcd", "step": "each"}));
    assert_eq!(each["content"]["text"], world.json("runs abcd --json")["steps"][0]["content"]);

    let mut find = |filter: Value| client.request("_clotho/runs/find", merged(json!({"limit": 9}), filter));
    let all = find(json!({"limit": 2}));
    assert_eq!((&all["total"], &all["runs"][1]["id"]), (&json!(6), &json!("987654abcdef")));
    has(&all["runs"][0]["error"], &["the file is damaged"]);
    assert_eq!(find(json!({"status": "failed", "offset": 2}))["runs"][0]["id"], "fedcba987654");
    assert_eq!([&find(json!({"job": "nightly"}))["total"], &find(json!({"text": " OUTL"}))["total"]], [1, 1]);
    assert_eq!(find(json!({"job": "nightly"}))["runs"][0]["error"], "the step a failed: no luck");

    world.write("home/runs/damaged.jsonl", world.read("home/runs/876543abcdef.jsonl"));
    std::fs::remove_file(world.path("home/runs/876543abcdef.jsonl")).unwrap();
    assert_eq!(find(json!({"limit": 1}))["runs"][0]["status"], "failed");
    assert_eq!(find(json!({}))["total"], 5);
}

/// Limit: A run's graph in the dashboard
#[test]
fn a_graph_is_of_the_file_that_ran_and_shows_one_iteration_of_a_long_loop() {
    let items: Vec<_> = (0..150).map(|index| if index == 120 { "missing" } else { "long" }).collect();
    let each = format!("{{id: each, tool: read, arguments: {{path: '{{{{ item }}}}'}}, loop: {{forEach: {items:?}}}}}");
    let world = world(&format!("steps: [{each}, {{id: old, dependsOn: [each], pipe: echo 1}}]")).capped();
    world.write("work/long", "é".repeat(300));
    world.run("flow w.yaml").ends(1, &["each"]);
    let id = &last_run(&world)["id"];
    world.write("work/w.yaml", format!("name: w\nsteps: [{each}, {{id: new, dependsOn: [each], pipe: echo 2}}]"));

    let mut client = editor(&world);
    let failed = graph(&mut client, id, "");
    assert_eq!(drawn(&failed), "each=failed(each[120]=failed) old=cancelled<each");
    let iterations = &failed["steps"][0]["iterations"];
    assert_eq!([&iterations["completed"], &iterations["limit"], &iterations["page_start"]], [149, 150, 100]);
    assert_eq!((&iterations["first_failed"], &failed["cause"]["step"]), (&json!([120]), &json!("each[120]")));
    has(drawn(&graph(&mut client, id, "each[7]")), &["(each[7]=completed)"]);

    world.write("work/missing", "");
    assert_eq!(client.request("_clotho/runs/resume", json!({"id": id}))["outcome"], "detached");
    let resumed = eventually(|| graph(&mut client, id, ""), |graph| graph["run"]["status"] == "completed");
    assert_eq!(drawn(&resumed), "each=completed(each[149]=completed) new=completed<each old=cancelled");
    assert_eq!(resumed["steps"][2]["is_removed"], true);

    let mut content = |request: Value| client.request("_clotho/runs/step", request)["content"].take();
    let whole = content(json!({"id": id, "step": "each", "is_whole": true}))["text"].take();
    assert_eq!(whole, last_run(&world)["steps"][0]["content"]);
    assert_eq!(content(json!({"id": id, "step": "each"}))["cut_from"], whole.as_str().unwrap().len());
    assert_eq!(content(json!({"id": id}))["text"], "2");
}

#[test]
fn a_step_in_flight_shows_its_tools_and_text_and_a_resume_asks_for_what_it_needs() {
    let world = world("inputs: {key: {secret: true}}\nsteps: [{id: a, instructions: Go.}]");
    let _model = Model::start(&world, "openai", [call("s__echo", json!({})), Step::Stall("So far")]);
    let id = &world.json("flow w.yaml --input key=planted-key --deny bash --detach --json")["id"];
    let mut client = editor(&world);
    let step = || client.request("_clotho/runs/step", json!({"id": id, "step": "a"}));
    let step = eventually(step, |step| step["content"]["text"] == "So far");
    assert_eq!((&step["record"]["called"], &step["record"]["status"]), (&json!(["s__echo"]), &json!("running")));
    assert_eq!(graph(&mut client, id, "")["run"]["tokens"]["total"], step["record"]["tokens"]["total"]);

    client.request("_clotho/runs/cancel", json!({"id": id}));
    world.write("work/w.yaml", world.read("work/w.yaml").replace("{key:", "{more: string, key:"));
    let plan = client.request("_clotho/runs/plan_resume", json!({"id": id}));
    let needs = json!([plan["unknown_outcomes"], plan["secret_inputs"], plan["dropped_flags"]]);
    assert_eq!((needs, &plan["new_inputs"][0]["name"]), (json!([["a"], ["key"], ["--deny bash"]]), &json!("more")));
    assert_eq!(client.request("_clotho/runs/resume", json!({"id": id}))["outcome"], "unsure");
}

#[test]
fn a_run_that_loses_its_writer_becomes_interrupted_and_its_resumption_outlives_the_client() {
    let world = world("steps: [{id: a, pipe: echo 1}, {id: b, tool: slow.echo}]");
    let header = json!({"version": 2, "workflow": "w", "file": "@/work/w.yaml", "folder": "@/work", "started": ""});
    world.write("home/runs/abc.jsonl", format!("{header}\n{}\n", json!({"step": {"id": "a", "status": "running"}})));
    let writer = std::fs::File::open(world.path("home/runs/abc.jsonl")).unwrap();
    writer.lock().unwrap();

    let id = &json!("abc");
    let mut client = editor(&world);
    assert_eq!(graph(&mut client, id, "")["is_elsewhere"], true);
    let mut status = || client.request("_clotho/runs/find", json!({"limit": 1}))["runs"][0]["status"].take();
    assert_eq!(status(), "running");
    drop(writer);
    eventually(status, |status| status == "interrupted");
    assert_eq!(graph(&mut client, id, "")["run"]["unknown_outcomes"], json!(["a"]));

    // The checks before the run wait for this server, until the client has gone.
    let wait = json!({"command": "sh", "args": ["-c", "until [ -e @/work/go ]; do sleep 0.1; done; exec srv"]});
    let servers = json!({"slow": merged(fixture(json!({})), wait)});
    world.configure(json!({"mcpServers": servers, "permissions": {"mode": "autonomous"}}));
    client.begin("_clotho/runs/resume", json!({"id": id, "if_unknown": "skip"}));
    eventually(|| last_run(&world), |run| run["status"] == "running");
    drop(client);
    world.write("work/go", "");
    eventually(|| last_run(&world), |run| run["status"] == "completed");
}

#[test]
fn a_job_that_a_client_starts_outlives_it_and_its_run_is_never_resumed() {
    let world = world("");
    let step = "tool: bash, arguments: {command: 'until [ -e go ]; do sleep 0.1; done; false'}";
    world.write_job("j", RARELY, step, "allow: [bash]");
    let id = editor(&world).request("_clotho/jobs/start", json!({"name": "j"}))["run"].take();
    world.write("work/go", "");
    assert_eq!(world.await_job("j", "failed")["run"], id);

    let mut client = editor(&world);
    assert_eq!(graph(&mut client, &id, "")["can_resume"], false);
    for method in ["_clotho/runs/plan_resume", "_clotho/runs/resume"] {
        has(client.request(method, json!({"id": id, "if_unknown": "repeat"})), &["is a job's"]);
    }
}

#[test]
fn a_run_from_the_page_has_no_right_that_its_command_would_lack() {
    let world = world("");
    world.configure(json!({"permissions": {"mode": "interactive"}}));
    let write = "tool: write, arguments: {path: out, content: x}";
    world.write_job("j", RARELY, write, "");
    let page = Page::at(&world.ok("ui --no-browser --yolo"));
    page.ok("jobs/start", json!({"name": "j"}));
    has(world.await_job("j", "failed"), &["allow"]);

    // The flag that the run had is not taken from its record.
    world.write(
        "work/w.yaml",
        format!("name: w\nsteps: [{{id: a, tool: read, arguments: {{path: in}}}}, {{id: b, dependsOn: [a], {write}}}]"),
    );
    world.run("flow w.yaml --yolo").ends(1, &[]);
    world.write("work/in", "");
    let id = &last_run(&world)["id"];
    let page = Page::open(&world);
    assert_eq!(page.ok("runs/plan_resume", json!({"id": id}))["dropped_flags"], json!(["--yolo"]));
    page.ok("runs/resume", json!({"id": id}));
    let resumed = eventually(|| page.ok("runs/graph", json!({"id": id})), |graph| graph["run"]["status"] == "failed");
    assert_eq!(drawn(&resumed), "a=completed b=failed<a");
    has(&resumed["cause"]["error"], &["permission"]);
    assert!(!world.path("work/out").exists());
}

#[test]
fn an_outline_has_no_secret() {
    let token = format!("ghp_{}", "planted0".repeat(5));
    let steps = json!([
        {"id": "a", "pipe": "echo planted-argument |> jq length", "condition": "inputs.phrase != 'planted-phrase'"},
        {"id": "b", "pipe": "echo 1", "condition": format!("inputs.phrase == '{token}'")},
        {"id": "c", "pipe": "echo 1", "condition": "inputs.token == 'planted-value'"},
    ]);
    let world = world(&format!("inputs: {{phrase: {{secret: true}}, token: {{default: x}}}}\nsteps: {steps}"));
    let id = world.json("flow w.yaml --input phrase=planted-phrase --detach --json")["id"].take();

    let record = world.read(&format!("home/runs/{}.jsonl", id.as_str().unwrap()));
    lacks(&record, &["planted"]);
    has(&graph(&mut editor(&world), &id, "")["steps"][0]["condition"], &["inputs.phrase != '[secret]'"]);
}

#[test]
fn a_failed_delivery_stays_on_its_run_after_the_job_has_run_again() {
    let world = world("");
    world.write_job("j", RARELY, "pipe: echo 1", "delivery: [{type: file, path: blocked/out.md}]");
    world.write("work/blocked", "");
    world.run("jobs run j").ends(1, &["blocked"]);
    std::fs::remove_file(world.path("work/blocked")).unwrap();
    world.ok("jobs run j");

    let mut client = editor(&world);
    let runs = client.request("_clotho/runs/find", json!({"job": "j", "limit": 2}))["runs"].take();
    assert_eq!([&runs[0]["undelivered"], &runs[1]["status"]], [&Value::Null, &json!("completed")]);
    has(&runs[1]["undelivered"], &["the delivery to", "blocked/out.md"]);
    assert_eq!(graph(&mut client, &runs[1]["id"], "")["undelivered"], runs[1]["undelivered"]);
}

/// Limit: A writer's wait for another program's shared lock on a chat or a run
#[test]
fn a_resume_waits_for_a_readers_lock_and_is_refused_by_a_writers() {
    let world = world("steps: [{id: a, tool: read, arguments: {path: missing}}]").capped();
    world.run("flow w.yaml").ends(1, &["missing"]);
    let id = &last_run(&world)["id"];
    let open = || std::fs::File::open(world.path(&format!("home/runs/{}.jsonl", id.as_str().unwrap()))).unwrap();
    let mut client = editor(&world);

    let writer = open();
    writer.lock().unwrap();
    has(client.request("_clotho/runs/resume", json!({"id": id})), &["is still running"]);
    writer.unlock().unwrap();

    let reader = open();
    reader.lock_shared().unwrap();
    let resuming = client.begin("_clotho/runs/resume", json!({"id": id}));
    assert_eq!(world.json("runs --json")[0]["status"], "failed");
    reader.unlock().unwrap();
    assert_eq!(client.reply_to(resuming)["outcome"], "detached");
}

/// A run's file that nobody has locked is shown as interrupted.
#[test]
fn a_runs_file_is_locked_from_the_moment_that_it_appears() {
    let world = world("steps: [{id: a, tool: bash, arguments: {command: sleep 60}}]");
    let mut seen = std::collections::HashSet::new();
    for _ in 0..5 {
        let starting = world.spawn("flow w.yaml --detach --allow bash");
        let began = std::time::Instant::now();
        let path = loop {
            let mut files = clotho_shared::files::entries_of(&world.path("home/runs"));
            if let Some(new) = files.find(|path| path.extension().is_some() && seen.insert(path.clone())) {
                break new;
            }
            assert!(began.elapsed() < WAIT_TIMEOUT, "no run began");
            std::thread::yield_now();
        };
        assert!(std::fs::File::open(path).unwrap().try_lock_shared().is_err());
        starting.finish().ok();
    }
}
