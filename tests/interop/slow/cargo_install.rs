//! Installing from source.

use crate::interop::packages::run_quick_start;
use crate::interop::*;

/// Cargo clones the last commit, so files that are not committed are missing. `--debug` saves ten minutes.
#[test]
#[ignore = "interop"]
fn cargo_installs_clotho_from_a_git_address() {
    let world = World::new();
    let crates = installed("crates");
    let config = format!("source.crates-io.replace-with = 'copy'\nsource.copy.directory = '{crates}'\n");
    world.write("cargo/config.toml", config);
    let checkout = env!("CARGO_MANIFEST_DIR");

    let mut install = outside(&world, &format!("cargo install --locked --debug --git file://{checkout}"));
    install.envs(std::env::vars_os()).env("CARGO_HOME", world.path("cargo")).env_remove("CARGO_TARGET_DIR");
    Running::of(&mut install).finish_within(3600).ends(0, &["Installed package `clotho v", "(executable `clotho`)"]);

    run(&world, &format!("cp -R {checkout}/examples .")).ok();
    run_quick_start(&world, "@/cargo/bin/clotho", ".");
}
