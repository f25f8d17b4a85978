//! `private_key_jwt`. The interop tests have a real issuer check the signatures, for each kind of key.

use std::collections::HashSet;

use crate::support::jwt::{members_of, private_key_pem};
use crate::support::remote::{Intercept, Remote, Script, log_in, logged_in, oauth};
use crate::support::*;

fn set_oauth(world: &World, remote: &Remote, settings: Value) {
    let entry = merged(json!({"url": remote.url()}), oauth(merged(json!({"client_id": "mine"}), settings)));
    world.configure(json!({"mcpServers": {"r": entry}}));
}

#[test]
fn each_request_to_the_issuer_has_a_new_assertion_and_the_key_goes_nowhere() {
    let remote = Remote::guarded(Script::default());
    let (pem, piece) = private_key_pem();
    let world = World::new();
    world.write("home/.env", format!("SIGNER='{}'\n", pem.replace('\n', "\\n")));
    set_oauth(&world, &remote, json!({"private_key_env": "SIGNER", "key_id": "k1"}));

    world.ok("mcp auth r --device");
    log_in(&world, "r").ok();
    remote.script().access_tokens.clear();
    assert_eq!(world.ok("call r.whoami"), "you");
    lacks(world.read("home/mcp/tokens/r.json") + &world.ok("mcp get r") + &world.ok("logs"), &[&piece]);
    world.run("mcp logout r").ends(0, &["revoked"]);

    let requests = ["/device", "/token", "/revoke"].map(|path| remote.to(path)).concat();
    let mut ids = HashSet::new();
    for request in &requests {
        let jwt = members_of(request.field("client_assertion"));
        let stated = ["alg", "kid", "iss", "sub", "aud"].map(|name| jwt[name].clone());
        assert_eq!(stated, ["ES256", "k1", "mine", "mine", &remote.web.url("")]);
        assert_eq!(request.field("client_assertion_type"), "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
        ids.insert(jwt["jti"].to_string());
    }
    assert_eq!((requests.len(), ids.len()), (6, 6));

    set_oauth(&world, &remote, json!({"private_key": pem, "key_id": "k1", "assertion_audience": "endpoint"}));
    for shown in [world.ok("mcp get r"), world.ok("mcp export")] {
        has(&shown, &["k1"]);
        lacks(&shown, &[&piece]);
    }
    remote.script().intercept = Some(|request| {
        let echo = json!({"error": "invalid_client", "error_description": request.field("client_assertion")});
        (request.path == "/token").then(|| web::json_response(401, echo))
    });
    log_in(&world, "r").ends(1, &["invalid_client ([secret])", "`key_id`"]);
    assert_eq!(members_of(remote.to("/token")[3].field("client_assertion"))["aud"], remote.web.url("/token"));
}

#[test]
fn a_key_that_cannot_be_used_gets_its_remedy_and_costs_no_login() {
    let remote = Remote::guarded(Script::default());
    let (pem, piece) = private_key_pem();
    let world = World::new();
    set_oauth(&world, &remote, json!({"private_key_file": "~/client.pem"}));
    world.run("mcp auth r").ends(1, &["client.pem does not exist"]);

    for (text, remedy) in [
        (pem.replace("PRIVATE", "ENCRYPTED PRIVATE"), "openssl pkey"),
        (pem.replacen('\n', "\nProc-Type: 4,ENCRYPTED\n", 1), "openssl pkey"),
        (pem.replace("PRIVATE", "OPENSSH PRIVATE"), "ssh-keygen"),
        (pem.replace("PRIVATE", "PUBLIC"), "is a public key"),
        (pem.replace("PRIVATE KEY", "CERTIFICATE"), "is a certificate"),
        (pem[..150].into(), "cut short"),
        (json!({"kty": "EC", "x": piece}).to_string(), "is a public key"),
        (format!(r#"{{"kty": "EC", "d": {piece}"#), "not valid JSON"),
        (piece.clone(), "PEM or as a JWK"),
    ] {
        world.write("user/client.pem", text);
        let outcome = world.run("mcp auth r");
        outcome.ends(1, &["client.pem", remedy]);
        lacks(outcome.stderr, &[&piece]);
    }

    world.write("user/client.pem", format!("\u{feff}{}", pem.replace('\n', "\r\n")));
    log_in(&world, "r").ok();
    has(world.ok("mcp export"), &["~/client.pem"]);
    world.ok("stop");
    remote.script().access_tokens.clear();
    for (settings, remedy) in [
        (json!({}), "no longer in the server's `auth`"),
        (json!({"private_key": pem, "signing_algorithm": "RS256"}), "set `signing_algorithm` to ES256"),
        (json!({"private_key_file": pem}), "takes a path"),
        (json!({"private_key": "~/client.pem"}), "put its path in `private_key_file`"),
        (json!({"private_key_env": pem}), "`private_key_env` takes the name"),
        (json!({"private_key": pem, "client_secret": "x"}), "keep one"),
    ] {
        set_oauth(&world, &remote, settings);
        let outcome = world.run("call r.whoami");
        has(&outcome.stderr, &[remedy]);
        lacks(outcome.stderr + &world.run("mcp get r").stdout + &world.run("mcp export").stdout, &[&piece]);
    }

    set_oauth(&world, &remote, json!({"private_key_file": "client.pem"}));
    assert_eq!(world.ok("call r.whoami"), "you");
}

#[test]
fn an_issuer_that_registers_a_client_for_a_key_that_it_was_not_given_still_logs_it_in() {
    let registered: Intercept = |request| {
        let client = json!({"client_id": "made", "token_endpoint_auth_method": "private_key_jwt"});
        (request.path == "/register").then(|| web::json_response(201, client))
    };
    let (_remote, world) = logged_in(Script { intercept: Some(registered), ..Script::default() });
    assert_eq!(world.ok("call r.whoami"), "you");
}
