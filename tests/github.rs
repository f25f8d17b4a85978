//! `/mcp auth github`, against a scripted issuer with each quirk that GitHub documents.

use crate::support::remote::{Remote, Script, login_url, redirect_of};
use crate::support::terminal::Terminal;
use crate::support::*;

fn github(script: Script) -> (Remote, World) {
    let resource_metadata = json!({"scopes_supported": ["repo", "read:org"]});
    let remote = Remote::guarded(Script {
        is_github: true,
        fixed_token: Some("ghp_planted".into()),
        resource_metadata,
        ..script
    });
    let world = World::new();
    let entry = json!({"url": remote.url(), "headers": {"X-MCP-Toolsets": "repos", "X-MCP-Readonly": true}});
    world.write("home/config.json", format!("{{\n  // mine\n  \"mcpServers\": {{\"github\": {entry}}}\n}}"));
    world.script("gh", "exit 1");
    (remote, world)
}

#[test]
fn the_gh_login_is_offered_if_it_is_there() {
    let (_remote, world) = github(Script::default());

    lacks(world.run("mcp auth github").stderr, &["`gh`"]);
    world.script("gh", r#"[ "$*" = "auth token" ] && echo ghp_planted"#);
    world.pipe("1\n", "mcp auth github").ends(0, &["1. Use your `gh` login", "Logged in to github"]);

    has(world.read("home/config.json"), &["// mine", "token_command"]);
    assert_eq!(world.ok("call github.whoami"), "you");
}

#[test]
fn a_pasted_token_is_hidden_and_kept_out_of_the_config() {
    let (_remote, world) = github(Script::default());
    let mut repl = Terminal::repl(&world);

    repl.press("/mcp auth github\r");
    repl.answer("[1-3]", "1");
    repl.answer("(not shown):", "ghp_planted");

    has(repl.await_text("Logged in to github"), &["/settings/personal-access-tokens/new"]);
    repl.await_prompt();
    lacks(repl.enter("/call github.whoami", "\nyou") + &world.read("home/config.json"), &["planted"]);
}

#[test]
fn a_malformed_token_gets_githubs_400_and_the_next_clients_is_tried() {
    let (remote, world) = github(Script::default());
    world.configure(json!({"mcpServers": {"github": {"url": remote.url(), "auth": {"type": "token", "token_env": "GITHUB_TOKEN"}}}}));
    let with = |token: &str| world.run_with("call github.whoami", |command| command.env("GITHUB_TOKEN", token));

    with("oops").ends(1, &["400", "badly formatted"]);
    assert_eq!(with("ghp_planted").ok(), "you");
}

#[test]
fn a_custom_app_with_device_flow_needs_only_its_id_and_obeys_slow_down() {
    let errors = ["authorization_pending", "slow_down"].map(|error| (200, json!({"error": error}))).into();
    let (remote, world) = github(Script { token_errors: errors, lifetime: Some(8 * 3600), ..Script::default() });
    let began = std::time::Instant::now();

    world
        .pipe("2\nmy-app\n", "mcp auth github")
        .ends(0, &["/settings/applications/new", "scopes: repo, read:org", "WXYZ-1234", "Logged in"]);
    assert!(began.elapsed().as_secs() >= 7, "after slow_down, the interval of 1 s must grow by 5");
    assert_eq!(world.server("github")["login"]["scopes"], json!(["repo", "read:org"]));

    // Each refresh rotates its token, and kills the old access token at once.
    for _ in 0..2 {
        remote.script().access_tokens.clear();
        let calls: Vec<_> = (0..5).map(|_| world.spawn("call github.whoami")).collect();
        for call in calls {
            assert_eq!(call.finish().ok(), "you");
        }
    }

    assert_eq!(remote.refreshes().len(), 2);
    let last = remote.to("/mcp").pop().unwrap();
    assert_eq!([last.header("x-mcp-toolsets"), last.header("x-mcp-readonly")], ["repos", "true"]);

    remote.script().access_tokens.clear();
    remote.script().refresh_tokens.clear();
    world.run("call github.whoami").ends(1, &["bad_refresh_token", "clotho mcp auth github"]);
}

#[test]
fn an_app_without_device_flow_is_told_how_to_enable_it() {
    github(Script::default()).1.pipe("2\nno-device-flow\n", "mcp auth github").ends(1, &["Enable Device Flow"]);
}

#[test]
fn a_custom_app_in_the_browser_sends_its_secret_and_an_older_apps_token_never_expires() {
    let (remote, world) = github(Script { token_reply: json!({"refresh_token": null}), ..Script::default() });

    world.pipe("3\nmy-app\n\n", "mcp auth github").ends(1, &["GitHub needs the client secret"]);
    let mut login = world.spawn("mcp auth github");
    login.send("3\nmy-app\nplanted-client-secret\n");
    let callback = redirect_of(&login_url(&login));
    assert!(callback.starts_with("http://127.0.0.1:8976/callback?"), "{callback}");

    web::get(&callback);
    login.finish().ends(0, &["scopes: repo, read:org", "Logged in"]);
    lacks(world.read("home/config.json"), &["planted"]);

    world.run("mcp").ends(0, &["scopes repo read:org, no expiry"]);
    world.run("mcp logout github").ends(0, &["not revoked"]);
    assert_eq!(remote.to("/token")[0].header("accept"), "application/json");
}
