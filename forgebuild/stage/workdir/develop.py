"""The one exception to the fresh tree: under --develop, edits are copied into the old one."""

from pathlib import Path

import msgspec

from forgebuild.stage.workdir.inflight import Watch
from forgebuild.stage.workdir.journal import JournalWriter
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.copying import place
from forgebuild.system.files import read_or_none, write_record
from forgebuild.system.trees import Contents, discard, holds, scan


class _DevelopedFiles(msgspec.Struct, frozen=True):
    files: Contents


def note_source(slot: Slot, files: Contents) -> None:
    write_record(slot.notes / "source.json", _DevelopedFiles(files))


def copy_edits(pristine: Path, writer: JournalWriter) -> str | None:
    """Copy changed files with a new time, for the build system to see. Or else return why not."""
    slot = writer.slot
    if not (before := read_or_none(slot.notes / "source.json", _DevelopedFiles)):
        return "its notes are missing or damaged"
    old, new = before.files, scan(pristine)
    changed = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    for name in (name for name in changed if name in old):
        if old[name].kind == "link" or (name in new and new[name].kind == "link"):
            return f"the link {name} changed, which build systems do not notice"
        if old[name].kind == "file" and not holds(slot.source / name, old[name]):
            return f"both you and the build changed {name}"
    identity = writer.journal.identity
    assert identity
    writer.set_identity(None)  # If this is cut short, the next build starts clean.
    for name in (name for name in changed if name in old):
        discard(slot.source, name)
    for name in (name for name in changed if name in new):
        place(new[name], pristine / name, slot.source / name)
    note_source(slot, new)
    Watch(slot, writer.lease).begin_step("patch", is_script=False)
    writer.carry_on(identity, ("patch", "configure"))
    return None
