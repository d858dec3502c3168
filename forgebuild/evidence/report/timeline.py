"""A build's stages in time, and the chain of them that set its length."""

import msgspec

from forgebuild.prefix.manifest import History
from forgebuild.system.activity import Activity


class Span(msgspec.Struct, frozen=True):
    name: str
    start: float
    seconds: float
    is_critical: bool
    finished: str
    activity: Activity | None = None


def timeline(history: History) -> list[Span]:
    stages = history.stages
    ends: dict[str, float] = {}
    for name, origin in stages.items():
        ends[name] = origin.seconds + max((ends.get(need, 0) for need in origin.needs), default=0)
    critical, candidates = set(), list(ends)
    while candidates:
        critical.add(last := max(candidates, key=ends.__getitem__))
        candidates = [need for need in stages[last].needs if need in ends and need not in critical]
    spans = (
        Span(
            name,
            ends[name] - origin.seconds,
            origin.seconds,
            name in critical,
            origin.finished,
            origin.activity,
        )
        for name, origin in stages.items()
    )
    return sorted(spans, key=lambda span: span.start)
