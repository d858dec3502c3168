"""Writes a prefix's run-time settings as `activate`, as modulefiles, and for an image.

The logic is in the files beside this one. Here, each setting becomes one call of theirs.
"""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from forgebuild.prefix.runtime import PREFIX, Runtime, Setting

# On another kind of CPU, a preloaded library would break every command.
_NEEDS_THE_RIGHT_CPU = "LD_PRELOAD"


def activate_script(runtime: Runtime) -> str:
    """Return the script that bash and zsh source."""
    cpu = [runtime.arch, runtime.wrong_cpu_warning, *runtime.cpu_features]
    lines = [f"_forge_check_cpu {shlex.join(cpu)}"]
    for folder, warning in runtime.needed_folders.items():
        lines.append(f"_forge_check_folder {shlex.join([folder, warning])}")
    if runtime.stack_limit_kb:
        lines.append(f"_forge_limit_stack {runtime.stack_limit_kb}")
    if runtime.has_own_mpi:
        lines.append(f"_forge_choose_mpi {shlex.quote(runtime.arch)}")
    for setting in runtime.settings:
        for value in _entries(setting):
            line = f"_forge_change {setting.how} {setting.name} {_shell_value(value)}"
            if setting.name == _NEEDS_THE_RIGHT_CPU:
                line = f'if [ -z "$_forge_lacks" ]; then {line}; fi'
            if setting.is_for_own_mpi:
                line = f'if [ -z "${{FORGEBUILD_MPI-}}" ]; then {line}; fi'
            lines.append(line)
    return _filled("activate.sh", lines)


def run_script() -> str:
    """Return the script that runs one command in the activated prefix."""
    return _template("run.sh")


def tcl_module(name: str, runtime: Runtime, path: str) -> str:
    """Return a modulefile for Lmod and Environment Modules, `path` away from its prefix."""
    features = " ".join(map(_tcl_string, runtime.cpu_features))
    cpu = f"{_tcl_string(runtime.arch)} {_tcl_string(runtime.wrong_cpu_warning)} [list {features}]"
    lines = [
        f"module-whatis {_tcl_string(module_summary(name))}",
        f"conflict {_tcl_string(name)}",
        f"set prefix [file normalize [file join $here {_tcl_string(path)}]]",
        f"set suits [check_cpu {cpu}]",
        "setenv FORGEBUILD_PREFIX $prefix",
    ]
    for folder, warning in runtime.needed_folders.items():
        lines.append(f"check_folder {_tcl_string(folder)} {_tcl_string(warning)}")
    if runtime.stack_limit_kb:
        lines.append(f"limit_stack {runtime.stack_limit_kb}")
    if runtime.has_own_mpi:
        lines.append(f"set has_site_mpi [choose_mpi $prefix {_tcl_string(runtime.arch)}]")
    commands = {"set": "setenv", "prepend": "prepend-path", "default": "set_default"}
    for setting in runtime.settings:
        value = "${prefix}".join(map(_tcl_escaped, PREFIX.split(setting.value)))
        line = f'{commands[setting.how]} {setting.name} "{value}"'
        if setting.name == _NEEDS_THE_RIGHT_CPU:
            line = f"if {{$suits}} {{ {line} }}"
        if setting.is_for_own_mpi:
            line = f"if {{!$has_site_mpi}} {{ {line} }}"
        lines.append(line)
    return _filled("module.tcl", lines)


def lua_module(name: str, runtime: Runtime) -> str:
    """Return a modulefile for Lmod, to be put one folder below the prefix."""
    features = ", ".join(map(_lua_string, runtime.cpu_features))
    cpu = f"{_lua_string(runtime.arch)}, {_lua_string(runtime.wrong_cpu_warning)}, {{{features}}}"
    lines = [f"whatis({_lua_string(module_summary(name))})", f"local suits = check_cpu({cpu})"]
    for folder, warning in runtime.needed_folders.items():
        lines.append(f"check_folder({_lua_string(folder)}, {_lua_string(warning)})")
    if runtime.stack_limit_kb:
        lines.append(f"limit_stack({runtime.stack_limit_kb})")
    if runtime.has_own_mpi:
        lines.append(f"local has_site_mpi = choose_mpi({_lua_string(runtime.arch)})")
    commands = {"set": "setenv", "prepend": "prepend_path", "default": "set_default"}
    for setting in runtime.settings:
        value = " .. prefix .. ".join(map(_lua_string, PREFIX.split(setting.value)))
        line = f'{commands[setting.how]}("{setting.name}", {value})'
        if setting.name == _NEEDS_THE_RIGHT_CPU:
            line = f"if suits then {line} end"
        if setting.is_for_own_mpi:
            line = f"if not has_site_mpi then {line} end"
        lines.append(line)
    return _filled("module.lua", lines)


def module_summary(name: str) -> str:
    """Return what `module whatis` shows."""
    return f"{name}, built by forgebuild"


def posix_settings(runtime: Runtime, prefix: str) -> str:
    """Return the settings for an image, which has the prefix in a fixed place, and any shell."""
    lines = [f"export FORGEBUILD_PREFIX={shlex.quote(prefix)}"]
    for setting in runtime.settings:
        name = setting.name
        line = f"export {name}={_shell_value(setting.value)}"
        if setting.how == "default":
            line = f'if [ -z "${{{name}-}}" ]; then {line}; fi'
        elif setting.how == "prepend":
            line += f'"${{{name}:+:${name}}}"'
        lines.append(line)
    return "\n".join(lines) + "\n"


def _template(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def _filled(template: str, lines: Iterable[str]) -> str:
    return re.sub(r"(?m)^\S+ @SETTINGS@$", lambda _: "\n".join(lines), _template(template))


def _entries(setting: Setting) -> list[str]:
    """Split a list, last entry first, so that each can be taken out wherever it is by then."""
    entries = setting.value.split(":")
    is_list = setting.how == "prepend" and all(entries)
    return entries[::-1] if is_list else [setting.value]


def _shell_value(value: str) -> str:
    """Return one shell word, in which `$PREFIX` is the only thing that is not plain text."""
    parts = (shlex.quote(part) if part else "" for part in PREFIX.split(value))
    return '"$FORGEBUILD_PREFIX"'.join(parts) or "''"


def _tcl_string(text: str) -> str:
    return f'"{_tcl_escaped(text)}"'


def _tcl_escaped(text: str) -> str:
    return re.sub(r'[\\"$\[\]{}]', r"\\\g<0>", text).replace("\n", r"\n")


def _lua_string(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
