"""In a batch job, the user's files are read from the copies that `submit` made of them.

A job may wait for days, and must build what was submitted. Whatever turns a reference into a path
passes it through `as_submitted`. Outside a job, every function here returns what it was given.
"""

import os
from functools import cache
from pathlib import Path

import msgspec

from forgebuild.spec.stage import Folder
from forgebuild.system.errors import InputError
from forgebuild.system.files import read_record, real_path

VARIABLE = "FORGEBUILD_SUBMITTED"  # The folder of the copies.
RECORD = "copies.json"


class SourceCopy(msgspec.Struct, frozen=True):
    """A local source folder, with only what a build takes of it."""

    path: str
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    copy: str  # Its name among the copies.
    description: str = ""  # What `git describe` said of it.


class Copies(msgspec.Struct, frozen=True):
    files: frozenset[str]  # Each that a job reads from its copy, even if it did not exist.
    sources: tuple[SourceCopy, ...]
    lock: str  # The digest of the lock file. Empty if there was none.


def place_of_copy(folder: Path, path: Path) -> Path:
    """Return where a file's copy is. The copies lie as the files do, and so find each other."""
    return folder / "files" / (real_path(path.parent) / path.name).relative_to("/")


def as_submitted(path: Path) -> Path:
    """Return the copy of a file if there is one, and otherwise the user's own path."""
    if not (folder := _folder()):
        return path
    path = as_written(path)
    copy = place_of_copy(folder, path)
    return copy if str(as_written(copy)) in read_copies(folder).files else path


def root_as_submitted(root: Path) -> Path:
    """Return the copy of a folder that holds `recipes/`, or that did not hold it yet."""
    folder = _folder()
    return place_of_copy(folder, real_path(as_written(root))) if folder else root


def as_written(path: Path) -> Path:
    """Return the user's own path for that of a copy."""
    folder = _folder()
    if folder and path.is_relative_to(folder / "files"):
        return "/" / path.relative_to(folder / "files")
    return path


def submitted_source(source: Folder) -> Path | None:
    """Return the copy of a local source. What a pip project leaves out may have changed since."""
    if not (folder := _folder()):
        return None
    same = [
        each for each in read_copies(folder).sources if each.path == str(as_written(source.path))
    ]
    same.sort(key=lambda each: (each.include, each.exclude) != (source.include, source.exclude))
    return folder / same[0].copy if same else None


def in_submitted_source(path: Path) -> Path:
    """Return the copy of a path that is a local source or lies in one."""
    if not _folder():
        return path
    for top in (path, *path.parents):
        if copy := submitted_source(Folder(top)):
            return copy / path.relative_to(top)
    return path


def submitted_description(path: Path) -> str | None:
    """Return what git said of the local source that holds a path. None if it was not copied."""
    sources = read_copies(folder).sources if (folder := _folder()) else ()
    holding = (each for each in sources if as_written(path).is_relative_to(each.path))
    nearest = max(holding, key=lambda each: len(each.path), default=None)
    return nearest.description if nearest else None


def _folder() -> Path | None:
    return Path(text) if (text := os.environ.get(VARIABLE)) else None


@cache
def read_copies(folder: Path) -> Copies:
    if not (copies := read_record(folder / RECORD, Copies)):
        raise InputError(f"the submitted files in {folder} are gone", "Submit it again.")
    return copies
