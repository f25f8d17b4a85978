//! TLS, clocks and service managers.

use super::*;
use crate::support::model::Model;
use crate::support::remote::{Remote, Script};

#[test]
#[ignore = "interop"]
fn a_private_ca_is_trusted_for_mcp_oauth_and_models_alike() {
    let world = world(json!({}));
    let remote = Remote::guarded(Script::default());
    let model = Model::start(&world, "openai", []);

    run(&world, "openssl req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.pem -subj /CN=ca").ok();
    let extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    run(&world, &format!("openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost -CA ca.pem -CAkey ca.key {extensions}")).ok();
    let behind_tls = |url: String| {
        let listen = "OPENSSL-LISTEN:PORT,bind=127.0.0.1,fork,reuseaddr,cert=cert.pem,key=key.pem,verify=0";
        let (relay, port) = serve(&world, &format!("socat {listen} TCP:{}", url.trim_start_matches("http://")));
        (relay, format!("https://localhost:{port}"))
    };
    let (_first, remote_url) = behind_tls(remote.web.url(""));
    let (_second, model_url) = behind_tls(model.url());
    remote.script().base = Some(remote_url.clone());
    let auth = json!({"type": "oauth", "flow": "client_credentials", "client_id": "robot", "client_secret": "planted-client-secret"});
    world.configure(json!({"mcpServers": {"open": {"url": format!("{remote_url}/mcp")}, "r": {"url": format!("{remote_url}/mcp"), "auth": auth}}}));
    model.set_profile(&world, json!({"base_url": model_url}));
    world.run("call open.whoami").ends(1, &["unknown CA", "SSL_CERT_FILE"]);
    world.run("-p go").ends(1, &["certificate"]);

    let ca = world.path("work/ca.pem");
    let world = world.setting("SSL_CERT_FILE", ca.to_str().unwrap());
    world.ok("restart");
    assert_eq!([world.ok("call r.whoami"), world.ok("-p go")], ["you", "Done."]);
}

#[test]
#[ignore = "interop"]
fn after_the_machine_sleeps_a_login_is_renewed_and_a_connection_checked_before_a_call() {
    let remote = Remote::guarded(Script { lifetime: Some(3600), ..Script::default() });
    let world = world(json!({"mcpServers": {"r": {"url": remote.url()}}}));

    let _daemon = super::jobs::daemon_on_a_fake_clock(&world, "+0");
    remote::log_in(&world, "r").ok();

    let before = remote.web.requests(|_| true).len();
    world.write("clock", "+2h");
    world.ok("call r.whoami");
    let step =
        |request: &web::Request| request.json["method"].as_str().unwrap_or(request.field("grant_type")).to_owned();
    let mut steps: Vec<_> = remote.web.requests(|_| true)[before..].iter().map(step).collect();
    steps.retain(|step| ["refresh_token", "initialize", "tools/call"].contains(&step.as_str()));
    assert_eq!(steps, ["refresh_token", "initialize", "tools/call"]);
}

#[test]
#[ignore = "interop"]
fn systemd_and_pythons_plistlib_accept_the_service_files_whatever_the_path() {
    for folder in ["plain", "a b%h é", "it's \"$HOME\" \\ <&>"] {
        let world = world(json!({}));
        let copy = world.path(folder).join("clotho");
        std::fs::create_dir(world.path(folder)).unwrap();

        assert!(Command::new("cp").arg(executable()).arg(&copy).status().unwrap().success());
        let print = |manager: &str| {
            let mut command = Command::new(&copy);
            command.args(["service", "install", "--print", "--manager", manager]).env_clear().envs(&world.env);
            Running::of(command.env("PATH", format!("{}:/usr/bin", world.path(folder).display()))).finish().ok()
        };
        std::fs::write(world.path("work/clotho.service"), print("systemd")).unwrap();
        let verdict = Running::of(
            outside(&world, "systemd-analyze verify --recursive-errors=no ./clotho.service")
                .env("SYSTEMD_LOG_LEVEL", "debug"),
        )
        .finish();

        verdict.ends(0, &[&format!("Environment: PATH={}:/usr/bin", world.path(folder).display())]);
        lacks(verdict.stderr, &["clotho.service:1", "Unknown key", "is not executable"]);

        std::fs::write(world.path("work/agent.plist"), print("launchd")).unwrap();
        let program = run(
            &world,
            r#"python -c 'import plistlib; print(plistlib.load(open("agent.plist", "rb"))["ProgramArguments"][0])'"#,
        )
        .ok();
        assert_eq!(program, copy.display().to_string());
    }
}

#[test]
#[ignore = "interop"]
fn a_full_disk_is_named_and_loses_nothing() {
    let world = world(json!({}));

    run(&world, "mount --mkdir -t tmpfs -o size=1m none @/home").ok();
    let mut writers = crate::crashes::Writers::new(world);

    for outcome in writers.write(0, |_| {}) {
        outcome.ok();
    }

    run(&writers.world, "sh -c 'cat /dev/zero > @/home/filler'").ends(1, &["No space left"]);
    for round in 1..3 {
        // The call fails too, since a renewed token is saved before it is used.
        for outcome in writers.write(round, |_| {}) {
            outcome.ends(1, &["No space left"]);
        }
    }

    run(&writers.world, "rm @/home/filler").ok();
    eventually(|| writers.world.run("call r.whoami").code, |code| *code == Some(0));

    for outcome in writers.write(3, |_| {}) {
        outcome.ok();
    }

    writers.world.ok("restart");
    writers.assert_nothing_is_lost();
    writers.world.ok("stop");
    run(&writers.world, "umount --lazy @/home").ok();
}
