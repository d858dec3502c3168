"""Work on a node's own disk, which vanishes with the job, is saved beside the slot's journal."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forgebuild.engine import resume, watch
from forgebuild.engine.attempt import Attempt
from forgebuild.engine.placement import placement, record_placement
from forgebuild.engine.slot import Slot
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import flush, fresh_folder, remove, replacing

_RECORDS = ("journal.json", "notes", "meter.json")


@contextmanager
def work_in_place(attempt: Attempt) -> Iterator[None]:
    slot = attempt.slot
    if not slot.local:
        if earlier := placement(slot):
            resume.start_clean(attempt, f"its work needs {earlier.path}, which cannot be made here")
            record_placement(slot, None)
        yield
        return
    _restore(attempt)
    with attempt.stop.lingering():
        try:
            yield
        finally:
            if slot.journal().is_done("relocate"):
                record_placement(slot, None)
                remove(slot.saved)
                remove(slot.local)
            elif slot.work.exists():
                _save(attempt)


def _restore(attempt: Attempt) -> None:
    slot, earlier = attempt.slot, placement(attempt.slot)
    _make_private(slot.near.parents[1])
    mark = slot.near / "token"
    if earlier and earlier.path != str(slot.near):
        resume.start_clean(attempt, f"its work needs {earlier.path}, which cannot be made here")
    if not (earlier and mark.exists() and mark.read_text() == earlier.token):
        fresh_folder(slot.near)
        if slot.saved.exists():
            attempt.say(f"restoring its work to {slot.near}")
            _unpack(slot)
    record_placement(slot, token := os.urandom(8).hex())
    mark.write_text(token)


def _unpack(slot: Slot) -> None:
    """The journal goes back with the tree, since a later job may have been killed unsaved."""
    _tar("-xf", slot.saved, "-C", slot.near)
    for name in _RECORDS:
        remove(slot.root / name)
        if (slot.near / name).exists():
            shutil.move(slot.near / name, slot.root / name)
    watch.rebase(slot)


def _save(attempt: Attempt) -> None:
    slot = attempt.slot
    resume.recover(attempt, is_resuming=False)  # It goes by times that a tar cannot keep.
    if slot.work.exists():
        attempt.say(f"saving its work to {slot.saved}")
        records = [name for name in _RECORDS if (slot.root / name).exists()]
        with replacing(slot.saved) as partial:
            _tar(
                "--format=posix", "-cf", partial, "-C", slot.root, *records, "-C", slot.near, "tree"
            )
            flush(partial)


def _make_private(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise ForgeError(f"{folder} is someone else's", "Choose another --local-disk.")


def _tar(*arguments: str | Path) -> None:
    """In a session of its own, away from a signal that is meant for the job's process group."""
    done = subprocess.run(
        ["tar", *arguments], capture_output=True, text=True, start_new_session=True
    )
    if done.returncode:
        raise ForgeError(
            f"cannot move the work between disks: {done.stderr.strip()}",
            "Make room, or start the stage afresh with --rebuild.",
        )
