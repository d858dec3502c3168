"""Bringing a user's folder up to date, without ever deleting a file of theirs."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from forgebuild.prefix.manifest import MANIFEST, read_manifest
from forgebuild.system.errors import InputError
from forgebuild.system.events import Emit, Notice, Progress
from forgebuild.system.files import (
    PARTIAL,
    flush_file_system,
    read_record,
    write_durably,
    write_record,
)
from forgebuild.system.lease import lease
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Contents, Entry, describe, discard, holds, parents, walk

# Present while an update is under way. It lists what an unfinished update may have written.
PENDING = ".forgebuild/pending.json"


class _Pending(msgspec.Struct, frozen=True):
    files: dict[str, list[Entry]]


def require_usable(folder: Path) -> None:
    """Refuse a folder that is someone else's, or that cannot be written."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing} is not a folder", "Choose another destination.")
    is_prefix = (folder / ".forgebuild").is_dir()
    if existing == folder and not is_prefix and any(folder.iterdir()):
        raise InputError(
            f"{folder} is not empty, and is not a forgebuild prefix",
            "Choose a new or empty folder. Nothing was changed.",
        )
    if not is_prefix and not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{existing} is not writable", "Choose another destination.")
    if is_prefix and (folder / MANIFEST).exists():
        read_record(folder / MANIFEST, dict)  # Refuses a prefix in a later format.


@dataclass(frozen=True)
class Update:
    folder: Path
    label: str
    emit: Emit
    stop: Stop
    also_ours: Contents = field(default_factory=dict)  # Beyond what the manifest lists.

    def apply(self, wanted: Contents, write: Callable[[str], None], manifest: str) -> None:
        """`write` puts one of the wanted entries in place. The manifest goes last."""
        require_usable(self.folder)
        lock = self.folder / ".forgebuild/lease"
        with lease(lock, self.stop, lambda owner: self._say(f"waiting for {owner}")):
            ours = self._begin(wanted)
            for name in ours.keys() - wanted.keys():
                if self._is_one_of(name, ours[name]):
                    discard(self.folder, name)
            self._write_all(wanted, ours, write)
            flush_file_system(self.folder)
            write_durably(self.folder / MANIFEST, manifest)
            (self.folder / PENDING).unlink()

    def _begin(self, wanted: Contents) -> dict[str, list[Entry]]:
        """Returns each version of each file that forgebuild may have put here."""
        pending = read_record(self.folder / PENDING, _Pending)
        if pending:
            for name in [name for name, _ in walk(self.folder) if PARTIAL in name]:
                (self.folder / name).unlink()
        ours = dict(pending.files) if pending else {}
        old = read_manifest(self.folder)
        listings = (old.files if old else {}, self.also_ours, wanted)
        for name, entry in (pair for listing in listings for pair in listing.items()):
            if entry not in ours.setdefault(name, []):
                ours[name].append(entry)
        write_record(self.folder / PENDING, _Pending(ours))
        # A manifest may have come from anywhere, and must not point us outside the folder.
        return {n: e for n, e in ours.items() if n[:1] != "/" and ".." not in n.split("/")}

    def _write_all(
        self, wanted: Contents, ours: dict[str, list[Entry]], write: Callable[[str], None]
    ) -> None:
        for folder in sorted({folder for name in wanted for folder in parents(name)}):
            if os.path.lexists(self.folder / folder) and not (self.folder / folder).is_dir():
                self._set_aside(folder)
        done, total = 0, sum(entry.size for entry in wanted.values())
        for name, entry in wanted.items():
            self.stop.check()
            path = self.folder / name
            if not holds(path, entry):
                if os.path.lexists(path) and not self._is_one_of(name, ours[name]):
                    self._set_aside(name)
                elif os.path.lexists(path) and (entry.kind == "folder" or path.is_dir()):
                    self._clear(name)
                write(name)
            done += entry.size
            self.emit(Progress(self.label, done, total, "B"))

    def _is_one_of(self, name: str, entries: list[Entry]) -> bool:
        path = self.folder / name
        return os.path.lexists(path) and describe(path) in entries

    def _clear(self, name: str) -> None:
        """Remove what a rename cannot replace. A folder may have gained the user's files."""
        discard(self.folder, name)
        if os.path.lexists(self.folder / name):
            self._set_aside(name)

    def _set_aside(self, name: str) -> None:
        names = (f"{name}.saved-{number}" for number in itertools.count(1))
        saved = next(name for name in names if not os.path.lexists(self.folder / name))
        (self.folder / name).rename(self.folder / saved)
        self._say(f"your {name} was in the way, and is now {saved}")

    def _say(self, text: str) -> None:
        self.emit(Notice(self.label, text))
