//! The operations behind the dashboard's Access screen.

use crate::editors::editor;
use crate::endpoint_http::Http;
use crate::support::rpc::Rpc;
use crate::support::*;

/// The server `a` has `look`, which only reads, and `change`. `settings` is JSON text, so that it may have comments.
fn world_with(settings: &str) -> (World, Rpc) {
    let world = World::new();
    let look = json!({"name": "look", "inputSchema": {}, "annotations": {"readOnlyHint": true}});
    world.write("tools.json", json!([look, {"name": "change", "inputSchema": {}}]));
    let servers = json!({"a": {"command": "srv", "env": {"TOOLS": world.path("tools.json")}}});
    world.write("home/config.json", format!("{{\n\"mcpServers\": {servers},\n{settings}\n}}"));
    world.ok("mcp --wait");
    let client = editor(&world);
    (world, client)
}

fn rules(mode: &str, overrides: &[(&str, &str)]) -> Value {
    let row = |(selector, rule): &(&str, &str)| json!({"selector": selector, "rule": rule});
    json!({"mode": mode, "overrides": overrides.iter().map(row).collect::<Vec<_>>()})
}

fn toolset(tools: Value, disallowed: Value, read_only: bool) -> Value {
    json!({"tools": tools, "disallowed_tools": disallowed, "read_only": read_only})
}

#[test]
fn saving_rules_writes_only_what_the_form_changed() {
    let overrides = "\" bash \": \"deny\",\n\"get(oops=\": \"deny\", // mine\n\"a\": \"ask\"";
    let (world, mut client) = world_with(&format!("\"permissions\": {{\"tool_overrides\": {{\n{overrides}\n}}}}"));
    let base = client.request("_clotho/permissions", json!({}))["permissions"].take();
    world.ok("permission set a deny");
    world.ok("permission set write allow");
    world.ok("permission mode readonly");

    let edited = rules("interactive", &[("a", "ask"), ("get(oops=", "deny"), ("", "ask"), (" edit ", "allow")]);
    let saved = client.request("_clotho/permissions/save", json!({"draft": {"base": base, "edited": edited}}));
    assert_eq!(saved, json!({}));
    let overrides = json!({"a": "deny", "edit": "allow", "get(oops=": "deny", "write": "allow"});
    assert_eq!(world.json("permission list --json"), json!({"mode": "readonly", "tool_overrides": overrides}));
    has(world.read("home/config.json"), &["// mine"]);
}

#[test]
fn a_preview_of_rules_checks_each_row_and_saves_nothing() {
    let (world, mut client) = world_with("");
    let written = world.read("home/config.json");
    let rows = [("a", "deny"), ("a(x=1)", "allow"), ("a__lok", "ask"), ("bash(ls", "allow"), ("a", "allow")];
    let draft = json!({"base": rules("interactive", &[]), "edited": rules("interactive", &rows)});

    let preview = client.request("_clotho/permissions/preview", json!({"draft": draft}));
    assert_eq!(preview["checks"][0], json!({"matches": 2, "error": null, "warning": null}));
    has(&preview["checks"][1]["warning"], &["the deny for `a` comes first"]);
    has(&preview["checks"][2]["warning"], &["did you mean a__look"]);
    assert!(preview["checks"][3]["error"].is_string());
    has(&preview["checks"][4]["error"], &["already an override for `a`"]);
    assert_eq!([&preview["counts"]["deny"], &preview["counts"]["changed"]], [2, 2]);
    let first = &preview["tools"]["rows"][0];
    assert_eq!([&first["name"], &first["before"], &first["rules"]["deciding"]["rule"]], ["a__change", "ask", "deny"]);

    has(client.request("_clotho/permissions/save", json!({"draft": draft})), &["override 4 is not valid"]);
    assert_eq!(world.read("home/config.json"), written);
}

#[test]
fn a_rule_on_arguments_changes_each_tool_that_it_restricts() {
    let (_world, mut client) = world_with(r#""permissions": {"tool_overrides": {"a__look(x=1)": "deny"}}"#);
    let base = rules("interactive", &[("a__look(x=1)", "deny")]);
    let draft = json!({"base": base, "edited": rules("interactive", &[("read(.env)", "deny")])});

    let preview = client.request("_clotho/permissions/preview", json!({"draft": draft}));
    let changed = preview["tools"]["rows"].as_array().unwrap().iter().filter(|row| row["before"] == "ask");
    assert_eq!(Vec::from_iter(changed.map(|row| &row["name"])), ["edit", "grep", "read", "a__look"]);
}

#[test]
fn a_preview_counts_every_tool_and_lists_the_changed_ones_first() {
    let world = World::with_config(json!({"mcpServers": {"a": fixture(json!({"TOOLS": "@/tools.json"}))}}));
    let tools: Vec<_> = (0..300).map(|number| json!({"name": format!("t{number:03}"), "inputSchema": {}})).collect();
    world.write("tools.json", json!(tools));
    world.ok("mcp --wait");
    world.ok("toolset add t a");
    let mut client = editor(&world);

    let base = toolset(json!(["a"]), json!([]), false);
    let draft = json!({"base": base, "edited": toolset(json!(["a"]), json!(["a__t299"]), false)});
    let preview = client.request("_clotho/toolsets/preview", json!({"name": "t", "draft": draft}));
    assert_eq!(preview["counts"], json!({"granted": 299, "left_out": 1, "changed": 1}));
    assert_eq!(preview["tools"]["omitted"], 200);
    let changed = json!({"name": "a__t299", "left_out": "disallowedTools has a__t299", "is_changed": true});
    assert_eq!(preview["tools"]["rows"][0], changed);

    let filtered = json!({"name": "t", "draft": draft, "query": "T29", "granted": true});
    assert_eq!(client.request("_clotho/toolsets/preview", filtered)["tools"]["rows"].as_array().unwrap().len(), 9);
}

#[test]
fn changing_a_toolset_keeps_its_comments_its_spellings_and_what_the_form_left_alone() {
    let members =
        "// why\n\"tools\": [\n\"a\" // ours\n],\n\"disallowed_tools\": [\"a__look(x=1)\"], \"readOnly\": true";
    let (world, mut client) = world_with(&format!("\"toolsets\": {{\"t\": {{\n{members}\n}}}}"));
    let base = client.request("_clotho/toolsets", json!({}))["toolsets"][0]["toolset"].take();
    let mut change = |edited: Value| {
        client.request("_clotho/toolsets/change", json!({"name": "t", "draft": {"base": base, "edited": edited}}))
    };

    has(change(toolset(json!(["a", "read(src/**)"]), json!([]), true)), &["name `read` here"]);
    has(change(toolset(json!(["a["]), json!([]), true)), &["unclosed character class"]);
    let edited = toolset(json!(["a", " ", "read"]), json!(["a__look(x=1)", "get"]), false);
    assert_eq!(change(edited), json!({"warnings": []}));
    has(world.read("home/config.json"), &["// why", "// ours", "\"readOnly\": false", "disallowed_tools"]);
    assert_eq!(world.json("toolset --json")[0]["tools"], json!(["a", "read"]));

    change(toolset(Value::Null, base["disallowed_tools"].clone(), true));
    let row = json!({"name": "t", "tokens": []});
    let expected = merged(toolset(Value::Null, json!(["a__look(x=1)", "get"]), false), row);
    assert_eq!(world.json("toolset --json"), json!([expected]));

    world.ok("toolset remove t");
    has(change(toolset(json!([]), json!([]), true)), &["there is no toolset `t`"]);
}

#[test]
fn a_broken_config_is_never_overwritten_and_a_token_can_still_be_revoked() {
    let (world, mut client) = world_with(r#""toolsets": {"t": {}}, "http": {"listen": 0}"#);
    let endpoint = Http::of(&world);
    has(client.request("_clotho/tokens/create", json!({"toolset": "tt"})), &["there is no toolset `tt`"]);
    has(client.request("_clotho/tokens/create", json!({"expires": "30"})), &["such as 12h or 30d"]);
    let created = client.request("_clotho/tokens/create", json!({"toolset": "t", "expires": "1h"}));
    let http = endpoint.with(created["token"].as_str().unwrap().into());
    assert_eq!(http.status(&[]), 200);

    world.write("home/config.json", "{ broken");
    let draft = json!({"base": rules("interactive", &[]), "edited": rules("autonomous", &[])});
    let form = toolset(Value::Null, json!([]), true);
    for (method, params) in [
        ("_clotho/permissions/save", json!({"draft": draft})),
        ("_clotho/toolsets/add", json!({"name": "new", "toolset": form})),
        ("_clotho/toolsets/change", json!({"name": "t", "draft": {"base": form, "edited": form}})),
        ("_clotho/toolsets/remove", json!({"name": "t"})),
    ] {
        has(&client.request(method, params)["message"], &["config.json:1:"]);
    }
    assert_eq!(world.read("home/config.json"), "{ broken");

    let listed = client.request("_clotho/tokens", json!({}));
    assert_eq!(listed["tokens"][0]["id"], created["id"]);
    lacks(listed, &["sha256", &http.token]);
    client.request("_clotho/tokens/revoke", json!({"id": created["id"]}));
    assert_eq!(http.status(&[]), 401);
}

#[test]
fn only_a_variable_that_is_required_and_unset_is_missing() {
    let env = json!({"A": "${NEEDED}", "B": "${OTHER:-x}", "C": "${optional:MAYBE}", "D": "$BARE ${HOME} ${userHome}"});
    let off = json!({"command": "srv", "env": {"A": "${NEEDED} ${UNUSED}"}, "enabled": false});
    let world = World::with_servers(json!({"a": fixture(env), "off": off}));
    world.write("home/profiles.json", json!({"profiles": {"work": {"provider": "openai", "model": "m"}}}));
    let mut client = editor(&world);

    let user = |kind: &str, name: &str| json!({"kind": kind, "name": name});
    let of_profile = json!({"name": "OPENAI_API_KEY", "users": [user("profile", "work")]});
    let listed = client.request("_clotho/secrets/list", json!({}));
    assert_eq!(listed["missing"], json!([{"name": "NEEDED", "users": [user("server", "a")]}, of_profile]));

    let mut set =
        |name: &str, value: &str| client.request("_clotho/secrets/set", json!({"name": name, "value": value}));
    has(set("NEEDED", " \n"), &["the value is empty"]);
    let refusal = set("ghp_0123456789abcdef", "x");
    has(&refusal, &["not its value"]);
    lacks(refusal, &["ghp_"]);
    set(" NEEDED ", "hunter2\n");

    let stored = json!([{"name": "NEEDED", "users": [user("server", "a"), user("server", "off")]}]);
    let listed = client.request("_clotho/secrets/list", json!({}));
    assert_eq!(listed, json!({"stored": stored, "missing": [of_profile], "problem": null}));
    assert_eq!(world.read_json("home/secrets.json")["secrets"]["NEEDED"], "hunter2");
    world.await_state("a", "ready");
}
