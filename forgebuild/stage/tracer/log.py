"""The tracer's log of one tree: what each run's commands did outside it."""

import os
import re
import socket
import time

import msgspec

from forgebuild.stage.workdir.journal import clear
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.files import read_bytes

_RUN = re.compile(r"\0run (\d+) ([^\0]*)")
_LINE = re.compile(r"([a-z]+)\t([^\t]*)\t(-?\d+)\t(-?\d+)\t(\d+)\t(/.*)", re.DOTALL)
_NEEDLESS_SLASH = re.compile(r"/\.?(?=/|\Z)")


class Access(msgspec.Struct, frozen=True):
    """One line of the log. Times are in nanoseconds, and 0 if the file was not there."""

    kind: str  # tracer.c explains each.
    program: str
    ctime: int
    mtime: int
    size: int
    run_began: int
    is_here: bool  # Whether that run was on this machine.

    def still_holds(self, path: str) -> bool:
        try:
            now = os.stat(path)
        except OSError:
            return not self.ctime
        # Another node's copy has a ctime of its own.
        is_untouched = now.st_ctime_ns == self.ctime or (
            not self.is_here and now.st_ctime_ns < self.run_began
        )
        return is_untouched and (now.st_mtime_ns, now.st_size) == (self.mtime, self.size)


def begin_log(slot: Slot) -> None:
    clear(slot.host_file_log)
    note_run(slot)


def note_run(slot: Slot) -> None:
    """Add a line with the time at which commands begin to run in the tree, and the machine."""
    with slot.host_file_log.open("a") as log:
        log.write(f"\0run {time.time_ns()} {socket.gethostname()}\0")


def read_log(slot: Slot) -> dict[str, list[Access]]:
    """Return each path's accesses, with the earliest first."""
    logged: dict[str, list[Access]] = {}
    _, *runs = _RUN.split(os.fsdecode(read_bytes(slot.host_file_log) or b""))
    for began, machine, text in zip(runs[::3], runs[1::3], runs[2::3], strict=True):
        is_here = machine == socket.gethostname()
        for line in filter(None, map(_LINE.fullmatch, dict.fromkeys(text.split("\0")))):
            kind, program, ctime, mtime, size, path = line.groups()
            access = Access(kind, program, int(ctime), int(mtime), int(size), int(began), is_here)
            logged.setdefault(_NEEDLESS_SLASH.sub("", path) or "/", []).append(access)
    return logged
