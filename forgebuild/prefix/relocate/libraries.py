"""Whether the loader will find each library that an ELF file needs, in the tree or on the host."""

import os
import re
import struct
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import msgspec

from forgebuild.system.linkage import (
    DRIVER_LIBRARIES,
    MAGIC,
    Linkage,
    may_be_elf,
    read_linkage,
    with_origin,
)
from forgebuild.system.programs import run_program

# Stands for the tree's place in a path. No host has anything there.
ROOT = "/dev/null/tree"
_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")
_MOST_LINKS = 40
_IN_A_WORK_FOLDER = re.compile(r"/work/[\w.+-]+-[0-9a-f]{12}/")


class FileTree(msgspec.Struct, frozen=True):
    """A prefix, or the stored stages that would make one."""

    folders: Mapping[str, Path]  # Where each name is kept.
    links: Mapping[str, str]

    def on_disk(self, path: str, depth: int = 0) -> str:
        """Return where a path below ROOT leads, by way of the tree's links."""
        parts, here = path.split("/"), "/"
        for position, part in enumerate(parts if path.startswith(ROOT) else (), 1):
            folder, here = here, os.path.normpath(os.path.join(here, part))
            if (target := self.links.get(here.removeprefix(f"{ROOT}/"))) and depth < _MOST_LINKS:
                return self.on_disk(os.path.join(folder, target, *parts[position:]), depth + 1)
        name = here.removeprefix(f"{ROOT}/")
        return f"{self.folders[name]}/{name}" if name in self.folders else path


class Libraries:
    """Those of one tree and of this machine. The caller's LD_LIBRARY_PATH has no say."""

    def __init__(
        self, tree: FileTree, stated_folders: Iterable[str], build_only: Collection[str] = ()
    ) -> None:
        """Note the tree, and the `stated_folders` that `activate` puts on LD_LIBRARY_PATH.

        `build_only` names the files that the build had and the tree lacks. Of a cross build,
        whose host is elsewhere, only those are known to be missing.
        """
        self._tree, self._stated, self._build_only = tree, list(stated_folders), build_only
        self._linkages: dict[str, Linkage | None] = {}

    def missing(self, name: str) -> list[str]:
        """Return the libraries that the file needs and would not get.

        A program in `bin` must reach it by its search path. Any other file may count on whoever
        loads it, as Python's extensions do, so it is enough that the tree has the library.
        """
        path = f"{ROOT}/{name}"
        is_candidate = may_be_elf(name) and name not in self._tree.links
        if not (is_candidate and _machine_of(f"{self._tree.folders[name]}/{name}")):
            return []
        if name.startswith(("bin/", "sbin/")) and ".so" not in name:
            return list(self._unreached(path, [], set()))
        lacking = (library for library, found in self._search(path, []) if not found)
        return [each for each in lacking if each not in self._names and each not in self._sonames]

    def _unreached(self, path: str, inherited: list[str], loaded: set[str]) -> Iterator[str]:
        """Follow a program's libraries through the tree, passing its search path on to them."""
        needed = [pair for pair in self._search(path, inherited) if pair[0] not in loaded]
        loaded.update(library for library, _ in needed)
        for library, found in needed:
            if not found:
                yield library
            elif found.startswith(ROOT):
                yield from self._unreached(found, [*self._search_path(path), *inherited], loaded)

    def _search(self, path: str, inherited: list[str]) -> Iterator[tuple[str, str]]:
        """Yield each needed library with its path, its name if a host has it, or nothing."""
        if not (linkage := self._linkage(path)):
            return
        folders = [*self._search_path(path), *inherited, *self._stated]
        for library in linkage.needed:
            found = self._find(
                with_origin(library, os.path.dirname(path)), folders, linkage.machine
            )
            yield library, found or (library if self._host_has(library, linkage.machine) else "")

    def _search_path(self, path: str) -> list[str]:
        entries = linkage.entries if (linkage := self._linkage(path)) else []
        return [with_origin(entry, os.path.dirname(path)) for entry in entries]

    def _find(self, library: str, folders: Iterable[str], machine: int) -> str:
        """Return a library's path. As the loader does, pass over a file for another kind of CPU."""
        for path in [library] if "/" in library else (f"{folder}/{library}" for folder in folders):
            is_lasting = path.startswith("/") and not _IN_A_WORK_FOLDER.search(path)
            if is_lasting and _machine_of(self._tree.on_disk(path)) == machine:
                return path
        return ""

    def _host_has(self, library: str, machine: int) -> bool:
        if DRIVER_LIBRARIES.match(library):  # Login nodes have no GPU.
            return True
        if machine != _machine_of(sys.executable):
            return library not in self._build_only
        folders = [*_cached_folders().get(library, ()), *_DEFAULT_FOLDERS]
        return bool(self._find(library, folders, machine))

    @cached_property
    def _names(self) -> set[str]:
        paths = (f"{ROOT}/{name}" for name in self._tree.folders if ".so" in name)
        return {os.path.basename(path) for path in paths if _machine_of(self._tree.on_disk(path))}

    @cached_property
    def _sonames(self) -> set[str]:
        """The tree's sonames. Wheels rename their libraries, but a loaded one answers to these."""
        paths = (f"{ROOT}/{name}" for name in self._tree.folders if ".so" in name)
        return {linkage.soname for path in paths if (linkage := self._linkage(path))}

    def _linkage(self, path: str) -> Linkage | None:
        if (real := self._tree.on_disk(path)) not in self._linkages:
            self._linkages[real] = read_linkage(Path(real)) if _machine_of(real) else None
        return self._linkages[real]


def _machine_of(path: str) -> int | None:
    with suppress(OSError, struct.error), open(path, "rb") as stream:
        magic, machine = struct.unpack("<4s14xH", stream.read(20))
        return int(machine) if magic == MAGIC else None
    return None


@cache
def _cached_folders() -> dict[str, list[str]]:
    """Return the folders that the loader's cache has for each library."""
    folders: dict[str, list[str]] = {}
    listing = run_program(["/sbin/ldconfig", "-p"]).stdout
    for library, folder in re.findall(r"(?m)^\t(\S+) .* => (.*)/", listing):
        folders.setdefault(library, []).append(folder)
    return folders
