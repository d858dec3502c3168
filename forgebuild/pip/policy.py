"""Which releases may meet a requirement, and in what order they are tried."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import msgspec

from forgebuild.pip.finder import Finder
from forgebuild.pip.release import Need, Release
from forgebuild.pip.target import PythonTarget
from forgebuild.spec.pip_list import PipList
from forgebuild.spec.requirement import Entry

ANOTHER_PYTHON = "Choose an older version of it, or another Python with [recipe.python]."


class Objection(msgspec.Struct, frozen=True):
    """Why a file cannot be used, whatever its version."""

    reason: str
    remedy: str


FOR_ANOTHER_MACHINE = Objection(
    "is for another Python or machine",
    "Choose a version with a wheel for it or an sdist, or list its git address.",
)


class Policy(msgspec.Struct, frozen=True, dict=True):
    target: PythonTarget
    finder: Finder
    options: PipList  # Its constraints, hashes, choices and switches apply.
    held: Mapping[str, Release] = {}  # No other release of these may be chosen.
    overruled: frozenset[str] = frozenset()  # Those that are held whatever version is asked for.
    preferred: Mapping[str, Sequence[Release]] = {}

    def candidates(self, name: str, needs: Sequence[Need]) -> Iterator[Release]:
        """Yield the best first. The indexes are not asked while a preferred release will do."""
        needs = [*needs, *self.constraints(name)]
        fixed = self.fixed(name, needs)
        for release in [fixed] if fixed else self.preferred.get(name, ()):
            if all(self.accepts(need, release) for need in needs) and not self.objection(release):
                yield release
        if fixed:
            return
        releases = self._from_indexes(name, needs)
        if "prefer-binary" in self.options.switches:
            releases = iter(sorted(releases, key=lambda release: not release.is_wheel))
        yield from releases

    def fixed(self, name: str, needs: Sequence[Need]) -> Release | None:
        """Return the one release that is in question, if there is no choice."""
        return self.held.get(name) or next((need.exactly for need in needs if need.exactly), None)

    def accepts(self, need: Need, release: Release) -> bool:
        return need.name in self.overruled or need.accepts(release)

    def constraints(self, name: str) -> list[Need]:
        entries = self._constraints.get(name, ())
        return [Need(name, f"the constraint at {e.origin}", e.specifier) for e in entries]

    def constrained_address(self, name: str) -> Entry | None:
        return next((entry for entry in self._constraints.get(name, ()) if entry.address), None)

    def objection(self, release: Release) -> Objection | None:
        if release.stage or not release.file:
            return None
        if release.is_wheel and self.target.rank(release.file) is None:
            return FOR_ANOTHER_MACHINE
        if release.link and not self.target.runs(release.link.requires_python):
            return Objection(f"needs Python {release.link.requires_python}", ANOTHER_PYTHON)
        option = None if release.address else self.options.format_of(release.name)
        if option == ("no-binary" if release.is_wheel else "only-binary"):
            return Objection(
                f"is ruled out by --{option}",
                "Remove that option for it, or choose a version that has such a file.",
            )
        for entry in self._hashed:
            is_meant = entry.name == release.name or (
                entry.address and entry.address == release.address
            )
            if is_meant and self.finder.checksum(release) not in entry.hashes:
                return Objection(
                    f"has none of the hashes at {entry.origin}",
                    "If you trust the file, add its hash. `pip hash FILE` prints it.",
                )
        return None

    def _from_indexes(self, name: str, needs: Sequence[Need]) -> Iterator[Release]:
        """Yield the best file of each version, newest first.

        As with pip, a pre-release is taken if it is asked for, or if there is nothing else.
        """
        maturity = self.options.maturity_of(name)
        if not maturity and any(need.names_a_prerelease for need in needs):
            maturity = "all-releases"
        is_pinned = any(need.is_pin for need in needs)
        early, has_final = [], False
        for version, files in self.finder.listed(name).items():
            if not all(need.admits(version) for need in needs):
                continue
            if not (best := self._best_file(files, with_yanked=is_pinned)):
                continue
            if maturity != "all-releases" and best.number and best.number.is_prerelease:
                early.append(best)
            else:
                has_final = True
                yield best
        if not has_final and maturity != "only-final":
            yield from early

    def _best_file(self, files: Sequence[Release], *, with_yanked: bool) -> Release | None:
        def merit(release: Release) -> tuple[object, ...]:
            is_yanked = bool(release.link and release.link.is_yanked)
            rank = self.target.rank(release.file) if release.is_wheel else 0
            build = re.match(r"(?:[^-]*-){2}(\d+)", release.file) if release.is_wheel else None
            return is_yanked, not release.is_wheel, rank, -int(build[1]) if build else 1

        runnable = (r for r in files if not r.is_wheel or self.target.rank(r.file) is not None)
        for release in sorted(runnable, key=merit):
            is_yanked = release.link and release.link.is_yanked
            if (with_yanked or not is_yanked) and not self.objection(release):
                return release
        return None

    @cached_property
    def _constraints(self) -> dict[str, list[Entry]]:
        by_name: dict[str, list[Entry]] = {}
        for entry in self._applying(self.options.constraints):
            by_name.setdefault(entry.name, []).append(entry)
        return by_name

    @cached_property
    def _hashed(self) -> list[Entry]:
        entries = self._applying(self.options.entries)
        return [entry for entry in entries if entry.hashes]

    def _applying(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        return (entry for entry in entries if self.target.meets(entry.marker))
