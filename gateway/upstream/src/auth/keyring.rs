//! The key that seals the vault's files, as the OS keyring holds it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chacha20poly1305::aead::OsRng;
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use tokio::sync::oneshot;

const SERVICE: &str = "clotho";
/// A locked keyring may wait forever on a prompt that nobody sees.
const KEYRING_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) async fn fetch_cipher(name: String, may_create: bool) -> Result<XChaCha20Poly1305> {
    let key = in_keyring(move || read_key(&name, may_create)).await?;
    let key = key.context("the keyring no longer has clotho's key; restore it, or log out and in again")?;
    let cipher = BASE64_STANDARD.decode(key).ok().and_then(|key| XChaCha20Poly1305::new_from_slice(&key).ok());
    cipher.context("clotho's key in the keyring is damaged")
}

pub(super) async fn delete_key(name: String) -> Result<()> {
    in_keyring(move || keyring::Entry::new(SERVICE, &name)?.delete_credential()).await.map(drop)
}

/// Returns `None` if the keyring has no such key.
async fn in_keyring<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, keyring::Error> + Send + 'static,
) -> Result<Option<T>> {
    // This gets a thread of its own, because the runtime would wait for a blocking task at exit.
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new().spawn(move || sender.send(work())).context("cannot start a thread for the keyring")?;

    match tokio::time::timeout(KEYRING_TIMEOUT, receiver).await.ok().and_then(Result::ok) {
        Some(Ok(done)) => Ok(Some(done)),
        Some(Err(keyring::Error::NoEntry)) => Ok(None),
        Some(Err(keyring::Error::NoStorageAccess(_))) | None => {
            bail!("the keyring is locked; unlock it, and clotho will continue")
        }
        Some(Err(error)) => bail!(
            "no keyring can be reached ({error}); run `clotho restart` in a desktop session, or set `credential_store` to \"file\""
        ),
    }
}

/// Returns the key in Base64. This blocks.
fn read_key(name: &str, may_create: bool) -> Result<String, keyring::Error> {
    let entry = keyring::Entry::new(SERVICE, name)?;
    match entry.get_password() {
        Err(keyring::Error::NoEntry) if may_create => {
            let key = BASE64_STANDARD.encode(XChaCha20Poly1305::generate_key(&mut OsRng));
            entry.set_password(&key)?;
            Ok(key)
        }
        outcome => outcome,
    }
}
