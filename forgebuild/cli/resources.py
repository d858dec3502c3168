"""The options with which commands that make a job override a profile's [batch] table."""

from collections.abc import Callable
from typing import Any

import click
import msgspec

from forgebuild.engine.batch.schedulers import SCHEDULERS
from forgebuild.spec.document import Document
from forgebuild.spec.fields import SchedulerName
from forgebuild.spec.profile import Batch, Profile
from forgebuild.system.errors import InputError

_OPTIONS = (
    click.option("--scheduler", type=click.Choice(list(SCHEDULERS))),
    click.option("--queue", metavar="NAME", help="Slurm's partition, or PJM's resource group."),
    click.option("--account", metavar="NAME", help="Slurm's account, or PJM's group."),
    click.option("--cpus", type=int, metavar="N", help="For each task.  [default: whole nodes]"),
    click.option("--memory", metavar="SIZE", help="For each node, as 64G."),
    click.option("--directive", "directives", multiple=True, metavar="TEXT", help="Any other."),
)
NAMES = ("scheduler", "queue", "account", "cpus", "memory", "directives")


def resource_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def batch_with(profile: Profile, given: dict[str, Any]) -> tuple[Batch, SchedulerName]:
    chosen = {name: value for name, value in given.items() if value not in (None, ())}
    if seconds := chosen.pop("time_limit", None):
        chosen["time_limit"] = f"{seconds:.1f}s"
    chosen["directives"] = (*profile.batch.directives, *chosen.get("directives", ()))
    batch = Document("the options", "", msgspec.to_builtins(profile.batch) | chosen).decode(Batch)
    if not batch.scheduler:
        raise InputError(
            f"the profile {profile.name} names no scheduler", "Add --scheduler slurm or pjm."
        )
    if batch.scheduler == "pjm" and not batch.account:
        click.echo(
            "warning: no group is named. Most sites need one: add --account GROUP.", err=True
        )
    return batch, batch.scheduler
