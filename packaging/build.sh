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

need cargo "to compile"
case $(uname -sm) in
  "Linux x86_64")
    # hot_code.py reads the link map of lld, which is Rust's own linker only on this platform.
    need valgrind "to see which functions a daemon runs"
    need python3 "to put those functions side by side"
    use_old_glibc 2.17
    cargo rustc --release --locked --bin clotho -- -Cstrip=none -Clinker="$PWD/packaging/link-hot-code.sh"
    ;;
  Linux*)
    use_old_glibc 2.17
    cargo rustc --release --locked --bin clotho -- -Clinker="$CC"
    ;;
  *)
    MACOSX_DEPLOYMENT_TARGET=11.0 cargo build --release --locked
    ;;
esac
echo "$target/release/clotho"
