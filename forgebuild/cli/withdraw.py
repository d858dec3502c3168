import click

from forgebuild.cli.display import display
from forgebuild.cli.signals import stop_on_signals
from forgebuild.prefix.ship.site import withdraw
from forgebuild.system.files import real_path


@click.command("withdraw")
@click.argument("root")
@click.argument("module", metavar="STACK/VERSION")
@click.option("--default", metavar="VERSION", help="The version that users get from now on.")
@click.option("--delete", is_flag=True, help="Also delete its files. Jobs that use them will fail.")
def command(root: str, module: str, default: str | None, delete: bool) -> None:
    """Take a published version's module away, so that no one loads it any more."""
    with display() as emit:
        stop = stop_on_signals()
        withdraw(real_path(root), module, emit, stop, new_default=default, delete=delete)
