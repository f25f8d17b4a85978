//! Logins against oidc-provider, Chromium and gnome-keyring.

use super::*;

#[test]
#[ignore = "interop"]
fn a_login_outlives_the_daemon_and_its_tokens_expiry() {
    let world = world(json!({}));
    let (issuer, url) = oauth_server(&world, "--auto --ttl 2");

    world.ok(&format!("mcp add r {url}"));
    world.await_state("r", "needs_auth");

    log_in(&world, "r");
    let user = world.ok("call r.whoami");
    world.ok("stop");
    sleep_seconds(2.5);
    assert_eq!(world.ok("call r.whoami"), user);

    world.run("mcp logout r").ends(0, &["revoked and deleted"]);
    let log = issuer.await_output("refresh_token ok");
    assert_eq!(log.matches("authorization_code ok").count(), 1);
    lacks(log, &["invalid_"]);
}

#[test]
#[ignore = "interop"]
fn the_callback_page_says_what_happened_in_a_real_browser() {
    let world = world(json!({}));
    let (_issuer, url) = oauth_server(&world, "");

    world.ok(&format!("mcp add '<b>tracker</b>' {url}"));
    for (choice, code, page) in [
        ("refuse", 1, ["Not logged in to <b>tracker</b>", "access_denied"]),
        ("allow", 0, ["Logged in to <b>tracker</b>", "close this tab"]),
    ] {
        let login = world.spawn("mcp auth '<b>tracker</b>'");
        let screenshot = installed(&format!("{choice}.png"));
        run(&world, &format!("node {} '{}' {choice} {screenshot}", installed("browser.mjs"), address_of(&login)))
            .ends(0, &page);
        login.finish().ends(code, &[]);
    }

    assert_eq!(world.ok("call '<b>tracker</b>.whoami'"), "tester");
}

#[test]
#[ignore = "interop"]
fn switching_to_a_real_keyring_and_back_loses_no_login_and_a_purge_deletes_only_its_own_key() {
    let world = world(json!({}));
    let (_issuer, url) = oauth_server(&world, "--auto");
    let mut keyring = Running::of(&mut outside(
        &world,
        &format!("{} sh -c 'echo bus $DBUS_SESSION_BUS_ADDRESS end; cat'", beside("with-keyring")),
    ));
    let bus = keyring.await_output(" end").split_whitespace().nth(1).unwrap().to_owned();
    let world = world.setting("DBUS_SESSION_BUS_ADDRESS", &bus);
    let use_store = |store: &str| {
        world.configure(json!({"credential_store": store, "mcpServers": {"r": {"url": url}, "s": {"command": "srv", "args": ["${PIN}"]}}}));
        world.ok("restart");
    };
    let files = || world.read("home/mcp/tokens/r.json") + &world.read("home/secrets.json");
    let all_works = || {
        world.ok("call r.whoami");
        assert_eq!(world.json("call s.info")["args"], json!(["planted"]));
    };

    use_store("file");
    log_in(&world, "r");
    world.pipe("planted", "secret set PIN").ok();

    use_store("keyring");
    eventually(files, |files| !files.contains("access_token") && !files.contains("planted"));

    world.ok("restart");
    all_works();
    use_store("file");
    eventually(files, |files| files.contains("access_token") && files.contains("planted"));

    all_works();

    use_store("keyring");
    eventually(files, |files| !files.contains("access_token") && !files.contains("planted"));

    let search =
        "/org/freedesktop/secrets org.freedesktop.Secret.Service.SearchItems dict:string:string:service,clotho";
    let keys = || {
        let reply = run(&world, &format!("dbus-send --session --print-reply --dest=org.freedesktop.secrets {search}"));
        reply.ok().lines().filter(|line| line.contains("object path")).collect::<String>()
    };
    let in_other_home = |line: &str| {
        let mut running = Running::of(world.command(line).env("CLOTHO_HOME", world.path("other")));
        running.send("planted");
        running.finish()
    };
    let before = keys();
    world.write("other/config.json", json!({"credential_store": "keyring"}));
    in_other_home("secret set PIN").ok();
    assert_ne!(keys(), before);
    in_other_home("uninstall --purge --yes").ends(0, &["key from the keyring"]);
    assert_eq!(keys(), before);

    let lock = "/org/freedesktop/secrets org.freedesktop.Secret.Service.Lock array:objpath:/org/freedesktop/secrets/collection/login";
    run(&world, &format!("dbus-send --session --print-reply --dest=org.freedesktop.secrets {lock}")).ok();
    world.ok("restart");

    has(&world.await_state("r", "failed")["error"], &["keyring is locked"]);
    lacks(files(), &["access_token"]);

    drop(keyring.child.stdin.take());
    keyring.finish();
}
