"""Taking up a work folder: deciding what of it still holds for this build's inputs."""

from forgebuild.builders.systems import has_own_text, is_incremental
from forgebuild.engine import recovery, staleness, watch
from forgebuild.engine.attempt import Attempt
from forgebuild.engine.harvest import added_files
from forgebuild.engine.source_tree import distrust_source, synced_source
from forgebuild.host.tools import BUILD_TOOLS, tool
from forgebuild.plan.keys import Inputs
from forgebuild.prefix.layout import Layout
from forgebuild.system.files import data_digest
from forgebuild.system.trees import holds


def take_up(attempt: Attempt, inputs: Inputs, dependencies: Layout) -> None:
    """Leave the journal with only finished steps that need not be repeated."""
    slot, incremental = attempt.slot, is_incremental(attempt.stage)
    source = data_digest([inputs["sources"], inputs["patches"]])
    tools = [str(tool(name)) for name in BUILD_TOOLS] if incremental else []
    against = data_digest([inputs["dependencies"], tools])
    journal = slot.journal()
    is_same = (journal.source, journal.dependencies) == (source, against)
    is_worth_keeping = journal.has_objects or (is_same and journal.is_done("configure"))
    if journal.unfinished == "build" and added_files(slot.prefix, dependencies):
        slot.update(installs_early=True)

    if not (is_worth_keeping and slot.source.is_dir() and synced_source(slot) is not None):
        slot.clean()
    elif not is_same and not incremental:
        start_clean(attempt, "its build system cannot tell which objects the change affects")
    elif slot.journal().installs_early and not incremental:
        # Resuming empties the prefix, and a finished step or rule would not fill it again.
        start_clean(attempt, "it writes into $PREFIX before its install step")
    else:
        recover(attempt)
        if journal.dependencies != against and slot.work.exists():
            _meet_new_dependencies(attempt, dependencies)

    journal = slot.journal().keeping("patch", "configure", "build")
    if not is_same or not journal.is_done("configure"):
        # Configure must see the source as it did the first time, without its own earlier edits.
        journal = journal.keeping()
        watch.forget(slot)
    slot.update(steps=journal.steps, source=source, dependencies=against)


def start_clean(attempt: Attempt, reason: str) -> None:
    attempt.say(f"starting clean: {reason}")
    attempt.slot.clean()


def recover(attempt: Attempt, *, is_resuming: bool = True) -> None:
    slot, journal = attempt.slot, attempt.slot.journal()
    stage, incremental = attempt.stage, is_incremental(attempt.stage)
    by_make = stage.build.system in ("autotools", "make") and not has_own_text(stage, "build")
    found = recovery.assess(slot, incremental=incremental, by_make=by_make and not incremental)
    if found.start_clean_because:
        start_clean(attempt, found.start_clean_because)
        return
    if found.configure_again or journal.installs_early:
        slot.save(journal.keeping())
    elif found.build_again:
        slot.save(journal.keeping("patch", "configure"))
    if found.restore:
        distrust_source(slot, found.restore)
    recovery.carry_out(found, slot)
    if is_resuming and journal.unfinished in ("configure", "build", "install"):
        count = len(found.drop)
        dropped = f"; dropped {count} unfinished file{'s' * (count > 1)}" if count else ""
        attempt.say(f"resuming in {journal.unfinished}{dropped}")


def _meet_new_dependencies(attempt: Attempt, dependencies: Layout) -> None:
    slot = attempt.slot
    changed = [n for n, item in dependencies.items() if not holds(slot.prefix / n, item.entry)]
    if programs := [name for name in changed if name.startswith(("bin/", "libexec/"))]:
        start_clean(attempt, f"{programs[0]} changed, and may have generated some of its files")
        return
    slot.save(slot.journal().keeping())
    staleness.drop_shadowed(slot, (name for name in changed if not (slot.prefix / name).exists()))
    staleness.drop_linked(slot)
