#!/bin/bash
# Runs one command with all that `activate` sets: run COMMAND [ARG...]

if [ $# = 0 ]; then
    echo "usage: $0 COMMAND [ARG...]" >&2
    exit 2
fi
_forge_run=$(command -p readlink -f -- "$0")
# shellcheck source=/dev/null
source "${_forge_run%/*}/activate" || exit
exec -- "$@"
