"""The state folder, which holds downloads, work trees and the store."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from forgebuild.system.errors import InputError
from forgebuild.system.files import read_record, write_record

_ELSEWHERE = "Set FORGEBUILD_HOME to another folder."


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def locate(cls) -> "Home":
        data = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
        chosen = os.environ.get("FORGEBUILD_HOME") or f"{data}/forgebuild"
        home = cls(Path(chosen).expanduser().resolve())
        read_record(home._marker, dict)  # Refuses a folder in a later format.
        return home

    def create(self) -> None:
        # make, libtool and linker flags all split or expand these characters.
        if found := re.search(r"[^\w./+@-]", str(self.root)):
            raise InputError(
                f"the state folder {self.root} has {found.group()!r} in its path, "
                "which build systems cannot handle",
                _ELSEWHERE + " The prefix may have any name.",
            )
        try:
            if not self._marker.exists():
                write_record(self._marker, {})
        except OSError as error:
            raise InputError(
                f"cannot create the state folder {self.root}: {error.strerror}", _ELSEWHERE
            ) from error

    @property
    def _marker(self) -> Path:
        return self.root / "home.json"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def repositories(self) -> Path:
        return self.root / "git"

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def store(self) -> Path:
        return self.root / "store"
