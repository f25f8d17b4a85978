//! Help, completion scripts and man pages.

use std::collections::BTreeSet;
use std::ffi::OsString;

use clotho_repl::Cli;

use crate::support::definition::visible_commands;
use crate::support::terminal::Terminal;
use crate::support::*;

/// The first column of each indented row.
fn names_in(help: &str) -> BTreeSet<&str> {
    help.lines().filter_map(|line| line.strip_prefix("  ")?.split("  ").next()).collect()
}

fn examples_in(help: &str) -> Vec<String> {
    names_in(help).into_iter().filter(|name| name.starts_with("clotho")).map(Into::into).collect()
}

#[test]
fn the_first_help_fits_one_screen_with_the_next_prompt() {
    let world = World::new();
    let help = world.ok("-h");

    assert_eq!([world.ok("--help"), world.ok("help")], [help.clone(), help.clone()]);
    assert!(help.lines().count() < 24, "{help}");
    insta::assert_snapshot!("overview", help);
    assert!(!world.path("home").exists());
}

#[test]
fn every_visible_command_is_in_a_group() {
    let world = World::new();
    let (overview, everything, mcp) = (world.ok("help"), world.ok("help --all"), world.ok("mcp --help"));
    let in_overview: Vec<_> =
        overview.lines().filter_map(|line| line.split_once(": ")).flat_map(|(_, names)| names.split(", ")).collect();

    for path in visible_commands() {
        assert!(names_in(&everything).contains(path.as_str()), "{path} is not in:\n{everything}");
        match path.split_once(' ') {
            None => assert!(in_overview.contains(&path.as_str()), "{path} is not in:\n{overview}"),
            Some(("mcp", name)) => assert!(names_in(&mcp).contains(name), "{name} is not in:\n{mcp}"),
            Some(_) => {}
        }
    }
    has(everything, &["--continue", "--mcp-config"]);
}

#[test]
fn the_repl_lists_in_groups_each_command_that_it_completes() {
    let world = World::new();
    let help = world.pipe("/help\n", "").ok();
    has(&help, &["Servers:\n  /mcp ", "Chat:\n  /clear ", "/exit"]);
    lacks(&help, &["/daemon", "/bundle", "/profiles"]);

    let mut repl = Terminal::repl(&world);
    repl.press("/\t\t");
    // The list is whole once the prompt has been drawn again below it.
    let completed = eventually(|| repl.text(), |screen| screen.contains("/usage") && screen.ends_with("\n> /"));
    let completed = completed.rsplit("> /").find(|rows| rows.contains("/usage")).unwrap();
    let names: Vec<_> = completed.split_whitespace().filter(|word| word.len() > 1 && word.starts_with('/')).collect();
    assert!(names.len() > 30, "{completed}");
    for name in names {
        assert!(names_in(&help).contains(name), "{name} is not in:\n{help}");
    }
}

#[test]
fn every_help_fits_80_columns_and_its_examples_parse() {
    let world = World::new();
    let mut examples = BTreeSet::new();
    for path in visible_commands().into_iter().chain([String::new()]) {
        let help = world.ok(&format!("{path} -h"));
        assert_eq!(help, world.ok(&format!("help {path}")));
        examples.extend(examples_in(&help));

        // An example is never wrapped, so that it can be copied.
        let is_example = |line: &str| !path.is_empty() && line.starts_with("  clotho ");
        assert!(help.lines().all(|line| line.chars().count() <= 80 || is_example(line)), "{help}");
    }

    assert!(examples.len() > 40, "{examples:#?}");
    for example in examples {
        let words: Vec<OsString> = shlex::split(&example).unwrap().into_iter().map(Into::into).collect();
        let cli = Cli::from_words(&words).unwrap_or_else(|error| panic!("{example}: {error}"));
        assert_eq!(cli.command.is_some(), words.len() > 1 && words[1] != "-p", "{example}");
    }
}

#[test]
fn a_command_shows_only_the_session_options_that_affect_it_and_accepts_them_all() {
    let world = World::new();
    let all = "mcp-config no-mcp profile model thinking max-steps yolo allow deny sandbox no-daemon";
    for (path, expected) in [
        ("flow", all),
        ("call", "mcp-config no-mcp yolo allow deny sandbox no-daemon"),
        ("mcp enable", "mcp-config"),
        ("profile add", "model"),
        ("status", ""),
        ("bundle pack", ""),
    ] {
        let help = world.ok(&format!("{path} --yolo --help"));
        let shown: Vec<_> = all.split(' ').filter(|option| help.contains(&format!("  --{option} "))).collect();
        assert_eq!(shown.join(" "), expected, "{help}");
    }
    world.ok("--model a/b schema --yolo --no-daemon");
}

#[test]
fn a_listing_shows_deny_and_mcp_config_exactly_if_they_change_it() {
    let world =
        World::with_config(json!({"mcpServers": {"s": fixture(json!({}))}, "toolsets": {"t": {"tools": ["*"]}}}));
    world.write("work/other.json", json!({"toolsets": {"u": {"tools": ["*"]}}}));

    for line in
        ["mcp --wait", "mcp export", "tools", "pipe --verbs", "prompts", "resources", "toolset show t", "skills"]
    {
        let (plain, help) = (world.ok(line), world.ok(&format!("{line} --help")));
        for (option, value) in [("--deny", "s"), ("--mcp-config", "other.json")] {
            let is_changed = world.run(&format!("{line} {option} {value}")).stdout.trim_end() != plain;
            assert_eq!(help.contains(&format!("  {option} ")), is_changed, "{line} {option}");
        }
    }
}

#[test]
fn an_old_name_does_what_its_new_one_does_and_is_not_advertised() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    let bundle = format!("{}/examples/bundle", env!("CARGO_MANIFEST_DIR"));
    for (old, new) in [
        ("profiles --json".to_owned(), "profile list --json".to_owned()),
        ("permissions".into(), "permission list".into()),
        ("registry echo text".into(), "pipe --verbs echo text".into()),
        ("registry --json".into(), "pipe --verbs --json".into()),
        (format!("validate {bundle}"), format!("bundle validate {bundle}")),
        ("deploy --help".into(), "help bundle deploy".into()),
    ] {
        assert_eq!(world.ok(&old), world.ok(&new));
        assert_ne!(world.ok(&new), "");
    }
    assert_eq!(world.pipe("/permissions\n", "").ok(), world.pipe("/permission list\n", "").ok());

    let script = world.ok("completions bash");
    has(&script, &["clotho,bundle)", "bundle,pack)", "--verbs"]);
    lacks(&script, &["clotho,pack)", "clotho,profiles)", "clotho,confined)"]);
}

#[test]
fn each_command_has_a_man_page() {
    let world = World::new();
    world.ok("write-manuals man");

    let pages = std::fs::read_dir(world.path("work/man")).unwrap();
    let written: BTreeSet<_> = pages.map(|page| page.unwrap().file_name().into_string().unwrap()).collect();
    let of_commands = visible_commands().into_iter().map(|path| format!("clotho-{}.1", path.replace(' ', "-")));
    assert_eq!(written, of_commands.chain(["clotho.1".into()]).collect());

    has(world.read("work/man/clotho.1"), &[".SH EXAMPLES", "CLOTHO_HOME", "config.json", "Interrupted"]);
    has(world.read("work/man/clotho-mcp-add.1"), &["\\-\\-header", "clotho mcp add tracker"]);
    world.run("write-manuals man/clotho.1").ends(1, &["cannot create man/clotho.1"]);
}
