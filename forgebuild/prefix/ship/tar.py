"""A prefix as a tar file. Equal prefixes give equal tars."""

import gzip
import hashlib
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from forgebuild.prefix.inventory import Inventory
from forgebuild.prefix.manifest import CHANGES, HISTORY, MANIFEST, read_history
from forgebuild.prefix.ship.formats import EPOCH, Format
from forgebuild.system.events import Emit, Progress
from forgebuild.system.files import record_text
from forgebuild.system.stop import Stop
from forgebuild.system.trees import folders_of


class _Counted:
    def __init__(self, target: IO[bytes]) -> None:
        self._target = target
        self.count = 0

    def write(self, data: bytes) -> None:
        self._target.write(data)
        self.count += len(data)


def write_tar(inventory: Inventory, path: Path, kind: Format, emit: Emit, stop: Stop) -> None:
    """Write the tar, records first, so that `copy` knows what it needs before the files go by."""
    top, files = inventory.manifest.stack, inventory.files
    done, total = 0, sum(entry.size for entry in files.values())
    with _compressed(path, kind) as target:
        stream = _Counted(target)
        for folder in ("", "/.forgebuild"):
            stream.write(_header(top + folder, tarfile.DIRTYPE))
        for name, data in _records(inventory).items():
            header = _header(f"{top}/{name}", tarfile.REGTYPE, 0o644, len(data))
            stream.write(header + data + _padding(len(data)))
        for count, name in enumerate(in_tar_order([*files, *folders_of(files)])):
            if name not in files or files[name].kind == "folder":
                stream.write(_header(f"{top}/{name}", tarfile.DIRTYPE))
            elif files[name].kind == "link":
                stream.write(_header(f"{top}/{name}", tarfile.SYMTYPE, target=files[name].target))
            else:
                _write_file(inventory, name, stream.write, stop)
                done += files[name].size
            if count % 256 == 0:
                emit(Progress("pack", done, total, "B"))
        # tar stops reading at the end of this record, and more would break a pipe into it.
        stream.write(bytes(2 * tarfile.BLOCKSIZE))
        stream.write(bytes(-stream.count % tarfile.RECORDSIZE))


def in_tar_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: name.split("/"))


def _records(inventory: Inventory) -> dict[str, bytes]:
    history = record_text(read_history(inventory.root), indent=1)
    texts = {MANIFEST: inventory.manifest_text, HISTORY: history}
    if inventory.changes:
        texts[CHANGES] = record_text(inventory.changes)
    return {name: text.encode() for name, text in texts.items()}


def _write_file(
    inventory: Inventory, name: str, write: Callable[[bytes], object], stop: Stop
) -> None:
    entry, digest = inventory.files[name], hashlib.sha256()
    time = entry.mtime or EPOCH
    if name in inventory.changes.files and not entry.mtime:
        time = int(os.stat(inventory.origin(name)).st_mtime)  # Its bytecode relies on that.
    path = f"{inventory.manifest.stack}/{name}"
    write(_header(path, tarfile.REGTYPE, entry.mode, entry.size, time))
    for block in inventory.blocks(name):
        stop.check()
        digest.update(block)
        write(block)
    if digest.hexdigest() != entry.sha256:
        raise inventory.damage(name)
    write(_padding(entry.size))


def _header(
    name: str, kind: bytes, mode: int = 0o755, size: int = 0, time: int = EPOCH, target: str = ""
) -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.size, member.mtime = kind, mode, size, time
    member.linkname = target
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


@contextmanager
def _compressed(path: Path, kind: Format) -> Iterator[IO[bytes]]:
    with path.open("wb") as file:
        if kind == "zstd":
            import zstandard

            # The output is the same for any number of threads.
            threads = min(8, len(os.sched_getaffinity(0)))
            compressor = zstandard.ZstdCompressor(level=3, threads=threads, write_checksum=True)
            with compressor.stream_writer(file) as stream:
                yield cast(IO[bytes], stream)
        elif kind == "gzip":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
                yield cast(IO[bytes], zipped)
        else:
            yield file
