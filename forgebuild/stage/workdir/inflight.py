"""While a step runs, note about once a second which files it may be halfway through writing.

make trusts a truncated file that has a fresh time, and ninja sometimes does.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.files import read_hint, write_record
from forgebuild.system.lease import Lease
from forgebuild.system.process import marked
from forgebuild.system.trees import walk

_TARGET = "FORGE_MAKE_TARGET"
# Read by make through MAKEFILES. A rule may write its target, close it, and append to it later,
# so each rule's commands carry the target's name where we can see it.
MAKE_HOOK = f"export {_TARGET} = $(abspath $@)\n.DELETE_ON_ERROR:\n"


class Note(msgspec.Struct, frozen=True):
    """Every file that last changed before `since` is whole, except for these."""

    since: int  # By the file server's clock, which need not be this node's.
    in_flight: tuple[str, ...] = ()


class Baseline(msgspec.Struct, frozen=True):
    """The files that were there before the step first started, or between steps."""

    step: str
    files: frozenset[str]
    since: int = 0
    # A recipe's own shell text runs again from its start, where make would skip what is done.
    is_own_text: bool = False
    sources: frozenset[str] = frozenset()  # Those of the files that came with the source.


def work_files(slot: Slot) -> dict[str, os.stat_result]:
    """The prefix is left out, since it is restored by content before each use."""
    prefix = slot.prefix
    return dict(walk(slot.work, lambda path: path == prefix))


def last_note(slot: Slot) -> Note | None:
    return read_hint(slot.notes / "note.json", Note)


def last_baseline(slot: Slot) -> Baseline | None:
    return read_hint(slot.notes / "baseline.json", Baseline)


def file_clock(slot: Slot) -> int:
    (clock := slot.work_root / "clock").touch()
    return clock.stat().st_mtime_ns


def next_tick(slot: Slot) -> int:
    """With coarse file times, what was just written could look as new as what comes next."""
    start = file_clock(slot)
    while (now := file_clock(slot)) == start:
        time.sleep(0.002)
    return now


class Watch:
    """The only writer of a slot's notes. A tree without both of them is never continued."""

    def __init__(self, slot: Slot, held: Lease) -> None:
        self._slot = slot
        self._lease = held
        self._noted_at = 0.0

    def note_source(self) -> None:
        files = frozenset(work_files(self._slot))
        sources = frozenset(name for name in files if name.startswith("source/"))
        self.note_baseline(Baseline("", files, sources=sources))
        self.note_all_whole()

    def begin_step(self, step: str, *, is_own_text: bool) -> None:
        since = self.note_all_whole()
        before = last_baseline(self._slot)
        if not before or before.step != step:
            self._take_stock(Baseline(step, frozenset(), since, is_own_text))

    def end_step(self) -> None:
        self._take_stock(Baseline("", frozenset()))

    def note_settled(self, baseline: Baseline) -> None:
        """After the unfinished files were dropped, or the whole tree was unpacked anew."""
        self.note_baseline(replace(baseline, since=next_tick(self._slot)))
        self.note_all_whole()

    def note_baseline(self, baseline: Baseline) -> None:
        self._write("baseline", baseline)

    def note_all_whole(self) -> int:
        self._write("note", Note(since := next_tick(self._slot)))
        self._noted_at = time.monotonic()
        return since

    def tick(self) -> None:
        if time.monotonic() - self._noted_at < 1:
            return
        # The time comes first: a file opened while we look is then newer than the note.
        since = file_clock(self._slot)
        root = f"{self._slot.work}/"
        names = {path[len(root) :] for path in self._being_written() if path.startswith(root)}
        self._write("note", Note(since, tuple(sorted(names))))
        self._noted_at = time.monotonic()

    def _take_stock(self, baseline: Baseline) -> None:
        before, files = last_baseline(self._slot), frozenset(work_files(self._slot))
        sources = before.sources & files if before else frozenset()
        self.note_baseline(replace(baseline, files=files, sources=sources))

    def _write(self, name: str, record: Note | Baseline) -> None:
        self._lease.require_held()
        write_record(self._slot.notes / f"{name}.json", record)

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
