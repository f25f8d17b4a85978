//! `deploy` and `serve --docker`. A secret is never in a build context or on a command line.

mod cloud_run;
mod context;
mod dockerfile;
mod kubernetes;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clotho_shared::bundle::{DeployArgs, Platform, ServeArgs};
use clotho_shared::dotenv::Dotenv;
use clotho_shared::text::quoted;
use clotho_shared::variables::Environment;
use clotho_shared::{bail_usage, traces};
use context::BuildContext;
use dockerfile::PORT;

use crate::bundle::{self, ACCESS_VARIABLES, Bundle, Purpose};
use crate::report;

pub(crate) fn deploy(args: &DeployArgs) -> Result<()> {
    if let Some(file) = args.env_file.as_ref().filter(|file| !file.is_file()) {
        bail_usage!("--env-file names {}, which is not a file", file.display());
    }

    let downloads = tempfile::tempdir()?;
    let source = match args.from.as_deref() {
        None => args.folder.path(),
        Some(from) if Path::new(from).exists() => from.into(),
        Some(from) if from.ends_with(".zil") || !from.contains([':', '@']) => {
            bail_usage!("there is no archive {from}; a reference is like HOST/NAME:VERSION")
        }
        Some(reference) => bundle::pull(reference, downloads.path())?,
    };

    if args.print_secret {
        // The manifest alone does not say which variable holds the model's key.
        let unpacked = downloads.path().join("unpacked");
        let bundle = if source.is_file() { bundle::unpack(&source, &unpacked)? } else { Bundle::open(&source)? };
        return kubernetes::print_secret(&bundle, args);
    }

    let context = BuildContext::new(&source, args.out.as_deref(), args.env_file.as_deref(), args.binary.as_deref())?;
    match args.target {
        Platform::CloudRun => cloud_run::deploy(&context, args),
        Platform::Kubernetes => kubernetes::print(&context, args),
    }
}

pub(crate) fn run_in_docker(args: &ServeArgs) -> Result<()> {
    let context = BuildContext::new(&args.bundle, None, None, args.binary.as_deref())?;
    let env = bundle::local_variables(&context.bundle, args)?;
    bundle::access_settings(&env)?;
    context.bundle.check_agent_variables(&env, ".env.local")?;
    let image = context.bundle.tagged_name();
    run(Command::new("docker").args(["build", "--tag", &image]).args(context.platform_flag()).arg(&context.folder))?;
    let address = bundle::listen_address(args, &env)?;
    let mut docker = Command::new("docker");
    docker.args(["run", "--rm", "--init", "--publish", &format!("{address}:{PORT}")]).args(context.platform_flag());
    // Docker takes the value of a bare name from its own environment.
    for (name, value) in needed_variables(&context.bundle, &env, &env).iter() {
        docker.args(["--env", name]).env(name, value);
    }

    // `exec` runs no destructors, so the temporary files are removed first.
    drop(context);
    Err(docker.arg(image).exec()).context("cannot run docker")
}

/// The values that a deployment gets: those of `--env-file`, over the environment.
fn deployed_variables(bundle: &Bundle, args: &DeployArgs) -> Result<Environment> {
    let file = match &args.env_file {
        Some(path) => Dotenv::read(path).whole()?,
        None => Environment::default(),
    };
    let mut env: Environment = Environment::current().iter().chain(file.iter()).collect();
    match bundle.complete_variables(&mut env, Purpose::Deploying) {
        Err(missing) if args.dry_run => report::warning(missing),
        completed => completed?,
    }
    bundle::access_settings(&env)?;
    bundle.check_agent_variables(&env, "the --env-file")?;
    // A shell's own collector and key are not meant for the cloud.
    Ok(needed_variables(bundle, &env, &file))
}

/// A platform would refuse a longer name only after the image is built and the secrets are stored.
fn check_name_length(bundle: &Bundle, platform: &str, limit: usize) -> Result<()> {
    if bundle.name().len() > limit {
        bail_usage!("{platform} takes a name of at most {limit} characters; shorten `metadata.name` in manifest.yaml");
    }
    Ok(())
}

/// The variables that the bundle needs, and OpenTelemetry's among `for_traces`. The platform sets `PORT` itself.
fn needed_variables(bundle: &Bundle, env: &Environment, for_traces: &Environment) -> Environment {
    let mut names = bundle.variable_names();
    names.extend(bundle.agent_variable_names().into_iter().chain(ACCESS_VARIABLES).map(Into::into));
    let of_bundle = env.iter().filter(|(name, _)| names.contains(*name) && *name != "PORT");
    let of_traces = for_traces.iter().filter(|(name, _)| name.starts_with(traces::VARIABLE_PREFIX));
    of_bundle.chain(of_traces).filter(|(_, value)| !value.is_empty()).collect()
}

fn run(command: &mut Command) -> Result<()> {
    report::note(format_args!("+ {}", command_line(command)));
    let program = command.get_program().display().to_string();
    if clotho_shared::json_output::is_on() {
        command.stdout(std::io::stderr());
    }
    let status = command.status().with_context(|| format!("cannot run {program}; install it, and put it on PATH"))?;
    ensure!(status.success(), "{program} failed ({status}); its output is above");
    Ok(())
}

fn command_line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| quoted(&word.to_string_lossy())).collect::<Vec<_>>().join(" ")
}
