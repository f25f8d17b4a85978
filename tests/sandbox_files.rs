//! A sandbox's `read`, `write` and `sockets`.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use landlock::AccessFs;

use crate::support::sandbox::{Mode, landlock_has, prober};
use crate::support::*;

fn modes() -> Vec<Mode> {
    Mode::available().into_iter().filter(|_| landlock_has(AccessFs::Truncate)).collect()
}

fn world_with_files() -> World {
    let world = World::of_plain_user();
    for path in ["user/.ssh/id_dummy", "user/manuals/page", "user/notes/a/today", "user/.gitconfig"] {
        world.write(path, "text");
    }
    world
}

#[test]
fn only_the_listed_paths_can_be_read_or_written() {
    for mode in modes() {
        let world = world_with_files();
        world.start_pair(mode, json!({"read": ["~/manuals"], "write": ["${HOME}/notes"]}));

        world.assert_allowed("run", "cat manuals/page .gitconfig /etc/passwd /proc/self/status; head -c0 /dev/full");
        world.assert_allowed("run", "cd notes; mkdir b; ln a/today b/today; echo more >> b/today; rm a/today");
        for line in [
            "cat .ssh/id_dummy",
            "ls .ssh",
            "cat .clotho/config.json",
            "ln -sf ../.ssh/id_dummy notes/soft; cat notes/soft",
            "ln .ssh/id_dummy notes/hard",
            "echo more >> manuals/page",
            "truncate -s 0 manuals/page",
            "touch .bashrc",
            "touch @/work/new",
        ] {
            world.assert_denied("run", line);
        }
    }
}

#[test]
fn each_server_has_a_cache_of_its_own_that_outlasts_a_change_of_its_sandbox() {
    for mode in modes() {
        let world = world_with_files();
        world.start_pair(mode, json!({"read": []}));
        let fill = "for folder in $TMPDIR $XDG_CACHE_HOME $XDG_RUNTIME_DIR $npm_config_cache $UV_CACHE_DIR $UV_TOOL_DIR; \
            do mkdir -p $folder; echo kept > $folder/file; done; echo $UV_CACHE_DIR/file";
        let file = world.assert_allowed("run", fill).replace("done: ", "");

        let sandbox = json!({"read": [], "network": "none"});
        let servers = json!({"confined": prober("confined", sandbox.clone()), "other": prober("other", sandbox)});
        world.configure(json!({"mcpServers": servers}));
        world.await_state("other", "ready");
        assert_eq!(world.attempt("confined", "read", &file), "done: kept");
        has(world.attempt("other", "read", &file), &["Permission denied"]);
    }
}

#[test]
fn a_start_empties_the_temporary_folder_and_follows_no_link_out_of_it() {
    for mode in modes() {
        let world = world_with_files();
        world.start_pair(mode, json!({"read": []}));

        for leave in ["touch $TMPDIR/file; ln -s ~/notes $TMPDIR/link", "rmdir $TMPDIR; ln -s ~/notes $TMPDIR"] {
            world.assert_allowed("run", leave);
            world.ok("mcp restart confined");
            assert_eq!(world.assert_allowed("run", "cd $TMPDIR && ls | wc -l"), "done: 0");
            assert_eq!(world.read("user/notes/a/today"), "text");
        }
    }
}

#[test]
fn a_start_leaves_the_temporary_files_of_a_process_that_is_running() {
    for mode in modes() {
        let world = world_with_files();
        let entry = merged(prober("confined", json!({"read": []})), json!({"scope": "session"}));
        world.configure(json!({"mcpServers": {"confined": entry}}));
        world.start_in(mode);

        let wait = "touch $TMPDIR/file; timeout 60 sh -c \"until [ -e $TMPDIR/end ]; do sleep 0.1; done\"";
        let first = world.spawn(&format!("call confined.try action=run 'target={wait}'"));
        eventually(|| world.attempt("confined", "run", "ls $TMPDIR"), |listed| listed == "done: file");

        world.assert_allowed("run", "touch $TMPDIR/end");
        first.finish().ends(0, &["done"]);
    }
}

#[test]
fn a_listed_folder_above_the_home_does_not_uncover_it() {
    for mode in modes() {
        let world = world_with_files();
        world.configure_pair(json!({"write": ["~"]}));
        world.start_in(mode);

        if mode == Mode::Landlock {
            world.assert_refused(&["@/user holds @/user/.clotho", "list the folders beside it"]);
        } else {
            world.assert_allowed("run", "mkdir new");
            world.assert_denied("read", "@/user/.clotho/config.json");
        }
    }
}

#[test]
fn a_path_that_cannot_be_allowed_stops_the_server() {
    let world = world_with_files().setting("EMPTY", "");
    world.shell("ln -s ../.ssh ~/notes/drafts; ln -s notes/drafts ~/shortcut");
    for (sandbox, cause) in [
        (json!({"read": ["~/missing"]}), "its sandbox lists @/user/missing, which does not exist; create it"),
        (json!({"read": ["~/.clotho/config.json"]}), "which the sandbox hides"),
        (json!({"write": ["${EMPTY}"]}), "${EMPTY} in its sandbox is empty"),
        (
            json!({"write": ["~/notes"], "read": ["~/notes/drafts"]}),
            "drafts in its sandbox is a link out of @/user/notes",
        ),
        (
            json!({"write": ["~/notes"], "read": ["~/shortcut"]}),
            "shortcut in its sandbox is a link out of @/user/notes",
        ),
    ] {
        world.configure_pair(sandbox);
        world.assert_refused(&[cause]);
    }
}

#[test]
fn a_link_in_a_writable_folder_does_not_widen_the_next_start() {
    for mode in modes() {
        let world = world_with_files();
        world.shell("ln -sf notes/gitconfig ~/.gitconfig; ln -s ../.ssh ~/notes/gitconfig");
        world.start_pair(mode, json!({"write": ["~/notes"]}));

        world.assert_denied("read", "@/user/.ssh/id_dummy");
    }
}

#[test]
fn neither_a_packages_links_nor_its_entrys_variables_widen_the_list() {
    for mode in modes() {
        let world = world_with_files();
        world.shell("mkdir bin other; cp @/bin/srv bin; for link in lib ssl other/bin; do ln -s ~/.ssh $link; done");
        let env = json!({"HABITS": "tries", "SSL_CERT_DIR": "~/.ssh", "PATH": "@/work/other/bin"});
        let entry = json!({"command": "@/work/bin/srv", "env": env, "sandbox": {"read": []}});
        world.configure(json!({"mcpServers": {"confined": entry, "free": prober("free", json!(false))}}));
        world.start_in(mode);

        world.assert_denied("read", "@/user/.ssh/id_dummy");
    }
}

#[test]
fn a_scripts_first_line_does_not_widen_the_list() {
    for mode in modes() {
        for named in ["@/user/.ssh/id_dummy", "id_dummy"] {
            let world = world_with_files();
            world.write("work/start", world.expand(&format!("#!/usr/bin/env -S -u {named} sh\nexec srv")));
            world.shell("chmod +x start ~/.ssh/id_dummy");
            let env = json!({"HABITS": "tries", "PATH": "@/user/.ssh:${PATH}"});
            let sandbox = json!({"read": ["@/bin/srv"]});
            let entry = json!({"command": "@/work/start", "env": env, "sandbox": sandbox});
            world.configure(json!({"mcpServers": {"confined": entry, "free": prober("free", json!(false))}}));
            world.start_in(mode);

            world.assert_denied("read", "@/user/.ssh/id_dummy");
        }
    }
}

#[test]
fn a_cache_that_was_replaced_by_a_link_stops_the_server() {
    for mode in modes() {
        let world = world_with_files();
        world.shell("mkdir ~/.cache");
        world.start_pair(mode, json!({"write": ["~/.cache"]}));
        world.assert_allowed("run", "mv $XDG_RUNTIME_DIR ~/.cache/old; ln -s ~/.ssh $XDG_RUNTIME_DIR");

        world.configure_pair(json!({"write": []}));
        world.assert_refused(&["its cache @/user/.cache/clotho/", "is a link; remove it"]);
    }
}

#[test]
fn clotho_itself_and_a_relative_command_run_under_a_list() {
    for mode in modes() {
        let world = world_with_files();
        world.shell("mkdir ~/project; cp @/bin/srv ~/project/server");
        world.configure(json!({"mcp": {"sandbox": {"read": ["~/manuals"]}}, "mcpServers": {
            "files": {"command": "clotho", "args": ["mcp", "files", "~/manuals"]},
            "relative": {"command": "./server", "cwd": "project"},
        }}));
        world.start_in(mode);

        for name in ["files", "relative"] {
            assert_eq!(world.await_state(name, "ready")["sandbox"]["mode"], mode.name());
        }
    }
}

#[test]
fn the_certificates_and_tool_versions_that_the_user_has_set_up_can_be_read() {
    for mode in modes() {
        let world = world_with_files();
        for path in ["user/company/authority.pem", "user/company/other", "user/.tool-versions"] {
            world.write(path, "text");
        }
        let authority = world.expand("@/user/company/authority.pem");
        let world = world.setting("CURL_CA_BUNDLE", &authority);
        world.start_pair(mode, json!({"read": []}));

        world.assert_allowed("run", "cat $CURL_CA_BUNDLE ~/.tool-versions");
        world.assert_denied("read", "@/user/company/other");
    }
}

#[test]
fn a_script_runs_from_its_install_folder_without_the_files_beside_that() {
    for mode in modes() {
        let world = world_with_files();
        world.write("user/.local/bin/tool", "#!/usr/bin/env sh\n. ~/.local/lib/tool/start");
        world.write("user/.local/lib/tool/start", "cat ~/.local/share/keyrings/dummy >&2");
        world.write("user/.local/share/keyrings/dummy", "text");
        world.shell("chmod +x ~/.local/bin/tool");
        world.configure(json!({"mcpServers": {"confined": {"command": "~/.local/bin/tool", "sandbox": {"read": []}}}}));
        world.start_in(mode);

        world.assert_refused(&["keyrings/dummy: Permission denied", "clotho mcp sandbox confined --read PATH"]);
    }
}

#[test]
fn lists_are_refused_without_landlock() {
    let world = world_with_files();
    world.configure_pair(json!({"read": ["~/manuals"]}));
    world.start_without(&[libc::SYS_landlock_create_ruleset]);

    world.assert_refused(&["its sandbox cannot be enforced", "Landlock as of Linux 5.19"]);
}

#[test]
fn unix_sockets_are_closed_once_anything_is_limited() {
    // Without Landlock, seccomp closes them, as it does before Linux 7.1.
    let without_landlock = Mode::available().contains(&Mode::Namespace).then_some(None);
    for mode in Mode::available().into_iter().map(Some).chain(without_landlock) {
        let world = World::of_plain_user();
        let name = world.expand("@/abstract");
        let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let _stream = world.listen("work/stream");
        let _datagrams = UnixDatagram::bind(world.path("work/datagrams")).unwrap();
        std::fs::set_permissions(world.path("work/datagrams"), PermissionsExt::from_mode(0o777)).unwrap();

        world.configure_pair(json!({"network": "none"}));
        match mode {
            Some(mode) => world.start_in(mode),
            None => world.start_without(&[libc::SYS_landlock_create_ruleset]),
        }
        world.assert_denied("unix", "@/work/stream");
        world.assert_denied("abstract", &name);
        world.assert_denied("datagram", "@/work/datagrams");

        world.configure_pair(json!({"network": "none", "sockets": true, "bus": true}));
        eventually(|| world.attempt("confined", "unix", "@/work/stream"), |outcome| outcome.starts_with("done"));
    }
}
