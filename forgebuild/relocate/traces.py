"""What a file still says of the place where it was built, and whether a copy would mind."""

import mmap
import os
import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal, get_args

import msgspec

from forgebuild.relocate.linkage import DRIVER_LIBRARIES, MAGIC, Linkage, read_linkage
from forgebuild.system.trees import folders_of

Breaking = Literal[
    "text", "compiled-path", "link", "search-path", "alignment", "driver", "own-path"
]
Harmless = Literal["flags", "source-name", "comment", "absent-path", "translations", "outside-link"]
Kind = Breaking | Harmless
BREAKING = get_args(Breaking)

# Every work folder has this shape, so a copy can be audited without knowing where it was built.
_WORK = re.compile(rb"/work/[\w.+-]+-[0-9a-f]{12}/tree(?![\w-])")
_PATH_START = re.compile(rb"[\w./+@-]*\Z")
_PATH_REST = re.compile(rb"[\w./+@-]*")
_FLAG = re.compile(r"(^|[\s'\"=,;])(-[ILB]|-isystem ?|-Wl,\S*|-f\w+-prefix-map=|--\w+=['\"]?)\Z")
_SOURCE_FILE = re.compile(r"\.(c|cc|cpp|cxx|cu|h|hh|hpp|inc|f|f90|pyx|pxd|s|y|l|rs)\Z", re.I)
_DOCUMENTS = ("share/doc/*", "share/man/*", "share/info/*", "*.md", "*.rst", "*.log")


class Trace(msgspec.Struct, frozen=True):
    file: str
    kind: Kind
    text: str
    allowed_because: str | None = None

    @property
    def breaks_a_copy(self) -> bool:
        return self.kind in BREAKING and not self.allowed_because


def find_traces(
    root: Path, name: str, exists: Callable[[str], bool], harmless: Mapping[str, str]
) -> list[Trace]:
    """One of each kind. `exists` tells what the prefix holds, and `harmless` what is allowed."""
    reason = next((why for pattern, why in harmless.items() if fnmatch(name, pattern)), None)
    first: dict[Kind, str] = {}
    for kind, text in _in_entry(root, name, exists):
        first.setdefault(kind, text)
    return [Trace(name, k, text, reason if k in BREAKING else None) for k, text in first.items()]


def _in_entry(root: Path, name: str, exists: Callable[[str], bool]) -> Iterator[tuple[Kind, str]]:
    path = root / name
    if path.is_symlink():
        target = os.readlink(path)
        if _WORK.search(os.fsencode(target)):
            yield "link", target
        elif not exists(os.path.normpath(os.path.join(os.path.dirname(name), target))):
            yield "outside-link", target
    elif path.is_file() and path.stat().st_size and not name.endswith(".pyc"):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if data[:4] == MAGIC and (linkage := read_linkage(path)):
                yield from _in_linkage(linkage)
                if DRIVER_LIBRARIES.match(path.name):
                    yield "driver", "it must be the host's own, to match the kernel"
            yield from _in_data(name, data, exists)


def _in_linkage(linkage: Linkage) -> Iterator[tuple[Kind, str]]:
    for entry in linkage.entries:
        if entry[:1] not in ("/", "$") or _WORK.search(os.fsencode(entry)):
            yield "search-path", entry or "(empty)"
    if not linkage.suits_large_pages:
        yield "alignment", "it cannot be loaded where pages are 64 KiB"


def _in_data(
    name: str, data: mmap.mmap, exists: Callable[[str], bool]
) -> Iterator[tuple[Kind, str]]:
    is_text = b"\0" not in data[:8192]
    for found in _WORK.finditer(data):
        line = re.split(rb"[\0\n]", data[max(0, found.start() - 1024) : found.start()])[-1]
        lead = _PATH_START.search(line)
        tail = _PATH_REST.match(data[found.end() : found.end() + 1024])
        assert lead and tail
        start = lead.start() + max(0, lead[0].find(b"/") if b"/" in lead[0] else len(lead[0]))
        before, rest = os.fsdecode(line[:start]), os.fsdecode(tail[0])
        kind = _judge(name, before, rest, is_text, exists)
        yield kind, os.fsdecode(line[start:] + found[0]) + rest


def _judge(name: str, before: str, rest: str, is_text: bool, exists: Callable[[str], bool]) -> Kind:
    """`before` is what precedes the path on its line, and `rest` what follows the work folder."""
    _, folder, inside = (*rest.split("/", 2), "", "")[:3]
    is_installed = folder == "prefix" and exists(os.path.normpath(inside))
    is_data = is_installed and inside.startswith(("share/", "etc/", "libexec/")) and "." in inside
    if _FLAG.search(before) and not is_data:
        return "flags"
    if _SOURCE_FILE.search(rest) and not (is_data or (is_installed and is_text)):
        return "source-name"
    if is_text:
        is_prose = before.lstrip().startswith(("# ", "//", "/*", "* "))
        return "comment" if is_prose or any(fnmatch(name, d) for d in _DOCUMENTS) else "text"
    if folder != "prefix":  # Mostly debugging information. The checks catch what is really read.
        return "source-name"
    if inside.startswith("share/locale"):
        return "translations"
    return "compiled-path" if is_installed else "absent-path"


def membership(names: Mapping[str, object]) -> Callable[[str], bool]:
    """Tells whether a path is one of these, a folder above one, or one without its suffix."""
    return {
        ".",
        *names,
        *folders_of(names),
        *(name.rpartition(".")[0] for name in names),
    }.__contains__
