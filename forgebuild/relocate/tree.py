"""Relocates the files that one stage installed, choosing a rewriter for each."""

import mmap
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
) -> None:
    """`aliases` are temporary programs, each with the real one that a file should name instead."""
    places = []
    for name in names:
        if any(fnmatch(name, pattern) for pattern in _DROPPED):
            discard(prefix, name)
        else:
            places.append(Place(work, prefix, name))
    for place in places:
        relocate_entry(place, aliases)
    for place in places:
        if place.name.endswith(".dist-info/RECORD"):
            python.refresh_record(place.path)
    files = [place.name for place in places if place.path.is_file()]
    python.compile_bytecode(prefix, files, work / "modules.txt", run)


def relocate_entry(place: Place, aliases: Mapping[str, str]) -> None:
    if place.path.is_symlink():
        _relocate_link(place)
    elif place.path.is_file():
        _make_private(place.path)
        with place.path.open("rb") as stream:
            head = stream.read(8192)
        if head.startswith(MAGIC):
            elf.relocate_elf(place)
        elif b"\0" not in head and mentions(place.path, [str(place.work), *aliases]):
            _relocate_text(place, aliases)


def mentions(path: Path, texts: Sequence[str]) -> bool:
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return any(data.find(os.fsencode(text)) >= 0 for text in texts)


def _relocate_text(place: Place, aliases: Mapping[str, str]) -> None:
    text = os.fsdecode(place.path.read_bytes())
    for alias, real in aliases.items():
        text = text.replace(alias, real)
    text, script = scripts.relocate_interpreter(text, place)
    if script is not None:
        scripts.companion(place).path.write_bytes(os.fsencode(script))
    elif scripts.is_shell_script(text) and "\f#/" not in text and str(place.prefix) in text:
        text = scripts.relocate_shell_script(configs.without_build_flags(text, place), place)
    elif str(place.work) in text:
        text = configs.relocate_config(text, place)
    place.path.write_bytes(os.fsencode(text))


def _relocate_link(place: Place) -> None:
    if place.in_prefix(target := os.readlink(place.path)):
        place.path.unlink()
        place.path.symlink_to(place.relative(target))


def _make_private(path: Path) -> None:
    """Each name needs its own relative paths, so hard links are parted before any rewriting."""
    status = path.stat()
    if status.st_nlink > 1:
        with replacing(path) as scratch:
            shutil.copy2(path, scratch)
    path.chmod(0o755 if status.st_mode & 0o100 else 0o644)
