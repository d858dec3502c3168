"""Loading environment modules in a shell of their own, to learn what they set.

Lmod and Environment Modules are both driven through the `module` function, the one interface
that they share.
"""

import os
import re
import textwrap
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import msgspec

from forgebuild.system.errors import ForgeError
from forgebuild.system.programs import run_program

SEARCH_PATHS = (
    *("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
    *("PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "CMAKE_LIBRARY_PATH", "CMAKE_INCLUDE_PATH"),
    *("ACLOCAL_PATH", "PYTHONPATH", "PERL5LIB", "XDG_DATA_DIRS"),
)
# The shell's and the module command's own notes, and what only a reader of manuals needs.
_BOOKKEEPING = re.compile(
    r"_.*|SHLVL|PWD|OLDPWD|LMOD_.*|MODULE.*|LOADEDMODULES|.*_modshare|.*_modquar|MANPATH|INFOPATH"
)
# How the module command knows what is loaded, and so what a purge must take away.
MODULE_STATE = re.compile(
    r"LOADEDMODULES|_LMFILES_\w*|_ModuleTable\w+|__LMOD_\w+|__MODULES_\w+|MODULES_LM\w+|\w+_modshare"
)
_MARK = "/dev/null/forgebuild"  # A list's entry that is neither the user's nor a module's.
# Another way to each folder. A module does not add a folder that a list has already, so the user's
# are spelled like this: they still serve the modulefile's commands, and equal none of its own.
_DETOUR = "/proc/self/root"
_PROGRAM_PATHS = ("PATH", "LD_LIBRARY_PATH")
_HIDE_SEARCH_PATHS = "".join(
    f'export {name}="{_MARK}${{{name}:+:${name}}}"; {name}=${{{name}//:\\//:{_DETOUR}/}}\n'
    if name in _PROGRAM_PATHS
    else f"export {name}={_MARK}\n"
    for name in SEARCH_PATHS
)


class Loaded(msgspec.Struct, frozen=True):
    """What loading some modules does."""

    modules: tuple[str, ...]  # By their full names, with those that they loaded in turn.
    paths: dict[str, tuple[str, ...]]  # The folders that each search path gained.
    variables: dict[str, str]
    shell: dict[str, str]  # PATH and LD_LIBRARY_PATH in full, without the modules purged.


class _Trial(msgspec.Struct, frozen=True):
    """One `module load`."""

    before: dict[str, str]
    after: dict[str, str]
    exported: list[str]

    @property
    def changed(self) -> list[str]:
        return [
            name
            for name, value in sorted(self.after.items())
            if name.isascii() and name.isidentifier() and not _BOOKKEEPING.fullmatch(name)
            if name in self.exported or value != self.before.get(name)
        ]

    def value(self, name: str) -> str:
        """Return a variable, without the user's folders if it is a copy of a search path."""
        entries = self.after[name].split(":")
        if _MARK in entries:
            entries = [entry for entry in entries if not entry.startswith((_MARK, _DETOUR))]
        return ":".join(entries).replace(f"{_DETOUR}/", "/")

    def gained(self, name: str) -> tuple[str, ...]:
        old = ["", *self.before.get(name, "").split(":")]
        new = (entry for entry in self.after[name].split(":") if entry not in old)
        return tuple(dict.fromkeys(entry.removeprefix(_DETOUR) for entry in new))


@cache
def load_modules(names: tuple[str, ...], kept: tuple[str, ...] = ()) -> Loaded:
    """Learn what they do in a shell that has none of the variables they set, except the `kept`.

    The user's shell may have them already: from an active prefix, as a job has the login node's
    PATH, or for its own ends. None of that may change a key, or reach a build.
    """
    asked = _load(names, os.environ, "")
    own = [name for name in asked.changed if name not in (*SEARCH_PATHS, *kept)]
    with ThreadPoolExecutor() as pool:
        lists = pool.submit(_lists_among, own, names, asked.before)
        fresh = _load_without(own, names, asked.before)
    paths, variables = {}, {}
    for name in fresh.changed:
        if name in (*SEARCH_PATHS, *lists.result()):
            paths[name] = fresh.gained(name)
        else:
            variables[name] = fresh.value(name)
    sticky = modules_in(fresh.before)
    return Loaded(
        modules=tuple(name for name in modules_in(fresh.after) if name not in sticky),
        paths={name: folders for name, folders in paths.items() if folders},
        variables=variables,
        shell={name: asked.after.get(name, "") for name in _PROGRAM_PATHS},
    )


def modules_in(environment: Mapping[str, str]) -> list[str]:
    return [name for name in environment.get("LOADEDMODULES", "").split(":") if name]


def full_name(name: str, modules: list[str] | tuple[str, ...]) -> str | None:
    """Find the module that `name` stands for: gcc and gcc/13 both find gcc/13.2.0."""
    boundary = "[/.-]" if "/" in name else "/"
    found = [full for full in modules if re.match(rf"{re.escape(name)}({boundary}|$)", full)]
    return min(found, key=len, default=None)


def _load(names: tuple[str, ...], env: Mapping[str, str], preparation: str) -> _Trial:
    script = Path(__file__).with_name("load_modules.sh").read_text()
    done = run_program(["bash", "-c", script, "load", preparation, *names], env=env)
    said = textwrap.shorten(done.stderr, 300, placeholder=" ...")
    # Environment Modules 3 reports a failure only in words.
    if done.status or "ERROR" in done.stderr:
        raise _cannot_load(next((name for name in names if name in said), names[0]), said)
    before, after, exported = done.stdout.split("\0\0")
    trial = _Trial(_variables(before), _variables(after), exported.split())
    for name in names:
        if re.search(r"/\d[^/]*$", name) and not full_name(name, modules_in(trial.after)):
            raise _cannot_load(name, said or "another module took its place")
    return trial


def _load_without(variables: list[str], names: tuple[str, ...], env: dict[str, str]) -> _Trial:
    try:
        return _load(names, env, f"{_HIDE_SEARCH_PATHS}unset {' '.join(variables)}")
    except ForgeError:  # A modulefile cannot do without the old value of one that it sets.
        return _load(names, env, _HIDE_SEARCH_PATHS)


def _lists_among(variables: list[str], names: tuple[str, ...], env: dict[str, str]) -> list[str]:
    """Find the variables that the modules add to, such as NLSPATH, whose old value must stay."""
    if not variables:
        return []
    try:
        after = _load(names, env, "".join(f"export {n}={_MARK}\n" for n in variables)).after
    except ForgeError:  # A modulefile has a use for the old value, and it is not as a list.
        return []
    entries = {name: after.get(name, "").split(":") for name in variables}
    return [name for name, found in entries.items() if _MARK in found and len(found) > 1]


def _variables(listing: str) -> dict[str, str]:
    pairs = (item.partition("=") for item in listing.split("\0"))
    return {name: value for name, _, value in pairs}


def _cannot_load(name: str, reason: str) -> ForgeError:
    return ForgeError(
        f"cannot load the module {name}: {reason}",
        "Choose one that `module avail` lists. It is loaded after a purge, so name the modules "
        "that it needs first, in the profile's compiler.module or modules. "
        f"On this node, MODULEPATH is {os.environ.get('MODULEPATH') or 'not set'}.",
    )
