//! Search by meaning. `interop/waits` has its limits on time.

use std::collections::BTreeSet;
use std::fs;

use axum::body::Body;
use futures::StreamExt;

use crate::search::{answer, best, cache_file, configure, embedded, inputs_of, model_file, world_with, write_model};
use crate::support::web::{Web, respond};
use crate::support::*;

fn model_at(endpoint: &Web, model: impl ToString) -> Value {
    json!({"model": model.to_string(), "base_url": endpoint.url("")})
}

/// A world with one tool, which a search for `umbrella` finds only by meaning, and one that it does not find.
fn small_world(embeddings: Value) -> World {
    let world = world_with(embeddings);
    world
        .write("tools", json!([{"name": "sky", "description": "forecast"}, {"name": "pay", "description": "invoice"}]));
    world
}

fn padded(mut json: Vec<u8>, bytes: usize) -> Vec<u8> {
    json.extend(vec![b' '; bytes - json.len()]);
    json
}

/// Limit: What is embedded of a query or a tool
#[test]
fn the_first_1000_bytes_are_embedded() {
    let endpoint = Web::start(|request| answer(request, 4));
    let world = world_with(model_at(&endpoint, "m"));
    let text = |start: &str, bytes: usize| format!("{start:x<0$}z", bytes - 1);
    let tool = |name: &str, bytes: usize| json!({"name": name, "description": text("", bytes - "a b: ".len())});
    world.write("tools", json!([tool("b", 1000), tool("c", 1001)]));

    for bytes in [1000, 1001] {
        world.ok(&format!("tools {} --wait", text("q", bytes)));
    }

    let mut sent = embedded(&endpoint);
    sent.retain(|text| text.contains("xxx"));
    let cut = |start: &str| format!("{start:x<1000}");
    assert_eq!(sent, [text("a b: ", 1000), cut("a c: "), text("q", 1000), cut("q")]);
}

/// Limit: What is embedded of a query or a tool
#[test]
fn a_local_model_reads_256_tokens() {
    let world = World::new().capped();
    write_model(&world);
    // Two of the tokens mark the text's ends.
    let last_word_counts = |tokens: usize| {
        let texts = ["song", "umbrella"].map(|last| "bill ".repeat(tokens - 3) + last);
        let vectors = world.pipe(&json!(texts).to_string(), "run-embeddings @/user/model").ok();
        let vectors: Value = serde_json::from_str(&vectors).unwrap();
        vectors[0] != vectors[1]
    };

    assert_eq!([256, 257].map(last_word_counts), [true, false]);
}

/// Limit: An embedding model's weights; its other files; its download
#[test]
fn a_download_is_begun_only_for_2_gib_of_weights_and_64_mib_of_another_file() {
    // A model is named for a file and the size that the hub declares for it. That file breaks off after its first byte.
    let hub = Web::start(|request| {
        let (model, name) = request.path[1..].split_once("/resolve/main/").unwrap();
        match model.split_once('/').unwrap() {
            (file, size) if file == name => {
                let failure = futures::stream::once(async {
                    tokio::task::yield_now().await;
                    Err("disconnected")
                });
                let body = Body::from_stream(futures::stream::iter([Ok("{")]).chain(failure));
                respond(200, &[("content-length", size)], body)
            }
            _ => model_file(name).map_or_else(|| respond(404, &[], ""), |file| respond(200, &[], file)),
        }
    });
    let world = world_with(Value::Null).setting("HF_ENDPOINT", &hub.url(""));

    for (file, mib) in [("model.safetensors", 2048u64), ("tokenizer.json", 64)] {
        for (size, cause) in
            [(mib << 20, "broke off".into()), ((mib << 20) + 1, format!("is larger than the limit of {mib} MiB"))]
        {
            configure(&world, json!({"model": format!("{file}/{size}")}));
            world.run("tools invoice --wait").ends(0, &["a__pay", &format!("{file} {cause}")]);
        }
    }
}

/// Limit: An embedding model's weights; its other files; its download
#[test]
fn a_file_in_a_models_folder_has_at_most_64_mib() {
    let world = World::new().capped();
    write_model(&world);
    let run_with_size = |bytes: usize| {
        fs::write(world.path("user/model/config.json"), padded(model_file("config.json").unwrap(), bytes)).unwrap();
        world.pipe(r#"["bill"]"#, "run-embeddings @/user/model")
    };

    run_with_size(64 << 20).ends(0, &["[["]);
    run_with_size((64 << 20) + 1).ends(1, &["config.json is larger than the limit of 64 MiB"]);
}

/// Limit: An embedding model's process
#[cfg(target_os = "linux")]
#[test]
fn a_models_process_has_4_gib() {
    // A lower cap would be the process's limit.
    let world = small_world(json!({"model": "~/model"})).capped_at(4097);
    write_model(&world);
    assert_eq!(best(&world, "umbrella --wait"), "a__sky");

    let process = crate::code_limits::children_running(&world.daemon_pid(), "run-embeddings").pop().unwrap();
    let limits = fs::read_to_string(format!("/proc/{process}/limits")).unwrap();
    let data = limits.lines().find_map(|line| line.strip_prefix("Max data size")).unwrap();
    assert_eq!(Vec::from_iter(data.split_whitespace()), ["4294967296", "4294967296", "bytes"]);
}

/// Limit: A reply from `/embeddings`; a vector
#[test]
fn a_reply_has_at_most_16_mib_and_a_vector_8192_values() {
    let endpoint = Web::start(|request| match request.json["model"].as_str().unwrap().split_once('-').unwrap() {
        ("values", count) => answer(request, count.parse().unwrap()),
        (_, _) if inputs_of(request).len() == 1 => answer(request, 4),
        (_, bytes) => {
            let reply = futures::executor::block_on(axum::body::to_bytes(answer(request, 4).into_body(), usize::MAX));
            respond(200, &[], padded(reply.unwrap().into(), bytes.parse().unwrap()))
        }
    });
    let world = small_world(Value::Null);

    for (kind, limit, message) in [("values", 8192, "not 1 to 8192"), ("bytes", 16 << 20, "limit of 16 MiB")] {
        configure(&world, model_at(&endpoint, format!("{kind}-{limit}")));
        assert_eq!(best(&world, "umbrella --wait"), "a__sky");

        configure(&world, model_at(&endpoint, format!("{kind}-{}", limit + 1)));
        world.run("tools invoice --wait").ends(0, &["a__pay", "words alone", message]);
    }
}

/// Limit: Stored vectors
#[test]
fn the_newest_10000_vectors_of_other_tools_are_kept() {
    let endpoint = Web::start(|request| answer(request, 4));
    let world = small_world(model_at(&endpoint, "m"));
    world.ok("tools umbrella --wait");
    let record = |number: u128| [&number.to_le_bytes()[..], &[1; 4]].concat();

    for (count, oldest_kept) in [(10_000, 0), (10_001, 1)] {
        world.ok("stop");
        let body: Vec<_> = (0..count).flat_map(record).collect();
        let mut checksum = flate2::Crc::new();
        checksum.update(&body);
        let header = json!({"version": 1, "dimensions": 4, "crc32": checksum.sum()});
        fs::write(cache_file(&world), [format!("{header}\n").as_bytes(), &body].concat()).unwrap();

        assert_eq!(best(&world, "umbrella --wait"), "a__sky");

        let stored = fs::read(cache_file(&world)).unwrap();
        let records = stored.splitn(2, |byte| *byte == b'\n').nth(1).unwrap();
        let (others, own) = records.split_at(10_000 * record(0).len());
        assert!(others == &body[oldest_kept * record(0).len()..]);
        assert!(!own.is_empty());
    }
}

/// Limit: Stored vectors
#[test]
fn the_vectors_of_the_latest_4_models_are_kept() {
    let endpoint = Web::start(|request| answer(request, 4));
    let world = small_world(Value::Null);
    let files_after = |model: usize| -> BTreeSet<_> {
        configure(&world, model_at(&endpoint, model));
        world.ok("tools umbrella --wait");
        fs::read_dir(world.path("home/mcp/embeddings")).unwrap().map(|entry| entry.unwrap().file_name()).collect()
    };

    let [first, _, _, fourth, fifth] = [1, 2, 3, 4, 5].map(files_after);

    assert_eq!([fourth.len(), fifth.len()], [4, 4]);
    assert_eq!(&fourth - &fifth, first);
}
