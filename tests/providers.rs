//! What each provider's API is sent, and how a model is chosen.

use crate::chat::{raw, world};
use crate::support::model::{Model, PROVIDERS, Step, call};
use crate::support::terminal::Terminal;
use crate::support::*;

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// Asserts the rules that providers document for a tool, which fail a whole request when broken.
pub(crate) fn assert_legal(provider: &str, name: &str, schema: &Value) {
    fn walk(schema: &Value, name: &str) {
        assert!(schema.get("$ref").is_none() && schema.get("$schema").is_none(), "{name}: {schema}");
        assert!(schema["type"] != "array" || schema["items"].is_object(), "{name}: {schema}");
        let mut required = schema.get("required").into_iter().flat_map(|names| names.as_array().unwrap());
        assert!(required.all(|key| schema["properties"].get(key.as_str().unwrap()).is_some()), "{name}: {schema}");
        let properties = schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
        let branches = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| schema[key].as_array()).flatten();
        for inner in properties.chain(branches).chain(schema.get("items")) {
            walk(inner, name);
        }
    }
    let is_word = |text: &str, extra: &str| {
        (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    };
    assert!(is_word(name, "_-") && !name.starts_with(|c: char| c.is_ascii_digit() || c == '-'), "{name}");
    assert!(
        schema["type"] == "object"
            && ["anyOf", "oneOf", "allOf", "enum", "not"].iter().all(|key| schema.get(key).is_none()),
        "{name}: {schema}"
    );
    assert!(
        schema["properties"].as_object().unwrap().keys().all(|key| provider != "anthropic" || is_word(key, "_.-")),
        "{name}: {schema}"
    );
    walk(schema, name);
}

#[test]
fn each_provider_is_sent_a_call_an_error_and_an_image_in_its_own_form() {
    let system_prompt = regex::Regex::new(r"You are clotho.*gap\.").unwrap();
    for provider in PROVIDERS {
        let world = world(json!({"TOOLS": "@/tools"}));
        world.write("tools", json!([{"name": "raw", "description": "Returns it."}]));

        // The stated type is wrong, as it often is.
        let result = json!({"content": [{"type": "text", "text": "oh"}, {"type": "image", "data": PNG, "mimeType": "image/jpeg"}], "isError": true});
        let model = Model::start(&world, provider, [raw(result), Step::Say("I see it.")]);
        model.set_profile(&world, json!({"max_output_tokens": 777}));

        assert_eq!(world.ok("-p look"), "I see it.", "{provider}");

        let request = model.requests().remove(1);
        let (path, header) = match provider {
            "openai" => ("/v1/chat/completions", "authorization"),
            "responses" => ("/v1/responses", "authorization"),
            "anthropic" => ("/v1/messages", "x-api-key"),
            "gemini" => ("/v1beta/models/m:streamGenerateContent", "x-goog-api-key"),
            _ => ("/api/chat", "authorization"),
        };
        assert_eq!(request.path, path);
        assert_eq!(request.header(header).trim_start_matches("Bearer "), "planted-model-key");

        let mut body = request.json;
        let tools =
            body["tools"][0].get_mut("functionDeclarations").map(Value::take).unwrap_or_else(|| body["tools"].take());
        body["tools"] = json!(["the built-ins", tools[6]]);
        let text = serde_json::to_string_pretty(&body).unwrap().replace(PNG, "PNG");
        insta::assert_snapshot!(provider, system_prompt.replace(&text, "SYSTEM"));
    }
}

#[test]
fn awkward_schemas_make_a_legal_request_for_each_provider() {
    let world = world(json!({"TOOLS": "@/tools"}));
    let node = json!({"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/node"}}}});
    let definitions = json!([
        {"name": "choice", "inputSchema": {"anyOf": [{"properties": {"a": {"type": "string"}}, "required": ["a"]}, {"properties": {"b": {}}}]}},
        {"name": "empty", "inputSchema": {"type": "object"}},
        {"name": "odd.keys", "inputSchema": {"properties": {"filter[名]": {"type": "array", "required": true}}, "required": ["filter[名]", "ghost"]}},
        {"name": "tree", "inputSchema": {"$schema": "draft-07", "properties": {"root": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}},
    ]);
    world.write("tools", &definitions);

    for provider in PROVIDERS {
        let model = Model::start(&world, provider, []);
        world.ok("-p go");
        assert_eq!(model.tools(0).len(), 16);
        for (name, schema) in model.tools(0) {
            assert_legal(provider, &name, &schema);
        }
    }

    assert_eq!(world.json("tools s__tree --json")[0]["inputSchema"]["$defs"], definitions[3]["inputSchema"]["$defs"]);

    // A parameter that had to be renamed gets its own name back.
    let model = Model::start(&world, "anthropic", []);
    world.ok("-p go");
    let (_, schema) = model.tools(0).into_iter().find(|(name, _)| name == "s__odd_keys").unwrap();
    let renamed = schema["required"][0].as_str().unwrap().to_owned();
    let _model = Model::start(&world, "anthropic", [call("s__odd_keys", json!({renamed: [1]}))]);
    world.ok("-p go");
    assert_eq!(world.journal("tools/call")[0]["params"]["arguments"], json!({"filter[名]": [1]}));
}

/// `TOOL_DEFINITIONS` names a JSON file with lists of `tools` anywhere in it, such as LiveMCPBench's.
#[test]
#[ignore = "needs a data set"]
fn a_data_set_of_real_tools_makes_legal_requests() {
    fn collect(value: &Value) -> Vec<Value> {
        match value {
            Value::Object(tool) if tool.contains_key("inputSchema") => vec![value.clone()],
            Value::Object(members) => members.values().flat_map(collect).collect(),
            Value::Array(items) => items.iter().flat_map(collect).collect(),
            _ => Vec::new(),
        }
    }
    let mut tools =
        collect(&serde_json::from_slice(&std::fs::read(std::env::var("TOOL_DEFINITIONS").unwrap()).unwrap()).unwrap());

    for (index, tool) in tools.iter_mut().enumerate() {
        tool["name"] = format!("{}{index}", tool["name"].as_str().unwrap()).into();
    }

    for (batch, provider) in tools.chunks(120).flat_map(|batch| PROVIDERS.map(|provider| (batch, provider))) {
        let world = world(json!({"TOOLS": "@/tools"}));
        world.write("tools", json!(batch));
        let model = Model::start(&world, provider, []);
        model.set_profile(&world, json!({"context_window": 10_000_000}));

        world.ok("-p go");
        assert_eq!(model.tools(0).len(), batch.len() + 12);

        for (name, schema) in model.tools(0) {
            assert_legal(provider, &name, &schema);
        }
    }

    println!("{} tools", tools.len());
}

#[test]
fn a_models_id_is_sent_as_written() {
    let world = world(json!({}));
    for provider in PROVIDERS {
        let model = Model::start(&world, provider, []);
        for (index, name) in ["qwen3-max", "mistral-medium", "ft:gpt-4o:org::X", "org/gpt-5.6-high"].iter().enumerate()
        {
            model.set_profile(&world, json!({"model": name}));
            world.ok("-p go");

            let request = &model.requests()[index];
            match provider {
                "gemini" => assert_eq!(request.path, format!("/v1beta/models/{name}:streamGenerateContent")),
                _ => assert_eq!(request.json["model"], *name),
            }
        }
    }
}

#[test]
fn openai_is_left_to_cache_by_itself_and_its_address_keeps_its_query() {
    let world = world(json!({}));
    for (provider, path) in [("openai", "/v1/chat/completions"), ("responses", "/v1/responses")] {
        let model = Model::start(&world, provider, []);
        let url = format!("{}{path}?api-version=7", model.url());
        model.set_profile(&world, json!({"model": "gpt-5.6", "base_url": url, "max_output_tokens": 9}));
        world.ok("-p go");

        let request = &model.requests()[0];
        assert_eq!((request.path.as_str(), request.field("api-version")), (path, "7"));
        lacks(&request.json, &["prompt_cache", "\"max_tokens"]);
    }
}

#[test]
fn each_provider_reports_its_tokens() {
    let world = world(json!({}));
    world
        .write("work/w.yaml", "name: w\nagents: {a: {description: A.}}\nsteps: [{id: s, agent: a, instructions: Go.}]");
    for provider in PROVIDERS {
        let _model = Model::start(&world, provider, [call("s__echo", json!({}))]);
        world.ok("flow w.yaml");
        let tokens = &crate::workflows::last_run(&world)["steps"][0]["tokens"];
        assert_eq!(*tokens, json!({"prompt": 18, "completion": 6, "total": 24}), "{provider}");
    }
}

#[test]
fn gemini_gets_a_note_for_a_gif_and_still_gets_other_images() {
    let world = world(json!({}));
    let gif = json!({"type": "image", "data": "R0lGODlhAQABAAAAADs=", "mimeType": "image/gif"});
    let png = json!({"type": "image", "data": PNG, "mimeType": "image/png"});
    let model = Model::start(&world, "gemini", [raw(json!({"content": [gif, png]}))]);

    world.ok("-p go");
    let after_call = json!(model.body(1)["contents"].as_array().unwrap()[2..]);
    has(&after_call, &["A GIF image was here", PNG]);
    lacks(&after_call, &["image/gif"]);
}

#[test]
fn an_image_that_a_model_cannot_take_becomes_a_note() {
    let world = world(json!({}));
    let image = |data: &str, kind: &str| raw(json!({"content": [{"type": "image", "data": data, "mimeType": kind}]}));
    let refusal = Step::Fail(400, &[], json!({"error": {"message": "image input is not supported"}}));
    let model = Model::start(&world, "openai", [image("PHN2Zy8+", "image/svg+xml"), image(PNG, "image/png"), refusal]);

    world.run("-p go").ends(0, &["refused an image", "Done."]);
    has(model.last_message(1), &["image/svg+xml, which you cannot be given"]);
    has(model.last_message(3), &["does not take it"]);
    lacks(model.body(3), &["image_url"]);
}

#[test]
fn signed_thinking_is_dropped_after_a_switch_of_model() {
    let world = world(json!({}));
    let model = Model::start(&world, "anthropic", [call("s__echo", json!({}))]);

    world.ok("-p go");
    world.ok(&format!("-p again --model anthropic/other --chat {}", world.json("chats --json")[0]["id"]));
    has(model.body(1), &["signed"]);
    has(model.body(2), &[r#""model":"other""#, "tool_use"]);
    lacks(model.body(2), &["signed"]);
}

#[test]
fn a_providers_usual_variable_is_enough_and_the_clients_comes_first() {
    let world = World::new().setting("ANTHROPIC_API_KEY", "the-daemons");
    let model = Model::start(&world, "anthropic", []);
    std::fs::remove_file(world.path("home/profiles.json")).unwrap();
    let world = world.setting("ANTHROPIC_BASE_URL", &model.url());

    world.ok("-p go");
    world.run_with("-p go", |command| command.env("ANTHROPIC_API_KEY", "the-clients")).ok();
    assert_eq!(
        model.requests().iter().map(|request| request.header("x-api-key")).collect::<Vec<_>>(),
        ["the-daemons", "the-clients"]
    );

    world.run_with("-p go", |command| command.env_remove("ANTHROPIC_API_KEY")).ends(1, &["no model is set up"]);
    world.run("-p go --model gemini/x").ends(1, &["export GEMINI_API_KEY"]);
    world.run("-p go --profile nope").ends(2, &["no profile `nope`"]);
}

#[test]
fn the_key_of_the_shell_that_started_the_daemon_does_not_go_to_another_shells_address() {
    let world = World::new();
    let model = Model::start(&world, "openai", []);
    std::fs::remove_file(world.path("home/profiles.json")).unwrap();

    world.run_with("mcp", |command| command.env("OPENAI_API_KEY", "the-first-shells")).ok();

    world.run_with("-p go --model openai/m", |command| command.env("OPENAI_BASE_URL", model.url())).ok();
    lacks(format!("{:?}", model.requests()[0].headers), &["the-first-shells"]);
}

#[test]
fn profile_add_asks_and_hides_the_key() {
    let world = World::new();
    let _first = Model::start(&world, "openai", []);
    let second = Model::start(&World::new(), "gemini", [Step::Say("From the second.")]);
    let mut repl = Terminal::repl(&world);

    repl.press("/profile add\r");
    for (question, answer) in [
        ("[anthropic]:", "Google"),
        ("[gemini]:", "mine"),
        ("latest]:", "g"),
        ("own):", &second.url()),
        ("or none):", "planted-typed"),
    ] {
        repl.answer(question, answer);
    }

    repl.await_text("Added the profile mine");
    repl.await_prompt();

    repl.enter("/profile use mine", "Now using gemini/g");
    repl.enter("hello", "From the second.");
    lacks(repl.enter("/profiles", "in use") + &world.read("home/profiles.json"), &["planted-typed"]);
    assert_eq!(second.requests()[0].header("x-goog-api-key"), "planted-typed");

    world.ok("profile default mine");
    assert_eq!(world.json("profiles --json")[0]["default"], true);
}
