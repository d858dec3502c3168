"""Unpacking tar and zip files, keeping times: autotools regenerates whatever looks out of date."""

import bz2
import calendar
import errno
import gzip
import itertools
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from forgebuild.sources.tidy import EARLIEST
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import remove, scratch_folder
from forgebuild.system.stop import Stop

# zipfile raises RuntimeError for a password or an unknown method, and ValueError for odd names.
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error),
    *(EOFError, RuntimeError, ValueError),
)
# What the file system says to names that contradict each other. gzip and bz2 give no number.
_BAD_NAMES = (None, errno.ENAMETOOLONG, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENOENT)
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh.1AY&SY": bz2.open,
    rb"\xfd7zXZ|\x5d\0\0": lzma.open,
}
_APPLE_DOUBLE_MAGIC = b"\x00\x05\x16\x07"
# Well above the largest real source, and low enough to refuse a bomb before it fills a disk.
_MOST_BYTES = 16 << 30
_MOST_FILES = 300_000
_MOST_DEPTH = 200
_MOST_NAME_BYTES = 4096  # Linux's own limit on a path.
# tarfile holds a header in memory whole. A tar's may take this much, and a little for each file.
_MOST_HEADER_BYTES = 1 << 20
_HEADER_BYTES_PER_FILE = 4096
_LATEST = 2**32 - 1  # The year 2106. Not every file system goes further.


class _TooLarge(Exception):
    pass


class _MeteredStream:
    """Refuses to read beyond an allowance, to which listing a tar adds for each of its files."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.seek, self.tell = stream.seek, stream.tell
        self.allowance = _MOST_HEADER_BYTES

    def read(self, size: int) -> bytes:
        self.allowance -= size
        if size < 0 or self.allowance < 0:
            raise ValueError("its names and headers are larger than any real archive's")
        return self._stream.read(size)


def unpack(file: Path, name: str, destination: Path, stop: Stop) -> None:
    """Unpack it so that a single top folder becomes `destination`, or put a plain file there."""
    with scratch_folder(destination.with_name(f"{destination.name}.unpacking")) as scratch:
        try:
            _unpack(file, name, scratch, stop)
        except (_TooLarge, MemoryError):
            raise ForgeError(
                f"{name} unpacks to more than {_MOST_BYTES >> 30} GiB or {_MOST_FILES} files, "
                "or needs more memory for that than there is",
                "If it really is a source, unpack it yourself and give the folder as `path`.",
            ) from None
        except (*_DAMAGE, OSError) as error:
            if isinstance(error, OSError) and error.errno not in _BAD_NAMES:
                raise
            raise ForgeError(
                f"cannot unpack {name}: {str(error)[:300]}",
                "Use a zip file, or a tar with gzip, bzip2, xz or zstd. "
                "With `unpack = false` in the source, the recipe gets the file as it is.",
            ) from error
        _drop_mac_files(scratch)
        children = list(scratch.iterdir())
        has_top = len(children) == 1 and children[0].is_dir() and not children[0].is_symlink()
        (children[0] if has_top else scratch).rename(destination)


def is_archive(file: Path) -> bool:
    return _is_tar(file) or zipfile.is_zipfile(file)


def inside(root: Path, name: str) -> Path:
    """Return the path of `name`, which neither `..` nor a link may lead out of `root`."""
    if len(name) > _MOST_NAME_BYTES:
        raise ForgeError(
            f"{name[:60]}... is a name of more than {_MOST_NAME_BYTES} characters",
            "Check where this source came from.",
        )
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root):
        raise ForgeError(
            f"{name!r} leads outside the source folder", "Check where this source came from."
        )
    if len(path.parts) - len(root.parts) > _MOST_DEPTH:
        raise ForgeError(
            f"{name[:60]}... is more than {_MOST_DEPTH} folders deep",
            "Check where this source came from.",
        )
    return path


def _unpack(file: Path, name: str, root: Path, stop: Stop) -> None:
    """Go by the content, since an address often does not tell the format."""
    if _is_tar(file):
        _require_modest(_tar_sizes(file), stop)
        _untar(file, root, stop)
    elif zipfile.is_zipfile(file):
        _unzip(file, root, stop)
    elif ".tar" in name or name.endswith((".tgz", ".zip")):
        raise tarfile.ReadError("its format is not one that can be read")
    else:
        shutil.copyfile(file, root / name)


@contextmanager
def _decompressed(file: Path) -> Iterator[Any]:
    """Open a file for reading from start to end, through whatever has compressed it."""
    with file.open("rb") as stream:
        start = stream.peek(10)
        if opener := next((o for magic, o in _OPENERS.items() if re.match(magic, start)), None):
            with opener(stream) as plain:
                yield plain
        elif start.startswith(b"\x28\xb5\x2f\xfd"):
            import zstandard

            try:
                yield zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
            except zstandard.ZstdError as error:
                raise tarfile.ReadError(str(error)) from error
        else:
            yield stream


def _is_tar(file: Path) -> bool:
    try:
        with _decompressed(file) as stream:
            tarfile.TarInfo.frombuf(stream.read(tarfile.BLOCKSIZE), "utf-8", "surrogateescape")
    except (*_DAMAGE, OSError):
        return False
    return True


def _members(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yield each member, and keep none: tarfile would hold every header in memory."""
    while member := tar.next():
        tar.members.clear()  # type: ignore[attr-defined]
        yield member


def _drop_mac_files(root: Path) -> None:
    """Remove Finder's notes on other files, which would hide that there is one top folder."""
    for name in ("__MACOSX", ".DS_Store", *(f"._{name}" for name in (".", *os.listdir(root)))):
        if len(os.fsencode(name)) < 256:
            remove(root / name)
    for folder, _, names in os.walk(root):
        for path in (Path(folder, name) for name in names if name.startswith("._")):
            if not path.is_symlink():
                with path.open("rb") as stream:
                    is_note = stream.read(4) == _APPLE_DOUBLE_MAGIC
                if is_note:
                    path.unlink()


def _require_modest(sizes: Iterable[int], stop: Stop) -> None:
    """Judge an archive by its listing, before anything is written."""
    for count, total in enumerate(itertools.accumulate(sizes), 1):
        stop.check()
        if count > _MOST_FILES or total > _MOST_BYTES:
            raise _TooLarge


def _tar_sizes(file: Path) -> Iterator[int]:
    """Yield what each member will take. A hard link is unpacked as a copy."""
    known: dict[int, int] = {}  # By the name's hash, since a name may be long.
    with _decompressed(file) as stream:
        metered: Any = _MeteredStream(stream)
        with tarfile.TarFile(fileobj=metered) as tar:
            for member in _members(tar):
                metered.allowance += _HEADER_BYTES_PER_FILE
                size = abs(member.size)  # A negative one must not make up for the others.
                if member.islnk():
                    size = known.get(hash(os.path.normpath(member.linkname)), 0)
                known[hash(os.path.normpath(member.name))] = size
                yield size


def _untar(file: Path, root: Path, stop: Stop) -> None:
    with _decompressed(file) as stream, tarfile.TarFile(fileobj=stream) as tar:
        for member in _members(tar):
            stop.check()
            if member.isdir():
                inside(root, member.name).mkdir(parents=True, exist_ok=True)
            elif member.issym():
                _vacant(root, member.name).symlink_to(member.linkname)
            elif member.islnk():
                if (original := inside(root, member.linkname)) != inside(root, member.name):
                    shutil.copy2(original, _vacant(root, member.name))
            elif content := tar.extractfile(member):
                _write(_vacant(root, member.name), content, member.mode, member.mtime)


def _unzip(file: Path, root: Path, stop: Stop) -> None:
    with zipfile.ZipFile(file) as archive:
        _require_modest((member.file_size for member in archive.infolist()), stop)
        for member in archive.infolist():
            stop.check()
            is_from_windows, mode = member.create_system == 0, member.external_attr >> 16
            name = member.filename.replace("\\", "/") if is_from_windows else member.filename
            if member.flag_bits & 1:
                raise zipfile.BadZipFile(f"{name} needs a password")
            if name.endswith("/"):
                inside(root, name).mkdir(parents=True, exist_ok=True)
            elif stat.S_ISLNK(mode):
                with archive.open(member) as link:
                    target = link.read(_MOST_NAME_BYTES)  # The system refuses one that long.
                _vacant(root, name).symlink_to(os.fsdecode(target))
            else:
                has_date = 1 <= member.date_time[1] <= 12
                time = calendar.timegm(member.date_time) if has_date else EARLIEST
                _write(_vacant(root, name), archive.open(member), mode, time)


def _vacant(root: Path, name: str) -> Path:
    folder, base = os.path.split(name)
    parent = inside(root, name if base in ("", ".", "..") else folder)
    parent.mkdir(parents=True, exist_ok=True)
    (parent / base).unlink(missing_ok=True)
    return parent / base


def _write(path: Path, stream: IO[bytes], mode: int, time: float) -> None:
    with stream, path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    path.chmod(0o755 if mode & stat.S_IXUSR else 0o644)
    os.utime(path, (max(0, min(_LATEST, time)),) * 2)
