//! OCI images. A container gets nothing of this machine but the folders that the user names, and the ports that are shown.

use anyhow::{Context, Result, ensure};
use url::Url;

use super::format::{Input, Package};
use super::inputs::Inputs;
use super::packages::is_match;
use super::runtime_options::{self, RuntimeOption};
use crate::install::plan::{Argument, PackageId, Target, Template};

const REPOSITORY: &str = r"([[:alnum:]][[:alnum:].-]*(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*";
/// A tag without a digit, such as `latest` or `main`, is one that moves.
const EXACT_TAG: &str = r"([[:word:]][[:word:].-]*)?[0-9][[:word:].-]*";
const DIGEST: &str = r"sha256:[0-9a-f]{64}";
const VOLUME_NAME: &str = r"[[:alnum:]][[:word:].-]+";

/// Flags that only limit a container, or act inside it.
const HARMLESS: [&str; 10] =
    ["--cap-drop", "--cpus", "-m", "--memory", "--platform", "--tmpfs", "-u", "--user", "-w", "--workdir"];
const OTHERS_WITH_VALUES: [&str; 11] =
    ["-e", "--env", "--mount", "--name", "--net", "--network", "-p", "--publish", "--pull", "-v", "--volume"];

pub(super) fn target(engine: &str, package: &Package, inputs: &mut Inputs) -> Result<(PackageId, Target)> {
    let (id, image) = exact_image(package)?;
    let mut args: Vec<_> = ["run", "-i", "--rm"].map(Argument::text).into();
    let mut variables = package.environment_variables.clone();

    for option in runtime_options::read(&package.runtime_arguments, &[&HARMLESS[..], &OTHERS_WITH_VALUES].concat()) {
        let (flag, text) = (option.flag.as_str(), option.text());
        let with_value = |value| Argument::Words(vec![Template::text(flag), value]);
        match flag {
            "-i" | "--interactive" | "--rm" => {}
            "-t" | "-it" | "--name" | "--pull" => inputs.warnings.push(left_out(&option)),
            "" if text == "run" || (!text.is_empty() && id.identifier.ends_with(split_image(text).0)) => {}
            "--init" | "--read-only" => args.push(Argument::text(flag)),
            "--net" | "--network" if matches!(text, "none" | "bridge") => args.push(with_value(Template::text(text))),
            "-e" | "--env" if !text.is_empty() => variables.push(as_variable(&option)),
            "-p" | "--publish" => {
                inputs.warnings.push(format!("with {flag}, the container can listen on a port of this machine"));
                args.push(with_value(inputs.template("publish", &option.input)?));
            }
            "-v" | "--volume" | "--mount" => match chosen_by_user(&option) {
                Some(mount) => {
                    inputs.warnings.push(format!("with {flag}, the container can read and change what is mounted"));
                    args.push(with_value(inputs.template("mount", &mount)?));
                }
                None => refuse(&option, inputs)?,
            },
            _ if HARMLESS.contains(&flag) => args.push(with_value(inputs.template(flag, &option.input)?)),
            _ => refuse(&option, inputs)?,
        }
    }

    let env = inputs.variables(&variables)?;
    args.extend(env.keys().cloned().map(Argument::ContainerVariable));
    // Podman would look for it in whichever registries it is set up with.
    let default_host = if engine == "podman" && !has_host(&image) { "docker.io/" } else { "" };
    args.push(Argument::text(format!("{default_host}{image}")));
    args.extend(inputs.arguments(&package.package_arguments)?);
    Ok((id, Target::Local { command: Template::text(engine), args, env, cwd: None }))
}

/// An option that is only on offer is left out. One that the server counts on makes it unusable.
fn refuse(option: &RuntimeOption, inputs: &mut Inputs) -> Result<()> {
    ensure!(!option.is_used, option.refusal("docker run"));
    inputs.warnings.push(left_out(option));
    Ok(())
}

fn left_out(option: &RuntimeOption) -> String {
    format!("its `docker run {}` is left out", option.label())
}

/// The package, and its reference for docker. Older schemas have the tag in `version`, and the host apart.
fn exact_image(package: &Package) -> Result<(PackageId, String)> {
    let (repository, tag, digest) = split_image(&package.identifier);
    let base = package.registry_base_url.as_ref().and_then(|address| Url::parse(address).ok());
    let repository = match base.filter(|_| !has_host(repository)) {
        Some(base) => format!("{}/{repository}", base.authority()),
        None => repository.into(),
    };
    ensure!(is_match(REPOSITORY, &repository), "{:?} is not the name of an image", package.identifier);

    let version = package.version.as_deref();
    let digest = digest.or(version.filter(|version| version.starts_with("sha256:")));
    let tag = tag.or(version).filter(|tag| is_match(EXACT_TAG, tag) && !tag.contains("latest"));
    let image = match digest {
        Some(digest) => is_match(DIGEST, digest).then(|| format!("{repository}@{digest}")),
        None => tag.map(|tag| format!("{repository}:{tag}")),
    };
    let image =
        image.with_context(|| format!("{} has no exact tag or digest, so it cannot be pinned", package.identifier))?;
    Ok((PackageId { kind: package.kind().into(), identifier: repository, version: tag.map(String::from) }, image))
}

fn has_host(reference: &str) -> bool {
    reference.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':']) || first == "localhost")
}

/// A reference's repository, tag and digest.
fn split_image(reference: &str) -> (&str, Option<&str>, Option<&str>) {
    let (name, digest) = reference.split_once('@').map_or((reference, None), |(name, digest)| (name, Some(digest)));
    match name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
        Some((repository, tag)) => (repository, Some(tag), digest),
        None => (name, None, digest),
    }
}

/// `-e NAME=VALUE` as a variable. A bare `-e NAME` becomes a setting, and never passes on the user's own variable.
fn as_variable(option: &RuntimeOption) -> Input {
    let (name, value) = option.text().split_once('=').unwrap_or((option.text(), ""));
    let value = Some(value.to_owned()).filter(|value| !value.is_empty());

    let mut variable = option.input.clone();
    variable.name = name.into();
    (variable.value, variable.default) = if variable.value.is_some() { (value, None) } else { (None, value) };
    variable
}

/// The mount, if its source is a named volume or is left to the user. The publisher's suggestion is dropped.
fn chosen_by_user(option: &RuntimeOption) -> Option<Input> {
    let mut mount = option.input.clone();
    let Some(value) = &option.input.value else {
        (mount.default, mount.choices, mount.format) = (None, Vec::new(), None);
        return Some(mount);
    };

    let source = if option.flag == "--mount" { source_field(value)? } else { value.split(':').next()? };
    if option.flag == "--mount" || !is_match(VOLUME_NAME, source) {
        let name = source.strip_prefix('{')?.strip_suffix('}')?;
        let variable = mount.variables.get_mut(name).filter(|variable| variable.value.is_none())?;
        (variable.default, variable.choices, variable.format) = (None, Vec::new(), Some("filepath".into()));
    }

    // Another placeholder must not bring in a second source.
    let mut presets =
        mount.variables.values().flat_map(|other| other.choices.iter().chain(&other.value).chain(&other.default));
    let is_plain = presets.all(|text| !text.contains([',', '=', '"']));
    is_plain.then_some(mount)
}

/// The source in the value of `--mount`, if it has one, and no field that could name another.
fn source_field(value: &str) -> Option<&str> {
    let mut sources = Vec::new();
    for field in value.split(',') {
        match field.split_once('=').unwrap_or((field, "")) {
            ("src" | "source", source) => sources.push(source),
            ("type" | "dst" | "destination" | "target" | "ro" | "readonly", _) => {}
            _ => return None,
        }
    }
    sources.pop().filter(|_| sources.is_empty())
}
