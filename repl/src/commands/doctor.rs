//! `doctor`: everything that can be checked, with the remedy for each thing that is wrong.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clotho_shared::config::Config;
use clotho_shared::dotenv::Dotenv;
use clotho_shared::files::Stored;
use clotho_shared::profiles::Profiles;
use clotho_shared::service::InstalledService;
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::{ChooseModel, GetStatus, ListServers, ServerState, ServerStatus};
use clotho_shared::{Home, VERSION};
use console::style;
use serde::Serialize;

use crate::app::App;
use crate::cli::Format;
use crate::{Exit, terminal};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    subject: String,
    finding: String,
    remedy: Option<String>,
}

#[derive(Default)]
struct Report(Vec<Finding>);

pub(super) async fn run(app: &mut App, format: Format) -> Result<()> {
    let mut report = Report::default();
    let is_config_broken = !report.check_files(app);
    report.check_modes(&app.home);
    if let Err(error) = report.check_daemon(app).await {
        report.add(
            Level::Problem,
            "daemon",
            format!("{error:#}"),
            "`clotho daemon` runs it in the foreground, and says what stops it",
        );
    }
    report.check_service(&app.home);
    report.check_path();
    if format.json {
        terminal::print_json(&report.0);
    } else {
        report.print();
    }
    match (is_config_broken, report.0.iter().any(|finding| finding.level == Level::Problem)) {
        (true, _) => Err(Exit(2).into()),
        (_, true) => Err(Exit::FAILED.into()),
        _ => Ok(()),
    }
}

impl Report {
    fn ok(&mut self, subject: &str, finding: impl Into<String>) {
        self.0.push(Finding { level: Level::Ok, subject: subject.into(), finding: finding.into(), remedy: None });
    }

    fn add(&mut self, level: Level, subject: &str, finding: impl Into<String>, remedy: impl Into<String>) {
        self.0.push(Finding { level, subject: subject.into(), finding: finding.into(), remedy: Some(remedy.into()) });
    }

    /// Returns whether the config loads.
    fn check_files(&mut self, app: &App) -> bool {
        let config = app.check_config().and_then(|()| Ok(Config::load(&app.servers_file())?));
        match &config {
            Ok(config) => self.ok(
                "config",
                format!("{} has {}", config.path.display(), terminal::count(config.servers.len(), "server")),
            ),
            Err(fault) => self.add(Level::Problem, "config", fault.to_string(), "mend the file there"),
        }
        let of_profiles = Profiles::load(&app.home.profiles()).err().map(|fault| format!("{fault:#}"));
        for fault in Dotenv::read(&app.home.dotenv()).faults.into_iter().chain(of_profiles) {
            self.add(Level::Problem, "config", fault, "mend the file there");
        }
        config.is_ok()
    }

    fn check_modes(&mut self, home: &Home) {
        let logins = std::fs::read_dir(home.logins()).into_iter().flatten().flatten().map(|file| file.path());
        let private = [home.path().into(), home.config(), home.dotenv(), home.profiles(), home.secrets()]
            .into_iter()
            .chain(logins);
        let open: Vec<PathBuf> =
            private.filter(|path| path.metadata().is_ok_and(|file| file.mode() & 0o077 != 0)).collect();
        for path in &open {
            let path = path.display().to_string();
            self.add(
                Level::Warning,
                "files",
                format!("{path} is open to other users"),
                format!("chmod go-rwx {}", quoted(&path)),
            );
        }
        if open.is_empty() {
            self.ok("files", "the home, its logins and its secrets are private");
        }
    }

    async fn check_daemon(&mut self, app: &mut App) -> Result<()> {
        let status = app.request(GetStatus {}).await?;
        if status.version == VERSION {
            self.ok("daemon", format!("version {VERSION}, process {}", status.pid));
        } else {
            self.add(
                Level::Warning,
                "daemon",
                format!("it is version {}, and this client is {VERSION}", status.version),
                "clotho restart",
            );
        }
        let servers = app.request(ListServers { wait_seconds: 20.0, wait_for: None }).await?;
        for warning in servers.warnings {
            if self.0.iter().all(|known| !warning.starts_with(&known.finding)) {
                self.add(Level::Warning, "config", warning, "mend it, or remove it; `clotho schema` lists every key");
            }
        }
        servers.servers.iter().for_each(|server| self.check_server(server));
        match app.request(ChooseModel { profile: None }).await.map(|chosen| chosen.model) {
            Ok(Some(model)) => self.ok("model", model),
            Ok(None) => self.add(Level::Warning, "model", "none is set up, so there is no chat", "clotho profile add"),
            Err(error) => {
                self.add(Level::Problem, "model", format!("{error:#}"), "`clotho profiles` lists what is set up")
            }
        }
        Ok(())
    }

    fn check_server(&mut self, server: &ServerStatus) {
        let (subject, name, error) =
            (server.name.as_str(), quoted(&server.name), server.error.clone().unwrap_or_default());
        match server.state {
            ServerState::Ready | ServerState::Idle => {
                let protocol = server.protocol.as_ref().map(|version| format!(", MCP {version}")).unwrap_or_default();
                self.ok(
                    subject,
                    format!("{}, {}{protocol}", server.state.label(), terminal::count(server.tools, "tool")),
                );
            }
            ServerState::Disabled if server.error.is_none() => self.ok(subject, "disabled"),
            ServerState::Disabled => self.add(Level::Warning, subject, error, "clotho trust"),
            ServerState::NeedsAuth => self.add(Level::Problem, subject, error, format!("clotho mcp auth {name}")),
            ServerState::Starting => {
                self.add(Level::Problem, subject, "it has not answered yet", format!("clotho logs {name}"))
            }
            ServerState::Failed => {
                self.add(
                    Level::Problem,
                    subject,
                    error,
                    format!("see `clotho logs {name}`; once it is mended, `clotho mcp restart {name}`"),
                );
            }
        }
        for (variable, place) in &server.variables {
            match place {
                Some(place) if place.ends_with("environment") => {
                    self.ok(subject, format!("{variable} comes from {place}, which a service lacks; `clotho secret set {variable}` stores it"));
                }
                Some(place) => self.ok(subject, format!("{variable} comes from {place}")),
                None => {}
            }
        }
        server.warnings.iter().take(10).for_each(|warning| {
            self.add(Level::Warning, subject, warning, format!("see its entry in {}", server.source))
        });
        if let Some(login) = &server.login {
            let description = super::servers::describe_login(login, &name).join(", ");
            if login.missing_scopes.is_empty() && (login.renews || login.expires_at.is_none()) {
                self.ok(subject, description);
            } else {
                self.add(Level::Warning, subject, description, format!("clotho mcp auth {name}"));
            }
        }
    }

    fn check_service(&mut self, home: &Home) {
        let service = match InstalledService::load(&home.service()) {
            Ok(Some(service)) => service,
            Ok(None) => return self.ok("service", "not installed, so clients start the daemon themselves"),
            Err(error) => return self.add(Level::Problem, "service", format!("{error:#}"), "clotho service install"),
        };
        let is_active = |(program, args): (&String, &[String])| {
            std::process::Command::new(program).args(args).output().is_ok_and(|ran| ran.status.success())
        };
        match [&service.unit, &service.executable].into_iter().find(|path| !path.exists()) {
            Some(gone) => {
                self.add(Level::Problem, "service", format!("{} is gone", gone.display()), "clotho service install")
            }
            None if !is_running_program(&service.executable) => {
                self.add(
                    Level::Warning,
                    "service",
                    format!("it runs another clotho, {}", service.executable.display()),
                    "clotho service install",
                );
            }
            None if service.probe.split_first().is_some_and(is_active) => {
                self.ok("service", format!("running, from {}", service.unit.display()))
            }
            None => {
                self.add(Level::Warning, "service", "it is installed, but the daemon runs outside it", "clotho restart")
            }
        }
    }

    fn check_path(&mut self) {
        match which::which("clotho") {
            Ok(found) if is_running_program(&found) => self.ok("PATH", format!("clotho is {}", found.display())),
            Ok(found) => self.add(
                Level::Warning,
                "PATH",
                format!("it leads to another clotho, {}", found.display()),
                "remove the one that you do not want",
            ),
            Err(_) => self.add(
                Level::Warning,
                "PATH",
                "clotho is not on it",
                "add its folder to PATH, or run `cargo install --locked --path .`",
            ),
        }
    }

    fn print(&self) {
        for Finding { level, subject, finding, remedy } in &self.0 {
            let mark = match level {
                Level::Ok => style("✓").green(),
                Level::Warning => style("!").yellow(),
                Level::Problem => style("✗").red(),
            };
            terminal::write(format_args!("{mark} {}: {}\n", one_line(subject, 100), one_line(finding, 1000)));
            remedy.iter().for_each(|remedy| terminal::print(&format!("    → {remedy}")));
        }
    }
}

fn is_running_program(path: &Path) -> bool {
    path.canonicalize().ok() == std::env::current_exe().and_then(|running| running.canonicalize()).ok()
}
