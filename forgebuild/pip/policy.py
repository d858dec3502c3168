"""Which releases may meet a requirement, and in what order they are tried."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from forgebuild.pip.finder import Finder, Release
from forgebuild.pip.target import PythonTarget
from forgebuild.spec.pip_list import Entry, PipList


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
        # A version that is not known yet is checked once it is built.
        number = release.number
        return not number or SpecifierSet(self.specifier).contains(number, prereleases=True)


class Policy(msgspec.Struct, frozen=True):
    target: PythonTarget
    options: PipList  # Its constraints, hashes, formats and switches apply.
    held: Mapping[str, Release] = {}  # No other release of these may be chosen.
    overruled: frozenset[str] = frozenset()  # Those that are held whatever version is asked for.
    preferred: Mapping[str, Sequence[Release]] = {}

    def candidates(self, name: str, needs: Sequence[Need], finder: Finder) -> Iterator[Release]:
        """Best first. The indexes are not asked while a preferred release will do."""
        needs = [*needs, *self.constraints(name)]
        fixed = self.held.get(name) or next((n.exactly for n in needs if n.exactly), None)
        for release in [fixed] if fixed else self.preferred.get(name, ()):
            if all(self.accepts(need, release) for need in needs) and not self.objection(
                release, finder
            ):
                yield release
        if fixed:
            return
        is_pinned = any("==" in need.specifier and "*" not in need.specifier for need in needs)
        fitting = [
            release
            for release in finder.listed(name)
            if all(need.accepts(release) for need in needs)
            and (is_pinned or not (release.link and release.link.is_yanked))
            and not self.objection(release, finder)
        ]
        wants_early = any(SpecifierSet(need.specifier).prereleases for need in needs)
        if not (wants_early or "pre" in self.options.switches):
            fitting = [r for r in fitting if r.number and not r.number.is_prerelease] or fitting
        yield from self._best_of_each_version(fitting)

    def accepts(self, need: Need, release: Release) -> bool:
        return need.name in self.overruled or need.accepts(release)

    def constraints(self, name: str) -> list[Need]:
        entries = self._applying(self.options.constraints, name)
        return [Need(name, f"the constraint at {e.origin}", e.specifier) for e in entries]

    def objection(self, release: Release, finder: Finder) -> str | None:
        """Why this file cannot be used, whatever its version."""
        if release.stage or not release.file:
            return None
        option = None if release.address else self.options.format_of(release.name)
        if option == ("no-binary" if release.is_wheel else "only-binary"):
            return f"is ruled out by --{option}"
        if release.link and not self.target.runs(release.link.requires_python):
            return f"needs Python {release.link.requires_python}"
        if release.is_wheel and self.target.rank(release.file) is None:
            return "is for another Python or machine"
        entries = (*self.options.requirements, *self.options.constraints)
        for entry in self._applying(entries, release.name, release):
            if (
                entry.hashes
                and (release.sha256 or finder.fetched(release).sha256) not in entry.hashes
            ):
                return f"has none of the hashes at {entry.origin}"
        return None

    def _applying(
        self, entries: Iterable[Entry], name: str, release: Release | None = None
    ) -> Iterator[Entry]:
        address = release.address if release else None
        for entry in entries:
            is_meant = entry.name == name or (address and entry.address == address)
            if is_meant and self.target.meets(entry.marker):
                yield entry

    def _best_of_each_version(self, releases: Sequence[Release]) -> Iterable[Release]:
        """Any wheel comes before any sdist, as with pip's --prefer-binary."""

        def merit(release: Release) -> tuple[object, ...]:
            if not release.is_wheel:
                return False, release.number
            rank = self.target.rank(release.file) or 0
            return True, release.number, -rank, parse_wheel_filename(release.file)[2]

        best: dict[object, Release] = {}
        for release in sorted(releases, key=merit, reverse=True):
            best.setdefault(release.number, release)
        return best.values()
