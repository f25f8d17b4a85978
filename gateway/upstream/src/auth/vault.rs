//! Where logins and secrets are written. With `credential_store: "keyring"` the files are sealed
//! with one key that the OS keyring holds, because some keyrings cannot hold a whole token.

use std::fs::TryLockError;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chacha20poly1305::aead::{Aead, OsRng};
use chacha20poly1305::{AeadCore, KeyInit, XChaCha20Poly1305, XNonce};
use clotho_shared::blocking::run_blocking;
use clotho_shared::config::CredentialStore;
use clotho_shared::files::{self, Draft, Stored};
use clotho_shared::{Home, digest};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

/// A locked keyring may wait for ever on a prompt that nobody sees.
const KEYRING_TIMEOUT: Duration = Duration::from_secs(8);
/// Another process holds a login's lock for as long as its issuer takes to answer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(90);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);
/// Far more than a login with long tokens takes, sealed or not.
const RESERVED_BYTES: usize = 64 << 10;
const NONCE_LENGTH: usize = 24;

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
        *self.store.lock() = Some(store);
        let misplaced = || {
            let logins =
                std::fs::read_dir(self.home.logins()).into_iter().flatten().flatten().map(|entry| entry.path());
            let logins = logins.filter(|path| path.extension().is_some_and(|ending| ending == "json"));
            let paths = logins.chain([self.home.secrets()]);
            Vec::from_iter(paths.filter(|path| path.exists() && is_sealed(path) != (store == CredentialStore::Keyring)))
        };
        for path in run_blocking(misplaced) {
            let _lock = self.lock(&path).await?;
            if let Some(bytes) = self.read(&path).await? {
                self.write(&path, bytes, None).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn load<T: Stored>(&self, path: &Path) -> Result<Option<T>> {
        self.read(path).await?.map(|bytes| T::decode(&bytes, path)).transpose()
    }

    pub(super) async fn save(&self, path: &Path, value: &impl Stored) -> Result<()> {
        self.write(path, value.encode()?, None).await
    }

    /// Secures room on the disk for [`Self::save_reserved`], before something is spent that must then be saved.
    pub(super) async fn reserve(&self, path: &Path) -> Result<Draft> {
        self.check_writable().await?;
        let path = path.to_owned();
        spawn_blocking(move || Draft::create(&path).and_then(|draft| draft.reserve(RESERVED_BYTES).map(|()| draft)))
            .await?
    }

    pub(super) async fn save_reserved(&self, path: &Path, value: &impl Stored, room: Option<Draft>) -> Result<()> {
        self.write(path, value.encode()?, room).await
    }

    /// Fails if a save would, so that a person is not sent through a login for nothing.
    pub(super) async fn check_writable(&self) -> Result<()> {
        if *self.store.lock() == Some(CredentialStore::Keyring) {
            self.own_cipher().await?;
        }
        Ok(())
    }

    pub(super) async fn lock(&self, path: &Path) -> Result<FileLock> {
        let folder = self.home.path().join("mcp/locks");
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
                    anyhow::bail!("{}: another process holds it; end that one", cannot_lock())
                }
                locked => return locked.map(|()| FileLock { _file: file }).with_context(cannot_lock),
            }
        }
    }

    async fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some(text) = run_blocking(|| files::read_text(path))? else { return Ok(None) };
        let Ok(Sealed { sealed, key }) = Sealed::decode(text.as_bytes(), path) else { return Ok(Some(text.into())) };
        let cipher = match self.cipher.get().filter(|_| key == self.key_name()) {
            Some(cipher) => cipher.clone(),
            None => fetch_cipher(key, false).await?,
        };
        let bytes = BASE64_STANDARD.decode(sealed).ok();
        let opened = bytes.as_ref().and_then(|bytes| bytes.split_at_checked(NONCE_LENGTH));
        let opened = opened.and_then(|(nonce, body)| cipher.decrypt(XNonce::from_slice(nonce), body).ok());
        opened
            .map(Some)
            .with_context(|| format!("the key in the keyring does not open {}; move that file away", path.display()))
    }

    async fn write(&self, path: &Path, mut bytes: Vec<u8>, room: Option<Draft>) -> Result<()> {
        let store = *self.store.lock();
        if store.map_or_else(|| run_blocking(|| is_sealed(path)), |store| store == CredentialStore::Keyring) {
            let nonce = XChaCha20Poly1305::generate_nonce(&mut OsRng);
            let body =
                self.own_cipher().await?.encrypt(&nonce, bytes.as_slice()).map_err(|_| anyhow!("cannot seal it"))?;
            bytes = Sealed { sealed: BASE64_STANDARD.encode([nonce.as_slice(), &body].concat()), key: self.key_name() }
                .encode()?;
        }
        let path = path.to_owned();
        spawn_blocking(move || room.map_or_else(|| Draft::create(&path), Ok)?.commit(&bytes)).await?
    }

    async fn own_cipher(&self) -> Result<&XChaCha20Poly1305> {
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
    matches!(Sealed::load(path), Ok(Some(_)))
}

async fn fetch_cipher(name: String, may_create: bool) -> Result<XChaCha20Poly1305> {
    let fetch = move || {
        let entry = keyring::Entry::new("clotho", &name)?;
        match entry.get_password() {
            Err(keyring::Error::NoEntry) if may_create => {
                let key = BASE64_STANDARD.encode(XChaCha20Poly1305::generate_key(&mut OsRng));
                entry.set_password(&key).map(|()| key)
            }
            found => found,
        }
    };
    // A thread of its own: the runtime would wait for a blocking task at exit.
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || sender.send(fetch())).context("cannot start a thread for the keyring")?;
    let key = match tokio::time::timeout(KEYRING_TIMEOUT, receiver).await {
        Ok(Ok(Ok(key))) => key,
        Ok(Ok(Err(keyring::Error::NoEntry))) => {
            anyhow::bail!("the keyring no longer has clotho's key; restore it, or log out and in again")
        }
        Ok(Ok(Err(keyring::Error::NoStorageAccess(_)))) | Ok(Err(_)) | Err(_) => {
            anyhow::bail!("the keyring is locked; unlock it, and clotho will go on")
        }
        Ok(Ok(Err(error))) => anyhow::bail!(
            "no keyring can be reached ({error}); run `clotho restart` in a desktop session, or set `credential_store` to \"file\""
        ),
    };
    let cipher = BASE64_STANDARD.decode(key).ok().and_then(|key| XChaCha20Poly1305::new_from_slice(&key).ok());
    cipher.context("clotho's key in the keyring is damaged")
}
