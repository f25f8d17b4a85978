//! When the dashboard listens, and who may use it. Its screens are tested in a browser, from `tests/dashboard`.

use std::net::{TcpListener, TcpStream};

use crate::rules::results;
use crate::support::dashboard::{Page, log_in};
use crate::support::model::call;
use crate::support::*;

const SAMPLE: &str = include_str!("samples/version-2/dashboard.json");

fn touch() -> Value {
    json!({"tool": "bash", "arguments": {"json": r#"{"command": "touch ran"}"#}})
}

fn address_of(world: &World) -> Value {
    world.json("status --json")["dashboard"].clone()
}

fn await_closed(page: &Page) {
    eventually(|| TcpStream::connect(page.origin.replace("http://", "")).is_err(), |is_closed| *is_closed);
}

#[test]
fn it_listens_on_loopback_only_from_ui_until_it_is_stopped() {
    let world = World::new();
    world.ok("mcp");
    assert_eq!(address_of(&world), Value::Null);

    let page = Page::open(&world);
    assert!(page.origin.starts_with("http://127.0.0.1:"));
    has(world.ok("status"), &[&page.origin]);
    assert_eq!(mode_of(world.path("home/dashboard.json")), 0o600);

    world.ok("ui --stop");
    await_closed(&page);
    world.ok("restart");
    assert_eq!(address_of(&world), Value::Null);

    let next = Page::open(&world);
    assert_eq!(page.send_with(&page.token(), "status", json!({})).0, 401);
    world.ok("stop");
    world.ok("ui --stop");
    world.ok("mcp");
    await_closed(&next);
    world.run("ui --no-daemon").ends(2, &["--no-daemon"]);
}

#[test]
fn a_code_works_once_and_is_in_no_command_line() {
    let world = World::new().setting("BROWSER", "browser");
    world.script("browser", r#"echo "$@" > "$HOME/draft" && mv "$HOME/draft" "$HOME/opened""#);
    let url = world.ok("ui");

    eventually(|| world.path("user/opened").exists(), |exists| *exists);
    assert_eq!(world.read("user/opened").trim(), format!("file://{}", world.path("home/dashboard.html").display()));
    has(world.read("home/dashboard.html"), &[&url]);
    assert_eq!(mode_of(world.path("home/dashboard.html")), 0o600);

    assert_eq!(log_in(&format!("{url}0")).0, 401);
    let page = Page::at(&url);
    let (status, refusal) = log_in(&url);
    assert_eq!(status, 401);
    has(refusal, &["has been used", "clotho ui"]);
    lacks(world.ok("logs"), &[url.split('=').next_back().unwrap(), &page.key]);
}

/// Limit: The dashboard's codes; its logins
#[test]
fn only_the_oldest_of_seventeen_codes_and_of_seventeen_logins_is_dropped() {
    let world = World::new().capped();
    let urls: Vec<_> = (0..17).map(|_| world.ok("ui --no-browser")).collect();
    assert_eq!(log_in(&urls[0]).0, 401);

    let pages: Vec<_> = urls[1..].iter().map(|url| Page::at(url)).collect();
    pages[0].ok("status", json!({}));
    Page::open(&world);
    has(pages[0].error("status", json!({})), &["not logged in"]);
    pages[1].ok("status", json!({}));
}

#[test]
fn nothing_but_its_own_token_opens_it_and_that_opens_nothing_else() {
    let world = World::new();
    let daemon = world.spawn("daemon --http 0 --http-no-auth");
    let endpoint = eventually(|| world.run("status --json").stdout, |status| status.contains("/mcp"));
    let endpoint = serde_json::from_str::<Value>(&endpoint).unwrap()["http"].as_str().unwrap().replace("/mcp", "");
    let page = Page::open(&world);

    for token in ["", "null", &world.ok("token"), &world.read("home/gateway.key"), &page.key] {
        assert_eq!(page.send_with(token, "call", touch()).0, 401);
    }
    let at_endpoint = Page { origin: endpoint, key: String::new() };
    assert_eq!(at_endpoint.send_with(&page.token(), "call", touch()).0, 404);
    assert!(!world.path("work/ran").exists());

    page.ok("call", touch());
    assert!(world.path("work/ran").exists());
    assert_eq!(world.json("calls --json")[0]["caller"], "dashboard call");
    for method in ["stop", "dashboard/open"] {
        has(page.error(method, json!({})), &["there is no method"]);
    }
    world.ok("stop");
    daemon.finish().ok();
}

#[test]
fn other_hosts_other_origins_and_get_change_nothing() {
    let world = World::with_config(json!({"http": {"allowed_hosts": ["*"], "allowed_origins": ["*"]}}));
    let page = Page::open(&world);
    let own = page.origin.replace("http://", "");
    let status_of = |method: &str, host: &str, origin: &str| {
        let request = web::client().request(method.parse().unwrap(), format!("{}/api/call", page.origin));
        let request = request.bearer_auth(page.token()).header("host", host).json(&touch());
        let (status, headers, _) =
            web::send(if origin.is_empty() { request } else { request.header("origin", origin) });
        assert!(!headers.contains_key("access-control-allow-origin"));
        status
    };

    for host in ["other.invalid", "127.0.0.1.other.invalid:1", "localhost:1.other.invalid", "0.0.0.0:1"] {
        assert_eq!(status_of("POST", host, &format!("http://{host}")), 403, "{host}");
        assert_eq!(status_of("GET", host, ""), 403, "{host}");
    }
    for origin in ["", "null", "http://other.invalid", "http://127.0.0.1:1", &format!("https://{own}")] {
        assert_eq!(status_of("POST", &own, origin), 403, "{origin}");
    }
    for method in ["GET", "HEAD", "OPTIONS", "PUT"] {
        assert_eq!(status_of(method, &own, &page.origin), 405, "{method}");
    }
    assert!(!world.path("work/ran").exists());

    // As through `ssh -L`.
    assert_eq!(status_of("POST", "localhost:1", "http://localhost:1"), 200);
    assert!(world.path("work/ran").exists());
}

#[test]
fn its_files_come_from_the_executable_under_a_strict_policy() {
    let world = World::new();
    let page = Page::open(&world);

    for (path, expected) in [("/", 200), ("/main.js", 200), ("/types.d.ts", 404), ("/..%2Fmod.rs", 404)] {
        let (status, headers, _) = web::get(&format!("{}{path}", page.origin));
        assert_eq!(status, expected, "{path}");
        let policy = headers["content-security-policy"].to_str().unwrap();
        has(policy, &["default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"]);
        lacks(policy, &["unsafe", "http", "*"]);
    }
}

#[test]
fn a_login_outlasts_a_restart_but_its_token_does_not() {
    let world = World::new().setting("PLANTED", "planted-value");
    let page = Page::open(&world);
    let old_token = page.token();
    lacks(world.read("home/dashboard.json"), &["planted-value"]);

    world.ok("restart");
    assert_eq!(page.send_with(&old_token, "status", json!({})).0, 401);
    page.ok("call", touch());
    assert!(world.path("work/ran").exists());
}

#[test]
fn logins_end_if_another_program_has_taken_the_port() {
    let world = World::new();
    let page = Page::open(&world);
    world.ok("stop");
    let taken = TcpListener::bind(page.origin.replace("http://", "")).unwrap();

    world.ok("mcp");
    assert_eq!(address_of(&world), Value::Null);
    lacks(world.read("home/dashboard.json"), &[&page.key]);
    let port = taken.local_addr().unwrap().port();
    world.run(&format!("ui --port {port}")).ends(1, &["cannot listen", "another port"]);

    drop(taken);
    assert_ne!(Page::open(&world).origin, page.origin);
}

#[test]
fn a_stored_login_keeps_its_flags_and_closes_the_dashboard_when_it_expires() {
    let world = World::new();
    let stored_page = |text: &str| {
        world.write("home/dashboard.json", text);
        world.ok("restart");
        let origin = address_of(&world).as_str()?.trim_end_matches('/').into();
        Some(Page { origin, key: "0123456789abcdef0123456789abcdef".into() })
    };

    has(stored_page(SAMPLE).unwrap().error("call", touch()), &["--deny"]);
    assert!(stored_page(&SAMPLE.replace("9999", "2020")).is_none());

    let soon = std::time::SystemTime::now() + std::time::Duration::from_secs(3);
    stored_page(&SAMPLE.replace("9999-01-01T00:00:00Z", &humantime::format_rfc3339_seconds(soon).to_string()));
    eventually(|| address_of(&world), Value::is_null);

    assert!(stored_page("{").is_none());
    world.run("ui").ends(1, &["dashboard.json", "damaged"]);
    assert_eq!(world.read("home/dashboard.json"), "{");
}

#[test]
fn what_it_shows_of_servers_and_secrets_has_no_credential() {
    let mut local = fixture(json!({"API_KEY": "planted-in-env", "OTHER": "${STORED}"}));
    local["args"] = json!(["--token", "planted-in-args"]);
    let url = "http://127.0.0.1:1/mcp?api_key=planted-in-url";
    let remote = json!({"url": url, "headers": {"Authorization": "Bearer planted-in-header"}, "enabled": false});
    let world = World::with_config(json!({"mcpServers": {"local": local, "remote": remote}}));
    let page = Page::open(&world);
    page.ok("secrets/set", json!({"name": "STORED", "value": "planted-in-store"}));
    world.await_state("local", "ready");

    for method in ["status", "servers", "servers/overview", "secrets/list", "tokens", "permissions", "toolsets"] {
        lacks(page.ok(method, json!({})), &["planted"]);
    }
    for name in ["local", "remote"] {
        lacks(page.ok("servers/get", json!({"name": name})), &["planted"]);
        lacks(page.ok("servers/inspect", json!({"name": name})), &["planted"]);
        lacks(page.ok("servers/log", json!({"server": name, "limit": 100})), &["planted"]);
    }
}

#[test]
fn a_model_needs_permission_for_its_files_even_if_they_are_in_the_working_folder() {
    let world = World::new();
    world.write("home/dashboard.json", SAMPLE);
    world.write("home/dashboard.html", "0123456789abcdef");
    std::fs::rename(world.path("home"), world.path("work/home")).unwrap();
    std::os::unix::fs::symlink("work/home", world.path("home")).unwrap();

    let read = |path: &str| call("read", json!({"path": path}));
    let grep = |path: &str| call("grep", json!({"pattern": "0123456789", "path": path}));
    let steps = vec![read("home/dashboard.json"), read("home/dashboard.html"), grep("home"), grep(".")];
    let told = results(&world, "--no-daemon", steps);
    for refusal in &told[..3] {
        has(refusal, &["needs permission"]);
    }
    has(&told[3], &["No matches"]);
}

#[test]
fn a_revision_changes_when_a_file_comes_or_grows_and_only_then() {
    let world = World::new();
    let page = Page::open(&world);
    let revisions = || page.ok("revisions", json!({"topics": ["runs", "chats"]}))["revisions"].clone();
    let empty = revisions();

    world.write("home/runs/a.jsonl", "{}\n");
    let created = revisions();
    assert_ne!(created["runs"], empty["runs"]);
    world.write("home/runs/a.jsonl", "{}\n{}\n");
    let grown = eventually(revisions, |now| now["runs"] != created["runs"]);
    assert_eq!(grown["chats"], empty["chats"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_sandboxed_server_can_get_neither_a_code_nor_a_key() {
    for mode in crate::support::sandbox::Mode::available() {
        let world = World::of_plain_user();
        world.start_pair(mode, json!(true));
        Page::at(&world.ok("ui"));

        for file in ["dashboard.html", "dashboard.json", "gateway.key"] {
            world.assert_denied("read", &world.path("home").join(file).display().to_string());
        }
    }
}
