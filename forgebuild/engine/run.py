"""Runs a plan: sources first, then each stage as soon as its dependencies are finished."""

from collections.abc import Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from forgebuild.engine.attempt import Attempt
from forgebuild.engine.jobs import JobPool
from forgebuild.engine.ledger import Ledger
from forgebuild.engine.stage import StageFailure, find_built, finish_stage, reported
from forgebuild.remote.supply import Supply
from forgebuild.spec.stage import Folder, PipPackages, Stage
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import Emit
from forgebuild.system.stop import Stop

_PARALLEL_FETCHES = 4


@dataclass(frozen=True)
class Run:
    ledger: Ledger
    pool: JobPool
    emit: Emit
    stop: Stop
    supply: Supply | None = None

    def take_from_remote(self, stages: Sequence[Stage]) -> None:
        """Before fetching, so that a stage which the remote has needs no source."""
        ledger = self.ledger
        for stage in stages if self.supply else ():
            can_be_keyed = all(name in ledger.built for name in stage.needs)
            can_be_keyed &= not ledger.slots[stage.name].journal().is_rebuilding
            if can_be_keyed and (pins := ledger.known_pins(stage)) is not None:
                attempt = self._attempt(stage)
                with attempt.holding_slot():
                    if built := find_built(attempt, pins, self.supply):
                        ledger.built[stage.name] = built

    def fetch(self, stages: Sequence[Stage], *, update: bool = False) -> None:
        """Done before any build, so that a missing source costs seconds and not hours."""

        def fetch_one(stage: Stage) -> None:
            attempt = self._attempt(stage)
            with reported(attempt):
                attempt.announce("fetch")
                attempt.fetch(update=update)

        remote = [stage for stage in stages if self._needs_fetch(stage, update)]
        with ThreadPoolExecutor(_PARALLEL_FETCHES) as threads:
            futures = {threads.submit(fetch_one, stage): stage.name for stage in remote}
        _conclude(futures)

    def build(self, stages: Sequence[Stage], rebuild: Collection[str]) -> None:
        """After a failure the stages that do not depend on it go on: the time is paid for."""
        waiting = {stage.name: stage for stage in self._longest_path_first(stages)}
        unfinished = set(waiting)
        futures: dict[Future[None], str] = {}
        running: set[Future[None]] = set()
        with ThreadPoolExecutor(self.pool.size) as threads:
            while True:
                ready = [stage for stage in waiting.values() if unfinished.isdisjoint(stage.needs)]
                ready = ready[: self.pool.size - len(running)]
                self.pool.running_stages = max(1, len(running) + len(ready))
                for stage in ready:
                    attempt, again = self._attempt(waiting.pop(stage.name)), stage.name in rebuild
                    future = threads.submit(finish_stage, attempt, self.supply, rebuild=again)
                    futures[future] = stage.name
                    running.add(future)
                if not running:
                    break
                ended, running = wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
                unfinished -= {futures[future] for future in ended if not future.exception()}
                if any(isinstance(future.exception(), Stopped) for future in ended):
                    waiting.clear()
        _conclude(futures)

    def _needs_fetch(self, stage: Stage, update: bool) -> bool:
        sources = [
            p.source for p in stage.sources if not isinstance(p.source, Folder | PipPackages)
        ]
        return any(update or not self.ledger.fetcher.has(source) for source in sources)

    def _attempt(self, stage: Stage) -> Attempt:
        return Attempt(stage, self.ledger, self.pool, self.emit, self.stop)

    def _longest_path_first(self, stages: Sequence[Stage]) -> list[Stage]:
        minutes: dict[str, float] = {}
        for stage in reversed(stages):
            after = (minutes[other.name] for other in stages if stage.name in other.needs)
            minutes[stage.name] = (stage.build.cpu_minutes or 0.1) + max(after, default=0)
        return sorted(stages, key=lambda stage: -minutes[stage.name])


def _conclude(futures: dict[Future[None], str]) -> None:
    errors = {name: error for future, name in futures.items() if (error := future.exception())}
    failed = [name for name, error in errors.items() if isinstance(error, StageFailure)]
    for error in errors.values():
        # A failure outranks a stop, since running again would not get past it.
        if not isinstance(error, StageFailure) and not (failed and type(error) is Stopped):
            raise error
    if failed:
        raise ForgeError(
            f"{', '.join(failed)} failed; see above",
            "Mend the cause, then run the same command again: it continues from there. "
            f"To start the stage afresh, add --rebuild {failed[0]}.",
        )
