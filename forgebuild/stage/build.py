"""One stage from start to finish: take it from a store or build it, and then check it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from forgebuild.engine.ledger import Ledger
from forgebuild.engine.status import reasons
from forgebuild.prefix.diagnosis import diagnose
from forgebuild.spec.issues import known_issues
from forgebuild.spec.stage import Stage
from forgebuild.stage.attempt import Attempt, Run, attempting
from forgebuild.stage.checking import check_stage
from forgebuild.stage.compile_cache import Units
from forgebuild.stage.steps import Compilation
from forgebuild.stage.tree import wanted_for
from forgebuild.stage.workdir.journal import holding
from forgebuild.stage.workdir.local_disk import work_in_place
from forgebuild.store.remote.artifact import Address
from forgebuild.store.store import BuildRecord
from forgebuild.system.errors import CommandFailed, ForgeError, Stopped
from forgebuild.system.events import StageFailed, StageFinished, StageIdle
from forgebuild.system.stop import Stop


class StageFailure(Exception):
    """The stage failed, and an event has said why."""


def finish_stage(run: Run, stage: Stage, *, rebuild: bool) -> None:
    ledger, started = run.ledger, time.monotonic()
    with attempting(run, stage) as attempt, _reported(attempt):
        pins = settle_pins(attempt)
        if rebuild:
            attempt.writer.begin_rebuild()
        rebuild = attempt.writer.journal.is_rebuilding
        # Looked up under the lease, since whoever held it may have just built this.
        found = None if rebuild else find_built(attempt, pins)
        built = ledger.built[stage.name] = found or _build(attempt, pins)
        must_check = rebuild or not ledger.is_checked(stage)
        if must_check:
            check_stage(attempt)
        is_reused = bool(found) and not (must_check and stage.checks)
        detail = str(Units(built.compiled, built.cached)) if built.cached and not found else ""
        run.emit(StageFinished(stage.name, time.monotonic() - started, is_reused, detail))


def find_built(attempt: Attempt, pins: list[str]) -> BuildRecord | None:
    stage, ledger, remote = attempt.stage, attempt.run.ledger, attempt.run.remote
    address = Address(stage.name, stage.version, ledger.build_key(stage, pins))
    if (found := ledger.store.find(address.key)) or not remote:
        return found
    return remote.take(address, attempt.slot.incoming, attempt.say)


def begin_rebuilds(ledger: Ledger, names: Iterable[str], stop: Stop) -> None:
    """Whoever next takes up these stages builds them again."""
    for name in names:
        with holding(partial(ledger.slot, name), stop, lambda owner: None) as writer:
            writer.begin_rebuild()


def settle_pins(attempt: Attempt) -> list[str]:
    """Fetch whichever sources have no pin yet."""
    stage, ledger = attempt.stage, attempt.run.ledger
    if (pins := ledger.known_pins(stage)) is not None:
        return pins
    attempt.announce("fetch")
    attempt.fetch()
    if (pins := ledger.known_pins(stage)) is None:
        raise ForgeError("its source changed while it was fetched", "Run the same command again.")
    return pins


def _build(attempt: Attempt, pins: list[str]) -> BuildRecord:
    ledger, stage = attempt.run.ledger, attempt.stage
    if why := reasons(ledger, stage, pins):
        attempt.say(f"rebuilding: {'; '.join(why[:3])}{'; and more' if why[3:] else ''}")
    wanted = wanted_for(attempt, pins)
    with work_in_place(attempt.writer, wanted, attempt.run.stop, attempt.say):
        return Compilation(attempt, pins, wanted).run()


@contextmanager
def _reported(attempt: Attempt) -> Iterator[None]:
    name, emit = attempt.stage.name, attempt.run.emit
    try:
        yield
    except Stopped:
        raise
    except (ForgeError, OSError) as cause:
        attempt.writer.lease.require_held()  # If not, that is the cause.
        error = cause if isinstance(cause, ForgeError) else ForgeError(str(cause))
        found = _diagnoses(attempt) if isinstance(error, CommandFailed) else ()
        with suppress(OSError):  # The disk may be full.
            attempt.log(f"== failed: {error.message}")
        excerpt = attempt.output.excerpt() if isinstance(error, CommandFailed) else ()
        emit(StageFailed(name, attempt.current_step, error, attempt.slot.log, excerpt, found))
        raise StageFailure(name) from cause
    finally:
        emit(StageIdle(name))


def _diagnoses(attempt: Attempt) -> tuple[str, ...]:
    with suppress(OSError, ForgeError), attempt.slot.log.open("rb") as log:
        log.seek(attempt.output_start)
        return tuple(map(str, diagnose(log, known_issues(attempt.run.ledger.plan.catalog))))
    return ()
