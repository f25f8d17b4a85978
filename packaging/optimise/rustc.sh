#!/bin/sh
# build.sh compiles our own crates through this. Only those that a call runs through get $PROFILE_FLAG: the training
# does not use the others, and a profile would have them compiled for size.
case ${CARGO_CRATE_NAME-},$PROFILE_FLAG in
  clotho_shared,* | clotho_gateway_base,* | clotho_gateway_upstream,* | clotho_gateway_core,* | clotho_gateway_serve,*)
    exec "$@" "$PROFILE_FLAG"
    ;;
  # The executable needs the flag to write its counts.
  clotho,-Cprofile-generate=*) exec "$@" "$PROFILE_FLAG" ;;
  # These need not be fast in the build that is trained.
  clotho_repl,-Cprofile-generate=* | clotho_packaging,-Cprofile-generate=*) exec "$@" -Copt-level=0 ;;
  *) exec "$@" ;;
esac
