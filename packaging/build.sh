#!/bin/sh
# Usage: packaging/build.sh
# Builds the executable that is released, and prints its path.
set -eu
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}
mkdir -p "$target"
target=$(cd "$target" && pwd)

need() {
  command -v "$1" >/dev/null || { echo "error: a release needs $1, $2" >&2 && exit 1; }
}

# An executable needs the glibc that it was linked with, so this gets a compiler that comes with an old one.
use_old_glibc() {
  machine=$(uname -m)
  conda_platform=linux-${machine#x86_}
  toolchain=$target/glibc-$1
  export CC="$toolchain/bin/$machine-conda-linux-gnu-gcc"
  [ ! -e "$toolchain/ready" ] || return 0

  need micromamba "to install a C compiler for glibc $1"
  micromamba create -q -y -p "$toolchain" -c conda-forge "gcc_impl_$conda_platform=14" "sysroot_$conda_platform=$1" >&2
  # As it comes, it makes executables look for libraries in its own folder.
  sed -i 's/%{!static:-rpath [^}]*}//' "$("$CC" -print-file-name=specs)"
  touch "$toolchain/ready"
}

# Has the next build guided by a profile, which is collected again whenever a source is newer than it.
use_profile() {
  profile=$target/profile/merged.profdata
  export RUSTC_WORKSPACE_WRAPPER="$PWD/packaging/optimise/rustc.sh"
  if [ ! -e "$profile" ] || [ -n "$(find Cargo.* gateway packaging shared src -type f -newer "$profile")" ]; then
    collect_profile "$target/profile"
  fi
  export PROFILE_FLAG="-Cprofile-use=$profile"
}

# Builds with counters, and trains that build.
collect_profile() {
  need python3 "to train a first build"
  llvm_version=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')
  llvm=$target/llvm-$llvm_version
  [ -x "$llvm/bin/llvm-profdata" ] || micromamba create -q -y -p "$llvm" -c conda-forge "llvm-tools=$llvm_version" >&2

  rm -rf "$1"
  forget_own_crates
  PROFILE_FLAG=-Cprofile-generate=$1 cargo rustc --release --locked --bin clotho -- -Clinker="$CC"
  python3 -B packaging/optimise/train.py "$target/release/clotho" >&2
  forget_own_crates
  "$llvm/bin/llvm-profdata" merge --output="$1/merged.profdata" "$1"/*.profraw
}

# Cargo does not see the flags that a wrapper adds. All the others depend on these two.
forget_own_crates() {
  cargo clean --quiet --release --package clotho-shared --package clotho-gateway-embed
}

need cargo "to compile"
case $(uname -sm) in
  "Linux x86_64")
    need valgrind "to see which functions a daemon runs"
    use_old_glibc 2.17
    # With `full`, Rust calls its own functions through a table, which takes 3 MiB of memory to relocate. `-z now`
    # makes the executable's RELRO full all the same.
    export RUSTFLAGS="${RUSTFLAGS-} -Crelro-level=partial -Clink-arg=-Wl,-z,now"
    use_profile
    # link-hot-code.sh needs lld, which is Rust's own linker only on this platform.
    cargo rustc --release --locked --bin clotho -- -Cstrip=none -Clinker="$PWD/packaging/optimise/link-hot-code.sh"
    ;;
  Linux*)
    use_old_glibc 2.17
    use_profile
    cargo rustc --release --locked --bin clotho -- -Clinker="$CC"
    ;;
  *)
    MACOSX_DEPLOYMENT_TARGET=11.0 cargo build --release --locked
    ;;
esac
echo "$target/release/clotho"
