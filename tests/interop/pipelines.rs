//! Pipelines over the official servers, and plugins under Node and Bun.

use rustix::process::Signal;

use super::*;
use crate::pipelines::{pipe, value};
use crate::support::mcp::{Era, McpClient};

const PROBE: &str = r#"
import { z } from "ZOD";
export function definePlugin({ name, config, secrets }) {
  console.log("loading");
  const look = (input, args, context) => ({ input, args, config, secrets, cwd: context.cwd, isBun: "Bun" in globalThis, env: JSON.stringify(process.env) });
  const fail = () => { throw new Error("no luck"); };
  const add = { name: "add", description: "Adds.", inputSchema: { a: z.number(), b: z.number().default(2) }, run: ({ a, b }) => ({ sum: a + b }) };
  return { name, verbs: [{ name: "look", description: "Looks.", run: look }, { name: "fail", run: fail }], tools: [add] };
}"#;

#[test]
#[ignore = "interop"]
fn plugins_run_under_node_and_bun_as_supervised_servers() {
    for is_bun in [false, true] {
        let world = world(
            json!({"plugins": [{"name": "probe", "module": "probe.mjs", "config": {"type": "Kept", "n": null}}]}),
        );

        if is_bun {
            world.script("bun", &format!("exec {} \"$@\"", installed("bun/bin/bun")));
        }
        world.write("home/probe.mjs", PROBE.replace("ZOD", &installed("node_modules/zod/index.js")));
        world.write(
            "home/toolflow.secrets.json",
            json!({"probe": {"token": "planted-own"}, "other": {"token": "planted-other"}}),
        );
        let mut seen = value(&world, "echo 1 |> look 'a' $");
        lacks(seen["env"].take(), &["planted"]);

        let expected = json!({
            "input": 1, "args": ["a", 1], "config": {"type": "Kept", "n": null}, "secrets": {"token": "planted-own"},
            "cwd": world.path("work"), "isBun": is_bun, "env": null,
        });
        assert_eq!(seen, expected);
        assert_eq!(value(&world, r#"probe.add {"a": 1}"#), json!({"sum": 3}));
        assert_eq!(world.json("tools probe.add --json")[0]["inputSchema"]["required"], json!(["a"]));
        has(&pipe(&world, "fail")["error"], &["no luck"]);

        world.run("logs probe").ends(0, &["loading"]);
        let pid = world.server("probe")["pid"].clone();
        signal(&pid, Signal::KILL);
        eventually(|| world.server("probe"), |server| server["state"] == "ready" && server["pid"] != pid);

        let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/plugin");
        run(&world, &format!("cp -r {example}/. .")).ok();
        has(&pipe(&world, "shout")["error"], &["clotho trust"]);

        world.run("trust").ends(0, &["text.ts"]);
        let result = pipe(&world, "echo 'two words' |> shout |> words");
        assert_eq!(result["value"], json!(["TWO", "WORDS!"]));
        assert_eq!(result["meta"]["pluginCount"], json!(3));

        world.run("registry").ends(0, &["separator?", "probe.add"]);

        world.write(
            "elsewhere/c.json",
            json!({"plugins": [{"name": "p", "module": "../home/probe.mjs"}, {"name": "b", "module": "b.js"}]}),
        );
        world.write("elsewhere/b.js", "export default () => ({name: 'b', bridges: [{}]})");
        world.write("work/s.json", json!({"p": {"token": "named"}}));
        let world = world.setting("TOOLFLOW_CONFIG", "../elsewhere/c.json").setting("TOOLFLOW_SECRETS", "s.json");
        assert_eq!(value(&world, "p.look |> jq .secrets.token"), "named");

        world.run("doctor").ends(1, &["clotho mcp add NAME"]);
        assert_eq!(world.server("text"), Value::Null);
    }
}

/// Prints the figures in `docs/pipelines.md`.
#[test]
#[ignore = "interop"]
fn three_calls_to_real_servers_cost_a_model_far_fewer_bytes_as_a_pipeline() {
    let world = world(json!({"mcpServers": {
        "fs": {"command": "mcp-server-filesystem", "args": ["@/work"]},
        "memory": {"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": "@/memory.jsonl"}},
    }}));

    run(&world, &format!("cp {} lock.json", installed("package-lock.json"))).ok();
    let script = r#"fs.read_text_file {"path": "lock.json"} |> jq '.content | fromjson | .packages | to_entries
        | {entities: map(select(.key | contains("@modelcontextprotocol/")) | {name: .key, entityType: "package", observations: [.value.version]})}'
        |> memory.create_entities |> memory.search_nodes {"query": "server-memory"} |> jq '.entities[0].observations[0]'"#;
    let arguments = json!({"flow": script});
    let answer = McpClient::start(&world, "--expose pipeline", Era::Initialize).call("toolflow", arguments.clone());
    has(&answer, &[r#""value":"2026.8.31""#]);

    let with = arguments.to_string().len() + answer.len();

    let entities = value(&world, "memory.read_graph |> jq '{entities}'");
    world.write("memory.jsonl", "");
    let mut client = McpClient::start(&world, "", Era::Initialize);
    let calls = [
        ("fs__read_text_file", json!({"path": "lock.json"})),
        ("memory__create_entities", entities),
        ("memory__search_nodes", json!({"query": "server-memory"})),
    ];
    let without: usize = calls
        .into_iter()
        .map(|(tool, arguments)| arguments.to_string().len() + client.call(tool, arguments).len())
        .sum();
    println!("a model writes and reads {without} bytes without a pipeline, and {with} with one");
    assert!(with * 10 < without);
}
