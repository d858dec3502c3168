"""What the resolver chooses from, and what it must satisfy."""

from functools import cache
from typing import TYPE_CHECKING

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from forgebuild.spec.requirement import PACKAGE_FILE, Address

if TYPE_CHECKING:  # A run that finds its list locked needs no client of an index.
    from forgebuild.sources.pypi import Link


class Release(msgspec.Struct, frozen=True):
    """One file, commit or folder of a package, or the copy that a stage installs."""

    name: str
    version: str  # Empty if only its build can tell.
    file: str = ""
    sha256: str = ""  # Empty until it is fetched, if its index lists none.
    link: "Link | None" = None
    address: Address | None = None
    commit: str = ""
    stage: str = ""  # The one that has it in the prefix already.

    def __str__(self) -> str:
        if self.address and not self.name:
            return self.address.written
        return f"{self.name} {self.version}".strip()

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")

    @property
    def identity(self) -> tuple[str, str, Address | None]:
        """The key that is the same for a release from the lock as for that file in an index."""
        return self.name, self.file, self.address

    @property
    def number(self) -> Version | None:
        return parse_version(self.version)


class Need(msgspec.Struct, frozen=True):
    """A requirement on one package, or on one extra of it."""

    name: str
    asker: str
    specifier: str = ""
    extra: str = ""
    exactly: Release | None = None  # For an address, and to tie an extra to its package.

    def __str__(self) -> str:
        address = self.exactly.address if self.exactly else None
        return f"{self.name} @ {address.written}" if address else f"{self.name}{self.specifier}"

    def accepts(self, release: Release) -> bool:
        if self.exactly and self.exactly.identity != release.identity:
            return False
        return self.admits(release.version)

    def admits(self, version: str) -> bool:
        """Say whether a version will do. One that is not known yet is checked once it is built."""
        return not self.specifier or _admits(self.specifier, version)

    @property
    def is_pin(self) -> bool:
        return "==" in self.specifier and "*" not in self.specifier

    @property
    def names_a_prerelease(self) -> bool:
        return bool(self.specifier and _specifiers(self.specifier).prereleases)


@cache
def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def version_in(file: str, name: str) -> str | None:
    """Return the version in a file's name. None if it is no wheel or sdist of this package."""
    if file.endswith(".whl"):
        project, *parts = file.split("-")
        return _normal_version(project, name, parts[0]) if len(parts) in (4, 5) else None
    if ending := PACKAGE_FILE.search(file):
        return _normal_version(file[: len(name)], name, file[len(name) + 1 : ending.start()])
    return None


def is_same_release(first: str, second: str) -> bool:
    """Say whether two versions agree, but for a local label such as a build may add."""
    one, other = parse_version(first.partition("+")[0]), parse_version(second.partition("+")[0])
    return one == other if one and other else first == second


@cache
def _normal_version(project: str, name: str, text: str) -> str | None:
    number = parse_version(text) if canonicalize_name(project) == name else None
    return str(number) if number else None


@cache
def _admits(specifier: str, version: str) -> bool:
    number = parse_version(version)
    return not number or _specifiers(specifier).contains(number, prereleases=True)


@cache
def _specifiers(text: str) -> SpecifierSet:
    return SpecifierSet(text)
