"""`patch save`: from a tree's commits to patch files, and to their list in the stack."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from msgspec.structs import replace

from forgebuild.sources.patches.tree import Commit, PatchTree, TreeRecord, series_digest
from forgebuild.spec import diffs
from forgebuild.spec.catalog import Catalog, is_shared, root_of
from forgebuild.spec.recipe import PatchTable
from forgebuild.spec.selection import Selection
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import InputError
from forgebuild.system.files import flush, replacing, to_text

_Listed = Sequence[PatchTable]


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
    """Write the tree's commits as patches, and list them.

    It notes first what it will write, so that a second try can tell that from a user's edit.
    """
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
        _list_in_stack(stack_file, stage.name, old, new, other_version)
        return stack_file
    is_own = not is_shared(stage.recipe_file)
    if is_own and not other_version and _list_in_recipe(stage.recipe_file, old, new):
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
    """Name a patch after the file that it came from, or else after its subject."""
    words = re.findall(r"[a-z0-9]+", commit.message.partition("\n")[0].lower())
    stem = "-".join(words)[:50].strip("-") or "change"
    is_safe = commit.patch and not re.search(r"^/|(^|/)\.\./", commit.patch)
    names = [commit.patch] if commit.patch and is_safe else []
    names += [f"{stem}.patch", *(f"{stem}-{number}.patch" for number in range(2, 1000))]
    return next(name for name in names if name not in used and not is_taken(name))


def _list_in_stack(file: Path, stage: str, old: _Listed, new: _Listed, version: str | None) -> None:
    document = _read(file)
    recipes = document.setdefault("recipe", tomlkit.table(is_super_table=True))
    is_inline = isinstance(recipes, tomlkit.items.InlineTable)
    table = recipes.setdefault(stage, tomlkit.inline_table() if is_inline else tomlkit.table())
    if version:
        table["version"] = version
    if list(new[: len(old)]) == list(old):
        # Only additions, so later changes to the recipe's own series still reach this stack.
        if added := new[len(old) :]:
            table.setdefault("extra_patches", tomlkit.array()).extend(map(_entry, added))
    else:
        table.pop("extra_patches", None)
        table["patches"] = _array(new)
    _write(file, document)


def _list_in_recipe(file: Path, old: _Listed, new: _Listed) -> bool:
    """Write the list, or return False if a version or a condition supplies some of the series."""
    document = _read(file)
    if len(document.get("patches", ())) != len(old):
        return False
    document["patches"] = _array(new)
    _write(file, document)
    return True


def _array(patches: _Listed) -> Any:
    array = tomlkit.array()
    array.extend(map(_entry, patches))
    return array.multiline(len(patches) > 1)


def _entry(patch: PatchTable) -> Any:
    plain = msgspec.structs.asdict(PatchTable(file=patch.file, strip=1))
    unusual = {k: v for k, v in msgspec.structs.asdict(patch).items() if v not in (plain[k], None)}
    if not unusual:
        return patch.file
    table = tomlkit.inline_table()
    table.update({"file": patch.file, **unusual})
    return table


def _read(file: Path) -> Any:
    return tomlkit.parse(to_text(file.read_bytes()))


def _write(file: Path, document: Any) -> None:
    with replacing(file.resolve()) as scratch:
        scratch.write_bytes(os.fsencode(tomlkit.dumps(document)))
        scratch.chmod(file.stat().st_mode)
        flush(scratch)
