"""The processes of the running steps: how large they are, and which keep a core busy."""

import os
from collections.abc import Collection, Iterable

from forgebuild.system import proc
from forgebuild.system.proc import Process


class Monitor:
    """Looks at this process's descendants again and again, and remembers the last look."""

    def __init__(self) -> None:
        self._processes: dict[int, Process] = {}
        self._children: dict[int, list[int]] = {}
        self._strangers: set[int] = set()  # Not read again, since a login node has thousands.
        self._ran_before: set[int] = set()

    def look(self) -> None:
        self._ran_before = {pid for pid, each in self._processes.items() if each.state == b"R"}
        pids = proc.all_pids()
        self._strangers &= pids
        found = filter(None, map(proc.read_process, pids - self._strangers))
        alive = {process.pid: process for process in found if not process.has_ended}
        self._children = proc.children_by_parent(alive.values())
        self._processes = {pid: alive[pid] for pid in proc.descendants(os.getpid(), self._children)}
        self._strangers |= alive.keys() - self._processes.keys()

    def started_with(self, variable: str) -> list[Process]:
        """Return our children that have `NAME=value` in their environment, and all below them."""
        wanted = os.fsencode(variable)
        children = self._children.get(os.getpid(), ())
        roots = [pid for pid in children if wanted in proc.read_environment(pid)]
        return [self._processes[pid] for pid in self._families(roots)]

    def busy_outside(self, processes: Iterable[Process], holders: Collection[int]) -> int:
        """Count those that ran at the last two looks, and are neither a holder nor below one."""
        covered = set(self._families(holders))
        busy = {each.pid for each in processes if each.state == b"R"} & self._ran_before
        return len(busy - covered - self._children.keys())

    def _families(self, roots: Iterable[int]) -> list[int]:
        return [pid for root in roots for pid in (root, *proc.descendants(root, self._children))]
