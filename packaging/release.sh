#!/bin/sh
# Usage: packaging/release.sh [FOLDER]
# Builds a release archive and, where dpkg-deb is installed, a .deb, into FOLDER (target/dist).
set -eu
out=${1:-$(dirname "$0")/../target/dist}
mkdir -p "$out"
out=$(cd "$out" && pwd)
cd "$(dirname "$0")/.."
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022

clotho=${CARGO_TARGET_DIR:-target}/release/clotho
# hot_code.py reads the link map of lld, which is Rust's own linker on this platform.
if [ "$(uname -sm)" = "Linux x86_64" ] && command -v valgrind >/dev/null && command -v python3 >/dev/null; then
  cargo rustc --release --locked --bin clotho -- -Cstrip=none -Clinker="$PWD/packaging/link-hot-code.sh"
else
  echo "note: with valgrind and python3 on x86-64 Linux, this builds a daemon that idles in half the memory" >&2
  cargo build --release --locked
fi
version=$("$clotho" --version | cut -d' ' -f2)

name=clotho-$version-$(rustc -vV | sed -n 's/^host: //p')
mkdir "$stage/$name"
cp -R "$clotho" README.md LICENSE docs examples "$stage/$name"
tar -C "$stage" -czf "$out/$name.tar.gz" "$name"
echo "$out/$name.tar.gz"

command -v dpkg-deb >/dev/null || exit 0
root=$stage/deb
share=$root/usr/share
mkdir -p "$root/DEBIAN" "$root/usr/bin" "$share/doc/clotho" "$share/bash-completion/completions" \
  "$share/zsh/vendor-completions" "$share/fish/vendor_completions.d"
cp "$clotho" "$root/usr/bin"
cp -R README.md docs examples "$share/doc/clotho"
cp LICENSE "$share/doc/clotho/copyright"
"$clotho" completions bash >"$share/bash-completion/completions/clotho"
"$clotho" completions zsh >"$share/zsh/vendor-completions/_clotho"
"$clotho" completions fish >"$share/fish/vendor_completions.d/clotho.fish"
architecture=$(dpkg --print-architecture)
cat >"$root/DEBIAN/control" <<CONTROL
Package: clotho
Version: $version
Architecture: $architecture
Maintainer: The clotho authors
Section: utils
Priority: optional
Depends: ca-certificates, libc6 (>= $(getconf GNU_LIBC_VERSION | cut -d' ' -f2)), libgcc-s1
Description: one daemon for your MCP servers and logins
 Configure each MCP server once and log in once. Every chat, editor and script gets the same tools.
CONTROL
dpkg-deb --root-owner-group --build "$root" "$out/clotho_${version}_$architecture.deb" >/dev/null
echo "$out/clotho_${version}_$architecture.deb"
