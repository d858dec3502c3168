"""After an unclean end: drop what may have been half-written, and keep the rest.

make trusts a truncated file that has a fresh time, and ninja sometimes does.
"""

import os
import stat
from collections.abc import Mapping, Set

import msgspec

from forgebuild.engine import watch
from forgebuild.engine.slot import Slot
from forgebuild.engine.source_tree import synced_source
from forgebuild.system.files import remove
from forgebuild.system.trees import folders_of, parents

# ninja repairs these itself, and would compile everything again without them.
_SELF_REPAIRING = (".ninja_log", ".ninja_deps")
# automake's configure leaves these as placeholders, and make fails if one is missing.
_PLACEHOLDERS = (".Po", ".Plo")
_OBJECTS = (".o", ".lo", ".os", ".d", *_PLACEHOLDERS)


class Recovery(msgspec.Struct, frozen=True):
    drop: frozenset[str] = frozenset()
    restore: frozenset[str] = frozenset()  # Files to take from the pristine source again.
    configure_again: bool = False
    build_again: bool = False
    start_clean_because: str | None = None


def assess(slot: Slot, *, incremental: bool, by_make: bool = False) -> Recovery:
    note, baseline = watch.last_note(slot), watch.baseline(slot)
    if watch.was_watched(slot) and not (note and baseline):
        return Recovery(start_clean_because="its notes are damaged")
    if not baseline:
        return Recovery()
    files = watch.work_files(slot)
    drop = _unfinished(files, note, baseline.files, incremental) if note else set()
    older = {name for name in drop & baseline.files if not name.endswith(_PLACEHOLDERS)}
    sources = {f"source/{name}" for name in synced_source(slot) or ()} & baseline.files
    older |= _spoilt(sources - folders_of(files), files, baseline)
    if older and by_make and baseline.step == "install" and older.isdisjoint(sources):
        # `make install` often runs some of the build's rules again, and make can redo those.
        return Recovery(drop=frozenset(drop), build_again=True)
    if older and not incremental:
        return Recovery(start_clean_because=f"{min(older)} was changed in place, or removed")
    return Recovery(
        drop=frozenset(drop),
        restore=frozenset(name.removeprefix("source/") for name in older & sources),
        configure_again=incremental and (bool(older) or any("/build.ninja" in n for n in drop)),
    )


def carry_out(recovery: Recovery, slot: Slot) -> None:
    baseline = watch.baseline(slot)
    before = baseline.files if baseline else frozenset()
    old_folders = _folders(before)
    for name in recovery.drop:
        if name.endswith(_PLACEHOLDERS):
            (slot.work / name).write_text("")
            continue
        remove(slot.work / name)
        # make would trust a folder that is a rule's target, even an emptied one.
        for folder in parents(name):
            if folder in old_folders or any((slot.work / folder).iterdir()):
                break
            (slot.work / folder).rmdir()
    watch.forget(slot, keep_baseline=True)


def _spoilt(
    sources: Set[str], files: Mapping[str, os.stat_result], baseline: watch.Baseline
) -> set[str]:
    """Sources that are gone, as after a purge, or that a shell text would edit a second time."""
    return {
        name
        for name in sources
        if name not in files or (baseline.is_own_text and files[name].st_ctime_ns >= baseline.since)
    }


def _unfinished(
    files: Mapping[str, os.stat_result], note: watch.Note, before: Set[str], incremental: bool
) -> set[str]:
    in_flight = set(note.in_flight)
    # A rule may be filling a folder of its own making. An older one is just a phony target's name.
    filling = tuple(f"{name}/" for name in in_flight - _folders(before))

    def is_suspect(name: str) -> bool:
        # ctime, because `cp -p` and `tar` give a file that they are writing an old mtime.
        is_new = files[name].st_ctime_ns >= note.since
        return is_new or name in in_flight or name.startswith(filling)

    candidates = {
        name
        for name, status in files.items()
        if not name.endswith(_SELF_REPAIRING) and not (_is_folder(status) and name in before)
    }
    drop = set(filter(is_suspect, candidates))
    if not incremental and any(name.endswith(".a") for name in drop):
        # Several stamped rules may fill one archive, and the stamps would now claim too much.
        drop |= {name for name in candidates - before if not name.endswith(_OBJECTS)}
    return drop


def _is_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode)


def _folders(names: Set[str]) -> set[str]:
    """Empty folders are among the names themselves; the others are implied."""
    return {*names, *folders_of(names)}
