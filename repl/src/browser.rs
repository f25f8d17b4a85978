//! Opening the user's browser.

use std::process::Stdio;

use crate::terminal;

/// The address has been printed, so a browser that does not open is no failure.
pub(crate) fn open(url: &str) {
    let words = browser_command().unwrap_or_default();
    let Some((program, args)) = words.split_first() else {
        _ = open::that_detached(url);
        return;
    };

    let mut command = tokio::process::Command::new(program);
    command.args(args.iter().map(|word| word.replace("%s", url)));
    if !args.iter().any(|word| word.contains("%s")) {
        command.arg(url);
    }
    if let Err(error) = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
        terminal::warning(&format!("cannot run {program}, which BROWSER names: {error}"));
    }
}

/// The command in `BROWSER`, which may be a path with spaces in it or a whole command line.
fn browser_command() -> Option<Vec<String>> {
    let browser = std::env::var("BROWSER").ok().filter(|browser| !browser.trim().is_empty())?;
    if std::path::Path::new(&browser).is_file() { Some(vec![browser]) } else { shlex::split(&browser) }
}
