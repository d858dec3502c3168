import shlex
from typing import Any

import click

from forgebuild.cli import resources
from forgebuild.cli.build_options import build_options
from forgebuild.cli.display import display
from forgebuild.cli.request import Request, takes_stack, warn_of_dropped_options
from forgebuild.cli.signals import stop_on_signals
from forgebuild.engine.batch.submit import prepare, propose
from forgebuild.engine.last_options import remember_options
from forgebuild.engine.options import BuildOptions
from forgebuild.evidence.suites.submit import prepare_tests, propose_tests


@click.command("submit")
@takes_stack
@resources.resource_options
@click.option("--nodes", type=int, metavar="N", help="At most this many at once.  [default: 2]")
@click.option("--max-jobs", type=int, metavar="N", help="In a row, on each node.  [default: 5]")
@click.option("--dry-run", is_flag=True, help="Print the scripts and commands, and do nothing.")
@click.option(
    "--test",
    type=click.Choice(["quick", "full"]),
    help="Build nothing, and run this tier of `forgebuild test` on one node.",
)
@build_options
def command(request: Request, dry_run: bool, test: str | None, **options: Any) -> None:
    """Fetch STACK's sources here, and build it in batch jobs that continue each other."""
    given = {name: options.pop(name) for name in (*resources.NAMES, "nodes", "max_jobs")}
    chosen, name = BuildOptions(**options), request.plan.name
    given |= {"time_limit": chosen.time_limit, "local_disk": chosen.local_disk}
    batch, _ = resources.batch_with(request.plan.profile, given)
    warn_of_dropped_options(request)
    if test:
        proposal = propose_tests(request, chosen, batch, test)
    else:
        proposal = propose(request, chosen, batch, wants_all_nodes=bool(given["nodes"]))
    if dry_run:
        click.echo("\n".join(proposal.preview()))
        return
    with display() as emit:
        (prepare_tests if test else prepare)(request, chosen, emit, stop_on_signals())
    for job in proposal.queue(name):
        click.echo(job)
    remember_options(request.arguments)
    stack, count = shlex.join(request.arguments), f"{len(proposal.scripts)} x {batch.max_jobs}"
    lines = (
        f"{name}: queued {count} jobs; logs in {proposal.submission.folder}",
        f"To follow them: forgebuild status {stack}",
        f"To end them:    forgebuild cancel {stack}",
    )
    click.echo("\n".join(lines), err=True)
