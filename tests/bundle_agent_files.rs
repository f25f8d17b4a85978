//! The files of a bundle's agent, and what the commands about bundles make of them.

use std::os::unix::fs::symlink;

use crate::bundle_agent::{ADAPTER, agent_project, serve, system_prompt, with_model};
use crate::bundles::ARCHIVE;
use crate::replicas::call;
use crate::support::*;

fn require_key(world: &World) {
    world.write("work/manifest.yaml", world.read("work/manifest.yaml") + "    - {name: MODEL_KEY, required: true}\n");
    world.write("work/.env.local", world.read("work/.env.local").replace("MODEL_KEY", "OTHER"));
}

#[test]
fn the_tools_are_served_when_the_agent_cannot_run_and_its_routes_say_why() {
    type Damage = fn(&World);
    let cases: [(&str, Damage, &str); 15] = [
        ("", |world| world.write("work/adapters/llm.yaml", "# Later.\n"), "adapters/llm.yaml is empty"),
        (
            "",
            |world| world.write("work/adapters/llm.yaml", "provider: openai\nmodel: ${MODEL}"),
            "not expanded in `model`",
        ),
        (
            "",
            |world| world.write("work/adapters/llm.yaml", ADAPTER.to_owned() + "base_url: ${URL}"),
            "leave it out, and set OPENAI_BASE_URL",
        ),
        (
            "",
            |world| world.write("work/adapters/llm.yaml", ADAPTER.to_owned() + "parameters: {temperature: '1'}"),
            "expected a number such as 0.5",
        ),
        ("", require_key, "the model's key is missing; set MODEL_KEY"),
        (
            "",
            |world| world.write("work/adapters/llm.yaml", "provider: vertex-ai\nmodel: m"),
            "adapters/llm.yaml:1:11: unknown provider `vertex-ai`",
        ),
        ("", |world| world.write("work/adapters/llm.yaml", "provider: [openai"), "adapters/llm.yaml:1:"),
        (
            "",
            |world| world.write("work/adapters/llm.yaml", ADAPTER.replace("MODEL_KEY", "sk-planted")),
            "takes the name of the variable",
        ),
        (
            "",
            |world| world.write("work/adapters/llm.yaml", format!("{ADAPTER}base_url: ftp://model.invalid")),
            "base_url must be like",
        ),
        ("", |world| world.write("work/identity/guardrails.yaml", "denied_topics: 5"), "identity/guardrails.yaml:1:16"),
        (
            "",
            |world| world.write("work/identity/guardrails.yml", "denied_topics: [x]"),
            "must be named guardrails.yaml",
        ),
        ("", |world| world.write("work/identity/persona.md", "x".repeat(128 << 10)), "the limit of 128 KiB"),
        ("  identity: ../user\n", |_| {}, "../user is outside the bundle"),
        ("  identity: {a: b}\n", |_| {}, "manifest.yaml:9:"),
        (
            "",
            |world| symlink(world.path("user"), world.path("work/identity/guardrails.yaml")).unwrap(),
            "guardrails.yaml is outside the bundle",
        ),
    ];
    for (more, damage, message) in cases {
        let (world, _model) = with_model(agent_project(more), []);
        damage(&world);
        let (replica, agent) = serve(&world, "");
        has(replica.await_output(message), &["the agent cannot run"]);
        assert_eq!(call(&agent.0, "ledger__sleep", json!({})), "slept");
        assert_eq!(web::get(&agent.url("/health")).2, "ok\n");

        for line in ["POST /invoke", "POST /a2a", "GET /.well-known/agent.json"] {
            let (status, _, text) = agent.send(line, r#"{"jsonrpc": "2.0", "id": 1, "method": "tasks/get"}"#, &[]);
            assert_eq!(status, 503, "{message}");
            has(&text, &[message]);
            lacks(&text, &["planted", &world.path("").display().to_string()]);
        }
        world.ok("validate");
        world.ok("pack");
        world.ok("deploy --target kubernetes --image books");
    }
}

#[test]
fn a_server_gets_the_models_key_only_by_naming_it_and_the_key_is_then_required() {
    let world = agent_project("");
    world.write("work/manifest.yaml", world.read("work/manifest.yaml").replace("${LEDGER_KEY}", "${MODEL_KEY}"));
    let (_replica, agent) = serve(&world, "");
    let info: Value = call(&agent.0, "ledger__info", json!({})).parse().unwrap();
    assert_eq!(info["env"]["KEY"], "planted-model-key");
    world.run("audit").ends(0, &["ledger is given the model's key, MODEL_KEY"]);

    require_key(&world);
    world.run("serve").ends(2, &["these variables are not set: MODEL_KEY"]);
}

#[test]
fn an_agent_without_servers_is_ready_and_its_files_may_be_saved_in_any_way() {
    let (world, model) = with_model(World::new(), []);
    let save = |name: &str, text: &str| {
        world.write(&format!("work/{name}"), format!("\u{feff}{}", text.replace('\n', "\r\n")))
    };
    let spec = "spec:\n  identity: ./who/\n  runtime: {llm: {adapter: model.yaml}}\n  thinking_budget: 5000\n";
    save(
        "manifest.yaml",
        &format!("apiVersion: zil/v1\nkind: Agent\nmetadata: {{name: books, version: 0.1.0}}\n{spec}"),
    );
    save("model.yaml", "provider: OpenAI\nmodel: m\nauth:\nparameters:\n");
    save("who/persona.md", &"x".repeat(128 << 10));
    assert_eq!(world.json("validate --json")["warnings"], json!([]));
    save("who/persona.md", "\nOne.\nTwo.\n");
    save("who/guardrails.yaml", "# Nothing yet.\n");
    assert_eq!(world.json("validate --json")["warnings"], json!([]));

    let (_replica, agent) = serve(&world, "--http-no-auth --port 0");
    assert_eq!(agent.invoke("Hi").1["text"], "Done.");
    assert_eq!(system_prompt(&model, 0), "One.\nTwo.");
    assert_eq!([&model.body(0)["tools"], &model.body(0)["reasoning_effort"]], [&Value::Null, &json!("medium")]);
}

#[test]
fn each_guardrail_is_in_the_prompt_or_enforced_or_named_in_a_warning() {
    let guardrails = r#"
hard_blocks: [{topic: fraud, description: Never hide a loss.}, {topic: gossip}]
escalation_triggers: [{condition: user_is_angry, message: Fetching a person.}]
output_constraints: {max_response_length: 400, format: markdown, citation_required: yes, tone: dry}
denied_topics: [Salary (gross)]
blocked_patterns:
  - {name: iban, pattern: 'DE\d{4}'}
  - {name: inside, pattern: intranet, target: output}
  - {name: rude, pattern: darn, severity: warn}
  - {name: ahead, pattern: 'a(?=b)', target: input}
detection: {pii_output: no, pii_input: true}
rate_limit: 5
"#;
    let service = "  runtime: {framework: adk, service: {webhooks: [{name: jira}]}}\n  memory: ./m\n  cost: {max_tokens_per_session: 5}\n";
    let (world, model) = with_model(agent_project(service), []);
    world.write("work/identity/guardrails.yaml", guardrails);
    world.write("work/adapters/llm.yaml", format!("{ADAPTER}parameters: {{top_k: 3}}"));
    world.write("work/skills/empty/SKILL.md", "");
    let unenforced = [
        "does not enforce `detection.pii_input`, `detection.prompt_injection`, `output_constraints.tone`, `rate_limit`\n",
        "`iban` is not enforced on answers",
        "`inside` is not enforced on answers",
        "`rude` has no effect",
        "`ahead` is not enforced: look-around",
        "`spec.cost` is not enforced",
    ];
    let ignored = [
        "webhooks` are not served",
        "`spec.memory`",
        "its code for adk",
        "`parameters.top_k` is not used",
        "skills/empty/SKILL.md is not used",
    ];
    let warnings = [&unenforced[..], &ignored].concat();
    world.run("validate").ends(0, &warnings);
    world.run("audit").ends(0, &unenforced);
    let (replica, agent) = serve(&world, "");
    has(replica.await_output(""), &warnings);

    for (message, rule) in [("What is her SALARY (GROSS)?", "`denied_topics`"), ("Pay de1234", "`iban`")] {
        let (status, reply) = agent.invoke(message);
        assert_eq!(status, 400);
        has(&reply["detail"], &[rule]);
    }
    assert_eq!(agent.invoke("The darn intranet has my salary gross").0, 200);
    let rules =
        ["Be exact.\n\n---\n\n# Guardrails", "- Never hide a loss.\n- gossip", "**user_is_angry**: Fetching a person."];
    has(
        system_prompt(&model, 0),
        &[&rules[..], &["at most 400 characters", "markdown", "Cite your sources."]].concat(),
    );
}

#[test]
fn pack_warns_of_an_agents_file_that_is_left_out_and_of_a_literal_key() {
    let world = agent_project("");
    world.write("work/skills/tests/SKILL.md", "Run them.");
    world.run("pack").ends(0, &["skills/tests/SKILL.md is left out", "!skills/tests"]);
    world.write("work/.bundleignore", "!skills/tests");
    lacks(world.run("pack").stderr, &["left out"]);

    world.write("work/adapters/llm.yaml", "provider: openai\nmodel: m\nauth: {api_key: planted}");
    for command in ["validate", "audit", "pack"] {
        let outcome = world.run(command);
        outcome.ends(0, &["`auth.api_key` is not used, and anyone who gets the bundle can read it"]);
        lacks(outcome.stdout + &outcome.stderr, &["planted"]);
    }
}

#[test]
fn a_deployment_gets_the_models_key_as_a_secret_and_the_agents_settings() {
    let world =
        agent_project("").setting("CLOTHO_AGENT_MAX_TURNS", "4").setting("OPENAI_BASE_URL", "https://model.invalid");
    let deployed = world.run("deploy --project p --region r --env-file .env.local --dry-run --out @/out");
    deployed.ends(0, &["MODEL_KEY=books-MODEL_KEY:latest", "OPENAI_BASE_URL=books-OPENAI_BASE_URL:latest"]);
    lacks(deployed.stdout + &deployed.stderr, &["planted"]);
    assert_eq!(world.read_json("out/variables.yaml"), json!({"CLOTHO_AGENT_MAX_TURNS": "4", "REGION": "eu"}));
    assert_eq!(world.read("out/app/adapters/llm.yaml"), ADAPTER);

    world.ok("pack");
    let print_secret = format!("deploy --from {ARCHIVE} --env-file .env.local --print-secret");
    assert!(world.json(&print_secret)["data"]["MODEL_KEY"].is_string());
    world.script("docker", r#"echo "$@" "key=$MODEL_KEY""#);
    world.run("serve --docker").ends(0, &["--env MODEL_KEY --env OPENAI_BASE_URL", "key=planted-model-key"]);

    require_key(&world);
    world
        .run("serve --docker")
        .ends(0, &["the model's key is missing; set MODEL_KEY in the environment or in .env.local"]);
    world.run(&print_secret).ends(0, &["the model's key is missing"]);
    world.run("deploy --env-file .env.local --print-secret").ends(2, &["not set: MODEL_KEY"]);
}
