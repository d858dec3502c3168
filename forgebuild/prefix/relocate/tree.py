"""Relocates the files that one stage installed, choosing a rewriter for each.

A rewriter that cannot tell that its edit is right changes nothing, and the file keeps its trace.
"""

import mmap
import os
import shutil
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path

from msgspec.structs import replace

from forgebuild.plan.builders.search_paths import link_aliases
from forgebuild.prefix.relocate import configs, elf, python, scripts
from forgebuild.prefix.relocate.place import Place
from forgebuild.system.files import real_path, replacing
from forgebuild.system.linkage import ARCHIVE_MAGIC, MAGIC, mapped
from forgebuild.system.trees import closed_files, discard

_DROPPED = (
    "*__pycache__/*.pyc",  # Compiled again below.
    "share/info/dir",  # An index that every package with a manual would claim.
    "*/perllocal.pod",  # Likewise, of Perl's modules.
)


def relocate_tree(
    work: Path,
    prefix: Path,
    names: Sequence[str],
    aliases: Mapping[str, str],
    run: python.RunInPrefix,
) -> None:
    """Relocate a stage's files. `aliases` maps temporary paths to the real ones to name instead."""
    aliases = {**aliases, **link_aliases(work, prefix)}
    places = [Place(work, prefix, name) for name in names]
    dropped = {place.name for place in places if _is_dropped(place)}
    for name in dropped:
        discard(prefix, name)
    places = [place for place in places if place.name not in dropped]
    closed = closed_files(prefix, {place.name: place.path.lstat().st_mode for place in places})
    for place in places:
        if place.path.is_symlink():
            _relocate_link(place, aliases)
    own = {place.name for place in places}
    opened_from = _folders_of_library_links(places)
    for place in places:
        if not place.path.is_symlink():
            relocate_entry(replace(place, opened_from=opened_from.get(place.name, ())), aliases)
            if place.name in closed and place.path.is_file():
                place.path.chmod(place.path.stat().st_mode & closed[place.name])
    for place in places:
        if place.name.endswith(".pc") and place.path.is_symlink():
            _copy_linked_pkg_config(place)
        elif (library := _linked_library(place)) and library not in own:
            elf.copy_linked_library(place, replace(place, name=library))
        elif place.name.endswith(".dist-info/RECORD"):
            python.refresh_record(place.path)
    files = [place.name for place in places if place.path.is_file()]
    python.compile_bytecode(prefix, files, work / "modules.txt", run)


def _linked_library(link: Place) -> str | None:
    """Return the prefix's shared library that this is a link to, if in another folder."""
    if not link.path.is_symlink():
        return None
    real, prefix = real_path(link.path), real_path(link.prefix)
    is_library = ".so" in real.name + link.path.name and real.is_file()
    if is_library and real.is_relative_to(prefix) and real.parent != real_path(link.path.parent):
        return str(real.relative_to(prefix))
    return None


def _folders_of_library_links(places: Sequence[Place]) -> dict[str, tuple[str, ...]]:
    folders: dict[str, tuple[str, ...]] = {}
    for place in places:
        if library := _linked_library(place):
            folders[library] = (*folders.get(library, ()), os.path.dirname(place.name))
    return folders


def _is_dropped(place: Place) -> bool:
    """Return whether a file goes. No linker needs a `.la` file, but a plug-in's loader may."""
    if fnmatch(place.name, "lib*/*.la") and place.path.is_file():
        is_plugin = mentions(place.path, ["shouldnotlink=yes"])
        return not is_plugin and mentions(place.path, [str(place.work)])
    if place.name.endswith(".dist-info/direct_url.json"):  # pip names the folder that it was given.
        return mentions(place.path, ['"file:'])
    return any(fnmatch(place.name, pattern) for pattern in _DROPPED)


def relocate_entry(place: Place, aliases: Mapping[str, str]) -> None:
    if place.path.is_symlink():
        _relocate_link(place, aliases)
    elif place.path.is_file():
        _make_private(place.path)
        with place.path.open("rb") as stream:
            head = stream.read(8192)
        if head.startswith((MAGIC, ARCHIVE_MAGIC)):
            _resolve_compiled_aliases(place.path, aliases)
            elf.relocate_elf(place)
        elif _is_text(head) and mentions(place.path, [str(place.work), *aliases]):
            _relocate_text(place, aliases)


def _is_text(head: bytes) -> bool:
    return b"\0" not in head or head.startswith(b"#!")


def mentions(path: Path, texts: Sequence[str]) -> bool:
    if not path.stat().st_size:
        return False
    with mapped(path) as data:
        return any(data.find(os.fsencode(text)) >= 0 for text in texts)


def _relocate_text(place: Place, aliases: Mapping[str, str]) -> None:
    text = os.fsdecode(place.path.read_bytes())
    if "\0" in text:  # It carries data, which only a zip archive surely finds at another offset.
        if text.partition("\n")[2].startswith("PK\3\4"):
            place.path.write_bytes(os.fsencode(scripts.relocate_interpreter(text, place)))
        return
    for alias in sorted(aliases, key=len, reverse=True):
        text = text.replace(alias, aliases[alias])
    if scripts.is_shell_script(text, place):
        text = scripts.relocate_shell_script(configs.without_build_flags(text, place), place)
    elif str(place.work) in text:
        text = configs.relocate_config(text, place)
    place.path.write_bytes(os.fsencode(scripts.relocate_interpreter(text, place)))


def _resolve_compiled_aliases(path: Path, aliases: Mapping[str, str]) -> None:
    """Overwrite each alias with the real path, padded with slashes to the length it had.

    The linker may store another string as this one's tail. So where a string ends with the alias,
    it gets only the program, whose name is the same, and not the program's arguments.
    """
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        for alias in sorted(aliases, key=len, reverse=True):
            old, command = os.fsencode(alias), os.fsencode(aliases[alias])
            at = data.find(old, 0)
            while at >= 0:
                end = at + len(old)
                new = command if data[end : end + 1] == b" " else command.split()[0]
                if data[end : end + 1] != b" " and not new.startswith(b"/"):
                    new = b"/usr/bin/" + new  # Only a path can be padded.
                if new.startswith(b"/") and len(new) <= len(old):
                    data[at:end] = new.rjust(len(old), b"/")
                elif data[end : end + 1] == b" " and len(new) <= len(old):
                    data[at:end] = new.rjust(len(old))  # A command line may start with spaces.
                at = data.find(old, end)


def _relocate_link(place: Place, aliases: Mapping[str, str]) -> None:
    """Make a link within the prefix relative, and one that leaves it absolute."""
    old = os.readlink(place.path)
    from_prefix = os.path.normpath(os.path.join(os.path.dirname(place.name), old))
    if not from_prefix.startswith(("/", "../")):
        return
    target = os.path.join(place.prefix, from_prefix)
    if " " not in aliases.get(old, " "):
        target = aliases[old]
    target = place.relative(target) if place.in_prefix(target) else os.path.normpath(target)
    place.path.unlink()
    place.path.symlink_to(target)


def _copy_linked_pkg_config(link: Place) -> None:
    prefix, real = link.prefix.resolve(), link.path.resolve()
    if real.is_file() and real.is_relative_to(prefix):
        target = replace(link, name=str(real.relative_to(prefix)))
        if real.parent != link.path.parent.resolve() and mentions(real, ["${pcfiledir}"]):
            text = configs.pkg_config_for_link(os.fsdecode(real.read_bytes()), link, target)
            with replacing(link.path) as scratch:
                scratch.write_bytes(os.fsencode(text))
                scratch.chmod(0o644)


def _make_private(path: Path) -> None:
    """Part a file from its hard links, since each name needs its own relative paths."""
    status = path.stat()
    if status.st_nlink > 1:
        with replacing(path) as scratch:
            shutil.copy2(path, scratch)
    path.chmod(0o755 if status.st_mode & 0o100 else 0o644)
