import re
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from msgspec.structs import replace

from forgebuild.cli.signals import stop_on_signals
from forgebuild.draft.origin import fetch_origin
from forgebuild.draft.recipe import draft_recipe
from forgebuild.sources.access import Access
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.document import Document
from forgebuild.spec.recipe import Recipe
from forgebuild.spec.selection import select_profile
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path, write_durably


@click.command("new")
@click.argument("source")
@click.option("--name", help="[default: from the source's name]")
@click.option("--version", help="[default: from the source's name or ref]")
@click.option("--ref", help="For git: a branch, tag or commit.  [default: the commit of HEAD]")
def command(source: str, name: str | None, version: str | None, ref: str | None) -> None:
    """Draft recipes/NAME.toml from SOURCE, with its checksum and build system.

    SOURCE is an archive's URL or path, a git repository, a PyPI name as NAME or NAME==VERSION,
    or debian:FILE.
    """
    access, catalog = Access.of(select_profile(None)), Catalog((Path.cwd(),))
    with TemporaryDirectory() as scratch:
        origin = fetch_origin(source, ref, access, real_path(scratch), stop_on_signals())
        name = name or re.sub(r"[^a-z0-9+]+", "-", origin.name.lower()).strip("-")
        origin = replace(origin, version=version or origin.version)
        text, todo = draft_recipe(origin, name, catalog.files("recipe"))
    Document("the draft", "", {"name": name, "version": origin.version}).decode(Recipe)
    if (path := Path("recipes", f"{name}.toml")).exists():
        raise InputError(f"{path} exists", "Remove it, or give another --name.")
    write_durably(path.absolute(), text)
    click.echo(path)
    click.echo("\n".join([*todo, f"To build it: forgebuild build {name}"]), err=True)
