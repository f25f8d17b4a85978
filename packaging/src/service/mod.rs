//! `clotho service`: runs the daemon under systemd or launchd.

mod launchd;
mod systemd;

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::files::{self, Stored};
use clotho_shared::service::{InstalledService, Manager, RUNS_OUTSIDE, RUNS_OUTSIDE_REMEDY, ServiceCommand};
use clotho_shared::{Home, digest};
use serde_json::json;

use crate::report;

/// How long a service manager lets the daemon take to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(45);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// What a service is made from.
struct Spec {
    /// Each home has a service of its own.
    name: String,
    executable: String,
    /// A service manager sets almost no variables, so `npx` from nvm would not be found.
    env: [(&'static str, String); 2],
    stderr: PathBuf,
}

/// One manager's file, and the commands that operate it.
struct Plan {
    path: PathBuf,
    text: String,
    /// Fails if the manager cannot be reached, before anything is stopped.
    prepare: Vec<String>,
    activate: Vec<Vec<String>>,
    /// Exit codes of `activate` that mean that the previous service is still stopping.
    busy_codes: &'static [i32],
    deactivate: Vec<String>,
    start: Vec<String>,
    probe: Vec<String>,
    advice: &'static str,
}

pub fn service(command: &ServiceCommand) -> Result<()> {
    let home = Home::locate()?;
    let spec = Spec::for_home(&home)?;
    let native = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };
    let plan = |manager| match manager {
        Manager::Systemd => systemd::plan(&spec),
        Manager::Launchd => launchd::plan(&spec),
    };
    match command {
        ServiceCommand::Install { print: true, manager } => {
            report::result(plan(manager.unwrap_or(native))?.text);
            Ok(())
        }
        ServiceCommand::Install { .. } => install(&home, &spec, plan(native)?),
        ServiceCommand::Uninstall => uninstall(&home, &plan(native)?),
        ServiceCommand::Status { json } => status(&home, &plan(native)?, *json),
    }
}

impl Spec {
    fn for_home(home: &Home) -> Result<Self> {
        let text =
            |path: PathBuf| path.into_os_string().into_string().ok().context("a service needs paths that are UTF-8");
        let home_path = text(home.path().into())?;
        Ok(Self {
            name: if home.is_default() { "clotho".into() } else { format!("clotho-{}", &digest(&home_path)[..8]) },
            executable: text(files::stable_executable()?)?,
            env: [("PATH", std::env::var("PATH").context("PATH is not set")?), ("CLOTHO_HOME", home_path)],
            stderr: home.daemon_stderr(),
        })
    }
}

fn install(home: &Home, spec: &Spec, plan: Plan) -> Result<()> {
    files::create_private_folder(home.path())?;
    files::write_atomically(&plan.path, plan.text.as_bytes())?;
    let unreachable = || {
        format!(
            "{} is written, but the service manager cannot be reached; run this again from a login session",
            plan.path.display()
        )
    };

    run(&plan.prepare).with_context(unreachable)?;
    // The service cannot start while another daemon holds the home.
    _ = run(&plan.deactivate);
    run(&words([spec.executable.as_str(), "stop"]))?;
    for command in &plan.activate {
        run_with_retries(command, plan.busy_codes, STOP_TIMEOUT)
            .context("the service did not start; `clotho daemon` runs it in the foreground, and says what stops it")?;
    }

    let installed = InstalledService {
        unit: plan.path,
        executable: spec.executable.clone().into(),
        start: plan.start,
        probe: plan.probe,
    };

    installed.save(&home.service())?;
    report::result(format_args!("Installed and started {}.", installed.unit.display()));
    report::note(format_args!(
        "It has this shell's PATH and no other variable; put those in {} or `clotho secret set`.",
        home.dotenv().display()
    ));
    report::note(plan.advice);
    if let Some(warning) = files::warning_if_temporary(&installed.executable) {
        report::warning(warning);
    }
    Ok(())
}

fn uninstall(home: &Home, plan: &Plan) -> Result<()> {
    files::remove_if_present(&home.service())?;
    if !plan.path.exists() {
        report::result("The service is not installed.");
        return Ok(());
    }

    if let Err(error) = run(&plan.deactivate) {
        report::warning(format_args!("{error:#}"));
    }
    files::remove_if_present(&plan.path)?;
    _ = run(&plan.prepare);
    report::result("Removed the service. Clients start the daemon themselves again.");
    Ok(())
}

fn status(home: &Home, plan: &Plan, as_json: bool) -> Result<()> {
    let is_installed = plan.path.exists();
    let is_running = is_installed && run(&plan.probe).is_ok();
    let runs_outside = !is_running && UnixStream::connect(home.socket()?).is_ok();
    if as_json {
        let fields = json!({"installed": is_installed, "running": is_running, "daemon_outside": runs_outside, "path": plan.path});
        report::json(&fields);
    } else if is_running {
        report::result(format_args!("The service is running, from {}.", plan.path.display()));
    }

    ensure!(is_installed, "the service is not installed; `clotho service install` does that");
    ensure!(!runs_outside, "the service is not running: {RUNS_OUTSIDE}; run `{RUNS_OUTSIDE_REMEDY}`");
    ensure!(is_running, "the service is installed and not running; any command that needs the daemon starts it");
    Ok(())
}

fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    words.into_iter().map(Into::into).collect()
}

fn run(command: &[String]) -> Result<()> {
    run_with_retries(command, &[], Duration::ZERO)
}

fn run_with_retries(command: &[String], busy_codes: &[i32], timeout: Duration) -> Result<()> {
    let deadline = Instant::now() + timeout;
    loop {
        let output = Command::new(&command[0]).args(&command[1..]).stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot run {}", command[0]))?;
        if output.status.success() {
            return Ok(());
        }

        let is_busy = output.status.code().is_some_and(|code| busy_codes.contains(&code));
        if !is_busy || Instant::now() >= deadline {
            let how_long = if is_busy { format!(" for {} s", timeout.as_secs()) } else { String::new() };
            bail!("`{}` failed{how_long}: {}", command.join(" "), String::from_utf8_lossy(&output.stderr).trim());
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

// The executable drives launchd only on macOS, so these call the function.
#[cfg(test)]
mod tests {
    use super::*;

    /// Activates an agent through a `launchctl` that ends with each of these codes in turn.
    fn bootstrap(codes: &str, timeout: Duration) -> Result<()> {
        let env = [("PATH", String::new()), ("CLOTHO_HOME", String::new())];
        let plan = launchd::plan(&Spec { name: "a".into(), executable: "a".into(), env, stderr: "a".into() })?;
        let tries = tempfile::NamedTempFile::new()?;
        let script = format!(r#"set -- {codes}; shift $(wc -l < "$0"); echo >> "$0"; echo "code $1" >&2; exit $1"#);
        run_with_retries(&words(["sh", "-c", &script, &tries.path().to_string_lossy()]), plan.busy_codes, timeout)
    }

    /// Limit: `service install`, while launchd stops the previous agent
    #[test]
    fn launchd_is_asked_again_while_the_previous_agent_stops() {
        assert_eq!(STOP_TIMEOUT, Duration::from_secs(45));
        bootstrap("5 37 0", STOP_TIMEOUT).unwrap();
    }

    /// Limit: `service install`, while launchd stops the previous agent
    #[test]
    fn another_failure_or_the_time_out_ends_the_retries() {
        assert!(bootstrap("5 1 0", STOP_TIMEOUT).unwrap_err().to_string().ends_with("code 1"));
        assert!(bootstrap("5 0", Duration::ZERO).unwrap_err().to_string().ends_with("failed for 0 s: code 5"));
    }
}
