"""The `activate` script, for bash and zsh. It holds no path, so that a copy needs no fix-up."""

import re
import shlex
from collections.abc import Mapping

_SEARCH_PATHS = {
    "PATH": "$PREFIX/bin",
    "PKG_CONFIG_PATH": "$PREFIX/lib/pkgconfig:$PREFIX/share/pkgconfig",
    "CMAKE_PREFIX_PATH": "$PREFIX",
}

_HEAD = """\
# Source this file from bash or zsh. `deactivate` undoes it.

if [ -n "${BASH_VERSION-}" ]; then
    _forge_file=${BASH_SOURCE[0]}
elif [ -n "${ZSH_VERSION-}" ]; then
    eval '_forge_file=${(%):-%x}'
else
    echo "activate needs bash or zsh. The programs in bin/ also work without it." >&2
    return 1
fi
_forge_file=$(readlink -f -- "$_forge_file")

if typeset -f deactivate >/dev/null 2>&1; then
    deactivate
fi

# Remember a variable's value, or that it had none.
_forge_save() {
    eval "if [ -n \\"\\${$1+set}\\" ]; then _forge_old_$1=\\$$1; else unset _forge_old_$1; fi"
}

deactivate() {
    for _forge_name in @NAMES@; do
        if eval "[ -n \\"\\${_forge_old_$_forge_name+set}\\" ]"; then
            eval "export $_forge_name=\\"\\$_forge_old_$_forge_name\\""
        else
            unset "$_forge_name"
        fi
        unset "_forge_old_$_forge_name"
    done
    unset _forge_name
    unset -f deactivate
    hash -r 2>/dev/null || true
}

for _forge_name in @NAMES@; do
    _forge_save "$_forge_name"
done

export FORGEBUILD_PREFIX="${_forge_file%/*}"
unset PYTHONHOME
"""

_TAIL = """
unset _forge_file _forge_name
unset -f _forge_save
hash -r 2>/dev/null || true
"""


def activate_script(variables: Mapping[str, str]) -> str:
    names = dict.fromkeys(("FORGEBUILD_PREFIX", "PYTHONHOME", *_SEARCH_PATHS, *variables))
    lines = [f'export {n}={_word(v)}"${{{n}:+:${n}}}"' for n, v in _SEARCH_PATHS.items()]
    lines += [f"export {name}={_word(value)}" for name, value in variables.items()]
    return _HEAD.replace("@NAMES@", " ".join(names)) + "\n".join(lines) + "\n" + _TAIL


def _word(value: str) -> str:
    """One shell word, in which `$PREFIX` is the only thing that is not plain text."""
    parts = re.split(r"\$PREFIX\b|\$\{PREFIX\}", value)
    return '"$FORGEBUILD_PREFIX"'.join(shlex.quote(part) if part else "" for part in parts)
