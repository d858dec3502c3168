"""A stage's last step: proving that a copy of it works, with its tree out of the way."""

from forgebuild.prefix.activation.scripts import activate_script
from forgebuild.prefix.checks import run_check
from forgebuild.prefix.layout import Layout, combine, sync_layout
from forgebuild.prefix.runtime import for_files
from forgebuild.stage.attempt import Attempt
from forgebuild.stage.environment import check_environment
from forgebuild.stage.tools import provide_tools
from forgebuild.stage.tree import prefix_cache_for
from forgebuild.stage.workdir.inflight import file_clock
from forgebuild.stage.workdir.journal import clear
from forgebuild.store.store import BuildRecord
from forgebuild.system.files import remove


def check_stage(attempt: Attempt, built: BuildRecord) -> None:
    given, store = attempt.given, attempt.services.store
    with attempt.step("check"):
        layout = combine(store, given.outputs_with(built))
        _refuse_traces(attempt, layout)
        if attempt.stage.checks:
            _run_checks(attempt, layout)
        attempt.writer.lease.require_held()
        store.record_pass(given.check_key(built))


def _refuse_traces(attempt: Attempt, delivered: Layout) -> None:
    from forgebuild.prefix.audit import refuse_traces

    stage, given, store = attempt.stage, attempt.given, attempt.services.store
    at_build = {
        name: owner
        for owner, built in given.dependencies.items()
        for name in store.contents(built.output)
    }
    if warning := refuse_traces(stage, delivered, at_build, given.runtime):
        attempt.say(warning)


def _run_checks(attempt: Attempt, layout: Layout) -> None:
    stage, slot, services = attempt.stage, attempt.slot, attempt.services
    provide_tools(slot, attempt.task, services.profile, services.host, None)
    clear(slot.scratch)
    copy = slot.scratch / "moved/copy"
    cache = prefix_cache_for(attempt)
    if not (cache and cache.fill(layout, copy, services.stop)):
        sync_layout(layout, copy, services.stop)
    filled_at = file_clock(slot)
    (copy / "activate").write_text(activate_script(for_files(attempt.given.runtime, layout)))
    (slot.scratch / "home").mkdir()
    env = check_environment(attempt.given, slot, copy)
    if is_hidden := slot.work.exists():
        slot.work.rename(slot.hidden_work)
    try:
        for check in stage.checks:
            run_check(check, slot.scratch / "check", env, attempt.supervisor())
    finally:
        if is_hidden:
            slot.hidden_work.rename(slot.work)
    if cache:
        cache.keep(copy, layout, filled_at)
    remove(slot.scratch)
