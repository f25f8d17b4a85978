//! Code mode. `code_limits.rs` has the scripts that run away.

use crate::code::{run, run_code, value, with_fixture};
use crate::search::search_tools;
use crate::support::mcp::{Era, McpClient};
use crate::support::*;

/// Limit: A [script](code-mode.md#permissions-and-limits)
#[test]
fn a_script_runs_up_to_each_limit_and_not_past_it() {
    let world = with_fixture(json!({})).capped();
    let of_size = |bytes: usize| format!("return 1 //{}", "x".repeat(bytes - "return 1 //".len()));
    let holding = |mib: usize| format!("return Math.sign(new ArrayBuffer({mib} << 20).byteLength)");
    let calling = |count: usize| format!("for (let n = 0; n < {count}; n++) await tools.s.get(); return 1");
    let recursing = |depth: usize| format!("const down = n => n ? down(n - 1) : 1; return down({depth})");

    for (within, past, message) in [
        (of_size(256 << 10), of_size((256 << 10) + 1), "limit of 256 KiB"),
        // The interpreter's own objects count too.
        (holding(254), holding(256), "limit of 256 MiB"),
        (calling(1000), calling(1001), "limit of 1000 calls"),
        // A frame's size depends on the build.
        (recursing(500), recursing(500_000), "recursed too deeply"),
    ] {
        assert_eq!(value(&world, &within), 1);
        has(&run(&world, &past)["error"], &[message]);
    }
}

/// Limit: What a script returns
#[test]
fn a_script_returns_at_most_1_mib_to_a_client() {
    let world = with_fixture(json!({})).capped();
    let mut client = McpClient::start(&world, "--expose code", Era::Initialize);
    // The quotes count.
    let returning = |bytes: usize| format!("return 'x'.repeat({bytes} - 2)");

    assert_eq!(client.call("run_code", json!({"code": returning(1 << 20)})).len(), (1 << 20) - 2);
    has(run_code(&mut client, &returning((1 << 20) + 1)), &["limit of 1 MiB"]);
}

/// Limit: A script's attachments
#[test]
fn a_script_has_at_most_100_attachments() {
    let world = World::new().capped();
    let image = "({type: 'image', mimeType: 'image/png', data: String(1000 + n)})";
    let attaching = |count: usize| run(&world, &format!("return Array.from({{length: {count}}}, (_, n) => {image})"));

    let [at_limit, past] = [100, 101].map(attaching);

    assert_eq!([&at_limit, &past].map(|result| result["attachments"].as_array().unwrap().len()), [100, 100]);
    lacks(at_limit, &["left out"]);
    has(&past["warnings"], &["left out 1 attachment past the limit of 100"]);
}

/// Limit: A script's calls at once; its logs
#[test]
fn logs_are_cut_past_64_kib() {
    let world = World::new().capped();
    // It fills the logs, with the break after its line.
    let fill = "console.log('x'.repeat((64 << 10) - 1))";

    let [at_limit, past] = ["", "console.log('')"].map(|more| run(&world, &format!("{fill}; {more}; return 1")));

    assert_eq!(at_limit["logs"], json!(["x".repeat((64 << 10) - 1)]));
    lacks(&at_limit["warnings"], &["cut"]);
    assert_eq!(past["logs"], at_limit["logs"]);
    has(&past["warnings"], &["cut at their limit of 64 KiB"]);
}

/// Limit: A TypeScript signature
#[test]
fn a_type_loses_detail_past_8_kib_12_levels_or_200_choices() {
    let object = |name: &str, schema: Value| json!({"type": "object", "properties": {name: schema}});
    let of_size = |bytes: usize| object(&"k".repeat(bytes - "{?: string}".len()), json!({"type": "string"}));
    let nested = |depth: usize| (0..depth).fold(json!({"type": "boolean"}), |inner, _| object("a", inner));
    let choices = |count: usize| object("a", json!({"enum": Value::from_iter((0..count).map(|n| format!("c{n}")))}));
    let cases = [
        (of_size(8 << 10), "k?: string}"),
        (of_size((8 << 10) + 1), "Promise<any>"),
        (nested(12), "{a?: boolean}"),
        (nested(13), "{a?: Record<string, any>}"),
        (choices(200), r#""c198" | "c199"}"#),
        (choices(201), "{a?: string}"),
    ];
    let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools"}))})).capped();
    let tool = |(number, (schema, _)): (usize, &(Value, &str))| json!({"name": format!("t{number}"), "inputSchema": schema, "outputSchema": schema});
    world.write("tools", Value::from_iter(cases.iter().enumerate().map(tool)));
    world.ok("mcp --wait");
    let mut client = McpClient::start(&world, "--expose code", Era::Initialize);

    for (number, (_, expected)) in cases.iter().enumerate() {
        let found = search_tools(&mut client, json!({"query": format!("s__t{number}"), "limit": 1}));
        let signature = found["tools"][0]["signature"].as_str().unwrap();
        let (arguments, result) = signature.split_once("): ").unwrap();
        has(result, &[expected]);
        has(arguments, &[&expected.replace("Promise<any>", "args?: Record<string, any>")]);
    }
}
