#!/bin/sh
# The linker of build.sh. It links once to see which functions a daemon runs, and again with those side by side.
# Doing both here saves a second pass of link-time optimisation, which is half of the build.
set -eu
trial=$(mktemp -d)
trap 'rm -rf "$trial"' EXIT

"$CC" "$@" -o "$trial/clotho" -Wl,--no-demangle,-Map="$trial/link.map"
python3 "$(dirname "$0")/hot_code.py" "$trial/clotho" "$trial/link.map" >"$trial/hot-code.ld"
"$CC" "$@" -T"$trial/hot-code.ld" -Wl,--strip-all
