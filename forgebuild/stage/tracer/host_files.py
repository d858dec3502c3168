"""Decides from the tracer's log which of the host's files a tree depends on.

A build's record keeps them, and holds only while they are the same. The system's own files count
only on the machine that read them, since nodes often differ in routine fixes.
"""

import os
import re
import site
import sys
import sysconfig
import tempfile
from pathlib import Path

import msgspec

import forgebuild
from forgebuild.host.identity import is_distributions
from forgebuild.spec.catalog import BUNDLED
from forgebuild.stage.tracer.log import Access, read_log
from forgebuild.stage.workdir.slot import Slot
from forgebuild.store.host_file import UNKNOWN, HostFile, describe
from forgebuild.system.linkage import is_shared_library
from forgebuild.system.secrets import masked

Accesses = dict[str, list[Access]]  # By path.

_COMPILER = re.compile(r"cc1(plus)?|f951|[cf]lang.*")
_LINKER = re.compile(r"(.*-)?ld(\..*)?|lld(-\d+)?|mold")
_COMPILER_OR_LINKER = re.compile(f"{_COMPILER.pattern}|{_LINKER.pattern}")
# These list a folder in order to find one name in it.
_SEARCHER = re.compile(rf"{_COMPILER_OR_LINKER.pattern}|[cg]?make|pkg-?conf(ig)?")
_CACHE = re.compile(r"s?ccache")
_NO_INPUT = re.compile(
    r"""^/(dev|proc|sys|run|var/run)/ | ^/etc/ld\.so\.
    | ^/(etc|usr/lib)/(ssl|pki|crypto-policies)/  # Any program that can download reads these.
    | /__pycache__(/|$) | /(site|dist)-packages$ | /\.global-cache$  # The last is cargo's.
    | /share/cmake-[\d.]+/  # The key has CMake's release.
    """,
    re.VERBOSE,
)
_TOOLKIT = re.compile(r"/usr/local/cuda|/opt/(rocm|rh)")  # Clang looks there for every file.


class _Folders(msgspec.Struct, frozen=True):
    """Folders whose files are not simply the host's, as real paths that end in a slash."""

    ours: tuple[str, ...]
    python: tuple[str, ...]  # The Python that runs forgebuild and Meson, with its packages.
    temporary: tuple[str, ...]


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
        if masked(path) == path:  # A record travels with its stage.
            described = systems if _is_systems(path) else others
            described[path] = describe(path) if _holds(path, accesses) else UNKNOWN
    return systems, others


def _holds(path: str, accesses: list[Access]) -> bool:
    return all(access.still_holds(path) for access in accesses)


def _is_systems(path: str) -> bool:
    return is_distributions(path) or os.path.realpath(path).startswith(("/etc/", "/var/lib/"))


def _inputs(slot: Slot) -> Accesses:
    """Return each file that may have shaped the tree, with the accesses through which it did."""
    logged, folders = read_log(slot), _special_folders(slot)
    written = {path for path, accesses in logged.items() if _was_written(path, accesses)}
    written |= set(map(os.path.dirname, written))
    inputs: Accesses = {}
    for path, accesses in sorted(logged.items()):
        counted = [access for access in accesses if _counts(access, path)]
        if path in written:  # The build's own, such as a log or a lock, unless it compiled that.
            first = accesses[0]
            counted = [first] if first in counted and _is_compiled_from(first) else []
        if counted and not _NO_INPUT.search(path) and _is_hosts(path, counted, folders):
            inputs.setdefault(_way_out(path, f"{slot.work_root}/"), []).extend(counted)
    return inputs | _through_links(inputs, logged)


def _counts(access: Access, path: str) -> bool:
    if _CACHE.fullmatch(access.program) or (not access.is_here and _is_systems(path)):
        return False
    match access.kind:
        case "read" | "opened":
            # A shared library is not copied by a link, but loaded when the result runs.
            is_only_linked = _LINKER.fullmatch(access.program) and is_shared_library(path)
            return not (is_only_linked or os.path.isdir(path))
        case "missed":
            return not _TOOLKIT.match(path)
        case "sought":  # Other programs ask about much that decides nothing, such as all of PATH.
            return bool(_COMPILER.fullmatch(access.program)) and not _TOOLKIT.match(path)
        case "listed":
            return not (_SEARCHER.fullmatch(access.program) or _is_systems(path))
        case "ran":  # The key has the compilers, the linker and the programs that are required.
            return not _is_systems(path)
    return False


def _was_written(path: str, accesses: list[Access]) -> bool:
    return any(
        access.kind == "wrote" or (access.kind == "opened" and not access.still_holds(path))
        for access in accesses
    )


def _is_compiled_from(access: Access) -> bool:
    return access.kind == "read" and bool(_COMPILER_OR_LINKER.fullmatch(access.program))


def _is_hosts(path: str, accesses: list[Access], folders: _Folders) -> bool:
    real = f"{os.path.realpath(path)}/"
    is_above = any(folder.startswith(real) for folder in (*folders.ours, *folders.temporary))
    if is_above or real.startswith(folders.ours):
        return False
    if real.startswith(folders.python):
        return any(map(_is_compiled_from, accesses))
    first = next((access for access in accesses if access.ctime), accesses[0])
    is_new = min(first.ctime, first.mtime) > first.run_began
    return not (is_new and real.startswith(folders.temporary))


def _way_out(path: str, tree: str) -> str:
    """Follow the links in the tree, which will be gone, and none of the host's."""
    if path.startswith(tree):
        for link in reversed((Path(path), *Path(path).parents)):
            if link.is_symlink() and str(link).startswith(tree):
                target = os.path.normpath(link.parent / link.readlink())
                return _way_out(target + path.removeprefix(str(link)), tree)
    return path


def _through_links(inputs: Accesses, logged: Accesses) -> Accesses:
    """Name inputs by the linked folder that a compiler was given, since GCC opens real paths."""
    named: Accesses = {}
    for folder, accesses in logged.items():
        programs = (access.program for access in accesses if access.kind == "found")
        if any(map(_COMPILER.fullmatch, programs)) and not _is_systems(folder):
            real = os.path.realpath(folder)
            inside = (path for path in inputs if real != folder and path.startswith(f"{real}/"))
            named |= {folder + path.removeprefix(real): inputs[path] for path in inside}
    return named


def _special_folders(slot: Slot) -> _Folders:
    def real(*paths: str | Path) -> tuple[str, ...]:
        return tuple(f"{os.path.realpath(path)}/" for path in paths)

    python = [sys.executable, sysconfig.get_path("stdlib"), *site.getsitepackages()]
    python += [sys.prefix] if sys.prefix != sys.base_prefix else [site.getusersitepackages()]
    python += [f"{sysconfig.get_path('scripts')}/{name}" for name in ("meson", "patchelf")]
    package = Path(forgebuild.__file__).parent
    return _Folders(
        ours=real(slot.state_folder, slot.work_root, package, BUNDLED / "recipes"),
        python=real(*python),
        temporary=real(tempfile.gettempdir(), "/tmp", "/var/tmp"),
    )
