"""A slot: the folder in which one stage is built, and the names of what it holds."""

from pathlib import Path

import msgspec


class Slot(msgspec.Struct, frozen=True):
    root: Path
    local: Path | None = None  # The slot's folder on a node's own disk, if its work is done there.
    generation: int = 0  # Counts the trees that were left to a process which may still write.

    @property
    def state_folder(self) -> Path:
        return self.root.parents[1]

    @property
    def work_root(self) -> Path:
        """The slot's folder on the disk where its work is done."""
        return self.local or self.root

    @property
    def saved(self) -> Path:
        """The work of a local slot, between jobs."""
        return self.root / "saved.tar"

    @property
    def incoming(self) -> Path:
        """Scratch space on the same disk as the store."""
        return self.root / f"incoming{self._suffix}"

    @property
    def journal(self) -> Path:
        return self.root / "journal.json"

    @property
    def lease(self) -> Path:
        return self.root / "lease"

    @property
    def log(self) -> Path:
        return self.root / "log"

    @property
    def listings(self) -> Path:
        """Where the files of its last finished build's local sources are listed."""
        return self.root / "listings"

    @property
    def shell_session(self) -> Path:
        """The note of a shell whose edits are not saved yet."""
        return self.root / "shell.json"

    @property
    def meter(self) -> Path:
        return self.root / "meter.json"

    @property
    def unit_log(self) -> Path:
        """Where the compile cache notes what became of each unit."""
        return self.work_root / "units.log"

    @property
    def host_file_log(self) -> Path:
        """Where the tracer logs the files that commands touch outside the tree."""
        return self.work_root / "host-files.log"

    @property
    def rule_log(self) -> Path:
        """Where make lists the rules that it begins."""
        return self.work_root / "rules.log"

    @property
    def tools(self) -> Path:
        return self.root / "tools"

    @property
    def notes(self) -> Path:
        """What resuming needs to know. It is deleted with the work that it describes."""
        return self.root / "notes"

    @property
    def work(self) -> Path:
        """The tree: all that the build's commands see and write."""
        return self.work_root / f"tree{self._suffix}"

    @property
    def hidden_work(self) -> Path:
        """Where the tree is while checks run, so that they cannot lean on it."""
        return self.work_root / f"tree{self._suffix}.hidden"

    @property
    def source(self) -> Path:
        return self.work / "source"

    @property
    def build(self) -> Path:
        return self.work / "build"

    @property
    def finished(self) -> Path:
        """Where an install step may leave files that need no relocation, with their listing."""
        return self.work / "finished"

    @property
    def prefix(self) -> Path:
        return self.work / "prefix"

    @property
    def scratch(self) -> Path:
        return self.work_root / f"scratch{self._suffix}"

    @property
    def _suffix(self) -> str:
        return f".{self.generation}" if self.generation else ""
