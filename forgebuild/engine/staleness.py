"""Changes that CMake, Meson and ninja do not notice, although they track dependencies."""

import os
import subprocess
from collections.abc import Collection, Iterable
from pathlib import Path

from forgebuild.builders.systems import builder_for
from forgebuild.engine.slot import Slot
from forgebuild.engine.source_tree import synced_source
from forgebuild.engine.watch import work_files
from forgebuild.host.tools import tool
from forgebuild.spec.stage import Stage

_ELF_LINKED_TYPES = (b"\2\0", b"\3\0")  # Programs and shared libraries, but not objects.


def drop_cached_settings(stage: Stage, slot: Slot) -> None:
    """A cached value would outlive a change to an option's default."""
    for name in builder_for(stage).settings_cache:
        (slot.build / name).unlink(missing_ok=True)


def drop_linked(slot: Slot) -> None:
    """A library that is given as `-lname` is no dependency to ninja, so link everything again."""
    sources = synced_source(slot) or {}
    for name in work_files(slot):
        path = slot.work / name
        if name.removeprefix("source/") not in sources and path.is_file() and not path.is_symlink():
            with path.open("rb") as stream:
                head = stream.read(18)
            # CMake cannot do without the programs with which it identified the compiler.
            if (
                head[:4] == b"\x7fELF"
                and head[16:] in _ELF_LINKED_TYPES
                and "/CMakeFiles/" not in name
            ):
                path.unlink()


def drop_shadowed(slot: Slot, added: Iterable[str]) -> None:
    """A new header may hide one of the same name that comes later on the include path."""
    if names := {os.fsencode(os.path.basename(name)) for name in added}:
        for log in [slot.work / name for name in work_files(slot) if name.endswith("/.ninja_deps")]:
            recorded = log.read_bytes()
            if any(name in recorded for name in names):
                for target in _users_of(names, log.parent):
                    target.unlink(missing_ok=True)


def _users_of(names: Collection[bytes], build_folder: Path) -> set[Path]:
    listing = subprocess.run([tool("ninja"), "-t", "deps"], cwd=build_folder, capture_output=True)
    users, target = set(), b""
    for line in listing.stdout.splitlines():
        if not line.startswith(b" "):
            target = line.rpartition(b": #deps")[0]
        elif os.path.basename(line.strip()) in names:
            users.add(build_folder / os.fsdecode(target))
    return users
