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

from forgebuild.engine.workers import Workers
from forgebuild.plan.builders.systems import can_be_shared
from forgebuild.spec.stage import Stage
from forgebuild.stage.attempt import Attempt, Run
from forgebuild.stage.compile_cache import count_units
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

    def __init__(self, run: Run, workers: Workers, local_disk: Path | None) -> None:
        self._run, self._workers, self._local_disk = run, workers, local_disk
        self._thread = ThreadPoolExecutor(1)
        self._current: tuple[Stage, Stop, Future[None]] | None = None
        self._helped: set[str] = set()
        self._compiling_since: dict[str, float] = {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self._end()

    def update(self, ready: Sequence[Stage], own: Sequence[str]) -> None:
        """Given the stages that are ready but not ours, and those that this node is building."""
        if self._current:
            stage, _, future = self._current
            if future.done() or stage not in ready or not self._owner_compiling(stage):
                self._end()
            return
        urgency = self._run.pool.urgency
        own_urgency = max(map(urgency, own), default=0)
        candidates = (stage for stage in ready if urgency(stage.name) > own_urgency)
        for stage in filter(self._could_help, candidates):
            if (owner := self._owner_compiling(stage)) and self._is_worth_it(stage):
                stop = _StopOfPart(self._run.stop)
                board = partial(self._workers.board, is_owner=False)
                run = replace(self._run, stop=stop, board_for=board)
                future = self._thread.submit(_help, run, stage, owner, self._local_disk)
                self._current = stage, stop, future
                return

    def is_needed(self, unfinished: Iterable[Stage]) -> bool:
        """Whether this node is helping, or should stay for a long stage that is still to come."""
        return bool(self._current) or any(
            self._could_help(stage) and self._is_long(stage) for stage in unfinished
        )

    def clear_up(self, stage: Stage) -> None:
        """Deletes a finished stage's claims, and the trees that killed helpers have left."""
        self._workers.board(stage).remove()
        for root in _trees(self._run.ledger.slot(stage.name)).glob("*"):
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
        return (stage.build.cpu_minutes or 0) >= self._run.pool.size

    def _is_worth_it(self, stage: Stage) -> bool:
        if self._is_long(stage):
            return True  # At once, so that the two configure at the same time.
        if not self._workers.board(stage).is_in_use():
            return False
        now = time.monotonic()
        wait = _SECONDS_TO_PROVE_LONG if stage.build.cpu_minutes else _SECONDS_BEFORE_HELPING
        return now - self._compiling_since.setdefault(stage.name, now) >= wait

    def _owner_compiling(self, stage: Stage) -> Owner | None:
        """Whoever is building the stage from the same inputs as ours, and has compiles left."""
        ledger = self._run.ledger
        slot, pins = ledger.slot(stage.name), ledger.known_pins(stage)
        journal = read_journal(slot)
        if pins is None or not journal.identity or journal.is_done("build"):
            return None
        is_same = journal.identity.key == ledger.build_key(stage, pins)
        return live_owner(slot.lease) if is_same else None


def _help(run: Run, stage: Stage, owner: Owner, local_disk: Path | None) -> None:
    ledger = run.ledger
    run.emit(Notice(stage.name, f"helping {owner} with its compiles"))
    is_rebuilding = read_journal(ledger.slot(stage.name)).is_rebuilding
    pins = ledger.known_pins(stage) or []
    attempt = None
    try:
        with (
            _own_slot(local_disk or _trees(ledger.slot(stage.name))) as slot,
            holding(lambda: slot, run.stop, lambda owner: None) as writer,
        ):
            if is_rebuilding:
                writer.begin_rebuild()
            attempt = Attempt(run, stage, writer)
            wanted = wanted_tree(stage, slot, ledger.build_key(stage, pins))
            try:
                Compilation(attempt, pins, wanted).compile_only()
            finally:
                run.emit(Notice(stage.name, f"helped: {count_units(slot.unit_log)}"))
    except Stopped:
        pass
    except (ForgeError, OSError) as error:
        cause = (attempt and attempt.output.telling_line()) or error
        run.emit(Notice(stage.name, f"warning: cannot help, so its owner goes on alone: {cause}"))
    finally:
        run.emit(StageIdle(stage.name))


@contextmanager
def _own_slot(parent: Path) -> Iterator[Slot]:
    """A slot for just this once. Nothing in it is kept, since the cache has the objects."""
    parent.mkdir(parents=True, exist_ok=True)
    root = Path(tempfile.mkdtemp(prefix="forgebuild-helper-", dir=parent))
    try:
        yield Slot(root)
    finally:
        with suppress(OSError):
            remove(root)


def _trees(slot: Slot) -> Path:
    return slot.root / "helpers"
