//! How the endpoint finds an issuer's keys, and what it does when they change or cannot be had.

use std::time::Instant;

use base64::prelude::*;

use crate::bundles::project;
use crate::endpoint_http::Http;
use crate::endpoint_oauth::{answer, config, endpoint};
use crate::replicas::await_ready;
use crate::support::jwt::{Issuer, Key, RESOURCE, now};
use crate::support::web::{Web, json_response, respond};
use crate::support::*;

#[test]
fn metadata_is_found_wherever_an_issuer_keeps_it_and_an_edit_replaces_the_issuer() {
    let (world, http) = endpoint(Value::Null);
    let issuers = [
        ("/", "/.well-known/openid-configuration"),
        ("/realm", "/.well-known/oauth-authorization-server/realm"),
        ("/realm", "/.well-known/openid-configuration/realm"),
        ("/realm", "/realm/.well-known/oauth-authorization-server"),
        ("/realm/", "/realm/.well-known/openid-configuration"),
    ]
    .map(|(path, metadata_path)| Issuer::at(path, metadata_path));
    let tokens = issuers.each_ref().map(|issuer| issuer.token(json!({})));

    for (issuer, token) in issuers.iter().zip(&tokens) {
        world.configure(config(issuer.settings(json!({"issuer": issuer.name.trim_end_matches('/')}))));
        world.ok("reload");
        assert_eq!(http.with(token.clone()).status(&[]), 200, "{:?}", issuer.web.requests(|_| true));

        let (_, _, metadata) = web::get(&http.url.replace("/mcp", "/.well-known/oauth-protected-resource"));
        has(metadata, &[&json!([issuer.name]).to_string()]);
    }
    assert_eq!(http.with(tokens[0].clone()).status(&[]), 401);
}

#[test]
fn each_kind_of_key_signs_for_its_own_use_among_keys_that_are_not_understood() {
    let issuer = Issuer::start();
    let [p256, p384, ed, for_encryption, pinned] = ["ES256", "ES384", "EdDSA", "ES256", "RS256"].map(Key::new);
    let modulus = BASE64_URL_SAFE_NO_PAD.decode(issuer.key.jwk(json!({}))["n"].as_str().unwrap()).unwrap();
    issuer.publish(json!([
        "junk",
        {"kty": "AKP", "alg": "ML-DSA-44", "pub": "AA"},
        {"kty": "EC", "crv": "P-256", "x": "AA", "y": "AA"},
        {"kty": "OKP", "crv": "Ed25519", "x": "AA"},
        {"kty": "RSA", "n": "", "e": ""},
        {"kty": "oct", "k": jwt::encode(p256.public())},
        for_encryption.jwk(json!({"use": "enc"})),
        pinned.jwk(json!({"alg": "RS256", "kid": "pinned"})),
        issuer.key.jwk(json!({"n": BASE64_URL_SAFE.encode([&[0], &modulus[..]].concat())})),
        p256.jwk(json!({"kid": "p", "use": "sig", "alg": "ES256"})),
        p384.jwk(json!({"key_ops": ["verify"]})),
        ed.jwk(json!({"kid": "e"})),
    ]));
    let (_world, http) = endpoint(issuer.settings(json!({})));

    for (key, header, expected) in [
        (&issuer.key, json!({"alg": "RS256"}), 200),
        (&issuer.key, json!({"alg": "PS256", "kid": "unlisted", "typ": "at+jwt", "ver": 1}), 200),
        (&p256, json!({"alg": "ES256", "kid": "p"}), 200),
        (&p384, json!({"alg": "ES384"}), 200),
        (&ed, json!({"alg": "EdDSA"}), 200),
        (&pinned, json!({"alg": "RS256", "kid": "pinned"}), 200),
        (&pinned, json!({"alg": "PS256", "kid": "pinned"}), 401),
        (&p256, json!({"alg": "HS256"}), 401),
        (&for_encryption, json!({"alg": "ES256", "jwk": for_encryption.jwk(json!({}))}), 401),
    ] {
        assert_eq!(http.with(key.sign(header.clone(), &issuer.claims(json!({})))).status(&[]), expected, "{header}");
    }
}

#[test]
fn a_new_key_works_at_once_a_withdrawn_one_stops_and_unknown_ones_share_a_fetch() {
    let began = Instant::now();
    let issuer = Issuer::start();
    let (_world, http) = endpoint(issuer.settings(json!({})));
    let old = http.with(issuer.token(json!({})));
    assert_eq!(old.status(&[]), 200);

    let key = Key::new("ES256");
    let signed_as = |id: &str| http.with(key.sign(json!({"alg": "ES256", "kid": id}), &issuer.claims(json!({}))));
    issuer.publish(json!([key.jwk(json!({"kid": "second"}))]));
    assert_eq!(signed_as("second").status(&[]), 200);
    assert_eq!(old.status(&[]), 401);

    std::thread::scope(|scope| {
        for unknown in (0..40).map(|id| signed_as(&id.to_string())) {
            scope.spawn(move || assert_eq!(unknown.status(&[]), 401));
        }
    });
    assert!(issuer.key_fetches() as u64 <= 1 + began.elapsed().as_secs() / 3);
}

#[test]
fn an_issuer_that_is_down_is_reported_and_stops_only_what_needs_its_keys() {
    let mut issuer = Issuer::start();
    issuer.web.go_down();
    let (world, http) = endpoint(issuer.settings(json!({})));
    let login = http.with(issuer.token(json!({})));

    let (status, challenge, body) = answer(&login);
    assert_eq!((status, &*challenge), (503, ""));
    has(body, &["the issuer's keys cannot be fetched"]);
    let cause = format!("the OAuth issuer {}: it cannot be reached", issuer.name);
    let report = world.run("doctor").stdout;
    has(&report, &[&cause, "→ check `issuer` and that it is up", "nobody can log in"]);
    lacks(report, &["fix it, or remove it"]);
    world.run("status").ends(0, &[&cause, "check `issuer`"]);
    assert_eq!(http.status(&[]), 200);

    issuer.web.come_back();
    assert_eq!(login.status(&[]), 200);
    lacks(world.run("doctor").stdout, &["issuer"]);
    assert_eq!(world.json("status --json")["http_problem"], Value::Null);

    issuer.web.go_down();
    let of_unknown_key = issuer.key.sign(json!({"alg": "RS256", "kid": "second"}), &issuer.claims(json!({})));
    assert_eq!(http.with(of_unknown_key).status(&[]), 503);
    assert_eq!(http.with(issuer.token(json!({"sub": "bob"}))).status(&[]), 200);
    has(world.json("status --json")["http_problem"]["remedy"].as_str().unwrap(), &["its last keys stay in use"]);
}

#[test]
fn a_token_that_no_key_could_make_valid_gets_401_without_the_issuer() {
    let [mut issuer, other] = [Issuer::start(), Issuer::start()];
    issuer.web.go_down();
    let (_world, http) = endpoint(issuer.settings(json!({})));
    for (token, reason) in
        [(other.token(json!({})), "`iss` is not"), (issuer.token(json!({"exp": now() - 1})), "has expired")]
    {
        let (status, _, body) = answer(&http.with(token));
        assert_eq!(status, 401);
        has(body, &[reason]);
    }
}

#[test]
fn a_replica_that_takes_only_logins_is_ready_once_it_has_keys() {
    let mut issuer = Issuer::start();
    issuer.web.go_down();
    let oauth = issuer.settings(json!({})).to_string();
    let world = project("").setting("PORT", "0").setting("LEDGER_KEY", "k").setting("CLOTHO_OAUTH", &oauth);
    let only_logins = world.spawn("serve");
    let output = only_logins.await_output("nobody can log in");
    has(&output, &["everyone who can log in has every tool"]);
    let url = output.split_whitespace().find(|word| word.ends_with("/mcp")).unwrap();

    let world = world.setting("CLOTHO_TOKEN", "planted-token");
    await_ready(&world.spawn("serve"));
    assert_eq!(web::get(&url.replace("/mcp", "/ready")).0, 503);

    issuer.web.come_back();
    assert_eq!(Http { url: url.into(), token: issuer.token(json!({})) }.status(&[]), 200);
    await_ready(&only_logins);
}

#[test]
fn an_issuer_that_answers_wrongly_is_named_with_the_cause() {
    let streams = std::sync::Mutex::new(Vec::new());
    let web = Web::start(move |request| {
        let base = format!("http://{}", request.header("host"));
        match request.path.rsplit('/').next().unwrap() {
            "renamed" => {
                json_response(200, json!({"issuer": format!("{base}/new"), "jwks_uri": format!("{base}/keys")}))
            }
            "keyless" => json_response(200, json!({"issuer": format!("{base}/keyless"), "jwks_uri": "/keys"})),
            "keys" => json_response(200, json!({"keys": []})),
            "huge" => respond(200, &[], " ".repeat(2 << 20)),
            "hung" => {
                let (sender, response) = web::open_stream();
                streams.lock().unwrap().push(sender);
                response
            }
            _ => respond(200, &[], "<html>"),
        }
    });
    let (world, _http) = endpoint(Value::Null);
    for (path, cause) in [
        ("/renamed", "/new; if that is right, set `issuer` to it"),
        ("/keyless", "it publishes no RSA"),
        ("/huge", "larger than the limit of 1 MiB"),
        ("/hung", "has not answered within 5 s"),
        ("/page", "it has no metadata"),
    ] {
        world.configure(config(json!({"issuer": web.url(path), "resource": RESOURCE})));
        eventually(|| world.run("mcp").stderr, |stderr| stderr.contains(cause));
    }

    world.configure(config(Value::Null));
    eventually(|| world.run("mcp").stderr, |stderr| !stderr.contains("issuer"));
}
