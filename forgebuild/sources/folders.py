"""Local folders as sources. They are copied, and never built in."""

from pathlib import Path

from forgebuild.system.files import data_digest
from forgebuild.system.home import Home
from forgebuild.system.trees import Contents, place, scan


def folder_contents(folder: Path, home: Home) -> Contents:
    def is_not_source(path: Path) -> bool:
        # A project is often built from its own top folder, with the prefix below it.
        is_ours = path == home.root or (path / ".forgebuild").is_dir() or path.name == "forge.lock"
        return is_ours or path.name in (".git", "__pycache__", ".venv")

    contents = scan(folder, is_not_source)
    # Nor may the folder that holds only such things change the digest by appearing.
    return {
        name: entry
        for name, entry in contents.items()
        if entry.kind != "folder" or not any((folder / name).iterdir())
    }


def folder_digest(folder: Path, home: Home) -> str:
    return data_digest(folder_contents(folder, home))


def copy_folder(folder: Path, destination: Path, home: Home) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for name, entry in folder_contents(folder, home).items():
        place(entry, folder / name, destination / name, as_is=True)
