//! A workflow's inputs, and `run.id` and `run.date`.

use crate::support::model::{Model, Step};
use crate::support::*;
use crate::workflows::{last_run, world};

const ECHO: &str = "steps: [{id: a, pipe: echo $all, arguments: {all: '{{ inputs }}'}}]";

#[test]
fn a_value_gets_the_type_that_its_input_was_declared_with() {
    let world = world(&format!(
        "inputs:\n  plain:\n  text: string\n  days: 7\n  ratio: {{type: Float}}\n  dry-run: false\n  tags: list\n  \
         ids: [0]\n  filter: {{type: object, default: {{}}}}\n  note: {{required: false}}\n  \
         level: {{choices: [low, high], default: low}}\n  year: {{type: string, default: 2026}}\n{ECHO}"
    ));
    let given = "--input plain=007 --input 'text=a=b {{ 1 }}' --input ratio=.5 --input dry-run=YES --input 'tags=a, b'";
    let expected = json!({
        "plain": "007", "text": "a=b {{ 1 }}", "days": 7, "ratio": 0.5, "dry-run": true, "tags": ["a", "b"], "ids": [0],
        "filter": {}, "note": null, "level": "low", "year": "2026",
    });
    assert_eq!(world.json(&format!("flow w.yaml {given}")), expected);
    assert_eq!(last_run(&world)["inputs"], expected);

    let more = r#"--input days=-1 --input 'ids=[1, 2]' --input 'filter={"a": 1}' --input note= --input level=high"#;
    let changed = json!({"days": -1, "ids": [1, 2], "filter": {"a": 1}, "note": "", "level": "high"});
    assert_eq!(world.json(&format!("flow w.yaml {given} {more}")), merged(expected, changed));
}

#[test]
fn every_wrong_input_is_named_before_any_step() {
    let world = world(
        "inputs: [{name: repo, description: The repository}, owner, {name: days, type: integer}, \
         {name: level, enum: [low]}]\nsteps: [{id: a, tool: s.echo}]",
    );
    let complaints = [
        "there is no input `rpo` (did you mean repo?)",
        "the input `repo` (The repository) is missing; pass --input repo=VALUE",
        "the input `owner` is missing",
        r#"the input `days` must be a whole number, not "1.5""#,
        r#"the input `level` must be one of "low", not "top""#,
    ];
    for flag in ["", "--detach", "--check"] {
        world.run(&format!("flow w.yaml --input rpo=a --input days=1.5 --input level=top {flag}")).ends(2, &complaints);
    }
    world.run("flow w.yaml --input repo").ends(2, &["KEY=VALUE"]);
    world.run("flow w.yaml --input repo=a --input repo=b").ends(2, &["given twice"]);
    assert_eq!((world.journal("tools/call").len(), world.json("runs --json")), (0, json!([])));
    world.run("flow w.yaml --check").ends(0, &["repo", "(required)", "The repository"]);
}

#[test]
fn a_wrong_declaration_is_reported_with_its_line() {
    let world = world("");
    for (inputs, complaint) in [
        ("\n  a: {type: date}", "w.yaml:3:6: in the input `a`, there is no type \"date\""),
        ("\n  a: {defualt: 1}", "unknown field `defualt`"),
        ("\n  a: {type: number, default: many}", "its default must be a number"),
        ("\n  a: {type: string, default: 1.10}", "put quotes around it"),
        ("\n  a: {choices: [x], default: y}", "its default must be one of"),
        (" [a, a]", "two inputs have the name"),
        (" ['my input']", "must be a letter"),
        (" repo", "w.yaml:2:"),
    ] {
        world.write("work/w.yaml", format!("name: w\ninputs:{inputs}\n{ECHO}"));
        world.run("flow w.yaml --check").ends(2, &[complaint]);
    }
}

/// Limit: A run's inputs
#[test]
fn inputs_have_a_limit() {
    let world = world("inputs: [a, b, c, d, e]\nsteps: [{id: a, pipe: echo 1}]").capped();
    let quarters = ["a", "b", "c", "d"].map(|name| format!("--input {name}={}", "x".repeat(64 << 10))).join(" ");
    world.ok(&format!("flow w.yaml {quarters} --input e="));
    world.run(&format!("flow w.yaml {quarters} --input e=x")).ends(2, &["limit of 256 KiB"]);
}

#[test]
fn an_input_that_is_used_but_not_declared_is_required() {
    let world = world("steps: [{id: a, pipe: echo $n, arguments: {n: '{{ inputs.name }}'}}]");
    world.run("flow w.yaml --check").ends(0, &["w.yaml:2:48: the input `name` is not under `inputs`"]);
    world.run("flow w.yaml").ends(2, &["pass --input name=VALUE"]);
    assert_eq!(world.ok("flow w.yaml --input name=you"), "you");
}

#[test]
fn inputs_reach_conditions_loops_and_includes() {
    let world = world(
        "inputs: {names: list, greeting: hello, loud: false}\nsteps:\n- {id: shout, pipe: echo 'no', condition: inputs.loud}\n\
         - id: each\n  loop:\n    forEach: inputs.names\n    steps: [{id: sub, include: sub.yaml, arguments: {name: '{{ item }}'}}]",
    );
    let sub = |inputs: &str| {
        let text = "{{ index }} {{ inputs.greeting }} {{ inputs.name }}{{ inputs.end }}";
        format!("name: sub\ninputs: {inputs}\nsteps: [{{id: say, pipe: echo $text, arguments: {{text: '{text}'}}}}]")
    };
    world.write("work/sub.yaml", sub("{greeting: string, name: string, end: '!'}"));
    assert_eq!(world.ok("flow w.yaml --input names=a,b"), "0 hello a!\n\n---\n\n1 hello b!");

    world.write("work/sub.yaml", sub("[greeting, name, end]"));
    world.run("flow w.yaml --input names=a").ends(2, &["w.yaml:8:18: the included workflow needs the input `end`"]);
    world.write("work/sub.yaml", "name: sub\nsteps: [{id: a, pipe: echo}]");
    world.run("flow w.yaml --input names=a").ends(2, &["in the included workflow, there is no input `name`"]);
    world.write("work/sub.yaml", "name: sub\ninputs: [name]\nsteps: [{id: a, pipe: echo, condition: iteration > 0}]");
    world.run("flow w.yaml --input names=a").ends(2, &["sub.yaml:3:40: `iteration` exists only"]);
    assert_eq!(world.json("runs --json").as_array().unwrap().len(), 1);
}

#[test]
fn a_model_gets_inputs_in_its_instructions_and_other_braces_as_they_are() {
    let literal = "{{ user.name }} {{ open ${{ inputs.version }}";
    let world = world(&format!(
        "inputs: [topic]\nagents: {{a: {{description: d, tools: [], prompt: '@p.md'}}}}\n\
         steps: [{{id: a, agent: a, instructions: 'On {{{{inputs.topic}}}} in {{{{ run.id }}}}: {literal}'}}]"
    ));
    world.write("work/p.md", "You know {{ inputs.topic }}.");
    let model = Model::start(&world, "openai", [Step::Say("Hi.")]);
    world.ok("flow w.yaml --input 'topic={{ run.id }}'");
    let id = last_run(&world)["id"].as_str().unwrap().to_owned();
    has(model.last_message(0), &[&format!("On {{{{ run.id }}}} in {id}: {literal}")]);
    has(&model.body(0)["messages"][0], &["You know {{ run.id }}."]);

    world.write("work/p.md", "You know {{ inputs.topik }}.");
    world.run("flow w.yaml --input topic=a").ends(2, &["in p.md, there is no input `topik`"]);

    world.write("work/w.yaml", "name: w\nsteps: [{id: a, instructions: 'Explain {{ inputs.x }} and {{ run.y }}.'}]");
    world.ok("flow w.yaml");
    has(model.last_message(1), &["Explain {{ inputs.x }} and {{ run.y }}."]);
    world.ok("flow w.yaml --input x=this");
    has(model.last_message(2), &["Explain this and"]);
}

#[test]
fn the_date_is_the_clients_and_stays_when_the_run_is_resumed() {
    let world = world("steps: [{id: a, tool: bash, arguments: {command: 'echo {{ run.date }} >> dates; false'}}]");
    // These two are more than a day apart.
    let (east, west) = ("EAST-14", "WEST12");
    let today =
        || String::from_utf8(world.program("date").env("TZ", east).arg("+%F").output().unwrap().stdout).unwrap();
    world.run_with("reload", |command| command.env("TZ", west)).ok();

    let before = today();
    world.run_with("flow w.yaml", |command| command.env("TZ", east)).ends(1, &[]);
    let date = world.read("work/dates");
    assert!([before, today()].contains(&date), "{date}");

    let resume = format!("flow --resume {}", last_run(&world)["id"].as_str().unwrap());
    world.run_with(&resume, |command| command.env("TZ", west)).ends(1, &[]);
    assert_eq!(world.read("work/dates"), date.repeat(2));
}

#[test]
fn a_secret_input_is_not_stored_and_must_be_given_again() {
    let world = world(
        "inputs: {password: {secret: true}, stored: string}\n\
         steps: [{id: a, tool: bash, arguments: {command: 'echo {{ inputs.password }} | tee seen; [ -e go ]'}}]",
    );
    world.pipe("k3pt-s3cr3t-value", "secret set KEPT").ok();
    let inputs = r#"--input "password=hunt3r'-x9y8z7" --input stored=k3pt-s3cr3t-value"#;
    world.run(&format!("flow w.yaml {inputs}")).ends(1, &["--input password=SECRET --input stored=SECRET"]);
    assert_eq!(world.read("work/seen"), "hunt3r'-x9y8z7\n");

    let id = last_run(&world)["id"].as_str().unwrap().to_owned();
    world.write("work/go", "");
    world.run(&format!("flow --resume {id}")).ends(2, &["`password` is secret", "`stored` is secret"]);
    assert_eq!(world.ok(&format!("flow --resume {id} {inputs}")), "[secret]");
    lacks(world.read(&format!("home/runs/{id}.jsonl")) + &world.ok("calls --json"), &["hunt3r", "s3cr3t"]);
}

fn bash_step(command: &str) -> Value {
    json!({"id": "a", "tool": "bash", "arguments": {"timeout": "{{ 5 * 2 }}", "command": command}})
}

#[test]
fn a_value_stays_text_in_a_bash_command() {
    let world = world("");
    let text = r#"it's "$(touch ran)" `touch ran`; touch ran \ * $HOME {{ run.id }}"#;
    let run = |step: Value| {
        let workflow = json!({"name": "w", "inputs": {"text": null, "list": ["a b", 1], "n": 2}, "steps": [step]});
        world.write("work/w.yaml", workflow);
        world.run_with("flow w.yaml", |command| command.args(["--input", &format!("text={text}")]))
    };

    let everywhere = r#"printf '%s\n' {{ inputs.text }} '{{ inputs.text }}' "{{ inputs.text }}""#;
    assert_eq!(run(bash_step(everywhere)).ok(), [text; 3].join("\n"));
    let typed = "printf '<%s>' {{ inputs.list }} '{{ inputs.list }}' {{ '' }} {1..{{ inputs.n }}}";
    assert_eq!(run(bash_step(typed)).ok(), r#"<a b><1><["a b",1]><><1><2>"#);
    assert_eq!(run(bash_step("{{ 'echo a; echo b' }}\n")).ok(), "a\nb");

    // The included workflow has no inputs of its own.
    world.write("work/sub.yaml", json!({"name": "sub", "steps": [bash_step("printf %s {{ item }}")]}));
    let each = json!({"forEach": "[inputs.text]", "steps": [{"id": "sub", "include": "sub.yaml"}]});
    assert_eq!(run(json!({"id": "each", "loop": each})).ok(), text);

    run(bash_step("cat <<END\n{{ inputs.text }}\nEND")).ends(2, &["cannot be quoted", "set a variable"]);
    assert_eq!(run(bash_step("text={{ inputs.text }}\ncat <<END\n$text\nEND")).ok(), text);
    run(bash_step("echo '{{ inputs.text }}")).ends(2, &["cannot be parsed"]);
    assert!(!world.path("work/ran").exists());
}

#[test]
fn a_workflow_without_inputs_gets_values_in_a_bash_command_as_they_are() {
    let step = merged(bash_step("true && {{ item }}"), json!({"loop": {"forEach": ["echo a b"]}}));
    let world = world(&format!("steps: [{step}]"));
    assert_eq!(world.ok("flow w.yaml"), "a b");
}

#[test]
fn an_input_does_not_get_around_a_rule_on_commands_or_paths() {
    let world = World::new();
    world.write(
        "work/w.yaml",
        "name: w\ninputs: [name]\nsteps:\n- {id: a, tool: bash, arguments: {command: 'echo {{ inputs.name }}'}}\n\
         - {id: b, dependsOn: [a], tool: write, arguments: {path: 'out/{{ inputs.name }}', content: '{{ steps.a.content }}'}}",
    );
    let flow = "flow w.yaml --allow 'bash(echo *)' --allow 'write(out/**)'";
    world.ok(&format!("{flow} --input 'name=$HOME; ${{HOME}} *'"));
    assert_eq!(world.read("work/out/$HOME; ${HOME} *"), "$HOME; ${HOME} *\n");

    world.run(&format!("{flow} --input name=../outside")).ends(1, &["write needs permission"]);
    assert!(!world.path("work/outside").exists());
}
