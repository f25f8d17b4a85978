//! How much of an answer and of a call is drawn.

use crate::chat::world;
use crate::support::model::{Model, Step, call};
use crate::support::model_events::events;
use crate::support::terminal::Terminal;
use crate::support::*;

/// A REPL that has shown this answer.
fn showing(world: &World, answer: &str) -> Terminal {
    let _model = Model::start(world, "openai", [Step::Events(events("openai", &format!("{answer}\n\nThe end."), &[]))]);
    let mut repl = Terminal::repl(world);
    repl.enter("go", "The end.");
    repl
}

/// Limit: On the screen: a line of an answer; a table
#[test]
fn a_line_is_ended_past_its_limit() {
    let world = World::new().capped();
    // The marks are drawn as text if they are on different lines.
    let bold_line = |bytes: usize| format!("**first{}last**\nnext", " ".repeat(bytes - "**firstlast**".len()));

    let whole = showing(&world, &bold_line(32 << 10)).rows();
    has(&whole, &["last\nnext"]);
    lacks(whole, &["*"]);
    has(showing(&world, &bold_line((32 << 10) + 1)).rows(), &["*first"]);
}

/// Limit: On the screen: a line of an answer; a table
#[test]
fn a_table_past_its_limits_stays_text_or_is_drawn_in_parts() {
    let world = World::new().capped();
    let of_columns = |count: usize| ["|h", "|-", "|c"].map(|cell| cell.repeat(count) + "|").join("\n");
    for (columns, is_text) in [(64, false), (65, true)] {
        assert_eq!(showing(&world, &of_columns(columns)).rows().contains("|c|c|"), is_text);
    }

    for (rows, bytes_in_row, parts) in [(200, 8, 1), (201, 8, 2), (64, 1024, 1), (65, 1024, 2)] {
        let row = format!("\n|a|{:<width$}|", "cell", width = bytes_in_row - 4);
        let screen = showing(&world, &format!("|h|h|\n|-|-|{}", row.repeat(rows))).rows();
        assert_eq!([screen.matches('┼').count(), screen.matches("a │ cell").count()], [parts, rows]);
    }
}

/// Limit: A string or a comment that is highlighted
#[test]
fn a_string_past_its_limits_is_read_as_code() {
    let world = World::new().capped();
    let before_line = |number: usize| "'''\n".to_owned() + &"a\n".repeat(number - 2);
    let before_byte = |number: usize| format!("'''{}\n", "a".repeat(number - "'''\nl".len()));

    for (start, is_string) in [
        (before_line(200), true),
        (before_line(201), false),
        (before_byte(16 << 10), true),
        (before_byte((16 << 10) + 1), false),
    ] {
        let cell = showing(&world, &format!("```py\n{start}last\n```")).cell_of("last");
        assert_eq!(cell.fgcolor() != vt100::Color::Default, is_string, "after {} bytes", start.len());
    }
}

/// Limit: On the screen: a call's arguments; a line of its output
#[test]
fn an_argument_is_cut_past_its_length_or_its_rows() {
    let world = world(json!({})).capped();
    for (columns, length, is_whole) in [(400, 1000, true), (400, 1001, false), (200, 1000, false)] {
        let words: String = "é ".chars().cycle().take(length - 1).chain(['ñ']).collect();
        let _model = Model::start(&world, "openai", [call("s__get", json!({"a": words}))]);
        let screen = Terminal::repl_at(&world, columns).enter("go", "Done.");

        let title: Vec<_> = screen.lines().filter(|row| row.contains('é')).collect();
        assert_eq!((title.len(), title[2].contains('ñ'), title[2].contains('…')), (3, is_whole, !is_whole), "{screen}");
    }
}

/// Limit: On the screen: a call's arguments; a line of its output
#[test]
fn a_line_of_a_calls_output_is_cut() {
    let world = world(json!({})).capped();
    for (length, has_end) in [(2000, true), (2001, false)] {
        // The arguments have only escapes, so each of these characters on the screen is the output's.
        let line = r"\u00e9".repeat(length - 1) + r"\u00f1";
        let result = format!(r#"{{"isError": true, "content": [{{"type": "text", "text": "{line}"}}]}}"#);
        let _model = Model::start(&world, "openai", [call("s__raw", json!({"result": result}))]);
        let text = world.run("-p go --verbose").stderr;
        assert_eq!((text.matches(['é', 'ñ']).count(), text.contains('ñ')), (2000, has_end), "{text}");
    }
}
