from typing import Any

import click

from forgebuild.cli import resources
from forgebuild.cli.request import profile_options
from forgebuild.cli.text import parse_duration
from forgebuild.engine.batch.run_job import run_job, run_profile


@click.command("job-script")
@click.argument("pack")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--nodes", type=click.IntRange(1), default=1, metavar="N", show_default=True)
@click.option("--ranks-per-node", type=click.IntRange(1), default=1, metavar="N", show_default=True)
@click.option("--time-limit", type=parse_duration, metavar="90s|45m|3h|HH:MM:SS")
@click.option("--local-disk", metavar="DIR", help="Where each node unpacks. $NAME is expanded.")
@resources.resource_options
@profile_options
def command(
    pack: str, words: tuple[str, ...], nodes: int, ranks_per_node: int, **given: Any
) -> None:
    """Print a job that unpacks PACK on each node, and runs COMMAND from it under MPI.

    Where no default profile is configured, one that is named after --scheduler is used.
    """
    profile = run_profile(given.pop("profile"), given["scheduler"], given.pop("settings"))
    del given["optimize"]
    batch, _ = resources.batch_with(profile, given)
    click.echo(run_job(pack, words, batch, nodes, ranks_per_node), nl=False)
