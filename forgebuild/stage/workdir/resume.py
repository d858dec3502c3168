"""Whether a slot's tree may continue: `inspect` gathers the facts, `decide` judges, `apply` acts.

A tree continues the same inputs, and nothing else. In any doubt the stage gets a fresh tree, and
the compile cache gives the objects back.
"""

import stat
from collections.abc import Iterable, Set

import msgspec
from msgspec.structs import replace

from forgebuild.stage.workdir.inflight import (
    Baseline,
    Note,
    Watch,
    last_baseline,
    last_note,
    work_files,
)
from forgebuild.stage.workdir.journal import Identity, Journal, JournalWriter
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.files import remove
from forgebuild.system.trees import folders_of, parents

# ninja repairs these itself, and would compile everything again without them.
_SELF_REPAIRING = (".ninja_log", ".ninja_deps")
# automake's configure leaves these as placeholders, and make fails if one is missing.
_PLACEHOLDERS = (".Po", ".Plo")
_OBJECTS = (".o", ".lo", ".os", ".d", *_PLACEHOLDERS)
_LAST_WRITE_NS = 10 * 10**9  # A killed build writes nothing this long after its last note.


class Wanted(msgspec.Struct, frozen=True):
    """The build that is about to run."""

    identity: Identity
    machine: str
    is_incremental: bool = False  # Whether its build system knows each file's inputs.
    is_plain_make: bool = False


class Found(msgspec.Struct, frozen=True):
    """What the slot holds. Names are relative to the tree, and times are in nanoseconds."""

    journal: Journal
    note: Note | None = None
    baseline: Baseline | None = None
    # By ctime, because `cp -p` and `tar` give a file that they are writing an old mtime.
    changed: dict[str, int] = {}  # For each file and empty folder.
    folders: dict[str, int] = {}  # When an entry was last added to each, or removed.
    has_installed: bool = False  # Whether the prefix holds more than the dependencies.
    has_just_stopped: bool = False  # Whether the build that we stopped is all that touched it.


class Fresh(msgspec.Struct, frozen=True):
    reason: str | None = None  # None if there was no work to lose.


class Continue(msgspec.Struct, frozen=True):
    done: tuple[str, ...]  # The steps that need not run again.
    drop: frozenset[str] = frozenset()  # Files that may be half-written.


def inspect(slot: Slot, journal: Journal, *, has_installed: bool = False) -> Found:
    files = work_files(slot)
    empty = {name for name, status in files.items() if stat.S_ISDIR(status.st_mode)}
    return Found(
        journal,
        last_note(slot),
        last_baseline(slot),
        {name: status.st_ctime_ns for name, status in files.items()},
        {name: (slot.work / name).lstat().st_ctime_ns for name in folders_of(files) | empty},
        has_installed,
    )


def refusal(wanted: Wanted, journal: Journal) -> Fresh | None:
    """What the journal alone rules out, so that such a tree need not be inspected."""
    old, new = journal.identity, wanted.identity
    if journal.machine not in ("", wanted.machine):
        return Fresh("its last build ended without notice, on another machine")
    if not journal.is_done("configure"):
        return Fresh()
    if old == new:
        return None
    if not journal.has_unstored_work:
        return Fresh()
    if not old:
        return Fresh("its tree may hold changes that are not in its source")
    if old.key != new.key:
        return Fresh("its inputs have changed")
    if old.path != new.path:
        return Fresh(f"its work needs {old.path}, and is now done in {new.path}")
    if old.user != new.user:
        return Fresh("another user began it")
    return Fresh("another installation of forgebuild began it")


def decide(wanted: Wanted, found: Found) -> Fresh | Continue:
    journal, note, baseline = found.journal, found.note, found.baseline
    if fresh := refusal(wanted, journal):
        return fresh
    if not (note and baseline):
        return Fresh("its notes are missing or damaged")
    if journal.installs_early or (journal.unfinished == "build" and found.has_installed):
        # Resuming empties the prefix, and a finished step or rule would not fill it again.
        return Fresh("it writes into $PREFIX before its install step")
    if not found.has_just_stopped and (lost := _purged(wanted, found, note, baseline)):
        return Fresh(f"{min(lost)}, or a file in it, was removed as the build stopped, or later")
    if edited := _edited_by_text(wanted, found, baseline):
        return Fresh(f"its shell text changed {min(edited)}, and would do so again")

    done = tuple(step for step in ("patch", "configure", "build") if journal.is_done(step))
    drop = _half_written(wanted, found, note, baseline)
    older = {name for name in drop & baseline.files if not name.endswith(_PLACEHOLDERS)}
    if not older:
        return Continue(done, drop)
    if wanted.is_plain_make and baseline.step == "install" and older.isdisjoint(baseline.sources):
        # `make install` often runs some of the build's rules again, and make can redo those.
        return Continue(("patch", "configure"), drop)
    return Fresh(f"{min(older)} was changed in place")


def apply(decision: Fresh | Continue, wanted: Wanted, writer: JournalWriter) -> None:
    if isinstance(decision, Fresh):
        writer.start_fresh(wanted.identity)
        return
    writer.carry_on(wanted.identity, decision.done)
    drop_files(decision.drop, writer)


def drop_files(names: Set[str], writer: JournalWriter) -> None:
    """Delete half-written files, and note that all the others are whole."""
    slot = writer.slot
    baseline = last_baseline(slot)
    assert baseline
    old_folders = _with_folders(baseline.files)
    for name in names:
        if name.endswith(_PLACEHOLDERS):
            (slot.work / name).write_text("")
            continue
        remove(slot.work / name)
        # make would trust a folder that is a rule's target, even an emptied one.
        for folder in parents(name):
            if folder in old_folders or any((slot.work / folder).iterdir()):
                break
            (slot.work / folder).rmdir()
    left = baseline.files & _with_folders(work_files(slot))
    Watch(slot, writer.lease).note_settled(replace(baseline, files=frozenset(left)))


def _purged(wanted: Wanted, found: Found, note: Note, baseline: Baseline) -> set[str]:
    """Files that a purge of old files may have taken, and folders from which it may have."""

    def was_removed_by_step(name: str) -> bool:
        times = (found.folders[folder] for folder in parents(name) if folder in found.folders)
        return next(times, note.since) < note.since

    missing = baseline.files - found.changed.keys() - found.folders.keys()
    # A folder that changed later than all that it holds has lost an entry. ninja deletes its
    # dependency files all the time, so there only a change well after the note counts.
    newest = dict.fromkeys(found.folders, note.since + wanted.is_incremental * _LAST_WRITE_NS - 1)
    for name, time in (*found.changed.items(), *found.folders.items()):
        if (folder := name.rpartition("/")[0]) in newest:
            newest[folder] = max(newest[folder], time)
    emptied = {name for name, time in found.folders.items() if time > newest[name]}
    return {name for name in missing if not was_removed_by_step(name)} or emptied


def _edited_by_text(wanted: Wanted, found: Found, baseline: Baseline) -> set[str]:
    if not baseline.is_own_text:
        return set()
    # An incremental build system rewrites its own files, and can do so twice.
    watched = baseline.sources if wanted.is_incremental else baseline.files
    return {
        name
        for name in watched - found.folders.keys()
        if found.changed.get(name, baseline.since) >= baseline.since
        and not name.endswith((*_SELF_REPAIRING, *_PLACEHOLDERS))
    }


def _half_written(wanted: Wanted, found: Found, note: Note, baseline: Baseline) -> frozenset[str]:
    in_flight, before = set(note.in_flight), baseline.files
    # A rule may be filling a folder of its own making. An older one is just a phony target's name.
    filling = tuple(f"{name}/" for name in in_flight - _with_folders(before))
    candidates = {
        name
        for name in found.changed
        if not name.endswith(_SELF_REPAIRING) and not (name in found.folders and name in before)
    }
    drop = {
        name
        for name in candidates
        if found.changed[name] >= note.since or name in in_flight or name.startswith(filling)
    }
    if not wanted.is_incremental and any(name.endswith(".a") for name in drop):
        # Several stamped rules may fill one archive, and the stamps would now claim too much.
        drop |= {name for name in candidates - before if not name.endswith(_OBJECTS)}
    return frozenset(drop)


def _with_folders(names: Iterable[str]) -> set[str]:
    """Empty folders are among the names themselves; the others are implied."""
    return {*names, *folders_of(names)}
