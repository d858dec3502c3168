"""One running step as a client of the pool: the jobs that it holds, and those that it asks for.

A step has two pipes. On the first, each compile and each top-level make asks for a job with one
line (take_job.sh), and holds that job until its process ends, however it ends. From the second,
make takes further jobs, a byte each, and gives them back on the first: its jobserver protocol.

A compile that was killed asks again. Until it has ended, fewer jobs are handed out.
"""

import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from forgebuild.stage.pool.memory import jobs_after_kill
from forgebuild.stage.pool.units import UnitBoard
from forgebuild.system.activity import Wait
from forgebuild.system.events import Say

# A make that wants a job is already waiting for it, so one that it leaves this long is not wanted.
OFFER_SECONDS = 0.01
_SECONDS_BETWEEN_OFFERS = 0.25
# Rules that hold every job may all be waiting for one whose compile has none, as for a lock.
_STALL_SECONDS = 10
_REQUEST = re.compile(rb"(make|compile|again) ([1-9]\d{0,8}) (\d+) (.*)")


class JobRequest(msgspec.Struct, frozen=True):
    pid: int
    answers: int  # The process's descriptor of the pipe on which it waits.
    is_make: bool
    unit: bytes  # Names a compile whose object goes to the cache. Empty for any other.
    since: float
    most_jobs: int | None = None  # That may be held beside it, itself included, after a kill.


class JobserverClient:
    def __init__(
        self,
        name: str,
        limit: int,
        *,
        is_fixed: bool,
        board: UnitBoard | None,
        ahead: int,
        say: Say,
    ) -> None:
        self.name = name
        self.limit = limit
        self.limited_by: Wait | None = None  # Why the limit is below the pool's size.
        self.is_fixed = is_fixed  # Whether it holds its limit from start to end.
        self.unasked = 0  # Its processes that keep a core busy without having asked for a job.
        self.waiting: list[JobRequest] = []
        self.holders: dict[int, JobRequest] = {}
        self.elsewhere = 0  # How many of the waiting are being compiled by other nodes.
        self._board = board
        self._ahead = ahead
        self._say = say
        self._tokens = 0  # That make has taken or is offered.
        self._offered = 0
        self._offer_ends = self._next_offer = 0.0
        self._has_left_some = False
        self._unfinished = b""
        self.inbox, self._inbox_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._offers, self._offers_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    @property
    def address(self) -> str:
        return _path(self.inbox)

    @property
    def jobs(self) -> int:
        """The jobs that it holds. A step always has one, so that it can always finish."""
        return self.limit if self.is_fixed else max(1, max(self._counts()) + self.unasked)

    @property
    def is_offering(self) -> bool:
        return self._offer_ends > 0

    @property
    def is_wanting(self) -> bool:
        """Whether it would use another job. A make is taken to, until it leaves one."""
        return len(self.waiting) > self.elsewhere or (self.has_make and not self._has_left_some)

    @property
    def ceiling(self) -> int | None:
        """The most jobs that a compile which was killed can bear, if there is one."""
        requests = (*self.waiting, *self.holders.values())
        return min((each.most_jobs for each in requests if each.most_jobs), default=None)

    @property
    def has_make(self) -> bool:
        return any(request.is_make for request in self.holders.values())

    def listen(self, now: float, is_running: Callable[[int], bool], pool_jobs: int) -> None:
        """Take in new requests, and take back the jobs that have ended or were not wanted.

        `pool_jobs` is how many the whole pool has in use.
        """
        text = _drain(self.inbox)
        if returned := text.count(b"+"):
            self._tokens = max(0, self._tokens - returned)
            self._next_offer = 0
        *lines, self._unfinished = (self._unfinished + text.replace(b"+", b"")).split(b"\n")
        for found in filter(None, map(_REQUEST.search, lines)):
            kind, pid, answers, unit = found.groups()
            request = JobRequest(int(pid), int(answers), kind == b"make", unit, now)
            before = self.holders.pop(request.pid, None)  # Also a make that has used exec.
            if kind == b"again" and before:
                self._queue_again(before, request, pool_jobs)
            else:
                self.waiting.append(request)
        for pid in [pid for pid in self.holders if not is_running(pid)]:
            self._release(self.holders.pop(pid), is_done=True)
        self._take_back_offers(now, has_returned=returned > 0)

    def _queue_again(self, killed: JobRequest, request: JobRequest, pool_jobs: int) -> None:
        if killed.most_jobs == 1:
            self._answer(request, "no")
            self._release(killed, is_done=False)
            return
        most = jobs_after_kill(min(pool_jobs, killed.most_jobs or pool_jobs))
        name = os.path.basename(os.fsdecode(request.unit))
        self._say(f"{name} was killed, probably for memory; compiling it again with -j {most}")
        self.waiting.insert(0, replace(request, unit=killed.unit, most_jobs=most))

    def _take_back_offers(self, now: float, *, has_returned: bool) -> None:
        if self._offered and (now >= self._offer_ends or not self.has_make):
            unwanted = len(_drain(self._offers))
            self._tokens = max(0, self._tokens - unwanted)
            self._has_left_some = unwanted > 0
            if unwanted and not has_returned:
                self._next_offer = now + _SECONDS_BETWEEN_OFFERS
            self._offered, self._offer_ends = 0, 0
        if not self.has_make:
            self._tokens = 0  # A make that was killed gave none back.
            self._next_offer = 0

    def grant(self, free: int, now: float) -> None:
        """Answer requests, the oldest first, with at most this many further jobs."""
        allowed = self._allowed(free)
        rules, compiles = self._counts()
        self.elsewhere = 0
        for request in list(self.waiting):
            is_full = rules >= allowed or (compiles >= allowed and not request.is_make)
            is_stalled = not (compiles or request.is_make) and now - request.since > _STALL_SECONDS
            if is_full and not is_stalled:
                continue
            claim = self._board.claim(request.unit) if self._board and request.unit else "ours"
            if claim == "elsewhere":
                self.elsewhere += 1
                continue
            self.waiting.remove(request)
            if self._answer(request, "cached" if claim == "done" else "yes"):
                self.holders[request.pid] = request
            else:
                self._release(request, is_done=False)
            rules, compiles = self._counts()

    def offer(self, free: int, now: float, *, is_unwanted: bool = False) -> None:
        """Offer make at most this many further jobs, unless it has just left some.

        Jobs that nobody else wants stay on offer, so that make need not wait for the next round.
        """
        if not self.has_make or (now < self._next_offer and not is_unwanted):
            return
        count = min(self._allowed(free) - max(self._counts()), self._ahead - self._tokens)
        if count > 0:
            os.write(self._offers_writer, b"+" * count)
            self._tokens += count
            self._offered += count
            if not is_unwanted and not self.is_offering:
                self._offer_ends = now + OFFER_SECONDS

    def jobs_in_use(self) -> int:
        """Return `jobs`, without those that are only on offer."""
        rules, compiles = self._counts()
        used = max(rules - self._offered, compiles) + self.unasked
        return self.limit if self.is_fixed else max(1, used)

    def close(self, *, has_succeeded: bool) -> None:
        for request in self.holders.values():
            self._release(request, is_done=has_succeeded)
        for descriptor in (self.inbox, self._inbox_writer, self._offers, self._offers_writer):
            os.close(descriptor)

    def _allowed(self, free: int) -> int:
        limit = min(self.limit, self.ceiling or self.limit)
        if self.is_fixed:
            return limit
        return max(1, min(limit, self.jobs + free) - self.unasked)

    def _counts(self) -> tuple[int, int]:
        """Return the running rules of make, and the running compiles.

        The jobs in use are the greater of the two, since a compile that make runs is in both.
        A rule whose compile waits uses no job.
        """
        makes = sum(request.is_make for request in self.holders.values())
        waiting = sum(not request.is_make for request in self.waiting)
        return makes + self._tokens - waiting, len(self.holders) - makes

    def _answer(self, request: JobRequest, answer: str) -> bool:
        """Write to the waiting process. Return False if it has ended meanwhile."""
        with suppress(OSError):
            pipe = os.open(f"/proc/{request.pid}/fd/{request.answers}", os.O_WRONLY | os.O_NONBLOCK)
            try:
                if stat.S_ISFIFO(os.fstat(pipe).st_mode):
                    os.write(pipe, f"{answer} {_path(self._offers)}\n".encode())
                    return True
            finally:
                os.close(pipe)
        return False

    def _release(self, request: JobRequest, *, is_done: bool) -> None:
        if request.unit and self._board:
            self._board.release(request.unit, is_done=is_done)


def _path(descriptor: int) -> str:
    """Name a pipe through /proc, so that it needs no file that a kill could leave behind."""
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _drain(pipe: int) -> bytes:
    with suppress(BlockingIOError):
        return os.read(pipe, 1 << 16)
    return b""
