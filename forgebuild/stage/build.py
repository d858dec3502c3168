"""One stage from start to finish: take it from a store or build it, and then check it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from forgebuild.prefix.diagnosis import diagnose
from forgebuild.spec.issues import known_issues
from forgebuild.stage.attempt import Attempt, attempting
from forgebuild.stage.checking import check_stage
from forgebuild.stage.compile_cache import Units
from forgebuild.stage.identity import Listings, differences, known_pins
from forgebuild.stage.input import StageInput
from forgebuild.stage.steps import Compilation
from forgebuild.stage.tree import wanted_for
from forgebuild.stage.workdir.local_disk import work_in_place
from forgebuild.store.remote.artifact import ArtifactAddress
from forgebuild.store.store import BuildRecord
from forgebuild.system.errors import CommandFailed, ForgeError, Stopped
from forgebuild.system.events import StageFailed, StageFinished, StageIdle


class StageFailure(Exception):
    """The stage failed, and an event has said why."""


def finish_stage(given: StageInput) -> BuildRecord:
    """Return the stage's build, once it is in the store and has passed its checks."""
    stage, services, started = given.task.stage, given.services, time.monotonic()
    with attempting(given) as attempt, _reported(attempt):
        pins = settle_pins(attempt)
        if given.rebuild:
            attempt.writer.begin_rebuild()
        is_rebuilding = attempt.writer.journal.is_rebuilding
        # Looked up under the lease, since whoever held it may have just built this.
        found = None if is_rebuilding else find_built(attempt, pins)
        built = found or _build(attempt, pins)
        must_check = is_rebuilding or not services.store.has_passed(given.check_key(built))
        if must_check:
            check_stage(attempt, built)
        is_reused = bool(found) and not (must_check and stage.checks)
        detail = str(Units(built.compiled, built.cached)) if built.cached and not found else ""
        services.emit(StageFinished(stage.name, time.monotonic() - started, is_reused, detail))
    return built


def find_built(attempt: Attempt, pins: list[str]) -> BuildRecord | None:
    """Return the build from the store, or else take it from the remote."""
    stage, services = attempt.stage, attempt.services
    address = ArtifactAddress(stage.name, stage.version, attempt.given.build_key(pins))
    if (found := services.store.find(address.key)) or not services.remote:
        return found
    return services.remote.take(address, attempt.slot.incoming, attempt.say)


def settle_pins(attempt: Attempt) -> list[str]:
    """Return the pins of the stage's sources, after fetching those that have none yet."""
    stage, fetcher = attempt.stage, attempt.services.fetcher
    if (pins := known_pins(stage, fetcher)) is not None:
        return pins
    attempt.announce("fetch")
    attempt.fetch()
    if (pins := known_pins(stage, fetcher)) is None:
        raise ForgeError("its source changed while it was fetched", "Run the same command again.")
    return pins


def _build(attempt: Attempt, pins: list[str]) -> BuildRecord:
    given, services = attempt.given, attempt.services
    listings = Listings(services.home, services.store, services.fetcher)
    if given.earlier:
        why = differences(given.earlier, attempt.stage, given.build_inputs(pins), listings)
        if why:
            attempt.say(f"rebuilding: {'; '.join(why[:3])}{'; and more' if why[3:] else ''}")
    wanted = wanted_for(attempt, pins)
    with work_in_place(attempt.writer, wanted, services.stop, attempt.say):
        built = Compilation(attempt, pins, wanted).run()
    listings.keep(attempt.slot, pins)
    return built


@contextmanager
def _reported(attempt: Attempt) -> Iterator[None]:
    name, emit = attempt.stage.name, attempt.services.emit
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
        return tuple(map(str, diagnose(log, known_issues(attempt.services.catalog))))
    return ()
