"""While a step runs, note about once a second which of its commands have not finished.

make trusts a truncated file that has a fresh time, and a command that runs again finds all that
it wrote before. The notes tell `resume` what to discard.

All times are in nanoseconds by the file server's clock, which need not be this node's. They may be
whole seconds, as on Lustre, and nothing here waits for the next one.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.stage.workdir.slot import Slot
from forgebuild.system import proc
from forgebuild.system.files import read_or_none, write_unsynced
from forgebuild.system.lease import Lease
from forgebuild.system.process import marked
from forgebuild.system.trees import Contents, describe, folders_of, walk

MAKE_HOOK = Path(__file__).with_name("hook.mk").read_text()
_TARGET = b"FORGE_MAKE_TARGET="
_BUILD_TOOLS = ("make", "gmake", "ninja")
_SECOND = 10**9
_CLOCK_TICK = _SECOND // 50  # Both a process's start and a file's time may be this far behind.


class Note(msgspec.Struct, frozen=True):
    """What was running at one moment."""

    taken: int
    busy_since: int  # When the oldest unfinished command of make or ninja began.
    in_flight: tuple[str, ...] = ()  # The files open for writing, and the running rules' targets.
    rule_log_size: int = 0
    ended: int = 0  # When the step's last process was gone, if forgebuild saw that.


class Baseline(msgspec.Struct, frozen=True):
    """The tree as it was when a step began."""

    step: str
    began: int
    files: frozenset[str]
    # Those written so shortly before the step that their times cannot show a later change.
    recent: Contents = {}
    is_script: bool = False  # Whether it runs again from its start, unlike make or ninja.
    sources: frozenset[str] = frozenset()  # What came with the source, where that matters.


def work_files(slot: Slot) -> dict[str, os.stat_result]:
    """Return all of the tree but the prefix, which is restored by content before each use."""
    prefix = slot.prefix
    return dict(walk(slot.work, lambda path: path == prefix))


def last_note(slot: Slot) -> Note | None:
    return read_or_none(slot.notes / "note.json", Note)


def last_baseline(slot: Slot) -> Baseline | None:
    return read_or_none(slot.notes / "baseline.json", Baseline)


def rules_begun(slot: Slot, size: int = -1) -> set[str]:
    """Return the targets of the rules that make has begun, from `size` bytes of its list."""
    try:
        with slot.rule_log.open("rb") as log:
            return _in_tree(os.fsdecode(log.read(size)).splitlines(), slot)
    except FileNotFoundError:
        return set()


def file_clock(slot: Slot) -> int:
    (clock := slot.work_root / "clock").touch()
    return clock.stat().st_mtime_ns


def next_tick(slot: Slot) -> int:
    """Wait until a file's time is later than that of all that is written so far."""
    start, pause = file_clock(slot), 0.002
    while (now := file_clock(slot)) == start:
        time.sleep(pause)
        pause = min(2 * pause, 0.2)
    return now


class Watch:
    """The only writer of a slot's notes. A tree without both of them is never continued.

    They are not synced, since a tree is not continued after a crash of its machine either.
    """

    def __init__(self, slot: Slot, held: Lease) -> None:
        self._slot = slot
        self._lease = held
        self._notes: list[Note] = []  # The last two.
        self._noted_at = 0.0
        self._at_failure: list[Note] = []

    def note_sources(self) -> None:
        """Remember which files came with the source, before any step has added to them."""
        files = frozenset(name for name in work_files(self._slot) if name.startswith("source/"))
        self._write("baseline", Baseline("", 0, files, sources=files))

    def begin_step(self, step: str, *, is_script: bool) -> None:
        """Take every file that is there now for whole."""
        before, files = last_baseline(self._slot), work_files(self._slot)
        names = frozenset(files)
        if before and before.step == step:  # What it made in an earlier run is still its own.
            names = before.files & (names | folders_of(names))
        began = file_clock(self._slot)
        recent = {
            name: describe(self._slot.work / name)
            for name, status in files.items()
            if status.st_ctime_ns >= began
        }
        sources = before.sources & names if before else frozenset()
        # In this order, so that a kill in between cannot pair an old note with a new baseline.
        (self._slot.notes / "note.json").unlink(missing_ok=True)
        self._slot.rule_log.unlink(missing_ok=True)
        self._write("baseline", Baseline(step, began, names, recent, is_script, sources))
        self._note(Note(began, began))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Note how the commands in this block have ended."""
        try:
            yield
        except BaseException:
            with suppress(OSError):  # The disk may be full.
                self._note(replace(self._notes[-1], ended=file_clock(self._slot)))
            raise
        now = file_clock(self._slot)
        self._note(Note(now, now, rule_log_size=self._rule_log_size(), ended=now))

    def tick(self, *, has_failure: bool) -> None:
        """Take a note if one is due. A command that has failed stays an unfinished one."""
        if has_failure and not self._at_failure:
            self._at_failure = list(self._notes)
        if time.monotonic() - self._noted_at < 1:
            return
        # The time comes first: a file opened while we look is then newer than the note.
        now, rule_log_size = file_clock(self._slot), self._rule_log_size()
        processes = dict(marked(str(self._slot.root)))
        busy_since = _earlier(now, _age_of_oldest_command(list(processes)))
        in_flight = _in_tree(list(_being_written(processes)), self._slot)
        for note in self._at_failure:
            busy_since = min(busy_since, note.busy_since)
            in_flight.update(note.in_flight)
        self._note(Note(now, busy_since, tuple(sorted(in_flight)), rule_log_size))

    def _rule_log_size(self) -> int:
        log = self._slot.rule_log
        return log.stat().st_size if log.exists() else 0

    def _note(self, note: Note) -> None:
        self._write("note", note)
        self._notes = [*self._notes[-1:], note]
        self._noted_at = time.monotonic()

    def _write(self, name: str, record: Note | Baseline) -> None:
        self._lease.require_held()
        write_unsynced(self._slot.notes / f"{name}.json", record)


def _in_tree(paths: list[str], slot: Slot) -> set[str]:
    root = f"{slot.work}/"
    return {path.removeprefix(root) for path in paths if path.startswith(root)}


def _being_written(processes: dict[int, list[bytes]]) -> Iterator[str]:
    for pid, variables in processes.items():
        for variable in variables:
            if variable.startswith(_TARGET):
                yield os.fsdecode(variable.removeprefix(_TARGET))
        yield from proc.files_being_written(pid)


def _age_of_oldest_command(pids: list[int]) -> int:
    """Return how long the oldest of these processes has run, of those that a build tool started."""
    found = list(filter(None, map(proc.read_process, pids)))
    tools = {each.pid for each in found if each.name in _BUILD_TOOLS}
    starts = [each.started for each in found if each.parent in tools and each.pid not in tools]
    if not starts:
        return 0
    started = min(starts) * _SECOND // os.sysconf("SC_CLK_TCK")
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) - started + _CLOCK_TICK


def _earlier(now: int, age: int) -> int:
    """Return the time that a file would have if it had been written `age` ago."""
    has_whole_seconds = now % _SECOND == 0
    return (now - age) // _SECOND * _SECOND if has_whole_seconds else now - age
