"""The releases of a package that there are to choose from, and their files."""

import os
import shlex
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from packaging.version import Version

from forgebuild.pip.release import Release, parse_version, version_in
from forgebuild.pip.wheels import has_headers, invalid_wheel, metadata_in
from forgebuild.sources import pypi, web
from forgebuild.sources.access import Unavailable
from forgebuild.sources.fetcher import Fetcher
from forgebuild.sources.pip_settings import is_on, words_of
from forgebuild.sources.remote_file import RemoteFile
from forgebuild.sources.repositories import commit_of
from forgebuild.spec.pip_list import PipList, read_pip_list
from forgebuild.spec.project_folder import describe_checkout, may_ask_git
from forgebuild.spec.python_project import Metadata
from forgebuild.spec.requirement import Address, Line
from forgebuild.spec.stage import Archive, Folder, Repository, Source
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Emit, Progress, StepStarted, download_progress
from forgebuild.system.files import file_digest
from forgebuild.system.secrets import without_secrets
from forgebuild.system.stop import Stop

Result = TypeVar("Result")
_REQUESTS_AT_ONCE = 4
_MACHINE_OPTIONS = ("constraint", "no-binary", "only-binary", "all-releases", "only-final")


class UnreadableIndex(ForgeError):
    """Going on without it could lock a stranger's package of the same name."""


class Finder:
    """Several threads may use it. Each answer is worked out once."""

    def __init__(
        self, pip_list: PipList, fetcher: Fetcher, scratch: Path, emit: Emit, stop: Stop
    ) -> None:
        self.is_offline = fetcher.access.offline
        self._pip_list, self._fetcher = pip_list, fetcher
        self._client = pypi.Client(pip_list.indexes, fetcher.access)
        self._scratch, self._emit, self._stop = scratch, emit, stop
        self._threads = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        self._answers: dict[object, Any] = {}
        self._turns: dict[object, threading.Lock] = {}
        self._pages_read = 0
        self._on_bytes = download_progress("pip", emit, stop)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def in_advance(self, work: Callable[[], object]) -> None:
        """Start what will probably be asked for. If it fails, it fails again when it is."""
        self._threads.submit(work)

    def machine_options(self) -> PipList:
        """Return the constraints and the choice of files in the machine's pip configuration."""
        return PipList() if self.is_offline else self._once("options", _machine_options)

    def listed(self, name: str) -> dict[str, list[Release]]:
        """Return the indexes' wheels and sdists, for whichever machine, newest version first."""
        self._stop.check()
        return self._once(("page", name), lambda: self._list(name))

    def at(self, address: Address, *, update: bool) -> Release:
        """Return the release at an address, which has no name or version yet."""
        match address.source:
            case Folder():
                return Release("", "", address=address)
            case Repository():
                self._fetcher.fetch(address.source, self._on_bytes, update=update)
                commit = commit_of(self._fetcher.known_pin(address.source) or "")
                return Release("", "", address=address, commit=commit)
        return Release("", "", address.file_name, address.source.sha256, address=address)

    def checksum(self, release: Release) -> str:
        """Return a file's sha256. It is downloaded only if nothing else can tell."""
        if release.sha256 or not release.file:
            return release.sha256
        return self._once(("checksum", release.identity[1:]), lambda: self._measure(release))

    def path(self, release: Release) -> Path:
        """Return a file's place among the downloads, fetching it if need be."""
        source = self._source(release)
        assert isinstance(source, Archive)
        if not self._fetcher.has(source):
            self._emit(StepStarted("pip", f"fetch {release.file}"))
        self._fetcher.fetch(source, self._on_bytes)
        return self._fetcher.downloaded(source)

    def wheel_metadata(self, release: Release) -> Metadata:
        """Read a wheel's metadata, if possible without the wheel, which may be gigabytes."""
        if found := self.light_metadata(release):
            return found
        with _opened(self.path(release), release) as wheel:
            return Metadata.parse(metadata_in(wheel))

    def light_metadata(self, release: Release) -> Metadata | None:
        """Return a wheel's metadata, or None if that would take the whole wheel's download."""
        return self._once(("metadata", release.identity), lambda: self._read_lightly(release))

    def has_headers(self, release: Release) -> bool:
        with _opened(self._without_download(release) or self.path(release), release) as wheel:
            return has_headers(wheel)

    def unpack(self, release: Release, tree: Path) -> None:
        if release.file:
            self.path(release)
        source = self._source(release)
        self._fetcher.unpack(source, self._fetcher.known_pin(source) or "", tree)

    def describe(self, release: Release) -> str:
        """Return what `git describe` says of a source. Empty if its build will not ask."""
        address = release.address
        if address and isinstance(address.source, Repository):
            told = "" if self.is_offline else self._fetcher.describe(address.source, release.commit)
            return told or release.commit
        if address and address.path and not release.file and may_ask_git(address.path):
            return describe_checkout(address.path)
        return ""

    def _once(self, key: object, work: Callable[[], Result]) -> Result:
        if key not in self._answers:
            with self._turns.setdefault(key, threading.Lock()):
                if key not in self._answers:
                    self._answers[key] = _outcome(work)
        answer: Result | ForgeError = self._answers[key]
        if isinstance(answer, ForgeError):
            raise answer
        return answer

    def _list(self, name: str) -> dict[str, list[Release]]:
        by_number: dict[Version | None, list[Release]] = {}
        for link in self._links(name):
            if version := version_in(link.file, name):
                release = Release(name, version, link.file, link.sha256, link)
                by_number.setdefault(parse_version(version), []).append(release)
        newest_first = sorted(filter(None, by_number), reverse=True)
        return {str(number): by_number[number] for number in newest_first}

    def _links(self, name: str) -> list[pypi.Link]:
        if locked := self._pip_list.locked_files(name):
            return [pypi.Link(f.name, f.archive.urls[0], "", "", f.archive.sha256) for f in locked]
        if self.is_offline:
            return []
        links, problems = self._client.links(name, self._stop.sleep)
        if problems:
            raise UnreadableIndex(
                f"cannot look for {name} in {problems[0]}",
                "Check the list's indexes, pip's configuration and the network, or use a mirror.",
            )
        self._pages_read += 1
        self._emit(Progress("pip", self._pages_read, None, "packages"))
        return links

    def _read_lightly(self, release: Release) -> Metadata | None:
        is_here = release.sha256 and self._fetcher.has(Archive(release.sha256))
        if release.link and release.link.has_metadata and not is_here:
            with suppress(Unavailable):
                return Metadata.parse(self._download(release, ".metadata").read_bytes())
        if file := self._without_download(release):
            with suppress(Unavailable), _opened(file, release) as wheel:
                return Metadata.parse(metadata_in(wheel))
        return None

    def _without_download(self, release: Release) -> Path | RemoteFile | None:
        """Return a wheel that is on this machine, or whose server sends parts of it."""
        if release.sha256 and self._fetcher.has(Archive(release.sha256)):
            return self.path(release)
        if not (link := _link_of(release)):
            return None
        if path := web.local_path(link.url):
            return path if path.is_file() else None
        if release.sha256:  # Otherwise it must be downloaded anyway.
            with suppress(Unavailable):
                settings = self._client.settings(link.url, link.page)
                return RemoteFile(link.url, self._client.guard(link.page), **settings)
        return None

    def _measure(self, release: Release) -> str:
        link = _link_of(release)
        if link and (path := web.local_path(link.url)) and path.is_file():
            return file_digest(path)
        self._emit(StepStarted("pip", f"fetch {release.file}"))
        try:
            file = self._download(release)
        except Unavailable as problem:
            raise ForgeError(
                without_secrets(f"cannot fetch {release.file}: {problem}"),
                "Check the address, and that this machine can reach it.",
            ) from problem
        sha256 = file_digest(file)
        self._fetcher.fetch(Archive(sha256, (file.as_uri(),)), self._on_bytes)
        file.unlink()
        return sha256

    def _source(self, release: Release) -> Source:
        if release.address:
            return release.address.pinned(self.checksum(release), release.commit)
        return self._pip_list.archive(release.name, release.file, self.checksum(release))

    def _download(self, release: Release, suffix: str = "") -> Path:
        link, file = _link_of(release), self._scratch / os.urandom(8).hex()
        assert link
        pypi.patiently(
            lambda: self._client.download(link, file, self._on_bytes, suffix), self._stop.sleep
        )
        return file


def _machine_options() -> PipList:
    texts = [f"--{key}={shlex.quote(word)}" for key in _MACHINE_OPTIONS for word in words_of(key)]
    texts += [f"--{switch}" for switch in ("pre", "prefer-binary") if is_on(switch)]
    return read_pip_list([Line(text, "pip's configuration", Path.cwd()) for text in texts])


def _link_of(release: Release) -> pypi.Link | None:
    if release.address and isinstance(release.address.source, Archive):
        return pypi.Link(release.file, release.address.source.urls[0], "", "")
    return release.link


def _outcome(work: Callable[[], Result]) -> Result | ForgeError:
    try:
        return work()
    except ForgeError as error:
        return error


@contextmanager
def _opened(file: Path | RemoteFile, release: Release) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as wheel:
            yield wheel
    except (zipfile.BadZipFile, zlib.error, ValueError) as error:
        raise invalid_wheel(release.file, error) from error
