//! Reads a private key in the forms that people have it in. No error quotes the text.

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::rsa::{KeyPairComponents, PublicKeyComponents};
use aws_lc_rs::signature::{EcdsaKeyPair, Ed25519KeyPair, RsaKeyPair};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;

use super::signing_key::{CURVES, KeyPair};

const PEM_START: &str = "-----BEGIN ";
const NOT_A_KEY: &str = "it is not a private key; give one as PEM or as a JWK";
const IS_PUBLIC: &str = "it is a public key, which is for the issuer; give the private key of that pair";
const UNUSABLE: &str =
    "it is damaged, or of a kind that is not supported; use RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519";

pub(super) struct PrivateKey {
    pub(super) pair: KeyPair,
    /// A JWK may state these two.
    pub(super) id: Option<String>,
    pub(super) algorithm: Option<String>,
}

pub(super) fn read(text: &str) -> Result<PrivateKey> {
    let text = text.trim_start_matches('\u{feff}').trim();
    ensure!(!text.is_empty(), "it is empty");
    if text.starts_with('{') && !text.contains(PEM_START) {
        return read_jwk(text);
    }

    // Base64 has no dot, and a key in it never starts with a slash.
    let is_path = !text.contains(PEM_START) && (text.starts_with(['/', '~']) || text.contains('.'));
    ensure!(!is_path || text.contains('\n'), "{NOT_A_KEY}, or put its path in `private_key_file`");

    // In a variable, line breaks are often written as escapes.
    let text = text.replace("\\r", "").replace("\\n", "\n");
    let pair = if text.contains(PEM_START) { read_pem(&text)? } else { read_base64(&text).context(NOT_A_KEY)? };
    Ok(PrivateKey { pair, id: None, algorithm: None })
}

/// Takes the first private key, since certificates or a curve's parameters may come before it.
fn read_pem(text: &str) -> Result<KeyPair> {
    let sections: Vec<_> = text.split(PEM_START).skip(1).filter_map(|section| section.split_once("-----")).collect();
    let find = |kind: &str| sections.iter().find(|(label, _)| label.contains(kind));
    let Some((label, rest)) = find("PRIVATE KEY") else {
        ensure!(find("CERTIFICATE").is_none(), "it is a certificate; give the private key that it was made with");
        bail!(if find("PUBLIC KEY").is_some() { IS_PUBLIC } else { NOT_A_KEY });
    };

    ensure!(
        !label.contains("ENCRYPTED") && !rest.trim_start().starts_with("Proc-Type:"),
        "it is encrypted; store it decrypted, with `openssl pkey -in FILE | clotho secret set NAME`, and set `private_key_env`"
    );
    ensure!(
        !label.contains("OPENSSH"),
        "it is in OpenSSH's format; convert a copy with `ssh-keygen -p -m PKCS8 -f FILE`"
    );
    let (body, _) = rest
        .split_once("-----END")
        .context("it is cut short; in a .env file, put quotes around a value of several lines")?;
    read_base64(body).context(UNUSABLE)
}

/// PKCS#8, PKCS#1 or SEC1, whatever its label said.
fn read_base64(body: &str) -> Option<KeyPair> {
    let body: String = body.split_whitespace().collect();
    let der = BASE64_STANDARD_NO_PAD.decode(body.trim_end_matches('=')).ok()?;

    if let Ok(pair) = RsaKeyPair::from_pkcs8(&der).or_else(|_| RsaKeyPair::from_der(&der)) {
        return Some(KeyPair::Rsa(pair));
    }
    if let Ok(pair) = Ed25519KeyPair::from_pkcs8(&der) {
        return Some(KeyPair::Ed25519(pair));
    }
    CURVES.into_iter().find_map(|(_, algorithm, curve)| {
        let pair = EcdsaKeyPair::from_private_key_der(curve, &der).ok()?;
        Some(KeyPair::Ecdsa { pair, algorithm })
    })
}

fn read_jwk(text: &str) -> Result<PrivateKey> {
    let document: Value = serde_json::from_str(text).ok().context("it is not valid JSON, as a JWK must be")?;
    let jwk = match document["keys"].as_array().map(Vec::as_slice) {
        Some([only]) => only,
        Some(keys) => bail!("it is a set of {} keys; give one of them", keys.len()),
        None => &document,
    };
    ensure!(matches!(jwk["kty"].as_str(), Some("RSA" | "EC" | "OKP")), NOT_A_KEY);
    ensure!(jwk["d"].is_string(), IS_PUBLIC);

    let stated = |name: &str| jwk[name].as_str().map(String::from);
    Ok(PrivateKey { pair: pair_of_jwk(jwk).context(UNUSABLE)?, id: stated("kid"), algorithm: stated("alg") })
}

fn pair_of_jwk(jwk: &Value) -> Option<KeyPair> {
    let part = |name: &str| BASE64_URL_SAFE_NO_PAD.decode(jwk[name].as_str()?.trim_end_matches('=')).ok();
    if jwk["kty"] == "RSA" {
        let components = KeyPairComponents {
            public_key: PublicKeyComponents { n: part("n")?, e: part("e")? },
            d: part("d")?,
            p: part("p")?,
            q: part("q")?,
            dP: part("dp")?,
            dQ: part("dq")?,
            qInv: part("qi")?,
        };
        return RsaKeyPair::from_components(&components).ok().map(KeyPair::Rsa);
    }
    if jwk["crv"] == "Ed25519" {
        return Ed25519KeyPair::from_seed_and_public_key(&part("d")?, &part("x")?).ok().map(KeyPair::Ed25519);
    }

    let (_, algorithm, curve) = CURVES.into_iter().find(|(name, ..)| jwk["crv"] == *name)?;
    let uncompressed_point = [vec![4], part("x")?, part("y")?].concat();
    let pair = EcdsaKeyPair::from_private_key_and_public_key(curve, &part("d")?, &uncompressed_point).ok()?;
    Some(KeyPair::Ecdsa { pair, algorithm })
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn a_key_is_read_however_its_lines_are_broken_and_never_quoted_when_cut(
            line_break in prop::sample::select(vec!["\n", "\r\n", "\\n", "\\r\\n", " ", "\n\t", ""]),
            width in 1..100_usize,
            kept in 0..150_usize,
        ) {
            let der = EcdsaKeyPair::generate(CURVES[0].2).unwrap().to_pkcs8v1().unwrap();
            let body = BASE64_STANDARD.encode(der);
            let pem = |body: &str| {
                let lines: Vec<_> = body.as_bytes().chunks(width).map(String::from_utf8_lossy).collect();
                let body = lines.join(line_break);
                ["\u{feff}-----BEGIN PRIVATE KEY-----", &body, "-----END PRIVATE KEY-----"].join(line_break)
            };

            prop_assert!(read(&pem(&body)).is_ok());
            prop_assert_eq!(read(&pem(&body[..kept])).err().unwrap().to_string(), UNUSABLE);
        }
    }
}
