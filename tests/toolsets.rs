//! Read-only sharing, and the commands that edit and preview toolsets.

use crate::endpoint_http::Http;
use crate::support::mcp::{ERAS, Era, McpClient};
use crate::support::model::{Model, call};
use crate::support::rpc::Rpc;
use crate::support::*;

/// The servers `a` and `b` each have `look` and `peek`, which only read, and `change` and `unmarked`.
fn world(more: Value) -> World {
    let server = fixture(json!({"TOOLS": "@/tools.json"}));
    let world = World::with_config(merged(json!({"mcpServers": {"a": server, "b": server}}), more));
    let tool = |name: &str, annotations: Value| json!({"name": name, "inputSchema": {}, "annotations": annotations});
    let tools = [
        tool("look", json!({"readOnlyHint": true})),
        tool("peek", json!({"readOnlyHint": true})),
        tool("change", json!({"readOnlyHint": false})),
        tool("unmarked", json!({})),
    ];
    world.write("tools.json", json!(tools));
    world
}

fn names(tools: &Value) -> Vec<&str> {
    tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

fn listed_over(http: &Http) -> Value {
    serde_json::from_str::<Value>(&http.post("tools/list", json!({}), &[]).2).unwrap()["result"]["tools"].take()
}

#[test]
fn a_read_only_client_lists_and_calls_only_marked_tools_and_keeps_prompts_and_resources() {
    let world = world(json!({}));
    for era in ERAS {
        let mut client = McpClient::start(&world, "--read-only", era);
        assert_eq!(client.tool_names(), ["a__look", "a__peek", "b__look", "b__peek"]);
        has(client.call("a__look", json!({})), &["look of"]);
        for tool in ["a__change", "a.unmarked", "read"] {
            has(client.request("tools/call", json!({"name": tool})), &["there is no tool"]);
        }
        has(client.request("resources/read", json!({"uri": "memo://today"})), &["Buy milk"]);
        has(client.request("prompts/get", json!({"name": "a__greet"})), &["Greet"]);
    }
    assert_eq!(world.journal("tools/call").len(), 2);
}

#[test]
fn read_only_holds_for_search_and_pipelines_and_for_built_ins() {
    let world = world(json!({"toolsets": {"t": {"tools": ["a", "read", "write"], "read_only": true}}}));
    world.write("work/notes.txt", "kept");

    let mut searching = McpClient::start(&world, "--toolset t --expose search", Era::Stateless);
    lacks(searching.call("search_tools", json!({"query": "change"})), &["a__change"]);
    has(searching.call("call_tool", json!({"name": "a__change"})), &["There is no tool"]);
    has(searching.call("call_tool", json!({"name": "a__look"})), &["look of"]);

    let mut piping = McpClient::start(&world, "--toolset t --expose pipeline", Era::Initialize);
    let mut flow = |script: &str| piping.call("toolflow", json!({"flow": script}));
    has(flow("a.look |> a.change"), &["Unknown verb"]);
    has(flow("echo 'lost' |> write 'notes.txt'"), &["not granted"]);
    has(flow("read 'notes.txt'"), &["kept"]);
    assert_eq!(world.journal("tools/call").len(), 1);
}

#[test]
fn read_only_narrows_a_toolset_and_a_token_cannot_shed_it() {
    let toolsets = json!({"some": {"tools": ["a__look", "a__change"]}, "all": {}});
    let world = world(json!({"toolsets": toolsets, "http": {"listen": 0}}));
    assert_eq!(McpClient::start(&world, "--toolset some --read-only", Era::Initialize).tool_names(), ["a__look"]);

    let url = format!("{}?toolset=all", Http::of(&world).url);
    let narrow = Http { token: world.ok("token --toolset some --read-only"), url: url.clone() };
    assert_eq!(names(&listed_over(&narrow)), ["a__look"]);
    let wide = Http { token: world.ok("token --read-only"), url };
    assert_eq!(names(&listed_over(&wide)), ["a__look", "a__peek", "b__look", "b__peek"]);
    has(wide.post("tools/call", json!({"name": "a__change"}), &[]).2, &["there is no tool"]);
    has(world.ok("token list"), &["some, read-only", "every tool, read-only"]);
}

#[test]
fn a_stored_read_only_token_stays_read_only_and_an_older_release_refuses_its_file() {
    let world = world(json!({"http": {"listen": 0}}));
    let http = Http { token: "clotho_0123abcd_sample".into(), ..Http::of(&world) };
    world.ok("token --read-only");
    assert_eq!(world.read_json("home/access-tokens.json")["version"], 2);

    world.write("home/access-tokens.json", include_str!("samples/version-2/read-only-tokens.json"));
    assert_eq!(names(&listed_over(&http)), ["a__look", "a__peek", "b__look", "b__peek"]);
    assert_eq!(world.json("token list --json")[0]["read_only"], true);
}

#[test]
fn a_misspelt_read_only_serves_nothing() {
    let world = world(json!({"toolsets": {"t": {"readonly": true}}}));
    world.run("toolset").ends(2, &["unknown field `readonly`"]);
    has(Rpc::start(world.command("mcp serve --toolset t")).request("tools/list", json!({})), &["no toolset `t`"]);
}

#[test]
fn connecting_read_only_keeps_the_clients_own_entry_for_a_server_that_writes() {
    let world = world(json!({}));
    let own = fixture(json!({"TOOLS": "@/tools.json"}));
    world.write("user/.cursor/mcp.json", json!({"mcpServers": {"a": own}}));
    world.run("mcp connect cursor --read-only --replace --yes").ends(0, &["a__change is not marked read-only"]);

    let entries = world.read_json("user/.cursor/mcp.json")["mcpServers"].take();
    assert_eq!(entries["clotho"]["args"], json!(["mcp", "serve", "--read-only", "--detach-after", "50"]));
    assert_eq!(entries["a"]["command"], "srv");
}

#[test]
fn show_lists_what_a_client_gets_and_says_why_it_does_not_get_the_rest() {
    let toolset =
        json!({"tools": ["a", "b__l*", "b__lok", "bash", "down"], "disallowedTools": ["a__peek"], "read_only": true});
    let world = world(json!({}));
    let mut config = world.read_json("home/config.json");
    config["mcpServers"]["down"] = json!({"command": "absent"});
    let more = json!({"toolsets": {"t": toolset}, "permissions": {"tool_overrides": {"b__look": "deny"}}});
    world.configure(merged(config, more));

    let shown = world.json("toolset show t --json");
    assert_eq!(names(&shown["tools"]), ["a__look"]);
    assert_eq!(McpClient::start(&world, "--toolset t", Era::Initialize).tool_names(), ["a__look"]);
    assert_eq!(names(&shown["left_out"]), ["bash", "a__change", "a__peek", "a__unmarked", "b__look"]);
    assert_eq!(shown["prompts_and_resources"], json!(["a"]));

    let reasons = ["a built-in", "not marked read-only", "disallowedTools has a__peek", "denied by the permissions"];
    world.run("toolset show t").ends(0, &reasons);
    world.run("toolset show t").ends(0, &["`b__lok` matches no tool (did you mean b__look", "down is unavailable"]);
    world.run("toolset show tt").ends(2, &["no toolset `tt`"]);
}

#[test]
fn a_toolset_is_added_once_listed_and_removed() {
    let world = world(json!({}));
    world.write("home/config.json", format!("// mine\n{}", world.read("home/config.json")));
    world.run("toolset").ends(0, &["No toolsets yet"]);

    world.run("toolset add review a 'b__l*' --read-only").ends(0, &["Added", "a__peek", "b__look"]);
    world.run("toolset add review b").ends(2, &["already a toolset"]);
    world.run("toolset add empty").ends(2, &["SELECTOR"]);
    let row =
        json!({"name": "review", "tools": ["a", "b__l*"], "disallowed_tools": [], "read_only": true, "tokens": []});
    assert_eq!(world.json("toolset list --json"), json!([row]));
    has(world.ok("toolset"), &["a, b__l*; read-only"]);

    world.run("toolset remove reveiw").ends(2, &["did you mean review?"]);
    world.ok("toolset remove review");
    assert_eq!(world.json("toolset --json"), json!([]));
    has(world.read("home/config.json"), &["// mine"]);
}

#[test]
fn a_pattern_for_arguments_is_refused_in_a_new_toolset_unless_it_is_a_servers_name() {
    let world = World::with_servers(json!({"a(work)": fixture(json!({}))}));
    world.run("toolset add t 'read(src/**)'").ends(2, &["name `read` here", "permissions.tool_overrides"]);
    assert_eq!(world.json("toolset --json"), json!([]));
    world.run("toolset add t 'a(work)' 'a(work)__e*'").ends(0, &["echo"]);
}

#[test]
fn a_stored_pattern_for_arguments_grants_nothing_and_disallows_its_whole_tool() {
    let disallowed = ["Read(secrets/**)", "a__change(owner=acme)", "a__peek(oops", "a(work)"];
    let toolset = json!({"tools": ["a", "a(work)", "read", "write(out/**)"], "disallowedTools": disallowed});
    let world = world(json!({"toolsets": {"t": toolset}}));
    let mut config = world.read_json("home/config.json");
    config["mcpServers"]["a(work)"] = fixture(json!({}));
    world.configure(config);

    assert_eq!(McpClient::start(&world, "--toolset t", Era::Initialize).tool_names(), ["a__look", "a__unmarked"]);
    for command in ["mcp --wait", "toolset show t"] {
        world.run(command).ends(0, &["`Read(secrets/**)`", "`write(out/**)`", "it leaves out the whole tool"]);
    }
}

#[test]
fn a_pattern_in_a_workflow_agents_disallowed_tools_leaves_out_its_whole_tool() {
    let world = World::new();
    world.write("work/kept", "");
    let agents = "agents: {a: {description: A., disallowedTools: ['bash(rm *)']}}";
    world.write("work/w.yaml", format!("name: w\n{agents}\nsteps: [{{id: s, agent: a, instructions: Go.}}]"));
    let _model = Model::start(&world, "openai", [call("bash", json!({"command": "rm kept"}))]);
    world.run("flow --yolo w.yaml").ends(0, &["it leaves out the whole tool"]);
    assert!(world.path("work/kept").exists());
}

#[test]
fn removing_a_toolset_leaves_its_tokens_and_clients_with_nothing_and_says_so() {
    let world = world(json!({"toolsets": {"t": {"tools": ["a"]}}, "http": {"listen": 0}}));
    let http = Http { token: world.ok("token --toolset t"), ..Http::of(&world) };
    let id = world.json("toolset --json")[0]["tokens"][0].as_str().unwrap().to_owned();
    let mut client = McpClient::start(&world, "--toolset t", Era::Initialize);
    assert_eq!(names(&listed_over(&http)).len(), 4);

    world.run("toolset remove t").ends(0, &[&format!("the token {id} opens nothing")]);
    assert_eq!(client.tool_names(), [""; 0]);
    assert_eq!(listed_over(&http), json!([]));
    let (status, _, body) = http.post("initialize", mcp::initialize_params(), &[]);
    assert_eq!(status, 403);
    has(body, &["no toolset `t`"]);

    world.run("toolset add t b").ends(0, &["work again", &id]);
}

#[test]
fn removing_a_toolset_names_the_oauth_scope_that_grants_it() {
    let oauth =
        json!({"issuer": "http://127.0.0.1:1", "resource": "http://127.0.0.1:1/mcp", "toolsets": {"look": "t"}});
    let world = World::with_config(json!({"toolsets": {"t": {}}, "http": {"oauth": oauth}}));
    world.run("toolset remove t").ends(0, &["the scope `look` grants nothing"]);
}

#[test]
fn a_prompt_may_begin_with_the_name_of_a_newer_command() {
    for prompt in ["toolset remove x", "skills", "usage of grep"] {
        let world = World::new();
        let model = Model::start(&world, "openai", []);
        for (index, line) in [format!("-p {prompt}"), format!("{prompt} -p")].iter().enumerate() {
            assert_eq!(world.ok(line), "Done.");
            has(model.last_message(index), &[prompt]);
        }
    }
}
