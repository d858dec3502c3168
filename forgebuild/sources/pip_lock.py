"""Resolving a stack's `pip` list to files with checksums."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from forgebuild.sources.access import without_secrets
from forgebuild.sources.folders import copy_folder, folder_contents
from forgebuild.sources.lock import Lock, LockedFile, Question, Resolution
from forgebuild.spec.stage import Archive, PackageFile, PipPackages
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import data_digest, file_digest
from forgebuild.system.home import Home
from forgebuild.system.units import numbers

_METADATA_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "requirements.txt")
# pip can choose wheels for another Python and machine, but would judge conditions by its own.
_PIP_AS_IF = """
import json, sys
from pip._vendor.packaging import markers
target = {**markers.default_environment(), **json.loads(sys.argv.pop(1))}
markers.default_environment = lambda: dict(target)
from pip._internal.cli.main import main
sys.exit(main())
"""


def locked_files(source: PipPackages, lock: Lock) -> list[PackageFile] | None:
    """None if the lock has no answer."""
    if not (found := lock.resolution(source.stack, source.arch, question(source))):
        return None
    return [PackageFile(Path(p.file).name, Archive(p.sha256, pypi=p.name)) for p in found.packages]


def resolve_with(
    source: PipPackages, python: Path, installed: Sequence[str], home: Home
) -> Resolution:
    """By the stack's own pip, which sees what is installed, and can also take an sdist."""
    held = ["==".join(Path(folder).stem.split("-", 1)) for folder in installed]
    with TemporaryDirectory() as scratch:
        pip = [str(python), "-m", "pip", "install", "--prefer-binary", "--no-build-isolation"]
        return _resolve(source, pip, held, Path(scratch), home)


def resolve_ahead(source: PipPackages, home: Home) -> Resolution:
    """Before the stack's Python exists, and perhaps on another kind of machine. Wheels only."""
    version = ".".join(source.python.split(".")[:2])
    markers = {
        "platform_machine": source.arch,
        "python_version": version,
        "python_full_version": source.python,
        "implementation_version": source.python,
    }
    with TemporaryDirectory() as scratch:
        stand_ins = [_empty_wheel(package, Path(scratch)) for package in source.provided]
        pip = [
            *(sys.executable, "-c", _PIP_AS_IF, json.dumps(markers), "install"),
            *("--ignore-installed", "--only-binary=:all:", f"--target={scratch}/unused"),
            f"--python-version={source.python}",
            *(f"--platform={tag}_{source.arch}" for tag in _platforms(source.glibc)),
            *map(str, stand_ins),
        ]
        return _resolve(source, pip, source.provided, Path(scratch), home)


def copy_local_packages(source: PipPackages, destination: Path, home: Home) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(source.local):
        if path.is_dir():
            copy_folder(path, folder_contents(path, home), destination / f"local-{number}")
        else:
            shutil.copyfile(path, destination / path.name)


def question(source: PipPackages) -> Question:
    metadata = []
    for path in source.local:
        files = [path / name for name in _METADATA_FILES] if path.is_dir() else [path]
        metadata.append(data_digest([file_digest(file) for file in files if file.is_file()]))
    return Question(source.requirements, tuple(metadata), source.python, source.provided)


def _platforms(glibc: str) -> list[str]:
    minor = (*numbers(glibc), 17, 17)[1]
    newer = (f"manylinux_2_{number}" for number in range(minor, 4, -1))
    return [*newer, "manylinux2014", "manylinux2010", "manylinux1", "linux"]


def _empty_wheel(package: str, folder: Path) -> Path:
    """Tells pip that the stack has this package, so that it fetches no other."""
    name, _, version = package.partition("==")
    stem = f"{re.sub(r'[-.]', '_', name)}-{version}"
    with zipfile.ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{stem}.dist-info/METADATA", about)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    return path


def _resolve(
    source: PipPackages, pip: list[str], held: Sequence[str], scratch: Path, home: Home
) -> Resolution:
    """Unlike a build, this reads the user's pip configuration and reaches its indexes."""
    copy_local_packages(source, scratch / "local", home)
    (scratch / "held.txt").write_text("".join(f"{pin}\n" for pin in held))
    wanted = [*source.requirements, *map(str, sorted((scratch / "local").iterdir()))]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    env |= {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONNOUSERSITE": "1"}
    done = subprocess.run(
        [*pip, "--dry-run", "--no-input", "-cheld.txt", "--report=report.json", *wanted],
        cwd=scratch,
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
            "Choose versions that accept the stack's own: " + ", ".join(held),
        )
    items = json.loads((scratch / "report.json").read_bytes())["install"]
    files = (_locked(item) for item in items if not item["is_direct"])
    return Resolution(question(source), tuple(sorted(files, key=lambda file: file.name.lower())))


def _locked(item: dict[str, Any]) -> LockedFile:
    download, metadata = item["download_info"], item["metadata"]
    file = unquote(download["url"].partition("?")[0].rpartition("/")[2])
    if not (sha256 := download.get("archive_info", {}).get("hashes", {}).get("sha256")):
        raise ForgeError(
            f"pip's index gives no sha256 for {file}, so it cannot be locked",
            "Download the file, and list its path under pip.",
        )
    return LockedFile(metadata["name"], metadata["version"], file, sha256)
