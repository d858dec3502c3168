"""Decides what an update does to a user's folder. It only reads, so `--dry-run` prints the same.

A file is forgebuild's only if a record lists that very content. Anything else is the user's, and
at most moves aside.
"""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from forgebuild.prefix.python import (
    bytecode_of,
    is_bytecode,
    is_software,
    rival_packages,
    users_files,
)
from forgebuild.system.trees import Contents, TreeEntry, describe, folders_of, leaves, parents

Versions = dict[str, list[TreeEntry]]


class Action(msgspec.Struct, frozen=True):
    verb: Literal["add", "replace", "remove", "set aside", "restore"]
    name: str
    size: int = 0
    saved_as: str = ""  # Where a file of the user's goes, or comes back from.


def free_name(root: Path, name: str) -> str:
    """Return a name under which something of the user's can be saved."""
    names = (f"{name}.saved-{number}" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(root / name))


class Destination:
    """A folder as it stands, and what the records say that forgebuild wrote in it."""

    def __init__(self, root: Path, written: Versions, brought: Collection[str] = ()) -> None:
        """Note the records. `brought` names the files that the user made in a copy's source."""
        self.root, self._written, self._brought = root, written, brought
        self._verdicts: dict[str, bool] = {}
        self._links: dict[str, bool] = {}

    def is_ours(self, name: str) -> bool:
        """Return whether what has this name is just as forgebuild wrote it."""
        if name not in self._verdicts:
            versions = [entry.content for entry in self._written.get(name, ())]
            is_there = bool(versions) and self.has(name)
            self._verdicts[name] = is_there and describe(f"{self.root}/{name}") in versions
        return self._verdicts[name]

    def has(self, name: str) -> bool:
        """Return whether something has this name. What lies behind a link is not the folder's."""
        return os.path.lexists(f"{self.root}/{name}") and not any(map(self.is_link, parents(name)))

    def is_link(self, name: str) -> bool:
        if name not in self._links:
            self._links[name] = os.path.islink(f"{self.root}/{name}")
        return self._links[name]

    def is_folder(self, name: str) -> bool:
        return os.path.isdir(f"{self.root}/{name}") and not self.is_link(name)

    def actions(self, wanted: Contents, missing: Collection[str]) -> list[Action]:
        """Return what puts the missing files in place and takes away those no longer wanted.

        What leaves comes first, and a folder that moves aside comes after the files taken from it.
        """
        leaving = {action.name: action for action in self._rival_packages(wanted, missing)}
        unwanted = self._unwanted(wanted, leaving)
        for action in self.removals(unwanted):
            if action.name not in wanted:
                leaving.setdefault(action.name, action)
        occupied = [name for name in missing if name not in leaving and self.has(name)]
        ours = [name for name in occupied if self.is_ours(name) or is_bytecode(name)]
        leaving |= {action.name: action for action in self._departures(ours)}
        for action in self.obstacles(missing, leaving):
            leaving[action.name] = action
        arriving = []
        for name in missing:
            if name in leaving and leaving[name].verb == "remove":
                leaving[name] = Action("replace", name, wanted[name].size)
            else:
                arriving.append(Action("add", name, wanted[name].size))
        return [*leaving.values(), *arriving]

    def removals(self, names: Collection[str]) -> list[Action]:
        """Return what takes these files of ours away, with the bytecode that imports have added.

        That bytecode would keep a package's folders, and so keep it importable.
        """
        bytecode = filter(self.has, bytecode_of(self.root, names))
        return self._departures(dict.fromkeys([*bytecode, *names]))

    def obstacles(self, arriving: Collection[str], leaving: Collection[str]) -> Iterator[Action]:
        """Yield what sets aside all that would still be in the way of the arriving names."""
        for name in sorted(folders_of(arriving)):
            if name not in leaving and self.has(name) and not self.is_folder(name):
                yield Action("set aside", name, saved_as=free_name(self.root, name))
        for name in arriving:
            if name not in leaving and self.has(name) and not self._will_be_emptied(name, leaving):
                yield Action("set aside", name, saved_as=free_name(self.root, name))

    def _will_be_emptied(self, name: str, leaving: Collection[str]) -> bool:
        if not self.is_folder(name):
            return False
        inside = [f"{name}/{leaf}" for leaf, _ in leaves(self.root / name)] or [name]
        ours = folders_of(self._written)  # A killed try may have emptied some already.
        return all(each in leaving or (each in ours and self.is_folder(each)) for each in inside)

    def _departures(self, names: Iterable[str]) -> list[Action]:
        """Remove each file, unless it came from the user's source, which may no longer have it."""
        saved = free_name(self.root, ".forgebuild/copied")
        return [
            Action("set aside", name, saved_as=f"{saved}/{name}")
            if name in self._brought and not is_bytecode(name)
            else Action("remove", name)
            for name in names
            if not (self.is_folder(name) and os.listdir(self.root / name))
        ]

    def _unwanted(self, wanted: Contents, set_aside: Collection[str]) -> list[str]:
        """Return our files that are no longer wanted.

        If the user has upgraded a package, a file that both versions have is theirs now. Their
        data, such as results, stays where it is even when its source has lost it.
        """
        gone = self._written.keys() - wanted.keys()
        names = [n for n in sorted(gone) if n not in self._brought or is_software(n)]
        if not (names := list(filter(self.is_ours, names))):
            return []
        theirs = users_files(
            self.root, self._written, lambda record: record in set_aside or self.is_ours(record)
        )
        return [name for name in names if name not in theirs]

    def _rival_packages(self, wanted: Contents, missing: Collection[str]) -> Iterator[Action]:
        """Set a Python package aside as a whole, since a mixture of two versions cannot work."""

        def is_ours(name: str) -> bool:
            return (name in wanted and name not in missing) or self.is_ours(name)

        for package, names in rival_packages(self.root, wanted, missing, is_ours):
            saved = free_name(self.root, f".forgebuild/{package}")
            for name in names:
                if self.has(name) and not self.is_folder(name) and not is_ours(name):
                    yield Action("set aside", name, saved_as=f"{saved}/{name}")
