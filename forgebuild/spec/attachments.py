"""Reads the files that a recipe or a stack names: patches, and the files of its checks."""

from pathlib import Path

from forgebuild.spec import diffs
from forgebuild.spec.catalog import Catalog, read_bounded
from forgebuild.spec.recipe import CheckTable, PatchTable
from forgebuild.spec.stage import Check, Patch


def read_patch(recipe: str, patch: str | PatchTable, origin: str, catalog: Catalog) -> Patch:
    table = PatchTable(file=patch) if isinstance(patch, str) else patch
    path = catalog.patch(recipe, table.file, origin)
    strip, data = table.strip, read_bounded(path)
    if strip is None and diffs.parse(diffs.readings(data)[0]).has_git_names:
        strip = 1
    return Patch(table.file, path, diffs.digest(data), table.dir, strip, table.fuzz)


def read_check(table: CheckTable, folder: Path, origin: object, catalog: Catalog) -> Check:
    return Check(table.run, table.expect, catalog.helper_files(table.files, folder, origin))
