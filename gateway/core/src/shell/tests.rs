use clotho_shared::CallPattern;
use clotho_shared::rules::ValuePattern;

use super::*;

fn with_pattern<T>(pattern: &str, check: impl FnOnce(&CommandPattern) -> T) -> T {
    let rule: CallPattern = format!("bash({pattern})").parse().unwrap();
    let ValuePattern::Command(pattern) = &rule.conditions()[0].pattern else { panic!("{pattern}") };
    check(pattern)
}

pub(super) fn allows(pattern: &str, line: &str) -> bool {
    with_pattern(pattern, |pattern| CommandLine::parse(line).is_allowed_by(pattern))
}

pub(super) fn restricts(pattern: &str, line: &str) -> Match {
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
        ("echo *", "echo ' <<A 2>&1 | b' --output"),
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
    assert!(!allows("git log*", "git log --output=notes"));
    assert!(!allows("python -m pytest*", "python -m pytest --basetemp src"));
    assert!(!allows("go test*", "go test -exec rm"));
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
        "find . -exec sh -c ls \\; -exec rm x \\;",
        "uv run --frozen rm x",
        "python3 -m rm x",
        "RM x",
        "python - <<END 2>&1 | rm x\nprint(1)\nEND",
        "python - <<END 2>&1 | tail\n$(rm x)\nEND",
        "python - <<'END' 2>&1 | tail\nprint(1)\nEND\nrm x",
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
        "bash -euo pipefail <<END\nrm x\nEND",
        "echo rm x | bash -e -s a",
        "cat <<<\\  #\n rm x",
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
        "python - <<EOF 2>&1 | tail -5\nprint(1)\nEOF",
        "cd app && python3 << 'EOF' 2>&1 | tail\nprint('rm x')\nEOF\nls",
        "command -v rm; python -m pytest \"$file\"; bash -x build.sh \"$target\"",
        "cat > notes.md <<'END'\nRun `rm x` or $(rm y).\nEND",
        "git commit -m \"$(cat <<'END'\nDo not rm\nEND\n)\"",
        "mkdir -p src/{a,b}; bash build.sh $target; printf $'a\\n'",
    ] {
        assert_eq!(restricts("rm *", line), Match::No, "{line}: {:?}", CommandLine::parse(line));
    }
}

/// Limit: A command line that a rule is matched against
#[test]
fn a_line_past_a_limit_is_not_understood() {
    let nested = |depth| format!("{}ls{}", "( ".repeat(depth), " )".repeat(depth));
    let long = |bytes: usize| format!("ls {}", "a".repeat(bytes - 3));
    let chained = |links| "ls && ".repeat(links) + "ls";
    for line in [nested(97), chained(97), long(128 << 10)] {
        assert!(allows("ls *", &line));
        assert_eq!(restricts("rm *", &line), Match::No);
    }
    for line in [nested(98), chained(98), nested(20_000), long((128 << 10) + 1), "ls \"$(".repeat(10_000)] {
        assert!(!allows("ls *", &line));
        assert!(matches!(restricts("rm *", &line), Match::Unknown(_)));
    }
}

/// Limit: A command line that a rule is matched against
#[test]
fn a_deny_sees_through_three_shells_and_holds_for_a_fourth() {
    let in_shell = |line: String, _| format!("sh -c '{}'", line.replace('\'', r"'\''"));
    let nested = |command: &str, depth| (0..depth).fold(command.to_owned(), in_shell);

    assert_eq!(restricts("rm *", &nested("ls", 3)), Match::No);
    assert_eq!(restricts("rm *", &nested("rm x", 3)), Match::Yes);
    assert!(matches!(restricts("rm *", &nested("ls", 4)), Match::Unknown(_)));
}

#[test]
fn the_pattern_on_offer_is_no_wider_than_the_job() {
    for (line, expected) in [
        ("python -m pytest -q", Some("python -m pytest*")),
        ("echo hi", Some("echo *")),
        ("git diff --stat", Some("git diff *")),
        ("CI=1 npm run build -- --watch", Some("CI=1 npm run build *")),
        ("uv run pytest tests/*.py", Some("uv run pytest *")),
        ("python -m pip list", Some("python -m pip list *")),
        ("python -m timeit pass", Some("python -m timeit pass")),
        ("git checkout main", Some("git checkout main")),
        ("git rebase main", Some("git rebase main")),
        ("npm install left-pad", Some("npm install left-pad")),
        ("npm run", Some("npm run")),
        ("uv run", Some("uv run")),
        ("make test", Some("make test")),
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
