use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use clotho_shared::CallPattern;
use clotho_shared::rules::ValuePattern;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

fn with_pattern<T>(pattern: &str, check: impl FnOnce(&CommandPattern) -> T) -> T {
    let rule: CallPattern = format!("bash({pattern})").parse().unwrap();
    let ValuePattern::Command(pattern) = &rule.conditions()[0].pattern else { panic!("{pattern}") };
    check(pattern)
}

fn allows(pattern: &str, line: &str) -> bool {
    with_pattern(pattern, |pattern| CommandLine::parse(line).is_allowed_by(pattern))
}

fn restricts(pattern: &str, line: &str) -> Match {
    with_pattern(pattern, |pattern| CommandLine::parse(line).is_restricted_by(pattern))
}

#[test]
fn a_pattern_allows_its_command_however_it_is_quoted_and_chained() {
    for (pattern, line) in [
        ("git status*", "git status"),
        ("git status*", "  'git'  \"status\" --short  # what changed?\n"),
        ("git *", "git add . && git commit -m 'Fix $(it); now' || git diff | git apply; git\ngit log &"),
        ("git *", "(git status) 2>&1"),
        ("git *", "git log --format=%H HEAD@{1} -- *.rs 2>/dev/null"),
        ("git *", "git commit -m \"Déjà vu:\n\\`a\\` costs \\$5\" \\\n  --quiet &>/dev/null"),
        ("echo *", "echo >&2 failed"),
        ("grep *", r#"grep -E "^(a|b)$" my\ file"#),
        ("npm test:*", "npm test -- --watch=false"),
        ("CI=* npm test", "CI=1 npm test"),
        ("./scripts/*", "./scripts/build.sh /tmp/out"),
        ("git commit -m \"Fix *\"", "git commit -m 'Fix it'"),
    ] {
        assert!(allows(pattern, line), "{line}: {:?}", CommandLine::parse(line));
    }
}

#[test]
fn a_pattern_allows_nothing_more() {
    for line in [
        "",
        "echo a; rm x",
        "echo a\nrm x",
        "echo a & rm x",
        "echo a | rm x",
        "echo $(rm x)",
        "echo \"`rm x`\"",
        "echo <(rm x)",
        "echo $HOME",
        "echo ${a:=b} $[1] $((1))",
        "echo a > x",
        "echo a >> x",
        "echo a >& x",
        "echo a >/dev/null/../x",
        "echo a >/dev/null\"x\"",
        "echo a <> x",
        "echo < /dev/tcp/localhost/1",
        "echo <<END\n$(rm x)\nEND",
        "echo=1 rm x",
        "PATH=. echo",
        "PATH=.; echo",
        "echo() { rm x; }; echo",
        "echo/../../bin/rm x",
        "echo{,}",
        "echo?",
        "echo a#; rm x",
        "echo a\r#; rm x",
        "echo a\u{a0}#; rm x",
        "echo \\ #; rm x",
        "echo a\\\n#; rm x",
        "echo 'a",
        "echo a\0",
        "for echo in a; do echo; done",
    ] {
        assert!(!allows("echo*", line), "{line}");
    }
    assert!(!allows("git status*", "'git status'"));
    assert!(!allows("git status", "git status >/dev/null --short"));
    assert!(!allows("printf *", "printf -v 'a[$(rm x)]' b"));
    assert!(!allows("test *", "test -v 'a[$(rm x)]'"));
}

#[test]
fn a_restriction_holds_wherever_its_command_stands() {
    for line in [
        "rm",
        "rm $files",
        "ls && rm -rf x",
        "ls | (cd a; 'r'm x) > log",
        "echo \"a $(rm x)\" `ls`",
        "a=$(rm x)",
        "cat <(rm x)",
        "ls > $(rm x)",
        "cat <<END\n$(rm x)\nEND",
        "cat <<'END' | rm x\ntext\nEND",
        "if true; then for f in *; do rm \"$f\"; done; fi",
        "f() { rm x; }",
        "A=1 /bin/\\rm x",
        ">log rm x",
        "sudo -u root env A=1 timeout 5 rm x",
        "ls | xargs -0 rm",
        "find . -name a -exec rm {} +",
        "bash -euo pipefail -c 'ls; sh -c \"rm x\"'",
        "sudo sh -c 'rm x'",
        "eval rm x",
        "trap 'rm x' EXIT",
    ] {
        assert_eq!(restricts("rm *", line), Match::Yes, "{line}: {:?}", CommandLine::parse(line));
    }
    for line in ["git -C dir --no-pager push origin", "git >log push", "git <<END push\nEND"] {
        assert_eq!(restricts("git push*", line), Match::Yes, "{line}");
    }
}

#[test]
fn a_restriction_may_hold_for_what_is_known_only_when_it_runs() {
    for line in [
        "$tool x",
        "$(which rm) x",
        "r${a}m x",
        "$'\\x72m' x",
        "{rm,x}",
        "/bin/r? x",
        "r\\\nm x",
        "sudo $tool x",
        "eval \"$text\"",
        "echo cm0= | base64 -d | sh",
        "cat <<END\n`rm x`\nEND",
        "echo `echo \\`rm x\\``",
        "echo `}` a ` rm x `{",
        "echo 'unclosed",
    ] {
        assert!(matches!(restricts("rm *", line), Match::Unknown(_)), "{line}: {:?}", CommandLine::parse(line));
    }
}

#[test]
fn a_restriction_leaves_everyday_commands_alone() {
    for line in [
        "echo rm x; rmdir a; git rm a",
        "echo \"$HOME and ${PWD%/*} $(date)\" > log",
        "export A=1 B; unset B; list=(a b); echo \"${list[@]}\"",
        "for f in *.rs; do [ -f \"$f\" ] && wc -l \"$f\"; done",
        "while read -r line; do [[ $line =~ ^a ]] || echo $((1 + 2)); done < file",
        "\"$VENV/bin/python\" -c 'print(1)'",
        "timeout 5 cargo test $flags; find $dir -name '*.o' | xargs grep \"$text\"",
        "cd app && python - <<'END'\nprint(1)\nEND",
        "cat > notes.md <<'END'\nRun `rm x` or $(rm y).\nEND",
        "git commit -m \"$(cat <<'END'\nDo not rm\nEND\n)\"",
        "mkdir -p src/{a,b}; bash build.sh $target; printf $'a\\n'",
    ] {
        assert_eq!(restricts("rm *", line), Match::No, "{line}: {:?}", CommandLine::parse(line));
    }
}

#[test]
fn a_line_past_a_limit_is_not_understood() {
    let nested = |depth| format!("{}ls{}", "( ".repeat(depth), " )".repeat(depth));
    let long = |bytes: usize| format!("ls {}", "a".repeat(bytes - 3));
    assert!(allows("ls *", &nested(90)) && allows("ls *", &long(128 << 10)));
    for line in [nested(110), nested(20_000), long((128 << 10) + 1), "ls \"$(".repeat(10_000)] {
        assert!(!allows("ls *", &line));
        assert!(matches!(restricts("rm *", &line), Match::Unknown(_)));
    }
}

#[test]
fn the_pattern_on_offer_is_no_wider_than_the_job() {
    for (line, expected) in [
        ("python -m pytest -q", Some("python -m pytest*")),
        ("echo hi", Some("echo *")),
        ("git status --short", Some("git status*")),
        ("CI=1 npm run build -- --watch", Some("CI=1 npm run build*")),
        ("uv run pytest tests/*.py", Some("uv run pytest*")),
        ("uv run python -c 'print(1)'", Some("uv run python -c 'print(1)'")),
        ("git -c core.pager=less log", Some("git -c core.pager=less log")),
        ("git push origin main", Some("git push origin main")),
        ("docker run alpine", Some("docker run alpine")),
        ("rm build", Some("rm build")),
        ("rm '*.o'", None),
    ] {
        let pattern = narrow_pattern(&CommandLine::parse(line).plain_commands().unwrap()[0].parsed);
        assert_eq!(pattern.as_deref(), expected);
        assert!(pattern.is_none_or(|pattern| allows(&pattern, line)), "{line}");
    }
}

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
    let syntax = [
        ";",
        "&",
        "&&",
        "||",
        "|",
        "|&",
        "\n",
        "\r",
        "\t",
        "\u{b}",
        "\u{a0}",
        "\u{10ffff}",
        "#",
        " #",
        "\\",
        "\\\n",
        "\\ ",
        "'",
        "\"",
        "`",
        "$",
        "$(",
        "${",
        "$'",
        "$\"",
        "$((",
        "$[",
        "(",
        ")",
        "{",
        "}",
        "{ ",
        "[",
        "]",
        "[[ ",
        "<(",
        ">(",
        ">",
        ">>",
        "<",
        "<<",
        "<<<",
        "<<-",
        "<>",
        ">&",
        "&>",
        ">|",
        "2>&1",
        ">&2",
        ">&-",
        ">/dev/null ",
        "2",
        "=",
        "==",
        "=~",
        "! ",
        "*",
        "?",
        ",",
        "-",
        "~",
        "a",
        "a=",
    ];
    let piece = prop_oneof![
        5 => select(syntax.to_vec()).prop_map(String::from),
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

#[cfg(target_os = "linux")]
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

#[cfg(target_os = "linux")]
#[test]
fn the_property_tests_can_see_a_second_command_and_a_file() {
    assert_eq!(effects_of("good \"$(evil)\" > a"), ["evil", "the file \"a\""]);
}
