"""How many jobs fit in memory, decided from what the running ones really use.

Most compiles are small and a few are huge, so reserving the worst case for each would leave most
cores idle. Jobs are handed out by their mean size, and room is kept for just one process, the
largest, to reach the worst case. When the others come near that room they are paused. The largest
can then always finish, which frees enough for the next: the banker's algorithm, in short.
"""

import math
from collections.abc import Sequence

import msgspec

MIB, GIB = 2**20, 2**30
GROWTH_PER_SECOND = 400 * MIB  # What a running process is assumed to be able to add.
SHORTEST_INTERVAL = 0.1  # Between two measurements, in seconds.
_LONGEST_INTERVAL = 1.0
_DEFAULT_WORST_CASE = GIB // 2
_SECONDS_IN_MEAN = 15


class Usage(msgspec.Struct, frozen=True):
    """One measurement, in bytes."""

    available: int  # What the cgroup and the machine have left.
    used: int  # By all the processes of the running steps.
    jobs: int  # That these steps hold.
    workers: Sequence[int]  # The size of each process that could be paused, the largest first.


class Estimate(msgspec.Struct, frozen=True):
    """What one job needs, in bytes."""

    mean: float = 0
    worst: int = 0

    def expecting(self, job_memory_gb: float | None) -> "Estimate":
        """For a step that starts, of which only its recipe's figure is known."""
        worst = int(job_memory_gb * GIB) if job_memory_gb else _DEFAULT_WORST_CASE
        return Estimate(max(self.mean, worst / 4), max(self.worst, worst))

    def corrected(self, usage: Usage, seconds: float) -> "Estimate":
        """After a measurement that stands for so many seconds."""
        worst = max([self.worst, *usage.workers[:1]])
        weight = 1 - math.exp(-seconds / _SECONDS_IN_MEAN)
        mean = self.mean + weight * (usage.used / max(1, usage.jobs) - self.mean)
        return Estimate(max(mean, worst / 16), worst)


class Decision(msgspec.Struct, frozen=True):
    jobs: int  # How many may be held.
    running: int  # How many of the workers may run. The smaller ones are paused.
    seconds: float  # Until memory must be measured again.


def decide(usage: Usage, estimate: Estimate) -> Decision:
    """The pool's size, and who must pause, until the next measurement."""
    largest = usage.workers[0] if usage.workers else 0
    # The largest process may also turn out to be a new worst case.
    spare = usage.available - max(estimate.worst - largest, estimate.worst // 4)
    growth = GROWTH_PER_SECOND * SHORTEST_INTERVAL
    running = 1 + max(0, int(spare // growth))
    if running < len(usage.workers):
        return Decision(min(usage.jobs, running), running, SHORTEST_INTERVAL)
    # Jobs that have just started are small, and are counted at the size that they will have.
    to_come = max(0, usage.jobs * estimate.mean - usage.used)
    further = (spare - to_come - usage.jobs * growth) // (estimate.mean + growth)
    seconds = spare / (GROWTH_PER_SECOND * 4 * max(1, usage.jobs))
    return Decision(
        max(1, usage.jobs + int(further)),
        len(usage.workers),
        min(max(seconds, SHORTEST_INTERVAL), _LONGEST_INTERVAL),
    )
