//! The Dockerfile for a bundle's image.

use clotho_shared::text::quoted;

use crate::bundle::Bundle;
use crate::bundle::DependencyKind::{self, Apt, AptGh, AptNodesource, NpmGlobal, Pip};

pub(super) const PORT: u16 = 8080;
/// Kubernetes can tell that a user is not root only by its number.
pub(super) const USER: u32 = 10001;
const DEFAULT_NODE: &str = "22";

pub(super) fn dockerfile(bundle: &Bundle) -> String {
    let needs_python = !bundle.dependencies(Pip).is_empty() || bundle.runs(&["python"]);
    let base = if needs_python { "python:3.13-slim-trixie" } else { "debian:trixie-slim" };
    let steps: String = build_steps(bundle).iter().map(|step| format!("RUN {step}\n")).collect();
    format!(
        r#"FROM {base}
{steps}WORKDIR /srv
COPY clotho clotho
COPY --chown={USER} app app
USER {USER}
EXPOSE {PORT}
CMD ["./clotho", "serve", "app", "--host", "0.0.0.0"]
"#
    )
}

/// The shell commands that install the dependencies and add the user.
fn build_steps(bundle: &Bundle) -> Vec<String> {
    let has = |kind| !bundle.dependencies(kind).is_empty();
    let mut apt = [vec!["ca-certificates".into()], packages(bundle, Apt, "=")].concat();
    if has(AptNodesource) {
        // NodeSource's package has npm in it, and clashes with Debian's.
        apt.retain(|package| package != "nodejs" && package != "npm");
    } else if has(NpmGlobal) {
        apt.extend(["nodejs".into(), "npm".into()]);
    }

    if has(AptNodesource) || has(AptGh) {
        apt.push("curl".into());
    }
    apt.sort();
    apt.dedup();

    let mut steps = vec![install(&apt.join(" "))];
    if let Some((_, version)) = bundle.dependencies(AptNodesource).last() {
        let major =
            version.and_then(|version| version.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty()));
        let script = format!("https://deb.nodesource.com/setup_{}.x", major.unwrap_or(DEFAULT_NODE));
        steps.push(format!(
            "curl -fsSL {script} -o /tmp/setup && bash /tmp/setup && rm /tmp/setup \\\n && {}",
            install("nodejs")
        ));
    }

    if has(AptGh) {
        let repository = "https://cli.github.com/packages";
        let key = "/usr/share/keyrings/gh.gpg";
        steps.push(format!(
            "curl -fsSL {repository}/githubcli-archive-keyring.gpg -o {key} \\\n \
             && echo 'deb [signed-by={key}] {repository} stable main' > /etc/apt/sources.list.d/gh.list \\\n && {}",
            install("gh")
        ));
    }

    if has(Pip) {
        steps.push(format!("pip install --no-cache-dir {}", packages(bundle, Pip, "==").join(" ")));
    }
    if has(NpmGlobal) {
        steps.push(format!("npm install -g {}", packages(bundle, NpmGlobal, "@").join(" ")));
    }
    steps.push(format!("useradd --uid {USER} --create-home clotho"));
    steps
}

fn install(packages: &str) -> String {
    format!(
        "apt-get update && apt-get install -y --no-install-recommends {packages} \\\n && rm -rf /var/lib/apt/lists/*"
    )
}

/// The packages of one kind with their versions, each quoted for a shell.
fn packages(bundle: &Bundle, kind: DependencyKind, separator: &str) -> Vec<String> {
    let word = |(name, version): (&str, Option<&str>)| match version {
        Some(range) if kind == Pip && range.starts_with(['<', '>', '=', '!', '~']) => format!("{name}{range}"),
        Some(version) => format!("{name}{separator}{version}"),
        None => name.into(),
    };
    bundle.dependencies(kind).into_iter().map(|dependency| quoted(&word(dependency))).collect()
}
