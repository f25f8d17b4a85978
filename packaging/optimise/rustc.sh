#!/bin/sh
# build.sh compiles our own crates through this. Only those that a call runs through get $PROFILE_FLAG: the training
# does not use the others, and a profile would have them compiled for size.
case ${CARGO_CRATE_NAME-} in
  clotho | clotho_shared | clotho_gateway_base | clotho_gateway_upstream | clotho_gateway_core | clotho_gateway_serve)
    exec "$@" "$PROFILE_FLAG"
    ;;
esac
case ${CARGO_CRATE_NAME-},$PROFILE_FLAG in
  clotho_*,-Cprofile-generate=*) exec "$@" -Copt-level=0 ;;
  *) exec "$@" ;;
esac
