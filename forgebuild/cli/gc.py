import sys

import click

from forgebuild.cli.text import print_table
from forgebuild.engine.garbage import Reach, find_garbage, remove_garbage
from forgebuild.spec.selection import select_profile
from forgebuild.system.home import Home
from forgebuild.system.stop import Stop
from forgebuild.system.units import size


@click.command("gc")
@click.option("--work", is_flag=True, help="Also the work trees that make a patch's rebuild quick.")
@click.option("--unfinished", is_flag=True, help="Also the objects of unfinished stages.")
@click.option("--downloads", is_flag=True, help="Also downloads and git mirrors.")
@click.option("-n", "--dry-run", is_flag=True, help="Only show what would go.")
@click.option("-y", "--yes", is_flag=True, help="Remove it without asking.")
@click.option("--profile", metavar="NAME|FILE", help="One that keeps its state in a data area.")
def command(
    profile: str | None, work: bool, unfinished: bool, downloads: bool, dry_run: bool, yes: bool
) -> None:
    """Free space in the state folder, after showing what would go.

    What a stack last used stays, and so does what any existing prefix was built from.
    """
    home, reach = Home.locate(select_profile(profile).data_area), Reach(work, unfinished, downloads)
    if users := home.users():
        click.echo(f"{users[0]} is building, so stored stages and downloads stay", err=True)
    if not (garbage := find_garbage(home, reach)):
        click.echo("There is nothing to remove.")
        return
    print_table([(item.kind, size(item.size), item.name) for item in garbage])
    total = size(sum(item.size for item in garbage))
    can_ask = sys.stdin.isatty()
    if dry_run or not (yes or (can_ask and click.confirm(f"Remove these {total}?", err=True))):
        click.echo(f"Nothing was removed. `forgebuild gc --yes` with these options frees {total}.")
        return
    removed = remove_garbage(home, garbage, reach, Stop())
    click.echo(f"Freed {size(sum(item.size for item in removed))}.")
