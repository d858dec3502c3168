"""One stage from start to finish, under its slot's lease."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from forgebuild.checks.run import run_check
from forgebuild.engine.attempt import Attempt
from forgebuild.engine.commands import check_environment, provide_tools
from forgebuild.engine.compile import Compilation
from forgebuild.prefix.activate import activate_script
from forgebuild.prefix.layout import combine, mirror
from forgebuild.spec.stage import PipPackages
from forgebuild.system.errors import CommandFailed, ForgeError, Stopped
from forgebuild.system.events import Emit, StageFailed, StageFinished, StageIdle
from forgebuild.system.files import data_digest, fresh_folder, remove
from forgebuild.system.lease import lease
from forgebuild.system.process import end_marked


class StageFailure(Exception):
    """The stage failed, and an event has said why."""


@contextmanager
def reported(attempt: Attempt, emit: Emit) -> Iterator[None]:
    try:
        yield
    except Stopped:
        raise
    except (ForgeError, OSError) as cause:
        error = cause if isinstance(cause, ForgeError) else ForgeError(str(cause))
        with suppress(OSError):  # The disk may be full.
            attempt.log(f"== failed: {error.message}")
        excerpt = attempt.output.excerpt() if isinstance(error, CommandFailed) else ()
        name = attempt.stage.name
        emit(StageFailed(name, attempt.current_step, error, attempt.slot.log, excerpt))
        raise StageFailure(name) from cause
    finally:
        emit(StageIdle(attempt.stage.name))


def finish_stage(attempt: Attempt, emit: Emit, *, rebuild: bool) -> None:
    stage, slot, ledger = attempt.stage, attempt.slot, attempt.ledger
    started = time.monotonic()
    with (
        reported(attempt, emit),
        lease(slot.lease, attempt.stop, lambda owner: attempt.say(f"waiting for {owner}")),
    ):
        end_marked(str(slot.root))
        slot.reveal_work()
        provide_tools(slot)
        pins = _pins(attempt)
        inputs = ledger.build_inputs(stage, pins)
        # Looked up under the lease, since whoever held it may have just built this.
        found = None if rebuild else ledger.store.find(data_digest(inputs))
        ledger.built[stage.name] = found or Compilation(attempt, pins, inputs).run(
            from_clean=rebuild
        )
        must_check = bool(stage.checks) and (rebuild or not ledger.is_checked(stage))
        if must_check:
            _check(attempt)
        emit(
            StageFinished(
                stage.name, time.monotonic() - started, reused=bool(found) and not must_check
            )
        )


def _pins(attempt: Attempt) -> list[str]:
    stage, ledger = attempt.stage, attempt.ledger
    if (pins := ledger.known_pins(stage)) is not None:
        return pins
    attempt.announce("fetch")
    for placed in stage.sources:
        if isinstance(placed.source, PipPackages):
            copy = fresh_folder(attempt.slot.scratch)
            mirror(combine(ledger.store, ledger.outputs(stage.needs)), copy, attempt.stop)
            ledger.fetcher.resolve(
                placed.source, ledger.python_packages(stage), copy / "bin/python3"
            )
            attempt.say(f"locked in {placed.source.lock}")
    attempt.fetch()
    if (pins := ledger.known_pins(stage)) is None:
        raise ForgeError("its source changed while it was fetched", "Run the same command again.")
    return pins


def _check(attempt: Attempt) -> None:
    """In a copy of what the user will get, with the work folder out of the way."""
    stage, slot, ledger = attempt.stage, attempt.slot, attempt.ledger
    with attempt.step("check"):
        copy = fresh_folder(slot.scratch) / "moved/copy"
        mirror(combine(ledger.store, ledger.outputs([stage.name])), copy, attempt.stop)
        (copy / "activate").write_text(activate_script(ledger.activation(stage)))
        (slot.scratch / "home").mkdir()
        env = check_environment(ledger, stage, copy, slot.scratch)
        if slot.work.exists():
            slot.work.rename(slot.hidden_work)
        try:
            for check in stage.checks:
                attempt.output.restart()
                run_check(check, slot.scratch / "check", env, attempt.supervisor())
        finally:
            slot.reveal_work()
        ledger.store.record_pass(ledger.check_key(stage))
        remove(slot.scratch)
