//! Reading `tool(pattern)` and `tool(name=pattern, name=pattern)`.

use super::{CommandPattern, Condition, PathPattern, TextPattern, UrlPattern, ValuePattern};

const MAX_LENGTH: usize = 4096;

/// Each built-in's arguments. The first is its main one.
const BUILTINS: [(&str, &[&str]); 7] = [
    ("bash", &["command", "timeout", "run_in_background"]),
    ("edit", &["path", "old_string", "new_string", "replace_all"]),
    ("get", &["url", "headers"]),
    ("glob", &["path", "pattern"]),
    ("grep", &["path", "pattern", "glob", "ignore_case"]),
    ("read", &["path", "offset", "limit"]),
    ("write", &["path", "content"]),
];

/// The tool, and what follows its opening bracket. `None` for a selector, which may hold brackets too, as the
/// server `GitHub (work)` and its tools do.
pub(super) fn split(text: &str) -> Option<(&str, &str)> {
    let mut brackets = text.match_indices('(').map(|(position, _)| position);
    let opening = brackets.find(|position| !text[..*position].ends_with(['[', '\\']))?;
    let (tool, rest) = (&text[..opening], &text[opening + 1..]);
    if let Some((builtin, _)) = builtin_named(tool.trim()) {
        return Some((builtin, rest));
    }

    let is_in_a_name = tool.ends_with(' ') || rest.contains(")__") || rest.contains(").");
    if !is_in_a_name {
        return Some((tool, rest));
    }
    let opening = text[..text.find('=')?].rfind('(')?;
    Some((text[..opening].trim(), &text[opening + 1..]))
}

/// Also by Claude Code's name for it.
pub(super) fn builtin_named(tool: &str) -> Option<(&'static str, &'static [&'static str])> {
    let tool = if tool == "WebFetch" { "get" } else { tool };
    BUILTINS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(tool))
}

pub(super) fn conditions(tool: &str, rest: &str) -> Result<Vec<Condition>, String> {
    if rest.strip_suffix(')').unwrap_or(rest).len() > MAX_LENGTH {
        return Err(format!("its pattern is longer than the limit of {MAX_LENGTH} bytes"));
    }
    if tool.is_empty() {
        return Err("it names no tool; write one before the bracket, as in `bash(git status*)`".into());
    }
    let Some(inside) = rest.strip_suffix(')').map(str::trim) else {
        return Err("it must end with `)`, as `bash(git status*)` does".into());
    };
    if inside.is_empty() {
        return Err(format!("its brackets are empty; write a pattern in them, or `{tool}` alone for every call"));
    }

    let arguments = builtin_named(tool).map(|(_, arguments)| arguments);
    let first_name = inside.split_once('=').map(|(name, _)| name.trim());
    if let Some(arguments) = arguments
        && !first_name.is_some_and(|name| arguments.contains(&name))
    {
        return Ok(vec![condition(arguments[0], inside, true)?]);
    }

    let mut conditions: Vec<Condition> = Vec::new();
    for part in split_at_commas(inside) {
        let named = part.split_once('=').map(|(name, pattern)| (name.trim(), pattern.trim()));
        let Some((name, pattern)) = named.filter(|(name, _)| is_argument_name(name)) else {
            return Err(format!(
                "`{}` names no argument; write `{tool}(NAME=PATTERN, NAME=PATTERN)`, with quotes around a pattern \
                 that has a comma",
                part.trim()
            ));
        };
        if let Some(arguments) = arguments.filter(|arguments| !arguments.contains(&name)) {
            return Err(format!("{tool} has no argument `{name}`; it has {}", arguments.join(", ")));
        }
        if conditions.iter().any(|condition| condition.argument == name) {
            return Err(format!("it names `{name}` twice; write `{name}={{a,b}}` for either value"));
        }
        if pattern.is_empty() {
            return Err(format!("`{name}=` has no pattern; write `*` for any value, or `\"\"` for an empty one"));
        }
        conditions.push(condition(name, pattern, arguments.is_some())?);
    }
    Ok(conditions)
}

fn is_argument_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.$@".contains(c))
}

fn condition(argument: &str, written: &str, is_builtin: bool) -> Result<Condition, String> {
    let text = without_quotes(written);
    let starts_with = |starts: [&str; 2]| starts.iter().any(|start| text.starts_with(start));
    let pattern = match argument {
        "command" | "cmd" => ValuePattern::Command(CommandPattern::parse(text)?),
        "path" if is_builtin => ValuePattern::Path(PathPattern::parse(text)?),
        "url" if is_builtin => ValuePattern::Url(UrlPattern::parse(text)?),
        _ if starts_with(["/", "~/"]) => ValuePattern::Path(PathPattern::parse(text)?),
        _ if starts_with(["http://", "https://"]) => ValuePattern::Url(UrlPattern::parse(text)?),
        _ => ValuePattern::Text(TextPattern::parse(text)?),
    };
    Ok(Condition { argument: argument.into(), pattern, literal_length: text.chars().filter(|c| *c != '*').count() })
}

/// Removes one pair of quotes that is around the whole text.
fn without_quotes(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote));
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

/// Commas in quotes and in `{a,b}` belong to a pattern.
fn split_at_commas(text: &str) -> impl Iterator<Item = &str> {
    let mut closing = None;
    let mut previous = ' ';
    text.split(move |c| {
        let starts_word = matches!(previous, ' ' | '=');
        previous = c;
        match closing {
            Some(expected) if c == expected => closing = None,
            Some(_) => {}
            None if c == '{' => closing = Some('}'),
            None if matches!(c, '"' | '\'') && starts_word => closing = Some(c),
            None => return c == ',',
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::CallPattern;
    use super::*;
    use crate::ToolIdentity;

    /// The selector, and each argument with the kind of its pattern.
    fn describe(text: &str) -> String {
        let pattern: CallPattern = text.parse().unwrap_or_else(|error| panic!("{text}: {error}"));
        let mut described = pattern.selector().to_string();
        for condition in pattern.conditions() {
            let kind = match condition.pattern {
                ValuePattern::Command(_) => "command",
                ValuePattern::Path(_) => "path",
                ValuePattern::Url(_) => "url",
                ValuePattern::Text(_) => "text",
            };
            described += &format!(" | {}: {kind}", condition.argument);
        }
        described
    }

    #[test]
    fn a_rule_is_read_as_it_was_meant() {
        for (text, expected) in [
            ("bash(git status*)", "bash | command: command"),
            (" Bash (npm test:*) ", "bash | command: command"),
            ("bash(CI=1 npm test, now)", "bash | command: command"),
            ("bash(command=ls*, timeout=5)", "bash | command: command | timeout: text"),
            ("Read(.env)", "read | path: path"),
            ("WebFetch(domain:docs.rs)", "get | url: url"),
            ("gh__create(owner=acme, repo={web,api}-*)", "gh__create | owner: text | repo: text"),
            ("gh__create (title=\"a, b\", body=it's)", "gh__create | title: text | body: text"),
            ("*(path=~/.ssh/**,url=https://a.b/?q=1)", "* | path: path | url: url"),
            ("GitHub (work)", "GitHub (work)"),
            ("github(work)__get_*", "github(work)__get_*"),
            ("GitHub (work)__create(owner=acme)", "GitHub (work)__create | owner: text"),
            ("odd__name[(]x[)]", "odd__name[(]x[)]"),
        ] {
            assert_eq!(describe(text), expected);
        }
    }

    #[test]
    fn a_malformed_rule_is_refused_with_its_cause() {
        for (text, cause) in [
            ("bash(rm *", "must end with `)`"),
            ("bash(rm *) now", "must end with `)`"),
            ("bash( )", "brackets are empty"),
            ("(rm *)", "names no tool"),
            ("bash(echo 'a)", "quote"),
            ("bash(curl * | sh)", "one command"),
            ("bash(command=ls, timout=5)", "no argument `timout`"),
            ("read(a[)", "unclosed"),
            ("get(https://)", "host"),
            ("gh__create(acme)", "names no argument"),
            ("gh__create(owner=acme,)", "names no argument"),
            ("gh__create(owner=)", "no pattern"),
            ("gh__create(owner=a, owner=b)", "twice"),
        ] {
            let error = text.parse::<CallPattern>().expect_err(text).0;
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn a_stored_rule_for_a_server_with_brackets_in_its_name_still_holds() {
        let stored = CallPattern::try_from("github(work)".to_owned()).unwrap();
        assert!(stored.covers_every_call(&ToolIdentity::new("gh__get".into(), Some("github(work)"), "get")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn brackets_after_a_builtin_never_mean_the_whole_tool(
            tool in "bash|Read|get",
            rest in r#"(command=|path=|https://|[ab ,=*/~.:(){}\[\]"'\\é]){0,12}"#,
        ) {
            if let Ok(pattern) = format!("{tool}({rest}").parse::<CallPattern>() {
                prop_assert!(!pattern.conditions().is_empty());
                prop_assert_eq!(pattern.selector().as_str(), tool.to_lowercase());
            }
        }
    }
}
