//! `--json` in any position, and how a command that was given it ends.

use crate::support::definition::every_command;
use crate::support::model::{Model, Step};
use crate::support::*;

#[track_caller]
fn documents(outcome: &Outcome) -> Vec<Value> {
    let values = serde_json::Deserializer::from_str(&outcome.stdout).into_iter();
    values.collect::<Result<_, _>>().unwrap_or_else(|error| panic!("{error}: {outcome:#?}"))
}

#[track_caller]
fn only_document(outcome: &Outcome) -> Value {
    let mut documents = documents(outcome);
    assert_eq!(documents.len(), 1, "{outcome:#?}");
    documents.remove(0)
}

#[track_caller]
fn error_in(outcome: &Outcome, code: i32) -> String {
    let document = only_document(outcome);
    assert_eq!((outcome.code, &document["type"]), (Some(code), &json!("error")), "{outcome:#?}");
    document["error"].as_str().unwrap().into()
}

/// A value for each required argument. It names no server, file or host.
fn required_words(command: &clap::Command) -> String {
    let word = |argument: &clap::Arg| {
        let flag = argument.get_long().map(|long| format!("--{long}")).unwrap_or_default();
        let choices = argument.get_possible_values();
        format!("{flag} '{}'", choices.first().map_or("no such", |choice| choice.get_name()))
    };
    command.get_arguments().filter(|argument| argument.is_required_set()).map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_usage_error_is_json_for_every_command_and_every_place_of_the_flag() {
    let world = World::new();
    for (path, _) in every_command() {
        let words: Vec<_> = path.split(' ').chain(["--nonsense"]).collect();
        for place in 0..=words.len() {
            let line = [&words[..place], &["--json"], &words[place..]].concat().join(" ");
            let error = error_in(&world.run(&line), 2);
            lacks(&error, &["--json", "Usage:", "error:"]);
            assert_ne!(error, "the command failed", "{line}");
        }
    }
}

#[test]
fn every_command_prints_one_document_however_it_ends() {
    // These speak a protocol of their own on stdout.
    let servers = ["acp", "mcp serve", "mcp files", "confined", "run-jq"];
    for (path, command) in every_command().into_iter().filter(|(path, _)| !servers.contains(&path.as_str())) {
        let world = World::with_servers(json!({"s": fixture(json!({}))}));
        for manager in ["systemctl", "launchctl", "loginctl"] {
            world.script(manager, "echo not JSON; exit 1");
        }
        if path == "daemon" {
            // It would run for ever in a home that has none.
            world.ok("mcp");
        }

        let outcome = world.run(&format!("--json {path} {}", required_words(&command)));
        let document = only_document(&outcome);
        assert_ne!(document["error"], "the command failed", "{path}: {outcome:#?}");
        assert!(document["type"] != "message" || outcome.code == Some(0), "{path}: {outcome:#?}");
    }
}

#[test]
fn the_flag_means_the_same_at_any_depth() {
    let world = World::with_config(json!({"toolsets": {"t": {"tools": ["*"]}}}));
    world.ok("token");
    for path in ["toolset list", "token list", "permission list", "secret list", "mcp list"] {
        let (parent, child) = path.split_once(' ').unwrap();
        let last = world.json(&format!("{path} --json"));
        assert_eq!(world.json(&format!("--json {path}")), last);
        assert_eq!(world.json(&format!("{parent} --json {child}")), last);
    }
    world.run("token --read-only list").ends(2, &["are for a new token"]);
}

#[test]
fn the_flag_is_not_taken_from_a_command_a_value_or_a_prompt() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    let model = Model::start(&world, "openai", [Step::Say("Text.")]);

    has(world.ok("mcp add other -- srv --json"), &["Added other"]);
    has(world.read("home/config.json"), &["\"--json\""]);
    lacks(world.ok("call s.echo text=--json"), &["content"]);
    assert_eq!(world.ok("-p -- explain --json"), "Text.");
    has(model.last_message(0), &["explain --json"]);
    assert_eq!(world.run("mcp add -- --json").stdout, "");
}

#[test]
fn a_failure_says_why_wherever_it_comes_from() {
    let world = World::with_servers(json!({"s": fixture(json!({})), "gone": {"command": "no-such-program"}}));
    world.write("work/theirs.json", json!({"mcpServers": {"good": {"command": "srv"}, "bad": {"command": 1}}}));
    for (line, code, reason) in [
        ("call s.ehco", 1, "did you mean"),
        ("mcp remove nobody", 2, "nobody"),
        ("mcp restart gone", 1, "no-such-program"),
        ("mcp import theirs.json", 1, "bad from theirs.json is skipped"),
        ("bundle pack", 2, "manifest.yaml"),
        ("flow missing.yaml", 2, "missing.yaml"),
        ("toolsets", 2, "did you mean `clotho toolset`"),
        ("secret", 2, "subcommand"),
        ("-p", 2, "give a prompt"),
    ] {
        let outcome = world.run(&format!("--json {line}"));
        has(error_in(&outcome, code), &[reason]);
    }
}

#[test]
fn a_command_that_prints_its_own_json_when_it_fails_prints_only_that() {
    let world = World::with_servers(json!({"gone": {"command": "no-such-program"}}));
    for (line, pointer, expected) in [
        ("status", "/running", json!(false)),
        ("mcp --check", "/0/state", json!("failed")),
        ("pipe nonsense", "/status", json!("failure")),
        ("bundle validate", "/valid", json!(false)),
        ("service status", "/installed", json!(false)),
    ] {
        let outcome = world.run(&format!("--json {line}"));
        assert_ne!(outcome.code, Some(0), "{line}");
        assert_eq!(only_document(&outcome).pointer(pointer), Some(&expected), "{outcome:#?}");
    }
}

#[test]
fn a_command_with_no_json_of_its_own_prints_its_text_as_a_message() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    for line in ["permission mode readonly", "service install --print", "--version", "help call"] {
        let document = world.json(&format!("--json {line}"));
        assert_eq!((&document["type"], &document["message"]), (&json!("message"), &json!(world.ok(line))));
    }

    let token = world.json("token --json");
    assert_eq!(world.json("token list --json")[0]["id"], token["id"]);
    has(&token["token"], &["clotho_"]);

    world.write("home/gateway.log", "one\ntwo\n");
    assert_eq!(world.json("logs --json"), json!(["one", "two"]));
    world.spawn("logs -f --json").await_output("\"one\"\n\"two\"\n");
}

#[test]
fn a_plan_is_shown_before_the_question_about_it() {
    let world = World::new();
    world.write("work/theirs.json", json!({"mcpServers": {"theirs": {"url": "http://127.0.0.1/mcp"}}}));

    let mut terminal = terminal::Terminal::start(&world, "mcp import theirs.json --json");
    has(terminal.await_text("Add these?"), &["+ theirs"]);
}

#[test]
fn the_repl_takes_the_flag_for_one_line_or_for_all() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [Step::Say("Hello.")]);
    let types = |outcome: Outcome| documents(&outcome).iter().map(|found| found["type"].clone()).collect::<Vec<_>>();

    let lines = "/mcp --json remove nobody\n/call --json\n/nonsense --json\nclotho --json permission mode readonly\n";
    assert_eq!(types(world.pipe(lines, "")), ["error", "error", "error", "message"]);
    has(world.pipe("/status --json\n/status\n", "").ok(), &["}\nclotho "]);

    let lines = "/mcp remove nobody\n/permission mode readonly --json\nhi\n";
    let mut types = types(world.pipe(lines, "--json"));
    types.dedup();
    assert_eq!(types, ["error", "message", "output"]);
}
