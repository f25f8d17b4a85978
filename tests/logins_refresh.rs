//! Staying logged in, against a scripted issuer.

use std::time::Duration;

use crate::logins::LOGIN;
use crate::support::remote::{Script, logged_in};
use crate::support::terminal::Terminal;
use crate::support::*;

#[test]
fn fifty_calls_on_a_dead_token_cause_one_refresh_saved_before_use() {
    let (remote, world) = logged_in(Script::default());
    let mut script = remote.script();
    script.access_tokens.clear();
    script.token_delay = Duration::from_millis(500);
    drop(script);

    let calls: Vec<_> = (0..50).map(|_| world.spawn("call r.whoami")).collect();
    let used = |request: &web::Request| {
        request.json["method"] == "tools/call" && request.header("authorization") != "Bearer access-planted-2"
    };
    let first_use =
        eventually(|| remote.web.requests(|request| used(request)), |requests| !requests.is_empty()).remove(0);
    has(world.read(LOGIN), &[first_use.header("authorization").trim_start_matches("Bearer ")]);

    for call in calls {
        assert_eq!(call.finish().ok(), "you");
    }

    assert_eq!(remote.refreshes().len(), 1);
}

#[test]
fn a_refresh_is_finished_though_its_caller_leaves_and_the_daemon_stops() {
    let (remote, world) = logged_in(Script::default());
    remote.script().access_tokens.clear();
    remote.script().token_delay = Duration::from_secs(1);

    let call = world.spawn("call r.whoami");
    eventually(|| remote.refreshes().len(), |count| *count == 1);

    drop(call);
    world.ok("stop");
    assert_eq!(world.ok("call r.whoami"), "you");
    assert_eq!(remote.refreshes().len(), 1);
}

#[test]
fn two_gateways_on_one_login_never_send_a_refresh_token_twice() {
    let (remote, world) = logged_in(Script::default());
    remote.script().access_tokens.clear();
    remote.script().token_delay = Duration::from_millis(300);

    let calls =
        ["call r.whoami", "--no-daemon call r.whoami", "--no-daemon call r.whoami"].map(|line| world.spawn(line));
    assert_eq!(calls.map(|call| call.finish().ok()), ["you"; 3]);
    assert_eq!(remote.refreshes().len(), 1);
}

#[test]
fn a_token_is_renewed_before_it_expires_without_any_call() {
    let (remote, _world) = logged_in(Script { lifetime: Some(1), ..Script::default() });
    eventually(|| remote.refreshes().len(), |count| *count >= 2);
}

#[test]
fn a_refresh_reply_without_a_refresh_token_keeps_the_old_one() {
    let (remote, world) = logged_in(Script { keeps_refresh_token: true, ..Script::default() });
    for command in ["status", "status", "restart"] {
        remote.script().access_tokens.clear();
        world.ok(command);
        assert_eq!(world.ok("call r.whoami"), "you");
    }
    assert_eq!(remote.refreshes().len(), 3);
}

#[test]
fn a_token_that_expired_while_stopped_is_refreshed_before_the_handshake() {
    let (remote, world) = logged_in(Script { lifetime: Some(1), ..Script::default() });

    world.ok("stop");
    remote.script().lifetime = None;
    sleep_seconds(1.1);
    let before = remote.web.requests(|_| true).len();

    assert_eq!(world.ok("call r.whoami"), "you");
    assert_eq!(remote.web.requests(|_| true)[before].field("grant_type"), "refresh_token");

    // The new one has no expiry, so it is used until it is refused.
    let refreshes = remote.refreshes().len();
    world.ok("restart");
    assert_eq!(world.ok("call r.whoami"), "you");
    assert_eq!(remote.refreshes().len(), refreshes);
}

#[test]
fn an_issuer_that_is_down_does_not_end_the_login() {
    let (mut remote, world) = logged_in(Script::default());
    remote.script().access_tokens.clear();
    remote.script().token_errors =
        vec![(503, json!({"error": "invalid_grant"})), (400, json!({"error": "temporarily_unavailable"}))];

    world.run("call r.whoami").ends(1, &["the login is kept", "503"]);
    assert_eq!(world.server("r")["state"], "ready");
    eventually(|| world.run("call r.whoami").code, |code| *code == Some(0));
    assert_eq!(remote.refreshes().len(), 3);

    remote.script().access_tokens.clear();
    remote.web.go_down();
    world.ok("restart");
    world.await_state("r", "failed");

    remote.web.come_back();
    world.await_state("r", "ready");
}

#[test]
fn only_a_definite_refusal_ends_a_login_and_open_repls_are_notified() {
    let (remote, world) = logged_in(Script { lifetime: Some(1), ..Script::default() });
    let mut repl = Terminal::repl(&world);
    remote.script().refresh_tokens.clear();

    has(repl.await_text("its login has ended").replace('\n', ""), &["invalid_grant", "/mcp auth r"]);
    assert_eq!(world.server("r")["state"], "needs_auth");

    let refreshes = remote.refreshes().len();
    world.ok("restart");
    world.await_state("r", "needs_auth");
    assert_eq!(remote.refreshes().len(), refreshes);
}
