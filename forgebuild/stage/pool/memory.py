"""How many jobs fit in memory, decided from what the running ones really use.

Most compiles are small and a few are huge, so reserving the worst case for each would leave most
cores idle. Jobs are handed out by their mean size, and room is kept for the largest process to
reach the worst case. That decides only what starts. If those that run grow beyond it, the kernel
kills one, and that compile runs again with fewer beside it.
"""

import math

import msgspec

MIB, GIB = 2**20, 2**30
_DEFAULT_WORST_CASE = GIB // 2
_SECONDS_IN_MEAN = 15
_MARGIN = 1.5  # Large units come in runs, so the next ones may be above the recent mean.


class Usage(msgspec.Struct, frozen=True):
    """One measurement, in bytes."""

    available: int  # What the cgroup and the machine have left.
    used: int  # By all the processes of the running steps.
    jobs: int  # That these steps hold.
    largest: int  # Of those processes.


class MemoryEstimate(msgspec.Struct, frozen=True):
    """What one job needs, in bytes."""

    mean: float = 0
    worst: int = 0

    def expecting(self, job_memory_gb: float | None) -> "MemoryEstimate":
        """Return the estimate as a step starts, of which only its recipe's figure is known."""
        worst = int(job_memory_gb * GIB) if job_memory_gb else _DEFAULT_WORST_CASE
        return MemoryEstimate(max(self.mean, worst / 4), max(self.worst, worst))

    def corrected(self, usage: Usage, seconds: float) -> "MemoryEstimate":
        """Return the estimate after a measurement that stands for so many seconds."""
        worst = max(self.worst, usage.largest)
        weight = 1 - math.exp(-seconds / _SECONDS_IN_MEAN)
        mean = self.mean + weight * (usage.used / max(1, usage.jobs) - self.mean)
        return MemoryEstimate(max(mean, worst / 16), worst)


def jobs_that_fit(usage: Usage, estimate: MemoryEstimate) -> int:
    """Return how many jobs may be held until the next measurement. It is at least one."""
    # The largest process may also turn out to be a new worst case.
    room_for_largest = max(estimate.worst - usage.largest, estimate.worst // 4)
    size = estimate.mean * _MARGIN
    # Jobs that have just started are small, and are counted at the size that they will have.
    to_come = max(0, usage.jobs * size - usage.used)
    further = (usage.available - room_for_largest - to_come) // size
    return max(1, usage.jobs + int(further))


def jobs_after_kill(jobs: int) -> int:
    """Return how many jobs may be held while a compile that was killed among so many runs again."""
    return max(1, jobs // 2)
