"""Work on a node's own disk, which vanishes with the job, is saved beside the slot's journal."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from forgebuild.stage.workdir import resume
from forgebuild.stage.workdir.inflight import Watch, last_baseline
from forgebuild.stage.workdir.journal import JournalWriter, read_journal
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.errors import ForgeError
from forgebuild.system.events import Say
from forgebuild.system.files import (
    data_digest,
    flush,
    fresh_folder,
    read_or_none,
    remove,
    replacing,
    write_record,
)
from forgebuild.system.programs import run_program
from forgebuild.system.stop import Stop


class Placement(msgspec.Struct, frozen=True):
    """Which disk a slot's work is on. Build systems remember paths, so it stays where it began."""

    path: str
    token: str  # Also kept beside the work, while that is the newest there is.


def placed_slot(root: Path, local_disk: Path | None) -> Slot:
    shared = Slot(root)
    if (earlier := _placement(shared)) and _can_make(Path(earlier.path)):
        return Slot(root, Path(earlier.path))
    if not local_disk or (not earlier and read_journal(shared).has_unstored_work):
        return shared
    ours = f"forgebuild-{os.getuid()}-{data_digest(str(root.parent))[:8]}"
    return Slot(root, local_disk / ours / "work" / root.name)


@contextmanager
def work_in_place(
    writer: JournalWriter, wanted: resume.Wanted, stop: Stop, say: Say
) -> Iterator[None]:
    """Bring the work to the slot's disk, and afterwards save whatever of it is unfinished."""
    slot = writer.slot
    if not slot.local:
        _placement_file(slot).unlink(missing_ok=True)
        yield
        return
    _restore(writer, say)
    with stop.lingering():
        try:
            yield
        finally:
            writer.lease.require_held()
            if writer.journal.is_done("relocate"):
                for path in (_placement_file(slot), slot.saved, slot.local):
                    remove(path)
            else:
                _save(writer, wanted, say)


def _restore(writer: JournalWriter, say: Say) -> None:
    slot = writer.slot
    earlier, mark = _placement(slot), slot.work_root / "token"
    _make_private(slot.work_root.parents[1])
    if not (earlier and mark.exists() and mark.read_text() == earlier.token):
        fresh_folder(slot.work_root)
        if earlier and earlier.path == str(slot.work_root) and slot.saved.exists():
            say(f"restoring its work to {slot.work_root}")
            _unpack(writer)
    write_record(
        _placement_file(slot), Placement(str(slot.work_root), token := os.urandom(8).hex())
    )
    mark.write_text(token)


def _unpack(writer: JournalWriter) -> None:
    """Unpack the saved tree with its journal, since a later job may have been killed unsaved."""
    slot = writer.slot
    done = run_program(["tar", "-xf", slot.saved, "-C", slot.work_root], own_session=True)
    if done.status:
        raise _cannot_move(done.complaint)
    writer.restore(slot.work_root / slot.journal.name)
    for record in (slot.notes, slot.meter):
        remove(record)
        if (slot.work_root / record.name).exists():
            shutil.move(slot.work_root / record.name, record)
    if baseline := last_baseline(slot):  # Unpacking made every file look just changed.
        Watch(writer.slot, writer.lease).begin_step(baseline.step, is_script=baseline.is_script)


def _save(writer: JournalWriter, wanted: resume.Wanted, say: Say) -> None:
    """Save the tree without its unfinished files, since the times that show them do not survive."""
    slot = writer.slot
    decision = resume.decide(wanted, resume.inspect(slot, writer.journal))
    if isinstance(decision, resume.Fresh):
        if decision.reason:
            say(f"its tree cannot be continued: {decision.reason}")
        return
    resume.drop_files(decision.drop, writer)
    say(f"saving its work to {slot.saved}")
    records = [path.name for path in (slot.journal, slot.notes, slot.meter) if path.exists()]
    work = [path.name for path in (slot.work, slot.unit_log, slot.host_file_log) if path.exists()]
    with replacing(slot.saved) as partial:
        members: list[str | Path] = ["-C", slot.root, *records, "-C", slot.work_root, *work]
        done = run_program(["tar", "--format=posix", "-cf", partial, *members], own_session=True)
        if done.status:
            raise _cannot_move(done.complaint)
        flush(partial)
        writer.lease.require_held()


def _cannot_move(complaint: str) -> ForgeError:
    return ForgeError(
        f"cannot move the work between disks: {complaint}",
        "Make room, or start the stage from scratch with --rebuild.",
    )


def _placement_file(slot: Slot) -> Path:
    return slot.root / "local.json"


def _placement(slot: Slot) -> Placement | None:
    return read_or_none(_placement_file(slot), Placement)


def _can_make(path: Path) -> bool:
    return os.access(next(filter(os.path.exists, (path, *path.parents))), os.W_OK)


def _make_private(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise ForgeError(f"{folder} is someone else's", "Choose another --local-disk.")
