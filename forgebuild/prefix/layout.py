"""Several stages' outputs as one tree, in which each path has one owner."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from forgebuild.prefix.python import may_share
from forgebuild.spec.lock import PIP_STAGES
from forgebuild.store.store import Store
from forgebuild.system.copying import copy_file, sync_tree
from forgebuild.system.errors import ForgeError
from forgebuild.system.stop import Stop
from forgebuild.system.trees import TreeEntry, holds, parents

RESERVED = ("activate", "run", ".forgebuild")


class Item(msgspec.Struct, frozen=True):
    entry: TreeEntry
    owner: str
    root: Path  # The folder that it is copied from.


Layout = dict[str, Item]


def combine(store: Store, outputs: Mapping[str, str]) -> Layout:
    layout: Layout = {}
    for stage, output in outputs.items():
        root = store.files(output)
        for name, entry in store.contents(output).items():
            if (other := layout.get(name)) and not (
                entry.kind == other.entry.kind == "folder"
                or may_share(name, other.root, root, is_equal=entry == other.entry)
            ):
                raise collision(name, other.owner, stage)
            layout[name] = Item(entry, stage, root)
    folders = {name.rpartition("/")[0]: item.owner for name, item in layout.items()}
    for folder, owner in folders.items():
        for name in layout.keys() & {folder, *parents(folder)}:
            if layout[name].entry.kind != "folder":
                raise collision(name, layout[name].owner, owner)
            del layout[name]  # No longer empty.
    return layout


def collision(name: str, first: str, second: str) -> ForgeError:
    hint = "Each path has one owner. Stop one of them from installing it."
    name = re.sub(r"__pycache__/([^./]+)\.[^/]+\.pyc$", r"\1.py", name)
    if stage := next((each for each in (first, second) if each.startswith(PIP_STAGES)), None):
        hint += f" In [recipe.{stage}], build.after_install can remove it from $PREFIX."
    return ForgeError(f"{first} and {second} both install {name}", hint)


def damaged(name: str, item: Item) -> ForgeError:
    return ForgeError(
        f"the stored copy of {item.owner}'s {name} is damaged",
        f"Run the command again with --rebuild {item.owner}.",
    )


def sync_layout(
    layout: Layout, folder: Path, stop: Stop, is_right: Callable[[str, TreeEntry], bool] = holds
) -> None:
    """Make a private folder hold just the layout, from the store."""

    def write(name: str, path: str) -> bool:
        # With a new time, since what was compiled against the file before is now stale.
        is_whole = copy_from_store(name, layout[name], path, keep_time=False)
        os.chmod(path, layout[name].entry.mode)
        return is_whole

    wanted = {name: item.entry for name, item in layout.items()}
    sync_tree(folder, wanted, write, lambda n: damaged(n, layout[n]), stop, is_right=is_right)


def copy_from_store(name: str, item: Item, path: str, *, keep_time: bool) -> bool:
    """Return whether the copy is as the store lists it."""
    if not os.path.isfile(origin := f"{item.root}/{name}"):
        raise damaged(name, item)
    return copy_file(origin, path, item.entry, keep_time=keep_time)
