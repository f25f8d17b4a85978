//! A lasting problem is reported once in a chat, and briefly.

use crate::editors::{editor, new_session, prompt};
use crate::support::model::{Model, Step};
use crate::support::rpc::Rpc;
use crate::support::terminal::{Terminal, WIDTHS};
use crate::support::*;

/// Its server `db` fails with a traceback that ends in the file `error`, and works while there is no such file.
fn world_with_error(error: &str) -> World {
    let world = World::with_servers(json!({"db": {"command": "db"}}));
    let traceback = r#"printf 'Traceback (most recent call last):\n  File "db.py", line 1\n' >&2"#;
    world.script("db", &format!("test -e @/error || exec srv\n{traceback}\ncat @/error >&2\nexit 1"));
    world.write("error", error);
    world
}

/// Takes a turn, and returns clotho's own messages in it.
fn warnings_of_turn(editor: &mut Rpc, session: &Value) -> Vec<String> {
    editor.request("session/prompt", prompt(session, "go"));
    let messages = std::mem::take(&mut editor.unread);
    let texts = messages.iter().filter_map(|message| message["params"]["update"]["content"]["text"].as_str());
    texts.filter_map(|text| Some(text.strip_prefix("> clotho: ")?.trim().to_owned())).collect()
}

#[test]
fn a_broken_server_is_reported_by_its_last_line_and_the_log_has_the_rest() {
    let world = world_with_error("KeyError: 'DATABASE_URL'");
    let model = Model::start(&world, "openai", []);
    let report = "db is unavailable: exited with status 1: KeyError: 'DATABASE_URL' (see `clotho logs db`)";

    let outcome = world.run("-p go");
    assert_eq!((outcome.ok(), outcome.stderr), ("Done.".into(), format!("warning: {report}\n")));
    has(model.body(0), &[report]);
    lacks(model.body(0), &["Traceback"]);
    has(world.ok("logs db"), &["Traceback", "db.py"]);
    has(&world.server("db")["error"], &["Traceback"]);
}

#[test]
fn the_repl_reports_a_broken_server_in_its_greeting_and_then_once_in_each_new_chat() {
    let world = world_with_error("KeyError: 'DATABASE_URL'");
    // From then on its error stays the same.
    eventually(|| world.server("db"), |server| server["error"].to_string().contains("keeps crashing"));
    let chat_id = regex::Regex::new("[0-9a-f]{12}").unwrap();

    for columns in WIDTHS {
        let answers = ["One.", "Two.", "Three.", "Four."];
        let _model = Model::start(&world, "openai", answers.map(Step::Say));
        let mut terminal = Terminal::repl_at(&world, columns);
        terminal.enter("first", "One.");
        terminal.enter("second", "Two.");
        terminal.enter("/chat new", "> /chat new\n");
        terminal.enter("third", "Three.");
        terminal.enter("fourth", "Four.");

        let rows = terminal.rows();
        let rows = chat_id.replace_all(&rows[rows.find("  SERVER").unwrap()..], "ID");
        insta::assert_snapshot!(format!("broken_server_{columns}"), rows);
    }
}

#[test]
fn a_server_that_crashes_again_is_not_reported_again_until_it_has_stayed_up() {
    let world = World::with_servers(json!({"db": {"command": "srv"}}));
    let _model = Model::start(&world, "openai", []);
    let mut pid = world.await_state("db", "ready")["pid"].clone();
    let mut terminal = Terminal::repl(&world);

    for _ in 0..5 {
        signal(&pid, rustix::process::Signal::KILL);
        let is_back = |server: &Value| server["state"] == "ready" && server["pid"] != pid;
        pid = eventually(|| world.server("db"), is_back)["pid"].clone();
    }

    // The second takes back the news that it had recovered.
    let screen = terminal.enter("first", "Done.");
    assert_eq!(screen.matches("lost db").count(), 2, "{screen}");
    eventually(|| terminal.text(), |screen| screen.matches("db is back").count() == 2);
}

#[test]
fn a_turn_does_not_repeat_a_failure_that_was_reported_above_the_prompt() {
    let world = World::with_servers(json!({"db": {"command": "db"}}));
    world.script("db", "until test -e @/go; do sleep 0.02; done\necho no-key >&2\nexit 1");
    let _model = Model::start(&world, "openai", []);
    let mut terminal = Terminal::repl(&world);

    world.write("go", "");
    terminal.await_text("no-key");
    let screen = terminal.enter("first", "Done.");
    assert_eq!(screen.matches("no-key").count(), 1, "{screen}");
}

#[test]
fn a_turn_does_not_repeat_the_notice_of_a_lost_server() {
    let world = world_with_error("");
    std::fs::remove_file(world.path("error")).unwrap();
    let _model = Model::start(&world, "openai", [Step::Say("One."), Step::Say("Two.")]);
    let pid = world.await_state("db", "ready")["pid"].clone();
    let mut terminal = Terminal::repl(&world);

    world.script("db", "kill -9 $$");
    signal(&pid, rustix::process::Signal::KILL);
    terminal.await_text("lost db");
    terminal.enter("first", "One.");
    let screen = terminal.enter("second", "Two.");
    has(&screen, &["(see `clotho logs db`)"]);
    lacks(&screen, &["unavailable"]);
}

#[test]
fn a_server_is_reported_again_when_its_error_changes_or_it_breaks_anew() {
    let world = world_with_error("12:00:01 no key");
    let _model = Model::start(&world, "openai", []);
    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    let restart_with = |error: &str| {
        world.write("error", error);
        world.run("mcp restart db");
    };

    has(&warnings_of_turn(&mut editor, &session)[0], &["no key"]);
    restart_with("12:00:02 no key");
    assert_eq!(warnings_of_turn(&mut editor, &session), [""; 0]);

    restart_with("no disk");
    has(&warnings_of_turn(&mut editor, &session)[0], &["no disk"]);
    assert_eq!(warnings_of_turn(&mut editor, &session), [""; 0]);

    std::fs::remove_file(world.path("error")).unwrap();
    world.ok("mcp restart db");
    assert_eq!(warnings_of_turn(&mut editor, &session), [""; 0]);
    restart_with("no disk");
    has(&warnings_of_turn(&mut editor, &session)[0], &["no disk"]);

    let other_chat = new_session(&mut editor, &world);
    has(&warnings_of_turn(&mut editor, &other_chat)[0], &["no disk"]);
}

#[test]
fn other_warnings_about_the_setup_come_once_in_a_chat_or_a_run() {
    let world = World::new();
    world.write("work/AGENTS.md", "x".repeat(40_000));
    let refusal = Step::Fail(400, &[], json!({"error": {"message": "No reasoning_effort here."}}));
    let _model = Model::start(&world, "openai", [refusal.clone(), Step::Say("One."), refusal]);

    let chat = world.pipe("one\ntwo\nthree\n", "--deny nothing --thinking low").stderr;
    for warning in ["only the first 32 KiB", "`nothing` matches no tool", "refused `thinking`"] {
        assert_eq!(chat.matches(warning).count(), 1, "{warning} in:\n{chat}");
    }

    world.write("work/w.yaml", "name: w\nagents: {a: {description: d}}\nsteps: [{id: s, agent: a}, {id: t, agent: a}]");
    assert_eq!(world.run("flow w.yaml").stderr.matches("only the first 32 KiB").count(), 1);
}
