"""The cores and memory that this process may use, which under a scheduler are not the node's."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from forgebuild.spec.stage import Stage


def default_jobs(stages: Iterable[Stage], root: Path = Path("/")) -> int:
    jobs = usable_cores(root)
    if gigabytes := max((stage.build.job_memory_gb or 0 for stage in stages), default=0):
        jobs = min(jobs, int(usable_memory(root) / (gigabytes * 2**30)))
    return max(1, jobs)


def usable_cores(root: Path = Path("/")) -> int:
    limits = [len(os.sched_getaffinity(0))]
    for group in _control_groups(root, "cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            if len(numbers := [n for file in files for n in _numbers(group / file)]) == 2:
                limits.append(math.ceil(numbers[0] / numbers[1]))
    return min(limits)


def usable_memory(root: Path = Path("/")) -> int:
    found = re.search(r"MemAvailable:\s*(\d+)", (root / "proc/meminfo").read_text())
    limits = [int(found[1]) * 1024] if found else []
    for group in _control_groups(root, "memory"):
        for file in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(group / file)
    return min(limits, default=2**63)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """Our group and those above it, in cgroup v2 or v1: a limit on any of them binds."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(name.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """Leaves out `max` and `-1`, which mean that there is no limit."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdigit()]
    except OSError:
        return []
