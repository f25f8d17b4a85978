//! Files that a model is not shown without permission, wherever they are: `.env` files and private keys.

use std::io::Read;
use std::path::Path;

use clotho_shared::files;

/// A key may follow a chain of certificates.
const SEARCHED_BYTES: usize = 64 << 10;
/// 256 bits in Base64.
const MIN_JWK_KEY_LENGTH: usize = 43;
const KEY_NAMES: [&str; 6] = ["id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk", "id_rsa"];
const KEY_EXTENSIONS: [&str; 5] = ["jks", "key", "p12", "pfx", "ppk"];
/// As in `.env.example`, which is made to be read.
const TEMPLATE_WORDS: [&str; 4] = ["dist", "example", "sample", "template"];

/// Judges by its name, the name of the file that it links to, and its text. This blocks.
pub fn is_secret_file(path: &Path) -> bool {
    let start = || {
        let mut start = Vec::new();
        files::open_regular(path).ok()?.take(SEARCHED_BYTES as u64).read_to_end(&mut start).ok()?;
        Some(start)
    };
    has_secret_name(path)
        || path.canonicalize().is_ok_and(|real| has_secret_name(&real))
        || start().is_some_and(|start| has_private_key(&start))
}

pub(crate) fn has_secret_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);

    let is_env_variant = name.strip_prefix(".env").is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
    let has_env_name = extension == "env" || name == ".envrc" || is_env_variant;
    let is_template = name.split(['.', '-', '_']).any(|word| TEMPLATE_WORDS.contains(&word));
    let has_key_name = KEY_NAMES.contains(&name.as_str()) || KEY_EXTENSIONS.contains(&extension);
    let has_secret_name = (has_env_name && !is_template) || has_key_name;
    // A Python environment is often a folder of such a name.
    has_secret_name && !path.is_dir()
}

/// Whether there is a key, as PEM or as a JWK. Code that only names one has none.
pub(crate) fn has_private_key(text: &[u8]) -> bool {
    let start = &text[..text.len().min(SEARCHED_BYTES)];
    has_pem_key(start) || has_private_jwk(start)
}

/// `d` is the private part of every kind of key pair.
fn has_private_jwk(start: &[u8]) -> bool {
    let is_key_part = |position: usize| {
        let value = start[position + r#""d""#.len()..].trim_ascii_start().strip_prefix(b":");
        let text = value.and_then(|value| value.trim_ascii_start().strip_prefix(b"\"")?.get(..MIN_JWK_KEY_LENGTH));
        text.is_some_and(|text| text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)))
    };
    memchr::memmem::find(start, br#""kty""#).is_some() && memchr::memmem::find_iter(start, r#""d""#).any(is_key_part)
}

/// The header must have a line break after it, in a file of its own or in a string.
fn has_pem_key(start: &[u8]) -> bool {
    memchr::memmem::find_iter(start, "PRIVATE KEY").any(|position| {
        let after = &start[position + "PRIVATE KEY".len()..];
        let after = after.strip_prefix(b" BLOCK").unwrap_or(after).strip_prefix(b"-----");
        after.is_some_and(|after| {
            [&b"\n"[..], b"\r\n", b"\\n", b"\\r\\n"].iter().any(|line_break| after.starts_with(line_break))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn env_files_and_keys_are_told_by_their_names() {
        for name in [".env", ".ENV", ".env.local", ".env-prod", ".env~", "prod.env", ".envrc", "a/id_rsa", "tls.key"] {
            assert!(has_secret_name(Path::new(name)), "{name}");
        }
        for name in [".env.example", "sample.env", "env", "env.rs", ".environment.md", "id_rsa.pub", "key", "ca.pem"] {
            assert!(!has_secret_name(Path::new(name)), "{name}");
        }
    }

    #[test]
    fn a_private_key_is_told_by_its_header() {
        let header = |kind| format!("-----BEGIN {kind}-----");
        assert!(has_private_key(format!("{}\r\nabc", header("OPENSSH PRIVATE KEY")).as_bytes()));
        assert!(has_private_key(format!("{}\n\nabc", header("PGP PRIVATE KEY BLOCK")).as_bytes()));
        assert!(has_private_key(format!(r#"{{"private_key": "{}\nabc"}}"#, header("PRIVATE KEY")).as_bytes()));
        assert!(!has_private_key(format!("{}\nabc", header("PUBLIC KEY")).as_bytes()));
        assert!(!has_private_key(format!("text.starts_with(\"{}\")\n", header("PRIVATE KEY")).as_bytes()));
    }
}
