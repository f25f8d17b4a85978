//! From an empty home to a tool call, with bundles that the official `mcpb pack` makes of the official servers.

use super::sandbox::worlds;
use super::*;
use crate::support::bundle::unpacked;

/// Packs `work/source`. The command checks the manifest against the format's schema.
fn pack(world: &World, manifest: Value) {
    let common =
        json!({"manifest_version": "0.3", "version": "1.0.0", "description": "A test.", "author": {"name": "A"}});
    world.write("work/source/manifest.json", merged(common, manifest));
    run(world, &format!("{} pack source a.mcpb", installed("mcpb/node_modules/.bin/mcpb"))).ok();
}

#[test]
#[ignore = "interop"]
fn two_commands_give_a_sandboxed_server_from_a_signed_node_bundle_and_a_call() {
    let packer = world(json!({}));
    run(&packer, &format!("cp -r {} source", installed("mcpb-files"))).ok();
    let main = "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js";
    let launch = json!({"command": "node", "args": [format!("${{__dirname}}/{main}"), "${user_config.folders}"]});
    let folders = json!({"type": "directory", "title": "Folders", "description": "To serve.", "multiple": true, "required": true});
    let server = json!({"type": "node", "entry_point": main, "mcp_config": launch});
    pack(&packer, json!({"name": "files", "server": server, "user_config": {"folders": folders}}));
    run(&packer, "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem").ok();
    run(&packer, &format!("{} sign a.mcpb", installed("mcpb/node_modules/.bin/mcpb"))).ok();
    let bundle = std::fs::read(packer.path("work/a.mcpb")).unwrap();
    assert!(bundle.ends_with(b"MCPB_SIG_END"));

    for (world, mode) in worlds() {
        std::fs::write(world.path("work/files.mcpb"), &bundle).unwrap();
        world.write("work/hello.txt", "hi there");
        world.write("user/private.txt", "mine");
        world.start_in(mode);

        let install = world.spawn("mcp install files.mcpb --set folders=. --set folders=~ --yes");
        install.finish_within(120).ends(0, &["Installed files"]);
        assert_eq!(world.ok("call files.read_text_file path=@/work/hello.txt"), "hi there");
        assert_eq!(world.server("files")["sandbox"]["mode"], mode.name());
        let config = world.path("home/config.json").canonicalize().unwrap();
        assert_eq!(world.run(&format!("call files.read_text_file path={}", config.display())).code, Some(1));
        assert_eq!(world.ok("call files.read_text_file path=@/user/private.txt"), "mine");

        // Under a list it still has its own folder.
        world.ok("mcp sandbox files --write @/work");
        world.ok("call files.write_file path=@/work/new.txt content=written");
        assert_eq!(world.read("work/new.txt"), "written");
        assert_eq!(world.run("call files.read_text_file path=@/user/private.txt").code, Some(1));

        world.ok("mcp remove files");
        assert!(unpacked(&world).is_empty());
    }
}

#[test]
#[ignore = "interop"]
fn uv_installs_the_dependencies_of_a_uv_bundle_in_the_sandbox() {
    let packer = world(json!({}));
    let project =
        "[project]\nname = 'a'\nversion = '1'\nrequires-python = '==3.12.*'\ndependencies = ['mcp-server-git']";
    // The local wheels are only those for this system.
    let only_here = r#"environments = ["sys_platform == 'linux'"]"#;
    packer.write("work/source/pyproject.toml", format!("{project}\n[tool.uv]\n{only_here}"));
    packer.write("work/source/main.py", "from mcp_server_git import main\nmain()\n");
    let launch = json!({"command": "uv", "args": ["run", "--directory", "${__dirname}", "main.py"]});
    let server = json!({"type": "uv", "entry_point": "main.py", "mcp_config": launch});
    pack(&packer, json!({"manifest_version": "0.4", "name": "git", "server": server}));

    for (world, mode) in worlds() {
        std::fs::copy(packer.path("work/a.mcpb"), world.path("work/git.mcpb")).unwrap();
        world.write("user/.config/uv/uv.toml", format!("no-index = true\nfind-links = [{:?}]", installed("wheels")));
        world.shell("git init -q -b trunk");
        world.start_in(mode);

        world.spawn("mcp install git.mcpb --yes").finish_within(120).ends(0, &["Installed git"]);
        has(world.ok("call git.git_status repo_path=@/work"), &["On branch trunk"]);
        assert_eq!(world.server("git")["sandbox"]["mode"], mode.name());
        world.run("mcp remove git").ends(0, &["Deleted its bundle"]);
    }
}

#[test]
#[ignore = "interop"]
fn a_python_bundle_runs_with_the_libraries_that_it_has() {
    let packer = world(json!({}));
    let wheels = installed("wheels");
    packer.shell(&format!("mkdir -p source/lib; for wheel in {wheels}/*.whl; do unzip -q $wheel -d source/lib; done"));
    packer.write("work/source/main.py", "from mcp_server_git import main\nmain()\n");
    let launch =
        json!({"command": "python", "args": ["${__dirname}/main.py"], "env": {"PYTHONPATH": "${__dirname}/lib"}});
    let server = json!({"type": "python", "entry_point": "main.py", "mcp_config": launch});
    pack(&packer, json!({"name": "git", "server": server}));

    for (world, mode) in worlds() {
        std::fs::copy(packer.path("work/a.mcpb"), world.path("work/git.mcpb")).unwrap();
        world.shell("git init -q -b trunk");
        world.start_in(mode);

        world.spawn("mcp install git.mcpb --yes").finish_within(120).ends(0, &["Installed git"]);
        has(world.ok("call git.git_status repo_path=@/work"), &["On branch trunk"]);
        world.run("mcp remove git").ends(0, &["Deleted its bundle"]);
    }
}
