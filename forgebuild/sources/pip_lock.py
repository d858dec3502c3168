"""Resolving a stack's `pip` list, and keeping the answer in `forge.lock`."""

import json
import os
import platform
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

import msgspec

from forgebuild.sources.access import without_secrets
from forgebuild.sources.folders import copy_folder, folder_contents
from forgebuild.spec.stage import Archive, PackageFile, PipPackages
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import data_digest, file_digest, read_record, write_record
from forgebuild.system.home import Home

_METADATA_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "requirements.txt")


class Question(msgspec.Struct, frozen=True):
    """What was resolved. The answer stands for as long as this stays the same."""

    requirements: tuple[str, ...]
    local_metadata: tuple[str, ...]
    installed: tuple[str, ...]  # The stack's own .dist-info folders, which also tell its Python.


class LockedFile(msgspec.Struct, frozen=True):
    name: str
    version: str
    file: str
    sha256: str


class Resolution(msgspec.Struct, frozen=True):
    resolved_for: Question
    packages: tuple[LockedFile, ...]


class Lock(msgspec.Struct, frozen=True):
    pip: dict[str, dict[str, Resolution]] = {}  # By stack, then by architecture.


def locked_files(source: PipPackages, installed: Sequence[str] | None) -> list[PackageFile] | None:
    """None if the lock has no answer. With `installed` left out, any answer is taken."""
    lock = read_record(source.lock, Lock) or Lock()
    found = lock.pip.get(source.stack, {}).get(platform.machine())
    if not found or (installed is not None and found.resolved_for != _question(source, installed)):
        return None
    return [PackageFile(Path(p.file).name, Archive(p.sha256, pypi=p.name)) for p in found.packages]


def resolve(source: PipPackages, installed: Sequence[str], python: Path, home: Home) -> None:
    with TemporaryDirectory() as scratch:
        local = Path(scratch, "local")
        copy_local_packages(source, local, home)
        held = Path(scratch, "held.txt")
        held.write_text("".join(f"{_as_pin(folder)}\n" for folder in installed))
        wanted = [*source.requirements, *map(str, sorted(local.iterdir()))]
        items = _ask_pip(python, held, wanted, Path(scratch, "report.json"))
    from_index = (_locked(item) for item in items if not item["is_direct"])
    packages = tuple(sorted(from_index, key=lambda package: package.name.lower()))
    stacks = dict((read_record(source.lock, Lock) or Lock()).pip)
    resolution = Resolution(_question(source, installed), packages)
    stacks[source.stack] = stacks.get(source.stack, {}) | {platform.machine(): resolution}
    write_record(source.lock, Lock(stacks), indent=2)


def copy_local_packages(source: PipPackages, destination: Path, home: Home) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(source.local):
        if path.is_dir():
            copy_folder(path, folder_contents(path, home), destination / f"local-{number}")
        else:
            shutil.copyfile(path, destination / path.name)


def _question(source: PipPackages, installed: Sequence[str]) -> Question:
    metadata = []
    for path in source.local:
        files = [path / name for name in _METADATA_FILES] if path.is_dir() else [path]
        metadata.append(data_digest([file_digest(file) for file in files if file.is_file()]))
    return Question(source.requirements, tuple(metadata), tuple(sorted(installed)))


def _as_pin(dist_info: str) -> str:
    name, _, version = Path(dist_info).stem.partition("-")
    return f"{name}=={version}"


def _ask_pip(python: Path, held: Path, wanted: list[str], report: Path) -> list[dict[str, Any]]:
    """Unlike a build, this reads the user's pip configuration and reaches its indexes."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    env |= {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONNOUSERSITE": "1"}
    options = ["--dry-run", "--prefer-binary", "--no-build-isolation", "--no-input"]
    argv = [str(python), "-m", "pip", "install", *options, f"-c{held}", f"--report={report}"]
    done = subprocess.run(
        [*argv, *wanted],
        cwd=report.parent,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        said = [f"  {line}" for line in without_secrets(done.stdout).splitlines() if line.strip()]
        raise ForgeError(
            "\n".join(["pip cannot resolve the stack's pip list:", *said[-15:]]),
            "Choose versions that accept the stack's own: " + ", ".join(held.read_text().split()),
        )
    items: list[dict[str, Any]] = json.loads(report.read_bytes())["install"]
    return items


def _locked(item: dict[str, Any]) -> LockedFile:
    download, metadata = item["download_info"], item["metadata"]
    file = unquote(download["url"].partition("?")[0].rpartition("/")[2])
    if not (sha256 := download.get("archive_info", {}).get("hashes", {}).get("sha256")):
        raise ForgeError(
            f"pip's index gives no sha256 for {file}, so it cannot be locked",
            "Download the file, and list its path under pip.",
        )
    return LockedFile(metadata["name"], metadata["version"], file, sha256)
