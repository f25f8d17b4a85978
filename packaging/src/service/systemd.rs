//! The systemd user unit, for Linux.

use anyhow::{Context, Result};

use super::{Plan, STOP_TIMEOUT, Spec, words};

/// Lets the daemon end its children in order, before systemd signals what is left. `KillMode=mixed` would do that too,
/// but after a crash it kills at once the processes that end containers.
const STOP_DAEMON: &str =
    r#"/bin/sh -c 'exec 2>/dev/null; kill "$$MAINPID"; while kill -0 "$$MAINPID"; do sleep 0.1; done'"#;

pub(super) fn plan(spec: &Spec) -> Result<Plan> {
    let folders = directories::BaseDirs::new().context("cannot find your home folder")?;
    let unit = format!("{}.service", spec.name);
    let systemctl =
        |arguments: &[&str]| words(["systemctl", "--user"].iter().chain(arguments).copied().chain([unit.as_str()]));
    Ok(Plan {
        path: folders.config_dir().join("systemd/user").join(&unit),
        text: unit_text(spec),
        prepare: words(["systemctl", "--user", "daemon-reload"]),
        activate: vec![systemctl(&["enable", "--now"])],
        busy_codes: &[],
        deactivate: systemctl(&["disable", "--now"]),
        start: systemctl(&["start"]),
        probe: systemctl(&["is-active", "--quiet"]),
        advice: "It runs while you are logged in; `loginctl enable-linger` keeps it running when you are not.",
    })
}

fn unit_text(spec: &Spec) -> String {
    let environment: String =
        spec.env.iter().map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}")))).collect();
    // systemd refuses these characters in a program's path, however it is quoted, but not in an argument.
    let needs_shell = spec.executable.contains(|c: char| c.is_control() || r#"$"'\*?["#.contains(c));
    let launcher = if needs_shell { r#"/bin/sh -c "exec \"$$@\"" sh "# } else { "" };
    let program = quoted(&spec.executable).replace('$', "$$");
    let stop_seconds = STOP_TIMEOUT.as_secs();
    format!(
        "[Unit]\n\
         Description=clotho, the MCP gateway\n\
         StartLimitIntervalSec=0\n\
         \n\
         [Service]\n\
         Type=notify\n\
         ExecStart={launcher}{program} daemon\n\
         ExecReload={launcher}{program} reload\n\
         ExecStop={STOP_DAEMON}\n\
         {environment}\
         Restart=on-failure\n\
         RestartSec=1\n\
         # A child that runs out of memory does not end the daemon.\n\
         OOMPolicy=continue\n\
         TimeoutStopSec={stop_seconds}\n\
         \n\
         [Install]\n\
         WantedBy=default.target\n"
    )
}

fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '%' => "%%".into(),
        c if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        c => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
