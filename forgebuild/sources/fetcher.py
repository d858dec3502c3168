"""One interface to every kind of source.

A source's *pin* identifies its content: a checksum, a commit id or a digest of files. Further
words follow that where the recipe makes another tree of the same content.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from forgebuild.sources.access import Access
from forgebuild.sources.archives import inside, unpack
from forgebuild.sources.downloads import Downloads, file_name, pin_of, stays_packed
from forgebuild.sources.folders import Listing, copy_folder, read_copy, read_folder
from forgebuild.sources.lock import Lock
from forgebuild.sources.mirror import Mirror
from forgebuild.sources.repositories import Repositories
from forgebuild.sources.tidy import settle_times
from forgebuild.spec.stage import (
    Archive,
    Folder,
    Repository,
    Source,
    Stage,
    UnlockedList,
    Wheels,
)
from forgebuild.spec.submitted import submitted_source
from forgebuild.system.events import OnBytes, Say
from forgebuild.system.files import data_digest, remove, replacing
from forgebuild.system.home import Home
from forgebuild.system.secrets import without_secrets
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Contents


class Fetcher:
    def __init__(
        self, home: Home, lock: Path, access: Access, stop: Stop, mirror: Mirror | None = None
    ) -> None:
        self._home = home
        self.access = access
        self._stop = stop
        self.lock = Lock(lock, mirror.lock if mirror else None)
        self._downloads = Downloads(home.downloads, access, stop, mirror)
        self._listings: dict[str, Listing] = {}  # Of local folders, by pin.
        self._repositories = Repositories(home.repositories, self.lock, access, stop, mirror)

    def known_pin(self, source: Source) -> str | None:
        """Return the source's pin, or None if it must first be fetched or resolved."""
        match source:
            case Archive():
                return pin_of(source)
            case Repository():
                return self._repositories.known_pin(source)
            case Folder():
                return self._folder_pin(source)
            case Wheels():
                return data_digest(sorted(file.archive.sha256 for file in source.files))
            case UnlockedList():
                return None

    def has(self, source: Source) -> bool:
        """Tell whether there is surely nothing to download, which for git cannot be known."""
        files = (self._downloads.path(archive) for archive in self._archives(source))
        return not isinstance(source, Repository) and all(file.is_file() for file in files)

    def parts(self, source: Source) -> list[Archive | Repository]:
        """List what can be fetched, and can fail, on its own."""
        return [source] if isinstance(source, Repository) else [*self._archives(source)]

    def fetch(
        self,
        source: Source,
        on_bytes: OnBytes,
        *,
        update: bool = False,
        say: Say = lambda text: None,
    ) -> None:
        if isinstance(source, Repository):
            self._repositories.fetch(source, update=update, say=say)
        for archive in self._archives(source):
            self._downloads.fetch(archive, on_bytes, say)

    def downloaded(self, archive: Archive) -> Path:
        return self._downloads.path(archive)

    def describe(self, source: Repository, commit: str) -> str:
        return self._repositories.describe(source, commit)

    def add_to(self, mirror: Mirror, source: Source, *, update: bool) -> None:
        """Copy a fetched source to the mirror, whose pins move only with `update`."""
        if isinstance(source, Repository):
            self._repositories.add_to(mirror, source, update=update)
        for archive in self._archives(source):
            if not self._downloads.is_right(mirror.file(archive.sha256), archive):
                with replacing(mirror.file(archive.sha256)) as scratch:
                    shutil.copyfile(self._downloads.path(archive), scratch)

    def has_intact(self, part: Archive | Repository) -> bool:
        return isinstance(part, Archive) and self._downloads.is_right(self.downloaded(part), part)

    def lay_out(self, stage: Stage, pins: Sequence[str], tree: Path) -> list[str]:
        """Make `tree` the stage's pristine source. Returns remarks on what was left out."""
        remove(tree)
        for placed, pin in zip(stage.sources, pins, strict=True):
            destination = inside(tree, placed.dir)
            remove(destination)
            destination.parent.mkdir(parents=True, exist_ok=True)
            self.unpack(placed.source, pin, destination)
        tree.mkdir(exist_ok=True)
        settle_times(tree)
        listings = (self._listings[pin] for pin in pins if pin in self._listings)
        return [remark for listing in listings for remark in listing.remarks()]

    def unpack(self, source: Source, pin: str, destination: Path) -> None:
        match source:
            case Archive() if stays_packed(source):
                destination.mkdir()
                shutil.copyfile(self._downloads.path(source), destination / file_name(source))
            case Archive():
                unpack(self._downloads.path(source), file_name(source), destination, self._stop)
            case Repository():
                self._repositories.export(source, pin, destination)
            case Folder():
                folder = submitted_source(source) or source.path
                copy_folder(folder, self._listings[pin].contents, destination)
            case Wheels():
                destination.mkdir()
                for file in source.files:
                    shutil.copyfile(self._downloads.path(file.archive), destination / file.name)

    def folder_contents(self, pin: str) -> Contents | None:
        """Return the files of a local source that has been read."""
        return self._listings[pin].contents if pin in self._listings else None

    def _folder_pin(self, source: Folder) -> str:
        copy = submitted_source(source)
        listing = read_copy(copy) if copy else read_folder(source, self._home)
        self._listings[pin := data_digest(listing.contents)] = listing
        return pin

    def _archives(self, source: Source) -> list[Archive]:
        if isinstance(source, Archive):
            return [source]
        return [file.archive for file in source.files] if isinstance(source, Wheels) else []


def locations(source: Source) -> list[str]:
    """Say where a source comes from, in words that hold no credential and no index's address."""
    match source:
        case Archive():
            registries = (("pypi", source.pypi), ("debian", source.debian))
            named = [f"{registry}:{name}" for registry, name in registries if name]
            urls = [source.written_as] if source.written_as else source.urls
            return [*named, *map(without_secrets, urls)]
        case Repository():
            url = source.written_as if "${" in source.written_as else source.url
            return [f"git:{without_secrets(url)}@{source.ref}"]
        case Folder():
            return [str(source.path)]
        case Wheels():
            return [f"pypi:{file.name}" for file in source.files]
        case UnlockedList():
            return [f"pypi:{line}" for line in source.requirements]
