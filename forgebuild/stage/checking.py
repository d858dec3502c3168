"""A stage's last step: proving that a copy of it works, with its tree out of the way."""

from forgebuild.prefix.activation.scripts import activate_script
from forgebuild.prefix.checks import run_check
from forgebuild.prefix.layout import combine, mirror
from forgebuild.prefix.runtime import for_files
from forgebuild.stage.attempt import Attempt
from forgebuild.stage.environment import check_environment
from forgebuild.stage.tools import provide_tools
from forgebuild.stage.tree import spares_for
from forgebuild.stage.workdir.inflight import next_tick
from forgebuild.stage.workdir.journal import clear
from forgebuild.system.files import remove


def check_stage(attempt: Attempt) -> None:
    ledger = attempt.run.ledger
    with attempt.step("check"):
        _refuse_traces(attempt)
        if attempt.stage.checks:
            _run_checks(attempt)
        attempt.writer.lease.require_held()
        ledger.store.record_pass(ledger.check_key(attempt.stage))


def _refuse_traces(attempt: Attempt) -> None:
    from forgebuild.prefix.audit import refuse_traces

    stage, ledger = attempt.stage, attempt.run.ledger
    delivered = combine(ledger.store, ledger.outputs([stage.name]))
    outputs = ledger.outputs(stage.needs).items()
    at_build = {name: owner for owner, output in outputs for name in ledger.store.contents(output)}
    if warning := refuse_traces(stage, delivered, at_build, ledger.runtime(stage)):
        attempt.say(warning)


def _run_checks(attempt: Attempt) -> None:
    stage, slot, ledger = attempt.stage, attempt.slot, attempt.run.ledger
    provide_tools(slot, attempt.task, ledger.plan.profile, ledger.host, None)
    clear(slot.scratch)
    copy = slot.scratch / "moved/copy"
    layout = combine(ledger.store, ledger.outputs([stage.name]))
    spares = spares_for(attempt)
    if not (spares and spares.fill(layout, copy, attempt.run.stop)):
        mirror(layout, copy, attempt.run.stop)
    filled_at = next_tick(slot)
    (copy / "activate").write_text(activate_script(for_files(ledger.runtime(stage), layout)))
    (slot.scratch / "home").mkdir()
    env = check_environment(attempt, copy, slot.scratch)
    if is_hidden := slot.work.exists():
        slot.work.rename(slot.hidden_work)
    try:
        for check in stage.checks:
            run_check(check, slot.scratch / "check", env, attempt.supervisor())
    finally:
        if is_hidden:
            slot.hidden_work.rename(slot.work)
    if spares:
        spares.keep(copy, layout, filled_at, is_examined=False)
    remove(slot.scratch)
