use std::path::Path;

use clotho_gateway_base::caller::Offer;
use clotho_shared::json::Json;
use clotho_shared::rules::Folders;
use clotho_shared::variables::Environment;
use serde_json::{Value, json};

use super::*;

/// `rules` may have `home`, `foreign` and `options`. The tool is a built-in, or `github`'s.
fn with_call<T>(rules: &Value, tool: &str, arguments: &str, check: impl Fn(&Policy, &SessionOptions, &Call) -> T) -> T {
    let part = |key| rules.get(key).cloned().unwrap_or(json!({}));
    let policy = Policy {
        home: serde_json::from_value(part("home")).unwrap(),
        foreign: vec![serde_json::from_value(part("foreign")).unwrap()],
        is_job: false,
    };
    let tool = match tool.strip_prefix("gh__") {
        Some(own) => ToolIdentity::new(tool.into(), Some("github"), own),
        None => ToolIdentity::new(tool.into(), None, tool),
    };
    let env = Environment::from_iter([("HOME", "/missing/user")]);
    let folders = Folders { working: Path::new("/missing/user/project"), env: &env };
    let call = Call::new(&tool, Json::parse(arguments.to_owned()).unwrap(), folders, false);
    check(&policy, &serde_json::from_value(part("options")).unwrap(), &call)
}

fn decide(rules: &Value, tool: &str, arguments: &str) -> &'static str {
    with_call(rules, tool, arguments, |policy, options, call| match policy.decide(call, options) {
        Decision::Allow => "allow",
        Decision::Ask { .. } => "ask",
        Decision::Deny(_) => "deny",
    })
}

fn check(home: Value, foreign: Value, options: Value) -> &'static str {
    decide(&json!({"home": home, "foreign": foreign, "options": options}), "gh__delete_repo", r#"{"owner": "acme"}"#)
}

fn overrides(overrides: Value) -> Value {
    json!({"home": {"tool_overrides": overrides}})
}

fn bash(line: &str) -> String {
    json!({"command": line}).to_string()
}

#[test]
fn the_first_rule_that_applies_decides() {
    let overrides = |overrides: Value| json!({"mode": "readonly", "tool_overrides": overrides});
    for (home, options, expected) in [
        (json!({}), json!({}), "ask"),
        (json!({"mode": "autonomous"}), json!({}), "allow"),
        (json!({"mode": "readonly"}), json!({}), "deny"),
        (json!({"mode": "readonly"}), json!({"allow": ["github"]}), "allow"),
        (json!({}), json!({"yolo": true, "deny": ["github__*"]}), "deny"),
        (overrides(json!({"github": "deny", "gh__delete_repo": "allow"})), json!({"yolo": true}), "deny"),
        (overrides(json!({"github": "allow", "github__delete_*": "ask"})), json!({}), "ask"),
        (overrides(json!({"github__*": "ask", "gh__delete_repo": "allow"})), json!({}), "allow"),
        (overrides(json!({"github": "ask"})), json!({"yolo": true}), "allow"),
        (overrides(json!({"github": "ask", "github(owner=acme)": "allow"})), json!({}), "allow"),
        (overrides(json!({"github(owner=acme)": "ask", "gh__delete_repo": "allow"})), json!({}), "ask"),
        (overrides(json!({"github(owner=acme)": "allow", "gh__delete_repo": "ask"})), json!({}), "ask"),
        (overrides(json!({"github(owner=acme": "allow"})), json!({}), "deny"),
        (overrides(json!({"github(owner=other": "deny"})), json!({"yolo": true}), "deny"),
    ] {
        assert_eq!(check(home.clone(), json!({}), options.clone()), expected, "{home} {options}");
    }
}

#[test]
fn the_rule_that_decides_is_named_with_its_file() {
    let in_words = |applied: &AppliedRule| {
        let applied = json!(applied);
        let source = applied["source"].as_object().unwrap().values().filter_map(Value::as_str);
        let words = [applied["rule"].as_str().unwrap()].into_iter().chain(source);
        words.chain((applied["in_project"] == true).then_some("(project)")).collect::<Vec<_>>().join(" ")
    };
    let explain = |rules: Value, tool: &str| {
        with_call(&rules, tool, "{}", |policy, options, call| {
            let all = [vec![policy.explain(call, options)], policy.explain_arguments(call, options)].concat();
            all.iter().map(in_words).collect::<Vec<_>>().join("; ")
        })
    };
    let project = |overrides: Value| json!({"foreign": {"tool_overrides": overrides}});

    for (rules, expected) in [
        (json!({}), "ask mode interactive"),
        (json!({"foreign": {"mode": "readonly"}}), "deny mode readonly (project)"),
        (json!({"options": {"yolo": true, "allow": ["github(a=1)"]}}), "allow yolo"),
        (json!({"options": {"allow": ["github"], "deny": ["*(a=1)"]}}), "allow flag github; deny flag *(a=1)"),
        (overrides(json!({"*": "allow", "gh__star": "allow", "github": "ask"})), "allow override gh__star"),
        (overrides(json!({"github": "allow", "gh__s*r*": "ask", "gitlab(a=1)": "ask"})), "ask override gh__s*r*"),
        (overrides(json!({"github(a=1": "deny"})), "deny override github(a=1"),
        (project(json!({"github": "deny"})), "deny override github (project)"),
        (project(json!({"*(a=1)": "allow", "*(a=2)": "ask"})), "ask mode interactive; ask override *(a=2) (project)"),
    ] {
        assert_eq!(explain(rules.clone(), "gh__star"), expected, "{rules}");
    }
    let of_files = overrides(json!({"read(.env)": "deny", "read(src/**)": "allow"}));
    assert_eq!(explain(of_files, "edit"), "ask mode interactive; deny override read(.env)");
}

#[test]
fn a_project_can_tighten_and_never_loosen() {
    let loose = json!({"mode": "autonomous", "tool_overrides": {"*": "allow", "*(owner=*)": "allow"}});
    assert_eq!(check(json!({}), loose.clone(), json!({})), "ask");
    assert_eq!(check(loose.clone(), json!({"mode": "interactive"}), json!({})), "ask");
    assert_eq!(check(loose, json!({"tool_overrides": {"github": "deny"}}), json!({"yolo": true})), "deny");
}

#[test]
fn each_command_of_a_line_may_have_its_own_rule() {
    let mut rules = overrides(json!({"bash(git *)": "allow", "bash(git push*)": "ask", "bash(git clean*)": "deny"}));
    rules["options"] = json!({"allow": ["bash(cargo test*)"]});
    for (line, expected) in [
        ("git add . && cargo test 2>&1 | git apply", "allow"),
        ("git add . && cargo build", "ask"),
        ("git add . && git -C . push", "ask"),
        ("cargo test > log; git log", "ask"),
        ("cargo test $(git clean -f)", "deny"),
    ] {
        assert_eq!(decide(&rules, "bash", &bash(line)), expected, "{line}");
    }
    assert_eq!(decide(&rules, "bash", r#"{"command": "git log", "command": "ls"}"#), "ask");
    assert_eq!(decide(&rules, "bash", r#"["git clean -f"]"#), "deny");
}

#[test]
fn named_arguments_match_however_a_server_may_read_them() {
    let rules = overrides(json!({
        "gh__create(owner=acme, repo=web-*)": "allow",
        "gh__create(path=/missing/public/**)": "allow",
        "github(tasks=prod)": "deny",
        "github(id=1)": "deny",
        "github(dry_run=false)": "deny",
        "github(file=~/.ssh/**)": "deny",
    }));
    for (arguments, expected) in [
        (r#"{"owner": "acme", "repo": "web-a", "title": 1, "tasks": null}"#, "allow"),
        (r#"{"own\u0065r": "acm\u0065", "repo": ["web-a", "web-b"]}"#, "allow"),
        (r#"{"path": "/missing/public/a/b"}"#, "allow"),
        (r#"{"owner": "acme"}"#, "ask"),
        (r#"{"owner": "acme", "repo": []}"#, "ask"),
        (r#"{"owner": "acme", "repo": ["web-a", "api"]}"#, "ask"),
        (r#"{"owner": "acme", "repo": "web-/../api"}"#, "ask"),
        (r#"{"owner": "other", "owner": "acme", "repo": "web-a"}"#, "ask"),
        (r#"{"owner": "acme", "owner": null, "repo": "web-a"}"#, "ask"),
        (r#"{"owner": "acme", "OWNER": "other", "repo": "web-a"}"#, "ask"),
        (r#"{"Owner": "acme", "repo": "web-a"}"#, "ask"),
        (r#"{"path": "/missing/public/../private"}"#, "ask"),
        (r#"{"path": "../../public/a"}"#, "ask"),
        (r#"{"tasks": " PROD", "tasks": "test"}"#, "deny"),
        (r#"{"taſ\u212as": ["test", "prod"]}"#, "deny"),
        (r#"{"tasks": "[\"prod\"]"}"#, "deny"),
        (r#"{"dryRun": false}"#, "deny"),
        (r#"{"tasks": {"name": "prod"}}"#, "deny"),
        (r#"{"id": 1.0}"#, "deny"),
        (r#"{"file": "/missing/user/a/../.ssh/id"}"#, "deny"),
        (r#"{"file": ".ssh/id"}"#, "deny"),
    ] {
        assert_eq!(decide(&rules, "gh__create", arguments), expected, "{arguments}");
    }
}

/// Limit: A path, or a list, that a rule is matched against
#[test]
fn a_list_past_the_limit_is_never_allowed_and_always_restricted() {
    let rules = overrides(json!({"github(a=*)": "allow", "github(b=x)": "deny"}));
    let list = |name: &str, length| json!({"a": 1, name: vec![1; length]}).to_string();
    assert_eq!([list("a", 1000), list("b", 1000)].map(|list| decide(&rules, "gh__x", &list)), ["allow", "allow"]);
    assert_eq!([list("a", 1001), list("b", 1001)].map(|list| decide(&rules, "gh__x", &list)), ["ask", "deny"]);
}

#[test]
fn a_restriction_on_a_path_holds_for_the_builtin_that_does_the_same() {
    let rules = overrides(json!({"read(~/project/**)": "deny"}));
    assert_eq!(decide(&rules, "grep", r#"{"pattern": "a"}"#), "deny");
    assert_eq!(decide(&rules, "edit", r#"{"path": "src/a.rs"}"#), "deny");

    let rules = overrides(json!({"edit(.git/**)": "deny", "write(src/**)": "allow"}));
    assert_eq!(decide(&rules, "write", r#"{"path": ".git/config"}"#), "deny");
    assert_eq!(decide(&rules, "edit", r#"{"path": "src/a.rs"}"#), "ask");
}

#[test]
fn a_wildcard_allows_no_change_in_git_or_to_a_secret_file() {
    let rules = overrides(json!({"edit(**)": "allow", "edit(.git/info/*)": "allow", "edit(test/*.env)": "allow"}));
    for (path, expected) in [
        (".github/ci.yml", "allow"),
        (".git/info/exclude", "allow"),
        ("test/a.env", "allow"),
        (".git/hooks/pre-commit", "ask"),
        ("vendor/.GIT", "ask"),
        ("app/.env", "ask"),
    ] {
        assert_eq!(decide(&rules, "edit", &json!({"path": path}).to_string()), expected, "{path}");
    }
}

#[test]
fn a_folder_that_holds_the_permissions_is_not_offered_whole() {
    for home in ["/missing/user/project/.clotho", "/missing/user"] {
        let offer = with_call(&json!({}), "write", r#"{"path": "a"}"#, |policy, options, call| {
            Question::new(policy, options, call).offer(Some(Path::new(home)))
        });
        assert!(matches!(offer, Offer::Rules { rules, .. } if rules[0].as_str() == "write(/missing/user/project/a)"));
    }
}

/// Limit: The commands of a line, times the size of the call's arguments
#[test]
fn a_line_too_large_to_take_apart_needs_one_rule_for_all_of_it() {
    let rules = overrides(json!({"bash(a)": "allow", "bash(b)": "allow", "bash(c)": "deny"}));
    // It has 256 commands, and its arguments have this size.
    let line = |last: &str, bytes: usize| {
        let commands = "a;".repeat(255) + last;
        bash(&(" ".repeat(bytes - bash(&commands).len()) + &commands))
    };
    let decisions = |bytes| ["a", "b", "c"].map(|last| decide(&rules, "bash", &line(last, bytes)));

    assert_eq!(decisions(64 << 10), ["allow", "allow", "deny"]);
    assert_eq!(decisions((64 << 10) + 1), ["allow", "ask", "deny"]);
}

#[test]
fn the_offer_covers_what_is_asked_about_and_is_saved_only_where_that_helps() {
    let offer =
        |rules: &Value, tool, arguments: &str| match with_call(rules, tool, arguments, |policy, options, call| {
            Question::new(policy, options, call).offer(None)
        }) {
            Offer::Rules { rules, can_be_saved } => {
                let rules: Vec<_> = rules.iter().map(CallPattern::as_str).collect();
                rules.join(" ") + if can_be_saved { "" } else { " (not saved)" }
            }
            Offer::ThisCall | Offer::Server => "this call".into(),
        };
    let rules = overrides(json!({"bash(cd *)": "allow", "bash(cargo test --release*)": "ask"}));
    for (tool, arguments, expected) in [
        ("bash", bash("cd web && npm test; ls; ls -l"), "bash(npm test *) bash(ls *)"),
        ("bash", bash("cargo test --release"), "this call"),
        ("bash", bash("echo hi > a"), "this call"),
        ("bash", bash("a; b; c; d; e; f"), "this call"),
        ("get", r#"{"url": "https://docs.rs/serde"}"#.into(), "get(https://docs.rs/*)"),
        ("read", r#"{"path": "../[a].txt"}"#.into(), "read(/missing/user/[[]a[]].txt)"),
        ("grep", r#"{"path": "/missing/doc"}"#.into(), "grep(/missing/doc/**)"),
        ("write", r#"{"path": "src/a.rs"}"#.into(), "write(/missing/user/project/**)"),
        ("write", r#"{"path": "~/.bashrc"}"#.into(), "write(/missing/user/.bashrc)"),
        ("write", r#"{"path": "a/.git/config"}"#.into(), "write(/missing/user/project/a/.git/config)"),
        ("edit", r#"{"path": ".env"}"#.into(), "edit(/missing/user/project/.env)"),
        ("get", r#"{"url": "https://*.rs/"}"#.into(), "this call"),
        ("gh__create", "{}".into(), "github__create"),
        ("gh__odd(*)", "{}".into(), "github__odd[(][*][)]"),
        ("gh__run", bash("git log -3"), "github__run(command=git log *)"),
    ] {
        assert_eq!(offer(&rules, tool, &arguments), expected, "{arguments}");
    }
    assert_eq!(offer(&json!({"foreign": {"mode": "interactive"}}), "bash", &bash("ls")), "bash(ls *) (not saved)");
}
