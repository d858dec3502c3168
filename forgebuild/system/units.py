"""Times, sizes, versions and lists, as people write them."""

import re
from collections.abc import Sequence


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s"
    hours, rest = divmod(round(seconds), 3600)
    minutes, rest = divmod(rest, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GiB"


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def seconds_in(text: str) -> float | None:
    if found := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", text):
        return int(found[1]) * 3600 + int(found[2]) * 60 + int(found[3])
    if found := re.fullmatch(r"(\d+(?:\.\d+)?)([smh])", text):
        return float(found[1]) * {"s": 1, "m": 60, "h": 3600}[found[2]]
    return None


def some_of(names: Sequence[str], most: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
