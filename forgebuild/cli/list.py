from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from forgebuild.cli.text import json_option, print_json, print_table
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.document import Document
from forgebuild.spec.profile import Profile
from forgebuild.spec.stack import Stack
from forgebuild.system.errors import InputError

T = TypeVar("T")


@click.command("list")
@json_option
def command(as_json: bool) -> None:
    """List the stacks, profiles and recipes that can be named here."""
    catalog = Catalog((Path.cwd(),))
    stacks = _readable(catalog, "stack", lambda path: Document.read(path).decode(Stack))
    profiles = _readable(catalog, "profile", lambda path: Document.read(path).decode(Profile))
    recipes = _readable(catalog, "recipe", lambda p: catalog.recipe(p.stem, "list")[0]).values()
    versions = {r.name: list(dict.fromkeys((r.version, *r.versions))) for r in recipes}
    if as_json:
        listing = {
            "stacks": [
                {"name": name, "summary": stack.summary, "build_time": stack.build_time}
                for name, stack in stacks.items()
            ],
            "profiles": [{"name": name, "summary": p.summary} for name, p in profiles.items()],
            "recipes": [
                {"name": r.name, "summary": r.summary, "versions": versions[r.name]}
                for r in recipes
            ],
        }
        print_json(listing)
        return
    for rows in (
        [("STACK", "ROUGH TIME, 2 CORES", "PURPOSE")]
        + [(name, stack.build_time, stack.summary) for name, stack in stacks.items()],
        [("PROFILE", "PURPOSE")] + [(name, p.summary) for name, p in profiles.items()],
    ):
        print_table(rows)
        click.echo()
    heading = ("RECIPE", "VERSIONS", "PURPOSE")
    print_table([heading, *((r.name, ", ".join(versions[r.name]), r.summary) for r in recipes)])


def _readable(catalog: Catalog, kind: str, read: Callable[[Path], T]) -> dict[str, T]:
    """One half-written file should not hide the rest."""
    found = {}
    for name, path in sorted(catalog.files(kind).items()):
        try:
            found[name] = read(path)
        except InputError as error:
            click.echo(f"warning: the {kind} {name} is left out: {error.message}", err=True)
    return found
