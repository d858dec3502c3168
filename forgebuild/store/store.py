"""Finished stages. An output is named by its contents, and a build key points to an output."""

import base64
import errno
import hashlib
import os
import re
import shutil
import socket
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from forgebuild.store.host_file import HostFile
from forgebuild.system.activity import Activity
from forgebuild.system.copying import place
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import (
    data_digest,
    flush,
    flush_file_system,
    fresh_folder,
    read_or_none,
    remove,
    write_record,
)
from forgebuild.system.trees import Contents, holds

DIGEST = re.compile(r"[0-9a-f]{64}")


class FlagCoverage(msgspec.Struct, frozen=True):
    """How the level that was asked for fared in the recorded compile commands."""

    level: str
    units: int
    cancelled: dict[str, str]  # Each source file that got another level, with that level.


class BuildRecord(msgspec.Struct, frozen=True):
    key: str
    output: str
    inputs: dict[str, Any]  # What was hashed into the key.
    slot: str
    host: str
    finished: str
    patch_names: tuple[str, ...] = ()
    seconds: float = 0
    flag_coverage: FlagCoverage | None = msgspec.field(name="arrival", default=None)
    compiled: int = 0  # Units that the compiler really compiled.
    cached: int = 0  # Units that the compile cache supplied.
    taken_from: str = ""  # Its address in a remote, unless it was built here.
    signed_by: str = ""  # The fingerprint of the trusted key whose signature was checked then.
    activity: Activity | None = None
    host_files: dict[str, HostFile] = {}  # Those that its commands read, by path.
    distribution_files: dict[str, HostFile] = {}  # The same, but they count only on `host`.

    def changed_host_files(self) -> list[str]:
        is_here = self.host == socket.gethostname()
        files = self.host_files | self.distribution_files if is_here else self.host_files
        return [path for path in files if files[path].differs_from(path, was_read_here=is_here)]

    @property
    def is_develop(self) -> bool:
        """Whether `--develop` built it incrementally, so that it may differ from a clean build."""
        return "develop" in self.inputs


class _OutputFiles(msgspec.Struct, frozen=True):
    files: Contents


def fingerprint(public_key: str) -> str:
    """Return the name of an OpenSSH public key, as `ssh-keygen -l` prints it."""
    digest = hashlib.sha256(base64.b64decode(public_key.split()[1])).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


@lru_cache(maxsize=1024)
def _read_listing(path: Path, output: str, identity: tuple[int, int]) -> Contents | None:
    """Return the files listed, if they have the digest `output`. A new `identity` reads anew."""
    listing = read_or_none(path, _OutputFiles)
    return listing.files if listing and data_digest(listing.files) == output else None


class Store(msgspec.Struct, frozen=True):
    root: Path
    trusted_keys: tuple[str, ...] = ()  # If any, one must have signed a stage from a remote.

    def find(self, key: str) -> BuildRecord | None:
        """Return the build with this key. A damaged or stale one is absent, and is made again."""
        built = self._read(key)
        if not built or not self._is_trusted(built) or built.changed_host_files():
            return None
        return built if self._checked_contents(built.output) is not None else None

    def builds(self) -> list[BuildRecord]:
        """Return every build, with the newest last. Their listings are not read."""
        times = {}
        for path in self.root.glob("keys/*.json"):
            with suppress(FileNotFoundError):
                times[path.stem] = path.stat().st_mtime_ns
        found = map(self._read, sorted(times, key=times.__getitem__))
        return [built for built in found if built and os.path.exists(self._listing(built.output))]

    def with_dependencies(self, keys: dict[str, str]) -> dict[str, str]:
        """Return the stored ones of these keys, with the keys of all that they were built with."""
        builds = self.builds()
        by_output = {(built.inputs["name"], built.output): built for built in builds}
        pending = [built for built in builds if keys.get(built.inputs["name"]) == built.key]
        found = {built.inputs["name"]: built.key for built in pending}
        for built in pending:
            for name, output in built.inputs.get("dependencies", {}).items():
                if name not in found and (below := by_output.get((name, output))):
                    found[name] = below.key
                    pending.append(below)
        return found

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
        if (contents := self._checked_contents(output)) is None:
            raise ForgeError(
                f"{self._listing(output)} is damaged",
                "Run the build again, and it makes that stage once more.",
            )
        return contents

    def take(
        self,
        prefix: Path,
        contents: Contents,
        scratch: Path,
        tree: Path | None = None,
        in_tree: Collection[str] = (),
    ) -> str:
        """Move these files out of `prefix` and into the store, and return the output's digest.

        Those `in_tree` are all that the folder `tree` holds, which is moved whole.
        """
        output = data_digest(contents)
        staged = fresh_folder(scratch) / "files"
        if tree and in_tree:
            shutil.move(tree, staged)
        staged.mkdir(exist_ok=True)
        for name, entry in contents.items():
            if name in in_tree:
                continue
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            if entry.kind == "folder":
                (staged / name).mkdir()
            else:
                shutil.move(prefix / name, staged / name)
        write_record(scratch / "contents.json", _OutputFiles(contents))
        flush_file_system(scratch)
        self._publish(scratch, output, contents)
        return output

    def record(self, built: BuildRecord) -> None:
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
            # The same output is there already. Others may be reading it, so only repair it.
            for name, entry in contents.items():
                if not holds(self.files(output) / name, entry):
                    place(entry, staged / "files" / name, self.files(output) / name)
            flush_file_system(final)
            (staged / "contents.json").replace(self._listing(output))
            flush(final)
            remove(staged)
        flush(final.parent)

    def _is_trusted(self, built: BuildRecord) -> bool:
        if not (built.taken_from and self.trusted_keys):
            return True
        return built.signed_by in map(fingerprint, self.trusted_keys)

    def _read(self, key: str) -> BuildRecord | None:
        built = read_or_none(self._key_file(key), BuildRecord)
        return built if built and built.key == key == data_digest(built.inputs) else None

    def _checked_contents(self, output: str) -> Contents | None:
        if not DIGEST.fullmatch(output):
            return None
        try:
            status = self._listing(output).stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _read_listing(self._listing(output), output, (status.st_ino, status.st_ctime_ns))

    def _listing(self, output: str) -> Path:
        return self.root / "outputs" / output / "contents.json"

    def _key_file(self, key: str) -> Path:
        return self.root / "keys" / f"{key}.json"

    def _check_file(self, key: str) -> Path:
        return self.root / "checks" / f"{key}.json"
