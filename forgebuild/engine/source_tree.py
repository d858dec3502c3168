"""Keeping the work tree's source in step with the pristine one, touching only what changed."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from forgebuild.engine.slot import Slot
from forgebuild.system.files import read_hint, remove, write_record
from forgebuild.system.trees import Contents, Entry, describe, discard, holds, place, scan

_UNKNOWN = Entry("file")  # Equal to no real file.

Edits = dict[str, tuple[Entry, int]]  # What the build had made of a source file, and when.


class _Synced(msgspec.Struct, frozen=True):
    files: Contents


def synced_source(slot: Slot) -> Contents | None:
    record = read_hint(slot.notes / "source.json", _Synced)
    return record.files if record else None


def distrust_source(slot: Slot, names: Iterable[str]) -> None:
    """Have the next sync write these files again."""
    files = (synced_source(slot) or {}) | dict.fromkeys(names, _UNKNOWN)
    write_record(slot.notes / "source.json", _Synced(files))


def sync_source(pristine: Path, slot: Slot, on_added: Callable[[Iterable[str]], None]) -> Edits:
    """Returns the build's own edits of source files, which this undoes."""
    old, new = synced_source(slot), scan(pristine)
    edits: Edits = {}
    if old is None:
        remove(slot.source)
        slot.work.mkdir(exist_ok=True)
        pristine.rename(slot.source)
    else:
        on_added(new.keys() - old.keys())
        changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        altered = {
            name for name in new.keys() - changed if not holds(slot.source / name, new[name])
        }
        for name in altered:
            if (path := slot.source / name).is_file():
                edits[name] = (describe(path), path.lstat().st_mtime_ns)
        # If this is cut short, the next sync must look at these files whatever it then wants.
        distrust_source(slot, changed)
        for name in (changed & old.keys()) | altered:
            discard(slot.source, name)
        for name in (changed & new.keys()) | altered:
            place(new[name], pristine / name, slot.source / name)
        remove(pristine)
    write_record(slot.notes / "source.json", _Synced(new))
    return edits


def restore_times(slot: Slot, edits: Edits) -> None:
    """Where configure has made the same edit again, the file need not look new."""
    for name, (entry, time) in edits.items():
        if holds(slot.source / name, entry):
            os.utime(slot.source / name, ns=(time, time), follow_symlinks=False)
