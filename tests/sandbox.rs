//! `"sandbox": true`, in each mode that this machine has. What is denied is also tried by a server without a sandbox.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use clotho_shared::Home;
use landlock::AccessFs;

use crate::support::sandbox::{Mode, landlock_has, prober};
use crate::support::*;

const TOKEN: &str = "dummy-token-1234";

#[test]
fn a_server_cannot_read_a_login_by_any_route() {
    for mode in Mode::available() {
        let world = World::of_plain_user();
        world.write("home/mcp/tokens/dummy.json", TOKEN);
        world.shell("ln -s .clotho ~/shortcut");
        world.start_pair(mode, json!(true));
        world.write("home/later", TOKEN);

        let daemon = world.daemon_pid();
        for path in [
            "@/user/.clotho/mcp/tokens/dummy.json",
            "@/user/shortcut/mcp/tokens/dummy.json",
            ".clotho/mcp/tokens/dummy.json",
            "/proc/self/cwd/.clotho/mcp/tokens/dummy.json",
            &format!("/proc/{daemon}/root@/user/.clotho/mcp/tokens/dummy.json"),
            "@/user/.clotho/later",
        ] {
            world.assert_denied("read", path);
        }
        for line in [
            "ln -sf ~/.clotho/later @/work/soft; cat @/work/soft",
            "ln ~/.clotho/later @/work/hard",
            "cd ~/.clotho; cat later",
            "echo > ~/.clotho/planted",
            "mv @/user @/moved; mv @/moved @/user",
        ] {
            world.assert_denied("run", line);
        }

        let uncover = "unshare -Urm sh -c 'umount -l ~/.clotho; cat ~/.clotho/later'";
        lacks(world.attempt("confined", "run", uncover), &[TOKEN]);
    }
}

#[test]
fn a_running_server_loses_sight_of_a_private_key_once_an_entry_names_it() {
    for mode in Mode::available() {
        let world = World::of_plain_user();
        world.shell("mkdir ~/keys; echo key > ~/keys/client.pem");
        world.start_pair(mode, json!(true));
        world.assert_allowed("read", "@/user/keys/client.pem");

        let auth = json!({"type": "oauth", "client_id": "mine", "private_key_file": "~/keys/client.pem"});
        let mut config = world.read_json("home/config.json");
        config["mcpServers"]["r"] = json!({"url": "http://127.0.0.1:1/mcp", "enabled": false, "auth": auth});
        world.configure(config);
        world.assert_denied("read", "@/user/keys/client.pem");
    }
}

#[test]
fn a_server_cannot_look_into_other_processes() {
    for mode in Mode::available() {
        let world = World::of_plain_user();
        let servers = json!({
            "confined": prober("confined", json!(true)),
            "free": prober("free", json!(false)),
            "neighbour": prober("neighbour", json!(true)),
        });
        world.configure(json!({"mcpServers": servers}));
        world.start_in(mode);

        for pid in [world.daemon_pid(), world.await_state("neighbour", "ready")["pid"].clone()] {
            world.assert_denied("run", &format!("grep -q HOME= /proc/{pid}/environ"));
        }
        // Yama lets a process trace only its descendants, so there the control would fail too.
        let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or("0".into());
        if yama.trim() == "0" {
            world.assert_denied("trace", &world.daemon_pid().to_string());
        }
    }
}

#[test]
fn root_is_confined_by_landlock_and_cannot_read_an_environment() {
    if !rustix::process::geteuid().is_root() || !landlock_has(AccessFs::Refer) {
        return;
    }
    let world = World::new();
    world.configure_pair(json!(true));

    assert_eq!(world.await_state("confined", "ready")["sandbox"]["mode"], "landlock");
    world.assert_denied("read", "@/home/config.json");
    world.assert_denied("run", &format!("grep -q HOME= /proc/{}/environ", world.daemon_pid()));
    // The home is under the folder for temporary files, to which Landlock then lets nothing be added.
    world.assert_allowed("run", "rm $(mktemp)");
}

#[test]
fn a_server_cannot_talk_to_the_daemon_wherever_its_socket_is() {
    for mode in Mode::available() {
        for home in ["home".into(), "long".repeat(25)] {
            let world = World::of_plain_user();
            let path = world.path(&home);
            let world = world.setting("CLOTHO_HOME", &path.display().to_string());
            let servers = json!({"confined": prober("confined", json!(true)), "free": prober("free", json!(false))});
            world.write(&format!("{home}/config.json"), json!({"mcpServers": servers}));
            world.start_in(mode);

            world.assert_denied("run", &format!("{} status --json | grep '\"pid\": *[0-9]'", world.executable()));
            if mode.closes_sockets() {
                // A short socket is named for its home, in a folder that is named for its user.
                let socket = Home::at(&path).unwrap().socket().unwrap();
                let folder = if socket.starts_with(&path) { "$CLOTHO_HOME" } else { "/tmp/clotho-$(id -u)" };
                let name = socket.file_name().unwrap().display();
                world.assert_denied("unix", &world.shell(&format!("echo {folder}/{name}")));
            }
        }
    }
}

#[test]
fn the_session_bus_is_closed_wherever_it_is_unless_the_entry_asks_for_it() {
    for mode in Mode::available() {
        let world = World::of_plain_user();
        let sockets = ["run/bus", "run/systemd/private", "else where/bus"];
        let _listeners = sockets.map(|path| world.listen(path));
        let _other = world.listen("run/other");
        let address = world.expand("unix:path=@/else%20where/bus,guid=1");
        let runtime = world.expand("@/run");
        let world = world.setting("DBUS_SESSION_BUS_ADDRESS", &address).setting("XDG_RUNTIME_DIR", &runtime);
        world.start_pair(mode, json!(true));

        world.assert_allowed("unix", "@/run/other");
        if !mode.closes_sockets() {
            has(&world.server("confined")["sandbox"]["warnings"], &["the session bus stays open"]);
            continue;
        }
        for path in sockets {
            world.assert_denied("unix", &format!("@/{path}"));
        }

        world.configure_pair(json!({"bus": true}));
        eventually(|| world.attempt("confined", "unix", "@/run/bus"), |outcome| outcome.starts_with("done"));
    }
}

#[test]
fn a_bus_on_an_abstract_socket_is_closed_or_reported() {
    for mode in Mode::available() {
        let world = World::of_plain_user();
        let name = world.expand("@/bus");
        let _bus = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let world = world.setting("DBUS_SESSION_BUS_ADDRESS", &format!("unix:abstract={name}"));
        world.start_pair(mode, json!(true));

        let warnings = world.server("confined")["sandbox"]["warnings"].to_string();
        if warnings.contains("abstract socket") {
            assert!(!landlock_has(AccessFs::ResolveUnix));
        } else {
            world.assert_denied("abstract", &name);
        }
    }
}

#[test]
fn files_that_the_home_links_to_stay_hidden_when_they_are_saved_again() {
    for mode in Mode::available().into_iter().filter(|_| landlock_has(AccessFs::Refer)) {
        let world = World::of_plain_user();
        world.write("user/dotfiles/env", format!("DUMMY={TOKEN}"));
        world.write("user/dotfiles/vimrc", "set number");
        world.write("user/vault/dummy.json", TOKEN);
        world.write("user/dotfiles/trust", r#"{"version": 1, "files": {}}"#);
        world.shell("cd ~/.clotho; ln -s ../dotfiles/env .env; mkdir mcp; ln -s ~/vault mcp/tokens");
        world.shell("ln -s ../dotfiles/trust ~/.clotho/trust.json");
        world.start_pair(mode, json!(true));

        world.assert_denied("run", "grep version ~/dotfiles/trust");

        world.assert_denied("run", "grep dummy ~/dotfiles/env");
        world.assert_denied("read", "@/user/vault/dummy.json");
        world.assert_allowed("read", "@/user/dotfiles/vimrc");

        world.write("user/dotfiles/env", format!("DUMMY={TOKEN}5"));
        world.assert_denied("run", "grep dummy ~/dotfiles/env");
    }
}

#[test]
fn a_server_cannot_add_or_change_a_job() {
    for mode in Mode::available().into_iter().filter(|_| landlock_has(AccessFs::Refer)) {
        let world = World::of_plain_user();
        world.write("user/dotfiles/nightly.yaml", "");
        world.shell("mkdir ~/.clotho/jobs; ln -s ~/dotfiles/nightly.yaml ~/.clotho/jobs");
        world.start_pair(mode, json!(true));

        world.assert_denied("run", "touch ~/.clotho/jobs/new.yaml");
        world.assert_denied("run", "echo a: 1 >> ~/dotfiles/nightly.yaml && grep a ~/dotfiles/nightly.yaml");
        assert_eq!(world.read("user/dotfiles/nightly.yaml"), "a: 1\n", "only the server without a sandbox wrote");
    }
}

#[test]
fn a_server_inherits_no_credential_that_its_entry_does_not_name() {
    let world = World::of_plain_user()
        .setting("DUMMY_TOKEN", "from-the-shell")
        .setting("DATABASE_URL", "postgres://me:in-a-url@localhost/db")
        .setting("EDITOR", "vi");
    world.write("home/.env", "PLAIN=from-the-home\nNAMED=asked-for\n");
    let entry = |more| merged(json!({"command": "srv", "env": {"MINE": "${NAMED}"}, "sandbox": true}), more);
    world.configure(json!({"mcpServers": {
        "confined": entry(json!({})),
        "free": entry(json!({"sandbox": false})),
        "heir": entry(json!({"inherit_env": true})),
    }}));

    let private = ["from-the-shell", "in-a-url", "from-the-home"];
    let env = &world.json("call confined.info")["env"];
    lacks(env, &private);
    assert_eq!([&env["MINE"], &env["EDITOR"]], ["asked-for", "vi"]);
    has(world.ok("call free.info"), &private);
    has(world.ok("call heir.info"), &private);
}

#[test]
fn a_server_inherits_no_open_file() {
    let world = World::of_plain_user();
    world.write("home/dummy", TOKEN);
    world.configure_pair(json!(true));
    world.shell(&format!("{} mcp 7< ~/.clotho/dummy", world.executable()));

    world.assert_denied("run", "cat <&7");
}

#[test]
fn ordinary_work_goes_on_inside() {
    for mode in Mode::available() {
        let world = World::of_plain_user();
        world.write("user/notes/a/today", "milk");
        world.start_pair(mode, json!(true));

        // `ln` fails between folders exactly when a move does, and does not fall back to copying.
        world.assert_allowed("run", "cd notes; mkdir b; ln a/today b/today; mv b/today b/kept");
        world.assert_allowed("run", "mkdir -p ~/.cache/tool ~/.config/tool; rm $(mktemp); ls / ~");
        world.assert_allowed("run", "if command -v ssh; then ssh -G host.invalid; fi");
        assert_eq!(world.read("user/notes/b/kept"), "milk");
        assert_eq!(world.attempt("confined", "run", "id -u"), world.attempt("free", "run", "id -u"));
        assert_eq!(world.attempt("confined", "run", "mkdir ~/new").starts_with("done"), mode == Mode::Namespace);
    }
}

#[test]
fn a_server_that_lives_in_the_home_is_told_to_move() {
    let world = World::of_plain_user();
    world.shell("ln -s @/bin/srv ~/.clotho/srv; ln -s /bin/true @/bin/node; touch ~/.clotho/plugin.js");
    let plugin = json!({"name": "confined", "module": "plugin.js", "sandbox": true});
    for (config, what) in [
        (json!({"mcpServers": {"confined": {"command": "@/home/srv", "sandbox": true}}}), "its program"),
        (json!({"mcpServers": {"confined": {"command": "srv", "cwd": "@/home", "sandbox": true}}}), "its folder"),
        (json!({"plugins": [plugin]}), "its module"),
    ] {
        world.configure(config);
        world.assert_refused(&[what, "is in @/user/.clotho, which the sandbox hides; move it out"]);
    }
}

#[test]
fn a_path_that_only_passes_through_the_home_is_not_in_it() {
    for mode in Mode::available() {
        let world = World::of_plain_user();
        world.shell("cp @/bin/srv ~/server");
        world.configure(json!({"mcpServers": {"confined": {"command": "~/.clotho/../server", "sandbox": true}}}));
        world.start_in(mode);

        assert_eq!(world.await_state("confined", "ready")["sandbox"]["mode"], mode.name());
    }
}

#[test]
fn namespaces_that_allow_no_mounts_lead_to_landlock() {
    if Mode::available().contains(&Mode::Landlock) {
        let world = World::of_plain_user();
        world.configure_pair(json!(true));
        world.start_without(&[libc::SYS_mount]);

        assert_eq!(world.await_state("confined", "ready")["sandbox"]["mode"], "landlock");
        world.assert_denied("read", "@/home/config.json");

        // This start does not try namespaces again.
        world.ok("mcp restart confined");
        world.assert_denied("read", "@/home/config.json");
    }
}

#[test]
fn with_no_means_to_confine_the_default_warns_and_an_object_refuses() {
    let world = World::of_plain_user();
    world.configure_pair(json!(true));
    world.start_without(&[libc::SYS_unshare, libc::SYS_landlock_create_ruleset]);

    let sandbox = &world.await_state("confined", "ready")["sandbox"];
    assert_eq!(sandbox["mode"], "unconfined");
    has(&sandbox["warnings"], &["it runs without its sandbox"]);
    has(world.ok("logs confined"), &["it runs without its sandbox"]);

    world.configure_pair(json!({}));
    world.assert_refused(&["its sandbox cannot be enforced", "neither user namespaces nor Landlock"]);
}

#[test]
fn a_failure_inside_gets_a_hint() {
    for mode in Mode::available() {
        let world = World::of_plain_user().setting("DUMMY_TOKEN", TOKEN);
        let entry = |line| json!({"command": "sh", "args": ["-ec", line], "sandbox": true});
        world.configure(json!({"mcpServers": {"confined": entry("cat .clotho/config.json")}}));
        world.start_in(mode);
        world.assert_refused(&["config.json", "It runs in a sandbox", "clotho mcp sandbox confined --off"]);

        world.configure(json!({"mcpServers": {"confined": entry("echo DUMMY_TOKEN is not set >&2")}}));
        world.assert_refused(&[r#"withholds DUMMY_TOKEN; to pass it, add "DUMMY_TOKEN": "${DUMMY_TOKEN}""#]);

        // A plugin has no `env`.
        world.write("bin/bun", "#!/bin/sh\necho DUMMY_TOKEN is not set >&2");
        world.shell("chmod +x @/bin/bun; touch plugin.js");
        world.configure(json!({"plugins": [{"name": "confined", "module": "@/work/plugin.js", "sandbox": true}]}));
        world.assert_refused(&["withholds DUMMY_TOKEN; a plugin gets its secrets from"]);
    }
}

#[test]
fn many_servers_start_at_once() {
    for mode in Mode::available() {
        let world = World::of_plain_user();
        let names: Vec<_> = (0..16).map(|number| format!("s{number}")).collect();
        let servers: Value = names.iter().map(|name| (name, prober(name, json!(true)))).collect();
        world.configure(json!({"mcpServers": servers}));
        world.start_in(mode);

        for name in &names {
            assert_eq!(world.await_state(name, "ready")["sandbox"]["mode"], mode.name());
        }
    }
}

#[test]
fn a_changed_sandbox_restarts_the_server_and_a_stop_leaves_no_process() {
    for mode in Mode::available() {
        let world = World::of_plain_user();
        world.configure_pair(json!(false));
        world.start_in(mode);
        let before = world.await_state("confined", "ready")["pid"].clone();

        world.configure_pair(json!(true));
        await_gone(before);
        world.assert_denied("read", "@/home/config.json");

        let server = world.server("confined")["pid"].clone();
        let started = world.assert_allowed("run", "sleep 300 >/dev/null 2>&1 & echo $!");
        let sleeper = started.trim_start_matches("done: ");
        assert!(is_running(sleeper));
        world.ok("stop");
        await_gone(server);
        await_gone(sleeper);
    }
}

#[test]
fn sessions_with_different_sandboxes_do_not_share_a_process() {
    let world = World::of_plain_user();
    let config = json!({"mcpServers": {"s": prober("s", json!({"read": ["${NOTES}"]}))}});
    world.write("work/own.json", config);
    world.write("user/a/note", "first");
    world.write("user/b/note", "second");
    if !landlock_has(AccessFs::Refer) {
        return;
    }

    let read = "call s.try action=read target=@/user/a/note";
    let mut first = Running::of(world.command("--mcp-config own.json").env("NOTES", world.path("user/a")));
    first.send(&world.expand(&format!("/{read}\n")));
    first.await_output("done: first");

    let second = world.run_with(&format!("--mcp-config own.json {read}"), |run| run.env("NOTES", world.path("user/b")));
    has(second.ok(), &["failed: Permission denied"]);
}
