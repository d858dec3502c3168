"""A remote from the user's own Conan configuration, reached through Conan's command line."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from forgebuild.sources.access import Access, Unavailable
from forgebuild.spec.mistakes import suggest
from forgebuild.store.remote.artifact import RECORDS, ArtifactAddress, Unreachable
from forgebuild.system.errors import InputError
from forgebuild.system.programs import run_program
from forgebuild.system.secrets import without_secrets
from forgebuild.system.stop import Stop


class ConanRemote:
    def __init__(self, name: str, access: Access, scratch: Path) -> None:
        self._name = name
        self._access = access
        self._scratch = scratch
        urls = {remote["name"]: remote["url"] for remote in _conan("remote", "list")}
        if name not in urls:
            raise InputError(
                f"Conan has no remote named {name!r}",
                f"{suggest(name, urls)} Add one with `conan remote add`; a folder is ./{name}.",
            )
        self._url = urls[name]

    def has(self, address: ArtifactAddress) -> bool:
        self._require_allowed()
        return bool(self._package(address, "--remote", self._name))

    def builds_of(self, name: str) -> list[ArtifactAddress]:
        self._require_allowed()
        pattern = f"{_reference(ArtifactAddress(name, '', ''))[0]}/*@forgebuild/*"
        times = {
            reference: max(revision["timestamp"] for revision in recipe["revisions"].values())
            for reference, recipe in _list(f"{pattern}#latest", "--remote", self._name).items()
        }
        newest_first = sorted(times, key=times.__getitem__, reverse=True)
        parts = (reference.replace("@", "/").split("/") for reference in newest_first)
        return [ArtifactAddress(name, version, key) for _, version, _, key in parts]

    @contextmanager
    def peek(self, address: ArtifactAddress) -> Iterator[Path]:
        with self._passing_through_cache(address):
            latest = f"{self.locate(address)}#latest"
            _conan("download", latest, "--only-recipe", "--remote", self._name)
            records = Path(_conan("cache", "path", self.locate(address))["cache_path"], "records")
            # The first release left the records out of the recipe.
            with nullcontext(records) if records.exists() else self.get(address) as folder:
                yield folder

    @contextmanager
    def get(self, address: ArtifactAddress) -> Iterator[Path]:
        with self._passing_through_cache(address):
            _conan("download", f"{self.locate(address)}#latest:*", "--remote", self._name)
            package = f"{self.locate(address)}:{self._package(address)}"
            yield Path(_conan("cache", "path", package)["cache_path"])

    def prepare(self) -> None:
        """Do nothing, since a Conan remote is set up by its administrator."""

    def locked(self, address: ArtifactAddress, stop: Stop) -> AbstractContextManager[None]:
        return nullcontext()  # Each upload is a revision of its own.

    @contextmanager
    def put(self, address: ArtifactAddress) -> Iterator[Path]:
        name, version, channel = _reference(address)
        with TemporaryDirectory(dir=self._scratch) as folder, self._passing_through_cache(address):
            yield Path(folder, "artifact")
            shutil.copytree(Path(folder, "artifact", RECORDS), Path(folder, "records", RECORDS))
            shutil.copyfile(Path(__file__).with_name("conanfile.in"), Path(folder, "conanfile.py"))
            Path(folder, "profile").write_text("[settings]\nos=Linux\n")
            names = (f"--name={name}", f"--version={version}", f"--channel={channel}")
            options = ("--user=forgebuild", f"--profile:all={folder}/profile", "--no-remote")
            _conan("export-pkg", folder, *names, *options, FORGE_ARTIFACT=f"{folder}/artifact")
            _conan("upload", self.locate(address), "--remote", self._name, "--confirm", "--force")

    def locate(self, address: ArtifactAddress) -> str:
        return "{}/{}@forgebuild/{}".format(*_reference(address))

    def describe(self, address: ArtifactAddress) -> str:
        return f"{self.locate(address)} at {without_secrets(self._url)}"

    def _require_allowed(self) -> None:
        try:
            self._access.allow(self._url)
        except Unavailable as reason:
            raise Unreachable(str(reason)) from reason

    def _package(self, address: ArtifactAddress, *where: str) -> str | None:
        found = _list(f"{self.locate(address)}#latest:*", *where)
        for recipe in found.values():
            for revision in recipe["revisions"].values():
                for package in revision.get("packages", ()):
                    return str(package)
        return None

    @contextmanager
    def _passing_through_cache(self, address: ArtifactAddress) -> Iterator[None]:
        """Leave no second copy in Conan's cache, unless the user's own projects put it there."""
        was_there = _list(self.locate(address))
        try:
            yield
        finally:
            if not was_there:
                _conan("remove", f"{self.locate(address)}#*", "--confirm")


def _reference(address: ArtifactAddress) -> tuple[str, str, str]:
    """Return a name, version and channel for Conan: in lower case, of two characters or more."""
    name, version = address.name.lower(), address.version.lower()
    return name.ljust(2, "_"), version.ljust(2, "_"), address.key[:32]


def _list(pattern: str, *where: str) -> dict[str, Any]:
    """Return the recipes that match, by reference."""
    (found,) = _conan("list", pattern, *where).values()
    if (error := found.pop("error", None)) and "not found" not in error.lower():
        raise Unreachable(without_secrets(error.strip().splitlines()[-1]))
    return dict(found)


def _conan(*arguments: str, **env: str) -> Any:
    argv = [sys.executable, "-m", "conans.conan", *arguments, "--format=json"]
    done = run_program(argv, env=os.environ | env)
    if done.status and not (arguments[0] == "list" and done.stdout):
        said = done.stderr.rpartition("ERROR: ")[2].strip()
        raise Unreachable(
            without_secrets(f"conan {arguments[0]} failed: {said}"),
            "Check the remote, and log in with `conan remote login`."
            if "--remote" in arguments
            else "",
        )
    return json.loads(done.stdout)
