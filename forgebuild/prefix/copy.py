"""Copying a prefix. `cp -a` does too; this also resumes, updates and shows progress."""

from pathlib import Path

import msgspec

from forgebuild.prefix.manifest import HISTORY, MANIFEST, Manifest, read_manifest
from forgebuild.prefix.update import PENDING, Update, require_usable
from forgebuild.system.errors import InputError
from forgebuild.system.events import Emit, StageIdle, StepStarted
from forgebuild.system.files import read_hint, write_durably, write_record
from forgebuild.system.stop import Stop
from forgebuild.system.trees import Contents, place, scan

_ADDITIONS = ".forgebuild/copied.json"


class _Additions(msgspec.Struct, frozen=True):
    """What `copy` brought that is not in the manifest, so that the next copy can update it."""

    files: Contents


def copy_prefix(source: Path, destination: Path, emit: Emit, stop: Stop) -> None:
    manifest = _whole_manifest(source)
    if destination.is_relative_to(source) or source.is_relative_to(destination):
        raise InputError(
            f"{source} and {destination} overlap", "Choose a destination outside the prefix."
        )
    require_usable(destination)
    emit(StepStarted(destination.name, "copy"))
    # All that is there, so that what the user added to the prefix comes along.
    contents = scan(source, lambda path: path == source / ".forgebuild")

    def write(name: str) -> None:
        place(contents[name], source / name, destination / name, as_is=True)

    earlier = read_hint(destination / _ADDITIONS, _Additions)
    update = Update(destination, destination.name, emit, stop, earlier.files if earlier else {})
    update.apply(contents, write, (source / MANIFEST).read_text())
    listed = manifest.files
    if additions := {name: entry for name, entry in contents.items() if listed.get(name) != entry}:
        write_record(destination / _ADDITIONS, _Additions(additions))
    else:
        (destination / _ADDITIONS).unlink(missing_ok=True)
    if (source / HISTORY).exists():
        write_durably(destination / HISTORY, (source / HISTORY).read_text())
    emit(StageIdle(destination.name))


def _whole_manifest(source: Path) -> Manifest:
    if (source / PENDING).exists():
        raise InputError(
            f"{source} is incomplete", "Finish the build or copy that was writing it, then copy."
        )
    if not (manifest := read_manifest(source)):
        raise InputError(
            f"{source} is not a forgebuild prefix: it has no {MANIFEST}",
            "Give the folder that `forgebuild build` printed.",
        )
    return manifest
