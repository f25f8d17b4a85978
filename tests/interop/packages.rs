//! Packing a release, and installing each package. `slow/release.rs` does the same with a real build.

use crate::interop::*;

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging");

/// A machine that has Node and uv, and neither Rust nor clotho.
pub(super) fn machine_without_rust() -> World {
    let world = World::new();
    std::os::unix::fs::symlink(installed("confined/bin/uv"), world.path("bin/uv")).unwrap();
    let path = format!("{}:{}:/usr/sbin:/sbin", installed("conda/bin"), world.env["PATH"]);
    let world = world.setting("PATH", &path).setting("UV_OFFLINE", "1").setting("npm_config_offline", "true");
    assert_eq!(shell(&world, "command -v cargo || command -v rustc || command -v clotho").stdout, "");
    world
}

pub(super) fn shell(world: &World, line: &str) -> Outcome {
    run(world, &format!("sh -ec {}", shlex::try_quote(line).unwrap()))
}

/// The README's session, in a folder that has the examples.
pub(super) fn run_quick_start(world: &World, clotho: &str, docs: &str) {
    let typed = r"/tools read a file\n/call files.list_directory path=examples/workflows\n";
    shell(world, &format!("cd {docs}; printf '{typed}' | {clotho} --mcp-config examples/quickstart.json"))
        .ends(0, &["files__read_file", "inventory.yaml"]);
    shell(world, &format!("{clotho} stop")).ends(0, &["Stopped"]);
}

/// Installs each package in `@/dist`, in the way that docs/installing.md gives, and uses it.
pub(super) fn install_and_use_each(world: &World) {
    let sums = shell(world, "cd @/dist; sha256sum --check SHA256SUMS");
    sums.ends(0, &[".tar.gz: OK", ".deb: OK", ".whl: OK", ".tgz: OK", "clotho.rb: OK"]);

    shell(world, "mkdir -m 700 @/local @/local/share; tar -xzf @/dist/*.tar.gz --strip-components=1 -C @/local").ok();
    assert_eq!(mode_of(world.path("local/share")), 0o700);
    check_installation(world, "@/local/bin/clotho", "@/local/share");

    for path in ["root/var/lib/dpkg/status", "root/var/lib/dpkg/updates/.keep"] {
        world.write(path, "");
    }
    shell(world, "dpkg --root=@/root --force-depends --log=/dev/null -i @/dist/*.deb").ok();
    check_installation(world, "@/root/usr/bin/clotho", "@/root/usr/share");

    shell(world, "uv tool install @/dist/*.whl").ok();
    check_installation(world, "~/.local/bin/clotho", "~/.local/share/uv/tools/clotho/share");

    shell(world, "npm install --global --ignore-scripts --prefix @/npm @/dist/*.tgz").ok();
    check_installation(world, "@/npm/bin/clotho", "@/npm/lib/node_modules/clotho/share");
    run_quick_start(world, "npx --yes --package $(echo @/dist/*.tgz) clotho", "@/local/share/doc/clotho");
}

fn check_installation(world: &World, clotho: &str, share: &str) {
    run_quick_start(world, clotho, &format!("{share}/doc/clotho"));
    shell(world, &format!("cd {share}; zcat -f man/man1/clotho-mcp-add.1*")).ends(0, &[".SH SYNOPSIS"]);
    for completions in ["bash-completion/completions/clotho", "zsh/*/_clotho", "fish/vendor_completions.d/clotho.fish"]
    {
        shell(world, &format!("cd {share}; cat {completions}")).ends(0, &["doctor"]);
    }
}

/// A small executable that becomes the one under test. Compressing that one would take minutes.
fn compile_stand_in(world: &World, flags: &str) {
    let main = format!("int main(int argc, char **argv) {{ return execv({:?}, argv); }}", executable());
    world.write("stand-in.c", format!("#include <unistd.h>\n{main}\n"));
    run(world, &format!("cc @/stand-in.c -o @/stand-in {flags}")).ok();
}

/// Packing asks cargo for the crates' licences, so it has the environment of the tests.
fn release_step(world: &World, line: &str) -> Outcome {
    let mut command = outside(world, line);
    Running::of(command.envs(std::env::vars_os()).env("DOWNLOAD_URL", "http://127.0.0.1/v1")).finish_within(300)
}

#[test]
#[ignore = "interop"]
fn each_package_installs_without_rust_and_runs_the_quick_start() {
    let world = machine_without_rust();
    compile_stand_in(&world, "");

    release_step(&world, &format!("python3 -B {PACKAGING}/pack platform @/stand-in @/dist")).ok();
    release_step(&world, &format!("{PACKAGING}/release.sh --combine @/dist")).ok();

    install_and_use_each(&world);
    let notices = world.read("local/share/doc/clotho/THIRD-PARTY-LICENSES");
    has(&notices, &["\ntokio v1.", "Permission is hereby granted", "END OF TERMS AND CONDITIONS"]);
    // The first has no file for its licence, and the second's asks for its source.
    has(&notices, &["Copyright (c) Michael Färber", "(MPL-2.0), source at https://", "The Rust standard library"]);
    let digest = shell(&world, "sha256sum @/dist/*.tar.gz | cut -c-64").ok();
    has(world.read("dist/clotho.rb"), &[&format!("sha256 \"{digest}\""), "url \"http://127.0.0.1/v1/clotho-"]);
}

#[test]
#[ignore = "interop"]
fn an_executable_that_would_not_run_everywhere_is_not_released() {
    let world = World::new();
    compile_stand_in(&world, "-Wl,--no-as-needed,-rpath,/opt/lib -lresolv");

    release_step(&world, &format!("{PACKAGING}/release.sh --executable @/stand-in @/dist"))
        .ends(1, &["it needs glibc 2.", "it needs libresolv.so", "it looks for libraries in /opt/lib"]);
    assert!(!world.path("dist").exists());
}
