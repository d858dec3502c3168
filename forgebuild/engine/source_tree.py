"""Keeping the work tree's source in step with the pristine one, touching only what changed."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from forgebuild.engine.slot import Slot
from forgebuild.system.files import read_hint, remove, write_record
from forgebuild.system.trees import Contents, Entry, discard, place, scan

_UNKNOWN = Entry("file")  # Equal to no real file.


class _Synced(msgspec.Struct, frozen=True):
    files: Contents


def synced_source(slot: Slot) -> Contents | None:
    record = read_hint(slot.notes / "source.json", _Synced)
    return record.files if record else None


def distrust_source(slot: Slot, names: Iterable[str]) -> None:
    """Have the next sync write these files again."""
    files = (synced_source(slot) or {}) | dict.fromkeys(names, _UNKNOWN)
    write_record(slot.notes / "source.json", _Synced(files))


def sync_source(pristine: Path, slot: Slot) -> None:
    old, new = synced_source(slot), scan(pristine)
    if old is None:
        remove(slot.source)
        slot.work.mkdir(exist_ok=True)
        pristine.rename(slot.source)
    else:
        changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        # If this is cut short, the next sync must look at these files whatever it then wants.
        distrust_source(slot, changed)
        for name in changed & old.keys():
            discard(slot.source, name)
        for name in changed & new.keys():
            place(new[name], pristine / name, slot.source / name)
        remove(pristine)
    write_record(slot.notes / "source.json", _Synced(new))
