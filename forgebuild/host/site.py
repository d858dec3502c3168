"""What a site's environment modules and compiler folder add to a build's environment."""

import glob
import os
import subprocess
from contextlib import suppress
from functools import cache

from forgebuild.spec.profile import Profile
from forgebuild.system.errors import ForgeError
from forgebuild.system.units import numbers

_LOAD = """
for file in "${MODULESHOME-}/init/bash" /etc/profile.d/modules.sh /etc/profile.d/lmod.sh; do
    if ! type module && [ -r "$file" ]; then . "$file"; fi
done > /dev/null 2>&1
type module > /dev/null 2>&1 || exit
module purge > /dev/null 2>&1
env -0
printf '\\0'
module load "$@" >&2 && env -0
"""


def site_variables(profile: Profile) -> dict[str, str]:
    variables = dict(_module_variables(profile))
    if root := compiler_root(profile):
        for name, folder in (("PATH", "bin"), ("LD_LIBRARY_PATH", "lib64")):
            before = variables.get(name, os.environ.get(name))
            variables[name] = ":".join(filter(None, [f"{root}/{folder}", before]))
    return variables


def compiler_root(profile: Profile) -> str | None:
    if not (pattern := profile.compiler.root):
        return None
    if not (found := glob.glob(pattern)):
        raise ForgeError(
            f"there is no compiler in {pattern}", "Name its folder with --set compiler.root=DIR."
        )
    return max(found, key=numbers)


def pinned_release(profile: Profile) -> list[str]:
    """Settings that spell out the compiler's release, so that a queued build keeps it."""
    pins = []
    if module := profile.compiler.module:
        with suppress(ForgeError):  # The compute nodes may have what this one lacks.
            module = _loaded(module, _module_variables(profile)) or module
        pins.append(f"compiler.module={module}")
    with suppress(ForgeError):
        pins += [f"compiler.root={root}" for root in [compiler_root(profile)] if root]
    return pins


def _module_variables(profile: Profile) -> dict[str, str]:
    module, others = profile.compiler.module, profile.modules
    if module and "/" in module:
        return _load((module, *others))
    if module:
        # No release is named, so the one that is loaded stands, or else the site's default.
        # Where there is no such module, the compiler may be on PATH already.
        with suppress(ForgeError):
            return _load((_loaded(module, dict(os.environ)) or module, *others))
    return _load(others) if others else {}


@cache
def _load(names: tuple[str, ...]) -> dict[str, str]:
    done = subprocess.run(["bash", "-c", _LOAD, "load", *names], capture_output=True)
    before, after = map(_variables, os.fsdecode(done.stdout).partition("\0\0")[::2])
    if missing := [name for name in names if not _loaded(name, after)]:
        said = " ".join(done.stderr.decode(errors="replace").split())[:300]
        raise ForgeError(
            f"cannot load the module {missing[0]}: {said or 'there is no module command'}",
            "Choose one that `module avail` lists, as in --set compiler.module=NAME/VERSION.",
        )
    changed = {n: v for n, v in after.items() if before.get(n) != v and not n.startswith("_")}
    return changed | {"PATH": after["PATH"]}


def _variables(listing: str) -> dict[str, str]:
    return dict(item.partition("=")[::2] for item in listing.split("\0") if item)


def _loaded(name: str, variables: dict[str, str]) -> str | None:
    loaded = variables.get("LOADEDMODULES", "").split(":")
    return next((full for full in loaded if f"{full}/".startswith(f"{name}/")), None)
