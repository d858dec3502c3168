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

from forgebuild.prefix.layout import Layout, sync_layout
from forgebuild.system.files import data_digest, read_or_none, record_text, remove
from forgebuild.system.proc import this_machine
from forgebuild.system.stop import Stop
from forgebuild.system.trees import TreeEntry, folders_of, holds, is_untouched

_LEAST_FILES = 500  # Fewer are copied quickly enough.
_MOST_SPARES = 4


class _CachedCopy(msgspec.Struct, frozen=True):
    user: str  # After a crash, or for another user, a file's time would prove nothing.
    files: dict[str, int]  # How many it holds from each of the store's folders.
    filled_at: int  # By the file server's clock. A file that changed since then is not trusted.


class PrefixCache(msgspec.Struct, frozen=True):
    folder: Path

    def fill(self, layout: Layout, destination: Path, stop: Stop) -> bool:
        """Make a new folder of just the layout from a spare copy. Return whether one fitted."""
        for spare, label in self._fitting(layout):
            try:
                destination.parent.mkdir(parents=True, exist_ok=True)
                (spare / "files").rename(destination)
            except OSError:  # Another stage was quicker, or it is on another disk.
                continue
            try:
                remove(spare)
                _refresh(destination, layout, label, stop)
            except OSError:
                remove(destination)
                return False
            return True
        return False

    def keep(self, copy: Path, layout: Layout, filled_at: int) -> None:
        """Take the copy away, if it is worth keeping."""
        if len(layout) < _LEAST_FILES:
            return
        label = _CachedCopy(_user(), _counts(layout), filled_at)
        with suppress(OSError):  # It only saves time.
            (spare := self.folder / f"{filled_at:020}-{os.urandom(4).hex()}").mkdir(parents=True)
            copy.rename(spare / "files")
            (spare / "label.json").write_text(record_text(label))
            for old in sorted(self.folder.glob("[0-9]*"))[:-_MOST_SPARES]:
                remove(old.rename(old.with_name(f"old-{old.name}")))  # So that none takes half.

    def _fitting(self, layout: Layout) -> Iterator[tuple[Path, _CachedCopy]]:
        """Yield spare copies, best first. One with much else is left for a stage that needs it."""
        if len(layout) < _LEAST_FILES:
            return
        wanted, found = _counts(layout), []
        for spare in self.folder.glob("[0-9]*"):
            with suppress(OSError):
                label = read_or_none(spare / "label.json", _CachedCopy)
                if label and label.user == _user():
                    useful = sum(count for root, count in label.files.items() if root in wanted)
                    surplus = sum(label.files.values()) - useful
                    if useful > 4 * surplus:
                        found.append((surplus - useful, spare, label))
        yield from ((spare, label) for _, spare, label in sorted(found, key=lambda each: each[:2]))


def _refresh(folder: Path, layout: Layout, label: _CachedCopy, stop: Stop) -> None:
    """Replace all that was added, removed or touched, or that came from another build."""

    def is_right(path: str, entry: TreeEntry) -> bool:
        if entry.kind != "file":
            return holds(path, entry)
        origin = str(layout[path.removeprefix(f"{folder}/")].root)
        return origin in label.files and is_untouched(os.lstat(path), entry, label.filled_at)

    for name in ("", *sorted(folders_of(layout))):  # A check may have closed one.
        with suppress(FileNotFoundError, NotADirectoryError):
            mode = os.lstat(f"{folder}/{name}").st_mode
            if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU:
                os.chmod(f"{folder}/{name}", 0o755)
    sync_layout(layout, folder, stop, is_right)


def _counts(layout: Layout) -> dict[str, int]:
    return {str(root): count for root, count in Counter(i.root for i in layout.values()).items()}


def _user() -> str:
    return data_digest([os.getuid(), this_machine()])
