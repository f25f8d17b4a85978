//! Search by meaning, with a stand-in for an endpoint and a model of a few words. `interop/search.rs` has real ones.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::mcp::{Era, McpClient};
use crate::support::web::{Request, Response, Web, json_response, open_stream, respond};
use crate::support::*;

/// The words in each group mean the same. No query here shares a word with the tool that it is to find.
const MEANINGS: [[&str; 2]; 3] = [["forecast", "umbrella"], ["invoice", "bill"], ["melody", "song"]];
const KEY: &str = "key-for-embeddings";

pub(crate) fn world_with(embeddings: Value) -> World {
    let world = World::new().capped();
    write_tools(&world, "Plays a melody. It is loud.");
    configure(&world, embeddings);
    world
}

pub(crate) fn configure(world: &World, embeddings: Value) {
    let servers = json!({"a": fixture(json!({"TOOLS": "@/tools"}))});
    world.configure(json!({"mcpServers": servers, "search": {"embeddings": embeddings}}));
}

fn write_tools(world: &World, description_of_play: &str) {
    let described = [("sky", "Gives the forecast"), ("pay", "Settles an invoice"), ("play", description_of_play)];
    let described = described.map(|(name, description)| json!({"name": name, "description": description}));
    let others = (0..30).map(|number| json!({"name": format!("dial{number}"), "description": "Turns a knob. Slowly."}));
    world.write("tools", Value::from_iter(described.into_iter().chain(others)));
}

fn vector_of(text: &str, length: usize) -> Vec<f32> {
    let mut vector = MEANINGS.map(|words| f32::from(words.iter().any(|word| text.contains(word)))).to_vec();
    vector.resize(length, 0.1);
    vector
}

pub(crate) fn inputs_of(request: &Request) -> Vec<String> {
    serde_json::from_value(request.json["input"].clone()).unwrap()
}

/// The vectors come in reverse order, as the API allows.
pub(crate) fn answer(request: &Request, length: usize) -> Response {
    let item = |(index, text): (usize, &String)| json!({"index": index, "embedding": vector_of(text, length)});
    json_response(200, json!({"data": Value::from_iter(inputs_of(request).iter().enumerate().rev().map(item))}))
}

pub(crate) fn embedded(endpoint: &Web) -> Vec<String> {
    endpoint.requests(|_| true).iter().flat_map(inputs_of).collect()
}

#[track_caller]
pub(crate) fn best(world: &World, line: &str) -> String {
    world.tool_names(line).first().cloned().unwrap_or_default()
}

pub(crate) fn cache_file(world: &World) -> std::path::PathBuf {
    fs::read_dir(world.path("home/mcp/embeddings")).unwrap().next().unwrap().unwrap().path()
}

pub(crate) fn search_tools(client: &mut McpClient, arguments: Value) -> Value {
    serde_json::from_str(&client.call("search_tools", arguments)).unwrap()
}

#[test]
fn search_tools_gives_five_in_full_and_then_single_lines() {
    let world = world_with(Value::Null);
    world.ok("mcp --check");
    let mut client = McpClient::start(&world, "--expose search", Era::Stateless);
    let lengths = |found: &Value| ["tools", "more"].map(|key| found[key].as_array().map(Vec::len));

    let found = search_tools(&mut client, json!({"query": "knob"}));
    assert_eq!(lengths(&found), [Some(5), Some(15)]);
    let (name, sentence) = found["more"][0].as_str().unwrap().split_once(": ").unwrap();
    assert_eq!(sentence, "Turns a knob");
    assert_eq!(search_tools(&mut client, json!({"query": name}))["tools"][0]["name"], name);
    assert_eq!(lengths(&search_tools(&mut client, json!({"query": "knob", "limit": 7}))), [Some(7), None]);

    world.run("tools umbrella --wait").ends(0, &["No tool matches", "no `search.embeddings`"]);
    assert!(!world.path("home/mcp/embeddings").exists());
}

#[test]
fn every_search_finds_by_meaning_and_only_changed_tools_are_embedded_again() {
    let endpoint = Web::start(|request| answer(request, 4));
    let world = world_with(json!({"model": "e5-mock", "base_url": endpoint.url("/v1/"), "api_key_env": "VECTORS"}));
    let world = world.setting("VECTORS", KEY);
    world.ok("tools");
    assert_eq!(embedded(&endpoint), [""; 0]);

    assert_eq!(best(&world, "umbrella --wait"), "a__sky");
    let request = &endpoint.requests(|_| true)[0];
    assert_eq!((&*request.path, request.header("authorization")), ("/v1/embeddings", &*format!("Bearer {KEY}")));
    has(embedded(&endpoint).join("\n"), &["passage: a sky: Gives the forecast", "query: umbrella"]);
    lacks(world.ok("call bash command=env"), &["VECTORS"]);

    let mut client = McpClient::start(&world, "--expose search", Era::Stateless);
    assert_eq!(search_tools(&mut client, json!({"query": "bill"}))["tools"][0]["name"], "a__pay");
    has(
        McpClient::start(&world, "--toolflow", Era::Stateless).call("toolflow_registry", json!({"query": "song"})),
        &["a.play"],
    );
    assert_eq!([best(&world, "a.dial7"), best(&world, "dial7")], ["a__dial7", "a__dial7"]);
    drop(client);

    world.ok("stop");
    write_tools(&world, "Plays a melody twice");
    world.ok("mcp restart a");
    eventually(|| world.ok("tools a.play"), |shown| shown.contains("twice"));
    let before = embedded(&endpoint).len();
    assert_eq!(best(&world, "song --wait"), "a__play");
    assert_eq!(embedded(&endpoint)[before..], ["passage: a play: Plays a melody twice", "query: song"]);
}

#[test]
fn a_stray_word_does_not_outrank_meaning_and_no_line_names_a_tool_outside_the_toolset() {
    let endpoint = Web::start(|request| answer(request, 4));
    let world = World::new();
    let mut tools = vec![json!({"name": "dial", "inputSchema": {"type": "object", "properties": {"need": {}}}})];
    for number in 0..20 {
        tools.push(json!({"name": format!("sky{number}"), "description": "Gives the forecast"}));
        tools.push(json!({"name": format!("pay{number}"), "description": "Settles an invoice"}));
    }
    world.write("tools", Value::from(tools));
    let granted: Vec<_> = (10..17).map(|number| format!("a__sky{number}")).collect();
    world.configure(json!({
        "mcpServers": {"a": fixture(json!({"TOOLS": "@/tools"}))},
        "search": {"embeddings": {"model": "m", "base_url": endpoint.url("")}},
        "toolsets": {"few": {"tools": granted}},
    }));
    has(best(&world, "need umbrella --wait"), &["a__sky"]);

    for flags in ["--expose search", "--expose code"] {
        let mut client = McpClient::start(&world, &format!("{flags} --toolset few"), Era::Stateless);
        let found = search_tools(&mut client, json!({"query": "umbrella"}));
        assert_eq!(found["more"], json!(["a__sky15: Gives the forecast", "a__sky16: Gives the forecast"]));
    }
}

#[test]
fn stored_vectors_are_used_unless_they_are_damaged_or_the_model_has_changed() {
    let length = Arc::new(AtomicUsize::new(4));
    let current = length.clone();
    let endpoint = Web::start(move |request| answer(request, current.load(Ordering::Relaxed)));
    let world = world_with(json!({"model": "m", "base_url": endpoint.url("")}));
    let times_embedded = || {
        assert_eq!(best(&world, "umbrella --wait"), "a__sky");
        embedded(&endpoint).iter().filter(|text| text.contains("forecast")).count()
    };
    assert_eq!(times_embedded(), 1);

    let sample = fs::read(format!("{}/tests/samples/version-2/tools.vectors", env!("CARGO_MANIFEST_DIR"))).unwrap();
    for (contents, expected) in [(&sample[..], 1), (&sample[..sample.len() - 20], 2)] {
        world.ok("stop");
        fs::write(cache_file(&world), contents).unwrap();
        assert_eq!(times_embedded(), expected);
    }

    length.store(6, Ordering::Relaxed);
    assert_eq!(times_embedded(), 3);
    configure(&world, json!({"model": "other", "base_url": endpoint.url("")}));
    assert_eq!(times_embedded(), 4);
}

#[test]
fn words_answer_while_an_endpoint_hangs_or_fails_and_the_cause_is_shown() {
    let mode = Arc::new(Mutex::new("refuse"));
    let current = mode.clone();
    let hanging = Mutex::new(Vec::new());
    let endpoint = Web::start(move |request| match *current.lock().unwrap() {
        "refuse" => json_response(401, json!({"error": {"message": format!("{KEY} is wrong")}})),
        "hang" => {
            let (sender, response) = open_stream();
            hanging.lock().unwrap().push(sender);
            response
        }
        "too few" => json_response(200, json!({"data": []})),
        _ if request.body.len() > 400 => respond(413, &[], ""),
        _ => answer(request, 4),
    });
    let world = world_with(json!({"model": "m", "base_url": endpoint.url(""), "api_key_env": "VECTORS"}));
    write_tools(&world, &"melody 曲".repeat(10_000));
    world.run("tools invoice --wait").ends(0, &["a__pay", "VECTORS, which is not set", "clotho secret set VECTORS"]);

    world.write("home/.env", format!("VECTORS={KEY}"));
    world.run("tools invoice --wait").ends(0, &["a__pay", "words alone", "401", "[secret] is wrong"]);
    world.run("status").ends(0, &["401", "clotho secret set VECTORS"]);
    has(world.run("doctor").stdout, &["401", "clotho secret set VECTORS"]);

    *mode.lock().unwrap() = "too few";
    world.run("tools invoice --wait").ends(0, &["a__pay", "0 vectors for 32 texts"]);

    *mode.lock().unwrap() = "small requests";
    assert_eq!(best(&world, "song --wait"), "a__play");
    assert_eq!(world.json("status --json")["embeddings"]["problem"], Value::Null);

    *mode.lock().unwrap() = "hang";
    world.run("tools invoice").ends(0, &["a__pay", "took more than 2s"]);
    let before = embedded(&endpoint).len();
    world.run("tools forecast").ends(0, &["a__sky", "took more than 2s"]);
    assert_eq!(embedded(&endpoint).len(), before);

    configure(&world, json!({"model": "other", "base_url": endpoint.url("")}));
    world.run("tools invoice").ends(0, &["a__pay", "words alone while", "--wait"]);
}

#[test]
fn a_busy_endpoint_is_asked_again_unless_it_wants_a_long_wait() {
    let refusals = Arc::new(Mutex::new(vec![(429, "3600"), (503, "0"), (429, "1")].into_iter()));
    let left = refusals.clone();
    let endpoint = Web::start(move |request| match left.lock().unwrap().next() {
        Some((status, seconds)) => respond(status, &[("retry-after", seconds)], ""),
        None => answer(request, 4),
    });
    let world = world_with(json!({"model": "m", "base_url": endpoint.url("")}));
    world.run("tools invoice --wait").ends(0, &["a__pay", "answered 429"]);
    assert_eq!(best(&world, "umbrella --wait"), "a__sky");

    *refusals.lock().unwrap() = vec![(500, "0")].into_iter();
    assert_eq!(best(&world, "song --wait"), "a__play");
}

#[test]
fn a_setting_of_the_wrong_form_says_what_to_write() {
    world_with(json!("minilm")).run("tools invoice").ends(0, &[r#"expected an object such as {"model": "#]);
}

#[test]
fn a_project_cannot_say_where_queries_go() {
    let endpoint = Web::start(|request| answer(request, 4));
    let world = world_with(Value::Null);
    world.write("work/.mcp.json", json!({"search": {"embeddings": {"model": "m", "base_url": endpoint.url("")}}}));

    assert_eq!(best(&world, "invoice --wait"), "a__pay");
    world.run("mcp").ends(0, &["`search.embeddings` is ignored outside your user config"]);
    assert_eq!(embedded(&endpoint), [""; 0]);
}

/// A file of a BERT model that has no layers, so that a text's vector is the mean of its words'.
pub(crate) fn model_file(name: &str) -> Option<Vec<u8>> {
    let words: Vec<_> = ["[UNK]", "[CLS]", "[SEP]"].into_iter().chain(MEANINGS.into_iter().flatten()).collect();
    let json = match name {
        "config.json" => json!({
            "model_type": "bert", "vocab_size": words.len(), "type_vocab_size": 1, "max_position_embeddings": 512,
            "hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 0, "num_attention_heads": 1,
        }),
        "tokenizer.json" => {
            let vocab = Value::from_iter(words.iter().copied().zip(0..));
            json!({"normalizer": {"type": "BertNormalizer"}, "model": {"type": "WordPiece", "vocab": vocab}})
        }
        "model.safetensors" => return Some(weights_of(&words)),
        _ => return None,
    };
    Some(json.to_string().into())
}

/// Writes that model to the folder `~/model`.
pub(crate) fn write_model(world: &World) {
    fs::create_dir(world.path("user/model")).unwrap();
    for name in ["config.json", "tokenizer.json", "model.safetensors"] {
        fs::write(world.path("user/model").join(name), model_file(name).unwrap()).unwrap();
    }
}

fn weights_of(words: &[&str]) -> Vec<u8> {
    let tensors = [
        ("word_embeddings.weight", vec![words.len(), 4], words.iter().flat_map(|word| vector_of(word, 4)).collect()),
        ("position_embeddings.weight", vec![512, 4], vec![0.0; 512 * 4]),
        ("token_type_embeddings.weight", vec![1, 4], vec![0.0; 4]),
        ("LayerNorm.weight", vec![4], vec![1.0; 4]),
        ("LayerNorm.bias", vec![4], vec![0.0; 4]),
    ];
    let mut header = json!({});
    let mut data = Vec::new();
    for (name, shape, values) in tensors {
        let offsets = [data.len(), data.len() + 4 * values.len()];
        header[format!("embeddings.{name}")] = json!({"dtype": "F32", "shape": shape, "data_offsets": offsets});
        data.extend(values.into_iter().flat_map(f32::to_le_bytes));
    }
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

#[test]
fn a_model_is_downloaded_whole_and_once_and_the_token_goes_only_to_the_hub() {
    let mut storage = Web::start(|request| match &*request.path {
        "/moved" => respond(302, &[("location", "/blob")], ""),
        _ => respond(200, &[], model_file("model.safetensors").unwrap()),
    });
    let weights_url = storage.url("/moved");
    let hub = Web::start(move |request| match request.path.split_once("/resolve/main/").unwrap() {
        ("/us/tiny", "model.safetensors") => respond(302, &[("location", &weights_url)], ""),
        ("/us/mpnet", "config.json") => json_response(200, json!({"model_type": "mpnet"})),
        ("/us/tiny" | "/us/mpnet", name) if let Some(file) = model_file(name) => respond(200, &[], file),
        _ => respond(404, &[], ""),
    });
    let world = world_with(Value::Null).setting("HF_ENDPOINT", &hub.url("/")).setting("HF_TOKEN", "hub-token");

    storage.go_down();
    for (model, cause) in [
        ("us/mpnet", r#"its model_type is "mpnet""#),
        ("us/absent", "404"),
        ("us/../tiny", "neither a folder nor"),
        ("us/tiny", "us/tiny cannot be downloaded"),
    ] {
        configure(&world, json!({"model": model}));
        world.run("tools invoice --wait").ends(0, &["a__pay", cause]);
    }
    assert_eq!(fs::read_dir(world.path("home/mcp/embeddings/models")).unwrap().count(), 0);
    assert!(hub.requests(|request| request.path.ends_with("mpnet/resolve/main/model.safetensors")).is_empty());

    storage.come_back();
    assert_eq!(best(&world, "umbrella --wait"), "a__sky");
    world.ok("stop");
    assert_eq!(best(&world, "bill --wait"), "a__pay");
    assert!(hub.requests(|request| request.header("authorization") != "Bearer hub-token").is_empty());
    let tokens: Vec<_> =
        storage.requests(|_| true).iter().map(|sent| sent.header("authorization").to_owned()).collect();
    assert_eq!(tokens, ["", ""]);
}

#[test]
fn a_folder_of_links_is_run_in_a_process_that_ends_when_idle() {
    let world = world_with(json!({"model": "~/model"}));
    world.run("tools invoice --wait").ends(0, &["a__pay", "is not a folder"]);
    fs::create_dir(world.path("user/model")).unwrap();
    for name in ["config.json", "tokenizer.json", "model.safetensors"] {
        fs::write(world.path(name), model_file(name).unwrap()).unwrap();
        std::os::unix::fs::symlink(world.path(name), world.path("user/model").join(name)).unwrap();
    }

    let weights = model_file("model.safetensors").unwrap();
    for (contents, cause) in
        [(&weights[..weights.len() - 1], "cut short"), (b"version https://git-lfs", "git lfs pull")]
    {
        fs::write(world.path("model.safetensors"), contents).unwrap();
        world.run("tools invoice --wait").ends(0, &["a__pay", cause]);
    }
    fs::write(world.path("model.safetensors"), weights).unwrap();
    assert_eq!(best(&world, "song --wait"), "a__play");

    let processes = || {
        let listing = std::process::Command::new("ps").args(["-Aww", "-o", "args"]).output().unwrap().stdout;
        String::from_utf8_lossy(&listing).matches(&format!("run-embeddings {}", world.path("").display())).count()
    };
    assert_eq!(processes(), 1);
    eventually_within(90, processes, |count| *count == 0);
    assert_eq!(best(&world, "umbrella --wait"), "a__sky");
}
