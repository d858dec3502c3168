"""Chooses one release of each package, with resolvelib, the search that pip itself uses.

resolvelib undoes its choices from the last to the first, so it would try every release of each
package that happens to lie between two that conflict. Therefore the search starts again whenever
a conflict involves a new package, with all those that are involved chosen first.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import msgspec
import resolvelib
from msgspec.structs import replace

from forgebuild.pip.explain import UNUSABLE, Unresolvable, at_odds, explain
from forgebuild.pip.policy import Policy
from forgebuild.pip.release import Need, Release, is_same_release
from forgebuild.spec.python_project import Metadata
from forgebuild.spec.requirement import Address, Entry, Line, parse_entry
from forgebuild.system.errors import ForgeError, InputError

_Key = tuple[str, str]  # A package's name, and one of its extras or "".
_Candidate = tuple[Release, str]  # With one extra, or "".
_MOST_ROUNDS = 200_000


class InvalidMetadata(ForgeError):
    """A package states a requirement that cannot be read."""


class Reader(Protocol):
    def metadata(self, release: Release) -> Metadata: ...
    def at(self, address: Address) -> Release: ...


class Chosen(msgspec.Struct, frozen=True):
    release: Release
    extras: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # The names of what it requires.
    demands: tuple[Need, ...] = ()  # What the list and the other packages ask of it.


def resolve(
    wanted: Iterable[Entry], policy: Policy, reader: Reader, patience: int = 2000
) -> dict[str, Chosen]:
    """Choose releases that meet all that is wanted. `patience` is how many may be turned down."""
    provider = _Provider(policy, reader)
    roots = provider.needs_of(wanted, None)
    while True:
        watcher = _Watcher(provider, policy, patience)
        try:
            return _chosen(resolvelib.Resolver(provider, watcher).resolve(roots, _MOST_ROUNDS))
        except _StartAgain:
            continue
        except resolvelib.ResolutionImpossible as error:
            needs = [cause.requirement for cause in error.causes]
            raise explain(watcher.last_conflicts or [at_odds(needs, policy)], policy) from error


def entries_in(requirements: Iterable[str], asker: str) -> Iterator[Entry]:
    """Parse the requirements in a package's metadata, which is not the user's to correct."""
    folder = Path.cwd()
    for text in requirements:
        try:
            yield parse_entry(text, Line(text, asker, folder, is_literal=True))
        except InputError as error:
            raise InvalidMetadata(error.message, "Choose another version of it.") from error


def _chosen(result: Any) -> dict[str, Chosen]:
    keys_of: dict[str, list[_Key]] = {}
    for key in sorted(result.mapping):
        keys_of.setdefault(key[0], []).append(key)
    chosen = {}
    for name, keys in keys_of.items():
        below = {child[0] for key in keys for child in result.graph.iter_children(key)}
        demands = result.criteria[keys[0]].iter_requirement()
        chosen[name] = Chosen(
            release=result.mapping[keys[0]][0],
            extras=tuple(extra for _, extra in keys if extra),
            needs=tuple(sorted(below - {name})),
            demands=tuple(need for need in demands if not need.exactly),
        )
    return chosen


class _StartAgain(Exception):
    """A conflict has shown that other packages should be chosen first."""


class _Provider(resolvelib.AbstractProvider[Need, _Candidate, _Key]):
    def __init__(self, policy: Policy, reader: Reader) -> None:
        self._policy, self._reader = policy, reader
        self._order: dict[str, int] = {}  # In which the packages were first asked for.
        self._first_asker: dict[str, str] = {}  # The package that did so, unless the list did.
        self._involved: set[str] = set()  # In a conflict.
        self._dependencies: dict[object, list[Need]] = {}
        self._locked = {entry.name for entry in policy.options.requirements if entry.is_locked}

    def needs_of(
        self, entries: Iterable[Entry], asker: Release | None, extra: str = ""
    ) -> list[Need]:
        needs = []
        for entry in entries:
            if self._policy.target.meets(entry.marker, extra):
                need = self._need(entry)
                needs += [replace(need, extra=each) for each in ("", *entry.extras)]
                if need.name not in self._order:
                    self._order[need.name] = len(self._order)
                    self._first_asker[need.name] = asker.name if asker else ""
                    self._policy.finder.in_advance(partial(self._look_ahead, need))
        return needs

    def involve(self, names: Iterable[str]) -> bool:
        """Put these packages first, with those that lead to them. Say whether any is new."""
        before = len(self._involved)
        for name in names:
            while name and name not in self._involved:
                self._involved.add(name)
                name = self._first_asker.get(name, "")
        return len(self._involved) > before

    def identify(self, requirement_or_candidate: Need | _Candidate) -> _Key:
        if isinstance(requirement_or_candidate, Need):
            return requirement_or_candidate.name, requirement_or_candidate.extra
        return requirement_or_candidate[0].name, requirement_or_candidate[1]

    def get_preference(
        self,
        identifier: _Key,
        resolutions: Any,
        candidates: Any,
        information: Mapping[_Key, Iterator[Any]],
        backtrack_causes: Sequence[Any],
    ) -> tuple[object, ...]:
        """Take first what leaves no choice, then what was in conflict, then the rest in order."""
        name, needs = identifier[0], [each.requirement for each in information[identifier]]
        return (
            not self._policy.fixed(name, needs),
            not any(need.is_pin for need in needs),
            name not in self._involved,
            name not in self._policy.preferred,
            self._order.get(name, 0),
            identifier,
        )

    def find_matches(
        self,
        identifier: _Key,
        requirements: Mapping[_Key, Iterator[Need]],
        incompatibilities: Mapping[_Key, Iterator[_Candidate]],
    ) -> Callable[[], Iterator[_Candidate]]:
        name, extra = identifier
        needs = [need for key in {identifier, (name, "")} for need in requirements.get(key, ())]
        refused = {release.identity for release, _ in incompatibilities[identifier]}

        def matches() -> Iterator[_Candidate]:
            seen = set(refused)
            for release in () if name == UNUSABLE else self._policy.candidates(name, needs):
                if release.identity not in seen:
                    seen.add(release.identity)
                    yield release, extra

        return matches

    def is_satisfied_by(self, requirement: Need, candidate: _Candidate) -> bool:
        return self._policy.accepts(requirement, candidate[0])

    def get_dependencies(self, candidate: _Candidate) -> list[Need]:
        release, extra = candidate
        if (key := (release.identity, release.stage, extra)) not in self._dependencies:
            own = [Need(release.name, f"{release}[{extra}]", exactly=release)] if extra else []
            self._dependencies[key] = own + self._required_by(release, extra)
        return self._dependencies[key]

    def _required_by(self, release: Release, extra: str) -> list[Need]:
        if release.stage and not extra:  # The stack sees to what its own packages need.
            return []
        metadata, target = self._reader.metadata(release), self._policy.target
        if not target.runs(metadata.requires_python):
            return [Need(UNUSABLE, str(release), metadata.requires_python)]
        is_listed = not (release.address or release.stage or release.is_wheel)
        if (
            is_listed
            and metadata.version
            and not is_same_release(metadata.version, release.version)
        ):
            return [Need(UNUSABLE, f"{release} builds as version {metadata.version}")]
        if "no-deps" in self._policy.options.switches:
            return []
        try:
            texts = (text for text in metadata.requires if self._may_apply(text, extra))
            entries = list(entries_in(texts, str(release)))
        except InvalidMetadata as error:  # As pip does, pass it over for another version.
            return [Need(UNUSABLE, error.message)]
        if extra:
            entries = [entry for entry in entries if not target.meets(entry.marker)]
        if release.name in self._locked:  # Its lock has chosen. Only the order of builds is open.
            entries = [
                Entry(e.origin, e.name, marker=e.marker) for e in entries if self._is_locked(e)
            ]
        return self.needs_of(entries, release, extra)

    def _is_locked(self, entry: Entry) -> bool:
        listed = (each for each in self._policy.options.requirements if each.name == entry.name)
        return any(self._policy.target.meets(each.marker) for each in listed)

    def _may_apply(self, requirement: str, extra: str) -> bool:
        """Rule out most lines without parsing them: a large package has hundreds for its extras."""
        try:
            marker = requirement.partition(";")[2].strip()
            return "@" in requirement or self._policy.target.meets(marker, extra)
        except ValueError:
            return True

    def _need(self, entry: Entry) -> Need:
        pointer = entry if entry.address else self._policy.constrained_address(entry.name)
        if not (pointer and pointer.address):
            return Need(entry.name, entry.origin, entry.specifier)
        release = self._reader.at(pointer.address)
        if entry.name not in ("", release.name):
            raise ForgeError(
                f"{entry.origin} asks for {entry}, but the package there is {release.name}",
                "Correct the name or the address.",
            )
        return Need(release.name, entry.origin, entry.specifier, exactly=release)

    def _look_ahead(self, need: Need) -> None:
        """Read a package's page, and the metadata of its likeliest release, in another thread."""
        release = next(self._policy.candidates(need.name, [need]), None)
        if release and release.is_wheel and not release.stage:
            self._policy.finder.light_metadata(release)


class _Watcher(resolvelib.BaseReporter[Need, _Candidate, _Key]):
    """Follows one search, to keep its conflicts and to end it when another would do better."""

    def __init__(self, provider: _Provider, policy: Policy, patience: int) -> None:
        self._provider, self._policy, self._patience = provider, policy, patience
        # For each release that was turned down since the last pin: all that was asked of the
        # package which it conflicts on, and by whom.
        self._rejections: list[list[Any]] = []
        self.last_conflicts: list[list[Need]] = []

    def pinning(self, candidate: _Candidate) -> None:
        self._rejections = []

    def rejecting_candidate(self, criterion: Any, candidate: _Candidate) -> None:
        self._rejections.append(list(criterion.information))
        self._patience -= 1
        if self._patience < 0:
            needs = at_odds(list(criterion.iter_requirement()), self._policy)
            raise Unresolvable(
                f"gave up while trying versions of {candidate[0].name}",
                [f"{need.asker} needs {need}" for need in needs],
                "Give these packages bounds, so that there are fewer versions to try.",
            )

    def resolving_conflicts(self, causes: Any) -> None:
        conflicts, names = [], set()
        for information in self._rejections:
            needs = at_odds([each.requirement for each in information], self._policy)
            conflicts.append(needs)
            names.add(needs[0].name)
            names.update(
                e.parent[0].name for e in information if e.parent and e.requirement in needs
            )
        self._rejections, self.last_conflicts = [], conflicts or self.last_conflicts
        if self._provider.involve(names):
            raise _StartAgain
