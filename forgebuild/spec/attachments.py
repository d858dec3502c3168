"""Reads the files that a recipe or a stack names: patches, and the files of its checks."""

from functools import cache
from pathlib import Path

from forgebuild.spec import diffs
from forgebuild.spec.catalog import Catalog, read_bounded
from forgebuild.spec.recipe import CheckTable, PatchTable
from forgebuild.spec.stage import Check, Patch


def read_patch(recipe: str, patch: str | PatchTable, origin: str, catalog: Catalog) -> Patch:
    table = PatchTable(file=patch) if isinstance(patch, str) else patch
    path = catalog.patch(recipe, table.file, origin)
    digest, usual_strip = _examine(read_bounded(path))
    strip = usual_strip if table.strip is None else table.strip
    return Patch(table.file, path, digest, table.dir, strip, table.fuzz)


@cache  # Resolving a stack meets each patch several times.
def _examine(patch: bytes) -> tuple[str, int | None]:
    """Return its digest, and its strip level if its file names tell that."""
    has_git_names = diffs.parse(diffs.readings(patch)[0]).has_git_names
    return diffs.digest(patch), 1 if has_git_names else None


def read_check(table: CheckTable, folder: Path, origin: object, catalog: Catalog) -> Check:
    return Check(table.run, table.expect, catalog.helper_files(table.files, folder, origin))
