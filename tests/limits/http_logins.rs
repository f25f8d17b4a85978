//! The tokens and the keys of the issuer in `http.oauth`.

use crate::endpoint_oauth::{answer, config, endpoint};
use crate::support::jwt::{Issuer, Key, RESOURCE, encode};
use crate::support::web::{Web, json_response, respond};
use crate::support::*;

/// A valid token of exactly this length.
fn token_of_length(issuer: &Issuer, length: usize) -> String {
    // Base64 has no text of some lengths, so the header's length varies too.
    let tokens = (0..3).flat_map(|padding| {
        let sign = move |filler: usize| {
            let header = json!({"alg": "RS256", "kid": "first", "pad": "a".repeat(padding)});
            issuer.key.sign(header, &issuer.claims(json!({"filler": "a".repeat(filler)})))
        };
        let estimate = (length - sign(0).len()) * 3 / 4;
        (estimate - 1..=estimate + 1).map(sign)
    });
    tokens.into_iter().find(|token| token.len() == length).unwrap()
}

/// Limit: A JWT; its subject
#[test]
fn a_token_has_at_most_32_kib_and_its_subject_255_bytes() {
    let issuer = Issuer::start();
    let (_world, http) = endpoint(issuer.settings(json!({})));
    let with_subject = |subject: String| issuer.token(json!({"sub": subject}));

    for (longest, too_long, limit) in [
        (token_of_length(&issuer, 32 << 10), token_of_length(&issuer, (32 << 10) + 1), "limit of 32 KiB"),
        (with_subject("é".repeat(127) + "a"), with_subject("é".repeat(128)), "limit of 255 bytes"),
    ] {
        assert_eq!(http.with(longest).status(&[]), 200);
        let (status, _, body) = answer(&http.with(too_long));
        assert_eq!(status, 401);
        has(body, &[limit]);
    }
}

/// Limit: That issuer's signing keys; tokens remembered as verified
#[test]
fn only_the_first_64_signing_keys_are_used() {
    let issuer = Issuer::start();
    let keys = [(); 65].map(|()| Key::new("ES256"));
    let not_for_signing = json!({"kty": "oct", "k": encode("secret")});
    issuer.publish([not_for_signing].into_iter().chain(keys.iter().map(|key| key.jwk(json!({})))).collect());
    let (_world, http) = endpoint(issuer.settings(json!({})));
    let status = |key: &Key| http.with(key.sign(json!({"alg": "ES256"}), &issuer.claims(json!({})))).status(&[]);

    assert_eq!([status(&keys[63]), status(&keys[64])], [200, 401]);
}

/// Limit: Fetching the keys of `http.oauth`'s issuer
#[test]
fn a_document_of_the_issuer_has_at_most_1_mib() {
    let key = Key::new("ES256");
    let keys = json!({"keys": [key.jwk(json!({}))]}).to_string();
    // The last part of the issuer's name is the size of its keys' document.
    let web = Web::start(move |request| {
        let (path, size) = request.path.rsplit_once('/').unwrap();
        let base = format!("http://{}", request.header("host"));
        match path {
            "/keys" => respond(200, &[], " ".repeat(size.parse::<usize>().unwrap() - keys.len()) + &keys),
            _ => json_response(
                200,
                json!({"issuer": format!("{base}/{size}"), "jwks_uri": format!("{base}/keys/{size}")}),
            ),
        }
    });
    let [largest, too_large] = [1 << 20, (1 << 20) + 1].map(|size| web.url(&format!("/{size}")));

    let (world, http) = endpoint(json!({"issuer": largest, "resource": RESOURCE}));
    let claims = json!({"iss": largest, "aud": RESOURCE, "sub": "ada", "exp": jwt::now() + 600});
    assert_eq!(http.with(key.sign(json!({"alg": "ES256"}), &claims)).status(&[]), 200);

    world.configure(config(json!({"issuer": too_large, "resource": RESOURCE})));
    eventually(|| world.run("mcp").stderr, |stderr| stderr.contains("larger than the limit of 1 MiB"));
}
