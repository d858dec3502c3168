"""Chooses one release of each package, with resolvelib, the search that pip itself uses.

resolvelib undoes its choices from the last to the first, so it would try every release of each
package that happens to lie between two that conflict. Therefore the search starts again, in a
better order, whenever a conflict shows one: see `_Order`.
"""

from collections import Counter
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
_REJECTIONS_BEFORE_PROMOTION = 5  # As in uv.


class InvalidMetadata(ForgeError):
    """A package states a requirement that cannot be read."""


class MetadataReader(Protocol):
    folder: Path  # Where a relative path in a requirement starts.

    def metadata(self, release: Release) -> Metadata: ...
    def at(self, address: Address) -> Release: ...


class Chosen(msgspec.Struct, frozen=True):
    release: Release
    extras: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # The names of what it requires.
    demands: tuple[Need, ...] = ()  # What the list and the other packages ask of it.


def resolve(
    wanted: Iterable[Entry], policy: Policy, reader: MetadataReader, patience: int = 2000
) -> dict[str, Chosen]:
    """Choose releases that meet all that is wanted. `patience` is how many may be turned down."""
    order = _Order()
    provider = _Provider(policy, reader, order)
    roots = provider.needs_of(wanted, None)
    while True:
        watcher = _Watcher(order, policy, patience)
        try:
            return _chosen(resolvelib.Resolver(provider, watcher).resolve(roots, _MOST_ROUNDS))
        except _StartAgain:
            continue
        except resolvelib.ResolutionImpossible as error:
            needs = [cause.requirement for cause in error.causes]
            raise explain(watcher.last_conflicts or [at_odds(needs, policy)], policy) from error


def entries_in(requirements: Iterable[str], asker: str, folder: Path = Path()) -> Iterator[Entry]:
    """Parse the requirements in a package's metadata, which is not the user's to correct."""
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


class _Order:
    """Which packages choose first: the promoted, then those in a conflict, then as first asked for.

    A package is promoted when others' choices have ruled out several of its releases. The others
    then give way, and it does not sink to a release that is years old.
    """

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._askers: dict[str, str] = {}  # The package that first asked for each, if any.
        self._involved: set[str] = set()
        self._promotions: dict[str, int] = {}
        self._rejections: Counter[str] = Counter()

    def add(self, name: str, asker: str) -> bool:
        """Note that a package is asked for, and say whether that is the first time."""
        is_new = name not in self._places
        self._places.setdefault(name, len(self._places))
        self._askers.setdefault(name, asker)
        return is_new

    def urgency(self, name: str) -> tuple[int, bool]:
        return -self._promotions.get(name, 0), name not in self._involved

    def place(self, name: str) -> int:
        return self._places.get(name, 0)

    def note_rejection(self, name: str) -> None:
        self._rejections[name] += 1
        if self._rejections[name] == _REJECTIONS_BEFORE_PROMOTION:
            rank = 1 + max(self._promotions.values(), default=0)
            self._promotions |= dict.fromkeys(self._way_to(name), rank)
            raise _StartAgain

    def note_conflict(self, names: Iterable[str]) -> None:
        if new := {step for name in names for step in self._way_to(name)} - self._involved:
            self._involved |= new
            raise _StartAgain

    def _way_to(self, name: str) -> Iterator[str]:
        while name:
            yield name
            name = self._askers.get(name, "")


class _Provider(resolvelib.AbstractProvider[Need, _Candidate, _Key]):
    def __init__(self, policy: Policy, reader: MetadataReader, order: _Order) -> None:
        self._policy, self._reader, self._order = policy, reader, order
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
                if self._order.add(need.name, asker.name if asker else ""):
                    self._policy.finder.in_advance(partial(self._look_ahead, need))
        return needs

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
        """Take first what leaves no choice. A pin of the lock comes before a new package."""
        name, needs = identifier[0], [each.requirement for each in information[identifier]]
        return (
            not self._policy.fixed(name, needs),
            not any(need.is_pin for need in needs),
            self._order.urgency(name),
            name not in self._policy.preferred,
            self._order.place(name),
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
            if name == UNUSABLE:
                return
            seen = set(refused)
            for release in self._policy.candidates(name, needs):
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
            entries = list(entries_in(texts, str(release), self._reader.folder))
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

    def __init__(self, order: _Order, policy: Policy, patience: int) -> None:
        self._order, self._policy, self._patience = order, policy, patience
        # Why each release since the last pin was turned down, and the packages with a part in that.
        self._conflicts: list[list[Need]] = []
        self._involved: set[str] = set()
        self.last_conflicts: list[list[Need]] = []

    def pinning(self, candidate: _Candidate) -> None:
        self._conflicts, self._involved = [], set()

    def rejecting_candidate(self, criterion: Any, candidate: _Candidate) -> None:
        name, needs = candidate[0].name, at_odds(list(criterion.iter_requirement()), self._policy)
        askers = {
            e.parent[0].name for e in criterion.information if e.parent and e.requirement in needs
        }
        self._conflicts.append(needs)
        self._involved |= {needs[0].name, *askers}
        self._patience -= 1
        if self._patience < 0:
            raise Unresolvable(
                f"gave up while trying versions of {name}",
                [f"{need.asker} needs {need}" for need in needs],
                "Give these packages bounds, so that there are fewer versions to try.",
            )
        if askers - {name, *self._policy.held}:
            self._order.note_rejection(name)

    def resolving_conflicts(self, causes: Any) -> None:
        self._order.note_conflict(self._involved)
        self.last_conflicts = self._conflicts or self.last_conflicts
        self._conflicts, self._involved = [], set()
