"""What a file still says of the place where it was built, and whether a copy would mind."""

import mmap
import os
import re
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal, get_args

import msgspec

from forgebuild.host.toolchain import is_in_a_toolchain
from forgebuild.system.linkage import (
    ARCHIVE_MAGIC,
    DRIVER_LIBRARIES,
    MAGIC,
    Linkage,
    mapped,
    read_linkage,
    unloaded_parts,
)
from forgebuild.system.trees import folders_of, parents

Breaking = Literal[
    "text", "compiled-path", "link", "search-path", "library", "alignment", "driver", "own-path"
]
Harmless = Literal[
    "flags",
    "source-name",
    "comment",
    "absent-path",
    "translations",
    "outside-link",
    "wheel-library",
]
Kind = Breaking | Harmless
BREAKING = get_args(Breaking)

# Every work folder has this shape, so a copy can be audited without knowing where it was built.
_WORK = re.compile(rb"/work/[\w.+-]+-[0-9a-f]{12}/(tree|tools)(?:\.\d+)?(?![\w-])")
# An optimiser stores a string in aligned blocks of 16 bytes, and the remainder elsewhere.
_BLOCK = 16
_CUT_WORK = re.compile(
    rb"/work/[\w.+-]+-(?P<hash>[0-9a-f]{6,})(?P<start>/(tools|tool|too|to|tree|tre|tr|t)?)?"
)
_CUT = "..."
_PATH = re.compile(rb"[\w./+@-]*")
_COMPILER_FLAG = re.compile(r"(^|[\s'\"=,;])(-[ILB]|-isystem ?|-Wl,\S*|-f\w+-prefix-map=)\Z")
_OPTION = re.compile(r"(^|[\s'\"=,;])--[\w-]+=['\"]?\Z")
_PATH_MAP = re.compile(r"-f\w+-prefix-map=\Z")
_HASH_COMMENT = re.compile(r"\s*#(?!!|\s*(define|include|cmakedefine)\b)")
_C_COMMENT = re.compile(r"\s*(//|(/\*|\* )(?!.*\*/))")
_INCLUDE = re.compile(r"\s*#\s*include\b")
_SOURCE_FILE = re.compile(
    r"\.([ch](pp|xx)?|cc|hh|cuh?|hip|in[cl]|ipp|tcc|f|f90|pyx|pxd|s|y|l|rs)\Z", re.IGNORECASE
)
# Where compiled code names installed sources only because it was compiled from them.
_HEADERS = re.compile(r"(^|/)(include|src|site-packages)/|\.(h(pp|xx|h)?|cuh|ipp|tcc|inl)\Z")
# Where a program keeps files that it makes, or whose names it completes.
_OWN_FOLDER = re.compile(r"var(/|\Z)|(share|libexec)/(?!(doc|man|info)(/|\Z)).")
# MakeMaker's second line, for a system that ignores #! and gives the script to a shell.
_PERL_FALLBACK = re.compile(r"\s*eval 'exec \Z")
_DOCUMENTS = (
    "/share/doc/*",
    "/share/man/*",
    "/share/info/*",
    "*.md",
    "*.rst",
    "*.log",
    "*/.packlist",
    "*.dist-info/sboms/*",  # maturin names the folder of each crate there.
    "*/lib*.settings",  # Summaries of their builds: HDF5's and netCDF's, and then Python packages'.
    "*/numpy/*__config__.py",
    "*/scipy/__config__.py",
    "*/contourpy/util/_build_config.py",
)
# Other builds act on every path in these.
_BUILD_SETTINGS = ("*.pc", "*.cmake", "*.mk", "*/Makefile", "*.sh")
# Flags in these are there to be shown. In any other text, something may pass them to a compiler.
_RECORDS = ("*.h", "*.hpp", "*/__config__.py", "*build?info*", "*buildinfo*")


class _Mention(msgspec.Struct, frozen=True):
    """A path into a work folder, within its line or its compiled string."""

    before: str
    folder: str  # `tree` or `tools`.
    rest: str  # The path's remainder.
    after: str

    @property
    def in_prefix(self) -> str | None:
        """The path from the prefix, if it leads there. Of a pattern, only the folder counts."""
        path = os.path.dirname(self.rest) if self.after.startswith(tuple("%*{$")) else self.rest
        _, folder, inside = (*path.split("/", 2), "", "")[:3]
        is_inside = self.folder == "tree" and "prefix" in (folder, self.rest[1:])
        return os.path.normpath(inside.lstrip("/")) if is_inside else None

    @property
    def is_configure_line(self) -> bool:
        """Whether this records how configure was run, which forgebuild does with --libdir too."""
        line = self.before + self.after
        return "--prefix=" in line and "--libdir=" in line

    def is_installed(self, exists: Callable[[str], bool]) -> bool:
        return self.in_prefix is not None and exists(self.in_prefix)

    def is_data(self, exists: Callable[[str], bool]) -> bool:
        folders = ("share/", "etc/", "libexec/")
        return self.is_installed(exists) and str(self.in_prefix).startswith(folders)

    def is_in_own_folder(self, exists: Callable[[str], bool]) -> bool:
        folder = os.path.dirname(self.in_prefix or "")
        return bool(_OWN_FOLDER.match(folder)) and exists(folder)

    def is_flag(self, exists: Callable[[str], bool]) -> bool:
        """Return whether it is an argument for a compiler or configure, and no program's data."""
        is_argument = _COMPILER_FLAG.search(self.before) or _OPTION.search(self.before)
        return bool(is_argument) and not self.is_data(exists)


class Trace(msgspec.Struct, frozen=True):
    file: str
    kind: Kind
    text: str
    allowed_because: str | None = None

    @property
    def breaks_a_copy(self) -> bool:
        return self.kind in BREAKING and not self.allowed_because

    @property
    def name(self) -> str:
        """The text as an excuse names it, which is the same in every work folder."""
        if self.text.endswith(_CUT):
            return f"$FORGE_WORK{_CUT}"
        text = os.fsencode(self.text)
        if not (found := _WORK.search(text)):
            return self.text
        rest = os.fsdecode(text[found.end() :])
        if found[1] == b"tools":
            return f"$FORGE_TOOLS{rest}"
        if rest.startswith("/prefix"):
            return f"$PREFIX{rest.removeprefix('/prefix')}"
        return f"$FORGE_WORK{rest}"

    def excused_by(self, harmless: Mapping[str, str]) -> "Trace":
        """Return the trace with the reason that a recipe's `harmless_traces` gives for it, if any.

        A key is "FILES: TRACE", both patterns. A key without a trace covers every path in those
        files. A missing library is covered only by its exact name.
        """
        for key, reason in harmless.items():
            files, _, named = key.partition(": ")
            if self.kind == "library":
                is_named = self.text == named
            else:
                could_be = self.text.endswith(_CUT) and named.startswith("$")
                is_named = self.kind in BREAKING and (could_be or fnmatch(self.name, named or "*"))
            if is_named and fnmatch(self.file, files):
                return msgspec.structs.replace(self, allowed_because=reason)
        return self


def find_traces(root: Path, name: str, exists: Callable[[str], bool]) -> list[Trace]:
    """Return each trace in a file that would break a copy, and one of each harmless kind.

    `exists` tells what the prefix holds.
    """
    traces: dict[tuple[Kind, str], Trace] = {}
    for kind, text in _in_entry(root, name, exists):
        traces.setdefault((kind, text if kind in BREAKING else ""), Trace(name, kind, text))
    return list(traces.values())


def _in_entry(root: Path, name: str, exists: Callable[[str], bool]) -> Iterator[tuple[Kind, str]]:
    if name.endswith(".pyc"):
        return
    status = os.lstat(path := f"{root}/{name}")
    if stat.S_ISLNK(status.st_mode):
        target = os.readlink(path)
        if _WORK.search(os.fsencode(target)):
            yield "link", target
        elif not exists(os.path.normpath(os.path.join(os.path.dirname(name), target))):
            yield "outside-link", target
    elif stat.S_ISREG(status.st_mode) and status.st_size:
        with mapped(path) as data:
            if data[:4] == MAGIC and (linkage := read_linkage(path)):
                yield from _in_linkage(linkage)
                if DRIVER_LIBRARIES.match(os.path.basename(name)):
                    yield "driver", "it must be the host's own, to match the kernel"
            if data.find(b"/work/") >= 0:
                yield from _in_data(name, data, exists)
                yield from _cut_paths(data)


def _cut_paths(data: mmap.mmap) -> Iterator[tuple[Kind, str]]:
    """Yield each path in compiled code that breaks off within the name of its work folder."""
    if not data[:8].startswith((MAGIC, ARCHIVE_MAGIC)):
        return
    for found in _CUT_WORK.finditer(data):
        path = re.search(rb"/[\w./+@-]*\Z", data[max(0, found.start() - 1024) : found.end()])
        if path and not _WORK.match(data, found.start()):
            # The next block may repeat the hash's end, or happen to go on as the path would.
            is_repeated = len(found["hash"]) > 12 and found["start"] in (b"/tree", b"/tools")
            if is_repeated or len(path[0]) % _BLOCK <= 2:
                yield "compiled-path", os.fsdecode(path[0]) + _CUT


def _in_linkage(linkage: Linkage) -> Iterator[tuple[Kind, str]]:
    for entry in linkage.entries:
        is_of_the_build = _WORK.search(os.fsencode(entry)) or is_in_a_toolchain(entry)
        if entry[:1] not in ("/", "$") or is_of_the_build:
            yield "search-path", entry or "(empty)"
    if not linkage.suits_large_pages:
        yield "alignment", "it cannot be loaded where pages are 64 KiB"


def _in_data(
    name: str, data: mmap.mmap, exists: Callable[[str], bool]
) -> Iterator[tuple[Kind, str]]:
    if not (mentions := list(_WORK.finditer(data))):
        return
    is_text = b"\0" not in data[:8192]
    is_program = data[:2] == b"#!"
    unloaded = unloaded_parts(data)
    for found in mentions:
        line = re.split(rb"[\0\n]", data[max(0, found.start() - 8192) : found.start()])[-1]
        lead = _PATH.match(line[::-1])
        tail = _PATH.match(data[found.end() : found.end() + 1024])
        assert lead and tail
        start = len(line) - lead[0].rfind(b"/") - 1
        after = re.split(
            rb"[\0\n]", data[found.end() + tail.end() : found.end() + 8192], maxsplit=1
        )
        mention = _Mention(*map(os.fsdecode, (line[:start], found[1], tail[0], after[0])))
        if any(found.start() in part for part in unloaded):
            kind: Kind = "source-name"
        elif is_text:
            kind = _judge_text(name, mention, is_program, exists)
        else:
            kind = _judge_compiled(mention, exists)
        yield kind, os.fsdecode(line[start:] + found[0] + tail[0])


def _judge_text(
    name: str, mention: _Mention, is_program: bool, exists: Callable[[str], bool]
) -> Kind:
    if _HASH_COMMENT.match(mention.before) or _is_one_of(name, _DOCUMENTS):
        return "comment"
    is_script = is_program or _is_one_of(name, _BUILD_SETTINGS)
    if _C_COMMENT.match(mention.before) and not is_script:  # There, `* )` is a case's pattern.
        return "comment"
    if is_program and _PERL_FALLBACK.match(mention.before) and mention.in_prefix == "bin/perl":
        return "comment"
    if mention.is_configure_line or _PATH_MAP.search(mention.before):
        return "flags"
    if is_script or _INCLUDE.match(mention.before):
        return "text"
    if _SOURCE_FILE.search(mention.rest) and not mention.is_installed(exists):
        return "source-name"
    if mention.is_flag(exists) and _is_one_of(name, _RECORDS):
        return "flags"
    return "text"


def _judge_compiled(mention: _Mention, exists: Callable[[str], bool]) -> Kind:
    if mention.is_configure_line or mention.is_flag(exists):
        return "flags"
    if mention.folder == "tools":
        return "compiled-path"
    if mention.in_prefix is None:
        # An optimiser may copy a string in overlapping pieces, which garbles the word `prefix`.
        # No ordinary install could rely on a path into any other folder.
        return "compiled-path" if mention.rest.startswith("/p") else "source-name"
    if _SOURCE_FILE.search(mention.rest) and not mention.is_data(exists):
        is_read = mention.is_installed(exists) and not _HEADERS.search(mention.in_prefix)
        return "compiled-path" if is_read else "source-name"
    if mention.in_prefix.startswith("share/locale"):
        return "translations"
    is_used = mention.is_installed(exists) or mention.is_in_own_folder(exists)
    return "compiled-path" if is_used else "absent-path"


def _is_one_of(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(f"/{name}", pattern) for pattern in patterns)


def membership(names: Collection[str], links: Collection[str] = ()) -> Callable[[str], bool]:
    """Return a test for a path being one of these, with or without its suffix, or above one.

    Whatever lies beyond one of the `links` is taken to exist.
    """
    known = {".", *names, *folders_of(names), *(name.rpartition(".")[0] for name in names)}
    return lambda path: path in known or any(folder in links for folder in parents(path))
