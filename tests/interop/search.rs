//! Search by meaning with all-MiniLM-L6-v2, as we run it and as llama.cpp does.

use super::*;
use crate::support::web;

fn cosine(a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

#[test]
#[ignore = "interop"]
fn a_real_model_gives_the_vectors_that_llama_cpp_does_and_both_find_a_paraphrase() {
    let world = world(json!({}));
    let (_llama, port) =
        serve(&world, &format!("llama-server -m {} --embeddings -t 1 --port PORT", installed("minilm.gguf")));
    let url = format!("http://127.0.0.1:{port}");
    eventually(|| web::get(&format!("{url}/health")).0, |status| *status == 200);

    let long = "Lists a repository's open pull requests, newest first. ".repeat(15);
    let texts = json!(["rain", "getHTMLPages: don't re-fetch 2,048 URLs!", "Crème BRÛLÉE\tà 5 € 查询天气", long]);
    let ours = world.pipe(&format!("{texts}\n"), &format!("run-embeddings {}", installed("minilm"))).ok();
    let ours: Vec<Vec<f64>> = serde_json::from_str(&ours).unwrap();
    let theirs = web::send(web::client().post(format!("{url}/v1/embeddings")).json(&json!({"input": texts}))).2;
    let theirs: Value = serde_json::from_str(&theirs).unwrap();
    assert_eq!(ours.len(), 4);
    for (index, ours) in ours.iter().enumerate() {
        let theirs: Vec<f64> = serde_json::from_value(theirs["data"][index]["embedding"].clone()).unwrap();
        assert!(cosine(ours, &theirs) > 0.9999, "{}: {}", texts[index], cosine(ours, &theirs));
    }

    let servers = json!({
        "everything": {"command": "mcp-server-everything"},
        "memory": {"command": "mcp-server-memory"},
    });
    for embeddings in
        [json!({"model": installed("minilm")}), json!({"model": "minilm", "base_url": format!("{url}/v1")})]
    {
        world.configure(json!({"mcpServers": servers, "search": {"embeddings": embeddings}}));
        world.ok("mcp --check");
        for (query, tool) in
            [("arithmetic addition", "everything__get-sum"), ("little picture", "everything__get-tiny-image")]
        {
            assert_eq!(world.tool_names(&format!("{query} --wait"))[0], tool);
        }
    }
}
