"""ELF search paths become `DT_RPATH` entries relative to `$ORIGIN`.

`DT_RPATH` outranks `LD_LIBRARY_PATH`, so a loaded module cannot substitute its own libpython.
The string is overwritten in place where it fits: growing an ELF file has broken Arm systems
with 64 KiB pages.
"""

import os
import struct
import subprocess
from dataclasses import dataclass
from typing import IO

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from forgebuild.builders.environment import SEARCH_PATH_ROOM
from forgebuild.host.tools import tool
from forgebuild.relocate.place import Place
from forgebuild.system.errors import ForgeError

MAGIC = b"\x7fELF"
_DT_RPATH = 15


@dataclass(frozen=True)
class _SearchPath:
    text: str
    tag_at: int
    text_at: int
    room: int


@dataclass(frozen=True)
class _Linkage:
    needed: tuple[str, ...]
    search_paths: tuple[_SearchPath, ...]


def relocate_elf(place: Place) -> None:
    if not (linkage := _read(place)):
        return
    old = [entry for path in linkage.search_paths for entry in path.text.split(":")]
    by_path = [name for name in linkage.needed if place.in_prefix(name)]
    new = _relative_entries([*old, *map(os.path.dirname, by_path)], linkage.needed, place)
    text = ":".join(new)
    if new != old:
        if (
            len(linkage.search_paths) == 1
            and len(os.fsencode(text)) <= linkage.search_paths[0].room
        ):
            _overwrite(place, linkage.search_paths[0], text)
        else:
            _patchelf(place, "--force-rpath", "--set-rpath", text)
    for name in by_path:  # A library without a soname is recorded by its whole path.
        _patchelf(place, "--replace-needed", name, os.path.basename(name))


def _relative_entries(entries: list[str], needed: tuple[str, ...], place: Place) -> list[str]:
    library_folder = place.prefix / "lib"
    has_own_path = any("ORIGIN" in entry for entry in entries)
    if not has_own_path and any(
        (library_folder / name).exists() for name in needed if "/" not in name
    ):
        entries = [*entries, str(library_folder)]
    kept = []
    for entry in entries:
        if place.in_prefix(entry):
            kept.append(f"$ORIGIN/{place.relative(entry)}".removesuffix("/."))
        elif entry and entry != SEARCH_PATH_ROOM and not place.in_work(entry):
            kept.append(entry)
    # The prefix's own folders go first, so that the host's copy of a library never wins.
    return sorted(dict.fromkeys(kept), key=lambda entry: "ORIGIN" not in entry)


def _read(place: Place) -> _Linkage | None:
    with place.path.open("rb") as stream:
        try:
            return _parse(stream)
        except ELFError:  # Data that only starts like a program.
            return None


def _parse(stream: IO[bytes]) -> _Linkage | None:
    elf = ELFFile(stream)
    dynamic = elf.get_section_by_name(".dynamic")
    if not (isinstance(dynamic, DynamicSection) and elf.elfclass == 64 and elf.little_endian):
        return None
    strings = elf.get_section(dynamic["sh_link"])
    table = strings.data()
    tags = [(tag["d_tag"], tag["d_val"]) for tag in dynamic.iter_tags()]

    def string(start: int) -> bytes:
        return bytes(table[start : table.index(0, start)])

    # The linker stores a name as the tail of a longer one if it can, and such a tail must stay.
    symbols = elf.get_section_by_name(".dynsym")
    names = [name for (name,) in struct.iter_unpack("<I20x", symbols.data() if symbols else b"")]
    names += [value for kind, value in tags if kind in ("DT_NEEDED", "DT_SONAME")]
    search_paths = []
    for index, (kind, start) in enumerate(tags):
        if kind in ("DT_RPATH", "DT_RUNPATH"):
            end = start + len(string(start))
            room = min((name - 1 for name in names if start <= name < end), default=end) - start
            tag_at, text_at = dynamic["sh_offset"] + 16 * index, strings["sh_offset"] + start
            search_paths.append(_SearchPath(os.fsdecode(string(start)), tag_at, text_at, room))
    needed = tuple(os.fsdecode(string(value)) for kind, value in tags if kind == "DT_NEEDED")
    return _Linkage(needed, tuple(search_paths))


def _overwrite(place: Place, old: _SearchPath, text: str) -> None:
    with place.path.open("r+b") as stream:
        stream.seek(old.text_at)
        stream.write(os.fsencode(text).ljust(old.room + 1, b"\0"))
        stream.seek(old.tag_at)
        stream.write(struct.pack("<q", _DT_RPATH))


def _patchelf(place: Place, *arguments: str) -> None:
    done = subprocess.run(
        [tool("patchelf"), *arguments, place.path], capture_output=True, text=True
    )
    if done.returncode:
        raise ForgeError(
            f"cannot set the library search path of {place.name}: {done.stderr.strip()}",
            "Make its link command use $LDFLAGS.",
        )
