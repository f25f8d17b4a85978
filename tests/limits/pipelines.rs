//! Pipelines, with `each` and `jq`.

use super::InputOfSize;
use super::builtins::run_slow;
use crate::pipelines::{fails, value, with_fixture};
use crate::support::*;

/// Limit: A pipeline
/// Limit: `each`
#[test]
fn a_pipeline_runs_at_each_limit_of_its_script_and_not_past_it() {
    let world = World::new().capped();
    let nested = |depth: usize| format!("echo {}1{}", "[".repeat(depth), "]".repeat(depth));
    let cases: [(InputOfSize, usize, &str); 5] = [
        (&|bytes| "echo 1".to_owned() + &" ".repeat(bytes - 6), 1 << 20, "limit of 1 MiB"),
        (&|steps| vec!["echo 1"; steps].join(" |> "), 1000, "limit of 1000 steps"),
        (&nested, 64, "limit of 64"),
        (&|depth| format!("{} |> {}echo", nested(64), "each ".repeat(depth)), 64, "limit of 64"),
        (&|items| format!("echo {} |> each echo 1", json!(vec![0; items])), 10_000, "limit of 10000 items"),
    ];

    for (script, limit, message) in cases {
        value(&world, &script(limit));
        fails(&world, &script(limit + 1), &[message]);
    }
}

/// Limit: A pipeline
#[test]
fn a_value_has_at_most_16_mib() {
    let world = with_fixture(json!({}));
    let script = |bytes: usize| format!("pipe 's.big bytes={} |> echo 1'", bytes - r#""""#.len());

    assert_eq!(run_slow(&world, &script(16 << 20)).ok(), "1");
    run_slow(&world, &script((16 << 20) + 1)).ends(1, &["limit of 16 MiB"]);
}

/// Limit: A pipeline's attachments
#[test]
fn attachments_past_16_mib_are_left_out_with_a_note() {
    let image = |data: &str| format!(r#"{{"type":"image","data":"{data}","mimeType":"image/png"}}"#);
    let server = sloppy::server(move |method, request| {
        let bytes = request.json["params"]["arguments"]["bytes"].as_u64().filter(|_| method == "tools/call")? as usize;
        let large = image(&"A".repeat(bytes - 2 * image("").len()));
        let result = format!(r#"{{"content":[{{"type":"text","text":"a chart"}},{large},{}]}}"#, image(""));
        let reply = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, request.json["id"]);
        Some(web::respond(200, &[("content-type", "application/json")], reply))
    });
    let world = sloppy::world(&server).capped();

    for (bytes, count, note) in [
        (16 << 20, 2, Value::Null),
        ((16 << 20) + 1, 1, json!("left out 1 attachment, such as images: they pass the limit of 16 MiB")),
    ] {
        let printed = run_slow(&world, &format!("pipe 's.raw bytes={bytes}' --json")).ok();
        let result: Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(
            (result["attachments"].as_array().unwrap().len(), &result["meta"]["trace"][0]["note"]),
            (count, &note)
        );
    }
}
