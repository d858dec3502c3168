"""Local folders as sources. They are copied, and never built in."""

import os
from contextlib import suppress
from pathlib import Path

from forgebuild.system.errors import ForgeError
from forgebuild.system.files import PARTIAL
from forgebuild.system.home import Home
from forgebuild.system.trees import Contents, describe, holds, place, scan

_NOT_SOURCE = (".git", "__pycache__", ".venv", "forge.lock")
_OURS = (".forgebuild", ".git/forgebuild.json", "mirror.json")  # Marks of our own folders.


def folder_contents(folder: Path, home: Home) -> Contents:
    """A project is often built from its own top folder, with our output and log inside it."""
    logs = _own_output_files()

    def is_not_source(path: Path) -> bool:
        if path.name in _NOT_SOURCE or path.name.startswith(PARTIAL) or path in (home.root, *logs):
            return True
        return any(os.path.exists(path / mark) for mark in _OURS)

    contents = {}
    for name, entry in scan(folder, is_not_source).items():
        if entry.kind == "link" and _is_outside_file(folder / name, folder):
            contents[name] = describe((folder / name).resolve())
        elif entry.kind != "folder" or not any((folder / name).iterdir()):
            contents[name] = entry  # But not a folder that holds only things of ours.
    return contents


def copy_folder(folder: Path, contents: Contents, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for name, entry in contents.items():
        with suppress(FileNotFoundError):
            place(entry, folder / name, destination / name, keep_time=True)
        # Otherwise the result would be stored under the key of other content.
        if not holds(destination / name, entry):
            raise ForgeError(
                f"{folder / name} changed while the source was being read",
                "Run the same command again. If it keeps changing, move it out of the source.",
            )


def _is_outside_file(link: Path, folder: Path) -> bool:
    return os.path.isfile(link) and not link.resolve().is_relative_to(folder)


def _own_output_files() -> list[Path]:
    return [Path(os.path.realpath(f"/proc/self/fd/{descriptor}")) for descriptor in (1, 2)]
