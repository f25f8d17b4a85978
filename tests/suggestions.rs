//! Words that are nearly a command get a suggestion, and a prompt reaches the model.

use crate::support::model::Model;
use crate::support::terminal::Terminal;
use crate::support::*;

#[test]
fn what_is_nearly_a_command_gets_a_suggestion_and_costs_nothing() {
    let world = World::with_servers(json!({"GitHub": fixture(json!({}))}));
    let model = Model::start(&world, "openai", []);
    for (line, meant) in [
        ("toolsets", "toolset"),
        ("toolsets show review", "toolset show"),
        ("secrets set NAME planted", "secret set"),
        ("Status", "status"),
        ("chat list", "chats"),
        ("chat show 12ab", "chats show"),
        ("mpc list", "mcp list"),
        ("mpc lsit --wait", "mcp list"),
        ("cal files.read path=a", "call"),
        ("tool github", "tools"),
        ("install github", "mcp install"),
        ("install io.github.a/b --yes", "mcp install"),
        ("search github", "mcp search"),
        ("update", "mcp update"),
        ("add", "mcp add"),
        ("add files -- npx -y planted", "mcp add"),
        ("add server", "mcp add"),
        ("import --help", "mcp import"),
        ("login github", "mcp auth"),
        ("rm github", "mcp remove"),
        ("show github", "mcp get"),
        ("server rm other", "mcp remove"),
        ("resume", "--continue"),
        ("valdate", "bundle validate"),
        ("deplo", "bundle deploy"),
        ("server list", "mcp list"),
        ("list tools", "tools"),
        ("model list", "profile list"),
        ("run review.yaml", "flow"),
        ("files.read path=a", "call files.read"),
    ] {
        let outcome = world.run(line);
        outcome.ends(2, &[&format!("did you mean `clotho {meant}`?"), "use -p"]);
        lacks(outcome.stderr, &["planted"]);
    }

    for line in ["undo", "clear", "model", "model big", "kill 3", "chat 12ab", "compact"] {
        world.run(line).ends(2, &["works only in the REPL"]);
    }
    world.run("config edit").ends(2, &["home/config.json", "`clotho schema`"]);
    world.run("uninstall github").ends(2, &["`clotho mcp remove NAME`"]);
    world.run("toolset add my").ends(2, &["<SELECTOR>"]);
    world.run("bundle pakc").ends(2, &["'pack'"]);
    world.run("explain --json status").ends(2, &["put the prompt in quotes"]);
    world.run("mcp add x docker run -p 80").ends(2, &["put `--` before"]);
    assert_eq!(model.requests().len(), 0);
}

#[test]
fn another_programs_word_for_a_subcommand_gets_ours() {
    let world = World::new();
    for (line, meant) in [
        ("chats list", "chats"),
        ("chats rm 12ab", "chats delete"),
        ("skills list --json", "skills"),
        ("calls ls", "calls"),
        ("profiles list", "profile list"),
        ("mcp ls", "mcp list"),
        ("mcp show github", "mcp get"),
        ("mcp uninstall github", "mcp remove"),
        ("mcp logs github", "logs"),
    ] {
        world.run(line).ends(2, &[&format!("did you mean `clotho {meant}`?")]);
        has(world.pipe(&format!("/{line}\n"), "").stderr, &[&format!("did you mean `/{meant}`?")]);
    }

    lacks(world.run("stop list").stderr, &["did you mean"]);
    has(world.run("tools list").stderr, &["`clotho tools` lists them all"]);
}

#[test]
fn a_suggestion_wraps_between_words() {
    let world = World::new();
    let mut terminal = Terminal::start_at(&world, "toolsets", 56);
    terminal.await_exit();
    has(terminal.text(), &["\n`clotho toolset`? To send"]);
}

#[test]
fn a_prompt_reaches_the_model_whatever_its_first_word() {
    let world = World::new();
    let model = Model::start(&world, "openai", []);
    let lines = [
        "explain this repo",
        "hello",
        "run tests",
        "list files",
        "clear cache",
        "provide examples",
        "update readme",
        "remove duplicates",
        "inspect main.rs",
        "add unit tests",
        "configure nginx",
        "resume work",
        "full report",
        "__init__.py",
        "install the dependencies",
        "add tests for the parser",
        "search for unused functions",
        "update every outdated lockfile entry",
        "bundle these files",
        "'chat list'",
        "-p toolsets",
        "-p status",
        "-p help me",
        "-p bundle pack",
        "-p uninstall",
        "bundle pack -p",
        "usage of grep --print",
        "-c undo",
    ];
    for (index, line) in lines.into_iter().enumerate() {
        world.run(line).ends(0, &["Done."]);
        let words: Vec<_> = line.split(' ').filter(|word| !word.starts_with('-')).collect();
        has(model.last_message(index), &[words.join(" ").trim_matches('\'')]);
    }
}
