"""The processes of the running steps: their size and state, and pausing them."""

import os
import signal
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import msgspec

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_IDLE_SECONDS = 5


class Process(msgspec.Struct, frozen=True):
    pid: int
    parent: int
    state: bytes  # As `ps` shows it.
    ticks: int  # Of CPU time.
    size: int  # Resident bytes.


class Monitor:
    """Looks at this process's descendants again and again, and remembers the last look."""

    def __init__(self) -> None:
        self._processes: dict[int, Process] = {}
        self._children: dict[int, list[int]] = {}
        self._strangers: set[int] = set()  # Not read again, since a login node has thousands.
        self._active_at: dict[int, float] = {}
        self._ran_before: set[int] = set()
        self._paused: set[int] = set()
        self._now = 0.0

    def look(self, now: float) -> None:
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        self._strangers &= pids
        found = {each.pid: each for pid in pids - self._strangers if (each := _read(pid))}
        self._children = {}
        for process in found.values():
            self._children.setdefault(process.parent, []).append(process.pid)
        before = self._processes
        self._processes = {pid: found[pid] for pid in self._below(os.getpid())}
        self._strangers |= found.keys() - self._processes.keys()
        self._ran_before = {pid for pid, process in before.items() if process.state == b"R"}
        self._active_at = {
            pid: self._active_at[pid] if self._has_rested(process, before.get(pid)) else now
            for pid, process in self._processes.items()
        }
        self._now = now

    def started_with(self, variable: str) -> list[Process]:
        """Our children that have `NAME=value` in their environment, and all their descendants."""
        wanted = os.fsencode(variable)
        roots = [pid for pid in self._children.get(os.getpid(), ()) if wanted in _environment(pid)]
        return [self._processes[pid] for root in roots for pid in (root, *self._below(root))]

    def workers(self, processes: Iterable[Process]) -> list[Process]:
        """Those that do work and wait for no child, the largest first.

        One that has long been idle is left out, since it may be waiting for a paused one.
        """
        found = (
            process
            for process in processes
            if process.pid not in self._children
            and self._now - self._active_at[process.pid] < _IDLE_SECONDS
        )
        return sorted(found, key=lambda process: -process.size)

    def busy_outside(self, processes: Iterable[Process], holders: Collection[int]) -> int:
        """How many ran at the last two looks, and are neither a holder nor below one."""
        covered = {pid for holder in holders for pid in (holder, *self._below(holder))}
        return sum(
            process.state == b"R" and process.pid in self._ran_before and process.pid not in covered
            for process in self.workers(processes)
        )

    def pause_only(self, pids: set[int]) -> None:
        """Pauses these, and lets all that were paused before go on."""
        for pid in pids ^ self._paused:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGSTOP if pid in pids else signal.SIGCONT)
        self._paused = pids

    def _has_rested(self, process: Process, before: Process | None) -> bool:
        is_asleep = process.state not in (b"R", b"D") and process.pid not in self._paused
        return is_asleep and before is not None and before.ticks == process.ticks

    def _below(self, pid: int) -> Iterator[int]:
        waiting = list(self._children.get(pid, ()))
        while waiting:
            yield (child := waiting.pop())
            waiting += self._children.get(child, ())


def exists(pid: int) -> bool:
    """Whether the process exists, if only as a zombie. Much cheaper than `is_alive`."""
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def is_alive(pid: int) -> bool:
    return _read(pid) is not None


def _read(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(4096).rpartition(b")")[2].split()
    except OSError:
        return None
    if not fields or fields[0] == b"Z":
        return None
    ticks = int(fields[11]) + int(fields[12])
    return Process(pid, int(fields[1]), fields[0], ticks, int(fields[21]) * _PAGE_BYTES)


def _environment(pid: int) -> list[bytes]:
    try:
        with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            return file.read().split(b"\0")
    except OSError:
        return []
