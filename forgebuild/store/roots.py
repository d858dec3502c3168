"""What each stack last used, which `why` compares with and `gc` keeps."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from forgebuild.system.files import data_digest, read_or_none, write_record


class Root(msgspec.Struct, frozen=True):
    stack: str
    prefix: str
    slots: tuple[str, ...]
    keys: dict[str, str]  # By stage: its build, or until that exists the one before.
    is_assembled: bool = False  # Whether the prefix holds this, or it is only the last attempt.
    project: str = ""  # The folder of its lock file, which tells two stacks of one name apart.

    @property
    def has_prefix(self) -> bool:
        """Whether the prefix may still exist. One in another user's closed folder may."""
        try:
            os.stat(f"{self.prefix}/.forgebuild")
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return False
        except OSError:
            pass
        return True


class Roots(msgspec.Struct, frozen=True):
    folder: Path

    def all(self) -> list[Root]:
        """Return every root, with the most recently used last."""
        times = {}
        for path in self.folder.glob("*.json"):
            with suppress(FileNotFoundError):
                times[path] = path.stat().st_mtime_ns
        paths = sorted(times, key=times.__getitem__)
        return [root for path in paths if (root := read_or_none(path, Root))]

    def latest(self, stack: str, project: str) -> Root | None:
        """Return the stack's last attempt in this project. The first release recorded none."""
        for root in reversed(self.all()):
            if not root.is_assembled and root.stack == stack and root.project in (project, ""):
                return root
        return None

    def live(self, *, with_unfinished: bool = True) -> list[Root]:
        """Return each stack's last attempt in each project, and each root whose prefix exists.

        An unfinished attempt has yet to reach its prefix, as a variant that waits for its next job.
        """
        roots = self.all()
        latest: dict[tuple[str, str], Root] = {}
        for root in (root for root in roots if not root.is_assembled):
            latest.pop((root.stack, ""), None)
            latest[root.stack, root.project] = root
        kept = list(latest.values())
        if with_unfinished:
            reached = [(root.prefix, root.slots, root.keys) for root in roots if root.is_assembled]
            kept += [root for root in roots if (root.prefix, root.slots, root.keys) not in reached]
        return [root for root in roots if root in kept or root.has_prefix]

    def record(self, root: Root) -> None:
        """Note what a build uses. A stage that is not built yet keeps its earlier key."""
        path, latest = self._file(root), self.latest(root.stack, root.project)
        before = read_or_none(path, Root) or latest
        known = before.keys | root.keys if before else root.keys
        stages = {slot.rpartition("-")[0] for slot in root.slots}
        keys = {stage: key for stage, key in known.items() if stage in stages}
        root = msgspec.structs.replace(root, keys=keys)
        if root != (read_or_none(path, Root) if root.is_assembled else latest):
            write_record(path, root, indent=1)

    def keep(self, stack: str, prefix: Path, keys: dict[str, str]) -> None:
        """Keep these builds for as long as a prefix that no build wrote exists."""
        root = Root(stack, str(prefix), (), keys, is_assembled=True)
        write_record(self._file(root), root, indent=1)

    def _file(self, root: Root) -> Path:
        name = data_digest([root.stack, root.prefix, root.is_assembled])[:16]
        return self.folder / f"{name}.json"
