//! The files that clotho writes for itself.

use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{open_regular, write_atomically};

/// A JSON format of our own. Its files carry a `version`.
pub trait Stored: Serialize + DeserializeOwned {
    const VERSION: u32;

    /// The version to save it as. An older one keeps it readable for an older release that still runs.
    fn version(&self) -> u32 {
        Self::VERSION
    }

    fn load(path: &Path) -> Result<Option<Self>> {
        let mut bytes = Vec::new();
        match open_regular(path).and_then(|mut file| file.read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => {
                read.with_context(|| format!("cannot read {}", path.display()))?;
                Self::decode(&bytes, path).map(Some)
            }
        }
    }

    fn save(&self, path: &Path) -> Result<()> {
        write_atomically(path, &self.encode()?)
    }

    fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            #[serde(default)]
            version: u32,
        }
        // serde's message may quote the file, and these files hold secrets.
        let damaged = |error: serde_json::Error| {
            let line = error.line();
            let column = error.column();
            anyhow::anyhow!("{}:{line}:{column}: the file is damaged; fix it or move it away", path.display())
        };

        let Header { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        ensure!(version <= Self::VERSION, "{} was written by a newer clotho; upgrade this one", path.display());
        serde_json::from_slice(bytes).map_err(damaged)
    }

    fn encode(&self) -> Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Versioned<'a, T> {
            version: u32,
            #[serde(flatten)]
            body: &'a T,
        }
        Ok(serde_json::to_vec_pretty(&Versioned { version: self.version(), body: self })?)
    }
}
