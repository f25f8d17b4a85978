//! Putting text into a command line, so that bash takes it as text.

use tree_sitter::Node;

use super::grammar;

/// It stands for the text while the line is parsed. It is part of no number, as `x` is of `0x1`.
const MARKER: &str = "z";

/// Bash reads what is inside these by other rules, or twice.
const UNQUOTABLE: [&str; 5] = ["heredoc_body", "expansion", "arithmetic_expansion", "subscript", "translated_string"];

/// What surrounds a place in a command line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    /// Nothing, and it is a whole argument, so several words can stand there.
    Arguments,
    Unquoted,
    SingleQuoted,
    DoubleQuoted,
}

impl Quoting {
    /// That of each gap between the parts of a line, or `None` where no quoting keeps text as it is. Fails if the line
    /// cannot be parsed.
    pub fn between(parts: &[&str]) -> Option<Vec<Option<Self>>> {
        let line = parts.join(MARKER);
        let tree = grammar::parse(&line).filter(|tree| !tree.root_node().has_error())?;

        let mut gaps = Vec::new();
        let mut offset = 0;
        for part in &parts[..parts.len().saturating_sub(1)] {
            offset += part.len();
            gaps.push(Self::at(tree.root_node(), &line, offset));
            offset += MARKER.len();
        }
        Some(gaps)
    }

    /// The text as it must be written there.
    pub fn quote(self, text: &str) -> String {
        match self {
            Self::Arguments | Self::Unquoted => format!("'{}'", Self::SingleQuoted.quote(text)),
            Self::SingleQuoted => text.replace('\'', r"'\''"),
            Self::DoubleQuoted => {
                ['\\', '"', '$', '`'].iter().fold(text.into(), |text, c| text.replace(*c, &format!("\\{c}")))
            }
        }
    }

    fn at(root: Node, line: &str, offset: usize) -> Option<Self> {
        let leaf = root.descendant_for_byte_range(offset, offset + MARKER.len())?;
        let mut ancestors = std::iter::successors(Some(leaf), Node::parent);
        if ancestors.any(|node| is_unquotable(node, offset)) {
            return None;
        }

        // The text must not complete an escape, or an expansion that the grammar has missed.
        let before = &line[..offset];
        let is_escaped = |text: &str| (text.len() - text.trim_end_matches('\\').len()) % 2 == 1;
        let follows_dollar = before.strip_suffix('$').is_some_and(|rest| !is_escaped(rest));
        let is_argument = leaf.byte_range().len() == MARKER.len()
            && leaf.parent().is_some_and(|parent| ["command", "for_statement", "array"].contains(&parent.kind()));
        match leaf.kind() {
            "raw_string" => Some(Self::SingleQuoted),
            _ if is_escaped(before) || follows_dollar => None,
            "string_content" => Some(Self::DoubleQuoted),
            "word" if is_argument => Some(Self::Arguments),
            "word" | "extglob_pattern" => Some(Self::Unquoted),
            _ => None,
        }
    }
}

fn is_unquotable(node: Node, offset: usize) -> bool {
    match node.kind() {
        "c_style_for_statement" => node.child_by_field_name("body").is_none_or(|body| offset < body.start_byte()),
        kind => {
            UNQUOTABLE.contains(&kind) || node.child(0).is_some_and(|first| ["`", "$`", "(("].contains(&first.kind()))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each prints the text that stands for `@`, between `<` and `>`.
    const LINES: &[&str] = &[
        "printf '<%s>' @",
        "printf %s '<@>'",
        r#"printf %s "<@>""#,
        r"printf %s \<@\>",
        r#"printf '<%s>' "@""#,
        r#"a=@; printf %s "<$a>""#,
        r#"a=é; printf %s "${a#é}<@>" # it's"#,
        r#"printf %s "$(printf '<%s>' @)""#,
        r#"printf %s "$(printf %s "<@>")""#,
        r#"for a in @; do printf '<%s>' "$a"; done"#,
        "for ((i = 0; i < 1; i++)); do printf '<%s>' @; done",
        "cat >/dev/null <<END\nit's \"\nEND\nprintf '<%s>' @",
        "a=@; if [ \"$a\" = @ ] && [[ $a == @ ]]; then printf '<%s>' @; fi",
    ];

    fn quotings(line: &str) -> Option<Vec<Option<Quoting>>> {
        Quoting::between(&line.split('@').collect::<Vec<_>>())
    }

    #[test]
    fn a_place_where_quotes_do_not_hold_is_refused() {
        for line in [
            "cat <<END\n@\nEND",
            "cat <<'END'\n@\nEND",
            "cat <<END\n$(echo @)\nEND",
            "cat <<@\nz",
            "echo # @",
            "echo `echo @`",
            "echo \"`echo '@'`\"",
            "echo $(( @ ))",
            "(( @ ))",
            "for ((i = @; i < 1; i++)); do :; done",
            "echo \"${a:-@}\"",
            "a[@]=1",
            "echo $'@'",
            "echo $@",
            "echo \"$a@\"",
            "echo \\@",
            "echo \"\\@\"",
            "@=1",
        ] {
            assert!(quotings(line).is_none_or(|gaps| gaps == [None]), "{line}");
        }
        assert_eq!(quotings("echo '@"), None);
    }

    #[test]
    fn only_a_whole_argument_takes_several_words() {
        for (line, takes_several) in
            [("ls @", true), ("a=(@)", true), ("a=@", false), ("ls -a@", false), ("ls > @", false), ("@ a", false)]
        {
            let expected = if takes_several { Quoting::Arguments } else { Quoting::Unquoted };
            assert_eq!(quotings(line), Some(vec![Some(expected)]), "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn real_bash_gets_the_text_as_it_is(line in select(LINES), text in r#"([\\'"`$ \n*~;#!&|é(){},a]|\$\(id\)|\$a){0,8}"#) {
            let mut parts = line.split('@');
            let mut filled = parts.next().unwrap().to_owned();
            for (quoting, part) in quotings(line).expect(line).into_iter().zip(parts) {
                filled += &(quoting.expect(line).quote(&text) + part);
            }

            let folder = tempfile::tempdir().unwrap();
            let output = Command::new("bash").args(["-c", &filled]).current_dir(&folder).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("<{text}>"), "{}", filled);
        }
    }
}
