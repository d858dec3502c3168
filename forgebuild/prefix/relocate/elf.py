"""ELF search paths become `DT_RPATH` entries relative to `$ORIGIN`.

`DT_RPATH` outranks `LD_LIBRARY_PATH`, so a loaded module cannot substitute its own libpython.
The string is overwritten in place where it fits: growing an ELF file has broken Arm systems
with 64 KiB pages.
"""

import mmap
import os
import re
import shutil
import struct

from forgebuild.host.tools import tool
from forgebuild.plan.builders.environment import SEARCH_PATH_ROOM
from forgebuild.plan.builders.search_paths import library_folders
from forgebuild.prefix.relocate.place import Place
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import replacing
from forgebuild.system.linkage import DT_RPATH, Linkage, SearchPath, read_linkage, with_origin
from forgebuild.system.programs import run_program

# The C and C++ runtimes, which look for nothing in a prefix on a program's behalf.
_RUNTIMES = re.compile(r"lib(c|m|mvec|dl|rt|util|pthread|gcc_s|stdc\+\+)\.so|ld-linux")
# A library of this name keeps its DT_RUNPATH, so that LD_LIBRARY_PATH can choose what it loads.
_CHOICE = re.compile(r"(^|/)lib\w+-choice\.so")


def relocate_elf(place: Place) -> None:
    if _CHOICE.search(place.name) or not (linkage := read_linkage(place.path)):
        return
    by_path = [name for name in linkage.needed if _is_installed_path(name, place)]
    folders = [os.path.dirname(name) for name in by_path if place.in_prefix(name)]
    entries = _relative_entries([*linkage.entries, *folders], linkage, place)
    for folder in place.opened_from:
        entries += [each for each in _seen_from(folder, entries, place) if each not in entries]
    entries.sort(key=_is_outside)  # So that the host's copy of a library never wins.
    if entries != linkage.entries or any(path.is_runpath for path in linkage.search_paths):
        _set_search_path(place, linkage, ":".join(entries))
    for name in by_path:  # A library without a soname is recorded by its whole path.
        _patchelf(place, "--replace-needed", name, os.path.basename(name))
        if place.in_work(name):
            _blank_folder_of(name, place)


def copy_linked_library(link: Place, library: Place) -> None:
    """Put a copy in place of a link to another stage's library, if that would miss a library.

    That stage is finished, so its library cannot learn of the link's folder.
    """
    if not (linkage := read_linkage(library.path)):
        return

    def found_from(place: Place) -> set[str]:
        folders = [with_origin(entry, str(place.path.parent)) for entry in linkage.entries]
        return {n for n in linkage.needed for each in folders if os.path.exists(f"{each}/{n}")}

    if found_from(library) - found_from(link):
        with replacing(link.path) as scratch:
            shutil.copy(library.path, scratch)
        entries = _seen_from(os.path.dirname(link.name), linkage.entries, library)
        _set_search_path(link, linkage, ":".join(entries))


def _seen_from(folder: str, entries: list[str], library: Place) -> list[str]:
    """Return a library's search path as it must read when the library is opened in `folder`.

    For a library, unlike a program, `$ORIGIN` is the folder of the link that it was opened by.
    """
    moved = []
    for entry in entries:
        if _is_outside(entry):
            moved.append(entry)
        else:
            target = with_origin(entry, str((library.prefix / library.name).parent))
            way = os.path.relpath(target, library.prefix / folder)
            moved.append(f"$ORIGIN/{way}".removesuffix("/."))
    return list(dict.fromkeys(moved))


def _is_installed_path(needed: str, place: Place) -> bool:
    """Return whether a library is named by its path in the prefix, or by where it was before."""
    if "/" in needed and (needed[0] not in "/$" or place.in_work(needed)):
        name = os.path.basename(needed)
        if any((folder / name).exists() for folder in library_folders(place.prefix)):
            return True
    return place.in_prefix(needed)


def _blank_folder_of(name: str, place: Place) -> None:
    """Blank the old text that patchelf leaves behind, since it would count as a trace."""
    old, folder = os.fsencode(name) + b"\0", os.fsencode(os.path.dirname(name))
    with place.path.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as data:
        while (at := data.find(old)) >= 0:
            data[at : at + len(folder)] = bytes(len(folder))


def _relative_entries(entries: list[str], linkage: Linkage, place: Place) -> list[str]:
    needed = {os.path.basename(name) for name in linkage.needed}

    def found_in(entry: str) -> set[str]:
        folder = with_origin(entry, str((place.prefix / place.name).parent))
        return {name for name in needed if os.path.exists(os.path.join(folder, name))}

    # What make and the shell leave of an $ORIGIN that was not escaped for them.
    entries = [re.sub(r"^(RIGIN\b|(?=/\.\.(/|$)))", "$ORIGIN", entry) for entry in entries]
    for folder in library_folders(place.prefix):
        inside = (
            found_in(entry) for entry in entries if "ORIGIN" in entry or place.in_prefix(entry)
        )
        if found_in(str(folder)).difference(*inside):
            entries.append(str(folder))
    # A folder may serve a library's own libraries or plug-ins, so only these surely go unused.
    # They are worth leaving out: the loader makes dozens of file-system calls for each.
    is_self_contained = not linkage.opens_libraries and all(map(_RUNTIMES.match, needed))
    kept = []
    for entry in entries:
        if place.in_prefix(entry):
            if not is_self_contained or found_in(entry):
                kept.append(f"$ORIGIN/{place.relative(entry)}".removesuffix("/."))
        elif entry.lstrip("/").startswith("nonexistent"):  # It was a folder of the toolchain.
            continue
        elif entry[:1] in ("/", "$") and entry != SEARCH_PATH_ROOM and not place.in_work(entry):
            kept.append(re.sub("^/+", "/", entry))  # Slashes stand where a sysroot's path was.
    return list(dict.fromkeys(kept))


def _is_outside(entry: str) -> bool:
    return "ORIGIN" not in entry


def _set_search_path(place: Place, linkage: Linkage, text: str) -> None:
    old = linkage.search_paths
    if len(old) == 1 and len(os.fsencode(text)) <= old[0].room:
        _overwrite(place, old[0], text, linkage.tags_end)
    elif text:
        _patchelf(place, "--force-rpath", "--set-rpath", text)
    else:
        _patchelf(place, "--remove-rpath")


def _overwrite(place: Place, old: SearchPath, text: str, tags_end: int) -> None:
    with place.path.open("r+b") as stream:
        stream.seek(old.text_at)
        stream.write(os.fsencode(text).ljust(old.room + 1, b"\0"))
        stream.seek(old.tag_at + 16)
        later_tags = stream.read(tags_end - stream.tell())
        stream.seek(old.tag_at)
        # Old loaders take an empty search path for the current folder, so its tag goes.
        stream.write(struct.pack("<q", DT_RPATH) if text else later_tags)


def _patchelf(place: Place, *arguments: str) -> None:
    done = run_program([tool("patchelf"), *arguments, place.path])
    if done.status:
        raise ForgeError(
            f"cannot set the library search path of {place.name}: {done.complaint}",
            "Make its link command use $LDFLAGS.",
        )
