//! A private copy of a bundle, so that what is unpacked is what was checked and shown. Its file has no name, so it
//! cannot be left behind.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clotho_gateway_base::net::{self, MAX_REDIRECTS, NetworkPolicy};
use clotho_gateway_base::timeouts::timeout;
use clotho_shared::blocking::run_blocking;
use clotho_shared::files;
use reqwest::{Response, StatusCode};
use sha2::{Digest, Sha256};
use url::Url;

const MAX_SIZE: u64 = 512 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct PrivateCopy {
    pub(super) file: File,
    digest: Sha256,
    size: u64,
}

/// Where a download may come from.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub(super) network: NetworkPolicy,
    /// Only a description from this machine may name an address on it.
    pub(super) allows_loopback: bool,
}

impl PrivateCopy {
    fn new() -> Result<Self> {
        let file = tempfile::tempfile().context("cannot make a temporary file")?;
        Ok(Self { file, digest: Sha256::new(), size: 0 })
    }

    /// This blocks.
    pub(super) fn of_file(path: &Path) -> Result<Self> {
        let mut original = files::open_regular(path)?;
        check_size(original.metadata()?.len())?;

        let mut copy = Self::new()?;
        io::copy(&mut original, &mut copy)?;
        Ok(copy)
    }

    pub(super) async fn download(address: &str, reach: Reach) -> Result<Self> {
        let download = async {
            let mut response = reach.get(address.parse().context("it is not a URL")?).await?;
            check_size(response.content_length().unwrap_or_default())?;

            let mut copy = run_blocking(Self::new)?;
            while let Some(chunk) = response.chunk().await.map_err(explain)? {
                run_blocking(|| copy.write_all(&chunk))?;
            }
            Ok(copy)
        };
        let finished = timeout(DOWNLOAD_TIMEOUT, download).await.ok();
        finished.with_context(|| format!("it took longer than the limit of {} s", DOWNLOAD_TIMEOUT.as_secs()))?
    }

    pub(super) fn sha256(&self) -> String {
        format!("{:x}", self.digest.clone().finalize())
    }
}

impl Write for PrivateCopy {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.size += bytes.len() as u64;
        check_size(self.size)?;
        self.digest.update(bytes);
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn explain(error: reqwest::Error) -> anyhow::Error {
    if error.is_timeout() && !error.is_connect() {
        return anyhow!("its host was silent for {} s", SILENCE_TIMEOUT.as_secs());
    }
    anyhow!(net::cause(&error))
}

fn check_size(size: u64) -> io::Result<()> {
    if size > MAX_SIZE {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_SIZE >> 20)));
    }
    Ok(())
}

impl Reach {
    /// Releases are usually a redirect to another host. No credential is sent, so those are followed.
    async fn get(self, mut url: Url) -> Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            self.check(&url)?;
            let builder = self.network.builder_for(&url).await?;
            let client = builder.redirect(reqwest::redirect::Policy::none()).read_timeout(SILENCE_TIMEOUT).build()?;
            let response = client.get(url).send().await.map_err(explain)?;
            match (net::redirect_target(&response), response.status()) {
                (Some(next), _) => url = next,
                (None, StatusCode::OK) => return Ok(response),
                (None, status) => bail!("its host answered {status}"),
            }
        }
        bail!("it is redirected more than {MAX_REDIRECTS} times")
    }

    fn check(self, url: &Url) -> Result<()> {
        if net::is_this_machine(url) {
            ensure!(self.allows_loopback, "its address is on this machine");
        } else {
            ensure!(url.scheme() == "https", "its address is not https");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_is_over_https_or_between_two_parts_of_this_machine() {
        for (url, from_elsewhere, from_here) in [
            ("https://example.invalid/a", true, true),
            ("http://example.invalid/a", false, false),
            ("file:///a", false, false),
            ("http://127.0.0.1:1/a", false, true),
            ("https://localhost/a", false, true),
        ] {
            let reach = |allows_loopback| Reach { network: NetworkPolicy::AnyAddress, allows_loopback };
            let allowed = [false, true].map(|is_local| reach(is_local).check(&url.parse().unwrap()).is_ok());
            assert_eq!(allowed, [from_elsewhere, from_here], "{url}");
        }
    }
}
