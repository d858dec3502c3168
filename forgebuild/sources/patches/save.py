"""`patch save`: from a tree's commits to patch files, and to their list in the stack."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.sources.patches import listing
from forgebuild.sources.patches.tree import Commit, PatchTree, TreeRecord, series_digest
from forgebuild.spec import diffs
from forgebuild.spec.catalog import Catalog, is_shared, root_of
from forgebuild.spec.recipe import PatchTable
from forgebuild.spec.selection import Selection
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import InputError
from forgebuild.system.files import flush, replacing


class Saved(msgspec.Struct, frozen=True):
    written: list[Path]
    listed_in: Path | None
    ignored: list[str]  # New files in the tree that git ignores, and so are in no patch.


class _Series(msgspec.Struct, frozen=True):
    """The tree's commits as patches."""

    tables: list[PatchTable]
    texts: dict[str, bytes]  # Of those whose files have to be written.
    fingerprints: dict[str, str]


def save_series(
    stage: Stage,
    folder: Path,
    selection: Selection,
    at_version: Callable[[str], Stage],
    reread: Callable[[], Stage],
) -> Saved:
    """It notes first what it will write, so that a second try can tell that from a user's edit."""
    tree = PatchTree(folder)
    record = _require_savable(tree, stage)
    listed = _tables(stage if record.version == stage.version else at_version(record.version))
    series = _series(tree, record, stage, listed, selection.catalog)
    unsettled = record.fingerprints | dict.fromkeys(series.texts, "")
    saving = (*_state(stage), record.version, *map(diffs.digest, series.texts.values()))
    tree.note(replace(record, fingerprints=unsettled, saving=saving))

    file = selection.lineage[-1].path
    written = [root_of(file) / "patches" / stage.name / name for name in series.texts]
    for path, text in zip(written, series.texts.values(), strict=True):
        with replacing(path) as scratch:
            scratch.write_bytes(text)
            flush(scratch)
    listed_in = _list(stage, listed, series.tables, record.version, file)
    saved = reread()
    tree.note(TreeRecord(saved.name, saved.version, series.fingerprints, series_digest(saved)))
    return Saved(written, listed_in, tree.ignored_files())


def _require_savable(tree: PatchTree, stage: Stage) -> TreeRecord:
    record = tree.record()
    if not record or record.stage != stage.name:
        raise InputError(
            f"{tree.folder} is not a patch tree of {stage.name}",
            "Open one with `forgebuild patch edit`.",
        )
    if record.series != series_digest(stage) and not set(_state(stage)) <= set(record.saving):
        raise InputError(
            f"{stage.name}'s version or patches have changed since {tree.folder} was made",
            "Saving would undo that. Open a new tree with --dir, and carry your commits over.",
        )
    tree.require_committed()
    return record


def _series(
    tree: PatchTree, record: TreeRecord, stage: Stage, listed: list[PatchTable], catalog: Catalog
) -> _Series:
    def is_taken(name: str) -> bool:
        return name not in record.fingerprints and catalog.has_patch(stage.name, name)

    old = {table.file: table for table in (*_tables(stage), *listed)}
    new: dict[str, PatchTable] = {}
    texts, fingerprints = {}, {}
    for commit in tree.commits():
        if not (files := tree.changed_files(commit)):
            continue
        name = _name(commit, new, is_taken)
        fingerprints[name] = tree.fingerprint(commit)
        if name in old and fingerprints[name] == record.fingerprints.get(name):
            new[name] = old[name]
            continue
        dir = old[name].dir if name in old else "."
        dir = dir if all(Path(file).is_relative_to(dir) for file in files) else "."
        new[name] = PatchTable(file=name, dir=dir, strip=1)
        texts[name] = tree.patch_text(commit, dir)
    return _Series(list(new.values()), texts, fingerprints)


def _list(
    stage: Stage, old: list[PatchTable], new: list[PatchTable], version: str, stack_file: Path
) -> Path | None:
    """Write the series' order and version down. Returns the file, if that changed one."""
    other_version = None if version == stage.version else version
    if new == old and not other_version:
        return None
    if stack_file.is_file():
        listing.list_in_stack(stack_file, stage.name, old, new, other_version)
        return stack_file
    is_own = not is_shared(stage.recipe_file)
    if is_own and not other_version and listing.list_in_recipe(stage.recipe_file, old, new):
        return stage.recipe_file
    raise InputError(
        "the new series has to be listed in a stack file",
        f'Write one with name = "mine" and stages = ["{stage.name}"], and save with that.',
    )


def _state(stage: Stage) -> list[str]:
    return [stage.version, *(patch.sha256 for patch in stage.patches)]


def _tables(stage: Stage) -> list[PatchTable]:
    return [PatchTable(file=p.name, dir=p.dir, strip=p.strip, fuzz=p.fuzz) for p in stage.patches]


def _name(commit: Commit, used: Collection[str], is_taken: Callable[[str], bool]) -> str:
    """The file that it came from, or else a new name made of its subject."""
    words = re.findall(r"[a-z0-9]+", commit.message.partition("\n")[0].lower())
    stem = "-".join(words)[:50].strip("-") or "change"
    is_safe = commit.patch and not re.search(r"^/|(^|/)\.\./", commit.patch)
    names = [commit.patch] if commit.patch and is_safe else []
    names += [f"{stem}.patch", *(f"{stem}-{number}.patch" for number in range(2, 1000))]
    return next(name for name in names if name not in used and not is_taken(name))
