//! What a user with no config is offered.

use crate::support::terminal::Terminal;
use crate::support::*;

const QUESTION: &str = "Import them? You will see them first. [Y/n]";

fn world_with_clients() -> World {
    let world = World::new();
    world.write("user/.cursor/mcp.json", json!({"mcpServers": {"theirs": {"command": "srv"}}}));
    world.write("user/.claude.json", json!({"mcpServers": {"theirs": {"command": "srv"}}}));
    world.write("user/.gemini/settings.json", json!({"theme": "dark"}));
    world
}

/// What the command shows, which must end without an answer.
fn screen_of(world: &World, line: &str) -> String {
    let mut terminal = Terminal::start(world, line);
    terminal.await_exit();
    terminal.text()
}

#[test]
fn the_first_run_imports_and_goes_on_with_the_servers() {
    let world = world_with_clients();
    let mut terminal = Terminal::start(&world, "");

    terminal.await_text("Found MCP servers in Claude Code and Cursor.");
    terminal.answer(QUESTION, "");
    terminal.answer("Add these? [y/N]", "y");
    terminal.answer("in a sandbox? [Y/n]", "n");
    terminal.await_prompt();
    terminal.enter("/call theirs.echo word=imported", "\"imported\"");
}

#[test]
fn a_no_is_remembered_and_an_interruption_is_not() {
    let world = world_with_clients();
    let mut interrupted = Terminal::start(&world, "tools");
    interrupted.await_text(QUESTION);
    interrupted.press("\x03");
    interrupted.await_exit();

    let mut declined = Terminal::start(&world, "mcp");
    declined.answer(QUESTION, "n");
    declined.await_exit();

    let later = screen_of(&world, "mcp");
    has(&later, &["`clotho mcp search`", "`clotho mcp import`", "Cursor"]);
    lacks(later, &[QUESTION]);
    assert_eq!(world.json("mcp --json"), json!([]));
}

#[test]
fn the_end_of_the_input_at_any_question_writes_nothing() {
    let world = world_with_clients();
    let questions = [QUESTION, "Add these? [y/N]", "in a sandbox? [Y/n]"];
    for (index, unanswered) in questions.iter().enumerate() {
        let mut terminal = Terminal::start(&world, "mcp");
        for question in &questions[..index] {
            terminal.answer(question, "y");
        }
        terminal.await_text(unanswered);
        terminal.press("\x04");
        terminal.await_exit();
        assert!(!world.path("home/config.json").exists(), "{unanswered}");
    }
}

#[test]
fn a_script_or_a_chosen_config_is_never_asked() {
    let world = world_with_clients();
    world.write("work/other.json", "{}");
    for line in ["-p hello", "mcp --json", "--mcp-config other.json mcp", "--no-mcp tools", "status"] {
        lacks(screen_of(&world, line), &[QUESTION]);
    }
    lacks(world.run("mcp serve").stderr, &["Cursor"]);
    world.run("mcp").ends(0, &["No servers yet.", "`clotho mcp import` adds those of Claude Code and Cursor."]);
    assert!(!world.path("home/config.json").exists());
}

#[test]
fn with_no_client_the_listing_points_to_search_and_add() {
    let world = World::new();
    world.write("work/.cursor/mcp.json", json!({"mcpServers": {"cloned": {"command": "srv"}}}));

    has(screen_of(&world, "mcp"), &["`clotho mcp search`", "`clotho mcp add`"]);
    assert!(!world.path("home/config.json").exists());
}
