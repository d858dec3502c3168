import click

from forgebuild.cli.display import display
from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.signals import stop_on_signals
from forgebuild.engine.jobs import JobPool
from forgebuild.engine.run import Run
from forgebuild.system.events import Notice


@click.command("fetch")
@takes_stack
@click.option("--update", is_flag=True, help="Move git branches and tags to their newest commits.")
def command(request: Request, update: bool) -> None:
    """Download the sources of STACK's recipes, and build nothing."""
    stop = stop_on_signals()
    ledger = request.ledger(stop)
    with request.home.in_use(stop), display() as emit:
        run = Run(ledger, JobPool(1, stop), emit, stop)
        run.fetch(list(request.plan.stages.values()), update=update)
        emit(Notice(request.plan.name, f"its sources are in {request.home.root}"))
