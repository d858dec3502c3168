import click

from forgebuild.cli.display import display
from forgebuild.cli.signals import stop_on_signals
from forgebuild.prefix.ship.pack import pack_prefix
from forgebuild.system.files import real_path


@click.command("pack")
@click.argument("prefix")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    help="Ends in .tar, .tar.gz, .tar.zst, .squashfs or .sif.",
)
@click.option("--base", metavar="IMAGE", help="For a .sif: the system to put the prefix in.")
def command(prefix: str, output: str, base: str | None) -> None:
    """Write PREFIX, with what you added to it, as one file."""
    pack = real_path(output)
    with display() as emit:
        pack_prefix(real_path(prefix), pack, base, emit, stop_on_signals())
    click.echo(pack)
