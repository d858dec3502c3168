"""Private copies of stages that are used again, since making one takes six calls for each file.

Every build and check gets a private copy of its dependencies, so that it cannot alter the store.
When it is done, the copy is put aside. The next that needs much the same takes it by renaming it,
and replaces whatever was added, removed or touched.
"""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from forgebuild.prefix.layout import Layout, deliver
from forgebuild.system.files import data_digest, read_hint, record_text, remove
from forgebuild.system.lease import this_machine
from forgebuild.system.stop import Stop
from forgebuild.system.trees import folders_of, holds

_LEAST_FILES = 500  # Fewer are copied quickly enough.
_MOST_SPARES = 4


class _Label(msgspec.Struct, frozen=True):
    user: str  # After a crash, or for another user, a file's time would prove nothing.
    files: dict[str, int]  # How many it holds from each of the store's folders.
    filled_at: int  # By the file server's clock. A file that changed since then is not trusted.
    is_examined: bool  # Whether all these files were found right after its last use.


class Spares(msgspec.Struct, frozen=True):
    folder: Path

    def fill(self, layout: Layout, destination: Path, stop: Stop) -> bool:
        """Makes a new folder that holds just the layout from a spare, if there is a fitting one."""
        for spare, label in self._fitting(layout):
            try:
                destination.parent.mkdir(parents=True, exist_ok=True)
                (spare / "files").rename(destination)
            except OSError:  # Another stage was quicker, or it is on another disk.
                continue
            try:
                remove(spare)
                right = _keep_right(destination, layout, label)
            except OSError:
                remove(destination)
                return False
            deliver(layout, [name for name in layout if name not in right], destination, stop)
            return True
        return False

    def keep(self, copy: Path, layout: Layout, filled_at: int, *, is_examined: bool) -> None:
        """Takes the copy away, if it is worth keeping."""
        if len(layout) < _LEAST_FILES:
            return
        label = _Label(_user(), _counts(layout), filled_at, is_examined)
        with suppress(OSError):  # It only saves time.
            (spare := self.folder / f"{filled_at:020}-{os.urandom(4).hex()}").mkdir(parents=True)
            copy.rename(spare / "files")
            (spare / "label.json").write_text(record_text(label))
            for old in sorted(self.folder.glob("[0-9]*"))[:-_MOST_SPARES]:
                remove(old.rename(old.with_name(f"old-{old.name}")))  # So that none takes half.

    def _fitting(self, layout: Layout) -> Iterator[tuple[Path, _Label]]:
        """The best first. One with much else in it is left for a stage that needs that too."""
        if len(layout) < _LEAST_FILES:
            return
        wanted, found = _counts(layout), []
        for spare in self.folder.glob("[0-9]*"):
            with suppress(OSError):
                if (label := read_hint(spare / "label.json", _Label)) and label.user == _user():
                    useful = sum(count for root, count in label.files.items() if root in wanted)
                    surplus = sum(label.files.values()) - useful
                    if useful > 4 * surplus:
                        found.append((surplus - useful, spare, label))
        yield from ((spare, label) for _, spare, label in sorted(found, key=lambda each: each[:2]))


def _keep_right(folder: Path, layout: Layout, label: _Label) -> set[str]:
    """Removes all but the layout's untouched files, and returns their names."""
    right, folders, pending = set(), folders_of(layout), [""]
    while pending:
        parent = pending.pop()
        if not label.is_examined and ~os.lstat(f"{folder}/{parent}").st_mode & stat.S_IRWXU:
            os.chmod(f"{folder}/{parent}", 0o755)
        with os.scandir(f"{folder}/{parent}") as listing:
            children = list(listing)
        for child in children:
            name = parent + child.name
            if child.is_dir(follow_symlinks=False):
                pending.append(f"{name}/") if name in folders else remove(Path(child.path))
            elif _is_right(child, name, layout, label):
                right.add(name)
            else:
                os.unlink(child.path)
    return right


def _is_right(file: os.DirEntry[str], name: str, layout: Layout, label: _Label) -> bool:
    if not (item := layout.get(name)) or str(item.root) not in label.files:
        return False
    if item.entry.kind != "file":
        return holds(file.path, item.entry)
    if label.is_examined:
        return True
    status = file.stat(follow_symlinks=False)
    is_untouched = status.st_ctime_ns < label.filled_at and stat.S_ISREG(status.st_mode)
    return is_untouched and status.st_size == item.entry.size


def _counts(layout: Layout) -> dict[str, int]:
    return {str(root): count for root, count in Counter(i.root for i in layout.values()).items()}


def _user() -> str:
    return data_digest([os.getuid(), this_machine()])
