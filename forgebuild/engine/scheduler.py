"""Runs a plan: sources first, then each stage as soon as its dependencies are finished."""

import time
from collections.abc import Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress

from msgspec.structs import replace

from forgebuild.engine.distributed_compile import Helper
from forgebuild.engine.early_patches import try_patches
from forgebuild.engine.estimate import estimate
from forgebuild.engine.fetch import fetch_sources
from forgebuild.engine.options import BuildOptions
from forgebuild.engine.stage_inputs import services_for, stage_input
from forgebuild.engine.state import BuildState
from forgebuild.engine.workers import Workers
from forgebuild.host.doctor import advice_on, quick_problems
from forgebuild.host.resources import usable_cores
from forgebuild.sources.access import Access
from forgebuild.spec.stage import Stage
from forgebuild.stage.attempt import attempting
from forgebuild.stage.build import StageFailure, find_built, finish_stage
from forgebuild.stage.compile_cache import open_cache
from forgebuild.stage.input import Services
from forgebuild.stage.pool.jobs import JobPool
from forgebuild.stage.tree import files_kept
from forgebuild.stage.workdir.journal import read_journal
from forgebuild.store.remote.cache import RemoteCache, open_remote
from forgebuild.store.store import BuildRecord
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import BuildProgress, Emit, Notice
from forgebuild.system.lease import Busy
from forgebuild.system.stop import Stop

_ROUND_SECONDS = 0.2
_SECONDS_BETWEEN_ESTIMATES = 5


def build_stages(
    state: BuildState,
    todo: list[Stage],
    options: BuildOptions,
    emit: Emit,
    stop: Stop,
    workers: Workers | None,
) -> BuildState:
    """Return the state in which all these stages are done."""
    services = _open_services(state, todo, options, emit, stop, workers)
    kept_before = None if options.time_limit is None else _work_kept(state, todo)
    try:
        if services.remote:
            takeable = [stage for stage in todo if stage.name not in options.rebuild]
            state = _take_from_remote(state, takeable, services)
        unbuilt = [stage for stage in todo if stage.name not in state.built]
        fetch_sources(unbuilt, state.fetcher, emit, stop)  # Seconds lost, not hours.
        try_patches(state, unbuilt, emit)
        return _StageScheduler(state, todo, options.rebuild, services, workers).run()
    except Stopped:
        if kept_before is not None and _work_kept(state.with_stored_builds(), todo) <= kept_before:
            advice = "the time was too short to finish anything. Give the next run a longer limit."
            emit(Notice(state.plan.name, f"warning: no progress: {advice}"))
        raise


class _StageScheduler:
    """Starts the stages, and alone keeps the builds that they return.

    After a failure the stages that do not depend on it go on, since the time is paid for.
    """

    def __init__(
        self,
        state: BuildState,
        todo: Sequence[Stage],
        rebuild: Collection[str],
        services: Services,
        workers: Workers | None,
    ) -> None:
        self._state = state
        self._rebuild = rebuild
        self._services = services
        self._workers = workers
        self._helper = Helper(services, workers) if workers and services.board_for else None
        self._todo = services.pool.rank(todo)
        self._running: dict[Future[BuildRecord], Stage] = {}
        self._errors: dict[str, BaseException] = {}
        self._is_ending = False
        self._seconds_left = self._estimate_at = 0.0

    def run(self) -> BuildState:
        with ThreadPoolExecutor(self._services.pool.size) as threads, self._helper or nullcontext():
            while (ready := self._ready()) or self._running:
                for stage in self._choose(ready):
                    rebuild = stage.name in self._rebuild
                    given = stage_input(self._state, stage, self._services, rebuild=rebuild)
                    self._running[threads.submit(finish_stage, given)] = stage
                self._report_progress()
                if not self._running:
                    self._services.stop.sleep(_ROUND_SECONDS)
                for future in wait(self._running, _ROUND_SECONDS, FIRST_COMPLETED).done:
                    self._collect(self._running.pop(future), future)
        _raise_worst(self._errors)
        self._report_progress()
        return self._state

    def _report_progress(self) -> None:
        state, now = self._state, time.monotonic()
        names = {stage.name for stage in self._todo} - state.done
        done = len(self._todo) - len(names)
        if now >= self._estimate_at:  # Not for each stage, since it reads a file of every other.
            left = [stage for stage in state.plan.stages.values() if stage.name in names]
            self._seconds_left = estimate(state.plan, state, left, self._services.pool.size).seconds
            self._estimate_at = now + _SECONDS_BETWEEN_ESTIMATES
        event = BuildProgress(state.plan.name, done, len(self._todo), self._seconds_left or None)
        self._services.emit(event)

    def _waiting(self) -> list[Stage]:
        if self._is_ending:
            return []
        running = {stage.name for stage in self._running.values()}
        taken = self._state.done | running | self._errors.keys()
        return [stage for stage in self._todo if stage.name not in taken]

    def _ready(self) -> list[Stage]:
        return [stage for stage in self._waiting() if self._state.done.issuperset(stage.needs)]

    def _choose(self, ready: list[Stage]) -> list[Stage]:
        """Return those to start now. In a submission, the other nodes get their share."""
        if self._helper:
            own = [stage.name for stage in self._running.values()]
            self._helper.update(self._state, ready, own)
        if self._workers:
            is_needed = bool(self._helper and self._helper.is_needed(self._waiting()))
            ready = self._workers.my_share(
                ready, self._state.slot, is_idle=not self._running, is_needed=is_needed
            )
        return ready[: self._services.pool.size - len(self._running)]

    def _collect(self, stage: Stage, future: Future[BuildRecord]) -> None:
        error = future.exception()
        if isinstance(error, Busy):  # Another node has it, so it waits to be found in the store.
            return
        if not error:
            self._state = self._state.with_build(stage.name, future.result(), is_checked=True)
            if self._helper:
                self._helper.clear_up(stage, self._state.slot(stage.name))
            return
        self._errors[stage.name] = error
        if isinstance(error, Stopped):
            self._is_ending = True
        elif self._workers:
            self._workers.call_off()
            self._is_ending = True


def _raise_worst(errors: dict[str, BaseException]) -> None:
    failed = [name for name, error in errors.items() if isinstance(error, StageFailure)]
    for error in errors.values():
        # A failure outranks a stop, since running again would not get past it.
        is_outranked = failed and type(error) is Stopped
        if not isinstance(error, StageFailure) and not is_outranked:
            raise error
    if failed:
        raise ForgeError(
            f"{', '.join(failed)} failed; see above",
            "Fix the cause, then run the same command again: it continues from there. "
            f"To start the stage from scratch, add --rebuild {failed[0]}.",
        )


def _open_services(
    state: BuildState,
    todo: list[Stage],
    options: BuildOptions,
    emit: Emit,
    stop: Stop,
    workers: Workers | None,
) -> Services:
    """Open the remote, the pool and the cache, and say how the stages will be built."""
    plan, home, compiler = state.plan, state.home, state.host.compiler

    def say(text: str) -> None:
        emit(Notice(plan.name, text))

    remote = None
    if options.remote:
        access = Access.of(plan.profile, offline=options.offline)
        remote = RemoteCache(open_remote(options.remote, access, home), state.store)
    _require_buildable(state, todo, emit)
    pool = JobPool(options.jobs or usable_cores(), stop)
    how = f"{compiler}, optimize {plan.profile.optimize}, -j {pool.size}"
    say(f"{len(todo)} of {len(plan.stages)} stages to do ({how})")
    for flags, added in compiler.repairs.items():
        why = "so that special values survive and shared libraries link"
        say(f"adding {' '.join(added)} to {flags}, {why}")
    cache = None if options.no_cache else open_cache(plan.profile, home, say)
    services = services_for(state, pool, emit, stop, cache)
    services = replace(services, remote=remote, gives_way=bool(workers))
    if workers and workers.nodes.count > 1:
        if cache:
            return replace(services, board_for=workers.board)
        say("without the compile cache, nodes cannot help with each other's stages")
    return services


def _require_buildable(state: BuildState, todo: list[Stage], emit: Emit) -> None:
    """Report all that is wrong at once, before hours are spent on earlier stages."""
    errors = []
    problems = quick_problems(state.plan, state.host, todo, state.home.root)
    for problem in problems:
        if problem.severity == "warning":
            emit(Notice(state.plan.name, f"warning: {problem}"))
        elif problem.severity == "error":
            errors.append(f"  {problem}")
    if errors:
        advice = advice_on(problems, state.plan.profile)
        raise ForgeError(
            "\n".join(["the stack cannot be built here as it is:", *errors, *advice]),
            "Fix these, then run the same command again.",
        )


def _take_from_remote(state: BuildState, stages: Sequence[Stage], services: Services) -> BuildState:
    """Take what the remote has before anything is fetched, so that those stages need no source."""
    for stage in stages:
        if not state.has_dependencies(stage) or read_journal(state.slot(stage.name)).is_rebuilding:
            continue
        if (pins := state.known_pins(stage)) is not None:
            with suppress(Busy), attempting(stage_input(state, stage, services)) as attempt:
                if built := find_built(attempt, pins):
                    state = state.with_build(stage.name, built, is_checked=False)
    return state


def _work_kept(state: BuildState, stages: Sequence[Stage]) -> int:
    """Return a count that grows with whatever a later run would not have to do again."""
    count = 0
    for stage in stages:
        count += sum(state.fetcher.has(placed.source) for placed in stage.sources)
        count += files_kept(stage, state.slot(stage.name))
        if stage.name in state.built:
            count += 1
        if stage.name in state.done:
            count += 1
    return count
