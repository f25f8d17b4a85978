#!/bin/sh
# Runs this platform's clotho. With `exec`, no process stays in between to hold memory or to pass on signals.
launcher=$0
while [ -L "$launcher" ]; do
  link=$(readlink "$launcher")
  case $link in
    /*) launcher=$link ;;
    *) launcher=${launcher%/*}/$link ;;
  esac
done

platform=$(uname -sm)
executable=${launcher%/*}/${platform% *}-${platform#* }/clotho
if [ ! -x "$executable" ]; then
  echo "error: this package has no clotho for $platform; build it from source with cargo" >&2
  exit 1
fi
exec "$executable" "$@"
