"""Reading how a 64-bit little-endian ELF file is linked.

By hand, since a general parser took longer over a small package than its compiler did.
"""

import mmap
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

MAGIC = b"\x7fELF"
ARCHIVE_MAGIC = b"!<arch>\n"
LARGEST_PAGE = 1 << 16
# These belong to a GPU's driver, and must match the kernel's half of it.
DRIVER_LIBRARIES = re.compile(r"lib(cuda|nvidia-[\w-]+|nvcuvid|drm_amdgpu)\.so")
_SHT_DYNAMIC, _SHT_DYNSYM, _SHT_VERNEED = 6, 11, 0x6FFFFFFE
_DT_NULL, _DT_NEEDED, _DT_SONAME, DT_RPATH, _DT_RUNPATH = 0, 1, 14, 15, 29
_SHF_ALLOC, _PT_LOAD, _EM_AARCH64 = 2, 1, 183


class _ElfSection(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int
    link: int


class SearchPath(msgspec.Struct, frozen=True):
    text: str
    is_runpath: bool
    tag_at: int
    text_at: int
    room: int


class Linkage(msgspec.Struct, frozen=True):
    machine: int
    soname: str
    needed: tuple[str, ...]
    search_paths: tuple[SearchPath, ...]
    tags_end: int
    opens_libraries: bool  # With dlopen, which also uses the search path.
    symbol_versions: tuple[str, ...]  # Those that it asks for, such as GLIBC_2.28.
    suits_large_pages: bool

    @property
    def entries(self) -> list[str]:
        return [entry for path in self.search_paths for entry in path.text.split(":")]


def with_origin(entry: str, folder: str) -> str:
    """Return a search path's entry as the loader reads it for a file in this folder."""
    return re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: folder, entry)


def mapped(path: Path | str) -> mmap.mmap:
    """Return a file's content, for reading. An empty file raises ValueError."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return mmap.mmap(descriptor, 0, prot=mmap.PROT_READ)
    finally:
        os.close(descriptor)


def may_be_elf(name: str) -> bool:
    """Return false for the kinds of file that make up most of a prefix, so that none is opened."""
    return not name.endswith((".py", ".pyc", ".pyi", ".h", ".hpp"))


def read_linkage(path: Path | str) -> Linkage | None:
    try:
        with mapped(path) as data:
            return _parse(data) if data[:6] == MAGIC + b"\2\1" else None
    except (ValueError, IndexError, OverflowError, struct.error):  # It only starts like a program.
        return None


def unloaded_parts(data: mmap.mmap) -> list[range]:
    """Return the parts of an ELF file or static library that no program sees, such as DWARF."""
    parts = []
    with suppress(ValueError, OverflowError, struct.error):
        for start in _members(data) if data[:8] == ARCHIVE_MAGIC else [0]:
            if data[start : start + 6] == MAGIC + b"\2\1":
                unloaded = (s for s in _sections(data, start) if not s.flags & _SHF_ALLOC)
                parts += [range(start + s.offset, start + s.offset + s.size) for s in unloaded]
    return parts


def machines_in(path: Path) -> set[int]:
    """Return the architectures of an ELF file, or of a static library's members."""
    with suppress(ValueError, struct.error), mapped(path) as data:  # It may be empty, or cut short.
        starts = _members(data) if data[:8] == ARCHIVE_MAGIC else [0]
        objects = (start for start in starts if data[start : start + 4] == MAGIC)
        return {struct.unpack_from("<18xH", data, start)[0] for start in objects}
    return set()


def _members(archive: mmap.mmap) -> Iterator[int]:
    header = len(ARCHIVE_MAGIC)
    while header < len(archive):
        size = abs(int(archive[header + 48 : header + 58]))
        yield header + 60
        header += 60 + size + size % 2


def _sections(data: mmap.mmap, start: int) -> list[_ElfSection]:
    table_at, count = struct.unpack_from("<40xQ12xH", data, start)
    offsets = (start + table_at + 64 * number for number in range(count))
    return [_ElfSection(*struct.unpack_from("<4xIQ8xQQI", data, at)) for at in offsets]


def _parse(data: mmap.mmap) -> Linkage | None:
    sections = _sections(data, 0)
    by_kind = {section.kind: section for section in sections}
    if not (dynamic := by_kind.get(_SHT_DYNAMIC)):
        return None

    def content(section: _ElfSection | None) -> bytes:
        return data[section.offset : section.offset + section.size] if section else b""

    def string(start: int) -> bytes:
        return strings[start : strings.index(0, start)]

    strings, strings_at = content(sections[dynamic.link]), sections[dynamic.link].offset
    tags = list(struct.iter_unpack("<qQ", content(dynamic)))
    tags = tags[: [kind for kind, _ in tags].index(_DT_NULL) + 1]
    # The linker stores a name as the tail of a longer one if it can, and such a tail must stay.
    names = [name for (name,) in struct.iter_unpack("<I20x", content(by_kind.get(_SHT_DYNSYM)))]
    names += [value for kind, value in tags if kind in (_DT_NEEDED, _DT_SONAME)]
    search_paths = []
    for index, (kind, start) in enumerate(tags):
        if kind in (DT_RPATH, _DT_RUNPATH):
            end = start + len(string(start))
            room = min((name - 1 for name in names if start <= name < end), default=end) - start
            at = dynamic.offset + 16 * index, strings_at + start
            text = os.fsdecode(string(start))
            search_paths.append(SearchPath(text, kind == _DT_RUNPATH, *at, room))
    versions = _version_names(content(by_kind.get(_SHT_VERNEED)))
    return Linkage(
        machine=struct.unpack_from("<18xH", data)[0],
        soname="".join(os.fsdecode(string(value)) for kind, value in tags if kind == _DT_SONAME),
        needed=tuple(os.fsdecode(string(value)) for kind, value in tags if kind == _DT_NEEDED),
        search_paths=tuple(search_paths),
        tags_end=dynamic.offset + 16 * len(tags),
        opens_libraries=b"dlopen\0" in strings or b"dlmopen\0" in strings,
        symbol_versions=tuple(os.fsdecode(string(name)) for name in versions),
        suits_large_pages=_suits_large_pages(data),
    )


def _version_names(table: bytes) -> Iterator[int]:
    """Walk a linked list of libraries, each with a linked list of the versions asked of it."""
    library, to_next = 0, len(table)
    while to_next:
        count, to_first, to_next = struct.unpack_from("<2xH4xII", table, library)
        version = library + to_first
        for _ in range(count):
            name, step = struct.unpack_from("<8xII", table, version)
            yield name
            version += step
        library += to_next


def _suits_large_pages(data: mmap.mmap) -> bool:
    machine, table_at, count = struct.unpack_from("<18xH12xQ16xH", data)
    segments = (struct.unpack_from("<I4xQQ24xQ", data, table_at + 56 * n) for n in range(count))
    return machine != _EM_AARCH64 or all(
        alignment >= LARGEST_PAGE and (address - offset) % LARGEST_PAGE == 0
        for kind, offset, address, alignment in segments
        if kind == _PT_LOAD
    )


def is_compiled(path: Path) -> bool:
    """Return whether a file is a program, a library or an object file."""
    with path.open("rb") as stream:
        return stream.read(8).startswith((MAGIC, ARCHIVE_MAGIC))


def is_shared_library(path: str) -> bool:
    with suppress(OSError, ValueError), mapped(path) as data:
        return data[:4] == MAGIC and data[16:18] == b"\3\0"  # Its type is ET_DYN.
    return False
