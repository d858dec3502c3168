"""Finding how many leading folders to drop from a patch's paths, where the recipe does not say."""

import os
from pathlib import Path

from forgebuild.sources.patches.tools import would_apply
from forgebuild.spec import diffs
from forgebuild.spec.stage import Patch
from forgebuild.system.errors import ForgeError


def strip_level(patch: Patch, text: str, folder: Path) -> int:
    """The one level at which the files that the patch changes are there, and its hunks fit."""
    diff = diffs.parse(text)
    changed = changed_files(diff)
    for file in changed:
        if not levels_that_fit([file], folder):
            raise ForgeError(
                f"{patch.path} changes {file.new}, which is not in the source",
                "Check that the patch is for this version. If it is for a sub-folder, list it as "
                f'{{ file = "{patch.name}", dir = "FOLDER" }}.',
            )
    levels = levels_that_fit(changed, folder)
    if len(levels) == 1:
        return levels[0]
    if all(map(_compares_two_trees, diff.files)):
        return 1
    applying = [level for level in levels if would_apply(text, folder, level, patch.fuzz)]
    if len(applying) == 1:
        return applying[0]
    raise ForgeError(
        f"{patch.path} does not show how many leading folders to strip from its paths",
        f'List it as {{ file = "{patch.name}", strip = 0 }}, or with strip = 1.',
    )


def changed_files(diff: diffs.Diff) -> list[diffs.FileDiff]:
    """Those that have to be in the source already."""
    made = {file.new for file in diff.files if file.is_new}
    with_changes = [file for file in diff.files if file.hunks or file.is_context_diff]
    return [file for file in with_changes if not made & {file.old, file.new}]


def levels_that_fit(files: list[diffs.FileDiff], folder: Path) -> list[int]:
    """Each level at which all are found. Of levels that find the same files, only the first."""
    deepest = max((name.count("/") for file in files for name in (file.old, file.new)), default=-1)
    levels: dict[tuple[frozenset[Path], ...], int] = {}
    for level in range(deepest + 1):
        found = tuple(
            frozenset(folder / n for n in file.names_at(level) if os.path.isfile(folder / n))
            for file in files
        )
        if all(found):
            levels.setdefault(found, level)
    return list(levels.values())


def _compares_two_trees(file: diffs.FileDiff) -> bool:
    """As from `diff -ru old new`."""
    return file.old != file.new and diffs.stripped(file.old, 1) == diffs.stripped(file.new, 1) != ""
