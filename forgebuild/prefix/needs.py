"""What a tree's programs and libraries need from the machine that runs them."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec

from forgebuild.prefix.python import files_of_wheels
from forgebuild.system.linkage import Linkage, may_be_elf, read_linkage
from forgebuild.system.units import numbers


class Needs(msgspec.Struct, frozen=True):
    libraries: dict[str, list[str]]  # Each with the files that ask for it.
    versions: dict[str, str]  # The newest of each family that is asked for, as GLIBC: 2.34.
    folders: tuple[str, ...]  # Outside the tree, in which libraries are looked for.


def linkages(root: Path, names: Iterable[str]) -> dict[str, Linkage]:
    """Return how each ELF file among these is linked."""
    found = {}
    for name in filter(may_be_elf, names):
        path = f"{root}/{name}"
        if os.path.isfile(path) and not os.path.islink(path) and (linkage := read_linkage(path)):
            found[name] = linkage
    return found


def needs_of(root: Path, names: Collection[str], linked: dict[str, Linkage]) -> Needs:
    # A wheel for any platform works without its compiled files, as debugpy's does.
    optional = files_of_wheels(root, names, lambda tags: b"linux" not in tags)
    # Wheels rename the libraries that they carry. Once one is loaded, it answers to its soname.
    own = {name.rpartition("/")[2] for name in names} | {each.soname for each in linked.values()}
    libraries: dict[str, list[str]] = {}
    versions: dict[str, tuple[int, ...]] = {}
    for name, linkage in linked.items():
        for library in sorted(set(linkage.needed) - own):
            libraries.setdefault(library, []).append(name)
        for version in () if name in optional else linkage.symbol_versions:
            if found := re.fullmatch(r"(GLIBC|GLIBCXX)_([\d.]+)", version):
                versions[found[1]] = max(versions.get(found[1], ()), numbers(found[2]))
    folders = {e for linkage in linked.values() for e in linkage.entries if e.startswith("/")}
    return Needs(
        libraries=dict(sorted(libraries.items())),
        versions={
            family: ".".join(map(str, newest)) for family, newest in sorted(versions.items())
        },
        folders=tuple(sorted(folders)),
    )
