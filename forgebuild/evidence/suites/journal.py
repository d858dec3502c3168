"""The results of finished batches, kept in the state folder so that a stopped run continues."""

import re
from pathlib import Path

import msgspec

from forgebuild.evidence.suites.results import BatchResult, new_failures
from forgebuild.evidence.suites.suite import Batch, Suite
from forgebuild.system.files import data_digest, read_hint, remove, write_record


class Journal(msgspec.Struct, frozen=True):
    """One suite's folder of results and logs, for one prefix."""

    folder: Path

    def begin(self, suite: Suite, *, keep_passed: bool) -> None:
        """Forget a run that came to its end, and keep one that was stopped."""
        if self._concluded.exists():
            for path in self.folder.glob("*.json"):
                result = read_hint(path, BatchResult)
                if not (keep_passed and result and not new_failures(suite, result)):
                    remove(path.with_suffix(".log"))
                    remove(path)
            self._concluded.unlink()
        self.folder.mkdir(parents=True, exist_ok=True)

    def conclude(self) -> None:
        self._concluded.touch()

    def find(self, batch: Batch, key: str) -> BatchResult | None:
        result = read_hint(self._path(batch, "json"), BatchResult)
        return result if result and result.key == key else None

    def save(self, batch: Batch, result: BatchResult) -> None:
        write_record(self._path(batch, "json"), result)

    def log(self, batch: Batch) -> Path:
        return self._path(batch, "log")

    @property
    def _concluded(self) -> Path:
        return self.folder / "concluded"

    def _path(self, batch: Batch, suffix: str) -> Path:
        readable = re.sub(r"\W+", "-", str(batch), flags=re.ASCII).strip("-")[-80:]
        return self.folder / f"{readable}-{data_digest([str(batch), batch.is_listed])[:8]}.{suffix}"
