"""One interface to every kind of source.

A source's *pin* identifies its content: a checksum, a commit id or a digest of files.
"""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from forgebuild.sources import pip_lock
from forgebuild.sources.access import Access
from forgebuild.sources.archives import inside, unpack
from forgebuild.sources.downloads import Downloads, OnBytes, file_name
from forgebuild.sources.folders import copy_folder, folder_contents
from forgebuild.sources.repositories import Repositories
from forgebuild.spec.stage import (
    Archive,
    Folder,
    PackageFile,
    PipPackages,
    Repository,
    Source,
    Stage,
    Wheels,
)
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import data_digest, file_digest, remove
from forgebuild.system.home import Home
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Contents

# The .dist-info folders of the stage's dependencies, or None while some are unfinished.
Installed = Callable[[], Sequence[str] | None]


class Fetcher:
    def __init__(self, home: Home, access: Access, stop: Stop) -> None:
        self._home = home
        self._access = access
        self._stop = stop
        self._downloads = Downloads(home.downloads, access)
        self._listings: dict[str, Contents] = {}  # Of local folders, by pin.
        self._repositories = Repositories(home.repositories, home.pins, access, stop)

    def known_pin(self, source: Source, installed: Installed) -> str | None:
        """Changes nothing. None if the source must first be fetched or resolved."""
        match source:
            case Archive():
                return source.sha256
            case Repository():
                return self._repositories.known_commit(source)
            case Folder():
                return self._folder_pin(source.path)
            case Wheels():
                return _files_digest(source.files)
            case PipPackages():
                held = installed()
                files = None if held is None else pip_lock.locked_files(source, held)
                return None if files is None else self._packages_pin(source, files)

    def resolve(self, source: PipPackages, installed: Sequence[str], python: Path) -> None:
        if self._access.offline:
            raise ForgeError(
                f"{source.lock} does not cover the stack's pip list",
                "Build once without --offline, to resolve it.",
            )
        pip_lock.resolve(source, installed, python, self._home)

    def has(self, source: Source) -> bool:
        """Whether there is surely nothing to download. Submodules are only known by fetching."""
        if isinstance(source, Archive):
            return self._downloads.path(source).is_file()
        files = _package_files(source)
        return not isinstance(source, Repository) and all(self.has(f.archive) for f in files)

    def fetch(self, source: Source, on_bytes: OnBytes, *, update: bool = False) -> None:
        if isinstance(source, Archive):
            self._downloads.fetch(source, on_bytes)
        elif isinstance(source, Repository):
            self._repositories.fetch(source, update=update)
        for file in _package_files(source):
            self._downloads.fetch(file.archive, on_bytes)

    def lay_out(self, stage: Stage, pins: Sequence[str], tree: Path) -> None:
        """Make `tree` the stage's pristine source, with its extra sources in place."""
        remove(tree)
        for placed, pin in zip(stage.sources, pins, strict=True):
            destination = inside(tree, placed.dir)
            remove(destination)
            destination.parent.mkdir(parents=True, exist_ok=True)
            self._unpack(placed.source, pin, destination)
        tree.mkdir(exist_ok=True)

    def _unpack(self, source: Source, pin: str, destination: Path) -> None:
        match source:
            case Archive():
                unpack(self._downloads.path(source), file_name(source), destination, self._stop)
            case Repository():
                self._repositories.export(source, pin, destination)
            case Folder():
                copy_folder(source.path, self._listings[pin], destination)
            case Wheels():
                destination.mkdir()
            case PipPackages():
                pip_lock.copy_local_packages(source, destination, self._home)
                now = self._packages_pin(source, _package_files(source))
                if now != pin:
                    raise ForgeError(
                        "a local pip package changed while it was read", "Run it again."
                    )
        for file in _package_files(source):
            shutil.copyfile(self._downloads.path(file.archive), destination / file.name)

    def _folder_pin(self, folder: Path) -> str:
        contents = folder_contents(folder, self._home)
        self._listings[pin := data_digest(contents)] = contents
        return pin

    def _packages_pin(self, source: PipPackages, files: Sequence[PackageFile]) -> str:
        local = [self._folder_pin(p) if p.is_dir() else file_digest(p) for p in source.local]
        return data_digest([_files_digest(files), local])


def _package_files(source: Source) -> Sequence[PackageFile]:
    if isinstance(source, PipPackages):
        return pip_lock.locked_files(source, None) or ()
    return source.files if isinstance(source, Wheels) else ()


def _files_digest(files: Sequence[PackageFile]) -> str:
    return data_digest(sorted(file.archive.sha256 for file in files))
