import shlex
import time
from pathlib import Path

import click

from forgebuild.cli.display import display
from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.signals import stop_on_signals
from forgebuild.cli.text import duration, parse_duration
from forgebuild.engine.jobs import JobPool
from forgebuild.engine.run import Run
from forgebuild.engine.survey import survey, work_kept
from forgebuild.host.probe import require_crossable
from forgebuild.host.resources import default_jobs
from forgebuild.plan.plan import Plan
from forgebuild.prefix.assemble import assemble
from forgebuild.prefix.update import require_usable
from forgebuild.remote.supply import Supply, open_remote
from forgebuild.sources.access import Access
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import InputError, Stopped
from forgebuild.system.events import Notice
from forgebuild.system.files import real_path


@click.command("build")
@takes_stack
@click.option("--prefix", metavar="DIR", help="Where the result goes.  [default: install/<stack>]")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Compile jobs, shared among the stages.  [default: what cores and memory allow]",
)
@click.option("--until", metavar="STAGE", help="Build only this and what it needs; no prefix.")
@click.option("--rebuild", metavar="STAGE", multiple=True, help="Build this again, from clean.")
@click.option(
    "--time-limit",
    type=parse_duration,
    metavar="90s|45m|3h|HH:MM:SS",
    help="Stop after this long, with exit status 75.",
)
@click.option("--offline", is_flag=True, help="Use only sources that are already on this machine.")
@click.option(
    "--remote", metavar="NAME|DIR", help="Take finished stages from here, if it has them."
)
def command(
    request: Request,
    prefix: str | None,
    jobs: int | None,
    until: str | None,
    rebuild: tuple[str, ...],
    time_limit: float | None,
    offline: bool,
    remote: str | None,
) -> None:
    """Build STACK, or continue building it, and print its prefix.

    STACK is a file, a bundled stack, or one recipe as NAME or NAME@VERSION.
    """
    plan, home, started = request.plan, request.home, time.monotonic()
    stop = stop_on_signals(time_limit)
    folder = real_path(prefix or f"install/{plan.name}")
    stages = _stages_to_reach(plan, until, rebuild)
    require_crossable(plan.profile, stages)
    if not until:
        _require_apart(folder, home.root)
        require_usable(folder)
    origin = open_remote(remote, Access.of(plan.profile, offline=offline), home) if remote else None
    with display() as emit:
        emit(Notice("prefix", "not assembled, because of --until" if until else str(folder)))
        emit(Notice("state", str(home.root)))
        ledger = request.ledger(stop, offline=offline)
        ledger.host.require(stages)
        with home.in_use(stop):
            standings = survey(ledger, rebuild)
            todo = [stage for stage in stages if standings[stage.name].state != "done"]
            ledger.record_use(folder)  # Now too, since a kill would skip the one below.
            try:
                if todo:
                    pool = JobPool(jobs or default_jobs(todo), stop)
                    supply = Supply(origin, ledger.store) if origin else None
                    run = Run(ledger, pool, emit, stop, supply)
                    _build(run, todo, rebuild, is_timed=time_limit is not None)
            finally:
                ledger.record_use(folder)
            if until:
                emit(Notice(plan.name, f"built as far as {until}"))
                return
            assemble(plan, ledger.host, ledger.built, ledger.store, folder, emit, stop)
            ledger.record_use(folder, is_assembled=True)
        outcome = f"finished in {duration(time.monotonic() - started)}" if todo else "up to date"
        activate = shlex.quote(str(folder / "activate"))
        emit(Notice(plan.name, f"{outcome}. To use it: source {activate}"))
    click.echo(folder)


def _build(run: Run, todo: list[Stage], rebuild: tuple[str, ...], *, is_timed: bool) -> None:
    ledger, plan = run.ledger, run.ledger.plan
    how = f"{ledger.host.compiler}, optimize {plan.profile.optimize}, -j {run.pool.size}"
    run.emit(Notice(plan.name, f"{len(todo)} of {len(plan.stages)} stages to do ({how})"))
    for flags, added in ledger.host.compiler.repairs.items():
        why = "so that NaN is detected and shared libraries link"
        run.emit(Notice(plan.name, f"adding {' '.join(added)} to {flags}, {why}"))
    before = work_kept(ledger, todo) if is_timed else None
    try:
        run.take_from_remote([stage for stage in todo if stage.name not in rebuild])
        run.fetch([stage for stage in todo if stage.name not in ledger.built])
        run.build(todo, rebuild)
    except Stopped:
        if before is not None and work_kept(ledger, todo) == before:
            advice = "the time was too short to finish anything. Give the next run a longer limit."
            run.emit(Notice(plan.name, f"warning: no progress: {advice}"))
        raise


def _stages_to_reach(plan: Plan, until: str | None, rebuild: tuple[str, ...]) -> list[Stage]:
    stages = plan.closure([plan.stage(until).name] if until else plan.wanted, with_build_only=True)
    for name in rebuild:
        if plan.stage(name) not in stages:
            raise InputError(f"--until {until} does not reach {name}", "Leave one of them out.")
    return stages


def _require_apart(prefix: Path, home: Path) -> None:
    if prefix.is_relative_to(home) or home.is_relative_to(prefix):
        raise InputError(
            f"the prefix {prefix} and the state folder {home} overlap",
            "Choose another --prefix, or set FORGEBUILD_HOME.",
        )
