//! What tool calls look like on a terminal, while they run and afterwards.

use vt100::Color;

use crate::support::model::{Model, Step, call};
use crate::support::terminal::{Terminal, assert_turn, steady};
use crate::support::*;

/// A command that waits for the test to write `work/go`.
const WAIT: &str = "until [ -e go ]; do sleep 0.05; done";

fn world() -> World {
    let world =
        World::with_config(json!({"mcpServers": {"s": fixture(json!({}))}, "permissions": {"mode": "autonomous"}}));
    // A REPL would say so when the server became ready.
    world.ok("mcp --wait");
    world
}

fn bash(command: &str) -> Step {
    call("bash", json!({"command": command}))
}

#[test]
fn a_command_leaves_its_tail_and_a_failed_one_its_summary() {
    let world = world();
    world.script(
        "run-tests",
        r"for i in $(seq 30); do printf 'test case_%s ... \033[32mok\033[0m\n' $i; done
        printf '\n\tleft: 1\n\tright: 2\n\ntest result: \033[31mFAILED\033[0m. 30 passed; 1 failed; 0 ignored\n'; exit 101",
    );

    for mut repl in assert_turn("command_tails", &world, &[bash("seq 20"), bash("true"), bash("run-tests")]) {
        assert_eq!(repl.cell_of("FAILED").fgcolor(), Color::Idx(1));
    }
}

#[test]
fn whatever_a_command_prints_stays_text() {
    let world = world();
    world.script(
        "noisy",
        r"printf '10%%\r50%%\r100%%\n'; printf 'a\tb\tc\n'; printf '\033[2J\033[H\033]0;title\007\033[?1049hstill here\n'
        printf 'binary \000\001\377\376 bytes\n'; yes 日本語 | head -30 | tr -d '\n'; echo
        yes x | head -9000 | tr -d '\n'; printf '\n\033Pno end'; exit 1",
    );
    let long_command =
        "noisy --with 'a long list of arguments'\n# and a second line, which goes on for quite a while too";
    assert_turn("noisy_output", &world, &[bash(long_command)]);
}

#[test]
fn edits_show_a_diff_and_other_tools_a_few_lines() {
    let world = world();
    let numbers: String = (1..=30).map(|number| format!("line {number}\n")).collect();
    let steps = [
        bash("rm -f notes.txt"),
        call("write", json!({"path": world.path("work/notes.txt"), "content": numbers})),
        call("edit", json!({"path": "notes.txt", "old_string": "line 10\n", "new_string": "ten\n"})),
        call("read", json!({"path": "notes.txt", "limit": 5})),
        call("grep", json!({"pattern": "line 2"})),
        call("s__echo", json!({"say": "hello", "times": 2})),
        call("edit", json!({"path": "notes.txt", "old_string": "absent", "new_string": ""})),
    ];

    for mut repl in assert_turn("results", &world, &steps) {
        assert_eq!(repl.cell_of("- line 10").fgcolor(), Color::Idx(1));
        assert_eq!(repl.cell_of("+ ten").fgcolor(), Color::Idx(2));
    }
}

#[test]
fn a_sub_agents_calls_show_under_it() {
    let steps = [
        call("agent", json!({"description": "Find the bug", "prompt": "Look everywhere."})),
        bash("rm -f a.txt; echo not shown"),
        bash("echo broken; exit 1"),
        call("write", json!({"path": "a.txt", "content": "fixed\n"})),
        Step::Say("It was in a.txt."),
    ];
    assert_turn("sub_agent", &world(), &steps);
}

#[test]
fn a_diff_that_was_allowed_is_not_shown_again() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [call("write", json!({"path": "a.txt", "content": "planted\n"}))]);
    let mut repl = Terminal::repl(&world);

    repl.press("go\r");
    repl.answer("[n] no:", "y");
    let screen = repl.await_text("Done.");
    has(&screen, &["1 + planted", "│ +1 -0"]);
    assert_eq!(screen.matches("planted").count(), 1);
}

#[test]
fn a_question_shows_every_line_whole_and_spells_out_what_is_invisible() {
    let world = World::new();
    let long_line = "x".repeat(3000);
    let content = format!("{}{long_line}\nbe kind\u{e0041}\rnow\n", "line\n".repeat(60));
    let steps = [call("write", json!({"path": "a.txt", "content": content})), bash("touch a\u{200b}b")];
    let _model = Model::start(&world, "openai", steps);
    let mut repl = Terminal::repl_at(&world, 40);

    repl.press("go\r");
    repl.answer("[n] no:", "y");
    repl.await_text(r"command: touch a\u{200b}b");
    has(repl.rows().replace('\n', ""), &[" 1 + line", &format!("61 + {long_line}"), r"62 + be kind\u{e0041}\rnow"]);
}

#[test]
fn a_command_that_leaves_the_cursor_higher_up_still_shows_its_exit_status() {
    let world = world();
    let _model = Model::start(&world, "openai", [bash(r"seq 40; printf '\033[30A'; exit 3")]);
    has(world.run("-p go").stderr, &["  │ 40\n  │ [exit status: 3]\n"]);
}

#[test]
fn output_streams_under_its_call_and_stays_when_the_turn_is_interrupted() {
    let world = world();
    world.script("build", &format!("seq 8; printf '10%%\\r50%%'; {WAIT}"));
    let _model = Model::start(&world, "openai", [bash("build")]);
    let mut repl = Terminal::repl(&world);

    repl.press("go\r");
    let screen = repl.await_text("  │ 5\n  │ 6\n  │ 7\n  │ 8\n  │ 50%");
    lacks(screen, &["│ 4", "10%", "✓"]);

    repl.press("\u{3}");
    let screen = repl.await_text("✗ bash build (interrupted)\n  │ 5\n  │ 6\n  │ 7\n  │ 8\n  │ 50%\nCancelled.");
    assert_eq!(screen.matches("bash build").count(), 1);
}

#[test]
fn calls_that_run_at_once_each_have_a_live_row() {
    let world = world();
    let sleep = |ms: u32| ("s__sleep", json!({"ms": ms}));
    let _model = Model::start(&world, "openai", [Step::Call(vec![sleep(60_000), sleep(1), sleep(60_001)])]);
    let mut repl = Terminal::repl(&world);

    repl.press("go\r");
    let rows =
        regex::Regex::new(r"✓ s__sleep ms=1 .*\n  │ slept\n. s__sleep ms=60000.*\n. s__sleep ms=60001.*$").unwrap();
    eventually(|| repl.text(), |screen| rows.is_match(screen));
}

#[test]
fn the_live_rows_follow_a_window_that_shrinks() {
    // This emulator cuts its rows as xterm does. An interop test has tmux, which wraps them.
    let world = world().setting("XTERM_VERSION", "XTerm(390)");
    world.script("build", &format!("printf '%070d\\n' 1 2; {WAIT}"));
    let _model = Model::start(&world, "openai", [bash("build")]);
    let mut repl = Terminal::repl_at(&world, 80);

    repl.press("go\r");
    repl.await_text("0002");
    repl.resize(40);
    repl.await_text("000…");

    world.write("work/go", "");
    let screen = repl.await_text("Done.");
    has(steady(&screen, &world), &["> go\n✓ bash build (TIME)\n"]);
}

#[test]
fn without_a_terminal_nothing_is_animated_and_stdout_has_only_the_answer() {
    let world = world();
    let steps = [bash(r"printf '\033[31mred\033[0m\n1%%\r2%%\n'; sleep 0.5; exit 1"), bash("echo fine")];

    let _model = Model::start(&world, "anthropic", steps.clone());
    let quiet = world.run("-p go");
    assert_eq!(quiet.ok(), "Done.");
    has(&quiet.stderr, &["✗ bash printf", "\n  │ red\n  │ 2%\n  │ [exit status: 1]\n"]);
    lacks(&quiet.stderr, &["\x1b", "\r", "fine", "Hm."]);

    let _model = Model::start(&world, "anthropic", steps);
    let verbose = world.run("-p go --verbose");
    has(&verbose.stderr, &["┊ Hm.\n", "✓ bash echo fine", "  │ fine\n"]);
    lacks(&verbose.stderr, &["\x1b", "\r"]);
    lacks(&verbose.stdout, &["Hm.", "fine"]);
}
