//! The paths of everything that clotho stores.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::variables::Environment;
use crate::{digest, files};

/// `sun_path` holds 104 bytes on macOS and 108 on Linux.
const MAX_SOCKET_PATH: usize = 100;
const MAX_FILE_STEM: usize = 200;
const UNSAFE_IN_FILE_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The folder that holds a user's config, logins and logs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home(PathBuf);

impl Home {
    /// `CLOTHO_HOME`, or else `~/.clotho`.
    pub fn locate() -> Result<Self> {
        if let Some(path) = std::env::var_os("CLOTHO_HOME")
            && !path.is_empty()
        {
            return Self::at(path);
        }
        Self::usual().context("cannot find your home folder; set CLOTHO_HOME")
    }

    /// `~/.clotho`, whatever `CLOTHO_HOME` says.
    pub fn usual() -> Option<Self> {
        Self::at(files::user_folder()?.join(".clotho")).ok()
    }

    pub fn at(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(std::path::absolute(path)?.components().collect()))
    }

    pub fn is_default(&self) -> bool {
        Self::usual().as_ref() == Some(self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.json")
    }

    pub fn dotenv(&self) -> PathBuf {
        self.0.join(".env")
    }

    pub fn profiles(&self) -> PathBuf {
        self.0.join("profiles.json")
    }

    pub fn secrets(&self) -> PathBuf {
        self.0.join("secrets.json")
    }

    pub fn trust(&self) -> PathBuf {
        self.0.join("trust.json")
    }

    pub fn last_permissions(&self) -> PathBuf {
        self.0.join("last-permissions.json")
    }

    pub fn service(&self) -> PathBuf {
        self.0.join("service.json")
    }

    pub fn access_tokens(&self) -> PathBuf {
        self.0.join("access-tokens.json")
    }

    /// Other clients' entries that `mcp connect` has switched off.
    pub fn switched_off(&self) -> PathBuf {
        self.0.join("switched-off.json")
    }

    pub fn history(&self) -> PathBuf {
        self.0.join("history")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("gateway.log")
    }

    /// Where a daemon that a client started writes output that bypasses its log, such as a panic.
    pub fn daemon_stderr(&self) -> PathBuf {
        self.0.join("gateway.stderr")
    }

    pub fn lock(&self) -> PathBuf {
        self.0.join("gateway.lock")
    }

    /// What a client must show to the running daemon.
    pub fn socket_key(&self) -> PathBuf {
        self.0.join("gateway.key")
    }

    /// The dashboard's port and its pages' keys, so that they outlast a restart.
    pub fn dashboard(&self) -> PathBuf {
        self.0.join("dashboard.json")
    }

    /// The page that `clotho ui` gives to the browser. It redirects to the dashboard.
    pub fn dashboard_redirect(&self) -> PathBuf {
        self.0.join("dashboard.html")
    }

    pub fn calls(&self) -> PathBuf {
        self.0.join("calls.jsonl")
    }

    pub fn chats(&self) -> PathBuf {
        self.0.join("chats")
    }

    /// Python Clotho's chats, which are only ever read.
    pub fn python_chats(&self) -> PathBuf {
        self.0.join("projects")
    }

    /// The tokens that each chat and each run has spent.
    pub fn usage(&self) -> PathBuf {
        self.0.join("usage")
    }

    pub fn skills(&self) -> PathBuf {
        self.0.join("skills")
    }

    /// Python Clotho's notes on the assistant's character, its user and their work. Those that exist are used.
    pub fn workspace_files(&self) -> [PathBuf; 3] {
        ["PERSONALITY.md", "USER.md", "AGENTS.md"].map(|name| self.0.join("workspace").join(name))
    }

    pub fn runs(&self) -> PathBuf {
        self.0.join("runs")
    }

    /// The scheduled jobs, which the user writes.
    pub fn jobs(&self) -> PathBuf {
        self.0.join("jobs")
    }

    /// Each job's last result and output, and how far its schedule has been followed.
    pub fn job_state(&self) -> PathBuf {
        self.0.join("job-state")
    }

    /// The workflows that `goal` has had written.
    pub fn goals(&self) -> PathBuf {
        self.0.join("workflows")
    }

    /// Tool results that were too long for a model. Unlike the rest of the home, it may read these.
    pub fn results(&self) -> PathBuf {
        self.0.join("results")
    }

    pub fn logins(&self) -> PathBuf {
        self.0.join("mcp/tokens")
    }

    /// A server from outside the home also gives its URL.
    pub fn login(&self, server: &str, foreign_url: Option<&str>) -> PathBuf {
        let file = self.logins().join(Self::file_name(server, foreign_url));
        // Python Clotho does not escape a name. One with these characters could be taken for another server's.
        let unescaped = self.logins().join(format!("{server}.json"));
        let may_be_pythons = foreign_url.is_none() && unescaped != file && !server.contains(['/', '%', '@']);
        if may_be_pythons && !file.exists() && unescaped.exists() { unescaped } else { file }
    }

    /// The server's name and the file of each login, sorted. This blocks.
    pub fn stored_logins(&self) -> Vec<(String, PathBuf)> {
        let with_name = |file: PathBuf| {
            let stem = file.file_name()?.to_str()?.strip_suffix(".json")?;
            let server = percent_decode_str(stem.split('@').next()?).decode_utf8_lossy().into_owned();
            Some((server, file))
        };
        let mut logins: Vec<_> = files::entries_of(&self.logins()).filter_map(with_name).collect();
        logins.sort();
        logins
    }

    pub fn pins(&self) -> PathBuf {
        self.0.join("mcp/pins")
    }

    pub fn listings(&self) -> PathBuf {
        self.0.join("mcp/cache")
    }

    /// Tools' vectors, and the models that were downloaded to make them.
    pub fn embeddings(&self) -> PathBuf {
        self.0.join("mcp/embeddings")
    }

    pub fn locks(&self) -> PathBuf {
        self.0.join("mcp/locks")
    }

    /// Tells this home's files from another's, in the folders that all of a user's homes share.
    pub fn id(&self) -> String {
        digest(self.0.as_os_str().as_encoded_bytes())[..16].into()
    }

    /// Where `.mcpb` bundles are unpacked. That cannot be in the home, which a sandbox hides.
    pub fn installed_bundles(&self, env: &Environment) -> Option<PathBuf> {
        let usual = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
        Some(base_folder(env, "XDG_DATA_HOME", usual)?.join(self.bundles_in_data_folder()))
    }

    pub(crate) fn bundles_in_data_folder(&self) -> PathBuf {
        Path::new("clotho/bundles").join(self.id())
    }

    /// Holds a folder for each sandboxed server, of any home.
    pub fn sandbox_caches(env: &Environment) -> Option<PathBuf> {
        Some(base_folder(env, "XDG_CACHE_HOME", ".cache")?.join("clotho"))
    }

    /// An empty file beside a server's cache, which says that this home uses it.
    pub fn cache_marker(&self, cache: &Path) -> PathBuf {
        cache.with_added_extension(self.id())
    }

    /// Removes the drafts that killed writers left. This blocks.
    pub fn remove_stale_drafts(&self) {
        let folders =
            [self.chats(), self.runs(), self.goals(), self.results(), self.logins(), self.pins(), self.listings()];
        for folder in folders.iter().chain([&self.job_state(), &self.embeddings(), &self.0]) {
            files::remove_stale_drafts(folder);
        }
    }

    /// The daemon's socket. A home too long for a socket path gets one under `/tmp`, whatever
    /// `TMPDIR` says, because the daemon and every client must agree on it.
    pub fn socket(&self) -> Result<PathBuf> {
        let in_home = self.0.join("gateway.sock");
        if in_home.as_os_str().len() <= MAX_SOCKET_PATH {
            return Ok(in_home);
        }

        let user = rustix::process::getuid().as_raw();
        let folder = PathBuf::from(format!("/tmp/clotho-{user}"));
        files::create_private_folder(&folder)?;
        let found = folder.symlink_metadata()?;
        ensure!(
            found.uid() == user && found.mode() & 0o077 == 0,
            "{} is not private to you; remove it, or use a shorter CLOTHO_HOME",
            folder.display()
        );
        Ok(folder.join(format!("{}.sock", self.id())))
    }

    /// The name of a file about one server. A server from outside the home's config gives what
    /// it connects to as `foreign`, so that it cannot take over the files of a server with the same name.
    pub fn file_name(server: &str, foreign: Option<&str>) -> String {
        let mut stem = utf8_percent_encode(server, UNSAFE_IN_FILE_NAMES).to_string();
        if stem.len() > MAX_FILE_STEM {
            stem = format!("{}+{}", &stem[..MAX_FILE_STEM - 17], &digest(server)[..16]);
        }
        match foreign {
            Some(target) => format!("{stem}@{}.json", &digest(target)[..16]),
            None => format!("{stem}.json"),
        }
    }
}

/// The folder that the variable names, or else the usual one in the user's folder.
fn base_folder(env: &Environment, variable: &str, usual: &str) -> Option<PathBuf> {
    let chosen = env.get(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    chosen.or_else(|| Some(files::user_folder()?.join(usual)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_name_stays_in_its_folder_and_within_the_length_limit() {
        assert_eq!(Home::file_name("../Mes données", None), "..%2FMes%20donn%C3%A9es.json");
        assert!(Home::file_name(&"é".repeat(500), Some("url")).len() < 255);
        assert_ne!(Home::file_name("a", Some("one")), Home::file_name("a", Some("two")));
    }
}
