"""Prints a digest of the names and links below some folders: `visible_names.py NOTES FOLDER...`

`compiler.sh` runs this from the work tree, once for each unit. To list PyTorch's tree takes longer
than a cached compile, so each folder's listing is kept in the file NOTES until the folder changes.
It is a program of its own, with few imports, so that it starts quickly.
"""

import hashlib
import marshal
import os
import stat
import sys
import time

# These come in any order while a build runs, and no unit includes them.
_OUTPUTS = (".o", ".lo", ".d", ".a", ".so", ".pyc", ".tmp")
# A second change within one tick of a file system's clock leaves the change time as it was.
_LONGEST_TICK = 2.0

# A digest of a folder's plain names, its subfolders, and its links with their texts.
Listing = tuple[str, list[str], list[tuple[str, str]]]
# The folder's inode and change time, when those were first seen, whether it was listed again a
# tick later, and the listing.
Note = tuple[tuple[int, int, int], float, bool, Listing]


def _digest(lines: list[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest()


def _list(folder: str) -> Listing:
    files, folders, links = [], [], []
    for entry in os.scandir(folder):
        try:
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.name)
            elif entry.name.endswith(_OUTPUTS) and not os.path.isdir(entry):
                continue
            elif entry.is_symlink():
                links.append((entry.name, os.readlink(entry)))
            else:  # To `#pragma once`, two hard links are one header.
                files.append(f"{entry.stat().st_nlink} {entry.name}")
        except FileNotFoundError:
            continue  # Another job's temporary file.
    return _digest(sorted(files)) if files else "", sorted(folders), sorted(links)


def _current_note(folder: str, status: os.stat_result, old: Note | None) -> Note:
    state, now = (status.st_dev, status.st_ino, status.st_ctime_ns), time.time()
    if not old or old[0] != state:
        return state, now, False, _list(folder)
    return old if old[2] else (state, old[1], now - old[1] > _LONGEST_TICK, _list(folder))


def names_digest(roots: list[str], notes: dict[str, Note]) -> str:
    """Follows links, and brings `notes` up to date. The work tree's own path is left out."""
    work, lines, waiting = os.getcwd(), [], roots[::-1]
    first_names: dict[tuple[int, int], str] = {}
    while waiting:
        path = waiting.pop()
        try:
            status = os.stat(path)
        except OSError:
            continue  # A link that leads nowhere, for the compiler too.
        if not stat.S_ISDIR(status.st_mode):
            lines.append(f"file {status.st_nlink} {path}")
            continue
        if (first := first_names.setdefault((status.st_dev, status.st_ino), path)) != path:
            lines.append(f"same {first} {path}")
            continue
        notes[path] = _current_note(path, status, notes.get(path))
        files, folders, links = notes[path][3]
        if files:
            lines.append(f"folder {files} {path}")
        lines += [f"link {text.replace(work, '')} {path}/{name}" for name, text in links]
        waiting += [f"{path}/{name}" for name in (*folders, *dict(links))]
    return _digest(lines)


def main(notes_file: str, *roots: str) -> None:
    notes_file += f".{os.uname().nodename}"  # Each node has its own clock and device numbers.
    try:
        with open(notes_file, "rb") as file:
            old = marshal.loads(file.read())
    except (OSError, EOFError, ValueError, TypeError):
        old = {}
    notes = dict(old)
    print(names_digest(list(roots), notes))
    if notes != old:
        with open(partial := f"{notes_file}.{os.getpid()}", "wb") as file:
            file.write(marshal.dumps(notes))
        os.replace(partial, notes_file)


if __name__ == "__main__":
    main(*sys.argv[1:])
