"""Single files: atomic writes, digests and versioned JSON records."""

import errno
import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from forgebuild.system.errors import Damaged, InputError
from forgebuild.system.secrets import masked

FORMAT = 1
PARTIAL = ".forgebuild-partial-"
_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")  # In JSON, after any escaped backslashes.

Record = TypeVar("Record")


class LaterFormat(InputError):
    """A record that a later forgebuild wrote. It is not damaged, and must be left alone."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch name that takes `path`'s place in one step, if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(PARTIAL + os.urandom(6).hex())
    try:
        yield scratch
        scratch.replace(path)
    finally:
        remove(scratch)


def remove_partial_files(folder: Path) -> None:
    """Remove what `replacing` left when it was killed. Only for the folder's sole writer."""
    for path in folder.glob(f"{PARTIAL}*"):
        remove(path)


def flush(path: Path) -> None:
    """Sync one file or folder to its disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        raise _not_synced(path, error.errno or errno.EIO) from error
    finally:
        os.close(descriptor)


def flush_file_system(folder: Path) -> None:
    """Sync the folder's whole file system: one call in place of thousands of `flush`."""
    import ctypes

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise _not_synced(folder, ctypes.get_errno())
    finally:
        os.close(descriptor)


def _not_synced(path: Path, number: int) -> OSError:
    return OSError(number, f"{os.strerror(number)}, while syncing to disk", str(path))


def write_durably(path: Path, text: str, *, may_hold_secrets: bool = False) -> None:
    """Replace a file, on disk. One that needs a secret to do its job is closed to others."""
    with replacing(path) as scratch:
        if may_hold_secrets and masked(text) != text:
            scratch.touch(0o600)
        scratch.write_text(text, encoding="utf-8")
        flush(scratch)
    flush(path.parent)


def record_text(record: object, indent: int | None = None) -> str:
    text = json.dumps({"format": FORMAT, **msgspec.to_builtins(record)}, indent=indent) + "\n"
    # A quoted log may hold a NUL, which `read_record` would take for damage.
    return _NUL.sub(r"\1\\ufffd", text) if r"\u0000" in text else text


def write_record(
    path: Path, record: object, indent: int | None = None, *, may_hold_secrets: bool = False
) -> None:
    write_durably(path, record_text(record, indent), may_hold_secrets=may_hold_secrets)


def write_unsynced(path: Path, record: object) -> None:
    """Write a record whose loss in a crash costs nothing. It is still whole or absent."""
    with replacing(path) as scratch:
        scratch.write_text(record_text(record), encoding="utf-8")


def read_record(path: Path, kind: type[Record]) -> Record | None:
    """Return the record in a file, or None if there is no such file."""
    data = read_bytes(path)
    return None if data is None else decode_record(data, kind, path)


def read_bytes(path: Path) -> bytes | None:
    """Return a file's content, or None if it is absent. A pipe or a device is never waited for."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise _damaged(path, "it is not a regular file")
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def decode_record(data: bytes, kind: type[Record], origin: Path) -> Record:
    try:
        fields = _decode(data)
        require_known_format(origin, msgspec.convert(fields["format"], int))
        return msgspec.convert(fields, kind)
    except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise _damaged(origin, error) from error


def _damaged(path: Path, cause: object) -> Damaged:
    return Damaged(
        f"{path} is damaged: {cause}", "Restore it, or delete it and run the command again."
    )


def _decode(data: bytes) -> Any:
    """Return the JSON's value. What no record holds is refused here, and not where it is used."""
    if rb"\u0000" in data and _NUL.search(os.fsdecode(data)):
        raise ValueError("it holds a NUL character")
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:  # It is quicker, but refuses file names that are not UTF-8.
        value = json.loads(data)
    # Raises for NaN, infinity, and text that stands for no bytes.
    os.fsencode(json.dumps(value, ensure_ascii=False, allow_nan=False))
    return value


def read_or_none(path: Path, kind: type[Record]) -> Record | None:
    """Read a record whose loss only means doing some work again: damage counts as absence."""
    try:
        return read_record(path, kind)
    except Damaged:
        return None


def require_known_format(path: Path, number: object) -> None:
    if number != FORMAT:
        raise LaterFormat(
            f"{path} has format {number!r}, and this forgebuild reads format {FORMAT}",
            "Upgrade forgebuild.",
        )


def to_text(data: bytes, errors: str = "surrogateescape") -> str:
    """Decode UTF-8, or the UTF-16 that Windows tools save, and drop a byte order mark.

    By default, bytes that are not UTF-8 survive the trip through `os.fsencode`.
    """
    return data.decode(json.detect_encoding(data), errors)


def file_digest(path: Path | str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as stream:
        while block := stream.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


def data_digest(data: object) -> str:
    canonical = json.dumps(msgspec.to_builtins(data), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def remove(path: Path) -> None:
    """Remove a file, link or tree, even one with read-only folders. It need not exist."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except RecursionError:  # It is too deep for Python.
        import subprocess

        subprocess.run(["rm", "-rf", "--", path], check=True)
    except PermissionError:
        path.chmod(stat.S_IRWXU)
        for child in path.iterdir():
            remove(child)
        path.rmdir()


def fresh_folder(path: Path) -> Path:
    remove(path)
    path.mkdir(parents=True)
    return path


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder. Its name is fixed, so the next run clears what a killed one left."""
    try:
        yield fresh_folder(path)
    finally:
        remove(path)


def owner_of(path: Path) -> str:
    """Return the name of the user who owns a file, or their number where it has none."""
    try:
        return path.owner()
    except KeyError:
        return str(path.stat().st_uid)


def user_path(text: str | Path) -> Path:
    """Return the path with `~` expanded, which no shell does in `--prefix=~/x` or in a file."""
    try:
        return Path(text).expanduser()
    except RuntimeError as error:
        raise InputError(f"{text}: there is no such user", "Correct the path.") from error


def real_path(text: str | Path) -> Path:
    """Resolve a path. Unlike `Path.resolve`, leave a loop of links for the caller to find."""
    return Path(os.path.realpath(user_path(text)))
