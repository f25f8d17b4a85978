//! Servers in containers. A container outlives the `docker run` that started it, so it has to be ended by its engine.
//!
//! Each start gets a label of its own, and a guard: a small process that ends the container with that label once its
//! input closes. That happens even after the gateway gets SIGKILL.

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::random_id;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::process::{ProcessGroup, TERM_TIMEOUT, ignore_sigterm, output_of};

pub const SUBCOMMAND: &str = "guard-container";
const ENGINES: [&str; 2] = ["docker", "podman"];
/// The engines' own options that take no value.
const SWITCHES: [&str; 9] =
    ["-D", "--debug", "--tls", "--tlsverify", "-r", "--remote", "--noout", "--syslog", "--transient-store"];
const ENGINE_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_OUTPUT: usize = 1 << 20;

/// The arguments for one start of a container.
#[derive(Debug)]
pub struct Labelled {
    /// The server's, with the label added.
    pub run_args: Vec<String>,
    /// Those for clotho's executable. They repeat the options that choose the engine, such as `--context`.
    pub guard_args: Vec<String>,
}

/// Returns `None` unless the command is `docker run` or `podman run`.
pub fn label(program: &Path, args: &[String]) -> Option<Labelled> {
    ENGINES.iter().find(|engine| program.ends_with(engine))?;
    let (options, command) = args.split_at_checked(count_engine_options(args))?;
    let rest = match command {
        [run, rest @ ..] if run == "run" => rest,
        [group, run, rest @ ..] if group == "container" && run == "run" => rest,
        _ => return None,
    };

    let label = format!("clotho.start={}", random_id());
    let mut run_args = args.to_vec();
    run_args.insert(args.len() - rest.len(), format!("--label={label}"));
    let guard_args = [&[SUBCOMMAND.into(), label, program.to_str()?.into()], options].concat();
    Some(Labelled { run_args, guard_args })
}

fn count_engine_options(args: &[String]) -> usize {
    let mut count = 0;
    while let Some(option) = args.get(count).filter(|word| word.starts_with('-')) {
        let includes_value = if option.starts_with("--") { option.contains('=') } else { option.len() > 2 };
        count += if includes_value || SWITCHES.contains(&option.as_str()) { 1 } else { 2 };
    }
    count
}

/// The gateway's end of a guard. Dropping it ends the container too, without waiting for that.
pub struct Guard(Child);

impl Guard {
    pub fn new(child: Child, group: ProcessGroup) -> Self {
        group.release();
        Self(child)
    }

    /// Returns once the container has ended. The engine's client must be gone, or it could still start one.
    pub async fn end_container(mut self) -> Result<()> {
        if let Some(mut input) = self.0.stdin.take() {
            _ = input.write_all(b"\n").await;
        }
        let exit = timeout(ENGINE_TIMEOUT + TERM_TIMEOUT, output_of(self.0, MAX_OUTPUT));
        let output = exit.await.context("its guard does not answer")??;
        let cause = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", cause.trim().trim_start_matches("error: "));
        Ok(())
    }
}

/// The guard's own main function. Its arguments are the label, the engine's client, and that one's options.
pub fn guard(args: &[OsString]) -> Result<()> {
    let [label, program, options @ ..] = args else { bail!("{SUBCOMMAND} is only for the daemon to run") };
    ignore_sigterm();
    let is_client_gone = matches!(std::io::stdin().read(&mut [0]), Ok(1));
    if !is_client_gone {
        // This is time for the reaper to end it.
        std::thread::sleep(2 * TERM_TIMEOUT);
    }

    let engine = Engine { program, options };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let ended = timeout(ENGINE_TIMEOUT, engine.end_container(&label.to_string_lossy())).await;
        ended.with_context(|| format!("{} did not end it in {ENGINE_TIMEOUT:?}", program.display()))?
    })
}

struct Engine<'a> {
    program: &'a OsString,
    options: &'a [OsString],
}

impl Engine<'_> {
    async fn end_container(&self, label: &str) -> Result<()> {
        let filter = format!("--filter=label={label}");
        let all = ["ps", "--quiet", &filter, "--all"];
        let running = &all[..3];
        let found = self.run(&all).await?;
        let Some(id) = found.lines().last() else { return Ok(()) };

        // Each of these fails if the container has just ended by itself, so only the last listing counts.
        let auto_remove = self.run(&["container", "inspect", "--format={{.HostConfig.AutoRemove}}", id]).await;
        let has_rm_flag = auto_remove.is_ok_and(|answer| answer == "true");
        _ = self.run(&["kill", id]).await;
        if has_rm_flag {
            // The engine does not remove a container that never ran. `--rm` covers its anonymous volumes too.
            _ = self.run(&["rm", "--force", "--volumes", id]).await;
        }

        while self.run(if has_rm_flag { &all } else { running }).await?.contains(id) {
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    async fn run(&self, args: &[&str]) -> Result<String> {
        let mut command = Command::new(self.program);
        command.args(self.options).args(args).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let child = command.spawn().with_context(|| format!("cannot run {}", self.program.display()))?;
        let output = output_of(child, MAX_OUTPUT).await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The server's arguments and the guard's, with `L` for the label.
    fn labelled(line: &str) -> Option<[String; 2]> {
        let words: Vec<String> = line.split(' ').map(Into::into).collect();
        let Labelled { run_args, guard_args } = label(Path::new(&words[0]), &words[1..])?;
        Some([&run_args[..], &guard_args[1..]].map(|args| args.join(" ").replace(&guard_args[1], "L")))
    }

    #[test]
    fn the_label_follows_run_and_the_guard_gets_the_engines_options() {
        for (line, run, guard) in [
            ("/bin/docker run -i image run", "run --label=L -i image run", "L /bin/docker"),
            ("docker container run image", "container run --label=L image", "L docker"),
            ("docker -c run -D run image", "-c run -D run --label=L image", "L docker -c run -D"),
            ("docker -Hssh://a --tls run image", "-Hssh://a --tls run --label=L image", "L docker -Hssh://a --tls"),
            ("podman --url=a --root b run i", "--url=a --root b run --label=L i", "L podman --url=a --root b"),
        ] {
            assert_eq!(labelled(line).unwrap(), [run, guard]);
        }
    }

    #[test]
    fn other_commands_are_left_alone() {
        for line in ["docker", "docker -H", "docker exec -i a run", "docker compose run a", "uv run a", "my-docker run"]
        {
            assert_eq!(labelled(line), None, "{line}");
        }
    }
}
