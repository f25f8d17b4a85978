//! npm and PyPI packages. The command runs the named package at an exact version, and can be made to run nothing else.

use anyhow::{Context, Result, ensure};
use regex::Regex;
use url::Url;

use super::format::Package;
use super::inputs::Inputs;
use super::runtime_options::{self, RuntimeOption};
use crate::install::plan::{Argument, PackageId, Target, Template};

const NPM_NAME: &str = r"(@[[:alnum:]][[:word:].-]*/)?[[:alnum:]][[:word:].-]*";
const NPM_VERSION: &str = r"[0-9]+\.[0-9]+\.[0-9]+(-[[:alnum:].-]+)?(\+[[:alnum:].-]+)?";
const PYPI_NAME: &str = r"[[:alnum:]][[:word:].-]*(\[[[:word:].,-]+\])?";
const PYPI_VERSION: &str = r"[0-9]+(\.[0-9]+)*([._-]?(a|b|rc|alpha|beta|post|dev)[._-]?[0-9]*)*(\+[[:alnum:].]+)?";
/// Either runtime takes such a name or version for a file's.
const ARCHIVE: &str = r".*\.(?i-u:tgz|tar|gz|whl|zip)";
/// uvx takes these names for the interpreter itself.
const INTERPRETER: &str = r"(?i-u:pythonw?|cpython|pypy|graalpy|pyodide)[0-9.]*";
/// Both runtimes also look for a command on the `PATH`, so the name must not be that of a shell or another tool.
const SERVER_COMMAND: &str = r"([[:alnum:]][[:word:].-]*)?mcp[[:word:].-]*";

pub(super) fn npm(package: &Package, inputs: &mut Inputs) -> Result<(PackageId, Target)> {
    let id = exact_package(package, NPM_NAME, NPM_VERSION)?;
    check_registry(package, "npmjs")?;
    let pinned = format!("{}@{}", id.identifier, id.version.as_deref().unwrap_or_default());
    let is_own =
        |spec: &str| spec.strip_prefix(&id.identifier).is_some_and(|rest| rest.is_empty() || rest.starts_with('@'));

    let mut has_package_flag = false;
    let mut command = None;
    let mut for_server = Vec::new();
    let (options, rest) = runtime_options::read_up_to_command(&package.runtime_arguments, &["-p", "--package"]);
    for option in options {
        match option.flag.as_str() {
            "-y" | "--yes" | "-q" | "--quiet" => {}
            "-p" | "--package" if is_own(option.text()) => has_package_flag = true,
            "" if has_package_flag && is_match(SERVER_COMMAND, option.text()) => {
                command = Some(option.text().to_owned())
            }
            "" if is_own(option.text()) => {}
            "" if !has_package_flag => for_server.push(option),
            _ if !option.is_used => for_server.push(option),
            _ => return Err(option.refusal("npx")),
        }
    }
    for_server.extend(rest);

    let words = match command {
        Some(command) => vec!["-y".into(), "--package".into(), pinned, command],
        None => vec!["-y".into(), pinned],
    };
    Ok((id, target("npx", words, &for_server, package, inputs)?))
}

pub(super) fn pypi(package: &Package, inputs: &mut Inputs) -> Result<(PackageId, Target)> {
    let id = exact_package(package, PYPI_NAME, PYPI_VERSION)?;
    check_registry(package, "pypi")?;
    let name = without_extras(&id.identifier);
    ensure!(!is_match(INTERPRETER, name), "{name} is an interpreter, not a package");

    let mut words = Vec::new();
    let mut from = None;
    let mut command = None;
    let mut for_server = Vec::new();
    let (options, rest) =
        runtime_options::read_up_to_command(&package.runtime_arguments, &["-p", "--python", "--from"]);
    for option in options {
        let text = option.text();
        let unpinned = text.split_once("==").map_or(text, |(requirement, _)| requirement);
        let is_own = is_match(PYPI_NAME, unpinned) && without_extras(unpinned) == name;
        match option.flag.as_str() {
            "-q" | "--quiet" => {}
            "-p" | "--python" if is_match(r"3\.[0-9]+(\.[0-9]+)?", text) => {
                words = vec!["--python".into(), text.into()]
            }
            "--from" if is_own => from = Some(unpinned.to_owned()),
            "" if is_own => {}
            "" if from.is_some() && is_match(SERVER_COMMAND, text) => command = Some(text.to_owned()),
            "" if from.is_none() => for_server.push(option),
            _ if !option.is_used => for_server.push(option),
            _ => return Err(option.refusal("uvx")),
        }
    }
    for_server.extend(rest);

    let pinned = format!("{}=={}", from.as_ref().unwrap_or(&id.identifier), id.version.as_deref().unwrap_or_default());
    match command {
        Some(command) => words.extend(["--from".into(), pinned, command]),
        None => words.push(pinned),
    }
    Ok((id, target("uvx", words, &for_server, package, inputs)?))
}

/// Publishers also list the server's own arguments as the runtime's. Those go after the package, where the runtime does
/// not read them: all from the first word that is no flag, and any optional flag that we do not know.
fn target(
    program: &str,
    words: Vec<String>,
    for_server: &[RuntimeOption],
    package: &Package,
    inputs: &mut Inputs,
) -> Result<Target> {
    let env = inputs.variables(&package.environment_variables)?;
    let mut args: Vec<_> = words.into_iter().map(Argument::text).collect();
    for option in for_server {
        args.extend(inputs.arguments(option.source)?);
    }
    args.extend(inputs.arguments(&package.package_arguments)?);

    if !for_server.is_empty() {
        let labels = Vec::from_iter(for_server.iter().map(RuntimeOption::label)).join(", ");
        inputs.warnings.push(format!("these are listed for {program}, but go to the server itself: {labels}"));
    }
    Ok(Target::Local { command: Template::text(program), args, env, cwd: None })
}

fn exact_package(package: &Package, name_pattern: &str, version_pattern: &str) -> Result<PackageId> {
    let is_valid = |pattern, text| is_match(pattern, text) && !is_match(ARCHIVE, text);
    let name = &package.identifier;
    ensure!(is_valid(name_pattern, name), "{name:?} is not the name of a package");

    let version = package.version.as_ref().context("it names no version, so it cannot be pinned")?;
    ensure!(is_valid(version_pattern, version), "{version:?} is not an exact version, so it cannot be pinned");
    Ok(PackageId { kind: package.kind().into(), identifier: name.clone(), version: Some(version.clone()) })
}

/// In the registry that the runtime uses, the same name may be a stranger's package.
fn check_registry(package: &Package, label: &str) -> Result<()> {
    let Some(address) = package.registry_base_url.as_ref().filter(|address| !address.is_empty()) else { return Ok(()) };
    let is_usual = Url::parse(address).is_ok_and(|url| url.host_str().is_some_and(|host| is_public_host(host, label)));
    ensure!(is_usual, "it comes from another package registry, {address}; if you trust that, use `mcp add`");
    Ok(())
}

/// Nothing is fetched from this host. A test instance or a company's mirror has the label too, in another place.
fn is_public_host(host: &str, label: &str) -> bool {
    is_match(&format!(r"((registry|www)\.)?{label}\.(org|com)"), host)
}

fn without_extras(requirement: &str) -> &str {
    requirement.split_once('[').map_or(requirement, |(name, _)| name)
}

/// Whether the whole text matches. Installs are rare, so no pattern is kept in memory.
pub(super) fn is_match(pattern: &str, text: &str) -> bool {
    Regex::new(&format!("^(?:{pattern})$")).expect("the pattern is valid").is_match(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_instance_or_a_mirror_is_not_the_public_registry() {
        let is_public = |host| is_public_host(host, "example");
        assert!(["example.org", "registry.example.org", "www.example.com"].into_iter().all(is_public));
        let others = ["test.example.org", "example.internal", "example.org.invalid", "example.acme.invalid"];
        assert!(!others.into_iter().any(is_public));
    }
}
