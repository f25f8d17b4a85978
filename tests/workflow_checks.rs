//! `flow --check`: the document alone.

use crate::support::*;

fn check(world: &World, text: &str) -> Outcome {
    world.write("work/w.yaml", text);
    world.run("flow w.yaml --check")
}

#[test]
fn the_repl_finds_a_file_under_a_tilde() {
    let world = World::new();
    world.write("user/w.yaml", "name: mine\nsteps: [{id: a}]");
    world.pipe("/flow ~/w.yaml --check\n", "").ends(0, &["mine"]);
}

#[test]
fn each_error_is_reported_with_its_line_and_column() {
    let world = World::new();
    let long = format!("- {{id: a, instructions: {}}}", "x".repeat(2001));
    let deep = format!("- {{id: a, condition: '{}1{}'}}", "(".repeat(900), ")".repeat(900));
    let many: String = (0..101).map(|number| format!("- id: s{number}\n")).collect();
    for (steps, complaint) in [
        ("- {id: a, depends_on: []}", "w.yaml:3:11: unknown field `depends_on`"),
        ("- {id: Ab}", "w.yaml:3:8: the id \"Ab\""),
        ("- id: a\n- id: a", "w.yaml:4:7: two steps"),
        (
            "- {id: build, dependsOn: [biuld]}",
            "w.yaml:3:27: step \"build\" references unknown step \"biuld\" (did you mean build?)",
        ),
        ("- {id: a, dependsOn: [b]}\n- {id: b, dependsOn: [a]}", "wait for each other: a, b"),
        ("- {id: a, dependsOn: [b], onError: b}\n- id: b", "a cycle"),
        ("- {id: a, timeout: 500ms}", "w.yaml:3:20: expected whole hours"),
        ("- {id: a, timeout: 99999999999999999999h}", "expected whole hours"),
        ("- {id: a, retries: -1}", "w.yaml:3:20: expected a whole number"),
        ("- {id: a, agent: b}", "there is no agent \"b\""),
        ("- {id: a, condition: 'a &&'}", "w.yaml:3:22: this is not CEL"),
        ("- {id: a, condition: '[1].map(a, a).map(a, a).map(a, a).all(a, true)'}", "limit of 3"),
        ("- {id: a, tool: t, instructions: i}", "`tool` cannot be used with `instructions`"),
        ("- {id: a, arguments: {}}", "`arguments` needs a `tool`"),
        ("- {id: a, tool: t, arguments: {x: '{{ steps.b.content }}'}}\n- id: b", "add it to `dependsOn`"),
        ("- {id: a, tool: t, arguments: {x: '{{ 1'}}", "is not closed"),
        ("- {id: a, pipe: 'echo {'}", "column 6"),
        ("- {id: a, loop: {until: 'true'}}", "`maxIterations`"),
        ("- {id: a, loop: {forEach: [1], steps: [{id: b, dependsOn: [a]}]}}", "unknown step \"a\""),
        ("- id: a\nagents: {b: {description: d, resultSchema: {type: 7}}}", "not a JSON Schema"),
        ("- id: a\nmcpServers: {}", "w.yaml:4:1: unknown field `mcpServers`"),
        ("- id: a\n\tagent: b", "found a tab"),
        ("- {id: a, retries: '2'}", "w.yaml:3:20: expected a whole number, without quotes"),
        ("- id:\u{a0}a", "w.yaml:3:3: this line has a no-break space"),
        ("- id: a\n```", "w.yaml:4:1: this is a Markdown fence"),
        ("- id:", "this needs a value"),
        ("- id: a\n  tool: t\n  arguments:\n    x: {{ 1 }}", "put quotes around this template"),
        ("- {id: a, loop: {forEach: '{{ [1] }}'}}", "drop the braces"),
        ("- {id: a, condition: '${{ true }}'}", "drop the braces"),
        ("- {id: a, tool: t, arguments: {x: '{{ date }}'}}", "use `run.date`"),
        ("- {id: a, tool: bash, arguments: {command: 'ls ${{ run.id }}'}}\ninputs: {}", "it follows a `$`"),
        ("- {id: a, run: ls}", "a command is written as { tool: bash"),
        ("- id: a\nschedule: '@daily'", "a schedule goes in a job"),
        (&long, "limit of 2000"),
        (&deep, "not CEL"),
        (&many, "limit of 100"),
    ] {
        check(&world, &format!("name: w\nsteps:\n{steps}")).ends(2, &[complaint]);
    }
    let doubtful =
        "name: w\nsteps: [{id: a}, {id: b, dependsOn: [a], condition: steps.a.status == 'ok' || steps.a.output}]";
    check(&world, doubtful).ends(0, &["never \"ok\"", "no `output`"]);
    check(&world, &" ".repeat(2 << 20)).ends(2, &["limit of 1 MiB"]);
    world.run("status").ends(1, &["not running"]);
}

#[test]
fn an_unknown_name_is_reported_where_it_is_used() {
    let world = World::new();
    let in_arguments = |source: &str| format!("- {{id: a, tool: t, arguments: {{x: \"{{{{ {source} }}}}\"}}}}");
    for (steps, complaint) in [
        (in_arguments("now()"), "w.yaml:4:36: there is no function `now`; use `run.date`"),
        (in_arguments("[{'k': len('a')}]"), "there is no function `len`"),
        (in_arguments("'a'.upper()"), "there is no method `upper`"),
        (in_arguments("input.repo"), "there is no variable `input` (did you mean inputs?)"),
        (in_arguments("inputs.rpo"), "there is no input `rpo` (did you mean repo?)"),
        (in_arguments("inputs['rpo']"), "there is no input `rpo`"),
        (in_arguments("has(inputs.repo)"), "write `inputs.KEY != null`"),
        (in_arguments("steps['b'].content"), "there is no step `b`"),
        (
            "- id: fetch\n- {id: a, condition: steps.fecth.error}".into(),
            "w.yaml:5:22: there is no step `fecth` (did you",
        ),
        (
            "- id: a\n  tool: t\n  arguments:\n    x: item\n    y: |\n      one\n      é {{ item }}".into(),
            "w.yaml:10:9: `item` exists only",
        ),
        (in_arguments("run.time"), "`run` has no `time`, only id and date"),
        (in_arguments("item.name"), "`item` exists only inside a loop with `forEach`"),
        (in_arguments("iteration"), "`iteration` exists only inside a loop with `maxIterations`"),
        (in_arguments("[1].map(n, n) + [n]"), "there is no variable `n`"),
        (in_arguments("result"), "write `steps.ID.result`"),
        ("- {id: a, condition: index > 0, loop: {forEach: [1]}}".into(), "w.yaml:4:22: `index` exists only"),
        ("- {id: a, loop: {forEach: item}}".into(), "w.yaml:4:27: `item` exists only"),
        ("- {id: a, loop: {maxIterations: 2, until: item == 1}}".into(), "`item` exists only"),
        ("- {id: a, loop: {forEach: [1], steps: [{id: b, condition: iteration > 0}]}}".into(), "`iteration` exists"),
        ("- {id: a, instructions: 'See {{ inputs.rpo }}'}".into(), "w.yaml:4:30: in `{{ inputs.rpo }}`, there is no"),
        ("- {id: a, instructions: 'See {{ inputs.repo + 1 }}'}".into(), "takes only `inputs.KEY`"),
        ("- {id: a, pipe: \"echo '{{ inputs.repo }}'\"}".into(), "put it in `arguments`"),
    ] {
        check(&world, &format!("name: w\ninputs: [repo]\nsteps:\n{steps}")).ends(2, &[complaint]);
    }
}

#[test]
fn braces_that_a_model_would_get_unfilled_get_a_warning_in_a_workflow_with_inputs() {
    let world = World::new();
    let steps = "steps: [{id: a, instructions: '{{ repo }} {{ input.repo }} {{ now() }} {{ user }} ${{ steps.x }}'}]";
    let checked = check(&world, &format!("name: w\ninputs: [repo]\n{steps}"));
    checked.ends(0, &["w.yaml:3:32: `{{ repo }}` is not filled in", "`{{ input.repo }}`", "`{{ now() }}`"]);
    lacks(checked.stderr, &["{{ user", "{{ steps"]);
    assert_eq!(check(&world, &format!("name: w\n{steps}")).stderr, "");
}

#[test]
fn every_name_that_passes_the_check_can_be_evaluated() {
    let world = World::new();
    let conditions = [
        "[1].all(n, [2].exists(m, m > n)) && [1].exists_one(item, item == 1)",
        "[{'time': 1}].map(run, run.time).filter(index, index > 0).size() == 1",
        "type(1) == int && type('') == string && type([]) == list && type(null) == null_type",
        "int('1') + size('a') == 2 && uint(1) == 1u && double(1) == 1.0 && bool('true') && size(bytes('a')) == 1",
        "'ab'.contains('a') && 'ab'.startsWith('a') && 'ab'.endsWith('b') && 'ab'.matches('a') && matches('a', 'a')",
        "optional.of(1).orValue(2) == 1 && !(-1 in [1]) && (true ? content : 'x') == ''",
        "!('other' in inputs) && inputs.dry-run && inputs.n-1 == 1 && run['id'] != run.date",
    ];
    let step = |(index, condition)| json!({"id": format!("s{index}"), "pipe": "echo 1", "condition": condition});
    let mut steps: Vec<_> = conditions.iter().enumerate().map(step).collect();
    let until = "iteration == 0 && status == 'completed' && error == '' && string(result) == content";
    steps.push(json!({"id": "poll", "pipe": "echo 1", "loop": {"maxIterations": 1, "until": until}}));
    let workflow = json!({"name": "w", "inputs": {"dry-run": true, "n": 2}, "steps": steps});

    assert_eq!(check(&world, &workflow.to_string()).stderr, "");
    assert_eq!(world.ok("flow w.yaml"), ["1"; 8].join("\n\n"));
}

#[test]
fn an_ignored_key_gets_a_warning_however_the_file_was_saved() {
    let text = "name: café\noptions: {isolation: worktree-per-step, scheduler: round-robin}\nsteps:\n  - id: a\n";
    for saved in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "  \r\n"))] {
        check(&World::new(), &saved)
            .ends(0, &["café is valid", "w.yaml:2:22: `isolation` is ignored", "`scheduler` is ignored"]);
    }
}

#[test]
#[ignore = "needs ZENFLOW_CASES, a folder with zenflow's valid/ and invalid/"]
fn zenflows_own_cases_are_accepted_or_refused_as_it_expects() {
    let world = World::new();
    for (kind, code) in [("valid", 0), ("invalid", 2)] {
        let cases = std::fs::read_dir(format!("{}/{kind}", std::env::var("ZENFLOW_CASES").unwrap())).unwrap();
        let paths: Vec<_> = cases.map(|case| case.unwrap().path()).collect();
        assert!(!paths.is_empty());

        for path in paths {
            let case: Value = clotho_shared::yaml::parse(&path, &std::fs::read_to_string(&path).unwrap()).unwrap();
            world.write("work/w.yaml", case["input"].as_str().unwrap());
            let outcome = world.run("flow w.yaml --check --json");
            println!("{}: {}", path.display(), outcome.stderr.trim());
            assert_eq!(outcome.code, Some(code));
            if code == 0 {
                let checked: Value = serde_json::from_str(&outcome.stdout).unwrap();
                assert_eq!(checked["steps"], case["expected"]["step_count"]);
            }
        }
    }
}

#[test]
fn github_actions_inputs_work_and_its_dollar_gets_a_warning() {
    let world = World::new();
    let inputs = "inputs:\n- level: {type: choice, options: [a, b]}\n- day: '{{ run.date }}'";
    let steps = "steps:\n- {id: a, tool: t, arguments: {x: '${{ inputs.level }}'}}\n\
                 - {id: b, instructions: '${{ inputs.day }} ${{ inputs.theirs }}'}";
    let checked = check(&world, &format!("name: w\n{inputs}\n{steps}"));
    checked.ends(0, &["the `$` before `{{ inputs.level }}` stays", "the `$` before `{{ inputs.day }}` stays"]);
    checked.ends(0, &["`{{ run.date }}` in the input `day` is not filled in"]);
    lacks(checked.stderr, &["theirs"]);
    world.run("flow w.yaml --check --input level=c").ends(2, &[r#"must be one of "a", "b""#]);
}
