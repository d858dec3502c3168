"""The journal of an update's renames, by which it is finished after a kill, or undone.

While the renames are under way it is `.forgebuild/pending.json`, which marks the folder as
incomplete. It then becomes `undo.json`. What the update displaced waits in `before-N`, with the
earlier records, so that keeping it costs only the space of what changed.
"""

import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from forgebuild.prefix.actions import Versions
from forgebuild.prefix.manifest import CHANGES, HISTORY, MANIFEST, PENDING
from forgebuild.system.errors import Damaged
from forgebuild.system.files import flush, read_record, remove, replacing, write_record
from forgebuild.system.trees import folders_of, parents

UNDO = ".forgebuild/undo.json"
INCOMING = ".forgebuild/incoming"
_RECORDS = (CHANGES, HISTORY, MANIFEST)


class UpdateJournal(msgspec.Struct, frozen=True):
    files: Versions = {}  # What may have been put in place. Each try of the update adds to it.
    brought: tuple[str, ...] = ()  # Those of the files that the user had made, in the source.
    moves: dict[str, str] = {}  # By its new name, where each displaced file was. In their order.
    number: Annotated[int, msgspec.Meta(ge=0)] = 0  # Zero if nothing is kept for undoing.

    @property
    def before(self) -> str:
        """The folder that keeps the state before the update."""
        return f".forgebuild/before-{self.number}"


def read_journal(folder: Path, name: str) -> UpdateJournal | None:
    """Read PENDING or UNDO. A folder may have come from anywhere, so no name may lead out of it."""
    if journal := read_record(folder / name, UpdateJournal):
        paths = (*journal.files, *journal.moves, *journal.moves.values())
        if any(path.startswith("/") or ".." in path.split("/") for path in paths):
            raise Damaged(f"{folder / name} lists a path outside the tree", "Delete that file.")
    return journal


def begin(folder: Path, *, keep_state: bool) -> UpdateJournal:
    """Return the journal of a new update. The last one can still be undone until it is written."""
    if not (keep_state and (folder / MANIFEST).exists()):
        return UpdateJournal()
    numbers = (path.name.removeprefix("before-") for path in folder.glob(".forgebuild/before-*"))
    journal = UpdateJournal(number=1 + max(map(int, filter(str.isdecimal, numbers)), default=0))
    _copy_records(folder / ".forgebuild", folder / journal.before / ".forgebuild")
    return journal


def note(folder: Path, journal: UpdateJournal) -> None:
    write_record(folder / PENDING, journal)


def finish(folder: Path, journal: UpdateJournal) -> None:
    """Mark the folder as whole, and keep only what undoes this update."""
    if journal.number:
        (folder / PENDING).rename(folder / UNDO)
    else:
        (folder / UNDO).unlink(missing_ok=True)
        (folder / PENDING).unlink()
    flush(folder / ".forgebuild")
    remove_earlier_states(folder, but=journal)


def remove_earlier_states(folder: Path, but: UpdateJournal) -> bool:
    """Return whether there were any."""
    states = [path for path in folder.glob(".forgebuild/before-*") if path != folder / but.before]
    for path in states:
        remove(path)
    flush(folder / ".forgebuild")
    return bool(states)


def restore_records(folder: Path, journal: UpdateJournal) -> None:
    _copy_records(folder / journal.before / ".forgebuild", folder / ".forgebuild")


def carry_out(folder: Path, moves: Iterable[tuple[str, str]]) -> None:
    """Rename each name to its new one, or delete it if it has none."""
    for name, new_name in moves:
        path = f"{folder}/{name}"
        if new_name:
            os.makedirs(os.path.dirname(f"{folder}/{new_name}"), exist_ok=True)
            os.rename(path, f"{folder}/{new_name}")
        else:
            remove(Path(path))


def remove_empty_folders(folder: Path, gone: Iterable[str], wanted: Collection[str]) -> None:
    """Remove the folders above the names that are gone, unless they are wanted or hold more."""
    for name in sorted(folders_of(gone).difference(wanted), reverse=True):
        if not any(os.path.islink(f"{folder}/{above}") for above in parents(name)):
            with suppress(OSError):
                os.rmdir(f"{folder}/{name}")


def _copy_records(origin: Path, destination: Path) -> None:
    """Copy them with their times: a file that changed after the manifest's time is read again."""
    for name in map(os.path.basename, _RECORDS):
        if (origin / name).is_file():
            with replacing(destination / name) as scratch:
                shutil.copy2(origin / name, scratch)
                flush(scratch)
        else:
            (destination / name).unlink(missing_ok=True)
    flush(destination)
