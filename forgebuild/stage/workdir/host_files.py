"""The host's headers and archives that a tree's compiles have read, which no key can foresee.

The compiler's wrapper lists them, as they were then. A build's record keeps them, and holds only
while they are the same. The distribution's files count only on the machine that read them, since
nodes often differ in routine fixes.
"""

import os
import re
import socket
import tempfile
import time
from pathlib import Path

import msgspec

from forgebuild.host.identity import is_distributions
from forgebuild.stage.workdir.journal import clear
from forgebuild.stage.workdir.slot import Slot
from forgebuild.store.store import HostFile
from forgebuild.system.files import file_digest, read_bytes

_RUN = re.compile(r"(?m)^(\d+)(?: ([^ \n]*))?$")
_LINE = re.compile(r"(?:(?P<ctime>[\d.]+) (?P<mtime>[-\d.]+) (?P<size>\d+) )?(?P<path>/.*)")
_CMAKES_TRIAL = re.compile(r"/share/cmake-[\d.]+/Modules/")  # The key has CMake's release.


class _Reading(msgspec.Struct, frozen=True):
    """A file as a compile found it. Times are in nanoseconds, or None if only its name is known."""

    run_began: int
    ctime: int | None = None
    mtime: int | None = None
    size: int | None = None

    def still_holds(self, path: str) -> bool:
        try:
            now = os.stat(path)
        except OSError:
            return False
        # Another node's copy has a ctime of its own.
        was_written = now.st_ctime_ns != self.ctime and now.st_ctime_ns >= self.run_began
        if self.size is None:
            return not was_written and _newest_link(path) < self.run_began
        return (now.st_mtime_ns, now.st_size) == (self.mtime, self.size) and not was_written


def _newest_link(path: str) -> int:
    """Return when a link on the way to a file was last switched, as update-alternatives does."""
    times = [0]
    for part in (Path(path), *Path(path).parents):
        if part.is_symlink():
            times += [part.lstat().st_ctime_ns, _newest_link(str(part.parent / part.readlink()))]
    return max(times)


def begin_list(slot: Slot) -> None:
    """Start a fresh tree's list."""
    clear(slot.host_file_log)
    note_run(slot)


def note_run(slot: Slot) -> None:
    """Add a line with the time at which commands begin to run in the tree, and the machine."""
    with slot.host_file_log.open("a") as log:
        log.write(f"\n{time.time_ns()} {socket.gethostname()}\n")


def changed_meanwhile(slot: Slot) -> list[str]:
    """Return the listed files that are no longer as a compile found them."""
    return [path for path, readings in _read_list(slot).items() if not _holds(path, readings)]


def files_read(slot: Slot) -> tuple[dict[str, HostFile], dict[str, HostFile]]:
    """Describe the listed files: the distribution's, and then the others.

    One that changed meanwhile matches no content at all.
    """
    distributions: dict[str, HostFile] = {}
    others: dict[str, HostFile] = {}
    for path, readings in _read_list(slot).items():
        if os.path.isfile(path) and os.access(path, os.R_OK):
            file = HostFile(file_digest(path), os.stat(path).st_ctime_ns)
            described = distributions if is_distributions(path) else others
            described[path] = file if _holds(path, readings) else HostFile("", 0)
    return distributions, others


def _holds(path: str, readings: list[_Reading]) -> bool:
    return all(reading.still_holds(path) for reading in readings)


def _read_list(slot: Slot) -> dict[str, list[_Reading]]:
    """Return each file's distinct readings, with the earliest first."""
    listed: dict[str, list[_Reading]] = {}
    _, *runs = _RUN.split(os.fsdecode(read_bytes(slot.host_file_log) or b""))
    for began, machine, text in zip(runs[::3], runs[1::3], runs[2::3], strict=True):
        is_here = machine == socket.gethostname()
        for line in filter(None, map(_LINE.fullmatch, dict.fromkeys(text.split("\n")))):
            *status, path = line.groups()
            if is_here or not is_distributions(path):
                numbers = (int(number.replace(".", "")) for number in status if number)
                listed.setdefault(path, []).append(_Reading(int(began), *numbers))
    ours = _folders(slot.state_folder, slot.work_root)
    temporary = _folders(tempfile.gettempdir(), "/tmp", "/var/tmp")

    def is_of_the_host(path: str, first: _Reading) -> bool:
        real = os.path.realpath(path)
        is_scratch = real.startswith(temporary) and (first.ctime or 0) > first.run_began
        return not (is_scratch or real.startswith(ours) or _CMAKES_TRIAL.search(real))

    return {path: listed[path] for path in sorted(listed) if is_of_the_host(path, listed[path][0])}


def _folders(*paths: str | os.PathLike[str]) -> tuple[str, ...]:
    return tuple(f"{os.path.realpath(path)}/" for path in paths)
