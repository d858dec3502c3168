"""What /proc says of processes, and of the machine that they run on."""

import functools
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Process(msgspec.Struct, frozen=True):
    pid: int
    name: str  # Its program's.
    parent: int
    state: bytes  # As `ps` shows it.
    started: int  # In clock ticks since the boot. With the id, it names one process for good.
    size: int  # Resident bytes.

    @property
    def has_ended(self) -> bool:
        return self.state == b"Z"


def all_pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def read_process(pid: int) -> Process | None:
    """Return the process, or None if it is gone or /proc hides it, as it may another user's."""
    name, _, rest = _read(pid, "stat").partition(b"(")[2].rpartition(b")")
    if not (fields := rest.split()):
        return None
    size = int(fields[21]) * _PAGE_BYTES
    return Process(pid, os.fsdecode(name), int(fields[1]), fields[0], int(fields[19]), size)


def read_environment(pid: int) -> list[bytes]:
    """Return each NAME=value with which the process started, or nothing if it may not be read."""
    return _read(pid, "environ").split(b"\0")


def files_being_written(pid: int) -> Iterator[str]:
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if link.lstat().st_mode & stat.S_IWUSR:
                    yield os.readlink(link)


def exists(pid: int) -> bool:
    """Return whether there is such a process, if only as a zombie. This reads no file."""
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def is_alive(pid: int) -> bool:
    process = read_process(pid)
    return process is not None and not process.has_ended


def children_by_parent(processes: Iterable[Process]) -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for process in processes:
        children.setdefault(process.parent, []).append(process.pid)
    return children


def descendants(pid: int, children: Mapping[int, list[int]]) -> Iterator[int]:
    waiting = list(children.get(pid, ()))
    while waiting:
        child = waiting.pop()
        yield child
        waiting += children.get(child, ())


@functools.cache
def this_machine() -> str:
    """Return a name for this boot of this host or container."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}:{os.stat('/proc/self/ns/pid').st_ino}"


def cpu_features() -> list[str]:
    found = re.search(r"(?m)^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text())
    return found[1].split() if found else []


def umask() -> str:
    """Read the umask from /proc, since asking by a call would change it for other threads."""
    found = re.search(r"Umask:\s*(\d+)", Path("/proc/self/status").read_text())
    return found[1] if found else "022"


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
