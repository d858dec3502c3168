import shlex
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from forgebuild.checks.doctor import quick_problems
from forgebuild.cli.display import display
from forgebuild.cli.orders import Orders, build_options
from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.signals import stop_on_signals
from forgebuild.engine.crew import Crew, Superfluous
from forgebuild.engine.fetch import fetch_sources
from forgebuild.engine.jobs import JobPool
from forgebuild.engine.ledger import Ledger
from forgebuild.engine.run import Run
from forgebuild.engine.stage import begin_rebuilds
from forgebuild.engine.survey import survey, work_kept
from forgebuild.host.memory import remember_host
from forgebuild.host.resources import default_jobs
from forgebuild.prefix.assemble import assemble
from forgebuild.remote.supply import Supply, open_remote
from forgebuild.sources.access import Access
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop
from forgebuild.system.units import duration, seconds_in


@click.command("build")
@takes_stack
@build_options
@click.option("--as-job", hidden=True, help="The script of the submission's chain that runs this.")
def command(request: Request, as_job: str | None, **options: Any) -> None:
    """Build STACK, or continue building it, and print its prefix.

    STACK is a file, a bundled stack, or one recipe as NAME or NAME@VERSION.
    """
    orders = Orders(**options)
    stop = stop_on_signals(orders.time_limit)
    with display() as emit:
        if as_job:
            _work_shift(request, orders, as_job, emit, stop)
            return
        _build(request, orders, emit, stop)
    if not orders.until:
        click.echo(orders.folder(request.plan))


def _work_shift(request: Request, orders: Orders, script: str, emit: Emit, stop: Stop) -> None:
    from forgebuild.batch.shift import Shift

    shift, name = Shift.of(script), request.plan.name
    if reason := shift.reason_to_leave():
        emit(Notice(name, f"nothing to do: {reason}"))
        return
    try:
        with shift.working(stop):
            patience = seconds_in(request.plan.profile.batch.patience) or 0
            shift.begin_once(lambda: begin_rebuilds(request.ledger(), orders.rebuild, stop), stop)
            _build(request, replace(orders, rebuild=()), emit, stop, shift.crew(patience))
    except Superfluous:
        emit(Notice(name, "giving this node back: all that can be built now is in other hands"))


def _build(
    request: Request, orders: Orders, emit: Emit, stop: Stop, crew: Crew | None = None
) -> None:
    plan, home, started = request.plan, request.home, time.monotonic()
    folder, stages = orders.folder(plan), orders.stages(request)
    access = Access.of(plan.profile, offline=orders.offline)
    origin = open_remote(orders.remote, access, home) if orders.remote else None
    fetcher = request.fetcher(stop, offline=orders.offline, mirror=orders.open_mirror())
    emit(Notice("prefix", "not assembled, because of --until" if orders.until else str(folder)))
    emit(Notice("state", str(home.root)))
    ledger = request.ledger(fetcher, orders.open_local_disk())
    with home.in_use(stop):
        remember_host(home, plan, ledger.host)
        standings = survey(ledger, orders.rebuild)
        todo = [stage for stage in stages if standings[stage.name].state != "done"]
        if todo:
            _examine(ledger, todo, home.root, emit)
        ledger.record_use(folder)  # Now too, since a kill would skip the one below.
        try:
            if todo:
                pool = JobPool(orders.jobs or default_jobs(todo), stop)
                supply = Supply(origin, ledger.store) if origin else None
                _run(Run(ledger, pool, emit, stop, supply, crew), todo, orders)
        finally:
            ledger.record_use(folder)
        if orders.until:
            emit(Notice(plan.name, f"built as far as {orders.until}"))
            return
        assemble(plan, ledger.host, ledger.built, ledger.store, folder, emit, stop)
        ledger.record_use(folder, is_assembled=True)
    outcome = f"finished in {duration(time.monotonic() - started)}" if todo else "up to date"
    emit(Notice(plan.name, f"{outcome}. To use it: source {shlex.quote(str(folder / 'activate'))}"))


def _examine(ledger: Ledger, todo: list[Stage], home: Path, emit: Emit) -> None:
    """All that is wrong at once, before hours are spent on earlier stages."""
    problems = quick_problems(ledger.plan, ledger.host, todo, home)
    for problem in (problem for problem in problems if problem.severity == "warning"):
        emit(Notice(ledger.plan.name, f"warning: {problem}"))
    if errors := [f"  {problem}" for problem in problems if problem.severity == "error"]:
        raise ForgeError(
            "\n".join(["the stack cannot be built here as it is:", *errors]),
            "Mend these, then run the same command again.",
        )


def _run(run: Run, todo: list[Stage], orders: Orders) -> None:
    ledger, plan = run.ledger, run.ledger.plan
    how = f"{ledger.host.compiler}, optimize {plan.profile.optimize}, -j {run.pool.size}"
    run.emit(Notice(plan.name, f"{len(todo)} of {len(plan.stages)} stages to do ({how})"))
    for flags, added in ledger.host.compiler.repairs.items():
        why = "so that NaN is detected and shared libraries link"
        run.emit(Notice(plan.name, f"adding {' '.join(added)} to {flags}, {why}"))
    before = None if orders.time_limit is None else work_kept(ledger, todo)
    try:
        run.take_from_remote([stage for stage in todo if stage.name not in orders.rebuild])
        unbuilt = [stage for stage in todo if stage.name not in ledger.built]
        fetch_sources(unbuilt, ledger.fetcher, run.emit, run.stop)  # Seconds lost, not hours.
        run.build(todo, orders.rebuild)
    except Stopped:
        if before is not None and work_kept(ledger, todo) == before:
            advice = "the time was too short to finish anything. Give the next run a longer limit."
            run.emit(Notice(plan.name, f"warning: no progress: {advice}"))
        raise
