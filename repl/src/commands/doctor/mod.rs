//! `doctor`: everything that can be checked, with the remedy for each thing that is wrong.

mod endpoint;
mod jobs;
mod sandboxes;
mod traces;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clotho_shared::config::Config;
use clotho_shared::dotenv::Dotenv;
use clotho_shared::files::Stored;
use clotho_shared::profiles::Profiles;
use clotho_shared::sensitive_files;
use clotho_shared::service::{InstalledService, RUNS_OUTSIDE, RUNS_OUTSIDE_REMEDY};
use clotho_shared::text::{one_line, quoted};
use clotho_shared::wire::{
    ChooseModel, EmbeddingStatus, GetStatus, ListServers, LoginStatus, ServerState, ServerStatus,
};
use clotho_shared::{CallPattern, Home, VERSION};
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
    report.check_file_modes(&app.home);
    if let Err(error) = report.check_daemon(app).await {
        let remedy = "`clotho daemon` runs it in the foreground, and says what stops it";
        report.problem("daemon", format!("{error:#}"), remedy);
    }

    report.check_service(&app.home);
    report.check_path();
    if format.json {
        terminal::print_json(&report.0);
    } else {
        report.print();
    }

    if is_config_broken {
        return Err(Exit::USAGE.into());
    }

    let has_problem = report.0.iter().any(|finding| finding.level == Level::Problem);
    if has_problem { Err(Exit::FAILED.into()) } else { Ok(()) }
}

impl Report {
    fn ok(&mut self, subject: &str, finding: impl Into<String>) {
        self.0.push(Finding { level: Level::Ok, subject: subject.into(), finding: finding.into(), remedy: None });
    }

    fn warning(&mut self, subject: &str, finding: impl Into<String>, remedy: impl Into<String>) {
        self.add(Level::Warning, subject, finding, remedy);
    }

    fn problem(&mut self, subject: &str, finding: impl Into<String>, remedy: impl Into<String>) {
        self.add(Level::Problem, subject, finding, remedy);
    }

    fn add(&mut self, level: Level, subject: &str, finding: impl Into<String>, remedy: impl Into<String>) {
        self.0.push(Finding { level, subject: subject.into(), finding: finding.into(), remedy: Some(remedy.into()) });
    }

    /// Returns whether the config loads.
    fn check_files(&mut self, app: &App) -> bool {
        let config = app.check_config().and_then(|()| Ok(Config::load(&app.servers_file())?));
        match &config {
            Ok(config) => {
                let servers = terminal::count(config.servers.len(), "server");
                self.ok("config", format!("{} has {servers}", config.path.display()));
            }
            Err(error) => self.problem("config", error.to_string(), "fix that file"),
        }

        for error in Dotenv::read(&app.home.dotenv()).errors {
            self.problem("config", error, "fix that file");
        }

        if let Err(error) = Profiles::load(&app.home.profiles()) {
            self.problem("config", format!("{error:#}"), "fix that file");
        }
        config.is_ok()
    }

    fn check_file_modes(&mut self, home: &Home) {
        let paths = [home.path().into()].into_iter().chain(sensitive_files::with_credentials(home));
        let is_open = |path: &PathBuf| path.metadata().is_ok_and(|file| file.mode() & 0o077 != 0);
        let open: Vec<_> = paths.filter(is_open).collect();
        for path in &open {
            let path = path.display().to_string();
            self.warning("files", format!("{path} is open to other users"), format!("chmod go-rwx {}", quoted(&path)));
        }

        if open.is_empty() {
            self.ok("files", "clotho's home folder, logins and secrets are private");
        }
    }

    async fn check_daemon(&mut self, app: &mut App) -> Result<()> {
        let status = app.request(GetStatus {}).await?;
        if status.version == VERSION {
            self.ok("daemon", format!("version {VERSION}, process {}", status.pid));
        } else {
            self.warning(
                "daemon",
                format!("it is version {}, and this client is {VERSION}", status.version),
                "clotho restart",
            );
        }

        let servers = app.request(ListServers { wait_seconds: 20.0, wait_for: None }).await?;
        self.check_traces(&status.traces, &app.home);
        match status.embeddings {
            Some(EmbeddingStatus { problem: Some(problem), .. }) => {
                self.warning("search", format!("it goes by words alone, since {}", problem.cause), problem.remedy);
            }
            Some(embeddings) => self.ok("search", embeddings.summary()),
            None => {}
        }
        // A daemon that has just started has now had time to listen.
        self.check_endpoint(app.request(GetStatus {}).await?, &app.home);
        for warning in servers.warnings {
            if CallPattern::is_malformed_warning(&warning) {
                self.problem("permissions", warning, "`clotho permission clear RULE`, then set it again");
            } else if self.0.iter().all(|known| !warning.starts_with(&known.finding)) {
                self.warning("config", warning, "fix it, or remove it; `clotho schema` lists every key");
            }
        }

        for server in &servers.servers {
            self.check_server(server);
        }
        self.check_sandboxes(app, &servers.servers);
        self.check_jobs(app).await;

        match app.request(ChooseModel { profile: None }).await.map(|chosen| chosen.model) {
            Ok(Some(model)) => self.ok("model", model),
            Ok(None) => self.warning("model", "none is set up, so there is no chat", "clotho profile add"),
            Err(error) => self.problem("model", format!("{error:#}"), "`clotho profile list` lists what is set up"),
        }
        Ok(())
    }

    fn check_server(&mut self, server: &ServerStatus) {
        self.check_state(server);
        self.check_variables(server);
        for warning in server.warnings.iter().take(10) {
            self.warning(&server.name, warning, format!("see its entry in {}", server.source));
        }

        if let Some(login) = &server.login {
            self.check_login(&server.name, login);
        }
    }

    fn check_state(&mut self, server: &ServerStatus) {
        let subject = server.name.as_str();
        let name = quoted(&server.name);
        let error = server.error.clone().unwrap_or_default();
        match server.state {
            ServerState::Ready | ServerState::Idle => {
                let protocol = server.protocol.as_ref().map(|version| format!(", MCP {version}")).unwrap_or_default();
                let tools = terminal::count(server.tools, "tool");
                self.ok(subject, format!("{}, {tools}{protocol}", server.state.label()));
            }
            ServerState::Disabled if server.error.is_none() => self.ok(subject, "disabled"),
            ServerState::Disabled => self.warning(subject, error, "clotho trust"),
            ServerState::NeedsAuth => self.problem(subject, error, format!("clotho mcp auth {name}")),
            ServerState::Starting => self.problem(subject, "it has not answered yet", format!("clotho logs {name}")),
            ServerState::Failed => {
                self.problem(
                    subject,
                    error,
                    format!("see `clotho logs {name}`; once it is fixed, `clotho mcp restart {name}`"),
                );
            }
        }
    }

    fn check_variables(&mut self, server: &ServerStatus) {
        for (variable, place) in &server.variables {
            let Some(place) = place else { continue };
            let mut finding = format!("{variable} comes from {place}");
            if place.ends_with("environment") {
                finding += &format!(", which a service lacks; `clotho secret set {variable}` stores it");
            }
            self.ok(&server.name, finding);
        }
    }

    fn check_login(&mut self, server: &str, login: &LoginStatus) {
        let name = quoted(server);
        let description = super::mcp::servers::describe_login(login, &name, "clotho ").join(", ");
        if login.missing_scopes.is_empty() && (login.renews || login.expires_at.is_none()) {
            self.ok(server, description);
        } else {
            self.warning(server, description, format!("clotho mcp auth {name}"));
        }
    }

    fn check_service(&mut self, home: &Home) {
        let service = match InstalledService::load(&home.service()) {
            Ok(Some(service)) => service,
            Ok(None) => return self.ok("service", "not installed, so clients start the daemon themselves"),
            Err(error) => return self.problem("service", format!("{error:#}"), "clotho service install"),
        };
        let missing = [&service.unit, &service.executable].into_iter().find(|path| !path.exists());
        if let Some(path) = missing {
            self.problem("service", format!("{} is gone", path.display()), "clotho service install");
        } else if !is_running_program(&service.executable) {
            let finding = format!("it runs another clotho, {}", service.executable.display());
            self.warning("service", finding, "clotho service install");
        } else if is_active(&service) {
            self.ok("service", format!("running, from {}", service.unit.display()));
        } else {
            self.warning("service", RUNS_OUTSIDE, RUNS_OUTSIDE_REMEDY);
        }
    }

    fn check_path(&mut self) {
        match which::which("clotho") {
            Ok(found) if is_running_program(&found) || is_its_npm_launcher(&found) => {
                self.ok("PATH", format!("clotho is {}", found.display()));
            }
            Ok(found) => self.warning(
                "PATH",
                format!("it leads to another clotho, {}", found.display()),
                "remove the one that you do not want",
            ),
            Err(_) => self.warning("PATH", "clotho is not on it", "add its folder to PATH"),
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
            if let Some(remedy) = remedy {
                terminal::print(&format!("    → {remedy}"));
            }
        }
    }
}

fn is_active(service: &InstalledService) -> bool {
    let Some((program, args)) = service.probe.split_first() else { return false };
    std::process::Command::new(program).args(args).output().is_ok_and(|output| output.status.success())
}

fn is_running_program(path: &Path) -> bool {
    path.canonicalize().ok() == std::env::current_exe().and_then(|running| running.canonicalize()).ok()
}

/// The npm package's `bin/clotho` is a script that runs `bin/PLATFORM/clotho`.
fn is_its_npm_launcher(path: &Path) -> bool {
    let Ok(running) = std::env::current_exe().and_then(|running| running.canonicalize()) else { return false };
    let launcher = running.ancestors().nth(2).map(|bin| bin.join("clotho"));
    path.canonicalize().is_ok_and(|path| Some(path) == launcher)
}
