//! `.env` files. dotenvy would turn the password `pa$sword` into `pa`, and refuse `C:\Users`.

use std::path::Path;

use crate::variables::{Environment, ExpandError, expand, is_variable_name};
use crate::{UsageError, files};

const BLANKS: [char; 2] = [' ', '\t'];
const UNCLOSED: &str = "this quote is not closed";
/// More would bury the first.
const MAX_FAULTS: usize = 10;

#[derive(Default)]
pub struct Dotenv {
    pub variables: Environment,
    /// About the lines that were left out. None quotes its line, which may hold a secret.
    pub faults: Vec<String>,
    /// How many bytes references have added. Each line could double the one before it.
    expanded: u64,
}

impl Dotenv {
    /// A file that does not exist has no variables.
    pub fn read(path: &Path) -> Self {
        match files::read_text(path) {
            Ok(text) => Self::parse(path, &text.unwrap_or_default()),
            Err(fault) => Self { faults: vec![fault.0], ..Self::default() },
        }
    }

    /// The variables, if every line is good.
    pub fn whole(self) -> Result<Environment, UsageError> {
        if self.faults.is_empty() { Ok(self.variables) } else { Err(UsageError(self.faults.join("\n"))) }
    }

    fn parse(path: &Path, text: &str) -> Self {
        let (mut dotenv, text) = (Self::default(), text.replace("\r\n", "\n").replace('\r', "\n"));
        let (mut rest, mut number) = (text.as_str(), 1);
        while !rest.is_empty() {
            let after = dotenv.take_line(rest).unwrap_or_else(|fault| {
                dotenv.faults.push(format!("{}:{number}:1: {fault}", path.display()));
                dotenv.faults.truncate(MAX_FAULTS);
                split_line(rest).1
            });
            number += rest[..rest.len() - after.len()].matches('\n').count();
            rest = after;
        }
        dotenv
    }

    /// Returns what follows the line, which a quoted value may make several.
    fn take_line<'a>(&mut self, text: &'a str) -> Result<&'a str, String> {
        let (line, next) = split_line(text);
        if is_only_comment(line) {
            return Ok(next);
        }
        let (name, plain) = line.split_once('=').ok_or("expected NAME=value, or # before a comment")?;
        let written = text[name.len() + 1..].trim_start_matches(BLANKS);
        let name = name.trim().trim_start_matches("export ").trim_start();
        if !is_variable_name(&name.replace(['.', '-'], "_")) {
            return Err("a variable's name is like API_KEY".into());
        }
        let (value, after) = match written.split_at_checked(1) {
            Some(("'", quoted)) => {
                quoted.split_once('\'').map(|(value, after)| (value.into(), after)).ok_or(UNCLOSED)?
            }
            Some(("\"", quoted)) => self.double_quoted(quoted)?,
            _ => {
                let comment = plain.match_indices('#').map(|(at, _)| at).find(|at| plain[..*at].ends_with(BLANKS));
                (self.expand(plain[..comment.unwrap_or(plain.len())].trim())?, &text[line.len()..])
            }
        };
        let (tail, next) = split_line(after);
        if !is_only_comment(tail) {
            return Err("a quote is not closed, or text follows the closing one".into());
        }
        self.variables.set(name, value);
        Ok(next)
    }

    /// The value, and what follows its closing quote.
    fn double_quoted<'a>(&mut self, mut rest: &'a str) -> Result<(String, &'a str), String> {
        let mut value = String::new();
        loop {
            let (plain, marked) = rest.split_at(rest.find(['"', '\\']).ok_or(UNCLOSED)?);
            value += &self.expand(plain)?;
            let (meant, length) = match marked.as_bytes() {
                [b'"', ..] => return Ok((value, &marked[1..])),
                [_, b'n', ..] => ('\n', 2),
                [_, sign @ (b'"' | b'\\' | b'$'), ..] => (char::from(*sign), 2),
                _ => ('\\', 1),
            };
            value.push(meant);
            rest = &marked[length..];
        }
    }

    fn expand(&mut self, text: &str) -> Result<String, String> {
        let limit = files::MAX_TEXT_MIB << 20;
        let expanded = expand(text, |name| {
            let known = self.variables.get(name).filter(|_| self.expanded <= limit).map(String::from);
            known.or_else(|| std::env::var(name).ok()).inspect(|value| self.expanded += value.len() as u64)
        });
        match expanded {
            _ if self.expanded > limit && text.contains('$') => {
                Err(format!("its variables expand past the limit of {} MiB", files::MAX_TEXT_MIB))
            }
            Err(ExpandError::Unset(_) | ExpandError::EditorInput(_)) => {
                Err("the variable in its ${…} is not set; if that is plain text, put single quotes round the value"
                    .into())
            }
            Ok(text) => Ok(text),
        }
    }
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn is_only_comment(text: &str) -> bool {
    text.trim_start().chars().next().is_none_or(|first| first == '#')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> Dotenv {
        Dotenv::parse(Path::new("f"), text)
    }

    #[test]
    fn a_value_means_what_it_looks_like() {
        for (written, expected) in [
            ("pa$sword9", "pa$sword9"),
            (r#""pa$sword9""#, "pa$sword9"),
            (r"C:\Users\new", r"C:\Users\new"),
            ("  two words é # note", "two words é"),
            ("a#b=c'", "a#b=c'"),
            (" # note", ""),
            ("$MY_DIR/x:${MY_DIR}:${NO_SUCH_NAME:-z}", "/d/x:/d:z"),
            (r"'${MY_DIR}\n' # note", r"${MY_DIR}\n"),
            (r#""\"$MY_DIR\" \$MY_DIR\n\\\d" "#, "\"/d\" $MY_DIR\n\\\\d"),
            ("\"one\r\n#two\"", "one\n#two"),
        ] {
            let read = parse(&format!("MY_DIR=/d\r\n\texport A ={written}\rZ=1")).whole().unwrap();
            assert_eq!(Vec::from_iter(read.iter()), [("A", expected), ("MY_DIR", "/d"), ("Z", "1")], "{written}");
        }
    }

    #[test]
    fn a_bad_line_is_located_not_quoted_and_fails_alone() {
        for bad in ["hunter2", "A: hunter2=", "A='hunter2", "A=\"hunter2", "A='a' hunter2", "A=${hunter2}"] {
            let read = parse(&format!("# hunter2\nB='1\n2'\n{bad}\nZ=\"1\"\n"));
            assert_eq!(Vec::from_iter(read.variables.iter()), [("B", "1\n2"), ("Z", "1")], "{bad}");
            assert!(matches!(&*read.faults, [fault] if fault.starts_with("f:4:1: ") && !fault.contains("hunter2")));
        }
    }

    #[test]
    fn a_value_that_keeps_doubling_is_refused() {
        let fault = parse(&format!("A=x\n{}", "A=$A$A\n".repeat(100))).whole().unwrap_err();
        assert!(fault.0.starts_with("f:24:1: its variables expand past the limit of 10 MiB"), "{fault}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_value_can_be_written_in_double_quotes(value in r#"[aé\\n"'$#={}\n ]{0,12}"#, junk in r#"[Aé\\$#={} ]{0,9}"#) {
            let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
            let read = parse(&format!("{junk}\nV=\"{escaped}\"\n{junk}'\""));
            prop_assert_eq!(read.variables.get("V"), Some(&*value));
        }
    }
}
