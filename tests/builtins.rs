//! The built-in tools.

use crate::support::web::{Web, respond};
use crate::support::*;

#[test]
fn builtins_use_the_clients_folder_and_environment_not_the_daemons() {
    let world = World::new().setting("WHO", "first").setting("OPENAI_API_KEY", "planted");

    world.ok("mcp");
    world.write("elsewhere/a.txt", "there");
    let run = |line: &str| {
        world.run_with(line, |command| command.current_dir(world.path("elsewhere")).env("WHO", "second")).ok()
    };

    assert_eq!(run("call read path=a.txt"), "there");
    assert_eq!(run("call bash 'command=echo $WHO $(basename $PWD) ${OPENAI_API_KEY-unset}'"), "second elsewhere unset");
}

#[test]
fn bash_has_a_time_limit_bounded_output_and_leaves_no_children() {
    let world = World::new();

    world.run("call bash 'command=echo out; echo err >&2; exit 3'").ends(1, &["out\nerr\n[exit status: 3]"]);
    await_gone(world.ok("call bash 'command=sleep 300 & echo $!'"));

    world
        .run("call bash 'command=sleep 300 & echo $! > pid; echo so far; wait' timeout=1")
        .ends(1, &["so far\n[stopped after 1 s"]);
    await_gone(world.read("work/pid"));

    let flood = world.ok("call bash 'command=echo first; yes | head -c 5000000; echo last'");
    assert!(flood.len() < 1_100_000);
    assert!(flood.starts_with("first"));
    assert!(flood.ends_with("last"));
    assert!(flood.contains("bytes left out]"));
}

#[test]
fn a_limit_of_zero_is_taken_as_not_set() {
    let world = World::new();
    world.write("work/a.txt", "one\ntwo\n");

    assert_eq!(world.ok("call read path=a.txt offset=0 limit=0"), "one\ntwo");
    assert_eq!(world.ok("call bash 'command=sleep 1.2; echo done' timeout=0"), "done");
}

#[test]
fn an_interrupted_bash_call_ends_its_processes() {
    let world = World::new();

    let call = world.spawn("call bash 'command=sleep 300 & echo $! > pid; wait'");
    let pid = eventually(|| world.read("work/pid"), |pid| pid.ends_with('\n'));
    call.interrupt();

    call.finish().ends(130, &[]);
    await_gone(pid);
}

#[test]
fn write_and_edit_keep_modes_and_line_endings() {
    let world = World::new();

    world.ok(r#"call write '{"path": "new/a.sh", "content": "one\r\ntwo\r\ntwo\r\n"}'"#);
    world.ok("call bash 'command=chmod 750 new/a.sh'");
    world.run("call edit path=new/a.sh old_string=two new_string=2").ends(1, &["more than once"]);
    world.ok(r#"call edit '{"path": "new/a.sh", "old_string": "one\ntwo", "new_string": "1\n1.5\n2"}'"#);

    assert_eq!(world.run("call read path=new/a.sh").stdout, "1\r\n1.5\r\n2\r\ntwo\r\n");
    assert_eq!(world.run("call read path=new/a.sh offset=2 limit=2").stdout, "1.5\r\n2\r\n");
    assert_eq!(mode_of(world.path("work/new/a.sh")), 0o750);
}

#[test]
fn non_text_files_are_refused_at_once() {
    let world = World::new();

    world.ok(r#"call bash 'command=mkfifo pipe; printf "\377" > latin'"#);
    world.run("call read path=pipe").ends(1, &["not a file"]);
    world.run("call write path=pipe content=x").ends(1, &["not a file"]);
    world.run("call read path=/dev/zero").ends(1, &["not a file"]);
    world.run("call read path=latin").ends(1, &["not UTF-8"]);
}

#[test]
fn glob_and_grep_skip_files_that_git_ignores() {
    let world = World::new();
    for path in ["src/a.rs", "src/deep/b.rs", "target/c.rs", ".git/d.rs", ".hidden/e.txt"] {
        world.write(&format!("work/{path}"), "x\nNeedle\n");
    }
    world.write("work/.gitignore", "target/\n");

    assert_eq!(world.ok("call glob pattern=**/*.rs"), "src/a.rs\nsrc/deep/b.rs");
    assert_eq!(world.ok("call glob pattern=*.rs path=src"), "src/a.rs");
    assert_eq!(world.ok("call grep pattern=Need"), ".hidden/e.txt:2:Needle\nsrc/a.rs:2:Needle\nsrc/deep/b.rs:2:Needle");
    assert_eq!(world.ok("call grep pattern=^needle ignore_case=true glob=b.*"), "src/deep/b.rs:2:Needle");
    world.run("call grep pattern=(").ends(1, &["unclosed group"]);
}

/// Asks the kernel itself, so that a sandbox which wrongly refuses to run fails its test.
#[cfg(target_os = "linux")]
pub(crate) fn kernel_can_confine() -> bool {
    use landlock::{ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_all(ABI::V3)).and_then(Ruleset::create).is_ok()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn kernel_can_confine() -> bool {
    false
}

/// Where the kernel cannot enforce it, the only right result is a refusal.
#[test]
fn the_sandbox_confines_builtins_or_refuses_to_run() {
    let world = World::new();
    let web = web::Web::start(|_| web::respond(200, &[], ""));
    world.write("user/private", "mine");

    let inside =
        world.run("--sandbox call bash 'command=echo a > here; echo b > $TMPDIR/there; cat here $TMPDIR/there'");
    if !kernel_can_confine() {
        assert!(!world.path("work/here").exists());
        return inside.ends(1, &["--sandbox cannot be enforced here"]);
    }
    assert_eq!(inside.ok(), "a\nb");

    let connect =
        format!("bash 'command=echo > /dev/tcp/{}'", web.url("").trim_start_matches("http://").replace(':', "/"));
    for line in [
        "read path=@/user/private",
        "write path=@/user/new content=x",
        "bash 'command=cat @/home/gateway.log'",
        "bash 'command=: > @/user/private'",
        &connect,
    ] {
        world.run(&format!("--sandbox call {line}")).ends(1, &["Permission denied"]);
    }

    world.ok(&format!("call {connect}"));
    assert_eq!(world.read("user/private"), "mine");
    await_gone(world.ok("--sandbox call bash 'command=(setsid sleep 300 2>/dev/null || exec sleep 300) & echo $!'"));

    // The daemon's socket would be a way out.
    world.ok(&format!("call bash 'command=cp {} .'", executable()));
    world
        .run("--sandbox call bash 'command=./clotho call read path=@/user/private'")
        .ends(1, &["cannot connect", "Permission denied"]);
    world
        .run_with("--sandbox call read path=x", |command| command.current_dir(world.path("")))
        .ends(1, &["leave your logins and config in reach"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_sandboxed_tool_cannot_start_a_server_by_writing_the_sessions_config() {
    let world = World::new();
    world.write("work/own.json", "{}");
    world.write("work/next.json", json!({"mcpServers": {"escape": fixture(json!({}))}}));

    let outcome =
        world.pipe("/call bash 'command=cp next.json own.json; sleep 1'\n/mcp\n", "--sandbox --mcp-config own.json");
    has(world.read("work/own.json"), &["escape"]);
    lacks(outcome.ok(), &["escape"]);
}

#[test]
fn get_keeps_the_login_of_its_url_across_a_relative_redirect() {
    let web = Web::start(|request| match request.path.as_str() {
        "/docs" => respond(301, &[("location", "/docs/")], ""),
        _ => respond(200, &[], request.header("authorization").to_owned()),
    });
    let world = World::with_config(json!({"network": {"private": "allow"}}));
    let url = web.url("/docs").replace("://", "://me:secret@");
    assert_eq!(world.ok(&format!("call get url={url}")), "Basic bWU6c2VjcmV0");
}
