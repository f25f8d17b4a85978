use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::terminal::line::{CYAN, GREEN, MAGENTA, RED};

fn stream(text: &str, chunk_length: usize, width: usize) -> Vec<Line> {
    let mut markdown = Markdown::default();
    let characters: Vec<_> = text.chars().collect();
    let mut rows = Vec::new();
    for chunk in characters.chunks(chunk_length) {
        rows.extend(markdown.push(&String::from_iter(chunk), width));
        markdown.preview(width);
    }
    rows.extend(markdown.flush(width));
    rows
}

fn plain(rows: &[Line]) -> String {
    rows.iter().map(|row| row.render(false).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(plain(&stream(text, 3, 30)), *expected, "for {text:?}");
    }
}

#[test]
fn markers_become_styles_and_other_text_stays() {
    check(&[
        ("\n\n# A title\n\n\nSome **bold** and `a b`\n\n", "A title\n\nSome bold and a b"),
        ("_so_ snake_case 2 * 3", "so snake_case 2 * 3"),
        ("__init__.py Vec<String>", "__init__.py Vec<String>"),
        ("[a](u) [u](u) <http://h> ![i](p)", "a (u) u http://h i (p)"),
        ("[1]: http://h\n<div>\n#42\n>= 2", "[1]: http://h\n<div>\n#42\n>= 2"),
        ("a\r\nb &#27;[1m\x1b[2J", "a\nb [1m"),
        ("* * *", "────────────────────"),
        ("text\n\n    *p = *q*", "text\n\n    *p = *q*"),
        ("a | b\nnext", "a | b\nnext"),
    ]);
}

#[test]
fn lists_and_quotes_keep_their_margin_when_they_wrap() {
    check(&[
        ("10. one two three four five six seven", "10. one two three four five\n    six seven"),
        ("- a\n    * **b**\n\n      _c_\n- [x] d", "• a\n    • b\n\n      c\n• [x] d"),
        ("> - one two three four five six seven\n>\n> > b", "│ • one two three four five\n│   six seven\n│\n│ │ b"),
    ]);
}

#[test]
fn a_fence_keeps_its_text_wherever_it_is() {
    check(&[
        ("```sh x\n# as *it* is\n\n\tx\n```\nend", "  # as *it* is\n\n      x\nend"),
        ("1. a\n   ```\n   - b\n     c\n   ```\n2. d", "1. a\n     - b\n       c\n2. d"),
        ("- ```\n  a\n  ```\nend", "•\n    a\nend"),
        ("> ```\n> a\n*b*", "│   a\nb"),
        ("````md\n```\na\n```\n````", "  ```\n  a\n  ```"),
        ("```a``` b", "a b"),
    ]);
}

#[test]
fn a_table_loses_no_cell() {
    check(&[
        ("a|b\n-|-:\n語|**10**\nend", "a  │  b\n───┼───\n語 │ 10\nend"),
        ("|a|b|\n|-|-|\n|`x|y`|\\||\n|1|\n|1|2|3|", "a   │ b\n────┼──────\nx|y │ |\n1   │\n1   │ 2 | 3"),
        ("|a|\n|:-:|\n|one<br>three|\n|x|", "  a\n─────\n one\nthree\n─────\n  x"),
        ("|a|b|\n|-|-|\n|a_long_name_in_code|another_long_name|", "a: a_long_name_in_code\nb: another_long_name"),
    ]);
}

#[test]
fn code_is_highlighted_across_lines() {
    let code = |parts: &[(&str, anstyle::Style)]| {
        parts.iter().fold(Line::spaces(2), |line, (text, style)| line.with(text, *style))
    };
    for (text, last_row) in [
        (
            "```rust\nlet a = 1; // b",
            code(&[("let", MAGENTA), (" a = ", PLAIN), ("1", CYAN), ("; ", PLAIN), ("// b", DIM)]),
        ),
        ("```app.py\n'''\nif", code(&[("if", GREEN)])),
        ("```go\nfunc let(\"a\")", code(&[("func", MAGENTA), (" let(", PLAIN), ("\"a\"", GREEN), (")", PLAIN)])),
        ("```SQL\nSelect a -- it's", code(&[("Select", MAGENTA), (" a ", PLAIN), ("-- it's", DIM)])),
        ("```diff\n-a", code(&[("-a", RED)])),
        ("```other\nlet", code(&[("let", PLAIN)])),
    ] {
        assert_eq!(stream(text, 3, 80).last().unwrap().render(true), last_row.render(true));
    }
}

#[test]
fn what_is_not_final_has_a_preview() {
    let mut markdown = Markdown::default();
    assert_eq!(plain(&markdown.push("One\n**Two** wor", 80)), "One");
    assert_eq!(plain(&markdown.preview(80)), "Two wor");

    assert_eq!(plain(&markdown.push("ds\n|a|b|\n|-|-|\n|10|2", 80)), "Two words");
    assert_eq!(plain(&markdown.preview(80)), "a  │ b\n───┼──\n10 │ 2");
}

#[test]
fn text_without_an_end_is_not_held_back() {
    for (start, repeated) in [("", "a"), ("", ">"), ("|a|\n|-|\n", "|b|\n"), ("```py\n'''", "\n")] {
        let mut markdown = Markdown::default();
        let rows = markdown.push(&(start.to_owned() + &repeated.repeat(MAX_LINE + 1)), 80);
        assert!(!rows.is_empty() && markdown.preview(80).len() < 300, "{repeated:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn highlighting_changes_no_text(
        lines in prop::collection::vec("([ -/:-@\\[-`{-~]|é|語|👩|r|b|0|0x|1e|<<|<a|<script|/\\*|\\$\\{|'''|---|a: ){0,12}", 1..5),
    ) {
        for name in "rs sh css docker html js json md py toml ts yml c sql rb".split(' ') {
            let mut code = CodeBlock::open(&format!("```{name}")).unwrap();
            for line in &lines {
                prop_assert_eq!(&code.highlight(line).render(false), line, "in {}", name);
            }
        }
    }

    #[test]
    fn any_split_gives_the_same_rows_with_every_word_and_no_control_character(
        text in "(é|語| |\t|\n|\n\n|\\*|_|`|# |- |1\\. |> |\\[|\\]|\\||\"|&#27;|\x07|\r|\x1b\\[1m|\n```\n|\n```(rs|sh|go|yml)\n|\n\\|a\\|b\\|\n\\|-\\|-\\|\n){0,40}",
        length in 1..9usize,
        width in 0..40usize,
    ) {
        let rows = stream(&text, length, width);
        prop_assert_eq!(&rows, &stream(&text, usize::MAX, width));

        let shown = plain(&rows);
        prop_assert!(shown.chars().all(|c| c == '\n' || !c.is_control()));
        // What follows an opening fence is not shown.
        if !text.lines().any(|line| printable(line).contains("```") && line.contains('é')) {
            prop_assert_eq!(shown.matches('é').count(), text.matches('é').count(), "{:?}", shown);
        }
    }
}
