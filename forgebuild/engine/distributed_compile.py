"""A node that helps with another's stage: it compiles units into the cache, in a tree of its own.

The helper installs and stores nothing. So whatever becomes of it, the stage's result is the one
that its owner would have built alone.
"""

import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from forgebuild.engine.stage_inputs import stage_input
from forgebuild.engine.state import BuildState
from forgebuild.engine.workers import Workers
from forgebuild.plan.builders.systems import can_be_shared
from forgebuild.spec.stage import Stage
from forgebuild.stage.attempt import Attempt
from forgebuild.stage.compile_cache import count_units
from forgebuild.stage.identity import known_pins
from forgebuild.stage.input import Services, StageInput
from forgebuild.stage.steps import Compilation
from forgebuild.stage.tree import wanted_tree
from forgebuild.stage.workdir.journal import holding, read_journal
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import Notice, StageIdle
from forgebuild.system.files import remove
from forgebuild.system.lease import Owner, live_owner
from forgebuild.system.stop import Stop

_SECONDS_BEFORE_HELPING = 2  # With a stage whose recipe does not say how long it is.
_SECONDS_TO_PROVE_LONG = 30  # With one whose recipe says that it is short.


class _StopOfPart(Stop):
    """Stops with the whole run, or on its own request."""

    def __init__(self, whole: Stop) -> None:
        super().__init__()
        self._whole = whole

    def check(self) -> None:
        self._whole.check()
        super().check()


class Helper:
    """Decides which stage this node helps with, one at a time, and ends that when it is over."""

    def __init__(self, services: Services, workers: Workers) -> None:
        self._services = services
        self._workers = workers
        self._thread = ThreadPoolExecutor(1)
        self._current: tuple[Stage, Stop, Future[None]] | None = None
        self._helped: set[str] = set()
        self._compiling_since: dict[str, float] = {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self._end()

    def update(self, state: BuildState, ready: Sequence[Stage], own: Sequence[str]) -> None:
        """Start or end helping, given the stages that are ready and those that are this node's."""
        if self._current:
            stage, _, future = self._current
            if future.done() or stage not in ready or not _owner_compiling(state, stage):
                self._end()
            return
        urgency = self._services.pool.urgency
        own_urgency = max(map(urgency, own), default=0)
        candidates = (stage for stage in ready if urgency(stage.name) > own_urgency)
        for stage in filter(self._could_help, candidates):
            if (owner := _owner_compiling(state, stage)) and self._is_worth_it(stage):
                stop = _StopOfPart(self._services.stop)
                board = partial(self._workers.board, is_owner=False)
                services = replace(self._services, stop=stop, board_for=board)
                future = self._thread.submit(_help, stage_input(state, stage, services), owner)
                self._current = stage, stop, future
                return

    def is_needed(self, unfinished: Iterable[Stage]) -> bool:
        """Tell whether this node is helping, or should stay for a long stage that is to come."""
        return bool(self._current) or any(
            self._could_help(stage) and self._is_long(stage) for stage in unfinished
        )

    def clear_up(self, stage: Stage, slot: Slot) -> None:
        """Delete a finished stage's claims, and the trees that killed helpers have left."""
        self._workers.board(stage).remove()
        for root in _trees(slot).glob("*"):
            if Slot(root).journal.exists() and not live_owner(Slot(root).lease):
                with suppress(OSError):
                    remove(root)

    def _end(self) -> None:
        if self._current:
            (stage, stop, future), self._current = self._current, None
            if future.done():
                self._helped.add(stage.name)
            stop.request(Stopped("its owner needs no more help"))
            future.result()

    def _could_help(self, stage: Stage) -> bool:
        return can_be_shared(stage) and stage.name not in self._helped

    def _is_long(self, stage: Stage) -> bool:
        return (stage.build.cpu_minutes or 0) >= self._services.pool.size

    def _is_worth_it(self, stage: Stage) -> bool:
        if self._is_long(stage):
            return True  # At once, so that the two configure at the same time.
        if not self._workers.board(stage).is_in_use():
            return False
        now = time.monotonic()
        wait = _SECONDS_TO_PROVE_LONG if stage.build.cpu_minutes else _SECONDS_BEFORE_HELPING
        return now - self._compiling_since.setdefault(stage.name, now) >= wait


def _owner_compiling(state: BuildState, stage: Stage) -> Owner | None:
    """Return whoever is building the stage from the same inputs as ours, and has compiles left."""
    slot = state.slot(stage.name)
    journal = read_journal(slot)
    if not journal.identity or journal.is_done("build"):
        return None
    return live_owner(slot.lease) if journal.identity.key == state.known_key(stage) else None


def _help(given: StageInput, owner: Owner) -> None:
    stage, services, owners_slot = given.task.stage, given.services, given.locate_slot()
    emit = services.emit
    emit(Notice(stage.name, f"helping {owner} with its compiles"))
    pins = known_pins(stage, services.fetcher) or []
    attempt = None
    try:
        with (
            _own_slot(services.local_disk or _trees(owners_slot)) as slot,
            holding(lambda: slot, services.stop) as writer,
        ):
            if read_journal(owners_slot).is_rebuilding:
                writer.begin_rebuild()
            attempt = Attempt(given, writer)
            wanted = wanted_tree(stage, slot, given.build_key(pins))
            try:
                Compilation(attempt, pins, wanted).compile_only()
            finally:
                emit(Notice(stage.name, f"helped: {count_units(slot.unit_log)}"))
    except Stopped:
        pass
    except (ForgeError, OSError) as error:
        cause = (attempt and attempt.output.telling_line()) or error
        emit(Notice(stage.name, f"warning: cannot help, so its owner goes on alone: {cause}"))
    finally:
        emit(StageIdle(stage.name))


@contextmanager
def _own_slot(parent: Path) -> Iterator[Slot]:
    """Yield a slot for this once. Nothing in it is kept, since the cache has the objects."""
    parent.mkdir(parents=True, exist_ok=True)
    root = Path(tempfile.mkdtemp(prefix="forgebuild-helper-", dir=parent))
    try:
        yield Slot(root)
    finally:
        with suppress(OSError):
            remove(root)


def _trees(slot: Slot) -> Path:
    return slot.root / "helpers"
