//! Logins that are bound to a key. The interop tests have real software check the signatures.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use crate::support::jwt::{encode, members_of, private_key_pem};
use crate::support::remote::{Intercept, Remote, Script, log_in, logged_in, oauth};
use crate::support::web::{Request, Response, json_response, respond};
use crate::support::*;

const LONG_AGO: (&str, &str) = ("date", "Mon, 01 Jan 2024 00:00:00 GMT");

fn bound() -> Script {
    Script { wants_dpop: true, ..Script::default() }
}

fn proof(request: &Request) -> Value {
    members_of(request.header("dpop"))
}

fn is_call(request: &Request) -> bool {
    request.json["method"] == "tools/call"
}

fn refusal(error: &str, nonce: &str) -> Response {
    let challenge = format!(r#"Bearer error="invalid_token", DPoP error="{error}", algs="ES256""#);
    respond(401, &[("www-authenticate", &challenge), ("dpop-nonce", nonce)], "")
}

#[test]
fn dpop_is_used_when_the_server_requires_it_or_the_config_says_so() {
    let offers_both: Intercept = |request| {
        let is_anonymous = request.path == "/mcp" && request.header("authorization").is_empty();
        is_anonymous.then(|| respond(401, &[("www-authenticate", r#"DPoP algs="ES256", Bearer realm="r""#)], ""))
    };
    let listed = || Script { metadata: json!({"dpop_signing_alg_values_supported": ["ES256"]}), ..Script::default() };
    let required = || Script { resource_metadata: json!({"dpop_bound_access_tokens_required": true}), ..listed() };

    for (script, settings, sends_proof) in [
        (listed(), json!({}), false),
        (Script { intercept: Some(offers_both), ..listed() }, json!({}), false),
        (listed(), json!({"dpop": true}), true),
        (required(), json!({}), true),
        (required(), json!({"dpop": false}), false),
    ] {
        let remote = Remote::guarded(script);
        let world = remote.world(oauth(settings));
        log_in(&world, "r").ok();
        remote.script().access_tokens.clear();

        // Each issuer here gives a bearer token, whose refresh token may be bound all the same.
        assert_eq!(world.ok("call r.whoami"), "you");
        let proofs: Vec<_> = remote.to("/token").iter().map(|request| proof(request)["jwk"].is_object()).collect();
        assert_eq!(proofs, [sends_proof; 2]);
        assert!(remote.to("/mcp").iter().all(|request| request.header("dpop").is_empty()));
        lacks(world.ok("mcp get r"), &["DPoP"]);
        assert_eq!(world.read_json("home/mcp/tokens/r.json")["version"], if sends_proof { 2 } else { 1 });
    }
}

#[test]
fn each_request_has_its_own_proof_by_the_key_of_its_login() {
    let intercept: Intercept = |request| (request.path == "/old").then(|| respond(307, &[("location", "/mcp")], ""));
    let remote = Remote::guarded(Script { intercept: Some(intercept), ..bound() });
    let entry = |path: &str| merged(json!({"url": remote.web.url(path)}), oauth(json!({"resource": ""})));
    let world =
        World::with_servers(json!({"r": entry("/old?a=1#b"), "s": merged(entry("/sse"), json!({"type": "sse"}))}));
    for server in ["r", "s"] {
        log_in(&world, server).ok();
        assert_eq!(world.ok(&format!("call {server}.whoami")), "you");
    }
    world.run("mcp get r").ends(0, &["bound to a key (DPoP)"]);
    eventually(
        || remote.web.requests(|request| request.method == "GET" && proof(request)["htu"] == remote.url()).len(),
        |n| *n > 0,
    );
    world.ok("stop");

    let mut kinds = HashSet::new();
    let mut ids = HashSet::new();
    for request in remote.web.requests(|request| !request.header("authorization").is_empty()) {
        let proof = proof(&request);
        let token = request.header("authorization").strip_prefix("DPoP ").unwrap();
        assert_eq!(
            [&proof["htm"], &proof["htu"], &proof["ath"]],
            [request.method.as_str(), &remote.web.url(&request.path), &encode(Sha256::digest(token))]
        );
        assert!(ids.insert(proof["jti"].to_string()));

        let login = usize::from(matches!(request.path.as_str(), "/sse" | "/messages"));
        let thumbprint = encode(Sha256::digest(proof["jwk"].to_string()));
        assert_eq!(remote.to("/authorize")[login].field("dpop_jkt"), thumbprint);
        assert_ne!(remote.to("/authorize")[1 - login].field("dpop_jkt"), thumbprint);
        kinds.insert(format!("{} {}", request.method, request.path));
    }
    has(format!("{kinds:?}"), &["POST /old", "POST /mcp", "GET /mcp", "DELETE /mcp", "GET /sse", "POST /messages"]);
}

/// Limit: Repeats of a request that is refused for lack of a DPoP nonce
#[test]
fn nonces_are_kept_apart_and_a_call_that_may_have_run_is_not_repeated_for_one() {
    let wants_nonces: Intercept = |request| match (request.path.as_str(), proof(request)["nonce"].as_str()) {
        ("/token", Some("issuer")) | ("/mcp", Some("server" | "next")) => None,
        ("/token", _) => Some(respond(400, &[("dpop-nonce", "issuer")], r#"{"error": "use_dpop_nonce"}"#)),
        ("/mcp", _) if !request.header("dpop").is_empty() => Some(refusal("use_dpop_nonce", "server")),
        _ => None,
    };
    let remote = Remote::guarded(Script { intercept: Some(wants_nonces), is_stateless: true, ..bound() });
    let world = remote.world(json!({})).capped();
    log_in(&world, "r").ok();
    let nonces =
        |requests: Vec<Request>| json!(requests.iter().map(|sent| proof(sent)["nonce"].clone()).collect::<Vec<_>>());

    remote.script().header = Some(("dpop-nonce", "next"));
    world.ok("call r.whoami");
    remote.script().header = None;
    remote.script().access_tokens.clear();
    world.ok("call r.whoami");
    assert_eq!(nonces(remote.web.requests(is_call)), json!(["server", "next", "next"]));
    assert_eq!(nonces(remote.to("/token")), json!([null, "issuer", "issuer"]));

    remote.script().intercept = Some(|request| is_call(request).then(|| refusal("use_dpop_nonce", "never enough")));
    world.run("call r.whoami").ends(1, &["the login is kept", "use_dpop_nonce"]);
    assert_eq!((remote.web.requests(is_call).len(), remote.refreshes().len()), (5, 1));

    remote.script().intercept = Some(|request| match request.path.as_str() {
        "/answer" => Some(refusal("use_dpop_nonce", "never enough")),
        _ => is_call(request).then(|| respond(303, &[("location", "/answer")], "")),
    });
    world.run("call r.whoami").ends(1, &["401"]);
    assert_eq!((remote.web.requests(is_call).len(), remote.to("/answer").len()), (6, 2));
}

#[test]
fn an_unattended_login_stays_bound_when_its_old_token_is_refused_as_a_bearer_one() {
    let remote = Remote::guarded(bound());
    let settings = json!({"flow": "client_credentials", "client_id": "c", "client_secret": "planted-client-secret"});
    let world = remote.world(oauth(settings));
    assert_eq!(world.ok("call r.whoami"), "you");

    remote.script().intercept = Some(|request| {
        is_call(request).then(|| respond(401, &[("www-authenticate", r#"Bearer error="invalid_token""#)], ""))
    });
    world.run("call r.whoami").ends(1, &["refused its login"]);
    let proofs: Vec<_> = remote.to("/token").iter().map(|request| proof(request)["jwk"].is_object()).collect();
    assert_eq!(proofs, [true; 2]);
}

#[test]
fn a_dpop_challenge_asks_for_scopes_as_a_bearer_one_does() {
    let (remote, world) = logged_in(Script { challenge_scope: Some("first"), ..bound() });
    world.ok("restart");
    world.run("call r.admin").ends(1, &["scope `admin`"]);
    log_in(&world, "r").ok();

    assert_eq!(remote.to("/authorize")[1].field("scope"), "first admin");
    assert_eq!(world.ok("call r.admin"), "you");
}

#[test]
fn a_refused_proof_names_its_cause_and_costs_no_login() {
    let (remote, world) = logged_in(Script { is_stateless: true, ..bound() });
    remote.script().header = Some(LONG_AGO);
    remote.script().intercept = Some(|request| is_call(request).then(|| refusal("invalid_dpop_proof", "")));
    world.run("call r.whoami").ends(1, &["the login is kept", "clock is", "ahead of"]);
    assert_eq!(remote.refreshes().len(), 0);

    remote.script().intercept = None;
    remote.script().access_tokens.clear();
    remote.script().token_errors = vec![(400, json!({"error": "invalid_request"}))];
    world.run("call r.whoami").ends(1, &["the login is kept", "invalid_request", "clock is"]);
    eventually(|| world.run("call r.whoami").code, |code| *code == Some(0));

    remote.script().header = None;
    remote.script().intercept =
        Some(|request| is_call(request).then(|| respond(401, &[("www-authenticate", "Bearer")], "")));
    world.run("call r.whoami").ends(1, &["refused its login", r#""dpop": false"#]);

    remote.script().resource_metadata = json!({"dpop_bound_access_tokens_required": true});
    remote.script().metadata = json!({"dpop_signing_alg_values_supported": "PS256"});
    world.run("mcp auth r").ends(1, &["ES256", r#""dpop": false"#]);

    let requires_proof: Intercept =
        |request| (request.path == "/token").then(|| json_response(400, json!({"error": "invalid_dpop_proof"})));
    let remote = Remote::guarded(Script { intercept: Some(requires_proof), ..Script::default() });
    log_in(&remote.world(json!({})), "r").ends(1, &[r#""dpop": true"#]);
}

#[test]
fn a_stored_login_of_version_2_is_renewed_with_both_of_its_keys() {
    let remote =
        Remote::guarded(Script { refresh_tokens: [("stored-refresh".into(), "read".into())].into(), ..bound() });
    let world = remote.world(oauth(json!({"client_id": "stored-client", "private_key": private_key_pem().0})));
    let sample = include_str!("samples/version-2/login-bound-to-a-key.json");
    world.write("home/mcp/tokens/r.json", sample.replace("http://sample.invalid", &remote.web.url("")));

    assert_eq!(world.ok("call r.whoami"), "you");
    let refresh = &remote.refreshes()[0];
    assert_eq!(proof(refresh)["jwk"]["x"], "4oGVoMv-2FyL-GCDQ44NaxZYloAwIHl-NuIeDybRYPg");
    assert_eq!(members_of(refresh.field("client_assertion"))["sub"], "stored-client");
}
