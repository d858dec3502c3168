"""Runs a plan: sources first, then each stage as soon as its dependencies are finished."""

from collections.abc import Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress

from msgspec.structs import replace

from forgebuild.engine.distributed_compile import Helper
from forgebuild.engine.early_patches import try_patches
from forgebuild.engine.fetch import fetch_sources
from forgebuild.engine.ledger import Ledger
from forgebuild.engine.options import BuildOptions
from forgebuild.engine.workers import Workers
from forgebuild.host.doctor import quick_problems
from forgebuild.host.resources import usable_cores
from forgebuild.sources.access import Access
from forgebuild.spec.stage import Stage
from forgebuild.stage.attempt import Run, attempting
from forgebuild.stage.build import StageFailure, find_built, finish_stage
from forgebuild.stage.compile_cache import open_cache
from forgebuild.stage.pool.jobs import JobPool
from forgebuild.stage.tree import work_kept
from forgebuild.stage.workdir.journal import read_journal
from forgebuild.store.remote.cache import RemoteCache, open_remote
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import Emit, Notice
from forgebuild.system.lease import Busy
from forgebuild.system.stop import Stop


def build_stages(
    ledger: Ledger,
    todo: list[Stage],
    options: BuildOptions,
    emit: Emit,
    stop: Stop,
    workers: Workers | None,
) -> None:
    plan, home = ledger.plan, ledger.home

    def say(text: str) -> None:
        emit(Notice(plan.name, text))

    access = Access.of(plan.profile, offline=options.offline)
    origin = open_remote(options.remote, access, home) if options.remote else None
    _examine(ledger, todo, emit)
    pool = JobPool(options.jobs or usable_cores(), stop)
    how = f"{ledger.host.compiler}, optimize {plan.profile.optimize}, -j {pool.size}"
    say(f"{len(todo)} of {len(plan.stages)} stages to do ({how})")
    for flags, added in ledger.host.compiler.repairs.items():
        why = "so that special values survive and shared libraries link"
        say(f"adding {' '.join(added)} to {flags}, {why}")
    cache = None if options.no_cache else open_cache(plan.profile, home, say)
    remote = RemoteCache(origin, ledger.store) if origin else None
    run = Run(ledger, pool, emit, stop, cache, remote, gives_way=bool(workers))
    helper = None
    if workers and workers.nodes.count > 1:
        if cache:
            run = replace(run, board_for=workers.board)
            helper = Helper(run, workers, options.open_local_disk())
        else:
            say("without the compile cache, nodes cannot help with each other's stages")
    before = None if options.time_limit is None else work_kept(ledger, todo)
    try:
        if remote:
            _take_from_remote(run, [stage for stage in todo if stage.name not in options.rebuild])
        unbuilt = [stage for stage in todo if stage.name not in ledger.built]
        fetch_sources(unbuilt, ledger.fetcher, emit, stop)  # Seconds lost, not hours.
        try_patches(ledger, unbuilt, emit)
        _schedule(run, todo, options.rebuild, workers, helper)
    except Stopped:
        if before is not None and work_kept(ledger, todo) == before:
            advice = "the time was too short to finish anything. Give the next run a longer limit."
            say(f"warning: no progress: {advice}")
        raise


def _examine(ledger: Ledger, todo: list[Stage], emit: Emit) -> None:
    """All that is wrong at once, before hours are spent on earlier stages."""
    problems = quick_problems(ledger.plan, ledger.host, todo, ledger.home.root)
    for problem in (problem for problem in problems if problem.severity == "warning"):
        emit(Notice(ledger.plan.name, f"warning: {problem}"))
    if errors := [f"  {problem}" for problem in problems if problem.severity == "error"]:
        raise ForgeError(
            "\n".join(["the stack cannot be built here as it is:", *errors]),
            "Fix these, then run the same command again.",
        )


def _take_from_remote(run: Run, stages: Sequence[Stage]) -> None:
    """Before fetching, so that a stage which the remote has needs no source."""
    ledger = run.ledger
    for stage in stages:
        can_be_keyed = all(name in ledger.built for name in stage.needs)
        can_be_keyed &= not read_journal(ledger.slot(stage.name)).is_rebuilding
        if can_be_keyed and (pins := ledger.known_pins(stage)) is not None:
            with suppress(Busy), attempting(run, stage) as attempt:
                if built := find_built(attempt, pins):
                    ledger.built[stage.name] = built


def _schedule(
    run: Run,
    stages: Sequence[Stage],
    rebuild: Collection[str],
    workers: Workers | None,
    helper: Helper | None,
) -> None:
    """After a failure the stages that do not depend on it go on: the time is paid for."""
    ordered = run.pool.rank(stages)
    waiting = {stage.name for stage in ordered}
    unfinished = set(waiting)
    futures: dict[Future[None], str] = {}
    running: set[Future[None]] = set()
    with ThreadPoolExecutor(run.pool.size) as threads, helper or nullcontext():
        while True:
            ready = [s for s in ordered if s.name in waiting and unfinished.isdisjoint(s.needs)]
            if not (ready or running):
                break
            if helper:
                helper.update(ready, [futures[future] for future in running])
            if workers:
                is_needed = bool(
                    helper and helper.is_needed(s for s in ordered if s.name in waiting)
                )
                ready = workers.my_share(
                    ready, run.ledger.slot, is_idle=not running, is_needed=is_needed
                )
            ready = ready[: run.pool.size - len(running)]
            for stage in ready:
                future = threads.submit(finish_stage, run, stage, rebuild=stage.name in rebuild)
                futures[future] = stage.name
                waiting.remove(stage.name)
                running.add(future)
            if not running:
                run.stop.sleep(0.2)
            ended, running = wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
            for future in ended:
                if not (error := future.exception()):
                    unfinished.remove(futures[future])
                    if helper:
                        helper.clear_up(run.ledger.plan.stages[futures[future]])
                elif isinstance(error, Busy):
                    waiting.add(futures.pop(future))
                elif isinstance(error, Stopped):
                    ordered = []
                elif workers:
                    workers.call_off()
                    ordered = []
    _conclude(futures)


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
            "Fix the cause, then run the same command again: it continues from there. "
            f"To start the stage from scratch, add --rebuild {failed[0]}.",
        )
