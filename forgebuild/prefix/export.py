"""Writes out the project that a prefix carries, so that someone else can build the same."""

import os
from pathlib import Path

import msgspec
import tomlkit

from forgebuild.prefix.manifest import whole_manifest
from forgebuild.prefix.project import CarriedProject
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.selection import profile_as_written
from forgebuild.system.errors import Damaged, InputError
from forgebuild.system.files import record_text, replacing
from forgebuild.system.secrets import WITHHELD

STACK = "forge.toml"


def export_project(prefix: Path, folder: Path) -> list[str]:
    """Write the project into a new folder. Return a line for each thing that it lacks."""
    manifest = whole_manifest(prefix)
    if not (project := manifest.project):
        raise InputError(
            f"{prefix} carries no project, since an earlier forgebuild built it",
            "Run the command that built it again. That adds the project.",
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty", "Choose a new or empty folder.")
    texts = _texts(project, manifest.stack)
    # A manifest may have come from anywhere.
    if any(name.startswith("/") or ".." in Path(name).parts for name in texts):
        raise Damaged(f"the project in {prefix} names a path outside itself", "Get it again.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(os.fsencode(text))
            scratch.chmod(0o755 if name in project.executables else 0o644)
    lacking = [
        f"not carried: {place}, an input of {owner}. Ask for it, and put it at {folder / place}."
        for place, owner in project.not_carried.items()
    ]
    return lacking + [
        f"withheld: a value in {name} may be a secret. Put yours in place of {WITHHELD}."
        for name, text in texts.items()
        if WITHHELD in text
    ]


def _site_settings(project: CarriedProject) -> dict[str, object]:
    """Return how this site runs jobs, if it has a profile of that name. No prefix carries that."""
    name = str(project.profile.get("name"))
    if name not in Catalog.here().files("profile"):
        return {}
    fields = profile_as_written(name)
    return {key: fields[key] for key in ("batch", "data_area") if key in fields}


def _texts(project: CarriedProject, stack_name: str) -> dict[str, str]:
    """Return each file's text. The stacks extend each other, and `forge.toml` ends the line."""
    documents = project.documents | {"profile.toml": project.profile | _site_settings(project)}
    texts = project.files | {name: tomlkit.dumps(fields) for name, fields in documents.items()}
    texts["forge.lock"] = record_text(msgspec.to_builtins(project.pins, order="deterministic"), 2)
    parent = ""
    for stack in project.stacks:
        if document := tomlkit.parse(stack.text or tomlkit.dumps(stack.fields)):
            document.pop("profile", None)
            if parent:
                document["extends"] = os.path.relpath(parent, Path(stack.name).parent)
            texts[stack.name] = tomlkit.dumps(document)
        parent = stack.name
    last = {"name": stack_name, "extends": parent, "profile": "profile.toml"}
    last["optimize"] = project.profile.get("optimize", "release")  # It overrode the stacks' own.
    return texts | {STACK: tomlkit.dumps(last)}
