"""`new`: from a source to a recipe file."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit
from msgspec.structs import replace

from forgebuild.sources.access import Access
from forgebuild.sources.draft.checks import draft_check
from forgebuild.sources.draft.native import draft_build
from forgebuild.sources.draft.origin import DraftSource, as_written_in, fetch_origin, newest_release
from forgebuild.sources.draft.python import draft_package, is_python_package, needs_of
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.document import Document
from forgebuild.spec.recipe import Recipe
from forgebuild.spec.selection import select_profile
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path, write_durably
from forgebuild.system.stop import Stop

_MOST_NEEDS = 20  # A package with more belongs in a stack's `pip` list.


def write_draft(
    source: str, name: str | None, version: str | None, ref: str | None, stop: Stop
) -> tuple[Path, list[str]]:
    """Write `recipes/NAME.toml` below this folder. Returns it, and what is still to do."""
    path, todo = _write(source, name, version, ref, stop, set())
    return path, [*todo, f"To build it: forgebuild build {path.stem}"]


def _write(
    source: str, name: str | None, version: str | None, ref: str | None, stop: Stop, begun: set[str]
) -> tuple[Path, list[str]]:
    """Write one draft. `begun` gathers the names of those that this command has started."""
    access = Access.of(select_profile(None))
    with TemporaryDirectory() as scratch:
        origin = fetch_origin(source, ref, access, real_path(scratch), stop)
        name = name or re.sub(r"[^a-z0-9+]+", "-", origin.name.lower()).strip("-")
        origin = replace(origin, version=version or origin.version)
        Document("the draft", "", {"name": name, "version": origin.version}).decode(Recipe)
        if (path := Path("recipes", f"{name}.toml")).exists():
            raise InputError(f"{path} exists", "Remove it, or give another --name.")
        begun.add(name)
        # Any other project may mean a private package, whose name a stranger has on the index.
        notes = _write_needs(origin.tree, stop, begun) if "pypi" in origin.source else []
        origin = replace(origin, source=as_written_in(path, origin.source))
        keys, todo = _draft(origin, name, Catalog((Path.cwd(),)))
    keys = {"name": name, "version": origin.version} | {k: v for k, v in keys.items() if v}
    write_durably(path.absolute(), tomlkit.dumps(_readable(keys)))
    return path, [*notes, *todo]


def _write_needs(tree: Path, stop: Stop, begun: set[str]) -> list[str]:
    """Draft each requirement that has no recipe. The package's own draft names any that is left."""
    catalog, notes = Catalog((Path.cwd(),)), []
    python = catalog.recipe("python", "new")[0].version
    for need, bounds in needs_of(tree, python).items():
        if need in begun or need in catalog.files("recipe") or len(begun) > _MOST_NEEDS:
            continue
        if version := newest_release(need, bounds, python):
            path, todo = _write(f"{need}=={version}", need, None, None, stop, begun)
            notes += [f"Wrote {path} too, for a requirement.", *(f"  {line}" for line in todo)]
    return notes


def _draft(origin: DraftSource, name: str, catalog: Catalog) -> tuple[dict[str, Any], list[str]]:
    if is_python_package(origin.tree):
        return draft_package(origin, name, catalog)
    build = draft_build(origin.tree, origin.name.lower() or name)
    check = draft_check(origin.tree, str(build.table["system"]), origin.name.lower() or name)
    requires = [
        {"name": program, "program": program, "hint": f"Install the system package {package}."}
        for program, package in build.programs.items()
    ]
    keys = {
        "source": origin.source,
        "requires": requires,
        "build": build.table,
        "check": [{"run": check}],
    }
    return keys, [*build.todo, "The check is a guess from its build files. Make it use the result."]


def _readable(value: Any) -> Any:
    """Have shell text written as a person would write it, with no escapes."""
    if type(value) is dict:
        return {key: _readable(item) for key, item in value.items()}
    if type(value) is list:
        return [_readable(item) for item in value]
    if isinstance(value, str) and re.search(r'["\n]', value) and "'''" not in value:
        is_long = "'" in value or "\n" in value
        text = f"{value.rstrip()}\n" if is_long else value
        return tomlkit.string(text, literal=True, multiline=is_long)
    return value
