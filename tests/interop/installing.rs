//! From an empty home to a tool call, with the real npx and uvx and the official servers.

use super::sandbox::worlds;
use super::*;
use crate::support::registry::{Registry, package, server};

#[test]
#[ignore = "interop"]
fn two_commands_give_a_sandboxed_npm_server_and_a_call() {
    // npx hands these to a shell, so it must have quoted them. The server skips what is not a folder.
    let words =
        ["-c", "touch ran", "$(touch ran)", "; touch ran"].map(|word| json!({"type": "positional", "value": word}));
    let folder = json!({"type": "positional", "valueHint": "folder", "format": "filepath", "isRequired": true});
    let arguments = json!({"packageArguments": ([&words[..], &[folder]].concat())});
    let package = package("npm", "@modelcontextprotocol/server-filesystem", "2026.8.31", arguments);
    let registry = Registry::with([server("files-mcp", "1.0.0", json!({"packages": [package]}))]);

    for (world, mode) in worlds() {
        // npx takes the package from a cache that was filled from this registry.
        let source = std::fs::read_to_string(installed("npx-cache/registry")).unwrap();
        let world = world.setting("CLOTHO_REGISTRY", &registry.web.url(""));
        world.write("user/.npmrc", format!("offline=true\nregistry={source}"));
        world.shell(&format!("mkdir ~/.npm && cp -r {} ~/.npm", installed("npx-cache/_cacache")));
        world.write("work/hello.txt", "hi there");
        world.start_in(mode);

        let install = world.spawn("mcp install com.example/files-mcp --set folder=@/ --yes").finish_within(120);
        install.ends(0, &["npx -y @modelcontextprotocol/server-filesystem@2026.8.31", "Installed files"]);
        assert_eq!(world.ok("call files.read_text_file path=@/work/hello.txt"), "hi there");

        assert_eq!(world.server("files")["sandbox"]["mode"], mode.name());
        assert_eq!(world.run("call files.read_text_file path=@/home/config.json").code, Some(1));
        assert!(!world.path("user/ran").exists());
    }
}

#[test]
#[ignore = "interop"]
fn two_commands_give_a_sandboxed_pypi_server_and_a_call() {
    let arguments = json!({"packageArguments": [{"type": "named", "name": "--repository", "format": "filepath"}]});
    let package = package("pypi", "mcp-server-git", "2026.10.19", arguments);
    let registry = Registry::with([server("mcp-server-git", "1.0.0", json!({"packages": [package]}))]);

    for (world, mode) in worlds() {
        let world = world.setting("CLOTHO_REGISTRY", &registry.web.url(""));
        world.write("user/.config/uv/uv.toml", format!("no-index = true\nfind-links = [{:?}]", installed("wheels")));
        world.shell("git init -q -b trunk");
        world.start_in(mode);

        let install = world.spawn("mcp install com.example/mcp-server-git --set repository=. --yes").finish_within(120);
        install.ends(0, &["uvx mcp-server-git==2026.10.19", "Installed git"]);
        has(world.ok("call git.git_status repo_path=@/work"), &["On branch trunk"]);
        assert_eq!(world.server("git")["sandbox"]["mode"], mode.name());
    }
}
