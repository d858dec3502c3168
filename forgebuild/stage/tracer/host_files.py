"""Decides from the tracer's log which of the host's files a tree depends on.

A build's record keeps them, and holds only while they are the same. The system's own files count
only on the machine that read them, since nodes often differ in routine fixes.
"""

import os
import re
import site
import socket
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import msgspec

import forgebuild
from forgebuild.host.identity import is_distributions
from forgebuild.spec.catalog import BUNDLED
from forgebuild.stage.workdir.journal import clear
from forgebuild.stage.workdir.slot import Slot
from forgebuild.store.host_file import UNKNOWN, HostFile, describe
from forgebuild.system.files import read_bytes
from forgebuild.system.linkage import is_shared_library

_RUN = re.compile(r"\0run (\d+) ([^\0]*)")
_LINE = re.compile(r"([a-z]+)\t([^\t]*)\t(-?\d+)\t(-?\d+)\t(\d+)\t(/.*)", re.DOTALL)
_NEEDLESS_SLASH = re.compile(r"/\.?(?=/|\Z)")

_COMPILER = re.compile(r"cc1(plus)?|f951|[cf]lang.*")
_LINKER = re.compile(r"(.*-)?ld(\..*)?|lld(-\d+)?|mold")
# These list a folder in order to find one name in it.
_SEARCHER = re.compile(rf"{_COMPILER.pattern}|{_LINKER.pattern}|[cg]?make|pkg-?conf(ig)?")
_CACHE = re.compile(r"s?ccache")
_NO_INPUT = re.compile(r"/(dev|proc|sys|run|var/run)/|/etc/ld\.so\.|(?s:.*)/__pycache__(/|$)")
_TOOLKIT = re.compile(r"/usr/local/cuda|/opt/(rocm|rh)")  # Clang looks there for every file.


class _Access(msgspec.Struct, frozen=True):
    """One line of the log. Times are in nanoseconds, and 0 if the file was not there."""

    kind: str  # read, wrote (or removed), listed, ran, missed (by open) or sought (by stat).
    program: str
    ctime: int
    mtime: int
    size: int
    run_began: int
    is_here: bool  # Whether that run was on this machine.

    def still_holds(self, path: str) -> bool:
        try:
            now = os.stat(path)
        except OSError:
            return not self.ctime
        # Another node's copy has a ctime of its own.
        is_untouched = now.st_ctime_ns == self.ctime or (
            not self.is_here and now.st_ctime_ns < self.run_began
        )
        return is_untouched and (now.st_mtime_ns, now.st_size) == (self.mtime, self.size)


def begin_list(slot: Slot) -> None:
    """Start a fresh tree's log."""
    clear(slot.host_file_log)
    note_run(slot)


def note_run(slot: Slot) -> None:
    """Add a line with the time at which commands begin to run in the tree, and the machine."""
    with slot.host_file_log.open("a") as log:
        log.write(f"\0run {time.time_ns()} {socket.gethostname()}\0")


def changed_meanwhile(slot: Slot) -> list[str]:
    """Return the files that are no longer as a command found them."""
    return [path for path, accesses in _inputs(slot).items() if not _holds(path, accesses)]


def files_read(slot: Slot) -> tuple[dict[str, HostFile], dict[str, HostFile]]:
    """Describe the files that count: the system's, and then the others.

    One that was missing, or that changed meanwhile, matches nothing that is there.
    """
    systems: dict[str, HostFile] = {}
    others: dict[str, HostFile] = {}
    for path, accesses in _inputs(slot).items():
        described = systems if _is_systems(path) else others
        described[path] = describe(path) if _holds(path, accesses) else UNKNOWN
    return systems, others


def _holds(path: str, accesses: list[_Access]) -> bool:
    return all(access.still_holds(path) for access in accesses)


def _is_systems(path: str) -> bool:
    return is_distributions(path) or path.startswith(("/etc/", "/var/lib/"))


def _inputs(slot: Slot) -> dict[str, list[_Access]]:
    """Return each file that may have shaped the tree, with the accesses through which it did."""
    ours = _folders(slot.state_folder, slot.work_root, *_installation())
    temporary = _folders(tempfile.gettempdir(), "/tmp", "/var/tmp")
    tree = f"{slot.work_root}/"
    inputs: dict[str, list[_Access]] = {}
    for path, accesses in sorted(_read_log(slot).items()):
        counted = [access for access in accesses if _counts(access, path)]
        if not counted or _NO_INPUT.match(path):
            continue
        real = f"{os.path.realpath(path)}/"
        is_above_ours = any(folder.startswith(real) for folder in (*ours, *temporary))
        if not (real.startswith(ours) or is_above_ours or _is_own(accesses, real, temporary)):
            inputs.setdefault(_way_out(path, tree), []).extend(counted)
    return inputs


def _way_out(path: str, tree: str) -> str:
    """Follow the links in the tree, which will be gone, and none of the host's."""
    if path.startswith(tree):
        for link in reversed((Path(path), *Path(path).parents)):
            if link.is_symlink() and str(link).startswith(tree):
                target = os.path.normpath(link.parent / link.readlink())
                return _way_out(target + path.removeprefix(str(link)), tree)
    return path


def _counts(access: _Access, path: str) -> bool:
    if _CACHE.fullmatch(access.program) or (not access.is_here and _is_systems(path)):
        return False
    match access.kind:
        case "read":  # A shared library is not copied by a link, but loaded when the result runs.
            return not (_LINKER.fullmatch(access.program) and is_shared_library(path))
        case "missed":
            return not _TOOLKIT.match(path)
        case "sought":  # Other programs ask about much that decides nothing, such as all of PATH.
            return bool(_COMPILER.fullmatch(access.program)) and not _TOOLKIT.match(path)
        case "listed":
            return not (_SEARCHER.fullmatch(access.program) or _is_systems(path))
        case "ran":  # The key has the compilers, the linker and the programs that are required.
            return not _is_systems(path)
    return False


def _is_own(accesses: list[_Access], real: str, temporary: tuple[str, ...]) -> bool:
    """Tell whether the build keeps this file itself, such as a log, a lock or a temporary one."""
    first = next((access for access in accesses if access.ctime), accesses[0])
    if real.startswith(temporary) and first.ctime > first.run_began:
        return True
    was_compiled = first.kind == "read" and _COMPILER.fullmatch(first.program)
    return any(access.kind == "wrote" for access in accesses) and not was_compiled


def _read_log(slot: Slot) -> dict[str, list[_Access]]:
    """Return each path's accesses, with the earliest first."""
    logged: dict[str, list[_Access]] = {}
    _, *runs = _RUN.split(os.fsdecode(read_bytes(slot.host_file_log) or b""))
    for began, machine, text in zip(runs[::3], runs[1::3], runs[2::3], strict=True):
        is_here = machine == socket.gethostname()
        for line in filter(None, map(_LINE.fullmatch, dict.fromkeys(text.split("\0")))):
            kind, program, ctime, mtime, size, path = line.groups()
            access = _Access(kind, program, int(ctime), int(mtime), int(size), int(began), is_here)
            logged.setdefault(_NEEDLESS_SLASH.sub("", path) or "/", []).append(access)
    return logged


def _installation() -> list[str | Path]:
    """Return where forgebuild, its Python and its build tools are. The key has their versions."""
    python = [sys.executable, sysconfig.get_path("stdlib"), *site.getsitepackages()]
    python += [sys.prefix] if sys.prefix != sys.base_prefix else [site.getusersitepackages()]
    scripts = [Path(sysconfig.get_path("scripts"), name) for name in ("meson", "patchelf")]
    return [*python, *scripts, Path(forgebuild.__file__).parent, BUNDLED / "recipes"]


def _folders(*paths: str | Path) -> tuple[str, ...]:
    return tuple(f"{os.path.realpath(path)}/" for path in paths)
