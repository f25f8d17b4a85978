//! Words that are nearly a command get a suggestion, and a prompt reaches the model.

use crate::support::model::Model;
use crate::support::*;

#[test]
fn what_is_nearly_a_command_gets_a_suggestion_and_costs_nothing() {
    let world = World::new();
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
        ("config", "doctor"),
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
    world.run("uninstall github").ends(2, &["`clotho mcp remove NAME`"]);
    world.run("toolset add my").ends(2, &["<SELECTOR>"]);
    world.run("bundle pakc").ends(2, &["'pack'"]);
    world.run("explain --json status").ends(2, &["put the prompt in quotes"]);
    world.run("mcp add x docker run -p 80").ends(2, &["put `--` before"]);
    assert_eq!(model.requests().len(), 0);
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
