"""Reading how an ELF file is linked."""

import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

MAGIC = b"\x7fELF"
LARGEST_PAGE = 1 << 16
# These belong to a GPU's driver, and must match the kernel's half of it.
DRIVER_LIBRARIES = re.compile(r"lib(cuda|nvidia-[\w-]+|nvcuvid|drm_amdgpu)\.so")


@dataclass(frozen=True)
class SearchPath:
    text: str
    is_runpath: bool
    tag_at: int
    text_at: int
    room: int


@dataclass(frozen=True)
class Linkage:
    needed: tuple[str, ...]
    search_paths: tuple[SearchPath, ...]
    tags_end: int
    opens_libraries: bool  # With dlopen, which also uses the search path.
    symbol_versions: tuple[str, ...]  # Those that it asks for, such as GLIBC_2.28.
    suits_large_pages: bool

    @property
    def entries(self) -> list[str]:
        return [entry for path in self.search_paths for entry in path.text.split(":")]


def read_linkage(path: Path) -> Linkage | None:
    with path.open("rb") as stream:
        try:
            return _parse(stream)
        except (ELFError, ValueError, struct.error):  # Data that only starts like a program.
            return None


def _parse(stream: IO[bytes]) -> Linkage | None:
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
            at = dynamic["sh_offset"] + 16 * index, strings["sh_offset"] + start
            text = os.fsdecode(string(start))
            search_paths.append(SearchPath(text, kind == "DT_RUNPATH", *at, room))
    return Linkage(
        needed=tuple(os.fsdecode(string(value)) for kind, value in tags if kind == "DT_NEEDED"),
        search_paths=tuple(search_paths),
        tags_end=dynamic["sh_offset"] + 16 * len(tags),
        opens_libraries=b"dlopen\0" in table,
        symbol_versions=_symbol_versions(elf),
        suits_large_pages=elf["e_machine"] != "EM_AARCH64" or _is_aligned(elf),
    )


def _symbol_versions(elf: ELFFile) -> tuple[str, ...]:
    section = elf.get_section_by_name(".gnu.version_r")
    if not isinstance(section, GNUVerNeedSection):
        return ()
    return tuple(version.name for _, versions in section.iter_versions() for version in versions)


def _is_aligned(elf: ELFFile) -> bool:
    return all(
        segment["p_align"] >= LARGEST_PAGE
        and (segment["p_vaddr"] - segment["p_offset"]) % LARGEST_PAGE == 0
        for segment in elf.iter_segments("PT_LOAD")
    )
