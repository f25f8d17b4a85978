//! Code mode over the official servers: its signatures under the real `tsc`, and what it saves a model.

use super::*;
use crate::support::mcp::{Era, McpClient};

const LOCK_FILE: &str = "lock.json";
const PACKAGE_SCOPE: &str = "@modelcontextprotocol/";
const QUERIES: [&str; 3] = ["read a text file", "create entities in the knowledge graph", "search nodes"];

const PIPELINE: &str = r#"fs.read_text_file {"path": "lock.json"} |> jq '.content | fromjson | .packages | to_entries
| {entities: map(select(.key | contains("@modelcontextprotocol/")) | {name: .key, entityType: "package", observations: [.value.version]})}'
|> memory.create_entities |> memory.search_nodes {"query": "server-memory"} |> jq '.entities[0].observations[0]'"#;

const CODE: &str = r#"const {content} = await tools.fs.read_text_file({path: "lock.json"});
const entities = Object.entries(JSON.parse(content).packages)
  .filter(([name]) => name.includes("@modelcontextprotocol/"))
  .map(([name, {version}]) => ({name, entityType: "package", observations: [version]}));
await tools.memory.create_entities({entities});
return (await tools.memory.search_nodes({query: "server-memory"})).entities[0].observations[0];"#;

fn official_servers() -> Value {
    json!({
        "everything": {"command": "mcp-server-everything"},
        "fs": {"command": "mcp-server-filesystem", "args": ["@/work"]},
        "git": {"command": "mcp-server-git"},
        "memory": {"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": "@/memory.jsonl"}},
        "time": {"command": "mcp-server-time"},
    })
}

fn await_servers(world: &World) {
    for name in official_servers().as_object().unwrap().keys() {
        eventually_within(120, || world.server(name), |server| server["state"] == "ready");
    }
}

/// A client that counts the bytes which its model would read and write.
struct Meter {
    client: McpClient,
    listing: usize,
    searches: usize,
    results: usize,
    written: usize,
    calls: usize,
}

impl Meter {
    fn start(world: &World, expose: &str) -> Self {
        world.write("memory.jsonl", "");
        let mut client = McpClient::start(world, &format!("--expose {expose}"), Era::Initialize);
        // These are the parts of a definition that clients give to a model.
        let size = |tool: &Value| json!([tool["name"], tool["description"], tool["inputSchema"]]).to_string().len();
        let listing = client.request("tools/list", json!({}))["tools"].as_array().unwrap().iter().map(size).sum();
        Self { client, listing, searches: 0, results: 0, written: 0, calls: 0 }
    }

    /// Makes one search for each step of the job, and checks that it finds the step's tool.
    fn search_with(&mut self, tool: &str) {
        for (query, wanted) in QUERIES.into_iter().zip(["read_text_file", "create_entities", "search_nodes"]) {
            has(self.call(tool, json!({"query": query})), &[wanted]);
        }
        self.searches = std::mem::take(&mut self.results);
    }

    fn call(&mut self, tool: &str, arguments: Value) -> String {
        self.calls += 1;
        self.written += tool.len() + arguments.to_string().len();
        let answer = self.client.call(tool, arguments);
        self.results += answer.len();
        answer
    }

    /// Prints its row of the table, and returns the total.
    fn report(&self, way: &str) -> usize {
        let Self { calls, listing, searches, results, written, .. } = self;
        let total = listing + searches + results + written;
        println!("| {way} | {calls} | {listing} | {searches} | {results} | {written} | {total} |");
        total
    }
}

/// The job as three calls, with the model's part between them: it copies what it needs from the first into the second.
fn call_by_call(mut call: impl FnMut(&str, Value) -> String) -> String {
    let lock: Value = serde_json::from_str(&call("fs__read_text_file", json!({"path": LOCK_FILE}))).unwrap();
    let packages = lock["packages"].as_object().unwrap().iter().filter(|(name, _)| name.contains(PACKAGE_SCOPE));
    let entities: Vec<_> = packages
        .map(|(name, package)| json!({"name": name, "entityType": "package", "observations": [package["version"]]}))
        .collect();
    call("memory__create_entities", json!({"entities": entities}));
    call("memory__search_nodes", json!({"query": "server-memory"}))
}

/// It prints the table in docs/performance.md.
#[test]
#[ignore = "interop"]
fn one_job_in_four_ways_costs_a_model_these_bytes() {
    let world = world(json!({"mcpServers": official_servers()}));
    await_servers(&world);
    world.write(&format!("work/{LOCK_FILE}"), std::fs::read_to_string(installed("package-lock.json")).unwrap());
    let mut graphs = Vec::new();
    let mut check = |answer: String| {
        has(answer, &["2026.8.31"]);
        graphs.push(world.read("memory.jsonl"));
    };

    let mut all = Meter::start(&world, "all");
    check(call_by_call(|tool, arguments| all.call(tool, arguments)));

    let mut search = Meter::start(&world, "search");
    search.search_with("search_tools");
    check(call_by_call(|tool, arguments| search.call("call_tool", json!({"name": tool, "arguments": arguments}))));

    let mut pipeline = Meter::start(&world, "pipeline");
    pipeline.search_with("toolflow_registry");
    check(pipeline.call("toolflow", json!({"flow": PIPELINE})));

    let mut code = Meter::start(&world, "code");
    code.search_with("search_tools");
    check(code.call("run_code", json!({"code": CODE})));

    assert!(graphs.iter().all(|graph| *graph == graphs[0] && graph.lines().count() > 5), "{graphs:#?}");
    println!("\n{} tools, and a file of {} bytes", all.client.tool_names().len(), world.read("work/lock.json").len());
    let totals = [all.report("All"), search.report("Search"), pipeline.report("Pipeline"), code.report("Code")];
    assert!(totals[3] * 5 < totals[0].min(totals[1]));
}

#[test]
#[ignore = "interop"]
fn tsc_accepts_every_signature_and_checks_calls_with_them() {
    let servers = merged(official_servers(), json!({"odd": fixture(json!({"TOOLS": "@/tools.json"}))}));
    let world = world(json!({"mcpServers": servers}));
    let hostile = "*/ }); throw 1; /* \u{2028} \"\\";
    let properties = json!({
        hostile: {"enum": [hostile, -1.5, null], "description": hostile, "default": hostile},
        "class": {"type": ["array", "null"], "items": {"anyOf": [{"$ref": "#"}, {"const": 1}]}},
        "pair": {"prefixItems": [{"type": "string"}, {"allOf": [{"properties": {"a": {}}}, {"properties": {"b": false}}]}]},
    });
    let schema = json!({"type": "object", "properties": properties, "additionalProperties": {"type": "string"}});
    world.write("tools.json", json!([{"name": "odd", "inputSchema": schema, "outputSchema": schema}]));
    await_servers(&world);

    let mut client = McpClient::start(&world, "--expose code", Era::Initialize);
    let mut program = String::new();
    for name in McpClient::start(&world, "", Era::Initialize).tool_names() {
        let found = client.call("search_tools", json!({"query": name, "limit": 1}));
        let found: Value = serde_json::from_str(&found).unwrap();
        let (call, rest) = found["tools"][0]["signature"].as_str().unwrap().split_once('(').unwrap();
        program += &format!("declare function {}({rest};\n", call.replace('.', "_"));
    }
    assert!(program.lines().count() > 40 && program.contains("tools_odd_odd"), "{program}");

    program += r#"
        async function use(): Promise<string> {
            await tools_everything_get_sum({a: 1, b: 2});
            // @ts-expect-error: `b` is required.
            await tools_everything_get_sum({a: 1});
            // @ts-expect-error: it is not among the choices.
            await tools_fs_list_directory_with_sizes({path: ".", sortBy: "colour"});
            const graph = await tools_memory_search_nodes({query: "x"});
            // @ts-expect-error: the output has no such member.
            graph.nodes;
            return graph.entities[0].observations[0];
        }"#;
    world.write("work/signatures.ts", program);
    run(&world, &format!("{} --noEmit --strict signatures.ts", installed("typescript/node_modules/.bin/tsc"))).ok();
}
