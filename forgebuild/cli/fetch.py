import click

from forgebuild.cli.display import display
from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.signals import stop_on_signals
from forgebuild.engine.fetch import fetch_sources
from forgebuild.evidence.suites.suite import suites_of
from forgebuild.pip.locking import add_lock_to, lock_list
from forgebuild.sources.mirror import Mirror
from forgebuild.stage.own_ccache import fetch_ccache
from forgebuild.system.events import Notice
from forgebuild.system.files import real_path


@click.command("fetch")
@takes_stack
@click.option("--mirror", metavar="DIR", help="Also collect them here, for `build --mirror`.")
@click.option("--update", is_flag=True, help="Move the pins in forge.lock to what is newest.")
def command(request: Request, mirror: str | None, update: bool) -> None:
    """Download all that STACK and its test suites need under its profile, and build nothing."""
    stop = stop_on_signals()
    target = Mirror.create(real_path(mirror)) if mirror else None
    fetcher = request.fetcher(stop, mirror=target)
    with request.home.in_use(stop), display() as emit:
        request = request.with_plan(lock_list(request.plan, fetcher, emit, stop, update=update))
        stages = list(request.plan.stages.values())
        stages += [suite.downloads for suite in suites_of(request.plan, request.target)]
        fetch_sources(stages, fetcher, emit, stop, update=update)
        fetch_ccache(request.plan, request.machine.arch, request.home, target, emit)
        if target:
            for placed in (placed for stage in stages for placed in stage.sources):
                fetcher.add_to(target, placed.source, update=update)
            add_lock_to(target, request.plan, update=update)
        emit(Notice(request.plan.name, f"its sources are in {(target or request.home).root}"))
