"""The one pool of compile jobs that all stages draw on.

A running step holds one job, and further ones only while it uses them. A thread hands out the free
jobs in rounds: first to steps that wait to begin, then to the step with the longest path ahead.
The same thread measures memory, and starts less while that is short. It never stops a process,
which might be the one that the others wait for.
"""

import math
import os
import select
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from forgebuild.host.resources import memory_gauge
from forgebuild.spec.stage import Stage
from forgebuild.stage.pool import memory
from forgebuild.stage.pool.client import OFFER_SECONDS, JobserverClient
from forgebuild.stage.pool.processes import Monitor
from forgebuild.stage.pool.units import UnitBoard
from forgebuild.system.activity import Activity, Wait
from forgebuild.system.errors import Stopped
from forgebuild.system.events import Say
from forgebuild.system.proc import exists, is_alive
from forgebuild.system.stop import CONTINUE, Stop

# A request starts a round at once. But a job that ends says nothing, and must be looked for.
_SECONDS_WHILE_WANTED = 0.05
_SECONDS_WHILE_SHARED = 0.25
_SECONDS_BETWEEN_MEASUREMENTS = 1.0
_SECONDS_WHILE_SHORT_OF_MEMORY = 0.25
_QUIET_SECONDS = 5  # A longer wait for a first job would look like a hang, so it is announced.
_MOST_AHEAD = 1024  # Each compile that waits is a process.


class Share(msgspec.Struct, frozen=True):
    """What a step is told of the pool."""

    jobs: int
    jobserver: str = ""  # Where to ask for jobs. Empty if the step may simply use `jobs`.
    ahead: int = 0  # How many commands to start, if other nodes do some of them.

    @property
    def variables(self) -> dict[str, str]:
        ahead = {"FORGE_JOBS_AHEAD": str(self.ahead)} if self.ahead else {}
        return {"FORGE_JOBSERVER": self.jobserver, **ahead}


class JobPool:
    def __init__(self, size: int, stop: Stop) -> None:
        self.size = size
        self._stop = stop
        self._changed = threading.Condition()  # Guards all that follows.
        self._minutes_ahead: dict[str, float] = {}
        self._entering: list[JobserverClient] = []
        self._running: list[JobserverClient] = []
        self._activity: dict[str, Activity] = {}
        self._wake_writer: int | None = None  # Starts a round. None while no thread serves.
        self._monitor = Monitor()
        self._memory_left = memory_gauge()
        self._estimate = memory.MemoryEstimate()
        self._usage = memory.Usage(0, 0, 0, 0)  # At the last measurement.
        self._jobs_that_fit = size
        self._measured_at = self._counted_at = 0.0

    def rank(self, stages: Sequence[Stage]) -> list[Stage]:
        """Sort the stages in the order that gets free jobs: the longest path ahead first."""
        minutes = self._minutes_ahead
        for stage in reversed(stages):
            after = (minutes[other.name] for other in stages if stage.name in other.needs)
            minutes[stage.name] = (stage.build.cpu_minutes or 0.1) + max(after, default=0)
        return sorted(stages, key=lambda stage: -minutes[stage.name])

    def urgency(self, stage: str) -> float:
        """Return the CPU minutes on the longest path from the stage's start to the build's end."""
        return self._minutes_ahead.get(stage, 0)

    def take_activity(self, stage: str) -> Activity:
        """Return what the stage has held and waited for since this was last asked."""
        with self._changed:
            return self._activity.pop(stage, Activity())

    @contextmanager
    def share(
        self,
        stage: Stage,
        limit: int | None,
        say: Say,
        board: UnitBoard | None = None,
    ) -> Iterator[Share]:
        """Wait for a step's first job, and serve the step until the block ends."""
        limit = min(limit or self.size, self.size)
        is_fixed = stage.build.jobserver is False
        if is_fixed and (gigabytes := stage.build.job_memory_gb):
            limit = max(1, min(limit, int(self._memory_left() / (gigabytes * memory.GIB))))
        board = None if is_fixed else board
        ahead = max(limit, min(limit * 2 * board.nodes, _MOST_AHEAD)) if board else 0
        client = JobserverClient(
            stage.name, limit, is_fixed=is_fixed, board=board, ahead=ahead or limit, say=say
        )
        client.limited_by = "memory" if limit < self.size else None
        has_succeeded = False
        try:
            self._enter(client, stage, say)
            yield Share(client.limit, client.address, ahead)
            has_succeeded = True
        finally:
            with self._changed:
                self._count_activity(time.monotonic())
                for clients in (self._entering, self._running):
                    if client in clients:
                        clients.remove(client)
                client.close(has_succeeded=has_succeeded)
                self._admit()
                self._wake()

    def _enter(self, client: JobserverClient, stage: Stage, say: Say) -> None:
        say_at = time.monotonic() + _QUIET_SECONDS
        with self._changed:
            self._count_activity(time.monotonic())
            if not self._running:
                self._estimate = memory.MemoryEstimate()
                self._usage = memory.Usage(self._memory_left(), 0, 0, 0)
                self._measured_at = time.monotonic()
            self._estimate = self._estimate.expecting(stage.build.job_memory_gb)
            self._fit_to_memory()
            self._entering.append(client)
            self._admit()
            if self._wake_writer is None:
                reader, self._wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
                threading.Thread(target=self._serve, args=(reader,), daemon=True).start()
            self._wake()
            while client in self._entering:
                self._stop.check()
                if time.monotonic() > say_at:
                    say(f"waiting for a free job; other stages hold all {self._capacity}")
                    say_at = math.inf
                self._changed.wait(0.1)

    def _wake(self) -> None:
        if self._wake_writer is not None:
            os.write(self._wake_writer, b".")

    def _serve(self, wake_reader: int) -> None:
        try:
            while True:
                with self._changed:
                    if not (self._running or self._entering):
                        assert self._wake_writer is not None
                        os.close(self._wake_writer)
                        os.close(wake_reader)
                        self._wake_writer = None
                        return
                    seconds = self._round()
                    inboxes = [client.inbox for client in self._running]
                waits = select.poll()
                for pipe in (wake_reader, *inboxes):
                    waits.register(pipe, select.POLLIN)
                if wake_reader in dict(waits.poll(1000 * seconds)):
                    os.read(wake_reader, 1 << 16)
        except Exception as error:  # Otherwise every build would wait for ever.
            self._stop.request(Stopped(f"the job pool failed: {error!r}", CONTINUE))

    def _round(self) -> float:
        """Take jobs back and hand them out. Return the most seconds until the next round."""
        now = time.monotonic()
        self._count_activity(now)
        must_measure = now >= self._measure_at
        in_use = self._jobs_in_use()
        for client in self._running:
            client.listen(now, is_alive if must_measure else exists, in_use)
        if must_measure:
            self._measure(now)
        self._admit()
        self._hand_out(now)
        if any(client.is_offering for client in self._running):
            return OFFER_SECONDS
        if self._entering or any(client.waiting for client in self._running):
            return _SECONDS_WHILE_WANTED
        if len(self._running) > 1:
            return _SECONDS_WHILE_SHARED
        return max(0, self._measure_at - now)

    @property
    def _measure_at(self) -> float:
        if self._jobs_that_fit < self.size:
            return self._measured_at + _SECONDS_WHILE_SHORT_OF_MEMORY
        return self._measured_at + _SECONDS_BETWEEN_MEASUREMENTS

    @property
    def _capacity(self) -> int:
        ceilings = filter(None, (client.ceiling for client in self._running))
        return min(self.size, self._jobs_that_fit, *ceilings)

    def _jobs_in_use(self) -> int:
        return sum(client.jobs_in_use() for client in self._running)

    @property
    def _shortage(self) -> Wait:
        return "memory" if self._capacity < self.size else "other stages"

    def _free(self) -> int:
        return max(0, self._capacity - sum(client.jobs for client in self._running))

    def _admit(self) -> None:
        while self._entering and (free := self._free()):
            client = max(self._entering, key=lambda each: self.urgency(each.name))
            if client.is_fixed:
                # It can take no more later, so it waits for those that others will give back.
                if free < client.limit and any(
                    each.jobs > 1 and not each.is_fixed for each in self._running
                ):
                    return
                if free < client.limit:
                    client.limit, client.limited_by = free, self._shortage
            self._entering.remove(client)
            self._running.append(client)
            self._running.sort(key=lambda each: self.urgency(each.name), reverse=True)
            self._changed.notify_all()

    def _hand_out(self, now: float) -> None:
        def free() -> int:
            return 0 if self._entering else self._free()

        for client in self._running:
            client.grant(free(), now)
            client.offer(free(), now)
        for client in self._running:
            client.offer(free(), now, is_unwanted=True)

    def _measure(self, now: float) -> None:
        self._monitor.look()
        sizes = []
        for client in self._running:
            own = self._monitor.started_with(f"FORGE_JOBSERVER={client.address}")
            client.unasked = self._monitor.busy_outside(own, client.holders)
            waiting = {request.pid for request in client.waiting}
            sizes += [process.size for process in own if process.pid not in waiting]
        largest = max(sizes, default=0)
        self._usage = memory.Usage(self._memory_left(), sum(sizes), self._jobs_in_use(), largest)
        if sizes:
            self._estimate = self._estimate.corrected(self._usage, min(1, now - self._measured_at))
        self._measured_at = now
        self._fit_to_memory()

    def _fit_to_memory(self) -> None:
        self._jobs_that_fit = memory.jobs_that_fit(self._usage, self._estimate)

    def _count_activity(self, now: float) -> None:
        seconds, self._counted_at = now - self._counted_at, now
        for client in (*self._entering, *self._running):
            jobs = 0 if client in self._entering else client.jobs_in_use()
            wait: Wait | None = None
            if not jobs or (client.is_wanting and jobs < client.limit):
                wait = self._shortage
            elif client.elsewhere and jobs < client.limit:
                wait = "other nodes"
            elif jobs >= client.limit:
                wait = client.limited_by
            before = self._activity.get(client.name, Activity())
            self._activity[client.name] = before.plus(seconds, self.size, jobs, wait)
