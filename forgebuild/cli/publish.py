from typing import Any

import click

from forgebuild.cli.display import display
from forgebuild.cli.signals import stop_on_signals
from forgebuild.prefix.ship.publish import PublishOptions, publish
from forgebuild.system.files import real_path


@click.command("publish")
@click.argument("prefix")
@click.argument("root")
@click.option("--default", "as_default", is_flag=True, help="Make it the version that users get.")
@click.option("--version", metavar="NAME", help="[default: the build's date and a digest]")
@click.option("--variant", is_flag=True, help="Add the profile, compiler and level to that name.")
@click.option("--profile", metavar="NAME|FILE", help="One that keeps its state in a data area.")
def command(prefix: str, root: str, **options: Any) -> None:
    """Put a read-only copy of PREFIX, and its modulefile, under a site's ROOT."""
    source, site = real_path(prefix), real_path(root)
    with display() as emit:
        tree = publish(source, site, PublishOptions(**options), emit, stop_on_signals())
    click.echo(tree)
