"""Local folders as sources. They are copied, and never built in."""

import itertools
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from forgebuild.sources import git
from forgebuild.sources.make_targets import make_targets
from forgebuild.sources.mirror import is_mirror
from forgebuild.sources.tidy import EARLIEST, matches
from forgebuild.spec.stage import Folder
from forgebuild.system.copying import place
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import PARTIAL, real_path
from forgebuild.system.home import Home
from forgebuild.system.linkage import is_compiled
from forgebuild.system.programs import run_program
from forgebuild.system.trees import (
    Contents,
    TreeEntry,
    allowed_bits,
    closed_files,
    describe,
    folders_of,
    holds,
    require_shallow,
    scan,
    usual_bits,
    walk,
)

_NOT_SOURCE = (".git", "__pycache__", ".venv", "forge.lock")
_OURS = (".forgebuild", ".git/forgebuild.json")  # Marks of a prefix, and of a tree for patches.
# A linked folder that is larger than this is taken for data.
_MOST_LINKED_BYTES = 1 << 30
_MOST_LINKED_FILES = 20_000
# The files' own times are in no key, and git does not keep them. So a copy gets fixed ones.
_SOURCE_TIME = 946_684_800  # The year 2000.
_BUILD_FILES = ("CMakeCache.txt", "CMakeFiles", "config.status", "config.cache", "autom4te.cache")
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inc")
_LIBTOOL = (".libs", ".deps")
_SOURCE_SUFFIXES = (
    ".c",
    ".cc",
    ".cpp",
    ".cxx",
    ".C",
    ".cu",
    ".f",
    ".F",
    ".f90",
    ".F90",
    ".s",
    ".S",
)


class Listing(msgspec.Struct, frozen=True):
    """What of a folder is source."""

    contents: Contents = {}
    leftovers: list[str] = []
    unread_links: list[str] = []  # Left out too, since no key would see a change behind them.

    def remarks(self) -> list[str]:
        """Name what the user may have expected to be read."""
        remarks = [
            f"left out {name}, a link to a very large folder or to one above. "
            "The source's `include` takes a large one"
            for name in self.unread_links
        ]
        if names := sorted(self.leftovers):
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            remarks.append(
                f"left out {', '.join(names[:5])}{more}, as ignored by git or built by hand. "
                "The source's `include` takes them"
            )
        return remarks


def read_folder(source: Folder, home: Home) -> Listing:
    listing = Listing()
    _read(source, home, listing, "", (source.path,))
    # What the user has closed to others stays so in the tree, and in what `cp` installs from it.
    files = (name for name, entry in listing.contents.items() if entry.kind == "file")
    modes, usual = {name: os.stat(source.path / name).st_mode for name in files}, usual_bits()
    for name, allowed in closed_files(source.path, modes).items():
        if allowed < usual:
            listing.contents[name] = listing.contents[name].closed_to(allowed)
    return listing


def read_copy(folder: Path) -> Listing:
    """Return the listing that `copy_folder` made this folder from."""
    contents = {
        name: entry.closed_to(allowed_bits(os.lstat(folder / name).st_mode))
        for name, entry in scan(folder).items()
    }
    return Listing(contents)


def _read(source: Folder, home: Home, listing: Listing, at: str, trail: tuple[Path, ...]) -> None:
    """Add the last folder of `trail`, to which links in the earlier ones have led, under `at`."""
    folder = trail[-1]
    leftovers, ours = _Leftovers(folder), (home.root, *_own_output_files())
    left_out: set[Path] = set()

    def is_not_source(path: Path) -> bool:
        # A project is often built from its own top folder, with our output and log inside it.
        if path.name in _NOT_SOURCE or path.name.startswith(PARTIAL) or path in ours:
            return True
        if os.path.isdir(path) and _is_ours(path):
            return True
        name = at + str(path.relative_to(folder))
        if matches(name, source.exclude):
            return True
        require_shallow([name], source.path)
        if not (path.parent in left_out or path in leftovers) or matches(name, source.include):
            return False
        left_out.add(path)
        if any(pattern.lstrip("/").startswith(f"{name}/") for pattern in source.include):
            return False
        listing.leftovers.append(name)
        return True

    for name, entry in scan(folder, is_not_source).items():
        target = real_path(folder / name) if entry.kind == "link" else folder
        is_outside = not target.is_relative_to(folder)
        if is_outside and os.path.isfile(target):
            listing.contents[at + name] = describe(target)
        elif is_outside and os.path.isdir(target):
            is_above = any(each.is_relative_to(target) for each in trail)  # That would never end.
            if is_above and not os.path.isabs(entry.target):
                listing.contents[at + name] = entry  # From the copy, it leads to none of these.
            elif is_above or (not matches(at + name, source.include) and _is_huge(target)):
                listing.unread_links.append(at + name)
            else:
                _read(source, home, listing, f"{at}{name}/", (*trail, target))
        elif not is_outside and os.path.isabs(entry.target):
            # As it is, it would let the build read and write the user's own folder.
            relative = os.path.relpath(target, (folder / name).parent)
            listing.contents[at + name] = TreeEntry("link", target=relative)
        elif entry.kind != "folder" or not any((folder / name).iterdir()):
            # A folder that holds only what is left out is itself left out.
            listing.contents[at + name] = entry


def _is_ours(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in _OURS) or is_mirror(folder)


def _is_huge(folder: Path) -> bool:
    sizes = (status.st_size for _, status in walk(folder, lambda path: path.name in _NOT_SOURCE))
    for count, total in enumerate(itertools.accumulate(sizes), 1):
        if count > _MOST_LINKED_FILES or total > _MOST_LINKED_BYTES:
            return True
    return False


def copy_folder(folder: Path, contents: Contents, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for name, entry in contents.items():
        with suppress(FileNotFoundError):
            place(entry, folder / name, destination / name)
        # Otherwise the result would be stored under the key of other content.
        if not holds(destination / name, entry):
            raise ForgeError(
                f"{folder / name} changed while the source was being read",
                "Run the same command again. If it keeps changing, move it out of the source.",
            )
    targets = make_targets(destination, contents)
    for name in contents:
        time = _fixed_time(destination, name, contents, targets)
        os.utime(destination / name, (time, time), follow_symlinks=False)


def _fixed_time(tree: Path, name: str, contents: Contents, targets: set[str]) -> int:
    """Date what make may have made before its inputs, so that a rule for it runs again.

    A stale parser.c is then never used, and a vendor's library, which has no rule, is. The files of
    autotools share one time, since only their own release of those tools could make them again.
    """
    path = tree / name
    if contents[name].kind == "file" and is_compiled(path):
        return EARLIEST
    if name in targets:
        return _SOURCE_TIME - 7200
    has_template = f"{name}.in" in contents and path.name != "configure"
    if has_template or path.suffix in (*_SOURCE_SUFFIXES, *_HEADER_SUFFIXES):
        return _SOURCE_TIME - 3600
    return _SOURCE_TIME


def _own_output_files() -> list[Path]:
    return [Path(os.path.realpath(f"/proc/self/fd/{descriptor}")) for descriptor in (1, 2)]


class _Leftovers:
    """What a build by hand has left: what git ignores, or a build system plainly wrote."""

    def __init__(self, folder: Path) -> None:
        self._tracked: set[Path] = set()
        self._ignored: set[Path] = set()
        if top := next((p for p in (folder, *folder.parents) if os.path.exists(p / ".git")), None):
            self._ask_git(top, folder)

    def __contains__(self, path: Path) -> bool:
        """Tell whether it is one. A folder has to be asked about before what it holds."""
        if path not in self._tracked and (path in self._ignored or _is_built(path)):
            return True
        if os.path.exists(path / ".git"):
            self._ask_git(path, path)
        return False

    def _ask_git(self, top: Path, folder: Path) -> None:
        def listed(*options: str) -> list[str]:
            env = git.environment() | {"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(top)}
            argv = ["git", "-c", "core.fsmonitor=", "ls-files", "-z", *options]
            return run_program(argv, cwd=folder, env=env).stdout.split("\0")[:-1]

        # A repository that tracks nothing here merely lies above. Its rules are for other files.
        if tracked := listed("--cached"):
            self._tracked |= {folder / name for name in (*tracked, *folders_of(tracked))}
            ignored = listed("--others", "--ignored", "--exclude-standard", "--directory")
            self._ignored |= {folder / name for name in ignored}


def _is_built(path: Path) -> bool:
    def exists(*names: str) -> bool:
        return any(os.path.exists(path.parent / name) for name in names)

    if path.name in (*_BUILD_FILES, *_LIBTOOL) or path.suffix == ".gch":
        return True
    if path.suffix in (".o", ".lo"):
        return exists(*(path.stem + suffix for suffix in _SOURCE_SUFFIXES))
    if not os.path.isdir(path):
        return False
    if path.name == "build" and exists("setup.py", "pyproject.toml"):
        by_setuptools = ("lib", "lib.*", "temp.*", "bdist.*")
        if any(any(path.glob(pattern)) for pattern in by_setuptools):
            return True
    is_configured = exists(f"{path.name}/CMakeCache.txt", f"{path.name}/meson-private")
    return is_configured and not exists(f"{path.name}/CMakeLists.txt")
