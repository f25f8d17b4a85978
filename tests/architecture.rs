//! The rules of docs/architecture.md that Cargo cannot enforce, checked in the gateway's source.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const CRATES: [&str; 5] = ["base", "upstream", "core", "engine", "serve"];

fn gateway() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("gateway")
}

/// Each Rust file under a folder, by its path from there, with its code less comments and unit tests.
pub(crate) fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    let mut pending = vec![folder.to_owned()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") && !path.ends_with("tests.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines: Vec<_> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            found.push((path.strip_prefix(folder).unwrap().to_owned(), lines.join("\n")));
        }
    }
    found
}

/// What follows `prefix` in each path that starts with it. `prefix{a, b::c}` gives `a`, `b` and `c`.
fn names_after(prefix: &str, code: &str) -> Vec<String> {
    let path = Regex::new(&format!(r"(?:^|[^\w$:]){prefix}(\{{[^;]*\}}|\w+|\*)")).unwrap();
    let name = Regex::new(r"\w+|\*").unwrap();
    let rests = path.captures_iter(code).map(|found| found.get(1).unwrap().as_str());
    rests.flat_map(|rest| name.find_iter(rest)).map(|name| name.as_str().to_owned()).collect()
}

#[test]
fn a_module_uses_only_those_declared_before_it() {
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let mut checked = 0;
    let mut violations = Vec::new();
    for name in CRATES {
        let folder = gateway().join(name).join("src");
        let root = fs::read_to_string(folder.join("lib.rs")).unwrap();
        let order: Vec<_> = declaration.captures_iter(&root).map(|found| found[1].to_owned()).collect();

        for (path, code) in sources(&folder).into_iter().filter(|(path, _)| path != "lib.rs") {
            let module = Path::new(path.iter().next().unwrap()).file_stem().unwrap();
            let position = order.iter().position(|known| **known == *module).unwrap();
            let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));

            let used = [names_after("crate::", &code), names_after(&"super::".repeat(depth), &code)].concat();
            checked += used.len();
            // A macro is exported at the root of its crate.
            for used in used.iter().filter(|used| !order[..=position].contains(used) && *used != "display_with_remedy")
            {
                violations.push(format!("{name}/src/{} uses {used}", path.display()));
            }
        }
    }
    assert_eq!(violations, [""; 0]);
    assert!(checked > 100, "only {checked} paths were found");
}

/// `Server::request` takes the upstream crate's `Request`, so code that cannot name that cannot send.
#[test]
fn only_the_door_sends_to_a_server() {
    let mut senders = Vec::new();
    for (path, code) in sources(&gateway()).into_iter().filter(|(path, _)| !path.starts_with("upstream")) {
        let imported = names_after("clotho_gateway_upstream::", &code);
        let names_request = imported.iter().any(|name| ["Request", "self", "*"].contains(&name.as_str()));
        if names_request || code.contains("Watch::start") || code.contains("clotho_gateway_upstream as") {
            senders.push(path);
        }
    }
    assert_eq!(senders, [Path::new("core/src/door/deliver.rs")]);
}
