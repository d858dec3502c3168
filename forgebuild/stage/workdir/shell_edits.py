"""Saving what the user changed in a tree's source from a shell, since the next build deletes it."""

import shutil
import time
from pathlib import Path

import msgspec

from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.files import read_or_none, write_record
from forgebuild.system.linkage import is_compiled
from forgebuild.system.trees import walk


class _Session(msgspec.Struct, frozen=True):
    source: str
    since: int  # By the file server's clock, in nanoseconds.
    destination: str


def begin_session(slot: Slot, since: int, folder: Path) -> Path:
    """Note a shell's start, so that the slot's next holder saves the edits if this one is killed.

    Returns where they will be.
    """
    destination = folder / f"{slot.root.name}-{time.strftime('%Y%m%d-%H%M%S')}-{since % 10**9}"
    write_record(slot.shell_session, _Session(str(slot.source), since, str(destination)))
    return destination


def save_edits(slot: Slot) -> None:
    """Copy the files that the last shell wrote, but for compiled ones, unless that is done."""
    if not (session := read_or_none(slot.shell_session, _Session)):
        return
    source = Path(session.source)
    for name, status in walk(source):
        path, copy = source / name, Path(session.destination, name)
        is_edited = status.st_ctime_ns >= session.since and path.is_file() and not path.is_symlink()
        if is_edited and not is_compiled(path):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)
    slot.shell_session.unlink()
