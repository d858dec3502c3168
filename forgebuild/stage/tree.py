"""Making a stage's tree ready for its next step: its source, its dependencies and its tools."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.host.tools import BUILD_TOOLS, tool
from forgebuild.plan.builders.systems import builder_for, has_own_text, is_incremental
from forgebuild.prefix.layout import Layout, combine, sync_layout
from forgebuild.prefix.prefix_cache import PrefixCache
from forgebuild.sources.patches.apply import apply_patch
from forgebuild.spec.stage import Stage
from forgebuild.stage import installed_files
from forgebuild.stage.attempt import Attempt
from forgebuild.stage.compile_cache import count_units
from forgebuild.stage.identity import outputs_of
from forgebuild.stage.tools import provide_tools
from forgebuild.stage.tracer.host_files import changed_meanwhile
from forgebuild.stage.tracer.log import begin_log, note_run
from forgebuild.stage.tracer.preload import provide_tracer
from forgebuild.stage.workdir import develop, resume
from forgebuild.stage.workdir.inflight import Watch, file_clock
from forgebuild.stage.workdir.journal import Identity, read_journal
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.events import Notice
from forgebuild.system.files import data_digest, scratch_folder
from forgebuild.system.proc import this_machine
from forgebuild.system.trees import scan


class Tree(msgspec.Struct, frozen=True):
    dependencies: Layout
    mirrored_at: int  # When the private prefix was last known to hold just them.
    is_resumed: bool


def wanted_tree(stage: Stage, slot: Slot, key: str) -> resume.Wanted:
    incremental = is_incremental(stage)
    tools = tuple(str(tool(name)) for name in BUILD_TOOLS) if incremental else ()
    identity = Identity(key, str(slot.work_root), os.getuid(), tools)
    return resume.Wanted(identity, this_machine(), incremental, bool(stage.build.incremental))


def wanted_for(attempt: Attempt, pins: Sequence[str]) -> resume.Wanted:
    """Describe the build. Under --develop, make and ninja keep their tree through an edit."""
    stage, inputs = attempt.stage, attempt.given.build_inputs(pins)
    by_make = builder_for(stage).runs_make and not has_own_text(stage, "build")
    if attempt.task.develop and (is_incremental(stage) or by_make):
        lasting = {part: inputs[part] for part in inputs.keys() - {"sources", "patches"}}
        return replace(wanted_tree(stage, attempt.slot, data_digest(lasting)), is_rerunnable=True)
    uses_cache = bool(attempt.services.cache) and not attempt.writer.journal.is_rebuilding
    return replace(wanted_tree(stage, attempt.slot, data_digest(inputs)), uses_cache=uses_cache)


def prepare_tree(attempt: Attempt, pins: Sequence[str], wanted: resume.Wanted) -> Tree:
    services, writer = attempt.services, attempt.writer
    dependencies = combine(services.store, outputs_of(attempt.given.dependencies))
    decision = _decide(attempt, wanted, dependencies)
    if text := _in_words(decision, writer.journal.unfinished):
        attempt.say(text)
    resume.apply(decision, wanted, writer)
    if isinstance(decision, resume.Continue) and attempt.task.develop:
        decision = _take_edits(attempt, pins, wanted) or decision
    if isinstance(decision, resume.Fresh):
        _lay_out_source(attempt, pins)
    else:
        note_run(attempt.slot)
    provide_tools(attempt.slot, attempt.task, services.profile, services.host, services.cache)
    if not attempt.stage.is_wheels:
        provide_tracer(attempt.slot, services.profile, services.host)
    installed_files.make_writable(attempt.slot.prefix)
    # A tree that continues must see the times of the files that its objects were compiled against.
    cache = prefix_cache_for(attempt) if isinstance(decision, resume.Fresh) else None
    if not (cache and cache.fill(dependencies, attempt.slot.prefix, attempt.services.stop)):
        sync_layout(dependencies, attempt.slot.prefix, attempt.services.stop)
    return Tree(dependencies, file_clock(attempt.slot), isinstance(decision, resume.Continue))


def prepare_for_shell(attempt: Attempt, pins: Sequence[str], wanted: resume.Wanted) -> None:
    """Leave a tree of the same inputs as its build left it, since the user wants to see that."""
    services, writer, slot = attempt.services, attempt.writer, attempt.slot
    if resume.refusal(wanted, writer.journal) or attempt.task.develop or not slot.source.is_dir():
        prepare_tree(attempt, pins, wanted)
        return
    writer.take_up()
    provide_tools(slot, attempt.task, services.profile, services.host, services.cache)
    dependencies = combine(services.store, outputs_of(attempt.given.dependencies))
    if writer.journal.unfinished != "build":  # Until then, the prefix is part of what it left.
        installed_files.make_writable(slot.prefix)
        sync_layout(dependencies, slot.prefix, services.stop)


def prefix_cache_for(attempt: Attempt) -> PrefixCache | None:
    """Return the cache of private prefixes, except on a local disk, where nothing may be left."""
    return None if attempt.slot.local else PrefixCache(attempt.services.home.prefix_cache)


def start_clean(attempt: Attempt, reason: str) -> None:
    attempt.say(f"starting clean: {reason}")
    attempt.writer.start_fresh(None)


def files_kept(stage: Stage, slot: Slot) -> int:
    """Return a count that grows with the unfinished work that a later run would not do again."""
    journal = read_journal(slot)
    slot = replace(slot, generation=journal.generation)
    if slot.local:
        return slot.saved.stat().st_size if slot.saved.exists() else 0
    in_cache = count_units(slot.unit_log).in_cache
    if not (journal.identity and journal.is_done("configure")):
        return in_cache
    found = resume.inspect(slot, journal)
    decision = resume.decide(wanted_tree(stage, slot, journal.identity.key), found)
    if isinstance(decision, resume.Fresh):
        return in_cache
    return len(found.files) - len(decision.drop)


def _decide(
    attempt: Attempt, wanted: resume.Wanted, dependencies: Layout
) -> resume.Fresh | resume.Continue:
    slot, journal = attempt.slot, attempt.writer.journal
    if fresh := resume.refusal(wanted, journal):
        return fresh
    changed = changed_meanwhile(slot)
    if attempt.given.earlier and not journal.has_unstored_work:
        changed += attempt.given.earlier.changed_host_files()  # Times alone may not show it.
    if changed:
        return resume.Fresh(f"{changed[0]} has changed" if journal.has_unstored_work else None)
    has_installed = bool(installed_files.added_files(slot.prefix, dependencies))
    return resume.decide(wanted, resume.inspect(slot, journal, has_installed=has_installed))


def _in_words(decision: resume.Fresh | resume.Continue, step: str | None) -> str | None:
    if isinstance(decision, resume.Fresh):
        return decision.reason and f"starting clean: {decision.reason}"
    count = len(decision.drop)
    dropped = f"; dropped {count} unfinished {'file' if count == 1 else 'files'}" if count else ""
    return f"resuming in {step}{dropped}" if step in ("build", "install") else None


def _lay_out_source(attempt: Attempt, pins: Sequence[str]) -> None:
    slot = attempt.slot
    attempt.fetch()
    with attempt.step("patch"):
        for folder in (slot.build, slot.work / "home"):
            folder.mkdir(parents=True)
        begin_log(slot)
        _unpack_and_patch(attempt, pins, slot.source)
        if attempt.task.develop:
            develop.note_source(slot, scan(slot.source))
        if attempt.stage.build.incremental or attempt.task.develop:
            Watch(slot, attempt.writer.lease).note_sources()


def _take_edits(
    attempt: Attempt, pins: Sequence[str], wanted: resume.Wanted
) -> resume.Fresh | None:
    attempt.fetch()
    attempt.announce("patch")
    with scratch_folder(attempt.slot.scratch) as scratch:
        _unpack_and_patch(attempt, pins, scratch / "source")
        reason = develop.copy_edits(scratch / "source", attempt.writer)
    attempt.slot.unit_log.unlink(missing_ok=True)
    if not reason:
        return None
    attempt.say(f"starting clean: {reason}")
    resume.apply(fresh := resume.Fresh(reason), wanted, attempt.writer)
    return fresh


def _unpack_and_patch(attempt: Attempt, pins: Sequence[str], folder: Path) -> None:
    stage = attempt.stage
    for remark in attempt.services.fetcher.lay_out(stage, pins, folder):
        attempt.say(remark)
    for patch in stage.patches:
        remarks = apply_patch(patch, folder)
        attempt.log("\n  ".join([f"applied {patch.path}", *remarks]))
        if remarks:
            attempt.services.emit(Notice(stage.name, f"{patch.name}: {'; '.join(remarks)}"))
