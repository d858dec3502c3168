"""Reads the files that a recipe or a stack names: patches, and the files of its checks."""

import os
from pathlib import Path

from forgebuild.spec import diffs
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.recipe import CheckTable, PatchTable
from forgebuild.spec.stage import Check, Patch
from forgebuild.system.errors import InputError

# Well above a patch that regenerates a whole configure script.
_MOST_BYTES = 32 << 20
_MOST_LINES = 1_000_000


def read_patch(recipe: str, patch: str | PatchTable, origin: str, catalog: Catalog) -> Patch:
    table = PatchTable(file=patch) if isinstance(patch, str) else patch
    path = catalog.patch(recipe, table.file, origin)
    strip, data = table.strip, _read(path)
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
        files[path.name] = os.fsdecode(_read(path))
    return Check(table.run, table.expect, files)


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES or data.count(b"\n") > _MOST_LINES:
        raise InputError(
            f"{path} has more than {_MOST_BYTES >> 20} MiB or {_MOST_LINES:,} lines",
            "Split it, or bring its large files in through [[extra_sources]].",
        )
    return data
