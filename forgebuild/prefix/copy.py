"""Copying a prefix. `cp -a` does too; this also resumes, updates and shows progress."""

from pathlib import Path

from forgebuild.prefix.manifest import HISTORY, MANIFEST, read_manifest
from forgebuild.prefix.update import PENDING, Update, require_usable
from forgebuild.system.errors import InputError
from forgebuild.system.events import Emit, StageIdle, StepStarted
from forgebuild.system.files import write_durably
from forgebuild.system.stop import Stop
from forgebuild.system.trees import place, scan


def copy_prefix(source: Path, destination: Path, emit: Emit, stop: Stop) -> None:
    _require_whole_prefix(source)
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

    update = Update(destination, destination.name, emit, stop)
    update.apply(contents, write, (source / MANIFEST).read_text())
    if (source / HISTORY).exists():
        write_durably(destination / HISTORY, (source / HISTORY).read_text())
    emit(StageIdle(destination.name))


def _require_whole_prefix(source: Path) -> None:
    if (source / PENDING).exists():
        raise InputError(
            f"{source} is incomplete", "Finish the build or copy that was writing it, then copy."
        )
    if not read_manifest(source):
        raise InputError(
            f"{source} is not a forgebuild prefix: it has no {MANIFEST}",
            "Give the folder that `forgebuild build` printed.",
        )
