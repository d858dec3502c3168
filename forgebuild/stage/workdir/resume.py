"""Whether a slot's tree may continue: `inspect` gathers the facts, `decide` judges, `apply` acts.

A tree continues the same inputs, and only without what an unfinished command wrote. That can be
told for the targets of make and ninja, which they make again if they are missing. Any other file
is a *side effect*: no one can say which command wrote it, or what that would do on finding it. A
step with side effects gets a fresh tree, and the compile cache gives the objects back.
"""

import os
import re
import stat
from collections.abc import Iterable, Set
from pathlib import PurePath

import msgspec

from forgebuild.stage.compile_cache import count_units
from forgebuild.stage.workdir import ninja_files
from forgebuild.stage.workdir.inflight import (
    Baseline,
    Note,
    Watch,
    last_baseline,
    last_note,
    rules_begun,
    work_files,
)
from forgebuild.stage.workdir.journal import Identity, Journal, JournalWriter
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.files import remove
from forgebuild.system.trees import folders_of, holds, parents

# Build systems write these anew or repair them, and ninja would compile everything without its own.
_LOGS = (".ninja_log", ".ninja_deps", ".ninja_lock", "install_manifest.txt", "install-log.txt")
# automake's configure leaves these as placeholders, and make fails if one is missing.
_PLACEHOLDERS = (".Po", ".Plo")
_OBJECTS = (".o", ".lo", ".os")
_BESIDE_OBJECTS = (".d", ".Tpo", ".mod", ".gch", ".pch", ".gch.sum", ".pch.sum", *_PLACEHOLDERS)
# Where CMake, Meson, libtool, automake and our wrapper keep objects and what goes with them.
_OBJECT_FOLDER = re.compile(
    r"(/CMakeFiles/[^/]+\.dir|^build/.+\.p|^home/\.precompiled)(/|$)|/\.(libs|deps)$"
)


class Wanted(msgspec.Struct, frozen=True):
    """The build that is about to run."""

    identity: Identity
    machine: str
    is_incremental: bool = False  # Whether its build system knows each file's inputs.
    is_rerunnable: bool = False  # Whether the recipe or --develop says that it can run again.
    uses_cache: bool = False  # Whether a fresh tree would take objects from the compile cache.


class Found(msgspec.Struct, frozen=True):
    """What the slot holds. Names are relative to the tree, and times are in nanoseconds."""

    journal: Journal
    note: Note | None = None
    baseline: Baseline | None = None
    # By ctime, because `cp -p` and `tar` give a file that they are writing an old mtime.
    files: dict[str, int] = {}  # When each file and empty folder last changed.
    folders: dict[str, int] = {}  # When an entry was last added to each, or removed.
    untouched: frozenset[str] = frozenset()  # The baseline's recent files that are as they were.
    targets: frozenset[str] = frozenset()  # Of the rules that make began, or ninja finished.
    ran_phony_rule: bool = False  # Whether make has run a rule that it will run again.
    always_run_since: int | None = None  # When ninja first began a command that it always runs.
    unrelated: frozenset[str] = frozenset()  # Targets that neither precede nor follow such a one.
    declared: frozenset[str] = frozenset()  # The outputs of all of ninja's rules.
    units_in_cache: int = 0
    has_installed: bool = False  # Whether the prefix holds more than the dependencies.


class Fresh(msgspec.Struct, frozen=True):
    reason: str | None = None  # None if there was no work to lose.


class Continue(msgspec.Struct, frozen=True):
    done: tuple[str, ...]  # The steps that need not run again.
    drop: frozenset[str] = frozenset()  # What an unfinished command may have written.


def inspect(slot: Slot, journal: Journal, *, has_installed: bool = False) -> Found:
    note, baseline = last_note(slot), last_baseline(slot)
    if not (note and baseline):
        return Found(journal)
    files = work_files(slot)
    empty = {name for name, status in files.items() if stat.S_ISDIR(status.st_mode)}
    ended_rules = rules_begun(slot, note.rule_log_size).difference(note.in_flight)
    by_ninja = ninja_files.finished_targets(slot.work, files)
    builds = ninja_files.rules_of_each_build(slot.work, files)
    rules = [rule for build in builds for rule in build]
    always_run = _always_run(slot, by_ninja.keys(), rules)
    return Found(
        journal,
        note,
        baseline,
        files={name: status.st_ctime_ns for name, status in files.items()},
        folders={n: (slot.work / n).lstat().st_ctime_ns for n in folders_of(files) | empty},
        untouched=frozenset(n for n, was in baseline.recent.items() if holds(slot.work / n, was)),
        targets=frozenset(rules_begun(slot) | by_ninja.keys()),
        ran_phony_rule=not ended_rules <= files.keys() - empty,
        always_run_since=min((by_ninja[name] for name in always_run), default=None),
        unrelated=frozenset(by_ninja.keys() & ninja_files.unrelated_to(always_run, builds)),
        declared=frozenset(name for rule in rules for name in rule.outputs),
        units_in_cache=count_units(slot.unit_log).in_cache,
        has_installed=has_installed,
    )


def refusal(wanted: Wanted, journal: Journal) -> Fresh | None:
    """Return what the journal alone rules out, so that such a tree need not be inspected."""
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
        return Fresh("its notes are missing or damaged" if journal.has_objects else None)
    if journal.installs_early or (journal.unfinished == "build" and found.has_installed):
        # Resuming empties the prefix, and a finished step or rule would not fill it again.
        return Fresh("it writes into $PREFIX before its install step")
    if lost := _purged(found, note, baseline):
        return Fresh(f"{min(lost)}, or a file in it, was removed as the build stopped, or later")
    done = tuple(step for step in ("patch", "configure", "build") if journal.is_done(step))
    if baseline.step in done:  # It stopped between two steps.
        return Continue(done)

    step = _Step(found, note, baseline, _written(found, baseline))
    again_since = step.runs_again_since(wanted)
    drop = step.unfinished_files(again_since)
    if effects := _side_effects_in_the_way(wanted, step, again_since, drop):
        return Fresh(f"its unfinished {baseline.step} step has changed {min(effects)}")
    if older := {name for name in drop & baseline.files if not name.endswith(_PLACEHOLDERS)}:
        return Fresh(f"{min(older)} was changed in place")
    return Continue(done, drop)


def apply(decision: Fresh | Continue, wanted: Wanted, writer: JournalWriter) -> None:
    if isinstance(decision, Fresh):
        writer.start_fresh(wanted.identity)
        return
    writer.carry_on(wanted.identity, decision.done)
    drop_files(decision.drop, writer)


def drop_files(names: Set[str], writer: JournalWriter) -> None:
    """Delete what unfinished commands wrote, and note that all the rest is whole."""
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
    Watch(slot, writer.lease).begin_step(baseline.step, is_script=baseline.is_script)


def _always_run(slot: Slot, finished: Set[str], rules: list[ninja_files.Rule]) -> set[str]:
    """Return the finished targets that left no output, or that Meson calls always stale."""
    stale = {name for rule in rules if rule.is_always_stale for name in rule.outputs}
    stale |= {name for name in finished if not os.path.lexists(slot.work / name)}
    return {name for name in stale & finished if not _is_of_a_compile(name)}


def _purged(found: Found, note: Note, baseline: Baseline) -> set[str]:
    """Return the files that a purge of old files may have taken, or the folders that held them."""
    last_seen = max(note.taken, note.ended)
    if missing := {name for name, time in _removed(found, baseline).items() if time > last_seen}:
        return missing
    # A folder that changed later than all that it holds has lost an entry.
    newest = dict.fromkeys(found.folders, last_seen)
    for name, time in (*found.files.items(), *found.folders.items()):
        if (folder := name.rpartition("/")[0]) in newest:
            newest[folder] = max(newest[folder], time)
    emptied = (name for name, time in found.folders.items() if time > newest[name])
    # Lists of dependencies come and go beside objects, and an object that is lost is made again.
    return {name for name in emptied if not _OBJECT_FOLDER.search(name)}


def _removed(found: Found, baseline: Baseline) -> dict[str, float]:
    """Return the baseline's files that are gone, each with the latest time for that."""
    removed = {}
    for name in baseline.files - found.files.keys() - found.folders.keys():
        times = (found.folders[folder] for folder in parents(name) if folder in found.folders)
        removed[name] = next(times, float("inf"))
    return removed


def _written(found: Found, baseline: Baseline) -> dict[str, int]:
    """Return what this run of the step has written, with the times."""
    return {
        name: time
        for name, time in found.files.items()
        if time >= baseline.began
        and name not in found.untouched
        and not name.endswith(_LOGS)
        and not (name in found.folders and name in baseline.files)
    }


class _Step(msgspec.Struct, frozen=True):
    """The step that did not finish."""

    found: Found
    note: Note
    baseline: Baseline
    written: dict[str, int]

    def runs_again_since(self, wanted: Wanted) -> int:
        """Return when the first command began that the resumed step will run again."""
        has_phony_rule = self.found.ran_phony_rule and not wanted.is_incremental
        if (self.baseline.is_script or has_phony_rule) and not wanted.is_rerunnable:
            return self.baseline.began
        since = self.note.busy_since
        if self.found.always_run_since is not None and not wanted.is_rerunnable:
            since = min(since, self.found.always_run_since)  # What follows it may run again too.
        return max(since, self.baseline.began)

    def unfinished_files(self, since: int) -> frozenset[str]:
        """Return what is open or was written since then, except by a compile that has finished."""
        stems = {PurePath(target).stem for target in self.found.targets}
        names = set(self.note.in_flight) & self.found.files.keys() - self.found.folders.keys()
        for name, time in self.written.items():
            is_settled = name in self.found.unrelated and time < self.note.busy_since
            if is_settled and not self.baseline.is_script:
                continue  # To make a header again would compile all that includes it again.
            is_whole = time < self.note.taken and _is_of_a_compile(name)
            # A script compiles its own objects again, and may skip more on finding one.
            is_of_script = name.endswith(_OBJECTS) and PurePath(name).stem not in stems
            if time >= since and (is_of_script or not stems or not is_whole):
                names.add(name)
        return frozenset(name for name in names if not name.endswith(_LOGS))

    def side_effects(self, since: int) -> set[str]:
        changes = {**self.written, **_removed(self.found, self.baseline)}
        names = {name for name, time in changes.items() if time >= since}
        if since == self.baseline.began:  # A command may skip its work on finding such a folder.
            names |= folders_of(self.written) - _with_folders(self.baseline.files)
        return {name for name in names - self.found.targets if not _is_of_a_compile(name)}

    def finished_objects(self) -> int:
        older = {name for name, time in self.found.files.items() if time < self.note.taken}
        return sum(name.endswith(".o") for name in older.difference(self.note.in_flight))


def _side_effects_in_the_way(
    wanted: Wanted, step: _Step, again_since: int, drop: frozenset[str]
) -> set[str]:
    """Return those that rule out going on: all of them, unless a fresh tree would cost compiles."""
    found, baseline = step.found, step.baseline
    if wanted.is_rerunnable:  # Even so, its shell text must not edit the source twice.
        changed = {*step.written, *_removed(found, baseline)}
        return changed & baseline.sources if baseline.is_script else set()
    if step.finished_objects() <= (found.units_in_cache if wanted.uses_cache else 0):
        return step.side_effects(baseline.began)
    if wanted.is_incremental and not baseline.is_script:
        # An unfinished command's own outputs are dropped, and ninja makes them again.
        return step.side_effects(again_since) - found.declared
    # An earlier side effect is harmless if the rule that it came from does not run again.
    finished_rules = found.targets.difference(step.note.in_flight)
    repeats_a_rule = any(not _is_of_a_compile(name) for name in drop & finished_rules)
    return step.side_effects(baseline.began if repeats_a_rule else again_since)


def _is_of_a_compile(name: str) -> bool:
    return name.endswith((*_OBJECTS, *_BESIDE_OBJECTS)) or bool(_OBJECT_FOLDER.search(name))


def _with_folders(names: Iterable[str]) -> set[str]:
    """Return these names and the folders above them. Only empty folders are named themselves."""
    return {*names, *folders_of(names)}
