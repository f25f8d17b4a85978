//! Where logins and secrets are written. With `credential_store: "keyring"` the files are sealed
//! with one key that the OS keyring holds, because some keyrings cannot hold a whole token.

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chacha20poly1305::aead::{Aead, OsRng};
use chacha20poly1305::{AeadCore, XChaCha20Poly1305, XNonce};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::CredentialStore;
use clotho_shared::files::{self, Draft, Stored};
use clotho_shared::{Home, digest};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

#[cfg(feature = "keyring")]
use super::keyring::{delete_key, fetch_cipher};

/// Another process holds a login's lock for as long as its issuer takes to answer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(90);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);
/// Far more than a login with long tokens takes, sealed or not.
const RESERVED_BYTES: usize = 64 << 10;
const NONCE_LENGTH: usize = 24;
const NO_KEYRING_SUPPORT: &str = "this build of clotho has no keyring support; use a build with the `keyring` feature, \
    or set `credential_store` to \"file\" and move away any files that were encrypted with the keyring";

pub struct Vault {
    home: Home,
    /// Unknown while no config has loaded; each file then stays in the store that it is in.
    store: Mutex<Option<CredentialStore>>,
    cipher: OnceCell<XChaCha20Poly1305>,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    sealed: String,
    /// The key's name in the keyring. It travels with the file, so that a home can be moved.
    key: String,
}

impl Stored for Sealed {
    const VERSION: u32 = 1;
}

/// Holding it keeps every other task and process from changing that file.
pub(super) struct FileLock {
    _file: std::fs::File,
}

impl Vault {
    pub fn new(home: Home) -> Self {
        Self { home, store: Mutex::new(None), cipher: OnceCell::new() }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Chooses the store, and moves every login and secret that is in the other one.
    pub async fn use_store(&self, store: CredentialStore) -> Result<()> {
        // The choice is kept even if it fails, so that a secret that is meant for the keyring is never saved unsealed.
        *self.store.lock() = Some(store);
        if store == CredentialStore::Keyring && !cfg!(feature = "keyring") {
            bail!(NO_KEYRING_SUPPORT);
        }

        for path in run_blocking(|| self.files_outside(store)) {
            let _lock = self.lock(&path).await?;
            if let Some(bytes) = self.read(&path).await? {
                self.write(&path, bytes, None).await?;
            }
        }
        Ok(())
    }

    /// Deletes this home's key from the keyring, after which no sealed file opens.
    pub async fn delete_key(&self) -> Result<()> {
        delete_key(self.key_name()).await
    }

    /// The logins and secrets that are not in this store. This blocks.
    fn files_outside(&self, store: CredentialStore) -> Vec<PathBuf> {
        let logins = self.home.stored_logins().into_iter().map(|(_, file)| file);
        let should_be_sealed = store == CredentialStore::Keyring;
        logins
            .chain([self.home.secrets()])
            .filter(|path| path.exists() && is_sealed(path) != should_be_sealed)
            .collect()
    }

    pub(super) async fn load<T: Stored>(&self, path: &Path) -> Result<Option<T>> {
        let Some(bytes) = self.read(path).await? else { return Ok(None) };
        T::decode(&bytes, path).map(Some)
    }

    pub(super) async fn save(&self, path: &Path, value: &impl Stored) -> Result<()> {
        self.write(path, value.encode()?, None).await
    }

    /// Reserves disk space for [`Self::save_reserved`], before a single-use token is exchanged for one that must be
    /// saved.
    pub(super) async fn reserve(&self, path: &Path) -> Result<Draft> {
        self.check_writable().await?;
        let path = path.to_owned();
        let reserve = move || {
            let draft = Draft::create(&path)?;
            draft.reserve(RESERVED_BYTES)?;
            Ok(draft)
        };
        spawn_blocking(reserve).await?
    }

    pub(super) async fn save_reserved(&self, path: &Path, value: &impl Stored, reserved: Option<Draft>) -> Result<()> {
        self.write(path, value.encode()?, reserved).await
    }

    /// Fails if a save would, so that the user is not sent through a login for nothing.
    pub(super) async fn check_writable(&self) -> Result<()> {
        if *self.store.lock() == Some(CredentialStore::Keyring) {
            self.home_cipher().await?;
        }
        Ok(())
    }

    pub(super) async fn lock(&self, path: &Path) -> Result<FileLock> {
        let folder = self.home.locks();
        let path = folder.join(&digest(path.as_os_str().as_encoded_bytes())[..16]);
        let cannot_lock = || format!("cannot lock {}", path.display());
        let open = || {
            files::create_private_folder(&folder)?;
            files::private_append().open(&path).with_context(cannot_lock)
        };
        let file = run_blocking(open)?;

        // Polling holds no thread, and stops when the caller does.
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    tokio::time::sleep(LOCK_POLL_INTERVAL).await
                }
                Err(TryLockError::WouldBlock) => {
                    let seconds = LOCK_TIMEOUT.as_secs();
                    bail!("{}: another process has held its lock for {seconds} s; end that one", cannot_lock())
                }
                locked => return locked.map(|()| FileLock { _file: file }).with_context(cannot_lock),
            }
        }
    }

    async fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some(text) = run_blocking(|| files::read_text(path))? else { return Ok(None) };
        if !has_sealed_field(&text) {
            return Ok(Some(text.into()));
        }
        let Sealed { sealed, key } = Sealed::decode(text.as_bytes(), path)?;
        let cipher = match self.cipher.get().filter(|_| key == self.key_name()) {
            Some(cipher) => cipher.clone(),
            None => fetch_cipher(key, false).await?,
        };

        let bytes = unseal(&cipher, &sealed)
            .with_context(|| format!("the key in the keyring does not open {}; move that file away", path.display()))?;
        Ok(Some(bytes))
    }

    async fn write(&self, path: &Path, mut bytes: Vec<u8>, reserved: Option<Draft>) -> Result<()> {
        let store = *self.store.lock();
        let should_seal = match store {
            Some(store) => store == CredentialStore::Keyring,
            None => run_blocking(|| is_sealed(path)),
        };
        if should_seal {
            let sealed = seal(self.home_cipher().await?, &bytes)?;
            bytes = Sealed { sealed, key: self.key_name() }.encode()?;
        }

        let path = path.to_owned();
        let commit = move || match reserved {
            Some(draft) => draft.commit(&bytes),
            None => files::write_atomically(&path, &bytes),
        };
        spawn_blocking(commit).await?
    }

    async fn home_cipher(&self) -> Result<&XChaCha20Poly1305> {
        let fetch = async || {
            // Two processes must not each make a key.
            let _lock = self.lock(self.home.path()).await?;
            fetch_cipher(self.key_name(), true).await
        };
        self.cipher.get_or_try_init(fetch).await
    }

    fn key_name(&self) -> String {
        self.home.path().display().to_string()
    }
}

fn is_sealed(path: &Path) -> bool {
    files::read_text(path).is_ok_and(|text| text.is_some_and(|text| has_sealed_field(&text)))
}

/// A sealed file that is damaged must be an error. Read as a plain one, it would be empty, and be overwritten.
fn has_sealed_field(text: &str) -> bool {
    serde_json::from_str::<serde_json::Value>(text).is_ok_and(|file| file.get("sealed").is_some())
}

/// Returns the nonce and the ciphertext, in Base64.
fn seal(cipher: &XChaCha20Poly1305, bytes: &[u8]) -> Result<String> {
    let nonce = XChaCha20Poly1305::generate_nonce(&mut OsRng);
    let ciphertext = cipher.encrypt(&nonce, bytes).map_err(|_| anyhow!("cannot encrypt it"))?;
    Ok(BASE64_STANDARD.encode([nonce.as_slice(), &ciphertext].concat()))
}

fn unseal(cipher: &XChaCha20Poly1305, sealed: &str) -> Option<Vec<u8>> {
    let bytes = BASE64_STANDARD.decode(sealed).ok()?;
    let (nonce, ciphertext) = bytes.split_at_checked(NONCE_LENGTH)?;
    cipher.decrypt(XNonce::from_slice(nonce), ciphertext).ok()
}

#[cfg(not(feature = "keyring"))]
async fn fetch_cipher(_name: String, _may_create: bool) -> Result<XChaCha20Poly1305> {
    bail!(NO_KEYRING_SUPPORT)
}

#[cfg(not(feature = "keyring"))]
async fn delete_key(_name: String) -> Result<()> {
    bail!(NO_KEYRING_SUPPORT)
}

#[cfg(test)]
mod tests {
    use chacha20poly1305::KeyInit;

    use super::*;

    #[test]
    fn the_sealed_sample_opens_with_its_key_alone() {
        let sample = include_bytes!("../../../../tests/samples/version-2/sealed-secrets.json");
        let Sealed { sealed, .. } = Sealed::decode(sample, Path::new("secrets.json")).unwrap();
        let open = |key: [u8; 32]| unseal(&XChaCha20Poly1305::new(&key.into()), &sealed);
        assert_eq!(open([7; 32]).unwrap(), br#"{"version": 1, "secrets": {"PIN": "stored-pin"}}"#);
        assert_eq!(open([8; 32]), None);
    }
}
