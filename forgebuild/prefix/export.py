"""Writes out the project that a prefix carries, so that someone else can build the same."""

import os
from pathlib import Path

import msgspec
import tomlkit

from forgebuild.prefix.manifest import whole_manifest
from forgebuild.prefix.project import CarriedProject
from forgebuild.system.errors import Damaged, InputError
from forgebuild.system.files import record_text, replacing

STACK = "forge.toml"


def export_project(prefix: Path, folder: Path) -> dict[str, str]:
    """Returns the local sources that it lacks, each with what needs it."""
    project = whole_manifest(prefix).project
    if not project:
        raise InputError(
            f"{prefix} carries no project, since an earlier forgebuild built it",
            "Run the command that built it again. That adds the project, and compiles nothing.",
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty", "Choose a new or empty folder.")
    texts = _texts(project)
    # A manifest may have come from anywhere.
    if any(name.startswith("/") or ".." in Path(name).parts for name in texts):
        raise Damaged(f"the project in {prefix} names a path outside itself", "Get it again.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(os.fsencode(text))
            scratch.chmod(0o755 if name in project.executables else 0o644)
    return project.not_carried


def _texts(project: CarriedProject) -> dict[str, str]:
    """The stacks extend each other as they did, and `forge.toml`, written last, ends the line."""
    texts = project.files | {"profile.toml": tomlkit.dumps(project.profile)}
    texts["forge.lock"] = record_text(msgspec.to_builtins(project.pins, order="deterministic"), 2)
    parent, name = "", ""
    for stack in project.stacks:
        document = tomlkit.parse(stack.text or tomlkit.dumps(stack.fields))
        for key in ("profile", "optimize"):  # The exported profile has what the build used.
            document.pop(key, None)
        if parent:
            document["extends"] = os.path.relpath(parent, Path(stack.name).parent)
        texts[stack.name] = tomlkit.dumps(document)
        parent, name = stack.name, str(document["name"])
    last = {"name": name, "extends": parent, "profile": "profile.toml"}
    return texts | {STACK: tomlkit.dumps(last)}
