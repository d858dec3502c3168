"""What each stack last used, which `why` compares with and `gc` keeps."""

from pathlib import Path

import msgspec

from forgebuild.system.files import data_digest, read_hint, write_record


class Root(msgspec.Struct, frozen=True):
    stack: str
    prefix: str
    slots: tuple[str, ...]
    keys: dict[str, str]  # By stage: its build, or until that exists the one before.
    is_assembled: bool = False  # Whether the prefix holds this, or it is only the last attempt.


class Roots(msgspec.Struct, frozen=True):
    folder: Path

    def all(self) -> dict[Path, Root]:
        """The most recently used comes last."""
        paths = sorted(self.folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
        return {path: root for path in paths if (root := read_hint(path, Root))}

    def latest(self, stack: str) -> Root | None:
        attempts = (root for root in reversed(self.all().values()) if not root.is_assembled)
        return next((root for root in attempts if root.stack == stack), None)

    def record(self, root: Root) -> None:
        path = (
            self.folder / f"{data_digest([root.stack, root.prefix, root.is_assembled])[:16]}.json"
        )
        before = read_hint(path, Root) or self.latest(root.stack)
        keys = {
            stage: key
            for stage, key in ((before.keys if before else {}) | root.keys).items()
            if any(slot.rpartition("-")[0] == stage for slot in root.slots)
        }
        root = msgspec.structs.replace(root, keys=keys)
        if root != (read_hint(path, Root) if root.is_assembled else self.latest(root.stack)):
            write_record(path, root, indent=1)
