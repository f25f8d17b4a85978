//! `mcp import`: what becomes of each key of an entry.

use crate::support::remote::{Remote, Script};
use crate::support::*;

const URL: &str = "http://127.0.0.1:9/mcp";

fn imported(world: &World, name: &str) -> Value {
    world.read_json("home/config.json")["mcp"]["servers"][name].clone()
}

#[test]
fn vs_codes_http_type_falls_back_to_sse() {
    let remote = Remote::start(Script::default());
    let world = World::new();
    world.write("work/a.json", json!({"servers": {"notes": {"type": "http", "url": remote.web.url("/sse")}}}));

    world.ok("mcp import a.json");
    assert_eq!(world.await_state("notes", "ready")["transport"], "sse");
}

#[test]
fn an_editors_input_becomes_a_variable_and_the_import_says_how_to_set_it() {
    let world = World::new();
    let inputs = json!([{"id": "shelf-pass", "description": "The password"}, {"id": "shelf", "default": "top"}]);
    let args = json!(["${input:shelf}", "a${pathSeparator}b"]);
    let notes = json!({"command": "srv", "args": args, "env": {"K": "${input:shelf-pass}"}});
    let other = json!({"command": "${command:python.interpreterPath}"});
    world.write("work/a.json", json!({"inputs": inputs, "servers": {"notes": notes, "other": other}}));

    world.run("mcp import a.json").ends(
        0,
        &[
            "the input shelf-pass (The password); run `clotho secret set MCP_NOTES_SHELF_PASS`",
            "cannot fill in ${command:python.interpreterPath}",
        ],
    );
    world.pipe("sesame", "secret set MCP_NOTES_SHELF_PASS").ok();
    let info = world.json("call notes.info");
    assert_eq!([&info["env"]["K"], &info["args"]], [&json!("sesame"), &json!(["top", "a/b"])]);
}

#[test]
fn an_env_file_is_carried_over_and_exported() {
    let world = World::new();
    let notes = json!({"command": "srv", "envFile": "${workspaceFolder}/notes.env"});
    world.write("work/a.json", json!({"servers": {"notes": notes}}));
    world.write("work/notes.env", "NOTES_MODE=quiet\n");

    lacks(world.ok("mcp import a.json"), &["ignored"]);
    assert_eq!(world.json("call notes.info")["env"]["NOTES_MODE"], "quiet");
    assert_eq!(world.json("mcp export")["mcpServers"]["notes"]["envFile"], notes["envFile"]);
}

#[test]
fn codexs_variables_reach_the_server_only_if_they_are_set_and_our_entry_lists_them() {
    let world = World::new().setting("OPENAI_API_KEY", "planted");
    let list = "env_vars = ['OPENAI_API_KEY', {name = 'PROFILE'}]";
    world.write("user/.codex/config.toml", format!("[mcp_servers.notes]\ncommand = 'srv'\n{list}\n"));

    world.ok("mcp import");
    let env = world.json("call notes.info")["env"].clone();
    assert_eq!([env.get("OPENAI_API_KEY"), env.get("PROFILE")], [Some(&json!("planted")), None]);

    let with_profile = world.run_with("call notes.info", |command| command.env("PROFILE", "work")).ok();
    has(with_profile, &[r#""PROFILE":"work""#]);
    has(world.ok("mcp connect codex --print"), &[r#"env_vars = ["OPENAI_API_KEY", "PROFILE"]"#]);
    assert_eq!(world.json("mcp export")["mcpServers"]["notes"]["env"]["PROFILE"], "${PROFILE:-}");

    world.write("work/exported.json", world.ok("mcp export"));
    world.run("mcp import exported.json").ends(0, &["nothing new to import"]);
}

#[test]
fn each_clients_login_settings_become_auth_and_the_secret_is_stored() {
    let secret = "${MCP_S_CLIENT_SECRET}";
    for (file, section, theirs, ours) in [
        (
            ".claude.json",
            "mcpServers",
            json!({"oauth": {"clientId": "app", "callbackPort": 8080}}),
            json!({"client_id": "app", "redirect_uri": "http://localhost:8080/callback"}),
        ),
        (
            ".gemini/settings.json",
            "mcpServers",
            json!({"oauth": {"enabled": true, "clientId": "app", "clientSecret": "planted", "scopes": ["a"], "redirectUri": "http://localhost:1/x"}}),
            json!({"client_id": "app", "client_secret": secret, "scopes": ["a"], "redirect_uri": "http://localhost:1/x"}),
        ),
        (
            ".cursor/mcp.json",
            "mcpServers",
            json!({"auth": {"CLIENT_ID": "app", "CLIENT_SECRET": "planted"}}),
            json!({"client_id": "app", "client_secret": secret}),
        ),
        (
            ".config/opencode/opencode.json",
            "mcp",
            json!({"type": "remote", "oauth": {"clientId": "{env:ID}", "scope": "a b"}}),
            json!({"client_id": "${ID}", "scopes": ["a", "b"]}),
        ),
        (
            ".mcporter/mcporter.json",
            "mcpServers",
            json!({"auth": "oauth", "oauthRedirectUrl": "http://localhost:1/x", "oauthClientId": "app", "oauthClientSecret": "planted", "oauth_scope": "a b"}),
            json!({"redirect_uri": "http://localhost:1/x", "client_id": "app", "client_secret": secret, "scopes": ["a", "b"]}),
        ),
    ] {
        let world = World::new();
        world.write(&format!("user/{file}"), json!({section: {"s": merged(json!({"url": URL}), theirs)}}));

        lacks(world.ok("mcp import"), &["planted", "ignored", "not carried over"]);
        assert_eq!(world.read("home/secrets.json").contains("planted"), ours.get("client_secret").is_some());
        assert_eq!(imported(&world, "s"), json!({"url": URL, "auth": merged(json!({"type": "oauth"}), ours)}));
    }
}

#[test]
fn codexs_scopes_and_resource_become_auth() {
    let world = World::new();
    let keys = "scopes = ['a']\noauth_resource = 'https://r'\noauth = {callback_url = 'http://127.0.0.1/callback/x'}";
    world.write("user/.codex/config.toml", format!("[mcp_servers.s]\nurl = '{URL}'\n{keys}\n"));

    world.run("mcp import").ends(0, &["not carried over: `oauth.callback_url`"]);
    assert_eq!(imported(&world, "s")["auth"], json!({"type": "oauth", "scopes": ["a"], "resource": "https://r"}));
}

#[test]
fn each_clients_references_become_ours() {
    let world = World::new();
    let headers = json!({"Authorization": "Bearer {env:T}", "X-Key": "{file:~/keys/my key}"});
    world.write(
        "user/.config/opencode/opencode.json",
        json!({"mcp": {"o": {"type": "remote", "url": URL, "headers": headers}}}),
    );
    world.write(
        "user/.mcporter/mcporter.json",
        json!({"mcpServers": {"m": {"baseUrl": URL, "headers": {"X-Key": "$env:K"}}}}),
    );
    let remote =
        json!({"type": "streamable_http", "uri": URL, "headers": {"X-Team": "${TEAM}"}, "envs": {"TEAM": "core"}});
    let local = json!({"type": "stdio", "cmd": "srv", "env_keys": ["KEPT"]});
    world.write("user/.config/goose/config.yaml", json!({"extensions": {"r": remote, "l": local}}));

    world.run("mcp import").ends(0, &["secret set MCP_O_MY_KEY < ~/'keys/my key'", "secret set KEPT"]);
    assert_eq!(imported(&world, "o")["headers"], json!({"Authorization": "Bearer ${T}", "X-Key": "${MCP_O_MY_KEY}"}));
    assert_eq!(imported(&world, "m"), json!({"url": URL, "headers": {"X-Key": "${K}"}}));
    assert_eq!(imported(&world, "r"), json!({"url": URL, "headers": {"X-Team": "core"}}));
    assert_eq!(imported(&world, "l")["env"], json!({"KEPT": "${KEPT}"}));
}

#[test]
fn every_key_that_is_not_carried_over_is_named() {
    let world = World::new();
    let servers = json!({
        "local": {"command": "srv", "autoApprove": ["echo"], "sandbox": {"a": 1}, "oauth": {"clientId": "app"}},
        "helped": {"url": URL, "headersHelper": "print-headers", "oauth": {"tokenUrl": "https://h"}},
        "wrapped": {"command": "op", "args": ["run", "--", "npx", "mcp-remote", URL]},
        "bridged": {"command": "npx", "args": ["mcp-remote", URL], "env": {"NODE_EXTRA_CA_CERTS": "/ca"}},
    });
    world.write(
        "work/a.json",
        json!({"mcpServers": servers, "defaults": {"retries": 1}, "mcp": {"serverCommand": "x"}}),
    );

    world.run("mcp import a.json").ends(
        0,
        &[
            "not carried over: `oauth.clientId`, `autoApprove`, `sandbox`",
            "`headersHelper` is not carried over",
            "token_command",
            "not carried over: `oauth.tokenUrl`",
            "not carried over: `env`",
            "`op` and mcp-remote no longer run",
            "a.json: `defaults`, `mcp.serverCommand`",
        ],
    );
}

#[test]
fn arguments_that_only_look_like_secrets_or_references_arrive_as_written() {
    let world = World::new();
    let notes = json!({"command": "srv", "args": ["${NOTES_API_KEY:-none}", "{env:HOME}", "{file:a}"]});
    world.write("user/.claude.json", json!({"mcpServers": {"notes": notes}}));

    world.ok("mcp import");
    assert_eq!(world.json("call notes.info")["args"], json!(["none", "{env:HOME}", "{file:a}"]));
}

#[test]
fn a_secret_in_an_inputs_default_or_an_unknown_key_is_not_written_out() {
    let world = World::new();
    let notes = json!({"command": "srv", "env": {"K": "${input:api-key}"}, "logins": [{"token": "planted"}]});
    world.write(
        "work/a.json",
        json!({"inputs": [{"id": "api-key", "default": "planted"}], "servers": {"notes": notes}}),
    );

    lacks(world.ok("mcp import a.json") + &world.read("home/config.json"), &["planted"]);
}

#[test]
fn a_tool_that_gemini_cli_lists_with_arguments_is_kept() {
    let world = World::new();
    let notes = json!({"command": "srv", "includeTools": ["echo(text)"]});
    world.write("user/.gemini/settings.json", json!({"mcpServers": {"notes": notes}}));

    world.ok("mcp import");
    world.ok("call notes.echo");
}
