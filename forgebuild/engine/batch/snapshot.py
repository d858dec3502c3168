"""Copying all of the user's files that a submission reads. `spec/submitted.py` reads them back."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from forgebuild.engine.request import Request
from forgebuild.sources.folders import copy_folder, read_folder
from forgebuild.spec.config import config
from forgebuild.spec.project_folder import describe_checkout
from forgebuild.spec.stage import Folder
from forgebuild.spec.submitted import (
    RECORD,
    Copies,
    SourceCopy,
    as_written,
    place_of_copy,
    read_copies,
)
from forgebuild.system.files import (
    file_digest,
    flush_file_system,
    real_path,
    write_durably,
    write_record,
)
from forgebuild.system.secrets import masked


def take_snapshot(request: Request, folder: Path) -> None:
    """Copy the request's files into a folder that only the user can open."""
    folder.mkdir(mode=0o700, parents=True)
    lock, files = request.selection.lock, set()
    for path in dict.fromkeys((lock, *_named_files(request), *_catalog_files(request))):
        copy = place_of_copy(folder, path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        files.add(str(real_path(path.parent) / path.name))
        if path.is_file() and not copy.exists():
            shutil.copy(path, copy)
    for word, name in secret_arguments(request).items():
        (folder / name).write_bytes(os.fsencode(word))
    sources = tuple(_copy_sources(request, folder))
    flush_file_system(folder)
    write_record(folder / RECORD, Copies(frozenset(files), sources, _digest(lock)))


def secret_arguments(request: Request) -> dict[str, str]:
    """Return the options that may hold a secret, each with the name of the file that holds it.

    A job reads them from there, since a scheduler keeps its script and may show it to others.
    """
    numbered = enumerate(request.arguments)
    return {word: f"argument-{number}" for number, word in numbered if masked(word) != word}


def return_lock(lock: Path, folder: Path) -> None:
    """Give the user the pins that a job has added, unless their lock has changed meanwhile."""
    own = as_written(lock)
    if own != lock and _digest(own) == read_copies(folder).lock != _digest(lock):
        write_durably(own, lock.read_text(encoding="utf-8"))


def _named_files(request: Request) -> Iterator[Path]:
    selection, pip = request.selection, request.plan.pip
    yield from (file.path for file in selection.lineage)
    yield from selection.profile_files
    yield from config().files.values()
    if pip:
        yield from pip.pip_list.files
        for entry in pip.pip_list.entries:
            if entry.address and entry.address.path and entry.address.path.is_file():
                yield entry.address.path


def _catalog_files(request: Request) -> Iterator[Path]:
    """Yield every recipe and patch, since a compute node may take others than a login node does."""
    for root in request.selection.catalog.roots:
        for top in (root / "recipes", root / "patches"):
            for parent, folders, names in os.walk(top, followlinks=True):
                folders[:] = [name for name in folders if not name.startswith((".", "__"))]
                yield from (Path(parent, name) for name in names if not name.startswith("."))


def _copy_sources(request: Request, folder: Path) -> Iterator[SourceCopy]:
    placed = (placed for stage in request.plan.stages.values() for placed in stage.sources)
    sources = [each.source for each in placed if isinstance(each.source, Folder)]
    for number, source in enumerate(dict.fromkeys(sources)):
        name = f"sources/{number}"
        copy_folder(source.path, read_folder(source, request.home).contents, folder / name)
        description = describe_checkout(source.path)
        yield SourceCopy(str(source.path), source.include, source.exclude, name, description)


def _digest(path: Path) -> str:
    return file_digest(path) if path.is_file() else ""
