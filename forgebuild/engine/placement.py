"""Which disk a slot's work is on. Build systems remember paths, so work stays where it began."""

import os
from pathlib import Path

import msgspec

from forgebuild.engine.slot import Slot
from forgebuild.system.files import data_digest, read_hint, write_record


class Placement(msgspec.Struct, frozen=True):
    path: str
    token: str  # Also kept beside the work, while that is the newest there is.


def placement(slot: Slot) -> Placement | None:
    return read_hint(slot.root / "local.json", Placement)


def record_placement(slot: Slot, token: str | None) -> None:
    if token:
        write_record(slot.root / "local.json", Placement(str(slot.local), token))
    else:
        (slot.root / "local.json").unlink(missing_ok=True)


def placed_slot(root: Path, local_disk: Path | None) -> Slot:
    shared = Slot(root)
    if (earlier := placement(shared)) and _can_make(Path(earlier.path)):
        return Slot(root, Path(earlier.path))
    if not local_disk or shared.work.exists():
        return shared
    ours = f"forgebuild-{os.getuid()}-{data_digest(str(root.parent))[:8]}"
    return Slot(root, local_disk / ours / "work" / root.name)


def _can_make(path: Path) -> bool:
    return os.access(next(each for each in (path, *path.parents) if each.exists()), os.W_OK)
