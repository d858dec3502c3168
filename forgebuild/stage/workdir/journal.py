"""The journal says what a slot's tree was made for and how far it has come. Only this writes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from forgebuild.stage.workdir.shell_edits import save_edits
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import (
    PARTIAL,
    flush_file_system,
    read_or_none,
    remove,
    write_record,
    write_unsynced,
)
from forgebuild.system.lease import Lease, OnWait, lease
from forgebuild.system.proc import this_machine
from forgebuild.system.process import end_marked
from forgebuild.system.stop import Stop

Mark = Literal["started", "done", "failed"]


class Identity(msgspec.Struct, frozen=True):
    """A tree serves one build, and build systems remember the rest."""

    key: str
    path: str
    user: int
    tools: tuple[str, ...] = ()  # Where CMake, Meson and ninja are.


class Journal(msgspec.Struct, frozen=True, omit_defaults=True):
    identity: Identity | None = None
    steps: dict[str, Mark] = {}
    has_objects: bool = False
    installs_early: bool = False  # Whether configure or build wrote into the prefix.
    failure: str = ""  # A digest of the last error.
    is_rebuilding: bool = False  # A --rebuild is under way, so the stored result does not count.
    generation: int = 0
    machine: str = ""  # Where commands may be running in the tree. An orderly end clears it.

    @property
    def unfinished(self) -> str | None:
        return next((step for step, mark in self.steps.items() if mark != "done"), None)

    @property
    def has_unstored_work(self) -> bool:
        return self.has_objects and not self.is_done("relocate")

    def is_done(self, step: str) -> bool:
        return self.steps.get(step) == "done"


def read_journal(slot: Slot) -> Journal:
    """Read a journal. A damaged one counts as empty, which costs work but is never wrong."""
    return read_or_none(slot.journal, Journal) or Journal()


class JournalWriter:
    """Writes under a slot's lease. Once that is lost, each write raises `Stopped` instead."""

    def __init__(self, slot: Slot, held: Lease) -> None:
        self.lease = held
        self.journal = read_journal(slot)
        self._slot = slot

    @property
    def slot(self) -> Slot:
        return replace(self._slot, generation=self.journal.generation)

    def start_fresh(self, identity: Identity | None) -> None:
        """Delete the tree. If a process out of our reach may write there, take another path."""
        old = self.journal
        elsewhere = old.machine not in ("", this_machine())
        # First, so that a half-deleted tree is never trusted.
        self._save(
            Journal(
                identity,
                is_rebuilding=old.is_rebuilding,
                generation=old.generation + 1 if elsewhere else old.generation,
                machine=this_machine() if identity else "",
            )
        )
        slot = self.slot
        for path in (slot.work, slot.hidden_work, slot.saved, slot.notes, slot.unit_log):
            clear(path)
        if not (old.has_unstored_work and identity and old.identity == identity):
            clear(slot.meter)  # Otherwise the same build goes on, with its time and its pace.
        for folder in {slot.root, slot.work_root}:
            for path in (*folder.glob("tree*"), *folder.glob(f"{PARTIAL}*")):
                with suppress(OSError):  # Another user's, or still being written to.
                    remove(path)

    def discard(self) -> None:
        """Delete all but the log, and forget a --rebuild."""
        self.journal = replace(self.journal, is_rebuilding=False)
        self.start_fresh(None)
        clear(self.slot.scratch)

    def take_up(self) -> None:
        """Note that commands may now run in the tree, on this machine."""
        self._save(replace(self.journal, machine=this_machine()))

    def carry_on(self, identity: Identity, done: tuple[str, ...]) -> None:
        steps: dict[str, Mark] = dict.fromkeys(done, "done")
        self._save(replace(self.journal, identity=identity, steps=steps, machine=this_machine()))

    def mark(self, step: str, mark: Mark) -> None:
        has_objects = self.journal.has_objects or step in ("build", "install")
        steps = {**self.journal.steps, step: mark}
        self._save(replace(self.journal, steps=steps, has_objects=has_objects))

    def note_early_install(self) -> None:
        self._save(replace(self.journal, installs_early=True))

    def note_failure(self, digest: str) -> None:
        self._save(replace(self.journal, failure=digest))

    def note_stored(self) -> None:
        steps: dict[str, Mark] = {**self.journal.steps, "relocate": "done"}
        self._save(replace(self.journal, steps=steps, is_rebuilding=False, machine=""))

    def begin_rebuild(self) -> None:
        """Begin a --rebuild. One that was stopped continues, so that the same command ends it."""
        if not self.journal.is_rebuilding or "failed" in self.journal.steps.values():
            self.journal = replace(self.journal, is_rebuilding=True)
            self.start_fresh(None)

    def set_identity(self, identity: Identity | None) -> None:
        """Say which build may continue in this tree. With None, none will."""
        self._save(replace(self.journal, identity=identity))

    def restore(self, saved: Path) -> None:
        """Go back to a journal that was saved with its tree, which no process can be writing."""
        self._save(replace(read_or_none(saved, Journal) or Journal(), machine=""))

    def leave(self) -> None:
        """Let any machine continue the tree, once all of it is on disk."""
        if self.journal.machine == this_machine():
            flush_file_system(self.slot.work_root)
            self._save(replace(self.journal, machine=""))

    def _save(self, journal: Journal) -> None:
        self.lease.require_held()
        if _must_survive_a_crash(self.journal, journal):
            write_record(self._slot.journal, journal)
        else:
            write_unsynced(self._slot.journal, journal)
        self.journal = journal


def _must_survive_a_crash(old: Journal, new: Journal) -> bool:
    """Return whether this change must be synced.

    After a crash, a tree in which a machine was at work is not continued, however far it had come.
    So steps need no sync. Taking up a tree that could be continued does, and so does leaving one.
    """
    if old.is_rebuilding or new.is_rebuilding:
        return True
    takes_up = old.identity and not old.machine and (new.machine or new.identity != old.identity)
    leaves = old.machine and not new.machine and new.has_unstored_work
    return bool(takes_up or leaves)


@contextmanager
def holding(
    locate: Callable[[], Slot], stop: Stop, on_wait: OnWait = lambda owner: None
) -> Iterator[JournalWriter]:
    """Be alone in the slot: with no other forgebuild, and no survivor of one on this machine."""
    with lease(locate().lease, stop, on_wait) as held:
        slot = locate()  # Again, since the last holder may have moved the work to another disk.
        if slot.log.exists() or slot.journal.exists():  # Otherwise nothing has ever run there.
            end_marked(str(slot.root))
            save_edits(slot)
        writer = JournalWriter(slot, held)
        if writer.slot.hidden_work.exists():
            writer.slot.hidden_work.rename(writer.slot.work)
        try:
            yield writer
        finally:
            with suppress(ForgeError, OSError):  # The next holder is then only more careful.
                writer.leave()


def clear(path: Path) -> None:
    """Free this name. What another user's build made cannot be deleted, but can be moved aside."""
    try:
        remove(path)
    except PermissionError:
        path.rename(path.with_name(f"{PARTIAL}{path.name}-{path.lstat().st_ino}"))
