"""Folders described by their contents, so that they can be compared and reproduced."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from forgebuild.system.errors import InputError
from forgebuild.system.files import file_digest

OPEN_TO_ALL = 0o777
MOST_LEVELS = 200  # Of folders in a prefix. Python's own tools for trees fail at about 1,000.


class TreeEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file, a symbolic link or an empty folder. Other folders are implied by what they hold."""

    kind: Literal["file", "link", "folder"]
    executable: bool = False
    size: Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)] = 0
    sha256: str = ""
    target: str = ""
    # The last two say how a copy is made, and `describe` leaves them out.
    allowed: Literal[0o777, 0o770, 0o700] = 0o777  # The mode bits that it may have.
    mtime: Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)] = 0  # If its bytecode relies on one.

    @property
    def mode(self) -> int:
        return (0o755 if self.executable else 0o644) & self.allowed

    @property
    def content(self) -> "TreeEntry":
        """The entry as `describe` would find it."""
        return TreeEntry(self.kind, self.executable, self.size, self.sha256, self.target)

    def closed_to(self, allowed: int) -> "TreeEntry":
        """Return the entry with no mode bits beyond these. A link or a folder holds no secret."""
        if self.kind != "file" or allowed == OPEN_TO_ALL:
            return self
        return msgspec.structs.replace(self, allowed=self.allowed & allowed)


Contents = dict[str, TreeEntry]
Skip = Callable[[Path], bool]


def leaves(root: Path, skip: Skip | None = None) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield all under `root` but the folders that hold something, by relative name."""
    pending: list[tuple[str, os.DirEntry[str] | None]] = [("", None)] if root.is_dir() else []
    while pending:
        folder, itself = pending.pop()
        with os.scandir(f"{root}/{folder}") as listing:
            children = [child for child in listing if not (skip and skip(Path(child.path)))]
        if itself and not children:
            yield folder, itself
        for child in children:
            name = f"{folder}/{child.name}" if folder else child.name
            if child.is_dir(follow_symlinks=False):
                pending.append((name, child))
            else:
                yield name, child


def walk(root: Path, skip: Skip | None = None) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each file, link and empty folder under `root`, by relative name, with its status."""
    for name, leaf in leaves(root, skip):
        if _can_be_copied(leaf):
            yield name, leaf.stat(follow_symlinks=False)


def names_in(root: Path, skip: Skip | None = None) -> Iterator[str]:
    """Yield the names that `walk` does, with a system call for each folder and none for a file."""
    return (name for name, leaf in leaves(root, skip) if _can_be_copied(leaf))


def _can_be_copied(leaf: os.DirEntry[str]) -> bool:
    return leaf.is_symlink() or leaf.is_file() or leaf.is_dir()


def describe(path: Path | str) -> TreeEntry:
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return TreeEntry("link", target=os.readlink(path))
    if stat.S_ISDIR(status.st_mode):
        return TreeEntry("folder")
    if not stat.S_ISREG(status.st_mode):
        return TreeEntry("file")  # A pipe or a device. With no checksum, it equals nothing listed.
    return TreeEntry("file", bool(status.st_mode & stat.S_IXUSR), status.st_size, file_digest(path))


def scan(root: Path, skip: Skip | None = None) -> Contents:
    return {name: describe(root / name) for name in sorted(names_in(root, skip))}


def holds(path: Path | str, entry: TreeEntry) -> bool:
    """Return whether the path has this content, and is open to no one whom the entry shuts out."""
    try:
        if entry.allowed != OPEN_TO_ALL and os.lstat(path).st_mode & ~entry.allowed & OPEN_TO_ALL:
            return False
        return describe(path) == entry.content
    except (FileNotFoundError, NotADirectoryError):
        return False


def still_holds(path: str, entry: TreeEntry, since: int) -> bool:
    """Return `holds` for a path that held the entry at that time. It is read only if touched."""
    try:
        return is_untouched(os.lstat(path), entry, since) or holds(path, entry)
    except (FileNotFoundError, NotADirectoryError):
        return False


def is_untouched(status: os.stat_result, entry: TreeEntry, since: int) -> bool:
    """Return whether a file is as it was. Its change time tells, which no program can set back."""
    is_file = stat.S_ISREG(status.st_mode) and entry.kind == "file"
    return is_file and status.st_ctime_ns < since and status.st_size == entry.size


def allowed_bits(mode: int) -> int:
    """Return the mode bits that open a copy to no one who could not read a file of this mode."""
    readable = stat.S_IROTH | stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH
    if mode & readable:
        return OPEN_TO_ALL
    return 0o770 if mode & (readable << 3) else 0o700


def usual_bits() -> int:
    """Return the `allowed_bits` of a new file. A file with fewer was closed on purpose."""
    # `os.umask` tells it only by changing it, for every thread.
    umask = Path("/proc/self/status").read_text().partition("\nUmask:")[2].split()[:1]
    return allowed_bits(0o666 & ~int(umask[0], 8)) if umask else OPEN_TO_ALL


def closed_files(root: Path, modes: Mapping[str, int]) -> dict[str, int]:
    """Return the `allowed_bits` of each file that its mode, or a folder's, keeps from someone."""
    folders = {"": OPEN_TO_ALL}
    for name in sorted(folders_of(modes)):
        own = allowed_bits(os.lstat(f"{root}/{name}").st_mode)
        folders[name] = own & folders[name.rpartition("/")[0]]
    bits = {n: allowed_bits(mode) & folders[n.rpartition("/")[0]] for n, mode in modes.items()}
    return {name: allowed for name, allowed in bits.items() if allowed != OPEN_TO_ALL}


def scan_installed(root: Path, names: Iterable[str]) -> Contents:
    """Describe what a build installed. Its umask is fixed, so a closed file is meant to be."""
    contents = {name: describe(f"{root}/{name}") for name in names}
    modes = {name: os.lstat(f"{root}/{name}").st_mode for name in contents}
    for name, allowed in closed_files(root, modes).items():
        contents[name] = contents[name].closed_to(allowed)
    return contents


def discard(root: Path, name: str) -> None:
    """Remove one entry, and the folders that this leaves empty."""
    path = root / name
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        path = path.parent
    while path != root and path.is_dir() and not path.is_symlink() and _is_empty(path):
        path.rmdir()
        path = path.parent


def _is_empty(folder: Path) -> bool:
    with os.scandir(folder) as listing:
        return next(listing, None) is None


def parents(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


def folders_of(names: Iterable[str]) -> set[str]:
    """Return all the folders above these names."""
    direct = {name.rpartition("/")[0] for name in names} - {""}
    return direct.union(*map(parents, direct))


def all_folders(contents: Contents) -> set[str]:
    """Return a tree's folders, the empty ones too."""
    return folders_of(contents) | {name for name, e in contents.items() if e.kind == "folder"}


def is_one_tree(contents: Contents) -> bool:
    """Return whether every path stays inside, clear of `.forgebuild`, with no link on the way."""
    folders = folders_of(contents)
    return (
        contents.keys().isdisjoint(folders)
        and ".forgebuild" not in folders
        and all(n.rpartition("/")[2] not in ("", ".", "..") for n in (*contents, *folders))
        and not any(name.startswith("/") for name in contents)
    )


def require_shallow(names: Iterable[str], origin: object) -> None:
    """Refuse the first name that lies deeper than a prefix may be."""
    for name in names:
        if name.count("/") > MOST_LEVELS:
            raise InputError(
                f"{origin} has more than {MOST_LEVELS} levels of folders, at {name[:60]}...",
                "Make that tree flatter. Something may have copied a folder into itself.",
            )
