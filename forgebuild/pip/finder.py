"""The releases of a package that there are to choose from, and their files."""

import shlex
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from forgebuild.pip.wheels import wheel_metadata
from forgebuild.sources import pypi, web
from forgebuild.sources.access import Unavailable
from forgebuild.sources.fetcher import Fetcher
from forgebuild.sources.repositories import commit_of
from forgebuild.spec.pip_list import PACKAGE_FILE, Address, Line, PipList, read_pip_list
from forgebuild.spec.python_project import Metadata, checkout_version, tag_version
from forgebuild.spec.stage import Archive, Folder, Indexes, Repository, Source
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Emit, Notice, Progress, StepStarted
from forgebuild.system.files import file_digest, remove
from forgebuild.system.secrets import without_secrets
from forgebuild.system.stop import Stop


class Release(msgspec.Struct, frozen=True):
    """One file, commit or folder of a package, or the copy that a stage installs."""

    name: str
    version: str  # Empty if only its build can tell.
    file: str = ""
    sha256: str = ""  # Empty until it is fetched, if its index lists none.
    link: pypi.Link | None = None
    address: Address | None = None
    commit: str = ""
    stage: str = ""  # The one that has it in the prefix already.

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip() or (
            self.address.written if self.address else ""
        )

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")

    @property
    def identity(self) -> tuple[str, str, Address | None]:
        """The same for a release from the lock as for that file in an index."""
        return self.name, self.file, self.address

    @property
    def number(self) -> Version | None:
        try:
            return Version(self.version)
        except InvalidVersion:
            return None


class Finder:
    def __init__(
        self, indexes: Indexes, fetcher: Fetcher, scratch: Path, emit: Emit, stop: Stop
    ) -> None:
        self.is_offline = fetcher.access.offline
        self.problems: dict[str, list[str]] = {}  # With the pages of each package.
        self._indexes, self._fetcher = indexes, fetcher
        self._client = pypi.Client(indexes, fetcher.access)
        self._scratch, self._emit, self._stop = scratch, emit, stop
        self._listed: dict[str, list[Release]] = {}
        self._fetched: dict[object, Release] = {}

    def machine_options(self) -> PipList:
        """The constraints and the choice of files in the machine's pip configuration."""
        if self.is_offline:
            return PipList()
        texts = [
            f"--{option}={shlex.quote(value)}"
            for option in ("constraint", "no-binary", "only-binary")
            for value in pypi.pip_settings().get(option, "").split()
        ]
        texts += ["--pre"] if pypi.is_on("pre") else []
        return read_pip_list([Line(text, "pip's configuration", Path.cwd()) for text in texts])

    def listed(self, name: str) -> list[Release]:
        """Every wheel and sdist in the indexes, for whichever machine."""
        self._stop.check()
        if name not in self._listed and not self.is_offline:
            self._emit(Progress("pip", len(self._listed), None, "packages"))
            links, self.problems[name] = self._client.links(name)
            for text in self.problems[name]:
                self._emit(Notice("pip", f"warning: cannot read {text}"))
            versions = ((link, version_in(link.file, name)) for link in links)
            self._listed[name] = [
                Release(name, version, link.file, link.sha256, link)
                for link, version in versions
                if version
            ]
        return self._listed.get(name, [])

    def at(self, address: Address, *, update: bool) -> Release:
        """With no name or version yet."""
        match address.source:
            case Folder():
                return Release("", "", address=address)
            case Repository():
                self._fetcher.fetch(address.source, self._on_bytes, update=update)
                commit = commit_of(self._fetcher.known_pin(address.source) or "")
                return Release("", "", address=address, commit=commit)
        return Release("", "", address.file_name, address.source.sha256, address=address)

    def fetched(self, release: Release) -> Release:
        """With its checksum, and its file among the downloads."""
        if release.file and release.identity not in self._fetched:
            if not (release.sha256 and self._fetcher.has(self._source(release))):
                self._emit(StepStarted("pip", f"fetch {release.file}"))
            if release.sha256:
                self._fetcher.fetch(self._source(release), self._on_bytes)
                self._fetched[release.identity] = release
            else:
                sha256 = file_digest(file := self._download(release))
                self._fetcher.fetch(Archive(sha256, (file.as_uri(),)), self._on_bytes)
                self._fetched[release.identity] = replace(release, sha256=sha256)
        known = self._fetched.get(release.identity, release)
        return replace(release, sha256=known.sha256)

    def path(self, release: Release) -> Path:
        return self._fetcher.downloaded(Archive(self.fetched(release).sha256))

    def wheel_metadata(self, release: Release) -> Metadata:
        """From the index where it has that apart, since a wheel may be gigabytes and not fit."""
        if release.link and release.link.has_metadata:
            with suppress(ForgeError):
                return Metadata.parse(self._download(release, ".metadata").read_bytes())
        return wheel_metadata(self.path(release), release.file)

    def unpack(self, release: Release, tree: Path) -> Path:
        """Returns the project's folder in `tree`."""
        source = self._source(self.fetched(release))
        self._fetcher.unpack(source, self._fetcher.known_pin(source) or "", tree)
        return tree / release.address.subdirectory if release.address else tree

    def version_from_tags(self, release: Release) -> str:
        """For a back end that would look in `.git`, which builds lack. Empty outside of git."""
        source = release.address.source if release.address else None
        if isinstance(source, Repository):
            found = None if self.is_offline else self._fetcher.nearest_tag(source, release.commit)
            return tag_version(*(found or ("0.0", 1)), release.commit)
        return checkout_version(source.path) if isinstance(source, Folder) else ""

    def _source(self, release: Release) -> Source:
        if not release.address:
            return Archive(release.sha256, pypi=release.name, indexes=self._indexes)
        return release.address.pinned(release.sha256, release.commit)

    def _download(self, release: Release, suffix: str = "") -> Path:
        remove(file := self._scratch / "download")
        try:
            if release.link:
                self._client.download(release.link, file, self._on_bytes, suffix)
            else:
                assert release.address and isinstance(release.address.source, Archive)
                url = release.address.source.urls[0]
                web.download(url, file, self._on_bytes, self._fetcher.access.allow)
        except Unavailable as problem:
            raise ForgeError(
                without_secrets(f"cannot fetch {release.file}: {problem}"),
                "Check the address, and that this machine can reach it.",
            ) from problem
        return file

    def _on_bytes(self, done: int, total: int | None) -> None:
        self._stop.check()
        self._emit(Progress("pip", done, total, "B"))


def version_in(file: str, name: str) -> str | None:
    """None if it is no wheel or sdist of this package."""
    with suppress(ValueError):
        if file.endswith(".whl"):
            project, version, _, _ = parse_wheel_filename(file)
            return str(version) if project == name else None
        if PACKAGE_FILE.search(file) and canonicalize_name(file[: len(name)]) == name:
            return str(Version(PACKAGE_FILE.sub("", file)[len(name) + 1 :]))
    return None
