"""The cores and memory that this process may use, which under a scheduler are not the node's."""

import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

# A limit's file and the file with the use that counts against it, in cgroup v2 and v1.
_MEMORY_FILES = {
    "memory.max": "memory.current",
    "memory.high": "memory.current",
    "memory.limit_in_bytes": "memory.usage_in_bytes",
}
_NO_LIMIT = 2**62  # cgroup v1 says so with a number near 2**63.


def usable_cores(root: Path = Path("/")) -> int:
    """Count cores by affinity and cgroup quota, and by Slurm's word if it enforces neither."""
    limits = [len(os.sched_getaffinity(0))]
    if granted := re.fullmatch(r"[1-9][0-9]*", os.environ.get("SLURM_CPUS_PER_TASK", "")):
        limits.append(int(granted[0]))
    for group in _control_groups(root, "cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            if len(numbers := [n for file in files for n in _numbers(group / file)]) == 2:
                limits.append(math.ceil(numbers[0] / numbers[1]))
    return min(limits)


def usable_memory(root: Path = Path("/")) -> int:
    """Return the bytes that a build could have if it were alone in its cgroup."""
    return min([_free_on_machine(root), *(limit for _, limit in _memory_limits(root))])


def memory_gauge(root: Path = Path("/")) -> Callable[[], int]:
    """Return a function, cheap enough to poll, that says how many more bytes can be used."""
    limits = _memory_limits(root)
    return lambda: min([_free_on_machine(root), *(limit - _used(file) for file, limit in limits)])


def _free_on_machine(root: Path) -> int:
    found = re.search(r"MemAvailable:\s*(\d+)", (root / "proc/meminfo").read_text())
    return int(found[1]) * 1024 if found else _NO_LIMIT


def _memory_limits(root: Path) -> list[tuple[Path, int]]:
    """Return each limit that binds us, with the file of the use that counts against it."""
    return [
        (group / use, limit)
        for group in _control_groups(root, "memory")
        for name, use in _MEMORY_FILES.items()
        for limit in _numbers(group / name)
        if limit < _NO_LIMIT
    ]


def _used(file: Path) -> int:
    """Return a cgroup's use without its cache of files, which the kernel drops first."""
    try:
        statistics = file.with_name("memory.stat").read_text()
    except OSError:
        statistics = ""
    total = "" if file.name == "memory.current" else "total_"
    cached = re.findall(rf"^{total}(?:in)?active_file (\d+)", statistics, re.MULTILINE)
    return max(0, sum(_numbers(file)) - sum(map(int, cached)))


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """Yield our group and those above it, in cgroup v2 or v1: a limit on any of them binds."""
    listing = root / "proc/self/cgroup"
    if not listing.exists():
        return
    for line in listing.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(name.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """Return a file's numbers, without `max` and `-1`, which mean that there is no limit."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdigit()]
    except OSError:
        return []
