//! A real release. `RELEASE_FOLDER` names one that `packaging/release.sh` has made; otherwise it is built here.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::interop::packages::{install_and_use_each, machine_without_rust, run_quick_start, shell};
use crate::interop::*;

static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(folder) = std::env::var_os("RELEASE_FOLDER") {
        return std::fs::canonicalize(folder).unwrap();
    }
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("release");
    _ = std::fs::remove_dir_all(&folder);
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/release.sh"));
    Running::of(build.arg(&folder)).finish_within(3600).ok();
    folder
});

fn machine_with_the_release() -> World {
    let world = machine_without_rust();
    std::os::unix::fs::symlink(&*RELEASE, world.path("dist")).unwrap();
    world
}

#[test]
#[ignore = "interop"]
fn each_package_installs_without_rust_and_runs_the_quick_start() {
    install_and_use_each(&machine_with_the_release());
}

#[test]
#[ignore = "interop"]
fn the_archive_runs_the_quick_start_on_glibc_2_17() {
    let world = machine_with_the_release();
    let old = installed("old-glibc");
    let lay_out = format!(
        "mkdir @/root; cd @/root; mkdir -p dev proc tmp ./@/user
         cp -a {old}/*-conda-linux-gnu/sysroot/lib64 .; cp -L {old}/lib/libgcc_s.so.1 lib64
         tar -xzf @/dist/*.tar.gz --strip-components=1"
    );
    shell(&world, &lay_out).ok();
    // The mounts end with the namespace, so removing the world's folder cannot reach them.
    world.script(
        "in-old-system",
        r#"exec unshare --mount sh -ec 'mount --rbind /dev @/root/dev; mount --rbind /proc @/root/proc
           exec unshare --root=@/root --wd=/share/doc/clotho "$@"' sh "$@""#,
    );

    shell(&world, "in-old-system /lib64/libc.so.6").ends(0, &["version 2.17"]);
    run_quick_start(&world, "in-old-system /bin/clotho", ".");
}

#[test]
#[ignore = "interop"]
fn each_package_passes_the_checks_of_its_own_tools() {
    let world = machine_with_the_release();
    let checkers = installed("wheel-checkers/bin");

    // The project has no mail address to give.
    let no_address = "malformed-contact,bogus-mail-host-in-debian-changelog";
    shell(&world, &format!("lintian --allow-root --fail-on error,warning --suppress-tags {no_address} @/dist/*.deb"))
        .ok();

    shell(&world, &format!("{checkers}/twine check --strict @/dist/*.whl")).ok();
    shell(&world, &format!("{checkers}/auditwheel show @/dist/*.whl")).ends(0, &["manylinux_2_17_"]);
    shell(&world, &format!("{checkers}/wheel unpack @/dist/*.whl")).ok();

    shell(&world, "npm pack --dry-run @/dist/*.tgz").ends(0, &["bin/clotho"]);
    shell(&world, "ruby -wc @/dist/clotho.rb").ends(0, &["Syntax OK"]);

    let read_manuals = "tar -xzf @/dist/*.tar.gz --strip-components=1
        for page in share/man/man1/*; do LC_ALL=C.UTF-8 man --warnings -l $page; done";
    let manuals = shell(&world, read_manuals);
    manuals.ends(0, &["SYNOPSIS"]);
    assert_eq!(manuals.stderr, "");
}
