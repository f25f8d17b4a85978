//! `--toolflow`: pipelines that fetch, read and write, for an MCP client.

use crate::endpoint_http::Http;
use crate::support::mcp::{ERAS, Era, McpClient};
use crate::support::web::{Web, json_response};
use crate::support::*;

fn world(more: Value) -> World {
    let config = json!({"network": {"private": "allow"}, "mcpServers": {"s": fixture(json!({}))}});
    let world = World::with_config(merged(config, more));
    world.write("work/package.json", json!({"name": "app"}));
    world
}

fn flow(client: &mut McpClient, script: &str) -> Value {
    client.request("tools/call", json!({"name": "toolflow", "arguments": {"flow": script}}))
}

fn flow_over(http: &Http, script: &str) -> Value {
    let (_, _, body) = http.post("tools/call", json!({"name": "toolflow", "arguments": {"flow": script}}), &[]);
    let mut reply: Value = serde_json::from_str(&body).unwrap();
    if reply["error"].is_object() { reply["error"].take() } else { reply["result"].take() }
}

/// The three examples of toolflow's README, with a local address.
fn check_examples(world: &World, mut run: impl FnMut(&str) -> Value) {
    let data = json!({"items": [{"id": 1}, {"id": 2}]});
    let served = data.clone();
    let web = Web::start(move |_| json_response(200, served.clone()));
    let url = web.url("/data.json");

    for (script, expected) in [
        (format!("get '{url}' |> jq '.items.0' |> write 'tmp/item.json'"), json!({"id": 1})),
        ("read 'package.json' |> json |> jq '.name'".into(), json!("app")),
        (format!("get '{url}' |> tee write 'tmp/raw.json' |> jq '.items'"), data["items"].clone()),
    ] {
        let result = run(&script);
        assert_eq!(result["structuredContent"]["value"], expected, "{result:#}");
    }
    assert_eq!([world.read_json("work/tmp/item.json"), world.read_json("work/tmp/raw.json")], [json!({"id": 1}), data]);
    std::fs::remove_dir_all(world.path("work/tmp")).unwrap();
}

#[test]
fn toolflows_examples_work_after_the_flag_that_the_refusal_names() {
    let world = world(json!({}));
    for era in ERAS {
        for flags in ["", "--expose pipeline"] {
            has(flow(&mut McpClient::start(&world, flags, era), "read 'package.json'"), &["add --toolflow"]);

            let mut client = McpClient::start(&world, &format!("{flags} --toolflow"), era);
            assert_eq!(client.tool_names(), ["toolflow", "toolflow_registry"]);
            check_examples(&world, |script| flow(&mut client, script));
            assert_eq!(flow(&mut client, "s.echo a=1")["structuredContent"]["value"]["a"], 1);
        }
    }
    world.run("mcp serve --toolflow --expose search").ends(2, &["cannot go with --expose search"]);
}

#[test]
fn the_flag_gives_nothing_outside_the_folder_or_against_a_rule() {
    let toolsets = json!({"none": {"tools": []}, "offline": {"disallowedTools": ["get"]}});
    let world = world(json!({"toolsets": toolsets, "permissions": {"tool_overrides": {"write(**/*.lock)": "deny"}}}));
    world.write("outside.txt", "private");
    world.write("work/.env", "KEY=private");
    world.write("home/results/0123456789ab.txt", "private");
    let result = format!("read '{}'", world.path("home/results/0123456789ab.txt").display());

    for (flags, script, refusal) in [
        ("", "read '../outside.txt'", "outside this client's folder"),
        ("", &result, "outside this client's folder"),
        ("", "echo 1 |> write 'a.lock'", "refuses it"),
        ("", "bash {}", "Unknown verb"),
        ("--read-only", "echo 1 |> write 'a'", "only tools that read"),
        ("--toolset offline", "get 'http://127.0.0.1:9'", "disallowedTools has get"),
        ("--toolset none", "read 'package.json' |> s.echo", "Unknown verb: s.echo"),
        ("--project /", &format!("read '{}'", world.path("outside.txt").display()), "add --project DIR"),
    ] {
        let answer = flow(&mut McpClient::start(&world, &format!("--toolflow {flags}"), Era::Initialize), script);
        has(&answer, &[refusal]);
        lacks(&answer, &["private"]);
    }

    let mut client = McpClient::start(&world, "--toolflow --toolset none", Era::Initialize);
    let id = client.begin_call("toolflow", json!({"flow": "read '.env'"}), json!({}));
    client.rpc.answer("elicitation/create", json!({"action": "decline"}));
    has(client.rpc.reply_to(id), &["the user said no"]);

    has(flow(&mut client, "read 'package.json'"), &["success"]);
    world.ok("toolset remove none");
    eventually(|| flow(&mut client, "read 'package.json'").to_string(), |answer| answer.contains("not granted"));
}

#[test]
fn over_http_a_token_names_the_folder() {
    let world = world(json!({"http": {"listen": 0}}));
    let plain = Http::of(&world);
    let piping = Http { url: format!("{}?expose=pipeline", plain.url), token: plain.token.clone() };
    for http in [&plain, &piping] {
        has(flow_over(http, "read 'package.json'"), &["clotho token --toolflow DIR"]);
    }

    let http = plain.with(world.ok("token --toolflow ."));
    check_examples(&world, |script| flow_over(&http, script));
    has(flow_over(&http, "read '../home/config.json'"), &["outside this client's folder"]);
    has(flow_over(&piping, "read 'package.json'"), &["not granted"]);
    has(world.ok("token list"), &["toolflow in "]);

    world.run("token --toolflow missing").ends(2, &["is not a folder"]);
    world.run("token --toolflow /").ends(2, &["would share every file"]);
    world.write("home/access-tokens.json", include_str!("samples/version-2/toolflow-tokens.json"));
    assert_eq!(world.json("token list --json")[0]["toolflow"], "/srv/shared");
}

#[test]
fn connecting_a_client_that_has_no_project_pins_this_folder() {
    let world = World::new();
    let folder = world.path("work").canonicalize().unwrap().display().to_string();
    has(world.ok("mcp connect claude-desktop --toolflow --print"), &["--toolflow", "--project", &folder]);

    let entry = world.ok("mcp connect cursor --toolflow --print");
    has(&entry, &["--toolflow"]);
    lacks(&entry, &["--project"]);
}
