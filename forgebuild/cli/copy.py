from collections import Counter

import click

from forgebuild.cli.display import display
from forgebuild.cli.signals import stop_on_signals
from forgebuild.prefix.ship.copy import copy_prefix, preview_copy
from forgebuild.prefix.update import Step
from forgebuild.system.files import real_path
from forgebuild.system.units import size


@click.command("copy")
@click.argument("source")
@click.argument("dest")
@click.option("-n", "--dry-run", is_flag=True, help="List what would change in DEST, and stop.")
def command(source: str, dest: str, dry_run: bool) -> None:
    """Make DEST a copy of SOURCE, which is a prefix or a pack.

    An earlier copy is updated, and files that you added to it are kept.
    """
    origin, destination = (real_path(name) for name in (source, dest))
    if dry_run:
        with display() as emit:
            _show(preview_copy(origin, destination, emit, stop_on_signals()))
        return
    with display() as emit:
        copy_prefix(origin, destination, emit, stop_on_signals())
    click.echo(destination)


def _show(steps: list[Step]) -> None:
    for step in steps:
        click.echo(f"{step.action:<10}{step.name}")
    counts = Counter(step.action for step in steps)
    actions = ", ".join(f"{action} {count}" for action, count in counts.items())
    written = size(sum(step.size for step in steps))
    summary = f"It would {actions}, and write {written}." if steps else "The copy is up to date."
    click.echo(f"{summary} Nothing was changed.", err=True)
