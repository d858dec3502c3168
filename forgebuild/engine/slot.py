"""A slot: one stage's work folder, with its journal, log and lease."""

from pathlib import Path
from typing import Literal

import msgspec

from forgebuild.system.files import read_hint, remove, write_record

Mark = Literal["started", "done", "failed"]


class Journal(msgspec.Struct, frozen=True):
    """How far the work folder has come, and from which inputs."""

    source: str = ""  # A digest of the pins and patches.
    dependencies: str = ""  # A digest of what else the objects were compiled against.
    steps: dict[str, Mark] = {}
    has_objects: bool = False
    installs_early: bool = False  # Whether configure or build wrote into the prefix.
    failure: str = ""  # A digest of the last error.
    is_rebuilding: bool = False  # A --rebuild is under way, so the stored result does not count.

    @property
    def unfinished(self) -> str | None:
        return next((step for step, mark in self.steps.items() if mark != "done"), None)

    def is_done(self, step: str) -> bool:
        return self.steps.get(step) == "done"

    def marked(self, step: str, mark: Mark) -> "Journal":
        has_objects = self.has_objects or step in ("build", "install")
        steps = {**self.steps, step: mark}
        return msgspec.structs.replace(self, steps=steps, has_objects=has_objects)

    def keeping(self, *steps: str) -> "Journal":
        kept = {step: mark for step, mark in self.steps.items() if step in steps and mark == "done"}
        return msgspec.structs.replace(self, steps=kept)


class Slot(msgspec.Struct, frozen=True):
    root: Path
    local: Path | None = None  # The slot's folder on a node's own disk, if its work is done there.

    @property
    def near(self) -> Path:
        """On the same disk as the work."""
        return self.local or self.root

    @property
    def saved(self) -> Path:
        """The work of a local slot, between jobs."""
        return self.root / "saved.tar"

    @property
    def incoming(self) -> Path:
        """Scratch space on the same disk as the store."""
        return self.root / "incoming"

    @property
    def lease(self) -> Path:
        return self.root / "lease"

    @property
    def log(self) -> Path:
        return self.root / "log"

    @property
    def meter(self) -> Path:
        return self.root / "meter.json"

    @property
    def tools(self) -> Path:
        return self.root / "tools"

    @property
    def notes(self) -> Path:
        """What recovery needs to know. It is deleted with the work that it describes."""
        return self.root / "notes"

    @property
    def work(self) -> Path:
        """All that the build's commands see and write."""
        return self.near / "tree"

    @property
    def hidden_work(self) -> Path:
        return self.near / "tree.hidden"

    @property
    def source(self) -> Path:
        return self.work / "source"

    @property
    def build(self) -> Path:
        return self.work / "build"

    @property
    def prefix(self) -> Path:
        return self.work / "prefix"

    @property
    def scratch(self) -> Path:
        return self.near / "scratch"

    def journal(self) -> Journal:
        return read_hint(self.root / "journal.json", Journal) or Journal()

    def save(self, journal: Journal) -> None:
        write_record(self.root / "journal.json", journal)

    def update(self, **changes: object) -> None:
        self.save(msgspec.structs.replace(self.journal(), **changes))

    def clean(self) -> None:
        # First, so that a half-deleted folder is never trusted.
        self.save(Journal(is_rebuilding=self.journal().is_rebuilding))
        for path in (self.saved, self.work, self.notes, self.meter):
            remove(path)

    def reveal_work(self) -> None:
        if self.hidden_work.exists():
            self.hidden_work.rename(self.work)
