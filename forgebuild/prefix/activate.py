"""The `activate` script, for bash and zsh. It holds no path, so that a copy needs no fix-up."""

import shlex

from forgebuild.prefix.runtime import PREFIX, Runtime, Setting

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
    if [ -n "${_forge_old_stack-}" ]; then ulimit -S -s "$_forge_old_stack"; fi
    unset _forge_name _forge_old_stack
    unset -f deactivate
    hash -r 2>/dev/null || true
}

for _forge_name in @NAMES@; do
    _forge_save "$_forge_name"
done

export FORGEBUILD_PREFIX="${_forge_file%/*}"
unset PYTHONHOME
"""

_CHECK_CPU = """
_forge_lacks=
if [ "$(uname -m)" != @ARCH@ ]; then
    _forge_lacks=" "@ARCH@
else
    _forge_has=" $(grep -m 1 -E '^(flags|Features)' /proc/cpuinfo || true) "
    for _forge_name in @FEATURES@; do
        case $_forge_has in *" $_forge_name "*) ;; *) _forge_lacks+=" $_forge_name" ;; esac
    done
fi
if [ -n "$_forge_lacks" ]; then
    echo @WARNING@", and this CPU lacks:$_forge_lacks" >&2
fi
"""

_STACK_LIMIT = """
_forge_old_stack=$(ulimit -S -s)
ulimit -S -s @LIMIT@ || true
"""

_TAIL = """
unset _forge_file _forge_name _forge_has _forge_lacks
unset -f _forge_save
hash -r 2>/dev/null || true
"""


def activate_script(runtime: Runtime) -> str:
    names = dict.fromkeys(("FORGEBUILD_PREFIX", "PYTHONHOME", *(s.name for s in runtime.settings)))
    parts = [
        _HEAD.replace("@NAMES@", " ".join(names)),
        _CHECK_CPU.replace("@ARCH@", shlex.quote(runtime.arch))
        .replace("@WARNING@", shlex.quote(runtime.wrong_cpu_warning))
        .replace("@FEATURES@", shlex.join(runtime.cpu_features)),
    ]
    if runtime.compiler_root:
        root, gone = map(shlex.quote, (runtime.compiler_root, runtime.lost_compiler_warning))
        parts.append(f"[ -d {root} ] || echo {gone} >&2\n")
    if runtime.stack_limit_kb:
        parts.append(_STACK_LIMIT.replace("@LIMIT@", str(runtime.stack_limit_kb)))
    return "".join([*parts, "\n", *(f"{_line(s)}\n" for s in runtime.settings), _TAIL])


def posix_settings(runtime: Runtime, prefix: str) -> str:
    """For an image, in which the prefix has a fixed place and the shell need not be bash."""
    head = f"export FORGEBUILD_PREFIX={shlex.quote(prefix)}\n_forge_lacks=\n"
    return head + "".join(f"{_line(setting)}\n" for setting in runtime.settings)


def _line(setting: Setting) -> str:
    name, line = setting.name, f"export {setting.name}={_word(setting.value)}"
    if setting.how == "default":
        line = f'if [ -z "${{{name}-}}" ]; then {line}; fi'
    elif setting.how == "prepend":
        line += f'"${{{name}:+:${name}}}"'
    # On a login node of another kind, a preloaded library would break every command.
    return f'if [ -z "$_forge_lacks" ]; then {line}; fi' if name == "LD_PRELOAD" else line


def _word(value: str) -> str:
    """One shell word, in which `$PREFIX` is the only thing that is not plain text."""
    parts = PREFIX.split(value)
    return '"$FORGEBUILD_PREFIX"'.join(shlex.quote(part) if part else "" for part in parts)
