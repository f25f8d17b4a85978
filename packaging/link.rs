//! The root package's build script: linker settings that keep less of the executable in memory.

use std::env::var;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=packaging/hot-code.ld");
    let is = |name, value: &str| var(name).unwrap_or_default() == value;
    // Flags or a cross build may bring a linker that knows neither setting.
    let is_usual = is("CARGO_ENCODED_RUSTFLAGS", "") && is("RUSTC_LINKER", "") && var("HOST") == var("TARGET");
    if !(is_usual && is("PROFILE", "release") && is("CARGO_CFG_TARGET_OS", "linux")) {
        return;
    }
    // The kernel maps code in runs of 64 KiB or more, so the functions that a daemon runs are put side by side.
    println!("cargo::rustc-link-arg-bins=-T{}/packaging/hot-code.ld", env!("CARGO_MANIFEST_DIR"));
    if glibc_minor_version() >= Some(36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_minor_version() -> Option<u32> {
    let said = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    said.trim().strip_prefix("glibc 2.")?.parse().ok()
}
