//! What the rules say of a line, against what real bash does with it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use clotho_shared::rules::Match;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::tests::{allows, restricts};

#[rustfmt::skip]
const SYNTAX: &[&str] = &[
    ";", "&", "&&", "||", "|", "|&", "\n", "\r", "\t", "\u{b}", "\u{a0}", "\u{10ffff}", "#", " #", "\\", "\\\n", "\\ ",
    "'", "\"", "`", "$", "$(", "${", "$'", "$\"", "$((", "$[", "(", ")", "{", "}", "{ ", "[", "]", "[[ ", "<(", ">(",
    ">", ">>", "<", "<<", "<<<", "<<-", "<>", ">&", "&>", ">|", "2>&1", ">&2", ">&-", ">/dev/null ", "2", "=", "==",
    "=~", "! ", "*", "?", ",", "-", "~", "a", "a=", " <<A 2>&1 |", "\nA\n",
];

/// Runs a line in real bash, in an empty folder whose `PATH` has only `good`. Gives what else it tried to run, and
/// the files that it wrote.
fn effects_of(line: &str) -> Vec<String> {
    let root = tempfile::tempdir().unwrap();
    let (folder, bin, log) = (root.path().join("folder"), root.path().join("bin"), root.path().join("log"));
    fs::create_dir(&folder).unwrap();
    fs::create_dir(&bin).unwrap();
    fs::write(bin.join("good"), "#!/bin/sh\n").unwrap();
    fs::set_permissions(bin.join("good"), fs::Permissions::from_mode(0o755)).unwrap();

    let mut bash = Command::new("/bin/bash");
    bash.args(["--norc", "-c", line]).current_dir(&folder).env_clear().env("PATH", &bin).stdin(Stdio::null());
    bash.env("HOME", &folder).env("FUNCNEST", "5");
    bash.env("BASH_FUNC_command_not_found_handle%%", format!("() {{ printf '%s\\0' \"$1\" >> {}; }}", log.display()));
    bash.output().unwrap();

    let files = fs::read_dir(&folder).unwrap().map(|file| format!("the file {:?}", file.unwrap().file_name()));
    fs::read_to_string(log).unwrap_or_default().split_terminator('\0').map(String::from).chain(files).collect()
}

/// Lines that start as an allowed command, and go on with every way to chain, quote, substitute and redirect.
fn any_line() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        5 => select(SYNTAX).prop_map(String::from),
        3 => select(vec![" ", " good ", " evil ", "evil", "good"]).prop_map(String::from),
    ];
    let pairs =
        vec![("'", "'"), ("\"", "\""), ("\"", "\""), ("$(", ")"), ("`", "`"), ("(", ")"), (" #", "\n"), ("", "")];
    let text = piece.prop_recursive(2, 8, 4, move |inner| {
        (select(pairs.clone()), prop::collection::vec(inner, 1..4))
            .prop_map(|((open, close), inside)| format!("{open}{}{close}", inside.concat()))
    });
    (select(vec!["good ", "good"]), prop::collection::vec(text, 1..6))
        .prop_map(|(start, rest)| format!("{start}{}", rest.concat()))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

    #[test]
    fn bash_runs_no_second_command_and_writes_no_file_for_a_line_that_is_allowed(line in any_line()) {
        if allows("good *", &line) {
            prop_assert_eq!(effects_of(&line), [""; 0]);
        }
    }

    #[test]
    fn bash_does_not_run_a_command_that_a_restriction_has_not_seen(line in any_line()) {
        if line.contains("evil") && restricts("evil *", &line) == Match::No {
            prop_assert!(!effects_of(&line).contains(&"evil".into()));
        }
    }
}

#[test]
fn the_property_tests_can_see_a_second_command_and_a_file() {
    assert_eq!(effects_of("good \"$(evil)\" > a"), ["evil", "the file \"a\""]);
}
