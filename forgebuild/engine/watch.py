"""While a step runs, note about once a second which files it may be halfway through writing."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from forgebuild.engine.slot import Slot
from forgebuild.system.files import read_hint, write_record
from forgebuild.system.process import marked
from forgebuild.system.trees import walk

_TARGET = "FORGE_MAKE_TARGET"
# Read by make through MAKEFILES. A rule may write its target, close it, and append to it later,
# so each rule's commands carry the target's name where we can see it.
MAKE_HOOK = f"export {_TARGET} = $(abspath $@)\n.DELETE_ON_ERROR:\n"


class Note(msgspec.Struct, frozen=True):
    since: int  # By the file server's clock, which need not be this node's.
    in_flight: tuple[str, ...]


class Baseline(msgspec.Struct, frozen=True):
    """The files that were there before the step first started, or between steps."""

    step: str
    files: frozenset[str]
    since: int = 0
    # A recipe's own shell text runs again from its start, where make would skip what is done.
    is_own_text: bool = False


def work_files(slot: Slot) -> dict[str, os.stat_result]:
    """The prefix is left out, since it is restored by content before each use."""
    return dict(walk(slot.work, lambda path: path == slot.prefix))


def was_watched(slot: Slot) -> bool:
    return (slot.notes / "note.json").exists()


def last_note(slot: Slot) -> Note | None:
    return read_hint(slot.notes / "note.json", Note)


def baseline(slot: Slot) -> Baseline | None:
    return read_hint(slot.notes / "baseline.json", Baseline)


def forget(slot: Slot, *, keep_baseline: bool = False) -> None:
    (slot.notes / "note.json").unlink(missing_ok=True)
    if not keep_baseline:
        (slot.notes / "baseline.json").unlink(missing_ok=True)


def rebase(slot: Slot) -> None:
    """After the tree was unpacked anew, which made every file look just changed."""
    if before := baseline(slot):
        since = _next_tick(slot)
        write_record(slot.notes / "baseline.json", msgspec.structs.replace(before, since=since))


def file_clock(slot: Slot) -> int:
    (clock := slot.near / "clock").touch()
    return clock.stat().st_mtime_ns


def _next_tick(slot: Slot) -> int:
    """With coarse file times, what was just written could look as new as what comes next."""
    start = file_clock(slot)
    while (now := file_clock(slot)) == start:
        time.sleep(0.002)
    return now


class Watch:
    def __init__(self, slot: Slot, step: str, *, is_own_text: bool = False) -> None:
        self._slot = slot
        self._step = step
        self._noted_at = 0.0
        since = _next_tick(slot)
        before = baseline(slot)
        if not before or before.step != step:
            self._note_baseline(step, since, is_own_text)
        self.tick()

    def finish(self) -> None:
        (self._slot.notes / "note.json").unlink()
        if self._step != "install":  # An install may run again, so what it changed still matters.
            self._note_baseline("", 0, False)

    def _note_baseline(self, step: str, since: int, is_own_text: bool) -> None:
        files = frozenset(work_files(self._slot))
        write_record(self._slot.notes / "baseline.json", Baseline(step, files, since, is_own_text))

    def tick(self) -> None:
        if time.monotonic() - self._noted_at < 1:
            return
        # The time comes first: a file opened while we look is then newer than the note.
        since = file_clock(self._slot)
        root = f"{self._slot.work}/"
        names = {path[len(root) :] for path in self._being_written() if path.startswith(root)}
        write_record(self._slot.notes / "note.json", Note(since, tuple(sorted(names))))
        self._noted_at = time.monotonic()

    def _being_written(self) -> Iterator[str]:
        for pid, variables in marked(str(self._slot.root)):
            for variable in map(os.fsdecode, variables):
                if variable.startswith(f"{_TARGET}="):
                    yield variable.partition("=")[2]
            with suppress(OSError):
                for link in Path(f"/proc/{pid}/fd").iterdir():
                    with suppress(OSError):
                        if link.lstat().st_mode & stat.S_IWUSR:
                            yield os.readlink(link)
