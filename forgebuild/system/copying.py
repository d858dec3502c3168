"""Reproducing files and trees, verified and in parallel.

No copy is a hard link, since writing to it must not reach the original. Paths are plain strings
where there are many, since pathlib would cost the most.
"""

import fcntl
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

from forgebuild.system.errors import ForgeError
from forgebuild.system.files import file_digest, replacing
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Contents, TreeEntry, discard, folders_of, holds, leaves

Item = TypeVar("Item")
Result = TypeVar("Result")
# Writes the regular file of this name to this new path, and returns whether it is as listed.
Write = Callable[[str, str], bool]

_FICLONE = 0x40049409
_BATCH = 32
_BLOCK = 1 << 18
_devices_without_clones: set[int] = set()


def sync_tree(
    folder: Path,
    wanted: Contents,
    write: Write,
    damage: Callable[[str], ForgeError],
    stop: Stop,
    *,
    is_right: Callable[[str, TreeEntry], bool] = holds,
    in_order: bool = False,
    watch: Callable[[list[str], Iterator[str]], Iterable[str]] = lambda missing, written: written,
) -> None:
    """Make a folder of ours hold just the wanted entries. Those that are right keep their times.

    `in_order` is for a source that can only be read from start to end. `watch` gets the missing
    names, and an iterator that writes them as it is consumed, which it must pass on.
    """
    folder.mkdir(parents=True, exist_ok=True)
    present = [name for name, _ in leaves(folder)]
    listed = [name for name in present if name in wanted]
    verdicts = in_parallel(lambda name: is_right(f"{folder}/{name}", wanted[name]), listed)
    right = set(itertools.compress(listed, verdicts))
    for name in present:
        if name not in right:
            discard(folder, name)
    missing = [name for name in wanted if name not in right]
    for name in sorted(folders_of(missing)):
        with suppress(FileExistsError):
            os.mkdir(f"{folder}/{name}")

    def create(name: str) -> str:
        stop.check()
        entry, path = wanted[name], f"{folder}/{name}"
        if entry.kind == "link":
            os.symlink(entry.target, path)
        elif entry.kind == "folder":
            os.mkdir(path)
        elif not write(name, path):
            raise damage(name)
        return name

    for _ in watch(missing, map(create, missing) if in_order else in_parallel(create, missing)):
        pass


def place(entry: TreeEntry, origin: Path, destination: Path) -> None:
    """Copy one entry in place of whatever is there, with a mode that no umask affects."""
    if entry.kind == "folder":
        destination.mkdir(parents=True, exist_ok=True)
        return
    with replacing(destination) as scratch:
        if entry.kind == "link":
            scratch.symlink_to(entry.target)
        else:
            copy_file(str(origin), str(scratch), entry, keep_time=False)
            scratch.chmod(entry.mode)


def copy_file(origin: str, path: str, entry: TreeEntry, *, keep_time: bool) -> bool:
    """Copy a file, by reflink where that works. Return whether the copy is what the entry says."""
    with open(origin, "rb", buffering=0) as source, _new_file(path, entry) as target:
        status = os.fstat(source.fileno())
        if _clone(source.fileno(), target, status.st_dev):
            digest = file_digest(path)
        else:
            digest = _write_all(target, blocks_of(source))
        _set_time(target, entry, status.st_mtime_ns if keep_time else None)
    return digest == entry.sha256


def write_file(path: str, entry: TreeEntry, blocks: Iterable[bytes], time_ns: int | None) -> bool:
    """Write a new file. Return whether it is what the entry says."""
    with _new_file(path, entry) as target:
        digest = _write_all(target, blocks)
        _set_time(target, entry, time_ns)
    return digest == entry.sha256


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, _BLOCK), b"")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Map `work` over `items` in threads, keeping their order.

    System calls and hashing let go of Python's lock, so threads do help.
    """
    if len(items) <= _BATCH:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    batches = [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
    threads = ThreadPoolExecutor(min(16, max(2, len(os.sched_getaffinity(0)))))
    try:
        for results in threads.map(lambda batch: list(map(work, batch)), batches):
            yield from results
    finally:
        threads.shutdown(cancel_futures=True)


@contextmanager
def readable_by_all() -> Iterator[None]:
    """Set the umask for a tree that is meant for other people, whoever writes it."""
    umask = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(umask)


@contextmanager
def _new_file(path: str, entry: TreeEntry) -> Iterator[int]:
    """Create a file without a chmod, so that the umask, ACLs and setgid have their usual say."""
    mode = (0o777 if entry.executable else 0o666) & entry.allowed
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_all(descriptor: int, blocks: Iterable[bytes]) -> str:
    """Write the blocks, and return their checksum."""
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
        while block:
            block = block[os.write(descriptor, block) :]
    return digest.hexdigest()


def _set_time(descriptor: int, entry: TreeEntry, time_ns: int | None) -> None:
    if entry.mtime:
        os.utime(descriptor, (entry.mtime, entry.mtime))
    elif time_ns is not None:
        os.utime(descriptor, ns=(time_ns, time_ns))


def _clone(source: int, target: int, device: int) -> bool:
    if device not in _devices_without_clones:
        with suppress(OSError):
            fcntl.ioctl(target, _FICLONE, source)
            return True
        _devices_without_clones.add(device)
    return False
