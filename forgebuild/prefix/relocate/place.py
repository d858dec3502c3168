"""Where a file was installed."""

import os
import re
import zlib
from pathlib import Path

import msgspec


class Place(msgspec.Struct, frozen=True):
    work: Path  # The stage's work folder, which holds the prefix.
    prefix: Path
    name: str
    root: Path | None = None  # Where the tree is now, if not at the prefix.
    opened_from: tuple[str, ...] = ()  # For a library, the other folders that hold a link to it.

    @property
    def path(self) -> Path:
        return (self.root or self.prefix) / self.name

    @property
    def up(self) -> str:
        """The way from the file's folder to the prefix."""
        return self.relative(str(self.prefix))

    @property
    def prefix_pattern(self) -> str:
        return re.escape(str(self.prefix)) + r"(?![\w.-])"

    @property
    def variable(self) -> str:
        """The name under which the file keeps its prefix. Another prefix's files have others."""
        return f"forge_prefix_{zlib.crc32(os.fsencode(self.name)):08x}"

    def with_prefix(self, text: str, spelling: str) -> str:
        return re.sub(self.prefix_pattern, lambda _: spelling, text)

    def relative(self, target: str) -> str:
        return os.path.relpath(target, (self.prefix / self.name).parent)

    def in_prefix(self, target: str) -> bool:
        return Path(os.path.normpath(target)).is_relative_to(self.prefix)

    def in_work(self, target: str) -> bool:
        return Path(os.path.normpath(target)).is_relative_to(self.work)
