"""`build` from start to end: lock, plan, build and assemble."""

import shlex
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.engine.last_build import remember_build
from forgebuild.engine.options import BuildOptions, check_options
from forgebuild.engine.request import Request
from forgebuild.engine.state import BuildState, record_use
from forgebuild.engine.toolchain import provide_ccache, with_toolchain
from forgebuild.engine.workers import Workers
from forgebuild.host.cache import remember_host
from forgebuild.host.site import require_agreement
from forgebuild.plan.plan import Plan
from forgebuild.prefix.assemble import assemble
from forgebuild.prefix.project import CarriedProject, carried_project, with_pins
from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.stage import Stage
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop
from forgebuild.system.units import duration


class _Round(msgspec.Struct, frozen=True):
    """One plan, as it stands before its stages are built."""

    request: Request
    state: BuildState
    todo: list[Stage]
    project: CarriedProject  # The user's files as they were then, for the prefix to carry.


def build(
    request: Request, options: BuildOptions, emit: Emit, stop: Stop, workers: Workers | None = None
) -> None:
    name, started = request.plan.name, time.monotonic()
    folder = options.folder(request.plan)
    check_options(options, request.plan, request.home)
    emit(Notice("prefix", "not assembled, because of --until" if options.until else str(folder)))
    emit(Notice("state", str(request.home.root)))
    fetcher = request.fetcher(stop, offline=options.offline, mirror=options.open_mirror())
    request = with_toolchain(request, fetcher, emit, stop)
    request.require_compiler()  # Before the state folder is made.
    with request.home.in_use(stop):
        if request.arguments and not workers:  # For a batch job, `submit` has done it.
            remember_build(request.arguments, None if options.until else folder)
        locked = _lock(request.plan, options, fetcher, emit, stop)
        planned = _plan(request.with_plan(locked), options, fetcher)
        state = _build(planned, options, emit, stop, workers)
        did_work = bool(planned.todo)
        # The one retry: only a built package shows all that it requires.
        while relocked := _relock(state, options, emit, stop):
            remaining = tuple(stage for stage in options.rebuild if stage not in state.done)
            options = replace(options, rebuild=remaining)
            planned = _plan(request.with_plan(relocked), options, fetcher)
            state = _build(planned, options, emit, stop, workers)
            did_work |= bool(planned.todo)
        if options.until:
            emit(Notice(name, f"built as far as {options.until}"))
            return
        _assemble(state, planned.project, folder, emit, stop)
    outcome = f"finished in {duration(time.monotonic() - started)}" if did_work else "up to date"
    emit(Notice(name, f"{outcome}. To use it: source {shlex.quote(str(folder / 'activate'))}"))


def _lock(plan: Plan, options: BuildOptions, fetcher: Fetcher, emit: Emit, stop: Stop) -> Plan:
    """Return the plan with the stages of its pip list, unless --until stops short of them."""
    if not plan.pip or (options.until and not options.until.startswith("pip-")):
        return plan
    from forgebuild.pip.locking import lock_before_build  # Most stacks have no pip list.

    return lock_before_build(plan, fetcher, emit, stop)


def _plan(request: Request, options: BuildOptions, fetcher: Fetcher) -> _Round:
    """Find which stages are left to do."""
    request = replace(request, plan=options.with_working_folders(request.plan))
    stages = options.stages(request.plan)
    project = carried_project(request.selection, request.plan)
    state = request.state(fetcher, options.open_local_disk(), options.rebuild)
    if not options.until:
        _require_one_site(state)
    todo = [stage for stage in stages if stage.name not in state.done]
    return _Round(request, state, todo, project)


def _build(
    planned: _Round, options: BuildOptions, emit: Emit, stop: Stop, workers: Workers | None
) -> BuildState:
    """Return the state in which the planned stages are done."""
    state, plan = planned.state, planned.state.plan
    folder = options.folder(plan)
    remember_host(state.home, plan, state.host)
    record_use(state, folder)  # Now too, since a kill would skip those below.
    if not planned.todo:
        return state
    # These are imported only now, which keeps a build with no work quick.
    from forgebuild.engine.scheduler import build_stages

    if not options.no_cache:
        provide_ccache(planned.request, options.open_mirror(), emit, stop, offline=options.offline)
    try:
        state = build_stages(state, planned.todo, options, emit, stop, workers)
    except BaseException:
        record_use(state.with_stored_builds(), folder)
        raise
    record_use(state, folder)
    return state


def _relock(state: BuildState, options: BuildOptions, emit: Emit, stop: Stop) -> Plan | None:
    """Return a new plan if what was built shows the lock of the pip list to be wrong or missing."""
    plan = state.plan
    if not plan.pip or (options.until and not plan.awaits(options.until)):
        return None
    from forgebuild.pip.locking import relock_after_build

    outputs = state.outputs(plan.wanted)
    return relock_after_build(plan, state.store, outputs, state.fetcher, emit, stop)


def _assemble(
    state: BuildState, project: CarriedProject, folder: Path, emit: Emit, stop: Stop
) -> None:
    project = with_pins(project, state.plan, state.fetcher.lock.path)
    assemble(state.plan, state.host, state.built, state.store, project, folder, emit, stop)
    record_use(state, folder, is_assembled=True)


def _require_one_site(state: BuildState) -> None:
    """Refuse externals that disagree: each stage is checked with its own, but runs with all."""
    used = (pair for stage in state.plan.delivered for pair in stage.externals.items())
    sites = (state.host.externals[name] for name, external in used if external.at_run_time)
    require_agreement(sites, "the prefix")
