"""The one pool of compile jobs that all stages draw on.

A running step holds one job, and further ones only while it uses them. A thread hands out the free
jobs in rounds: first to steps that wait to begin, then to the step with the longest path ahead.
The same thread measures memory, and shrinks the pool while that is short.
"""

import math
import select
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from forgebuild.host.resources import memory_gauge
from forgebuild.spec.stage import Stage
from forgebuild.stage.pool import memory
from forgebuild.stage.pool.account import OFFER_SECONDS, Account
from forgebuild.stage.pool.processes import Monitor, exists, is_alive
from forgebuild.stage.pool.units import UnitBoard
from forgebuild.system.activity import Activity, Wait
from forgebuild.system.errors import Stopped
from forgebuild.system.stop import CONTINUE, Stop

_ROUND_SECONDS = 0.05  # At most; a request starts a round at once.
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
        self._entering: list[Account] = []
        self._running: list[Account] = []
        self._activity: dict[str, Activity] = {}
        self._is_served = False
        self._monitor = Monitor()
        self._memory_left = memory_gauge()
        self._estimate = memory.Estimate()
        self._capacity = size
        self._measured_at = self._measure_at = self._counted_at = 0.0

    def rank(self, stages: Sequence[Stage]) -> list[Stage]:
        """The stages with the longest path ahead first, which is the order that gets free jobs."""
        minutes = self._minutes_ahead
        for stage in reversed(stages):
            after = (minutes[other.name] for other in stages if stage.name in other.needs)
            minutes[stage.name] = (stage.build.cpu_minutes or 0.1) + max(after, default=0)
        return sorted(stages, key=lambda stage: -minutes[stage.name])

    def urgency(self, stage: str) -> float:
        """The CPU minutes on the longest path from the stage's start to the end of the build."""
        return self._minutes_ahead.get(stage, 0)

    def take_activity(self, stage: str) -> Activity:
        """What the stage has held and waited for since this was last asked."""
        with self._changed:
            return self._activity.pop(stage, Activity())

    @contextmanager
    def share(
        self,
        stage: Stage,
        limit: int | None,
        say: Callable[[str], None],
        board: UnitBoard | None = None,
    ) -> Iterator[Share]:
        """Waits for a step's first job, and serves the step until the block ends."""
        limit = min(limit or self.size, self.size)
        is_fixed = stage.build.jobserver is False
        if is_fixed and (gigabytes := stage.build.job_memory_gb):
            limit = max(1, min(limit, int(self._memory_left() / (gigabytes * memory.GIB))))
        board = None if is_fixed else board
        ahead = max(limit, min(limit * 2 * board.nodes, _MOST_AHEAD)) if board else 0
        account = Account(stage.name, limit, is_fixed=is_fixed, board=board, ahead=ahead or limit)
        account.limited_by = "memory" if limit < self.size else None
        has_succeeded = False
        try:
            self._enter(account, stage, say)
            yield Share(account.limit, account.address, ahead)
            has_succeeded = True
        finally:
            with self._changed:
                self._count_activity(time.monotonic())
                for accounts in (self._entering, self._running):
                    if account in accounts:
                        accounts.remove(account)
                account.close(has_succeeded=has_succeeded)
                self._admit()

    def _enter(self, account: Account, stage: Stage, say: Callable[[str], None]) -> None:
        say_at = time.monotonic() + _QUIET_SECONDS
        with self._changed:
            self._count_activity(time.monotonic())
            if not self._running:
                self._estimate = memory.Estimate()
            self._estimate = self._estimate.expecting(stage.build.job_memory_gb)
            self._measure_at = 0
            self._entering.append(account)
            self._admit()
            if not self._is_served:
                self._is_served = True
                threading.Thread(target=self._serve, daemon=True).start()
            while account in self._entering:
                self._stop.check()
                if time.monotonic() > say_at:
                    say(f"waiting for a free job; other stages hold all {self._capacity}")
                    say_at = math.inf
                self._changed.wait(0.1)

    def _serve(self) -> None:
        try:
            while waits := self._round():
                waits.poll(1000 * (OFFER_SECONDS if self._is_offering else _ROUND_SECONDS))
        except Exception as error:  # Otherwise every build would wait for ever.
            self._monitor.pause_only(set())
            self._stop.request(Stopped(f"the job pool failed: {error!r}", CONTINUE))

    @property
    def _is_offering(self) -> bool:
        return any(account.is_offering for account in list(self._running))

    def _round(self) -> "select.poll | None":
        """Returns what to wait for before the next round, or None when no step is left."""
        with self._changed:
            if not (self._running or self._entering):
                self._monitor.pause_only(set())
                self._is_served = False
                return None
            now = time.monotonic()
            self._count_activity(now)
            must_measure = now >= self._measure_at
            for account in self._running:
                account.listen(now, is_alive if must_measure else exists)
            if must_measure:
                self._measure(now)
            self._admit()
            self._hand_out(now)
            waits = select.poll()
            for account in self._running:
                waits.register(account.inbox, select.POLLIN)
            return waits

    @property
    def _shortage(self) -> Wait:
        return "memory" if self._capacity < self.size else "other stages"

    def _free(self) -> int:
        return max(0, self._capacity - sum(account.jobs for account in self._running))

    def _admit(self) -> None:
        while self._entering and (free := self._free()):
            account = max(self._entering, key=lambda each: self.urgency(each.name))
            if account.is_fixed:
                # It can take no more later, so it waits for those that others will give back.
                if free < account.limit and any(
                    each.jobs > 1 and not each.is_fixed for each in self._running
                ):
                    return
                if free < account.limit:
                    account.limit, account.limited_by = free, self._shortage
            self._entering.remove(account)
            self._running.append(account)
            self._running.sort(key=lambda each: self.urgency(each.name), reverse=True)
            self._changed.notify_all()

    def _hand_out(self, now: float) -> None:
        def free() -> int:
            return 0 if self._entering else self._free()

        for account in self._running:
            account.grant(free(), now)
            account.offer(free(), now)
        for account in self._running:
            account.offer(free(), now, is_unwanted=True)

    def _measure(self, now: float) -> None:
        monitor = self._monitor
        monitor.look(now)
        processes = []
        for account in self._running:
            own = monitor.started_with(f"FORGE_JOBSERVER={account.address}")
            account.unasked = monitor.busy_outside(own, account.holders)
            waiting = {request.pid for request in account.waiting}
            processes += [process for process in own if process.pid not in waiting]
        workers = monitor.workers(processes)
        usage = memory.Usage(
            self._memory_left(),
            sum(process.size for process in processes),
            sum(account.jobs_in_use() for account in self._running),
            [worker.size for worker in workers],
        )
        if processes:
            self._estimate = self._estimate.corrected(usage, min(1, now - self._measured_at))
        decision = memory.decide(usage, self._estimate)
        monitor.pause_only({worker.pid for worker in workers[decision.running :]})
        self._capacity = max(1, min(self.size, decision.jobs))
        self._measured_at, self._measure_at = now, now + decision.seconds

    def _count_activity(self, now: float) -> None:
        seconds, self._counted_at = now - self._counted_at, now
        for account in (*self._entering, *self._running):
            jobs = 0 if account in self._entering else account.jobs_in_use()
            wait: Wait | None = None
            if not jobs or (account.is_wanting and jobs < account.limit):
                wait = self._shortage
            elif account.elsewhere and jobs < account.limit:
                wait = "other nodes"
            elif jobs >= account.limit:
                wait = account.limited_by
            before = self._activity.get(account.name, Activity())
            self._activity[account.name] = before.plus(seconds, self.size, jobs, wait)
