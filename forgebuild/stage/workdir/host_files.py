"""The host's headers and archives that a tree's compiles have read, which no key can foresee.

The compiler's wrapper lists them. A build's record keeps them, and holds only while they are the
same. The distribution's files are left out, as they are from keys: see host/identity.py.
"""

import os
import re
import time

from forgebuild.host.identity import is_distributions
from forgebuild.stage.workdir.journal import clear
from forgebuild.stage.workdir.slot import Slot
from forgebuild.store.store import HostFile
from forgebuild.system.files import file_digest, read_bytes

_BEGAN = re.compile(rb"\d+")
_LISTED = re.compile(rb"(?m)^\.+ (/.*)$")


def begin_list(slot: Slot) -> None:
    """Start a fresh tree's list. Its first line is the time."""
    clear(slot.host_file_log)
    slot.host_file_log.write_text(f"{time.time_ns()}\n")


def changed_meanwhile(slot: Slot) -> list[str]:
    """Return the listed files that were written after the tree was begun."""
    began, files = _read_list(slot)
    return [path for path in files if os.stat(path).st_ctime_ns >= began]


def files_read(slot: Slot) -> dict[str, HostFile]:
    """Describe the listed files. One that changed meanwhile matches no content at all."""
    began, files = _read_list(slot)
    described = {}
    for path in files:
        digest, changed = file_digest(path), os.stat(path).st_ctime_ns
        described[path] = HostFile(digest, changed) if changed < began else HostFile("", 0)
    return described


def _read_list(slot: Slot) -> tuple[int, list[str]]:
    text = read_bytes(slot.host_file_log) or b""
    began = _BEGAN.match(text)
    ours = tuple(f"{os.path.realpath(folder)}/" for folder in (slot.state_folder, slot.work_root))
    files = [
        path
        for path in sorted(map(os.fsdecode, set(_LISTED.findall(text))))
        if os.path.isfile(path) and os.access(path, os.R_OK)
        if not (is_distributions(path) or os.path.realpath(path).startswith((*ours, "/proc/")))
    ]
    return int(began[0]) if began else 0, files
