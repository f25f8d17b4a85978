//! The image of a bundle.

use clotho_shared::text::quoted;

use crate::bundle::Bundle;
use crate::bundle::DependencyKind::{self, Apt, AptGh, AptNodesource, NpmGlobal, Pip};

pub(super) const PORT: u16 = 8080;
/// Kubernetes can tell that a user is not root only by its number.
pub(super) const USER: u32 = 10001;
const DEFAULT_NODE: &str = "22";

pub(super) fn dockerfile(bundle: &Bundle) -> String {
    let has = |kind| !bundle.dependencies(kind).is_empty();
    let base = if has(Pip) || bundle.runs(&["python"]) { "python:3.13-slim-trixie" } else { "debian:trixie-slim" };
    let mut apt = [vec!["ca-certificates".into()], packages(bundle, Apt, "=")].concat();
    if has(AptNodesource) {
        // Its own package has npm in it, and clashes with Debian's.
        apt.retain(|package| package != "nodejs" && package != "npm");
    } else if has(NpmGlobal) {
        apt.extend(["nodejs".into(), "npm".into()]);
    }
    apt.extend((has(AptNodesource) || has(AptGh)).then(|| "curl".into()));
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
        let (place, key) = ("https://cli.github.com/packages", "/usr/share/keyrings/gh.gpg");
        steps.push(format!(
            "curl -fsSL {place}/githubcli-archive-keyring.gpg -o {key} \\\n \
             && echo 'deb [signed-by={key}] {place} stable main' > /etc/apt/sources.list.d/gh.list \\\n && {}",
            install("gh")
        ));
    }
    steps.extend(has(Pip).then(|| format!("pip install --no-cache-dir {}", packages(bundle, Pip, "==").join(" "))));
    steps.extend(has(NpmGlobal).then(|| format!("npm install -g {}", packages(bundle, NpmGlobal, "@").join(" "))));
    steps.push(format!("useradd --uid {USER} --create-home clotho"));
    let steps: String = steps.iter().map(|step| format!("RUN {step}\n")).collect();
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

fn install(packages: &str) -> String {
    format!(
        "apt-get update && apt-get install -y --no-install-recommends {packages} \\\n && rm -rf /var/lib/apt/lists/*"
    )
}

/// Each as one word for a shell.
fn packages(bundle: &Bundle, kind: DependencyKind, joint: &str) -> Vec<String> {
    let word = |(name, version): (&str, Option<&str>)| match version {
        Some(range) if kind == Pip && range.starts_with(['<', '>', '=', '!', '~']) => format!("{name}{range}"),
        Some(version) => format!("{name}{joint}{version}"),
        None => name.into(),
    };
    bundle.dependencies(kind).into_iter().map(|dependency| quoted(&word(dependency))).collect()
}
