//! Whether a bundle suits this machine.

use std::cmp::Ordering;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use clotho_gateway_base::process::output_of;
use clotho_gateway_base::timeouts::timeout;
use clotho_shared::text::one_line;
use clotho_shared::variables::Environment;
use regex::Regex;

use super::manifest::{Compatibility, PLATFORM};

const VERSION_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_OUTPUT: usize = 1 << 20;
/// How the names of release files spell each system and each processor.
const SYSTEMS: [&[&str]; 3] = [&["linux"], &["macos", "darwin", "mac", "osx"], &["windows", "win32", "win"]];
const PROCESSORS: [&[&str]; 2] = [&["x86_64", "x86", "x64", "amd64"], &["aarch64", "arm64"]];

impl Compatibility {
    pub(super) fn check_platform(&self) -> Result<()> {
        let is_supported = self.platforms.is_empty() || self.platforms.iter().any(|platform| platform == PLATFORM);
        ensure!(is_supported, "it runs only on {}, and this is {PLATFORM}", one_line(&self.platforms.join(", "), 100));
        Ok(())
    }

    /// `program` is the user's own Node.js or Python, never a file of the bundle.
    pub(super) async fn runtime_warning(&self, runtime: &str, program: &Path, env: &Environment) -> Option<String> {
        let range = self.runtimes.get(runtime)?;
        let version = version_of(program, env).await?;
        let warning = format!("it needs {runtime} {}, and {} is {version}", one_line(range, 100), program.display());
        (!is_in_range(&version, range)).then_some(warning)
    }
}

/// A manifest cannot name a processor, so publishers list one bundle for each, and only their addresses tell them apart.
pub(in crate::install) fn is_for_another_machine(address: &str) -> bool {
    let name = address.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let names_only_others = |choices: &[&[&str]], ours: &str| {
        let named: Vec<_> = choices.iter().filter(|names| names.iter().any(|name| words.contains(name))).collect();
        !named.is_empty() && !named.iter().any(|names| names.contains(&ours))
    };
    names_only_others(&SYSTEMS, std::env::consts::OS) || names_only_others(&PROCESSORS, std::env::consts::ARCH)
}

async fn version_of(program: &Path, env: &Environment) -> Option<String> {
    let mut command = tokio::process::Command::new(program);
    command.arg("--version").env_clear().envs(env.iter()).current_dir("/").kill_on_drop(true);
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let output = timeout(VERSION_TIMEOUT, output_of(child, MAX_OUTPUT)).await.ok()?.ok()?;

    let printed = String::from_utf8_lossy(&output.stdout);
    let version = printed.split(|c: char| !c.is_ascii_digit() && c != '.').find(|word| word.contains('.'));
    version.map(String::from)
}

/// Ranges are written as npm or pip has them. Only their bounds are checked, and `^` and `~` count as lower ones.
fn is_in_range(version: &str, range: &str) -> bool {
    let numbers = |text: &str| text.split('.').map_while(|number| number.parse().ok()).collect::<Vec<u64>>();
    let bounds = Regex::new(r"(>=|<=|~=|[<>^~]) *v?([0-9][0-9.]*)").expect("the pattern is valid");
    let holds = |found: regex::Captures| {
        let bound = numbers(&found[2]);
        let order = numbers(version).iter().take(bound.len()).cmp(&bound);
        match &found[1] {
            "<" => order == Ordering::Less,
            "<=" => order != Ordering::Greater,
            ">" => order == Ordering::Greater,
            _ => order != Ordering::Less,
        }
    };
    range.split("||").any(|alternative| bounds.captures_iter(alternative).all(holds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_of_npm_and_pip_are_read() {
        for range in [">=3.8,<4.0", ">=3.8.0 <4", ">= 3.12", "<=3.12", "^2 <3 || ^3.9", "*", "~=3.10"] {
            assert!(is_in_range("3.12.4", range), "{range}");
        }
        for range in [">=3.13", ">=3.8,<3.12", ">3.12.4", "^4.0.0", "<3 || >=16"] {
            assert!(!is_in_range("3.12.4", range), "{range}");
        }
    }
}
