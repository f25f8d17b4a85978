//! `write-manuals`: a man page for each command, for packages to install.

use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use clotho_shared::VERSION;

use crate::cli::help::{examples_of, shown_commands};

const EXIT_CODES: &[(&str, &str)] = &[
    ("0", "Done."),
    ("1", "The work failed."),
    ("2", "Wrong usage, or a config file that is broken."),
    ("130", "Interrupted by Ctrl-C."),
];

const ENVIRONMENT: &[(&str, &str)] = &[
    (
        "CLOTHO_HOME",
        "The folder for the config, logins, chats and logs, instead of ~/.clotho. Each has its own daemon.",
    ),
    ("CLOTHO_REGISTRY", "The address of the MCP Registry, for a private one."),
    ("CLOTHO_LOG", "How much the daemon logs, such as debug."),
    ("ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY", "With one of these, chat works without a profile."),
    ("HTTPS_PROXY, HTTP_PROXY, NO_PROXY, SSL_CERT_FILE", "For the daemon's traffic to servers, issuers and models."),
    ("BROWSER", "The program that opens a login page."),
    ("NO_COLOR", "Turns colour off."),
];

const FILES: &[(&str, &str)] = &[
    ("~/.clotho/config.json", "Your servers, permissions and toolsets. `clotho schema` describes it."),
    ("~/.clotho/profiles.json", "Your model profiles."),
    ("~/.clotho/.env", "Variables for the config and the profiles."),
    ("~/.clotho/gateway.log", "The daemon's log, which `clotho logs` prints."),
    ("~/.clotho/calls.jsonl", "The call log, which `clotho calls` prints."),
    ("./.mcp.json, ./.clotho/config.json", "A project's servers. They run after `clotho trust`."),
];

pub(super) fn write(folder: &Path) -> Result<()> {
    let mut root = shown_commands();
    root.build();
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    write_pages(folder, &root, &[])
}

fn write_pages(folder: &Path, command: &Command, path: &[&str]) -> Result<()> {
    // clap's own usage line shows where `--` goes.
    let usage = command.clone().render_usage().to_string().replacen("Usage: ", "", 1);
    let man = Man::new(command.clone().override_usage(usage));
    let man = man.source(format!("clotho {VERSION}")).manual("clotho manual").date(r#""""#);

    let mut page = Vec::new();
    man.render(&mut page)?;
    closing_sections(path).to_writer(&mut page)?;
    // Hyphenation and justification would alter the commands.
    let page = String::from_utf8(page)?.replacen("\n.SH", "\n.nh\n.ad l\n.SH", 1);

    let file = folder.join(man.get_filename());
    std::fs::write(&file, page).with_context(|| format!("cannot write {}", file.display()))?;

    for subcommand in command.get_subcommands() {
        write_pages(folder, subcommand, &[path, &[subcommand.get_name()]].concat())?;
    }
    Ok(())
}

fn closing_sections(path: &[&str]) -> Roff {
    let mut roff = Roff::new();
    let examples = examples_of(path).into_iter().map(|(line, purpose)| (format!("clotho {line}"), purpose));
    add_section(&mut roff, "EXAMPLES", &examples.collect::<Vec<_>>());
    add_section(&mut roff, "EXIT STATUS", EXIT_CODES);

    if path.is_empty() {
        add_section(&mut roff, "ENVIRONMENT", ENVIRONMENT);
        add_section(&mut roff, "FILES", FILES);
    } else {
        roff.control("SH", ["SEE ALSO"]).text([bold("clotho"), roman("(1), which lists the files and variables")]);
    }
    roff
}

fn add_section(roff: &mut Roff, title: &str, entries: &[(impl AsRef<str>, &str)]) {
    if !entries.is_empty() {
        roff.control("SH", [title]);
    }
    for (term, meaning) in entries {
        roff.control("TP", []).text([bold(term.as_ref())]).text([roman(*meaning)]);
    }
}
