"""What /proc says of processes. Nothing else reads those files."""

import os
from collections.abc import Iterable, Iterator, Mapping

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


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
