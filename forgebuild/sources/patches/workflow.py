"""`patch check`, `edit` and `refresh`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from forgebuild.sources.fetcher import Fetcher
from forgebuild.sources.patches.apply import apply_patch
from forgebuild.sources.patches.tree import PatchTree, TreeRecord, series_digest
from forgebuild.spec.catalog import is_shared, root_of
from forgebuild.spec.selection import Selection
from forgebuild.spec.stage import Patch, Stage, UnlockedList
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import real_path, remove, replacing


class Verdict(msgspec.Struct, frozen=True):
    patch: str
    remarks: list[str]
    failure: str | None = None


def lay_out_pristine(fetcher: Fetcher, stage: Stage, folder: Path) -> None:
    pins = []
    for placed in stage.sources:
        if isinstance(placed.source, UnlockedList):
            raise InputError(f"{stage.name} cannot be patched", "Give the package a recipe.")
        fetcher.fetch(placed.source, lambda done, total: None)
        pins.append(fetcher.known_pin(placed.source) or "")
    fetcher.lay_out(stage, pins, folder)


def open_tree(fetcher: Fetcher, stage: Stage, folder: Path) -> PatchTree:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} already exists",
            "Go on editing there. For a fresh tree, remove it or choose another with --dir.",
        )
    with replacing(folder) as scratch:
        lay_out_pristine(fetcher, stage, scratch)
        tree = PatchTree(scratch)
        tree.start(f"{stage.name} {stage.version}")
        for patch in stage.patches:
            tree.commit_patch(patch)
        prints = {commit.patch or "": tree.fingerprint(commit) for commit in tree.commits()}
        tree.note(TreeRecord(stage.name, stage.version, prints, series_digest(stage)))
    return PatchTree(folder)


def refresh(fetcher: Fetcher, tree: PatchTree, target: Stage) -> tuple[dict[str, str], list[str]]:
    """Move a tree to another version. Return each patch's fate, and the files in conflict."""
    before, record = [commit.patch or "" for commit in tree.commits()], tree.record()
    assert record
    given, moved = _divide(before, target.patches)
    pristine = tree.folder / ".git/next-source"
    lay_out_pristine(fetcher, target, pristine)
    record = msgspec.structs.replace(record, version=target.version)
    tree.note(record)
    conflicts = tree.rebase(pristine, f"{target.name} {target.version}", given, len(moved))
    remove(pristine)
    commits = tree.commits()
    prints = {commit.patch or "": tree.fingerprint(commit) for commit in commits[: len(given)]}
    tree.note(msgspec.structs.replace(record, fingerprints=record.fingerprints | prints))

    kept = {commit.patch for commit in commits}
    fates = dict.fromkeys(before, f"not for {target.version}")
    fates |= dict.fromkeys(prints, "from the recipe")
    fates |= {name: "rebased" if name in kept else "merged upstream" for name in moved}
    if conflicts and (stuck := tree.stopped_at()):
        fates |= dict.fromkeys(moved[moved.index(stuck) :], "not reached") | {stuck: "conflict"}
    return fates, conflicts


def _divide(old: list[str], new: Sequence[Patch]) -> tuple[Sequence[Patch], list[str]]:
    """Return the patches to take as they are, and the names of those to rebase.

    A recipe with patches of its own for the new version has been ported already. Only the end that
    both series share is then left to move, and a stack's own patches are there.
    """
    if all(patch.name in old for patch in new):
        return (), old
    pairs = zip(reversed(old), reversed(new), strict=False)
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1].name, pairs)))
    return new[: len(new) - shared], old[len(old) - shared :]


def tree_path(selection: Selection, stage: str, folder: str | None) -> Path:
    """Return where the stage's git tree goes, if the stack is one whose patches can be saved."""
    file = selection.lineage[-1].path
    if is_shared(file):
        raise InputError(
            f"{selection.name} is bundled or your site's, so its patches cannot be saved",
            f'Use a stack file with name = "mine" and extends = "{selection.name}".',
        )
    return real_path(folder or root_of(file) / "edit" / stage)


def check_patches(
    fetcher: Fetcher, stages: Iterable[Stage], scratch_parent: Path
) -> Iterator[tuple[str, Verdict]]:
    """Yield each patch's stage and verdict."""
    for stage in stages:
        if stage.patches:
            with TemporaryDirectory(dir=scratch_parent) as scratch:
                for verdict in _try_patches(fetcher, stage, Path(scratch)):
                    yield stage.name, verdict


def _try_patches(fetcher: Fetcher, stage: Stage, scratch: Path) -> Iterator[Verdict]:
    """Apply each in turn to a pristine source, and go on past those that fail."""
    lay_out_pristine(fetcher, stage, tree := scratch / "source")
    for patch in stage.patches:
        try:
            yield Verdict(patch.name, apply_patch(patch, tree))
        except ForgeError as error:
            yield Verdict(patch.name, [], f"{error.message}\n{error.hint}")
