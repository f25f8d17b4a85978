//! Workflow steps that a model takes, and `goal`.

use crate::support::model::{Model, Step, call};
use crate::support::terminal::Terminal;
use crate::support::*;
use crate::workflows::{EXAMPLES, last_run, states, world};

fn names(model: &Model, request: usize) -> Vec<String> {
    model.tools(request).into_iter().map(|(name, _)| name).collect()
}

fn events(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn an_agent_gets_its_files_its_dependencies_and_only_its_tools() {
    let world = world(
        "agents:\n  reader: {description: Reads., prompt: '@p.md', model: openai/other, temperature: 0.5, topP: 0.25,\n    \
         tools: [read, 's__s*', s.echo], disallowedTools: [s__set, s__sleep]}\n\
         steps:\n- {id: fetch, tool: s.echo, arguments: {fact: 7}}\n\
         - {id: sum, agent: reader, instructions: '@i.md', contextFiles: [c.txt], dependsOn: [fetch]}",
    );
    world.write("work/p.md", "Be brief.");
    world.write("work/i.md", "Sum up.");
    world.write("work/c.txt", "Context.");
    let model =
        Model::start(&world, "openai", [call("s__set", json!({})), call("s__echo", json!({})), Step::Say("Seven.")]);
    assert_eq!(world.ok("flow w.yaml"), "Seven.");
    assert_eq!(names(&model, 0), ["read", "s__echo", "s__sample"]);
    let first = model.body(0);
    assert_eq!([&first["model"], &first["temperature"], &first["top_p"]], [&json!("other"), &json!(0.5), &json!(0.25)]);
    has(&first["messages"][0], &["Reads.", "Be brief."]);
    has(model.last_message(0), &["Sum up.", "Context.", r#"{"fact":7}"#]);
    has(model.last_message(1), &["There is no tool `s__set`"]);
    assert_eq!(world.journal("tools/call").len(), 2);
    assert_eq!(last_run(&world)["steps"][1]["offered"], json!(["read", "s__echo", "s__sample"]));
    world.ok("flow w.yaml --model openai/forced");
    assert_eq!(model.body(3)["model"], "forced");
}

#[test]
fn files_tools_and_models_are_checked_before_any_model_call() {
    for (agent, step, code, complaint) in [
        (
            "tools: [s__ecko]",
            "",
            2,
            r#"w.yaml:2:38: agent "a" references unknown tool "s__ecko" (did you mean s__echo"#,
        ),
        (
            "tools: [down__x]",
            "",
            1,
            r#"planted-words (see `clotho logs down`); so agent "a" references unknown tool "down__x""#,
        ),
        ("tools: [down]", "", 1, "down is unavailable"),
        ("prompt: '@gone.md'", "", 2, "there is no file"),
        ("prompt: '@../home/profiles.json'", "", 2, "outside the workflow's folder"),
        ("model: anthropic/x", "", 2, "ANTHROPIC_API_KEY"),
        ("", ", {id: t, tool: s.nothing}", 2, r#"step "t" references unknown tool "s.nothing""#),
        ("", ", {id: t, include: gone.yaml}", 2, "there is no workflow file"),
    ] {
        let world = world(&format!(
            "agents: {{a: {{description: d, {agent}}}}}\nsteps: [{{id: first}}, {{id: second, agent: a}}{step}]"
        ));
        let model = Model::start(&world, "openai", []);
        world.ok("flow w.yaml --check");
        world.run("flow w.yaml").ends(code, &[complaint]);
        assert_eq!(model.requests().len(), 0);
    }
}

#[test]
fn a_result_is_validated_against_its_schema_and_drives_conditions_and_loops() {
    let world = world(
        "agents:\n  a: {description: d, resultSchema: {type: object, required: [tags], properties: {tags: {type: array, items: {type: string}}}}}\n\
         steps:\n- {id: find-tags, agent: a}\n- {id: never, dependsOn: [find-tags], condition: size(steps.find-tags.result.tags) > 1}\n\
         - {id: each, dependsOn: [find-tags], loop: {forEach: steps.find-tags.result.tags}}",
    );
    let submit = |tags: Value| call("submit_result", json!({"tags": tags}));
    let model = Model::start(&world, "openai", [submit(json!([1])), submit(json!(["x"]))]);
    world.ok("flow w.yaml");
    has(model.last_message(1), &["result/tags/0", "string"]);
    has(model.last_message(2), &["## forEach Item (index: 0)\n\"x\"", r#"{"tags":["x"]}"#]);
    assert_eq!(states(&world), "each=completed each[0]=completed find-tags=completed never=skipped");
    has(&last_run(&world)["steps"][0]["lacked"], &["down is unavailable"]);
    world.run("flow w.yaml").ends(1, &["submit_result never called"]);
}

#[test]
fn the_review_example_drafts_until_its_judge_says_it_is_done() {
    let world = World::new();
    let steps = [
        Step::Say("First."),
        Step::Say("Too vague."),
        Step::Say("Second."),
        call("submit_result", json!({"done": true})),
    ];
    let model = Model::start(&world, "anthropic", steps);
    let mut terminal = Terminal::start(&world, &format!("flow {EXAMPLES}/workflows/review.yaml"));
    terminal.answer("[n] no:", "y");
    terminal.await_exit();
    assert_eq!(world.read("work/summary.md"), "Second.");
    has(model.body(2), &["First.", "Too vague."]);
    assert_eq!(last_run(&world)["tokens"], json!({"prompt": 36, "completion": 12, "total": 48}));
    let id = last_run(&world)["id"].as_str().unwrap().to_owned();
    world.run(&format!("runs {id}")).ends(0, &["draft[1]:judge", "offered: glob, read", "called: write"]);
}

#[test]
fn a_handler_that_is_a_model_does_not_see_the_servers_error() {
    let world = world(
        "agents: {a: {description: d, tools: [], maxTurns: 1}}\nsteps: [{id: t, tool: down.x, onError: sorry}, {id: sorry, agent: a}]",
    );
    let model = Model::start(&world, "openai", [Step::Say("Sorry."), call("read", json!({}))]);
    assert_eq!(world.ok("flow w.yaml"), "Sorry.");
    has(model.last_message(0), &["The step t has no output"]);
    lacks(model.body(0), &["planted-words"]);
    world.run("flow w.yaml").ends(1, &["maxTurns"]);
}

#[test]
fn json_gives_events_for_a_flow_and_for_an_agent() {
    let world = world("agents: {a: {description: d, tools: [s]}}\nsteps: [{id: only, agent: a}]");
    let turn = || [call("s__echo", json!({})), Step::Say("Hi.")];
    let _model = Model::start(&world, "openai", [turn(), turn()].concat());
    let kinds =
        |events: &[Value]| events.iter().map(|event| event["type"].as_str().unwrap()).collect::<Vec<_>>().join(" ");
    let flow = events(&world.ok("flow w.yaml --json"));
    assert_eq!(
        kinds(&flow),
        "workflow_start step_start agent_turn tool_call tool_call output agent_turn output step_end workflow_end"
    );
    assert_eq!((&flow[3]["stepId"], &flow[3]["data"]["tool_name"]), (&json!("only"), &json!("s__echo")));
    assert_eq!((&flow[9]["runId"], &flow[9]["data"]["answer"]), (&last_run(&world)["id"], &json!("Hi.")));
    assert_eq!(kinds(&events(&world.ok("agent go --json"))), "tool_call tool_call output output");
}

#[test]
fn a_goal_is_written_until_it_is_valid_and_then_shown_saved_and_run() {
    let world = world("");
    let drafts =
        ["name: g\nsteps: [{id: a, tool: s.ecko}]", "Here:\n```yaml\nname: g\nsteps: [{id: a, tool: s.echo}]\n```"];
    let model = Model::start(&world, "openai", drafts.map(Step::Say));
    let run = world.run("goal echo something");
    assert_eq!(run.ok(), "{}");
    has(run.stderr, &["tool: s.echo", "Saved as"]);
    has(model.body(0), &["echo something", "- s__echo"]);
    has(model.last_message(1), &["unknown tool", "did you mean s.echo"]);
    world.ok(&format!("flow --check {}", last_run(&world)["file"].as_str().unwrap()));
    world.run("goal nonsense").ends(1, &["no valid workflow in 3 tries"]);
}
