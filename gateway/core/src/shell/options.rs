//! Arguments with which an everyday command does more than its name says, so that no pattern allows them.

/// Each writes or clears a path of the caller's choice, or names a program to run.
const OVERREACHING_OPTIONS: [(&str, &[&str]); 5] = [
    ("cargo", &["config"]),
    ("git", &["output"]),
    ("go", &["exec", "toolexec", "vettool"]),
    ("npm", &["node-options", "script-shell"]),
    ("pytest", &["basetemp"]),
];

pub(super) fn has_overreaching_option(words: &[String]) -> bool {
    OVERREACHING_OPTIONS.iter().any(|(program, options)| {
        // It need not come first, as in `python -m pytest`.
        let arguments = words.iter().skip_while(|word| word.rsplit('/').next() != Some(program));
        arguments.filter_map(|word| option_name(word)).any(|name| options.contains(&name))
    })
}

/// These take a variable's name, and run a substitution in its subscript however that was quoted.
pub(super) fn evaluates_its_arguments(words: &[String]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return false };
    match program.as_str() {
        "printf" => arguments.first().is_some_and(|first| first.starts_with("-v")),
        "test" | "[" | "wait" => arguments.iter().any(|argument| argument.contains('[')),
        "declare" | "getopts" | "let" | "local" | "mapfile" | "read" | "readarray" | "typeset" | "unset" => true,
        _ => false,
    }
}

fn option_name(word: &str) -> Option<&str> {
    word.strip_prefix('-')?.trim_start_matches('-').split('=').next()
}
