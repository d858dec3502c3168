#!/usr/bin/env bash
# Installed as DIR/bin/forgebuild. It sets forgebuild up for this kind of node, once, and runs it.
set -euo pipefail
FORGEBUILD_LAUNCHER=$(readlink -f -- "$0")
export FORGEBUILD_LAUNCHER
root=${FORGEBUILD_LAUNCHER%/bin/*}
own=$root/$(uname -m)
current=$own/release-$(cat "$root/release")
if [ ! -e "$own/python" ]; then
    echo "error: forgebuild is not installed for $(uname -m). Run install.sh again." >&2
    exit 1
fi
# Of several nodes that start at once, each installs a whole one, and the first to finish stays.
if [ ! -e "$current" ]; then
    echo "Setting up forgebuild for $(uname -m), once." >&2
    new=$(mktemp -d "$own/venv.XXXXXX")
    chmod go+rX "$new"
    env -u PYTHONHOME -u PYTHONPATH "$own/python" -m venv "$new"
    "$new/bin/python" -I -m pip --isolated --quiet --disable-pip-version-check install \
        --no-index --find-links "$root/wheels" forgebuild >&2
    ln -sT "$new" "$current" 2> /dev/null || rm -rf "$new"
fi
exec "$(readlink -- "$current")/bin/python" -I -m forgebuild "$@"
