"""A site's folder as a remote. Taking from it needs only the right to read."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import msgspec

from forgebuild.store.remote.artifact import ArtifactAddress, Unreachable
from forgebuild.store.store import DIGEST
from forgebuild.system.files import flush, flush_file_system, remove, scratch_folder
from forgebuild.system.lease import lease
from forgebuild.system.stop import Stop


class FolderRemote(msgspec.Struct, frozen=True):
    root: Path

    def has(self, address: ArtifactAddress) -> bool:
        if not self.root.is_dir():
            raise Unreachable(f"{self.root} is not a folder", "Correct --remote.")
        return self._folder(address).is_dir()

    def builds_of(self, name: str) -> list[ArtifactAddress]:
        times = {}
        for folder in (self.root / name).glob("*"):
            with suppress(FileNotFoundError):
                times[folder.name] = folder.stat().st_mtime_ns
        keys = sorted(times, key=times.__getitem__, reverse=True)
        return [ArtifactAddress(name, "", key) for key in keys if DIGEST.fullmatch(key)]

    def get(self, address: ArtifactAddress) -> AbstractContextManager[Path]:
        return nullcontext(self._folder(address))

    def peek(self, address: ArtifactAddress) -> AbstractContextManager[Path]:
        return self.get(address)

    def prepare(self) -> None:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Unreachable(
                f"cannot make the folder {self.root}: {error.strerror}", "Correct --remote."
            ) from error

    @contextmanager
    def locked(self, address: ArtifactAddress, stop: Stop) -> Iterator[None]:
        with lease(self._beside(address, "lease"), stop):
            remove(self._beside(address, "unfinished"))  # What a killed push left.
            yield

    @contextmanager
    def put(self, address: ArtifactAddress) -> Iterator[Path]:
        folder = self._folder(address)
        with scratch_folder(self._beside(address, "unfinished")) as scratch:
            yield scratch / "new"
            flush_file_system(scratch)
            with suppress(FileNotFoundError):
                folder.rename(scratch / "old")
            (scratch / "new").rename(folder)
            flush(folder.parent)

    def locate(self, address: ArtifactAddress) -> str:
        return str(self._folder(address))

    def describe(self, address: ArtifactAddress) -> str:
        return self.locate(address)

    def _folder(self, address: ArtifactAddress) -> Path:
        return self.root / address.name / address.key

    def _beside(self, address: ArtifactAddress, suffix: str) -> Path:
        return self.root / address.name / f".{address.key}.{suffix}"
