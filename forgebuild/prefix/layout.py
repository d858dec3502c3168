"""Several stages' outputs as one tree, in which each path has one owner."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from forgebuild.prefix.python import may_share
from forgebuild.prefix.transfer import create, in_parallel, keep_right, make_folders
from forgebuild.spec.lock import PIP_STAGES
from forgebuild.store.store import Store
from forgebuild.system.errors import ForgeError
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Entry, parents

RESERVED = ("activate", "run", ".forgebuild")


class Item(msgspec.Struct, frozen=True):
    entry: Entry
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
    if second.startswith(PIP_STAGES):
        hint += f" In [recipe.{second}], build.after_install can remove it from $PREFIX."
    return ForgeError(f"{first} and {second} both install {name}", hint)


def damaged(name: str, item: Item) -> ForgeError:
    return ForgeError(
        f"the stored copy of {item.owner}'s {name} is damaged",
        f"Run the command again with --rebuild {item.owner}.",
    )


def mirror(layout: Layout, folder: Path, stop: Stop) -> None:
    """Make a private folder hold just this. Files that are right keep their times."""
    folder.mkdir(parents=True, exist_ok=True)
    right = keep_right(folder, {name: item.entry for name, item in layout.items()})
    deliver(layout, [name for name in layout if name not in right], folder, stop)


def deliver(layout: Layout, missing: Sequence[str], folder: Path, stop: Stop) -> None:
    """Copy these entries of the layout from the store."""
    make_folders(folder, missing)

    def copy(name: str) -> None:
        def write(path: str) -> None:
            # With a new time, since what was compiled against the file before is now stale.
            shutil.copyfile(f"{item.root}/{name}", path)
            os.chmod(path, item.entry.mode)

        stop.check()
        item = layout[name]
        with suppress(FileNotFoundError):
            if create(f"{folder}/{name}", item.entry, write):
                return
        raise damaged(name, item)

    list(in_parallel(copy, missing))
