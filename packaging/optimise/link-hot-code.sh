#!/bin/sh
# The linker of build.sh. It links once to see which functions a daemon runs, and again with those side by side.
set -eu
trial=$(mktemp -d)
trap 'rm -rf "$trial"' EXIT

"$CC" "$@" -o "$trial/clotho"
python3 -B "$(dirname "$0")/hot_functions.py" "$trial/clotho" >"$trial/hot"
"$CC" "$@" -Wl,--symbol-ordering-file="$trial/hot",--no-warn-symbol-ordering,--strip-all
