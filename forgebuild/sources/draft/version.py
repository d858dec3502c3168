"""Adds a version to a recipe or a stack, with the checksum of what was really fetched."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit

from forgebuild.sources.access import Access
from forgebuild.sources.draft.origin import fetch_origin
from forgebuild.spec.catalog import BUNDLED, Catalog, is_shared, root_of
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
    """Returns the file that was changed: the stack if there is one, and else the recipe."""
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
    source = _fetched(recipe, version, given, access, stop)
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


def _fetched(recipe: Recipe, version: str, given: str | None, access: Access, stop: Stop) -> Any:
    usual = recipe.versions.get(recipe.version, Layer()).source or recipe.source or SourceTable()
    address = given or _guessed(recipe, usual, version)
    with TemporaryDirectory() as scratch:
        origin = fetch_origin(address, None, access, real_path(scratch), stop)
    if usual.wheels and not origin.wheel:
        raise InputError(
            f"{recipe.name} is installed from a wheel, and {address} has none for every Python",
            "Write the wheel's name and sha256 under source.wheels.",
        )
    table = tomlkit.inline_table()
    table.update({"wheels": origin.wheel} if usual.wheels else origin.source)
    if "path" in table:
        table["path"] = str(real_path(address))
    return table


def _guessed(recipe: Recipe, usual: SourceTable, version: str) -> str:
    """Where the default version comes from, with the new number in it."""
    projects = [usual.pypi] if usual.pypi else [file.partition("-")[0] for file in usual.wheels]
    if len(projects) == 1:
        return f"{projects[0]}=={version}"
    for url in several(usual.url):
        if recipe.version in url:
            return url.replace(recipe.version, version)
    raise InputError(
        f"there is no telling where {recipe.name} {version} comes from",
        "Give its SOURCE: an archive's URL or path, a git repository, or debian:FILE.",
    )


def _table(document: Any, group: str, name: str) -> Any:
    return document.setdefault(group, tomlkit.table(is_super_table=True)).setdefault(name, {})
