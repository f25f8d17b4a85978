#!/bin/sh
# Usage: packaging/release.sh [--executable FILE | --combine] [FOLDER]
# Builds clotho for this platform, and writes its packages into FOLDER (target/dist). See docs/installing.md.
#   --executable FILE  packs an executable that build.sh has made already
#   --combine          only writes the packages that span platforms, from the archives in FOLDER
set -eu
here=$(dirname "$0")
target=${CARGO_TARGET_DIR:-$here/../target}

pack() {
  python3 -B "$here/pack" "$@"
}

case ${1-} in
  --combine)
    pack combine "${2:-$target/dist}"
    exit
    ;;
  --executable)
    executable=${2:?name the executable}
    shift 2
    ;;
  -*)
    sed -n '2,5s/^# //p' "$0" >&2
    exit 2
    ;;
  *)
    command -v python3 >/dev/null || { echo "error: a release needs python3, to write the packages" >&2 && exit 1; }
    executable=$("$here/build.sh")
    ;;
esac

pack check "$executable"
pack platform "$executable" "${1:-$target/dist}"
pack combine "${1:-$target/dist}"
