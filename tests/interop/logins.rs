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

/// Logs in, renews before and after a restart, and logs out.
fn use_bound_login(world: &World, url: &str, log_in: impl Fn(&World, &str)) {
    log_in(world, "r");
    world.run("mcp get r").ends(0, &["bound to a key"]);
    for step in ["mcp", "stop"] {
        world.ok(step);
        web::get(&url.replace("/mcp", "/expire"));
        assert_eq!(world.ok("call r.whoami"), "tester");
    }
    world.run("mcp logout r").ends(0, &["revoked and deleted"]);
}

fn log_in_on_device(world: &World, server: &str) {
    let login = world.spawn(&format!("mcp auth {server} --device"));
    let shown = regex::Regex::new(r"(?s)(http\S+/device).*?([A-Z]{4}-[A-Z]{4})").unwrap();
    let output = eventually(|| login.await_output(""), |output| shown.is_match(output));
    let [address, code] = shown.captures(&output).unwrap().extract().1;

    let browser = "curl -sL -b @/cookies -c @/cookies";
    let form = run(world, &format!("{browser} {address}")).ok();
    let xsrf = form.split(r#"name="xsrf" value=""#).nth(1).unwrap().split('"').next().unwrap();
    run(world, &format!("{browser} {address} -d xsrf={xsrf}&user_code={code}&confirm=yes")).ends(0, &["Success"]);
    login.finish().ok();
}

#[test]
#[ignore = "interop"]
fn a_login_that_is_bound_to_a_key_works_with_nonces_for_a_public_client_and_for_one_with_a_private_key() {
    let world = world(json!({}));
    run(&world, "openssl genrsa -out @/user/client.pem 2048").ok();
    let (issuer, url) = oauth_server(&world, "--auto --dpop --client-key @/user/client.pem");

    world.ok(&format!("mcp add r {url}"));
    use_bound_login(&world, &url, log_in);

    let auth = json!({"type": "oauth", "client_id": "signer", "private_key_file": "~/client.pem"});
    world.configure(json!({"mcpServers": {"r": {"url": url, "auth": auth}}}));
    use_bound_login(&world, &url, log_in);
    use_bound_login(&world, &url, log_in_on_device);

    let log = eventually(|| issuer.await_output(""), |log| log.matches("grant revoked").count() >= 3);
    assert_eq!(log.matches("refresh_token ok").count(), 6);
    has(&log, &["authorization_code use_dpop_nonce", "refresh_token use_dpop_nonce", "device_code ok"]);
    lacks(log, &["invalid_"]);
}

#[test]
#[ignore = "interop"]
fn a_real_issuer_accepts_each_kind_of_private_key_in_each_form() {
    let world = world(json!({}));
    let to_jwk =
        "node -p 'JSON.stringify(crypto.createPrivateKey(fs.readFileSync(process.argv[1])).export({format: `jwk`}))'";
    let mut servers = json!({});
    let mut flags = String::from("--dpop");
    let mut keys = Vec::new();
    for (name, command, algorithm) in [
        ("pkcs8", "genpkey -algorithm RSA", Some("ps256")),
        ("pkcs1", "genrsa -traditional", None),
        ("sec1", "ecparam -genkey -name prime256v1", None),
        ("p384", "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384", None),
        ("p521", "ecparam -genkey -noout -name secp521r1", None),
        ("ed25519", "genpkey -algorithm ed25519", None),
    ] {
        run(&world, &format!("openssl {command} -out @/user/{name}")).ok();
        flags += &format!(" --client-key @/user/{name}");
        world.write(&format!("user/{name}-jwk"), run(&world, &format!("{to_jwk} @/user/{name}")).ok());
        for file in [name.to_owned(), format!("{name}-jwk")] {
            keys.push((file.clone(), json!({"private_key_file": file, "signing_algorithm": algorithm})));
        }
    }
    world.pipe(&world.read("user/pkcs1"), "secret set SIGNER").ok();
    keys.push(("stored".into(), json!({"private_key_env": "SIGNER", "assertion_audience": "endpoint"})));

    let (_issuer, url) = oauth_server(&world, &flags);
    let client = json!({"type": "oauth", "flow": "client_credentials", "client_id": "signer"});
    for (name, key) in &keys {
        servers[name] = json!({"url": url, "auth": merged(client.clone(), key.clone())});
    }
    world.configure(json!({"mcpServers": servers}));
    for (name, _) in &keys {
        assert_eq!(world.ok(&format!("call {name}.whoami")), "signer");
    }

    world.write("user/sec1", jwt::private_key_pem().0);
    web::get(&url.replace("/mcp", "/expire"));
    world.run("call sec1.whoami").ends(1, &["invalid_client", "check that it has this key"]);
    world.write("user/sec1", world.read("user/sec1-jwk"));
    world.run("mcp auth sec1").ends(0, &["Logged in"]);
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
