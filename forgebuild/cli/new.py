import click

from forgebuild.cli.signals import stop_on_signals
from forgebuild.sources.draft.recipe import write_draft


@click.command("new")
@click.argument("source")
@click.option("--name", help="[default: from the source's name]")
@click.option("--version", help="[default: from the source's name, tag or files]")
@click.option("--ref", help="For git: a branch, tag or commit.  [default: the commit of HEAD]")
def command(source: str, name: str | None, version: str | None, ref: str | None) -> None:
    """Draft recipes/NAME.toml from SOURCE, with its checksum and build system.

    SOURCE is an archive's URL or path, a git repository, a PyPI name as NAME or NAME==VERSION,
    or Debian's source package, as debian:NAME or debian:FILE.
    """
    path, todo = write_draft(source, name, version, ref, stop_on_signals())
    click.echo(path)
    click.echo("\n".join(todo), err=True)
