//! The HTTP endpoint as an OAuth resource server: its metadata, the tokens that it takes, and what they grant.

use crate::bundles::project;
use crate::endpoint_http::Http;
use crate::replicas::{await_ready, call};
use crate::support::jwt::{Issuer, Key, RESOURCE, now};
use crate::support::remote::{Remote, Script};
use crate::support::*;

const METADATA: &str = "/.well-known/oauth-protected-resource";

pub(crate) fn config(oauth: Value) -> Value {
    let toolsets = json!({
        "echo": {"tools": ["s__echo", "s__ask"]},
        "most": {"tools": ["s__echo", "s__info", "s__sleep"], "disallowedTools": ["s__echo", "s__sleep"]},
        "all": {},
    });
    json!({"http": {"listen": 0, "oauth": oauth}, "toolsets": toolsets, "mcpServers": {"s": fixture(json!({}))}})
}

/// A running daemon, and its endpoint with a fixed token.
pub(crate) fn endpoint(oauth: Value) -> (World, Http) {
    let world = World::with_config(config(oauth)).capped();
    let http = Http::of(&world);
    (world, http)
}

pub(crate) fn tool_names(http: &Http, headers: &[(&str, &str)]) -> Vec<String> {
    let (_, _, body) = http.post("tools/list", json!({}), headers);
    let reply: Value = serde_json::from_str(&body).unwrap();
    let tools = reply["result"]["tools"].as_array().expect(&body);
    let mut names: Vec<String> = tools.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect();
    names.sort();
    names
}

/// The status of a ping, its challenge and its body.
pub(crate) fn answer(http: &Http) -> (u16, String, String) {
    let (status, headers, body) = http.post("ping", json!({}), &[]);
    (status, headers.get("www-authenticate").map_or("", |value| value.to_str().unwrap()).into(), body)
}

#[test]
fn a_client_without_a_token_is_led_to_the_issuer_by_the_configs_url() {
    let issuer = Issuer::start();
    let scopes = json!({"toolsets": {"a": "echo", "b": "most", "offline_access": "echo"}});
    let (world, http) = endpoint(issuer.settings(scopes));

    let (status, headers, _) = web::send(web::client().post(&http.url));
    let expected = format!(r#"Bearer resource_metadata="https://tools.invalid{METADATA}/mcp", scope="a b""#);
    assert_eq!((status, headers["www-authenticate"].to_str().unwrap()), (401, &*expected));

    let get = |path: &str| web::get(&http.url.replace("/mcp", &format!("{METADATA}{path}")));
    let expected = json!({
        "resource": RESOURCE,
        "authorization_servers": [issuer.name],
        "scopes_supported": ["a", "b"],
        "bearer_methods_supported": ["header"],
    });
    for path in ["", "/mcp"] {
        assert_eq!(serde_json::from_str::<Value>(&get(path).2).unwrap(), expected);
    }
    assert_eq!(http.status(&[("host", "tools.invalid")]), 200);
    assert_eq!(http.status(&[("origin", "https://tools.invalid")]), 200);
    assert_eq!(http.status(&[("host", "other.invalid")]), 403);

    world.configure(config(issuer.settings(json!({"resource": "https://tools.invalid/team/mcp"}))));
    eventually(|| get("/team/mcp").0, |status| *status == 200);
    world.configure(config(Value::Null));
    eventually(|| get("/mcp").0, |status| *status == 401);
    assert_eq!(http.with(issuer.token(json!({}))).status(&[]), 401);
}

#[test]
fn a_token_that_is_wrong_in_one_way_gets_401_beside_one_that_passes() {
    let issuer = Issuer::start();
    let (_world, http) = endpoint(issuer.settings(json!({})));
    let good = issuer.token(json!({}));
    assert_eq!(call(&http.with(good.clone()), "s__echo", json!({"a": 1})), r#"{"a":1}"#);

    let claims = issuer.claims(json!({}));
    let signed = |key: &Key, algorithm| key.sign(json!({"alg": algorithm, "kid": "first"}), &claims);
    let other_claims = jwt::encode(issuer.claims(json!({"sub": "root"})).to_string());
    for (token, reason) in [
        (issuer.token(json!({"aud": "https://other.invalid/mcp"})), "for another resource"),
        (issuer.token(json!({"aud": ["https://tools.invalid", "https://tools.invalid/mcp2"]})), "for another resource"),
        (issuer.token(json!({"aud": []})), "for another resource"),
        (issuer.token(json!({"aud": null})), "no valid `aud`"),
        (issuer.token(json!({"aud": 1})), "no valid `aud`"),
        (issuer.token(json!({"iss": format!("{}/other", issuer.name)})), "`iss` is not"),
        (issuer.token(json!({"iss": null})), "no valid `iss`"),
        (issuer.token(json!({"exp": now() - 1})), "has expired"),
        (issuer.token(json!({"exp": now() - 3600})), "has expired"),
        (issuer.token(json!({"exp": null})), "no valid `exp`"),
        (issuer.token(json!({"exp": "never"})), "no valid `exp`"),
        (issuer.token(json!({"nbf": now() + 300})), "not valid yet"),
        (issuer.token(json!({"sub": null})), "no valid `sub`"),
        (issuer.token(json!({"sub": ""})), "no valid `sub`"),
        (issuer.token(json!({"cnf": {"jkt": "a"}})), "bound to a key"),
        (issuer.token(json!({"filler": "a".repeat(33 << 10)})), "limit of 32 KiB"),
        (signed(&issuer.key, "none"), "is not signed with"),
        (signed(&issuer.key, "HS256"), "is not signed with"),
        (signed(&Key::new("RS256"), "RS256"), "none of the issuer's keys"),
        (good.replace(good.split('.').nth(1).unwrap(), &other_claims), "none of the issuer's keys"),
        (issuer.key.sign(json!({"alg": "RS256", "crit": ["x"], "x": 1}), &claims), "malformed"),
        (issuer.key.sign(json!({"alg": "RS256", "typ": "logout+jwt"}), &claims), "of another kind"),
        (issuer.token(json!({"typ": "ID"})), "of another kind"),
        (issuer.token(json!({"token_use": "id"})), "of another kind"),
        ("opaque".into(), "is not a JWT"),
        ("clotho_00000000_0".into(), "has been revoked"),
    ] {
        let (status, challenge, body) = answer(&http.with(token));
        assert_eq!(status, 401, "{reason}");
        has(challenge, &["resource_metadata=", r#"error="invalid_token""#, reason]);
        has(body, &[reason]);
    }
    assert_eq!([http.with(good).status(&[]), http.status(&[])], [200, 200]);
}

#[test]
fn claims_pass_in_the_forms_that_issuers_give_them() {
    let issuer = Issuer::start();
    let (_world, http) = endpoint(issuer.settings(json!({"toolsets": {"a": "echo"}})));
    for changes in [
        json!({"scope": "openid a"}),
        json!({"scope": ["openid", "a"]}),
        json!({"scp": "a b"}),
        json!({"scp": ["a"], "scope": "openid"}),
        json!({"scope": "a", "aud": ["account", RESOURCE]}),
        json!({"scope": "a", "aud": format!("{RESOURCE}/"), "iss": format!("{}/", issuer.name)}),
        json!({"scope": "a", "nbf": now() + 20, "exp": now() as f64 + 600.5, "sub": 42}),
        json!({"scope": "a", "exp": u64::MAX}),
        json!({"scope": "a", "typ": "Bearer", "token_use": "access"}),
    ] {
        assert_eq!(tool_names(&http.with(issuer.token(changes.clone())), &[]), ["s__ask", "s__echo"], "{changes}");
    }
}

#[test]
fn a_token_may_have_an_applications_id_as_its_audience_and_scopes_without_the_resource() {
    let issuer = Issuer::start();
    let toolsets =
        json!({format!("{RESOURCE}/a"): "echo", "https://other.invalid/b": "all", format!("{RESOURCE}/"): "all"});
    let (world, http) = endpoint(issuer.settings(json!({"audience": "0a1b", "toolsets": toolsets})));
    let login = |audience: &str| http.with(issuer.token(json!({"aud": audience, "scp": "a  b"})));

    let of_application = login("0a1b");
    assert_eq!(tool_names(&of_application, &[]), ["s__ask", "s__echo"]);
    assert_eq!([login(RESOURCE).status(&[]), login("0a1c").status(&[])], [200, 401]);

    world.configure(config(issuer.settings(json!({"toolsets": toolsets}))));
    world.ok("reload");
    assert_eq!(of_application.status(&[]), 401);
}

#[test]
fn the_query_narrows_a_login_and_never_widens_it() {
    let issuer = Issuer::start();
    let (world, http) = endpoint(issuer.settings(json!({"toolsets": {"a": "echo", "b": "most"}})));
    let login = || http.with(issuer.token(json!({"scope": "a b"})));
    let choosing = |toolset: &str, http: Http| Http { url: format!("{}?toolset={toolset}", http.url), ..http };
    assert_eq!(tool_names(&choosing("most", login()), &[]), ["s__info"]);
    assert_eq!(tool_names(&choosing("all", login()), &[]), ["s__ask", "s__echo", "s__info"]);

    let mut unmapped = config(issuer.settings(json!({})));
    unmapped["toolsets"]["files"] = json!({"tools": ["s__echo", "read"]});
    world.configure(unmapped);
    world.ok("reload");
    assert_eq!(tool_names(&choosing("files", http.with(http.token.clone())), &[]), ["read", "s__echo"]);
    assert_eq!(tool_names(&choosing("files", login()), &[]), ["s__echo"]);
    let read = json!({"name": "read", "arguments": {"path": "a"}});
    has(choosing("files", login()).post("tools/call", read, &[]).2, &["there is no tool"]);
}

#[test]
fn a_broken_config_keeps_the_last_scopes_and_at_a_start_lets_no_login_in() {
    let issuer = Issuer::start();
    let (world, http) = endpoint(issuer.settings(json!({"toolsets": {"a": "echo"}})));
    let token = issuer.token(json!({"scope": "a"}));

    world.configure(config(issuer.settings(json!({"toolset": {"a": "echo"}}))));
    world.run("reload").ends(2, &["unknown field `toolset`"]);
    world.run("status").ends(0, &["unknown field `toolset`"]);
    has(&world.json("status --json")["config_problems"][0], &["config.json", "unknown field `toolset`"]);
    assert_eq!(tool_names(&http.with(token.clone()), &[]), ["s__ask", "s__echo"]);

    world.ok("stop");
    let _daemon = world.spawn("daemon --http 0");
    eventually(|| world.run("status").code, |code| *code == Some(0));
    let url = eventually(|| world.json("status --json")["http"].clone(), Value::is_string);
    assert_eq!(Http { url: url.as_str().unwrap().into(), token }.status(&[]), 401);
}

#[test]
fn doctor_warns_of_logins_without_an_endpoint_or_without_a_limit() {
    let issuer = Issuer::start();
    let warnings = ["`http.oauth` has no effect", "has every server's tools"];
    let world = World::with_config(json!({"http": {"oauth": issuer.settings(json!({}))}}));
    has(world.run("doctor").stdout, &warnings);

    world.configure(config(issuer.settings(json!({"toolsets": {"a": "echo"}}))));
    lacks(eventually(|| world.run("doctor").stdout, |report| report.contains("it serves MCP at")), &warnings);
}

#[test]
fn scopes_grant_the_union_of_their_toolsets_and_nothing_else() {
    let issuer = Issuer::start();
    let (world, http) = endpoint(issuer.settings(json!({"toolsets": {"a": "echo", "b": "most", "c": "mots"}})));
    let with_scope = |scope: &str| http.with(issuer.token(json!({"scope": scope})));

    assert_eq!(tool_names(&with_scope("b"), &[]), ["s__info"]);
    assert_eq!(tool_names(&with_scope("b c"), &[]), ["s__info"]);
    assert_eq!(tool_names(&with_scope("a b"), &[]), ["s__ask", "s__echo", "s__info"]);
    assert_eq!(call(&with_scope("a b"), "s__echo", json!({})), "{}");
    has(with_scope("a b").post("tools/call", json!({"name": "s__sleep"}), &[]).2, &["error"]);
    assert_eq!(world.journal("tools/call").len(), 1);
    assert_eq!(world.json("calls --outcome denied --json")[0]["rule"], "toolset echo + most");
    assert_eq!(tool_names(&Http { url: format!("{}?toolset=all", http.url), ..with_scope("b") }, &[]), ["s__info"]);

    for scope in ["", "openid", "A", "ab"] {
        let (status, challenge, _) = answer(&with_scope(scope));
        assert_eq!(status, 403);
        has(challenge, &[r#"error="insufficient_scope""#, r#"scope="a b c""#, "resource_metadata="]);
    }
    let (status, _, body) = answer(&with_scope("c"));
    assert_eq!(status, 403);
    has(body, &["toolsets that do not exist"]);
    has(
        world.run("doctor").stdout,
        &["the scope `c` grants nothing, since there is no toolset `mots` (did you mean most?)"],
    );

    let metrics =
        |http: &Http| web::send(web::client().get(http.url.replace("mcp", "metrics")).bearer_auth(&http.token));
    assert_eq!([metrics(&with_scope("a")).0, metrics(&http).0], [403, 200]);
}

#[test]
fn a_read_only_toolset_limits_only_its_own_part_of_a_union() {
    let issuer = Issuer::start();
    let toolsets = json!({"a": {"read_only": true}, "m": {"tools": ["s__set"]}, "z": {"read_only": true}});
    let world = World::with_config(merged(
        config(issuer.settings(json!({"toolsets": {"a": "a", "m": "m", "z": "z"}}))),
        json!({"toolsets": toolsets, "mcpServers": {"s": fixture(json!({"TOOLS": "@/tools.json"}))}}),
    ));
    let tool = |(name, reads)| json!({"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": reads}});
    world.write("tools.json", json!([("get", true), ("set", false), ("crash", false)].map(tool)));

    let http = Http::of(&world);
    for scope in ["a m", "m z"] {
        assert_eq!(tool_names(&http.with(issuer.token(json!({"scope": scope}))), &[]), ["s__get", "s__set"]);
    }
}

#[test]
fn the_subject_is_logged_as_text_and_the_token_goes_nowhere() {
    let issuer = Issuer::start();
    let remote = Remote::start(Script::default());
    let servers = json!({"mcpServers": {"r": {"url": remote.url()}}, "call_log": {"payloads": true}});
    let world = World::with_config(merged(config(issuer.settings(json!({}))), servers));
    let subject = "ada\u{1b}[2J\nroot";
    let http = Http::of(&world).with(issuer.token(json!({"sub": subject})));
    assert_eq!(call(&http, "r__whoami", json!({})), "you");

    let calls = eventually(|| world.json("calls --json"), |calls| calls[0].is_object());
    assert_eq!(calls[0]["subject"], subject);
    assert_eq!(calls[0]["caller"], r#"http oauth "ada\u{1b}[2J\nroot""#);
    lacks(world.ok("calls"), &["\u{1b}"]);

    let sent = format!("{:?}", [remote.web.requests(|_| true), issuer.web.requests(|_| true)]);
    let signature = http.token.rsplit('.').next().unwrap();
    lacks(sent + &world.read("home/calls.jsonl") + &world.read("home/gateway.log"), &[signature, "authorization\""]);
}

#[test]
fn a_stored_call_keeps_its_subject() {
    let world = World::new();
    world.write("home/calls.jsonl", include_str!("samples/version-2/calls-of-a-login.jsonl"));
    assert_eq!(world.json("calls --json")[0]["subject"], "ada");
}

#[test]
fn a_mistake_in_the_settings_is_an_error() {
    let world = World::new();
    let settings = json!({"issuer": "http://127.0.0.1:1", "resource": RESOURCE});
    for (changes, complaint) in [
        (json!({"toolset": {"a": "echo"}}), "unknown field `toolset`"),
        (json!({"resource": null}), "missing field `resource`"),
        (json!({"resource": "tools.invalid/mcp"}), "starts with https://"),
        (json!({"resource": "https://tools.invalid/mcp#a"}), "cannot have a query, a fragment"),
        (json!({"issuer": "http://issuer.invalid"}), "needs https://"),
        (json!({"toolsets": {"a b": "echo"}}), "a scope is one word"),
        (json!({"toolsets": {"a\"": "echo"}}), "a scope is one word"),
    ] {
        world.configure(json!({"http": {"oauth": merged(settings.clone(), changes)}}));
        world.run("doctor").ends(2, &["config.json:1:", complaint]);
    }
}

#[test]
fn neither_a_project_nor_an_open_endpoint_turns_it_on() {
    let issuer = Issuer::start();
    let (world, http) = endpoint(Value::Null);
    world.write("work/.clotho/config.json", json!({"http": {"oauth": issuer.settings(json!({}))}}));
    has(world.run("mcp").stderr, &["`http.oauth` is ignored outside your user config"]);
    assert_eq!(http.with(issuer.token(json!({}))).status(&[]), 401);

    world.ok("stop");
    world.configure(config(issuer.settings(json!({}))));
    let _daemon = world.spawn("daemon --http-no-auth");
    eventually(|| world.run("status").code, |code| *code == Some(0));
    assert_eq!(Http::of(&world).status(&[("host", "tools.invalid")]), 403);
    has(world.run("mcp").stderr, &["since --http-no-auth"]);
    assert!(issuer.web.requests(|_| true).is_empty());
}

#[test]
fn replicas_take_logins_with_or_without_a_fixed_token() {
    let issuer = Issuer::start();
    let oauth = issuer.settings(json!({"toolsets": {"a": "look"}}));
    let world = project("").setting("PORT", "0").setting("LEDGER_KEY", "k");
    world.write("work/.env.local", format!("CLOTHO_OAUTH='{oauth}'\nCLOTHO_TOKEN=\n"));
    let manifest = world.read("work/manifest.yaml");
    world.write("work/manifest.yaml", format!("{manifest}    - {{name: CLOTHO_TOKEN, default: planted-token}}\n"));
    world.run("serve").ends(2, &["there is no toolset `look`", "CLOTHO_TOOLSETS"]);

    let world = world.setting("CLOTHO_TOOLSETS", r#"{"look": {"tools": ["ledger__info"]}}"#);
    let only_logins = world.spawn("serve");
    let world = world.setting("CLOTHO_TOKEN", "planted-token");
    let both = world.spawn("serve");
    for (replica, fixed_status) in [(only_logins, 401), (both, 200)] {
        let http = await_ready(&replica);
        let login = http.with(issuer.token(json!({"scope": "a", "sub": "ada\n"})));
        assert_eq!(tool_names(&login, &[]), ["ledger__info"]);
        lacks(call(&login, "ledger__info", json!({})), &["planted-token"]);
        replica.await_output(r#"call subject="ada\n" name="ledger__info" outcome="ok""#);
        assert_eq!(http.with(issuer.token(json!({}))).status(&[]), 403);
        assert_eq!([http.status(&[]), http.with(String::new()).status(&[])], [fixed_status, 401]);
    }

    world.spawn("serve --http-no-auth").await_output("CLOTHO_OAUTH is ignored, since --http-no-auth");

    let world = world.setting("CLOTHO_OAUTH", r#"{"isuer": "x"}"#);
    world.run("serve").ends(2, &["CLOTHO_OAUTH:1:", "unknown field `isuer`"]);
    world.write("work/manifest.yaml", manifest.replace("REGION", "CLOTHO_OAUTH"));
    world.run("serve").ends(2, &["a bundle cannot choose who may log in"]);
}

#[test]
fn a_deployment_gets_the_settings_and_keeps_no_earlier_token() {
    let world = World::new();
    let oauth = json!({"issuer": "https://issuer.invalid", "resource": RESOURCE}).to_string();
    world.write("work/manifest.yaml", crate::bundles::manifest("name: a, command: x", ""));
    world.write("work/prod.env", format!("CLOTHO_OAUTH='{oauth}'"));

    let deployed = world.run("deploy --project p --region r --env-file prod.env --dry-run --out out");
    deployed.ends(0, &["--clear-secrets", "pass --allow-unauthenticated"]);
    lacks(deployed.stderr, &["not set"]);
    assert_eq!(world.read_json("work/out/variables.yaml"), json!({"CLOTHO_OAUTH": oauth}));
    assert!(world.json("deploy --env-file prod.env --print-secret")["data"]["CLOTHO_OAUTH"].is_string());

    world.write("work/prod.env", "CLOTHO_OAUTH={}");
    world.run("deploy --env-file prod.env --print-secret").ends(2, &["missing field `issuer`"]);
}
