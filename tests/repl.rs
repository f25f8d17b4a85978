//! The REPL, in a terminal and on a pipe.

use crate::support::model::{Model, Step, call};
use crate::support::remote::{Remote, Script, redirect_of};
use crate::support::terminal::{Terminal, WIDTHS, steady};
use crate::support::*;

#[test]
fn the_repl_opens_with_a_table_of_servers() {
    let remote = Remote::guarded(Script::default());
    let world = World::with_servers(json!({
        "filesystem": {"command": "srv", "tool_prefix": "fs"},
        "github": {"url": remote.url()},
        "old": {"command": "srv", "enabled": false},
        "postgres": {"command": "sh", "args": ["-c", "echo DATABASE_URL is not set >&2; exit 1"]},
    }));

    world.ok("mcp --wait");

    // By now it has been tried often enough to be called a crash loop, which then stays.
    eventually(|| world.server("postgres"), |server| server["error"].to_string().contains("keeps crashing"));
    let mut repl = Terminal::repl(&world);
    repl.enter("/tools write", "required");
    repl.enter("/mpc", "did you mean");
    insta::assert_snapshot!(steady(&repl.enter("hello", "no model is set up"), &world));

    repl.press("\u{4}");
    repl.await_exit();
}

#[test]
fn the_first_screen_fits_the_window() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    world.ok("mcp --wait");
    for columns in WIDTHS {
        let screen = Terminal::repl_at(&world, columns).rows();
        insta::assert_snapshot!(format!("first_screen_{columns}"), steady(&screen, &world));
    }
}

#[test]
fn on_a_pipe_the_repl_reads_lines_until_the_input_ends() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));

    let outcome = world.pipe("/call s.echo {\"a\": \"it's\"}\r\n\n/nonsense\n/help\n/call s.echo last=1", "");
    outcome.ends(0, &["SERVER", "{\"a\": \"it's\"}\n", "no command /nonsense", "/mcp ", "{\"last\":1}\n"]);
    lacks(outcome.stdout, &["\u{1b}", "> "]);

    for exit in ["/exit", "exit"] {
        lacks(world.pipe(&format!("{exit}\n/call s.echo never=1\n"), "").ok(), &["never"]);
    }
}

#[test]
fn tab_completes_commands_servers_tools_and_parameters() {
    let world = World::with_servers(json!({"postgres": fixture(json!({}))}));
    let mut repl = Terminal::repl(&world);
    for (keys, completed) in [
        ("/mc\trest\tpo\t", "> /mcp restart postgres"),
        ("/call postgres__ec\t", "> /call postgres__echo"),
        ("/call postgres.ec\t", "> /call postgres.echo"),
        ("/call read of\t", "> /call read offset="),
    ] {
        // The names are fetched in the background.
        let try_keys = || {
            repl.press(&format!("\u{15}{keys}"));
            sleep_seconds(0.1);
            repl.text()
        };
        eventually(try_keys, |screen| screen.ends_with(completed));
    }
}

#[test]
fn history_is_kept_privately_for_the_next_repl() {
    let world = World::new();
    let mut first = Terminal::repl(&world);

    first.enter("/call bash command='echo $((6*7))'", "42");
    first.enter("/mcp add x --env KEY=planted --no-sandbox -- srv", "Added");
    let mut second = Terminal::repl(&world);
    second.enter("\u{1b}[A", "42");

    assert_eq!(mode_of(world.path("home/history")), 0o600);
    lacks(world.read("home/history"), &["planted"]);
}

#[test]
fn a_login_in_one_repl_brings_the_tools_to_another() {
    let remote = Remote::guarded(Script::default());
    let world = remote.world(json!({}));
    world.script("browser", "echo \"$1\" > @/opened");
    let world = world.setting("BROWSER", "browser");
    let mut first = Terminal::repl(&world);
    let mut second = Terminal::repl(&world);

    first.press("/mcp auth r\r");
    web::get(&redirect_of(eventually(|| world.read("opened"), |url| url.ends_with('\n')).trim()));
    first.await_text("Logged in to r; it has 3 tools.");
    second.await_text("r is back, with 3 tools");

    second.enter("/call r.whoami", "\nyou");

    // The wait for a pasted address must not have taken the terminal's next line.
    first.await_prompt();
    first.enter("/call r.whoami", "\nyou");
}

#[test]
fn a_turn_asks_permission_calls_the_tool_and_continues() {
    let world = World::with_servers(json!({"s": {"command": "srv", "tool_filter": ["echo"]}}));
    world.write("work/a.txt", "one\ntwo\n");
    let steps = [
        call("s__echo", json!({"say": "hi\u{1b}[2J"})),
        call("edit", json!({"path": "a.txt", "old_string": "two", "new_string": "2"})),
        call("read", json!({"path": "a.txt"})),
        Step::Say("# Result\nIt said **hi**:\n- one `call`\n```sh\necho hi\n```"),
    ];
    let model = Model::start(&world, "openai", steps);
    world.ok("mcp --wait");
    let mut repl = Terminal::repl(&world);

    repl.press("go\r");
    repl.answer("[n] no:", "y");
    repl.await_text("+ 2");

    repl.answer("[n] no:", "n");
    repl.await_text("echo hi");
    insta::assert_snapshot!(steady(&repl.await_prompt(), &world));
    assert_eq!(model.last_message(2), "Error: edit was not run: the user said no");
    assert_eq!(world.read("work/a.txt"), "one\ntwo\n");
}

#[test]
fn killing_one_repl_in_a_turn_does_not_disturb_another() {
    let world =
        World::with_config(json!({"mcpServers": {"s": fixture(json!({}))}, "permissions": {"mode": "autonomous"}}));
    let _model = Model::start(&world, "openai", [call("s__sleep", json!({"ms": 60_000}))]);
    let mut doomed = Terminal::repl(&world);
    let mut other = Terminal::repl(&world);

    doomed.press("go\r");
    world.await_journal("tools/call", 1);

    doomed.kill();
    world.await_journal("notifications/cancelled", 1);

    other.enter("/call s.echo still=here", r#"{"still":"here"}"#);
    other.enter("and you?", "Done.");
    assert_eq!(world.journal("started").len(), 1);
}
