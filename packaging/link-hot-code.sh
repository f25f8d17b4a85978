#!/bin/sh
# The linker of release.sh. It links once to see which functions a daemon runs, and again with those side by side.
# Doing both here saves a second pass of link-time optimisation, which is half of the build.
set -eu
trial=$(mktemp -d)
trap 'rm -rf "$trial"' EXIT

cc "$@" -o "$trial/clotho" -Wl,--no-demangle,-Map="$trial/link.map"
python3 "$(dirname "$0")/hot_code.py" "$trial/clotho" "$trial/link.map" >"$trial/hot-code.ld"

# Packed relocations need glibc 2.36.
if [ "$(getconf GNU_LIBC_VERSION | cut -d. -f2)" -ge 36 ]; then
  set -- "$@" -Wl,-z,pack-relative-relocs
fi
cc "$@" -T"$trial/hot-code.ld" -Wl,--strip-all
