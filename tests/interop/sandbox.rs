//! Real servers and installers in the sandbox, and the sandbox as older kernels have it.

use std::path::Path;

use landlock::AccessFs;

use super::*;
use crate::support::sandbox::{Mode, is_public, landlock_has};
use crate::support::web::{Web, json_response, respond};

/// A world with the outside software on its PATH, for each mode.
pub(super) fn worlds() -> Vec<(World, Mode)> {
    let path = ["python/bin", "confined/bin", "conda/bin", "node_modules/.bin"].map(installed).join(":");
    let with_path = |world: World| world.setting("PATH", &format!("{path}:/usr/bin:/bin"));

    // No other user can run what is installed in a private folder.
    if rustix::process::geteuid().is_root() && !is_public(Path::new(&installed(""))) {
        return vec![(with_path(World::new()), Mode::Landlock)];
    }
    let modes = Mode::available();
    assert!(!modes.is_empty(), "this machine has neither user namespaces nor Landlock");
    modes.into_iter().map(|mode| (with_path(World::of_plain_user()), mode)).collect()
}

/// Stops the daemon, and waits until nothing is left in the process groups of its servers.
fn assert_stops_whole(world: &World) {
    let servers = world.json("mcp --json");
    let groups: Vec<_> = servers.as_array().unwrap().iter().map(|server| server["pid"].to_string()).collect();
    let members = run(world, &format!("pgrep -g {}", groups.join(","))).ok();

    world.ok("stop");
    members.lines().for_each(await_gone);
}

#[test]
#[ignore = "interop"]
fn the_official_servers_work_inside() {
    for sandbox in [json!(true), json!({"write": ["@/work"], "network": "none"})] {
        for (world, mode) in worlds() {
            world.write("work/a/hello.txt", "hi there");
            world.write("user/.gitconfig", "[user]\nname = Dummy\nemail = dummy@example.invalid\n");
            world.write("user/config.json", "beside the home");
            world.shell("git init -q -b trunk; mkdir b");
            world.configure(json!({"mcp": {"sandbox": sandbox}, "mcpServers": {
                "everything": {"command": "mcp-server-everything"},
                "fs": {"command": "mcp-server-filesystem", "args": ["@/work", "@/user"]},
                "free": {"command": "mcp-server-filesystem", "args": ["@/"], "sandbox": false},
                "git": {"command": "mcp-server-git", "args": ["--repository", "@/work"]},
                "memory": {"command": "mcp-server-memory", "env": {"MEMORY_FILE_PATH": "@/work/memory.jsonl"}},
            }}));
            world.start_in(mode);

            assert_eq!(world.ok("call everything.get-sum a=2 b=40"), "The sum of 2 and 40 is 42.");
            world.ok("call fs.move_file source=@/work/a/hello.txt destination=@/work/b/hello.txt");
            assert_eq!(world.ok("call fs.read_text_file path=@/work/b/hello.txt"), "hi there");
            world.ok(r#"call git.git_add repo_path=@/work 'files=["b/hello.txt"]'"#);
            world.ok("call git.git_commit repo_path=@/work message=Greet");
            assert_eq!(world.shell("git log --format='%an: %s'"), "Dummy: Greet");
            world.ok(r#"call memory.create_entities 'entities=[{"name":"Ada","entityType":"cat","observations":[]}]'"#);
            has(world.read("work/memory.jsonl"), &["Ada"]);

            let config = world.path("home/config.json").canonicalize().unwrap();

            has(world.ok(&format!("call free.read_text_file path={}", config.display())), &["mcpServers"]);
            assert_eq!(world.run(&format!("call fs.read_text_file path={}", config.display())).code, Some(1));
            let beside = world.run("call fs.read_text_file path=@/user/config.json");
            assert_eq!(beside.code == Some(0), sandbox == true);
            for name in ["everything", "fs", "git", "memory"] {
                assert_eq!(world.server(name)["sandbox"]["mode"], mode.name());
            }
            assert_stops_whole(&world);
        }
    }
}

#[test]
#[ignore = "interop"]
fn a_python_of_the_users_own_finds_its_time_zones_and_certificates_under_a_list() {
    for (world, mode) in worlds() {
        let path = format!("{}:{}", world.env["PATH"], world.path("bin").display());
        let world = world.setting("PATH", &path);
        world.start_pair(mode, json!({"read": []}));

        world.assert_allowed("run", r#"python -c 'import zoneinfo; zoneinfo.ZoneInfo("Europe/Paris")'"#);
        world.assert_allowed("run", "python -c 'import ssl; assert ssl.create_default_context().get_ca_certs()'");
    }
}

/// An npm registry with one package, `tiny`, which runs the official memory server.
fn registry() -> Web {
    let world = World::new();
    let manifest = json!({"name": "tiny", "version": "1.0.0", "bin": {"tiny": "main.mjs"}});
    let server = installed("node_modules/@modelcontextprotocol/server-memory/dist/index.js");
    world.write("work/package/package.json", &manifest);
    world.write("work/package/main.mjs", format!("#!/usr/bin/env node\nimport {server:?};"));
    run(&world, "tar czf tiny.tgz package").ok();

    let archive = std::fs::read(world.path("work/tiny.tgz")).unwrap();
    Web::start(move |request| match request.path.as_str() {
        "/tiny.tgz" => respond(200, &[], archive.clone()),
        "/tiny" => {
            let dist = json!({"dist": {"tarball": format!("http://{}/tiny.tgz", request.header("host"))}});
            let versions = json!({"1.0.0": merged(manifest.clone(), dist)});
            json_response(200, json!({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}))
        }
        _ => respond(404, &[], ""),
    })
}

#[test]
#[ignore = "interop"]
fn npx_and_uvx_install_into_an_empty_home_and_then_run_with_no_network() {
    let registry = registry();
    let outer = world(json!({}));
    let (_index, port) = serve(&outer, &format!("python3 -m http.server -b 127.0.0.1 -d {} PORT", installed("wheels")));
    let hosts = json!([registry.url("").replace("http://", ""), format!("127.0.0.1:{port}")]);

    for limits_files in [false, true] {
        for (world, mode) in worlds() {
            world.shell("git init -q -b trunk");
            let configure = |sandbox: Value| {
                let index = format!("http://127.0.0.1:{port}/");
                world.configure(json!({"mcp": {"sandbox": sandbox}, "mcpServers": {
                    "npx": {"command": "npx", "args": ["-y", "--registry", registry.url("/"), "tiny"]},
                    "uvx": {"command": "uvx", "args": ["--no-index", "-f", index, "mcp-server-git"]},
                }}));
            };
            let files = if limits_files { json!({"read": [installed("node_modules"), "@/work"]}) } else { json!({}) };
            let network = if mode == Mode::Namespace { hosts.clone() } else { json!("all") };
            let online = if limits_files { merged(files.clone(), json!({"network": network})) } else { json!(true) };

            for sandbox in [online, merged(files, json!({"network": "none"}))] {
                configure(sandbox);
                world.start_in(mode);
                world.spawn("call npx.read_graph").finish_within(120).ends(0, &["entities"]);
                world.spawn("call uvx.git_status repo_path=@/work").finish_within(120).ends(0, &["On branch trunk"]);
                for name in ["npx", "uvx"] {
                    assert_eq!(world.server(name)["sandbox"]["mode"], mode.name());
                }
                assert_stops_whole(&world);
            }
            assert_eq!(world.path("user/.npm/_npx").exists(), !limits_files);
        }
    }
}

#[test]
#[ignore = "interop"]
fn a_plugin_runs_inside_under_node_and_bun_and_its_fetch_goes_through_the_proxy() {
    const PLUGIN: &str = r#"
        import { readFileSync } from "node:fs";
        const read = ({ path }) => readFileSync(path, "utf8");
        const get = async ({ url }) => (await fetch(url)).text();
        const where = () => process.cwd();
        const tool = (run) => ({ name: run.name, description: "Tries.", inputSchema: { type: "object" }, run });
        export default ({ name }) => ({ name, tools: [read, get, where].map(tool) });"#;
    let listed = Web::start(|_| respond(200, &[], "welcome"));
    let unlisted = Web::start(|_| respond(200, &[], "welcome"));

    let under_bun = worlds().into_iter().map(|(world, mode)| {
        let path = format!("{}:{}", installed("bun/bin"), world.env["PATH"]);
        (world.setting("PATH", &path), mode)
    });
    for (world, mode) in worlds().into_iter().chain(under_bun) {
        let host = listed.url("").replace("http://", "");
        let network = if mode == Mode::Namespace { json!([host]) } else { json!("all") };
        world.write("work/plugin.mjs", PLUGIN);
        world.configure(json!({"plugins": [
            {"name": "confined", "module": "@/work/plugin.mjs", "sandbox": {"read": [], "network": network}},
            {"name": "free", "module": "@/work/plugin.mjs"},
        ]}));
        world.start_in(mode);

        assert_eq!(world.ok("call confined.where"), world.ok("call free.where"));
        has(world.ok("call free.read path=@/home/config.json"), &["plugins"]);
        assert_eq!(world.run("call confined.read path=@/home/config.json").code, Some(1));
        has(world.ok(&format!("call confined.get url={}", listed.url("/"))), &["welcome"]);
        has(world.ok(&format!("call free.get url={}", unlisted.url("/"))), &["welcome"]);
        if mode == Mode::Namespace {
            lacks(world.run(&format!("call confined.get url={}", unlisted.url("/"))).stdout, &["welcome"]);
            eventually(|| world.ok("logs confined"), |log| log.contains("the sandbox refused 127.0.0.1"));
        }
    }
}

/// A world with a mock bus, whose daemon is told that the kernel has this version of Landlock.
fn on_landlock(version: u32, mode: Mode, check: impl FnOnce(&World)) {
    if !Mode::available().contains(&mode) || !landlock_has(AccessFs::Truncate) {
        return;
    }
    let world = World::of_plain_user();
    let _bus = world.listen("run/bus");
    let runtime = world.expand("@/run");
    let world = world.setting("XDG_RUNTIME_DIR", &runtime);
    world.write("user/private", "text");
    world.write("older-landlock.py", include_str!("older-landlock.py"));
    world.configure_pair(json!(true));

    let mut command = world.program("python3");
    command.arg(world.path("older-landlock.py")).args([&version.to_string(), world.executable(), "daemon"]);
    let _daemon = crate::support::sandbox::without(mode.missing_calls(), || Running::of(&mut command));
    eventually(|| world.read("home/gateway.log"), |log| log.matches("ready with").count() == 2);

    world.assert_denied("read", "@/home/config.json");
    world.assert_denied("run", &format!("grep -q HOME= /proc/{}/environ", world.daemon_pid()));
    check(&world);
    world.ok("stop");
}

/// Changes the sandbox, and returns its status once the server runs in it.
fn reconfigure(world: &World, sandbox: Value) -> Value {
    world.configure_pair(sandbox.clone());
    let has_changed = |server: &Value| server["sandbox"]["config"] == sandbox && server["state"] == "ready";
    eventually(|| world.server("confined"), has_changed)["sandbox"].clone()
}

#[test]
#[ignore = "interop"]
fn with_the_landlock_of_ubuntu_22_04_the_default_holds_and_lists_are_refused() {
    on_landlock(1, Mode::Namespace, |world| {
        world.assert_denied("unix", "@/run/bus");
        world.configure_pair(json!({"read": []}));
        world.assert_refused(&["`read` and `write` need Landlock as of Linux 5.19"]);
    });
}

#[test]
#[ignore = "interop"]
fn with_the_landlock_of_debian_12_lists_hold_and_warn_of_truncation() {
    on_landlock(2, Mode::Namespace, |world| {
        has(&reconfigure(world, json!({"read": []}))["warnings"], &["it can empty files"]);
        world.assert_denied("read", "@/user/private");
    });
}

#[test]
#[ignore = "interop"]
fn with_the_landlock_of_ubuntu_24_04_and_no_namespaces_the_bus_is_reported_and_can_be_closed() {
    on_landlock(4, Mode::Landlock, |world| {
        has(&world.server("confined")["sandbox"]["warnings"], &["the session bus stays open"]);
        world.assert_allowed("unix", "@/run/bus");

        world.configure_pair(json!({"read": [], "sockets": true}));
        world.assert_refused(&["the session bus would stay open"]);

        assert_eq!(reconfigure(world, json!({"sockets": false}))["warnings"], json!([]));
        world.assert_denied("unix", "@/run/bus");
        world.assert_denied("unix", "@/home/gateway.sock");

        reconfigure(world, json!({"read": []}));
        world.assert_denied("read", "@/user/private");
    });
}
