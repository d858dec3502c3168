"""How much of the job pool a stage used, and what kept it from using more."""

from typing import Literal

import msgspec

Wait = Literal["other stages", "memory", "other nodes", "its own order"]


class Activity(msgspec.Struct, frozen=True):
    """Sums over the time that a stage compiled. A job-second is one job for one second."""

    seconds: float = 0
    job_seconds: float = 0  # That it held.
    unused: dict[Wait, float] = {}  # The pool's other job-seconds, by why it did not hold them.

    @property
    def pool_seconds(self) -> float:
        return self.job_seconds + sum(self.unused.values())

    def plus(self, seconds: float, size: int, jobs: int, wait: Wait | None) -> "Activity":
        """Add a span in which it held so many of the pool's jobs.

        If it waited for nothing, its build had no more work that was ready.
        """
        unused = {wait or "its own order": seconds * max(0, size - jobs)}
        return self + Activity(seconds, seconds * jobs, unused)

    def __add__(self, other: "Activity") -> "Activity":
        unused = {
            wait: self.unused.get(wait, 0) + other.unused.get(wait, 0)
            for wait in self.unused | other.unused
        }
        return Activity(self.seconds + other.seconds, self.job_seconds + other.job_seconds, unused)
