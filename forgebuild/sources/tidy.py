"""What every kind of source shares once it is a tree: patterns for its files, and sane times."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from forgebuild.system.trees import parents, walk

EARLIEST = 315_619_200  # 2 January 1980. A wheel, being a zip file, can hold nothing older.


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Tell whether a pattern fits the path or a folder above it.

    A pattern without `/` fits at any depth.
    """
    for pattern in patterns:
        is_from_top = "/" in pattern.rstrip("/")
        for path in (name, *parents(name)):
            if fnmatchcase(path if is_from_top else os.path.basename(path), pattern.strip("/")):
                return True
    return False


def settle_times(tree: Path) -> None:
    """Bring times from the future back, in their order. With those, make and ninja never finish."""
    os.utime(tree)
    now = tree.stat().st_mtime_ns  # By the file server's clock, which may not be this node's.
    times = {name: status.st_mtime_ns for name, status in walk(tree)}
    future = sorted({time for time in times.values() if time > now})
    latest = max([now - 10**9 * 3600, *(time for time in times.values() if time <= now)])
    settled = {time: latest + 1000 * rank for rank, time in enumerate(future, 1)}
    for name, time in times.items():
        if (right := max(settled.get(time, time), EARLIEST * 10**9)) != time:
            os.utime(tree / name, ns=(right, right), follow_symlinks=False)
