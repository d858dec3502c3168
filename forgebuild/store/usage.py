"""What the store holds: each build, with its size and what uses it."""

from collections import defaultdict
from contextlib import suppress

import msgspec

from forgebuild.store.roots import Root, Roots
from forgebuild.store.store import BuildRecord, Store
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import owner_of
from forgebuild.system.home import Home


class StoredBuild(msgspec.Struct, frozen=True):
    name: str
    version: str
    key: str
    output: str
    size: int | None  # None if its listing is damaged.
    finished: str
    owner: str
    taken_from: str
    signed_by: str
    used_by: tuple[str, ...]  # Prefixes, and stacks whose last build made none.


def stored_builds(home: Home) -> list[StoredBuild]:
    """Return every build, by name and then by age."""
    store = Store(home.store)
    builds = store.builds()
    users = users_of(builds, Roots(home.roots).live())
    rows = []
    for built in builds:
        with suppress(FileNotFoundError):  # `gc` has just removed it.
            rows.append(_describe(store, built, users.get(built.key, [])))
    return sorted(rows, key=lambda row: row.name)


def total_size(builds: list[StoredBuild]) -> int:
    """Add up the sizes. Builds with equal files share one copy."""
    return sum({build.output: build.size or 0 for build in builds}.values())


def users_of(builds: list[BuildRecord], roots: list[Root]) -> dict[str, list[Root]]:
    """Return the roots that use each build, by its key. `gc` keeps exactly these."""
    # A build that was killed has named its slots, but not the keys that it finished.
    newest = {built.slot: built.key for built in builds}
    users = defaultdict(list)
    for root in roots:
        slots = () if root.is_assembled else root.slots
        for key in {*root.keys.values(), *(newest[slot] for slot in slots if slot in newest)}:
            users[key].append(root)
    return users


def _describe(store: Store, built: BuildRecord, users: list[Root]) -> StoredBuild:
    try:
        size = sum(entry.size for entry in store.contents(built.output).values())
    except ForgeError:
        size = None
    prefixes = {root.prefix for root in users if root.is_assembled}
    attempts = {f"the last build of {r.stack}" for r in users if r.prefix not in prefixes}
    return StoredBuild(
        name=built.inputs["name"],
        version=built.inputs["version"],
        key=built.key,
        output=built.output,
        size=size,
        finished=built.finished,
        owner=owner_of(store.files(built.output).parent),
        taken_from=built.taken_from,
        signed_by=built.signed_by,
        used_by=(*sorted(prefixes), *sorted(attempts)),
    )
