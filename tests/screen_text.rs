//! What the model's answer and thinking look like on a terminal, and in a pipe.

use vt100::Color;

use crate::support::model::{Model, Step, call};
use crate::support::model_events::{block, message};
use crate::support::terminal::{Terminal, WIDTHS, assert_turn, steady};
use crate::support::*;

const ANSWER: &str = r#"## Result

The **test** failed because `add` subtracted, and this sentence is long enough to wrap. See [the docs](https://example.com/docs).

1. A first step, which is an item so long that it wraps in a usual window as well as a narrow one
   - nested *item*
2. A second:
   ```rust
   fn add() -> &str { "sum" } // why
   ```

> A quote

```diff
-    a - b
+    a + b
```
"#;

const TABLES: &str = "| Name | State | Time |
|:--|:-:|--:|
| `add` | **fixed** ✅ | 12 ms |
| 日本語 | ok | 3 ms |

| Option | What it does |
|---|---|
| `--fast` | Skips the slow checks, which is what you want while you are still editing the code |
| `--all` | Runs everything |

| Package | Installed version | Latest version | Maintainer |
|---|---|---|---|
| serde_json | 1.0.100 | 1.0.140 | serde-rs |
| tokio | 1.30.0 | 1.45.1 | tokio-rs |
";

#[test]
fn markdown_is_wrapped_and_code_is_highlighted() {
    for mut repl in assert_turn("markdown", &World::new(), &[Step::Say(ANSWER)]) {
        let colours = ["fn add", "\"sum\"", "-    a", "+    a"].map(|text| repl.cell_of(text).fgcolor());
        assert_eq!(colours, [5, 2, 1, 2].map(Color::Idx));
        assert!(repl.cell_of("// why").dim() && repl.cell_of("test failed").bold());
    }
}

#[test]
fn a_table_is_aligned_or_wrapped_or_listed_as_the_window_allows() {
    for mut repl in assert_turn("tables", &World::new(), &[Step::Say(TABLES)]) {
        assert!(repl.cell_of("fixed").bold());
    }
}

#[test]
fn a_table_shows_while_it_streams_and_a_long_wait_offers_escape() {
    let world = World::new();
    let _model = Model::start(&world, "openai", [Step::Stall("| a | b |\n|---|---|\n| one | two |\n| three | fo")]);
    let mut repl = Terminal::repl(&world);

    repl.press("go\r");
    repl.await_text("a     │ b\n──────┼────\none   │ two\nthree │ fo");
    repl.await_text(" s, Esc to interrupt)");
}

#[test]
fn thinking_is_dimmed() {
    let thinking = "**Planning**\n\nThe user wants a greeting, so a short and friendly one will do, with nothing more.";
    let blocks = [
        block(
            0,
            json!({"type": "thinking", "thinking": ""}),
            [json!({"type": "thinking_delta", "thinking": thinking})],
        ),
        block(1, json!({"type": "text", "text": ""}), [json!({"type": "text_delta", "text": "Hello."})]),
    ];
    for mut repl in assert_turn("thinking", &World::new(), &[Step::Events(message(blocks, "end_turn"))]) {
        assert!(repl.cell_of("The user wants").dim() && !repl.cell_of("Hello.").dim());
    }
}

#[test]
fn a_pipe_gets_the_text_as_the_model_wrote_it() {
    let world = World::new();
    let _model = Model::start(&world, "anthropic", [Step::Say(ANSWER), Step::Say(TABLES)]);
    assert_eq!(world.run("-p go").stdout, ANSWER);
    assert_eq!(world.run("-p go").stdout, TABLES);
}

#[test]
fn a_call_ends_the_piped_line_also_after_white_space() {
    let world = World::new();
    let space_and_call = |id: &str| {
        let text = block(0, json!({"type": "text", "text": ""}), [json!({"type": "text_delta", "text": " "})]);
        let call = block(1, json!({"type": "tool_use", "id": id, "name": "glob", "input": {"pattern": "*"}}), []);
        Step::Events(message([text, call], "tool_use"))
    };
    let _model = Model::start(&world, "anthropic", ["a", "b"].map(space_and_call));
    assert_eq!(world.run("-p go").stdout, " \n \nDone.\n");
}

#[test]
fn no_color_turns_off_styles_and_a_dumb_terminal_gets_no_escape_sequence() {
    let sent_with = |name: &str, value: &str| {
        let world = World::new().setting(name, value);
        let steps = [call("bash", json!({"command": r"printf '\033[31mred\n'; sleep 0.5"})), Step::Say(ANSWER)];
        let _model = Model::start(&world, "anthropic", steps);
        let mut terminal = Terminal::start(&world, "-p go --yolo");

        has(terminal.await_text("a + b"), &["┊ Hm.", "│ red", "• nested item"]);
        terminal.received()
    };

    let has_style = |sent: &str| regex::Regex::new("\x1b\\[[0-9;]*m").unwrap().is_match(sent);
    assert!(has_style(&sent_with("TERM", "xterm")));
    assert!(!has_style(&sent_with("NO_COLOR", "1")));
    lacks(sent_with("TERM", "dumb"), &["\x1b"]);
}

#[test]
fn a_resumed_chat_reads_as_it_did() {
    let world = World::new();
    let steps = [call("bash", json!({"command": "seq 9; exit 2"})), Step::Say("It **failed**:\n- with 2")];
    let _model = Model::start(&world, "openai", steps);
    world.ok("-p 'Run it, and then tell me at some length how that went.\nBe exact.' --yolo");

    let chats = world.json("chats --json");
    let id = chats[0]["id"].as_str().unwrap();
    let log: String = (1..=20).map(|number| format!("log {number}\n")).collect();
    world.pipe(&log, &format!("-p Thanks --chat {id}")).ok();

    for columns in WIDTHS {
        let mut repl = Terminal::start_at(&world, &format!("--chat {id}"), columns);
        repl.await_text("Done.");
        let screen = steady(&repl.rows(), &world);
        let history = &screen[screen.find("> Run it").unwrap()..screen.find("Done.").unwrap()];
        insta::assert_snapshot!(format!("history_{columns}"), history);
    }
}
