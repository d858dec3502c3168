"""Relocates the files that one stage installed, choosing a rewriter for each."""

import os
import shutil
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path

from forgebuild.relocate import configs, elf, python, scripts
from forgebuild.relocate.linkage import MAGIC
from forgebuild.relocate.place import Place
from forgebuild.system.files import replacing
from forgebuild.system.trees import discard

_DROPPED = (
    "lib*/*.la",  # libtool's notes hold absolute paths, and no linker needs them.
    "*__pycache__/*.pyc",  # Compiled again below.
    "*.dist-info/direct_url.json",  # Names the folder that pip installed from.
    "share/info/dir",  # An index that every package with a manual would claim.
)


def relocate_tree(
    work: Path,
    prefix: Path,
    names: Sequence[str],
    aliases: Mapping[str, str],
    run: python.RunInPrefix,
) -> list[str]:
    """Returns the files that still name the work folder, other than in compiled code.

    `aliases` are temporary programs, each with the real one that a file should name instead.
    """
    places = []
    for name in names:
        if any(fnmatch(name, pattern) for pattern in _DROPPED):
            discard(prefix, name)
        else:
            places.append(Place(work, prefix, name))
    leftovers = [place.name for place in places if not _relocate(place, aliases)]
    for place in places:
        if place.name.endswith(".dist-info/RECORD"):
            python.refresh_record(place.path)
    files = [place.name for place in places if place.path.is_file()]
    python.compile_bytecode(prefix, files, work / "modules.txt", run)
    return leftovers


def _relocate(place: Place, aliases: Mapping[str, str]) -> bool:
    """Whether the file is now free of the work folder."""
    if place.path.is_symlink():
        return _relocate_link(place)
    if place.path.is_dir():
        return True
    _make_private(place.path)
    with place.path.open("rb") as stream:
        head = stream.read(8192)
    if head.startswith(MAGIC):
        elf.relocate_elf(place)
    if b"\0" in head:
        return True
    text = os.fsdecode(place.path.read_bytes())
    for alias, real in aliases.items():
        if alias in text:
            text = text.replace(alias, real)
            place.path.write_bytes(os.fsencode(text))
    return str(place.work) not in text or _relocate_text(text, place)


def _relocate_text(text: str, place: Place) -> bool:
    text, script = scripts.relocate_interpreter(text, place)
    if script is not None:
        scripts.companion(place).path.write_bytes(os.fsencode(script))
    elif scripts.is_shell_script(text) and "\f#/" not in text and str(place.prefix) in text:
        text = scripts.relocate_shell_script(configs.without_build_flags(text, place), place)
    else:
        text = configs.relocate_config(text, place)
    place.path.write_bytes(os.fsencode(text))
    return str(place.work) not in text + (script or "")


def _relocate_link(place: Place) -> bool:
    target = os.readlink(place.path)
    if place.in_prefix(target):
        place.path.unlink()
        place.path.symlink_to(place.relative(target))
        return True
    return not place.in_work(target)


def _make_private(path: Path) -> None:
    """Each name needs its own relative paths, so hard links are parted before any rewriting."""
    status = path.stat()
    if status.st_nlink > 1:
        with replacing(path) as scratch:
            shutil.copy2(path, scratch)
    path.chmod(0o755 if status.st_mode & 0o100 else 0o644)
