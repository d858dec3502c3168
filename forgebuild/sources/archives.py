"""Unpacking tar and zip files, keeping times: autotools regenerates whatever looks out of date."""

import calendar
import itertools
import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from forgebuild.system.errors import ForgeError
from forgebuild.system.files import fresh_folder, remove
from forgebuild.system.stop import Stop

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError)
# Well above the largest real source, and low enough to refuse a bomb before it fills a disk.
_MOST_BYTES = 16 << 30
_MOST_FILES = 300_000


class _TooLarge(Exception):
    pass


def unpack(file: Path, name: str, destination: Path, stop: Stop) -> None:
    """A single top folder becomes `destination`. A file that is no archive is put inside it."""
    scratch = fresh_folder(destination.with_name(f"{destination.name}.unpacking"))
    try:
        if tarfile.is_tarfile(file):
            _untar(file, scratch, stop)
        elif zipfile.is_zipfile(file):
            _unzip(file, scratch, stop)
        elif ".tar" in name or name.endswith((".tgz", ".zip")):
            raise tarfile.ReadError("its format is not one that can be read")
        else:
            shutil.copyfile(file, scratch / name)
    except _TooLarge:
        remove(scratch)
        raise ForgeError(
            f"{name} unpacks to more than {_MOST_BYTES >> 30} GiB or {_MOST_FILES} files",
            "If it really is a source, unpack it yourself and give the folder as `path`.",
        ) from None
    except _DAMAGE as error:
        raise ForgeError(
            f"cannot unpack {name}: {error}", "Use a zip file, or a tar with gzip, bzip2 or xz."
        ) from error
    children = list(scratch.iterdir())
    has_top = len(children) == 1 and children[0].is_dir() and not children[0].is_symlink()
    (children[0] if has_top else scratch).rename(destination)
    remove(scratch)


def inside(root: Path, name: str) -> Path:
    """The path of `name`, which neither `..` nor a link on the way may lead out of `root`."""
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root):
        raise ForgeError(
            f"{name!r} leads outside the source folder", "Check where this source came from."
        )
    return path


def _require_modest(sizes: Iterable[int], stop: Stop) -> None:
    """By the listing, before anything is written."""
    for count, total in enumerate(itertools.accumulate(sizes), 1):
        stop.check()
        if count > _MOST_FILES or total > _MOST_BYTES:
            raise _TooLarge


def _sizes(tar: tarfile.TarFile) -> Iterator[int]:
    """A hard link is unpacked as a copy."""
    known: dict[str, int] = {}
    for member in tar:
        linked = known.get(os.path.normpath(member.linkname), 0) if member.islnk() else 0
        known[os.path.normpath(member.name)] = size = member.size or linked
        yield size


def _untar(file: Path, root: Path, stop: Stop) -> None:
    with tarfile.open(file) as tar:
        _require_modest(_sizes(tar), stop)
        for member in tar:
            stop.check()
            if member.isdir():
                inside(root, member.name).mkdir(parents=True, exist_ok=True)
            elif member.issym():
                _vacant(root, member.name).symlink_to(member.linkname)
            elif member.islnk():
                if (original := inside(root, member.linkname)) != inside(root, member.name):
                    shutil.copy2(original, _vacant(root, member.name))
            elif stream := tar.extractfile(member):
                _write(_vacant(root, member.name), stream, member.mode, member.mtime)


def _unzip(file: Path, root: Path, stop: Stop) -> None:
    with zipfile.ZipFile(file) as archive:
        _require_modest((member.file_size for member in archive.infolist()), stop)
        for member in archive.infolist():
            stop.check()
            mode = member.external_attr >> 16
            if member.is_dir():
                inside(root, member.filename).mkdir(parents=True, exist_ok=True)
            elif stat.S_ISLNK(mode):
                _vacant(root, member.filename).symlink_to(os.fsdecode(archive.read(member)))
            else:
                time = calendar.timegm(member.date_time)
                _write(_vacant(root, member.filename), archive.open(member), mode, time)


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
    os.utime(path, (time, time))
