"""Adds a version to a recipe or a stack, with the checksum of what was really fetched."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit

from forgebuild.sources.access import Access
from forgebuild.sources.draft.origin import as_written_in, fetch_origin
from forgebuild.spec.catalog import BUNDLED, Catalog, beside, is_shared, root_of
from forgebuild.spec.document import Document
from forgebuild.spec.fields import several
from forgebuild.spec.recipe import Layer, Recipe, SourceTable
from forgebuild.spec.selection import read_stack
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path, write_durably
from forgebuild.system.stop import Stop


def add_version(
    name: str, version: str, given: str | None, stack: Path | None, access: Access, stop: Stop
) -> Path:
    """Add it to the stack if there is one, and else to the recipe. Return the changed file."""
    root = root_of(read_stack(stack).path) if stack else Path.cwd()
    recipe, recipe_file = Catalog((root,)).recipe(name, "add-version")
    Document("add-version", "", {"name": name, "version": version}).decode(Recipe)
    if not stack and root != BUNDLED and is_shared(recipe_file):
        raise InputError(
            f"{name} is a bundled recipe or a site's, which an update would replace",
            "Add the version to your stack, with --stack FILE.",
        )
    if not stack and version in (recipe.version, *recipe.versions):
        raise InputError(f"{recipe_file} has version {version} already", "Edit it there.")
    file = stack or recipe_file
    source = _fetched(recipe, given or _guessed(recipe, recipe_file, version), file, access, stop)
    document = tomlkit.parse(Document.read(file).text)
    if stack:
        _table(document, "recipe", name).update(version=version, source=source)
    else:
        _table(document, "versions", version).add("source", source).add(tomlkit.nl())
        for when in document.get("when", ()):
            if "source" in when and "version" not in when["if"]:
                when["if"]["version"] = recipe.version
    write_durably(file, tomlkit.dumps(document))
    return file


def _usual_source(recipe: Recipe) -> SourceTable:
    return recipe.versions.get(recipe.version, Layer()).source or recipe.source or SourceTable()


def _fetched(recipe: Recipe, address: str, file: Path, access: Access, stop: Stop) -> Any:
    usual = _usual_source(recipe)
    with TemporaryDirectory() as scratch:
        origin = fetch_origin(address, None, access, real_path(scratch), stop)
    if usual.wheels and not origin.wheel:
        raise InputError(
            f"{recipe.name} is installed from a wheel, and {address} has none for every Python",
            "Write the wheel's name and sha256 under source.wheels.",
        )
    table = tomlkit.inline_table()
    table.update({"wheels": origin.wheel} if usual.wheels else as_written_in(file, origin.source))
    return table


def _guessed(recipe: Recipe, recipe_file: Path, version: str) -> str:
    """Return where the default version comes from, with the new number in it."""
    usual = _usual_source(recipe)
    projects = [usual.pypi] if usual.pypi else [file.partition("-")[0] for file in usual.wheels]
    if len(projects) == 1:
        return f"{projects[0]}=={version}"
    for url in several(usual.url):
        if recipe.version in url:
            address = url.replace(recipe.version, version)
            return address if "://" in address else str(beside(recipe_file, address))
    raise InputError(
        f"there is no telling where {recipe.name} {version} comes from",
        "Give its SOURCE: an archive's URL or path, a git repository, or debian:FILE.",
    )


def _table(document: Any, group: str, name: str) -> Any:
    return document.setdefault(group, tomlkit.table(is_super_table=True)).setdefault(name, {})
