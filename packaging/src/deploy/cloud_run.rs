//! Cloud Run, through `gcloud`. Secrets go to Secret Manager on stdin, and the service names them.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clotho_shared::bail_usage;
use clotho_shared::bundle::{DeployArgs, TOKEN_VARIABLE};
use clotho_shared::dotenv::Dotenv;
use clotho_shared::variables::Environment;
use serde_json::Value;

use super::context::BuildContext;
use super::dockerfile::PORT;
use super::{line_of, needed_by, run};
use crate::report;

pub(super) fn deploy(context: &BuildContext, args: &DeployArgs) -> Result<()> {
    let (Some(project), Some(region)) = (&args.project, &args.region) else {
        bail_usage!("Cloud Run needs --project and --region")
    };
    if !context.is_for_x86_64 {
        bail_usage!("Cloud Run runs only x86-64; give such a build of clotho with --binary");
    }
    let (bundle, gcloud) = (&context.bundle, Gcloud { project, is_dry: args.dry_run });
    let file = args.env_file.as_deref().map(|file| Dotenv::read(file).whole()).transpose()?.unwrap_or_default();
    let mut env: Environment = Environment::current().iter().chain(file.iter()).collect();
    match bundle.complete(&mut env, true, "put them in the --env-file") {
        Err(missing) if args.dry_run => report::warning(missing),
        completed => completed?,
    }
    if args.dry_run {
        report::result(std::fs::read_to_string(context.folder.join("Dockerfile"))?);
    }

    let env = needed_by(bundle, &env);
    let (secrets, plain): (Vec<_>, Vec<_>) =
        env.iter().partition(|(name, _)| bundle.is_secret(name) || *name == TOKEN_VARIABLE);
    let (reader, mut references) = (gcloud.default_account(), Vec::new());
    for (name, value) in secrets {
        let secret = format!("{}-{name}", bundle.name());
        gcloud.store(&secret, value, reader.as_deref())?;
        references.push(format!("{name}={secret}:latest"));
    }
    // It is JSON, and so YAML, whatever the values have in them.
    let variables = args.out.as_deref().unwrap_or(context.scratch.path()).join("variables.yaml");
    std::fs::write(&variables, format!("{:#}\n", Value::from_iter(plain)))?;

    let mut deploy = gcloud.command(&[
        "run",
        "deploy",
        bundle.name(),
        "--region",
        region,
        "--port",
        &PORT.to_string(),
        "--timeout",
        "3600",
    ]);
    deploy.arg("--source").arg(&context.folder).arg("--env-vars-file").arg(variables);
    deploy.args(references.first().map(|_| format!("--set-secrets={}", references.join(","))));
    deploy.args(args.allow_unauthenticated.then_some("--allow-unauthenticated"));
    gcloud.run(&mut deploy)?;
    if !args.allow_unauthenticated {
        report::note(
            "A new service also asks callers for a Google identity; --allow-unauthenticated leaves the bearer token alone.",
        );
    }
    Ok(())
}

struct Gcloud<'a> {
    project: &'a str,
    is_dry: bool,
}

impl Gcloud<'_> {
    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new("gcloud");
        command.args(words).args(["--project", self.project, "--quiet"]);
        command
    }

    fn run(&self, command: &mut Command) -> Result<()> {
        if self.is_dry {
            report::result(line_of(command));
            return Ok(());
        }
        run(command)
    }

    /// The account that a service runs as, which must be able to read its secrets.
    fn default_account(&self) -> Option<String> {
        let number = match self.is_dry {
            true => "PROJECT_NUMBER".into(),
            false => self
                .ask(&["projects", "describe", self.project, "--format=value(projectNumber)"])
                .filter(|number| !number.is_empty())?,
        };
        Some(format!("serviceAccount:{number}-compute@developer.gserviceaccount.com"))
    }

    fn store(&self, secret: &str, value: &str, reader: Option<&str>) -> Result<()> {
        let mut command = match !self.is_dry && self.ask(&["secrets", "describe", secret]).is_some() {
            true => self.command(&["secrets", "versions", "add", secret, "--data-file=-"]),
            false => self.command(&["secrets", "create", secret, "--data-file=-", "--replication-policy=automatic"]),
        };
        // Any secret that Secret Manager takes fits in a pipe.
        ensure!(value.len() <= 16 << 10, "{secret} is longer than the limit of 16 KiB");
        let (input, mut writer) = std::io::pipe()?;
        writer.write_all(value.as_bytes()).context("cannot pass a secret on")?;
        drop(writer);
        self.run(command.stdin(input))?;
        let Some(reader) = reader else {
            report::warning(format_args!(
                "the project's number is unknown; let the service's account read the secret {secret} yourself"
            ));
            return Ok(());
        };
        let binding = [
            "secrets",
            "add-iam-policy-binding",
            secret,
            "--member",
            reader,
            "--role=roles/secretmanager.secretAccessor",
        ];
        self.run(self.command(&binding).stdout(Stdio::null()))
    }

    /// What it prints, if it succeeds.
    fn ask(&self, words: &[&str]) -> Option<String> {
        let output = self.command(words).stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().into())
    }
}
