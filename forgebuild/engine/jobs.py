"""Sharing the `-j` compile jobs among the stages that run side by side."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from forgebuild.spec.stage import Stage
from forgebuild.system.stop import Stop

# A build keeps the job count that it started with, so a long one waits until it can have all.
_LONG_CPU_MINUTES = 2


class JobPool:
    def __init__(self, size: int, stop: Stop) -> None:
        self.size = size
        self.running_stages = 1
        self._free = size
        self._stop = stop
        self._queue: deque[str] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def share(self, stage: Stage) -> Iterator[int]:
        jobs = self._take(stage)
        try:
            yield jobs
        finally:
            with self._changed:
                self._free += jobs
                self._changed.notify_all()

    def _take(self, stage: Stage) -> int:
        is_long = (stage.build.cpu_minutes or 0) >= _LONG_CPU_MINUTES
        least = self.size if is_long else 1
        with self._changed:
            self._queue.append(stage.name)
            try:
                while self._queue[0] != stage.name or self._free < least:
                    self._stop.check()
                    self._changed.wait(0.1)
                jobs = max(least, min(self._free, self.size // self.running_stages))
                self._free -= jobs
                return jobs
            finally:
                self._queue.remove(stage.name)
                self._changed.notify_all()
