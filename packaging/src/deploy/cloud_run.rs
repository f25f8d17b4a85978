//! Cloud Run, through `gcloud`. Secrets go to Secret Manager on stdin, and the service names them.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clotho_shared::bail_usage;
use clotho_shared::bundle::{DeployArgs, TOKEN_VARIABLE};
use serde_json::Value;

use super::context::BuildContext;
use super::dockerfile::PORT;
use super::{check_name_length, command_line, deployed_variables, run};
use crate::bundle::OAUTH_VARIABLE;
use crate::report;

const MAX_NAME: usize = 49;
/// Cloud Run reserves some paths that end in `z`. It gives a container at most 240 s to start.
const PROBES: [&str; 2] = [
    "--startup-probe=httpGet.path=/ready,periodSeconds=2,timeoutSeconds=2,failureThreshold=120",
    "--liveness-probe=httpGet.path=/health,periodSeconds=30,timeoutSeconds=5",
];

pub(super) fn deploy(context: &BuildContext, args: &DeployArgs) -> Result<()> {
    let (Some(project), Some(region)) = (&args.project, &args.region) else {
        bail_usage!("Cloud Run needs --project and --region")
    };
    if !context.is_for_x86_64() {
        bail_usage!("Cloud Run runs only x86-64; give such a build of clotho with --binary");
    }

    let bundle = &context.bundle;
    check_name_length(bundle, "Cloud Run", MAX_NAME)?;
    let gcloud = Gcloud { project, is_dry_run: args.dry_run };
    let env = deployed_variables(bundle, args)?;
    if args.dry_run {
        report::result(std::fs::read_to_string(context.folder.join("Dockerfile"))?);
    }

    let (secrets, plain): (Vec<_>, Vec<_>) =
        env.iter().partition(|(name, _)| bundle.is_secret(name) || *name == TOKEN_VARIABLE);
    let service_account = gcloud.default_account();
    let mut references = Vec::new();
    for (name, value) in secrets {
        let secret = format!("{}-{name}", bundle.name());
        gcloud.store(&secret, value, service_account.as_deref())?;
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
    deploy.arg("--source").arg(&context.folder).arg("--env-vars-file").arg(variables).args(PROBES);
    if references.is_empty() {
        // Or the token of an earlier deployment would stay valid.
        deploy.arg("--clear-secrets");
    } else {
        deploy.arg(format!("--set-secrets={}", references.join(",")));
    }
    if args.allow_unauthenticated {
        deploy.arg("--allow-unauthenticated");
    }
    gcloud.run(&mut deploy)?;
    if !args.allow_unauthenticated && env.get(OAUTH_VARIABLE).is_some() {
        report::warning("a new service turns OAuth clients away before they can log in; pass --allow-unauthenticated");
    } else if !args.allow_unauthenticated {
        report::note(
            "A new service also asks callers for a Google identity, which goes in X-Serverless-Authorization; \
             with --allow-unauthenticated, only the bearer token is required.",
        );
    }
    Ok(())
}

struct Gcloud<'a> {
    project: &'a str,
    is_dry_run: bool,
}

impl Gcloud<'_> {
    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new("gcloud");
        command.args(words).args(["--project", self.project, "--quiet"]);
        command
    }

    fn run(&self, command: &mut Command) -> Result<()> {
        if self.is_dry_run {
            report::result(command_line(command));
            return Ok(());
        }
        run(command)
    }

    /// The account that a service runs as, which must be able to read its secrets.
    fn default_account(&self) -> Option<String> {
        let number = if self.is_dry_run {
            "PROJECT_NUMBER".into()
        } else {
            self.output(&["projects", "describe", self.project, "--format=value(projectNumber)"])?
        };
        if number.is_empty() {
            return None;
        }
        Some(format!("serviceAccount:{number}-compute@developer.gserviceaccount.com"))
    }

    fn store(&self, secret: &str, value: &str, service_account: Option<&str>) -> Result<()> {
        let exists = !self.is_dry_run && self.output(&["secrets", "describe", secret]).is_some();
        let mut command = if exists {
            self.command(&["secrets", "versions", "add", secret, "--data-file=-"])
        } else {
            self.command(&["secrets", "create", secret, "--data-file=-", "--replication-policy=automatic"])
        };
        // Any secret that Secret Manager takes fits in a pipe.
        ensure!(value.len() <= 16 << 10, "{secret} is longer than the limit of 16 KiB");
        let (input, mut writer) = std::io::pipe()?;
        writer.write_all(value.as_bytes()).context("cannot pass a secret to gcloud")?;
        drop(writer);
        self.run(command.stdin(input))?;
        let Some(service_account) = service_account else {
            report::warning(format_args!(
                "the project's number is unknown; let the service's account read the secret {secret} yourself"
            ));
            return Ok(());
        };

        let role = "--role=roles/secretmanager.secretAccessor";
        let binding = ["secrets", "add-iam-policy-binding", secret, "--member", service_account, role];
        self.run(self.command(&binding).stdout(Stdio::null()))
    }

    /// Runs `gcloud`, and returns its output if it succeeds.
    fn output(&self, words: &[&str]) -> Option<String> {
        let output = self.command(words).stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().into())
    }
}
