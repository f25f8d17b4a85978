//! Logging in, against a scripted issuer.

use crate::support::model::{Model, call};
use crate::support::remote::{Remote, Script, log_in, logged_in, login_url, oauth, redirect_of};
use crate::support::terminal::Terminal;
use crate::support::*;

pub(crate) const LOGIN: &str = "home/mcp/tokens/r.json";

#[test]
fn a_login_is_requested_completed_stored_shown_and_revoked() {
    let remote = Remote::guarded(Script { lifetime: Some(3600), ..Script::default() });
    let world = remote.world(json!({}));

    has(&world.await_state("r", "needs_auth")["error"], &["clotho mcp auth r"]);
    world.run("call r.whoami").ends(1, &["clotho mcp auth r"]);
    eventually(|| world.ok("logs r"), |log| log.contains("clotho mcp auth r"));
    world.pipe("/call r.whoami", "").ends(0, &["r is unavailable: it needs a login; run /mcp auth r"]);
    assert_eq!(remote.to("/register").len(), 0);

    log_in(&world, "r").ends(0, &["scopes: read", "it has 3 tools"]);
    assert_eq!(remote.to("/authorize")[0].field("code_challenge_method"), "S256");
    assert_eq!(mode_of(world.path(LOGIN)), 0o600);
    assert_eq!(mode_of(world.path("home/mcp/tokens")), 0o700);

    world.ok("restart");
    assert_eq!(world.ok("call r.whoami"), "you");

    world.run("mcp").ends(0, &["scopes read, expires in 59 min (renews)"]);

    world.run("mcp logout r").ends(0, &["revoked and deleted"]);
    assert!(remote.script().refresh_tokens.is_empty() && !world.path(LOGIN).exists());
    world.await_state("r", "needs_auth");
}

#[test]
fn the_login_of_a_removed_server_can_still_be_revoked() {
    let (remote, world) = logged_in(Script::default());

    world.run("mcp remove r").ends(0, &["mcp logout r"]);
    world.write("work/other.json", json!({"mcpServers": {"r": {"url": remote.url(), "enabled": false}}}));
    world.run("mcp logout r --mcp-config other.json").ends(1, &["disabled"]);
    world.run("mcp logout r").ends(0, &["revoked and deleted"]);
    assert!(remote.script().refresh_tokens.is_empty() && !world.path(LOGIN).exists());
    world.run("mcp logout r").ends(2, &["there is no server `r`"]);
}

#[test]
fn a_refusal_or_ctrl_c_leaves_the_earlier_login_as_it_was() {
    let (remote, world) = logged_in(Script::default());
    let stored = world.read(LOGIN);

    let interrupted = world.spawn("mcp auth r");
    login_url(&interrupted);
    interrupted.interrupt();
    interrupted.finish().ends(130, &[]);

    remote.script().denies = true;
    let refused = world.spawn("mcp auth r");
    let (_, headers, page) = web::get(&redirect_of(&login_url(&refused)));

    has(&page, &["Not logged in to r", "access_denied", "&lt;script&gt;"]);
    has(headers["content-security-policy"].to_str().unwrap(), &["default-src 'none'"]);
    refused.finish().ends(1, &["access_denied"]);
    assert_eq!(world.read(LOGIN), stored);
    assert_eq!(world.ok("call r.whoami"), "you");
}

#[test]
fn the_callback_ignores_stray_requests_and_a_wrong_state_even_with_stdin_closed() {
    let remote = Remote::guarded(Script::default());
    let world = remote.world(json!({}));

    let mut login = world.spawn("mcp auth r");
    drop(login.child.stdin.take());
    let callback = redirect_of(&login_url(&login));
    let (base, _) = callback.split_once("/callback").unwrap();

    for (stray, status) in [
        (format!("{base}/favicon.ico"), 404),
        (format!("{base}/callback?error=x"), 400),
        (callback.replace("state=", "state=x"), 400),
    ] {
        assert_eq!(web::get(&stray).0, status);
    }

    has(web::get(&callback).2, &["Logged in to r"]);
    login.finish().ok();
    assert_eq!(remote.to("/token").len(), 1);
}

#[test]
fn over_ssh_a_pasted_redirect_is_accepted_and_its_state_checked() {
    let remote = Remote::guarded(Script::default());
    let world = remote.world(json!({}));
    world.script("browser", "touch @/opened");
    let mut login = Running::of(world.command("mcp auth r --no-browser").env("BROWSER", "browser"));
    let callback = redirect_of(&login_url(&login));

    login.send(&format!("{}\n  {callback} \r\n", callback.replace("state=", "state=x")));
    login.finish().ends(0, &["`state` is wrong", "Logged in to r"]);
    assert!(!world.path("opened").exists());
}

#[test]
fn the_client_is_the_configured_one_then_a_metadata_document_then_a_registered_one() {
    let document = "https://example.invalid/client.json";
    let supports = json!({"client_id_metadata_document_supported": true});
    for (settings, metadata, expected) in [
        (json!({"client_id": "mine", "client_metadata_url": document}), supports.clone(), "mine"),
        (json!({"client_metadata_url": document}), supports, document),
        (json!({"client_metadata_url": document}), json!({}), "registered"),
        (json!({"client_id": "mine"}), json!({"registration_endpoint": null}), "mine"),
    ] {
        let remote = Remote::guarded(Script { metadata, ..Script::default() });
        log_in(&remote.world(oauth(settings)), "r").ok();
        assert_eq!(remote.to("/token")[0].field("client_id"), expected);
        assert_eq!(remote.to("/register").len(), usize::from(expected == "registered"));
    }
}

#[test]
fn without_registration_or_a_client_the_exact_steps_are_given() {
    let remote = Remote::guarded(Script { metadata: json!({"registration_endpoint": null}), ..Script::default() });
    remote
        .world(json!({}))
        .run("mcp auth r")
        .ends(1, &["Register an app", "callback URL http://127.0.0.1:8976/callback", "\"client_id\""]);
}

#[test]
fn the_resource_is_sent_byte_for_byte_overridden_or_left_out() {
    for configured in [None, Some("urn:mine"), Some("")] {
        let remote = Remote::guarded(Script::default());
        let origin = remote.web.url("");
        remote.script().resource_metadata = json!({"resource": origin});
        let world = remote.world(oauth(json!({"resource": configured})));

        log_in(&world, "r").ok();
        remote.script().access_tokens.clear();
        world.ok("call r.whoami");
        let sent: Vec<_> = [remote.to("/authorize"), remote.to("/token")]
            .concat()
            .iter()
            .map(|request| request.form.get("resource").cloned())
            .collect();
        assert_eq!(
            sent,
            vec![Some(configured.unwrap_or(&origin).to_owned()).filter(|resource| !resource.is_empty()); 3]
        );
    }
}

#[test]
fn scopes_come_from_the_config_then_the_challenge_then_the_metadata() {
    let offline = json!({"scopes_supported": ["other", "offline_access"]});
    for (scopes, challenge_scope, metadata, expected) in [
        (json!(["mine"]), Some("asked"), json!({}), "mine"),
        (json!(["mine", "offline_access"]), None, json!({}), "mine offline_access"),
        (json!([]), Some("asked"), json!({}), "asked"),
        (json!(null), None, json!({}), "read"),
        (json!(null), None, offline, "read offline_access"),
    ] {
        let remote = Remote::guarded(Script { challenge_scope, metadata, ..Script::default() });
        log_in(&remote.world(oauth(json!({"scopes": scopes}))), "r").ok();
        assert_eq!(remote.to("/authorize")[0].field("scope"), expected);
    }
}

#[test]
fn a_tool_that_needs_another_scope_names_it_and_the_next_login_adds_it() {
    let (remote, world) = logged_in(Script::default());

    world.run("call r.admin").ends(1, &["scope `admin`", "clotho mcp auth r"]);
    assert_eq!(world.ok("call r.whoami"), "you");

    world.run("mcp").ends(0, &["ready", "lacks admin"]);
    log_in(&world, "--all").ok();
    assert_eq!(remote.to("/authorize")[1].field("scope"), "read admin");
    assert_eq!(world.ok("call r.admin"), "you");
}

#[test]
fn a_registered_redirect_uri_is_used_exactly_and_a_busy_port_is_explained() {
    let remote = Remote::guarded(Script::default());
    let busy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = busy.local_addr().unwrap().port();
    let redirect_uri = format!("http://localhost:{port}/back");
    let world = remote.world(oauth(json!({"client_id": "mine", "redirect_uri": redirect_uri})));

    world.run("mcp auth r").ends(1, &[&format!("cannot listen on port {port}"), "in use"]);
    drop(busy);
    log_in(&world, "r").ok();
    assert_eq!(remote.to("/authorize")[0].field("redirect_uri"), redirect_uri);
}

#[test]
fn a_server_that_refuses_only_calls_still_gets_a_real_login() {
    let remote = Remote::guarded(Script { listing_is_open: true, ..Script::default() });
    let world = remote.world(json!({}));

    world.run("call r.whoami").ends(1, &["clotho mcp auth r"]);
    assert_eq!(world.server("r")["state"], "needs_auth");

    log_in(&world, "r").ok();
    assert_eq!(world.ok("call r.whoami"), "you");
}

#[test]
fn an_expired_token_in_a_header_is_reported_and_starts_no_oauth() {
    let remote = Remote::guarded(Script::default());
    let world = remote.world(json!({"headers": {"Authorization": "Bearer planted-old"}}));

    has(&world.await_state("r", "failed")["error"], &["`Authorization` header", "expired"]);
    world.run("mcp auth r").ends(1, &["`Authorization` header"]);
    assert_eq!(remote.web.requests(|request| request.path != "/mcp").len(), 0);
}

#[test]
fn two_entries_with_one_url_have_separate_logins_and_auth_all_does_both() {
    let remote = Remote::guarded(Script::default());
    let world = World::with_servers(json!({"at work": {"url": remote.url()}, "home": {"url": remote.url()}}));

    let mut login = world.spawn("mcp auth --all");
    web::get(&redirect_of(&login_url(&login)));
    eventually(|| login.await_output("").matches("paste here").count(), |count| *count == 2);
    assert_eq!(world.server("home")["state"], "needs_auth");

    login.send(&format!("{}\n", redirect_of(&login_url(&login))));
    login.finish().ends(0, &["Logged in to at work", "Logged in to home"]);

    let token = |file: &str| world.read_json(&format!("home/mcp/tokens/{file}"))["tokens"]["access_token"].clone();
    assert_ne!(token("at%20work.json"), token("home.json"));
}

#[test]
fn a_login_is_not_used_for_another_url_or_another_server_of_the_same_name() {
    let (remote, world) = logged_in(Script::default());
    let other = Remote::guarded(Script::default());
    world.write("work/mine.json", json!({"mcpServers": {"r": {"url": remote.url()}}}));

    world.run("--mcp-config mine.json call r.whoami").ends(1, &["needs a login"]);
    world.configure(json!({"mcpServers": {"r": {"url": other.url()}}}));
    world.run("call r.whoami").ends(1, &["needs a login"]);
    assert_eq!(other.web.requests(|request| !request.header("authorization").is_empty()).len(), 0);
}

#[test]
fn client_credentials_need_no_user() {
    let remote = Remote::guarded(Script::default());
    let settings = json!({"flow": "client_credentials", "client_id": "robot", "client_secret_env": "ROBOT"});
    let world = remote.world(oauth(settings)).setting("ROBOT", "planted-client-secret");

    assert_eq!(world.ok("call r.whoami"), "you");
    remote.script().access_tokens.clear();
    assert_eq!(world.ok("call r.whoami"), "you");
    assert_eq!(remote.to("/token").len(), 2);
}

#[test]
fn the_device_flow_shows_a_code_and_waits() {
    let remote = Remote::guarded(Script {
        token_errors: vec![(400, json!({"error": "authorization_pending"}))],
        ..Script::default()
    });
    let world = remote.world(json!({}));

    world.run("mcp auth r --device").ends(0, &["/enter", "WXYZ-1234", "Logged in"]);
    has(&remote.to("/register")[0].json["grant_types"], &["device_code"]);
}

#[test]
fn a_keyring_that_is_absent_is_not_mistaken_for_a_missing_login_or_another_store() {
    let (remote, world) = logged_in(Script::default());
    let servers = json!({"r": {"url": remote.url()}, "local": {"command": "srv"}});
    world.configure(json!({"credential_store": "keyring", "mcpServers": servers}));
    let world = world.setting("DBUS_SESSION_BUS_ADDRESS", "unix:path=/nowhere");

    world.ok("restart");
    if cfg!(target_os = "linux") {
        world.run("mcp --check").ends(0, &["credentials stay in their old store", "no keyring can be reached"]);
        world.pipe("planted", "secret set A").ends(1, &["no keyring can be reached"]);
        world.run("mcp auth r").ends(1, &["no keyring can be reached"]);
        world.write(LOGIN, json!({"version": 1, "sealed": "AAAA", "key": "k"}));
        world.run("mcp restart r").ends(1, &["failed", "no keyring can be reached"]);
        assert!(!world.path("home/secrets.json").exists());
    }
}

#[test]
fn a_secret_is_set_listed_used_and_removed() {
    let world = World::with_servers(json!({"s": {"command": "srv", "args": ["${PIN}"]}}));

    has(&world.await_state("s", "failed")["error"], &["clotho secret set PIN"]);
    let mut terminal = Terminal::start(&world, "secret set PIN");
    terminal.answer("(not shown):", "planted-pin");

    lacks(terminal.await_text("Stored PIN"), &["planted"]);
    assert_eq!(world.json("secret list --json"), json!(["PIN"]));
    assert_eq!(mode_of(world.path("home/secrets.json")), 0o600);

    let info = world.json("call s.info");
    assert_eq!(info["args"], json!(["planted-pin"]));
    assert_eq!(info["env"]["PIN"], Value::Null);

    world.ok("secret remove PIN");
    world.await_state("s", "failed");

    world.run("secret remove PIN").ends(2, &["no secret"]);
    let mistake = world.run("secret set PIN=planted");
    mistake.ends(2, &["only a variable's name"]);
    lacks(mistake.stderr, &["planted"]);
}

#[test]
fn no_secret_reaches_a_log_a_transcript_an_error_or_json() {
    let remote = Remote::guarded(Script::default());
    let world = World::with_config(json!({
        "permissions": {"mode": "autonomous"},
        "call_log": {"payloads": true},
        "mcpServers": {
            "r": merged(json!({"url": remote.url()}), oauth(json!({"client_id": "mine", "client_secret": "planted-client-secret"}))),
            "stale": {"url": remote.url(), "auth": {"type": "token", "token_env": "STALE"}},
            "down": {"url": "http://127.0.0.1:9/mcp?api_key=planted-in-url"},
            "loud": {"command": "sh", "args": ["-c", "echo bad key $API_KEY >&2; exit 1"], "env": {"API_KEY": "planted-in-env"}},
            "open": fixture(json!({"DB_PASSWORD": "${STORED}"})),
            "typo": {"url": remote.url(), "headers": "Authorization: planted-typo"},
        },
    }))
    .setting("CLOTHO_LOG", "trace")
    .setting("STALE", "planted-stale");
    let model =
        Model::start(&world, "openai", [call("open__info", json!({})), call("bash", json!({"command": "env"}))]);

    let mut outputs = vec![world.pipe("planted-stored", "secret set STORED")];

    // A failed exchange and a failed refresh: this issuer repeats each request in its refusal.
    let login = world.spawn("mcp auth r");
    let callback = redirect_of(&login_url(&login));
    remote.script().codes.clear();
    let page = web::get(&callback).2;
    outputs.extend([login.finish(), log_in(&world, "r"), world.run("-p go")]);
    remote.script().access_tokens.clear();
    remote.script().refresh_tokens.clear();
    outputs.extend(
        [
            "call r.whoami",
            "call stale.whoami",
            "mcp --wait",
            "mcp --json",
            "tools --json",
            "logs",
            "calls --json",
            "profiles --json",
            "secret list --json",
            "status --json",
        ]
        .map(|line| world.run(line)),
    );
    let chat = std::fs::read_dir(world.path("home/chats")).unwrap().next().unwrap().unwrap().path();
    let everything = format!(
        "{outputs:?}{page}{}{}{}",
        world.read("home/gateway.log"),
        std::fs::read_to_string(chat).unwrap(),
        model.body(2)
    );

    has(&everything, &["invalid_grant", "bad key [secret]", "DB_PASSWORD"]);
    lacks(everything, &["planted"]);
}

#[test]
fn an_issuer_at_a_private_address_is_not_contacted_once_those_are_denied() {
    let (remote, world) = logged_in(Script::default());
    let denied = json!({"private": "deny"});
    world.configure(json!({"network": denied, "mcpServers": {"r": {"url": remote.url()}}}));

    world.await_state("r", "failed");
    world.run("mcp auth r").ends(1, &["private, loopback or link-local"]);
    world.run("mcp logout r").ends(0, &["private, loopback or link-local"]);

    assert_eq!(remote.to("/register").len(), 1);
    assert_eq!(remote.to("/revoke").len(), 0);
}
