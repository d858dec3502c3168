"""Reads the files that a recipe or a stack names: patches, and the files of its checks."""

import os
from pathlib import Path

from forgebuild.spec import diffs
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.recipe import CheckTable, PatchTable
from forgebuild.spec.stage import Check, Patch
from forgebuild.system.errors import InputError


def read_patch(recipe: str, patch: str | PatchTable, origin: str, catalog: Catalog) -> Patch:
    table = PatchTable(file=patch) if isinstance(patch, str) else patch
    path = catalog.patch(recipe, table.file, origin)
    strip, data = table.strip, path.read_bytes()
    if strip is None and diffs.parse(diffs.readings(data)[0]).has_git_names:
        strip = 1
    return Patch(table.file, path, diffs.digest(data), table.dir, strip, table.fuzz)


def read_check(table: CheckTable, folder: Path, origin: object, catalog: Catalog) -> Check:
    """Read a check's files from the recipe's `folder`, or from another's that they name."""
    files = {}
    for name in table.files:
        places = (folder, folder.parent, *(root / "recipes" for root in catalog.roots))
        path = next((place / name for place in places if (place / name).is_file()), None)
        if not path:
            raise InputError(
                f"{origin}: the check's file {Path(name).name!r} is missing",
                f"Put it in {(folder / name).parent}.",
            )
        files[path.name] = os.fsdecode(path.read_bytes())
    return Check(table.run, table.expect, files)
