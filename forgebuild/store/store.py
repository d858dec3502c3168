"""Finished stages. An output is named by its contents, and a build key points to an output."""

import errno
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from forgebuild.system.errors import ForgeError
from forgebuild.system.files import (
    data_digest,
    flush_file_system,
    fresh_folder,
    read_hint,
    remove,
    write_record,
)
from forgebuild.system.trees import Contents, holds, place


class Arrival(msgspec.Struct, frozen=True):
    """How the level that was asked for fared in the recorded compile commands."""

    level: str
    units: int
    cancelled: dict[str, str]  # Each source file that got another level, with that level.


class Built(msgspec.Struct, frozen=True):
    key: str
    output: str
    inputs: dict[str, Any]  # What was hashed into the key.
    slot: str
    host: str
    finished: str
    patch_names: tuple[str, ...] = ()
    seconds: float = 0
    arrival: Arrival | None = None


class _Listing(msgspec.Struct, frozen=True):
    files: Contents


class Store(msgspec.Struct, frozen=True):
    root: Path

    def find(self, key: str) -> Built | None:
        built = read_hint(self._key_file(key), Built)
        return built if built and self._listing(built.output).exists() else None

    def builds(self) -> list[Built]:
        """The newest comes last."""
        times = {}
        for path in self.root.glob("keys/*.json"):
            with suppress(FileNotFoundError):
                times[path.stem] = path.stat().st_mtime_ns
        return list(filter(None, map(self.find, sorted(times, key=times.__getitem__))))

    def outputs(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("outputs/*"))

    def forget(self, output: str) -> None:
        for built in self.builds():
            if built.output == output:
                self._key_file(built.key).unlink()
        self._listing(output).unlink(missing_ok=True)  # First, since it vouches for the files.
        remove(self.files(output).parent)

    def files(self, output: str) -> Path:
        return self.root / "outputs" / output / "files"

    def contents(self, output: str) -> Contents:
        listing = read_hint(self._listing(output), _Listing)
        if listing is None:
            raise ForgeError(
                f"{self._listing(output)} is damaged", "Delete it, and its stage is built again."
            )
        return listing.files

    def take(self, prefix: Path, contents: Contents, scratch: Path) -> str:
        """Move these files out of `prefix` and into the store. Returns the output's digest."""
        output = data_digest(contents)
        staged = fresh_folder(scratch) / "files"
        staged.mkdir()
        for name, entry in contents.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            if entry.kind == "folder":
                (staged / name).mkdir()
            else:
                shutil.move(prefix / name, staged / name)
        write_record(scratch / "contents.json", _Listing(contents))
        flush_file_system(scratch)
        self._publish(scratch, output, contents)
        return output

    def record(self, built: Built) -> None:
        write_record(self._key_file(built.key), built, indent=1)

    def has_passed(self, check_key: str) -> bool:
        return self._check_file(check_key).exists()

    def record_pass(self, check_key: str) -> None:
        write_record(self._check_file(check_key), {})

    def _publish(self, staged: Path, output: str, contents: Contents) -> None:
        final = self.files(output).parent
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.rename(final)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            # The same output is there already. Others may be reading it, so only mend it.
            for name, entry in contents.items():
                if not holds(self.files(output) / name, entry):
                    place(entry, staged / "files" / name, self.files(output) / name)
            (staged / "contents.json").replace(self._listing(output))
            remove(staged)

    def _listing(self, output: str) -> Path:
        return self.root / "outputs" / output / "contents.json"

    def _key_file(self, key: str) -> Path:
        return self.root / "keys" / f"{key}.json"

    def _check_file(self, key: str) -> Path:
        return self.root / "checks" / f"{key}.json"
