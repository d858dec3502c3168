"""A guess at a build's elapsed time on some number of nodes, for `plan --nodes`."""

from collections.abc import Sequence

import msgspec

from forgebuild.plan.builders.systems import can_be_shared
from forgebuild.spec.stage import Stage
from forgebuild.store.store import BuildRecord

# The part of a unit's time that each node spends on it even when another compiles it, since the
# cache must preprocess it. An assumption, for optimised C++.
_HIT_SHARE = 0.1
# The part of a recipe's CPU time that no core shortens. An assumption too: PyTorch's longest chain
# of compiles is under 2% of them all, and its configure step and links come on top.
_SERIAL_SHARE = 0.03


class Work(msgspec.Struct, frozen=True):
    """What one stage takes."""

    serial_seconds: float  # That no further core shortens.
    job_seconds: float  # That cores and nodes can share.
    basis: str  # "record", "recipe" or "none".


class Estimate(msgspec.Struct, frozen=True):
    nodes: int
    cores: int  # Of each node.
    seconds: float
    node_hours: float  # If every node stays to the end.
    bases: dict[str, str]  # Where each stage's figure came from.


def work_of(stage: Stage, earlier: BuildRecord | None) -> Work:
    """From the stage's last build if that compiled most of its units, or else from its recipe."""
    activity = earlier.activity if earlier and earlier.compiled >= earlier.cached else None
    if earlier and activity and activity.seconds:
        size = activity.pool_seconds / activity.seconds
        # Jobs that it had no work for count as a time in which it ran just one.
        alone = activity.unused.get("its own order", 0) / max(1, size - 1)
        if round(size) == 1:  # One job shows nothing of what more could do.
            alone = activity.job_seconds * _SERIAL_SHARE
        outside = max(0, earlier.seconds - activity.seconds)
        return Work(outside + alone, max(0, activity.job_seconds - alone), "record")
    seconds = 60 * (stage.build.cpu_minutes or 0)
    serial = seconds * _SERIAL_SHARE
    return Work(serial, seconds - serial, "recipe" if seconds else "none")


def estimate(
    todo: Sequence[tuple[Stage, Work]], nodes: int, cores: int, *, can_help: bool
) -> Estimate:
    """The longest chain of stages, or all the work over all the cores, whichever takes longer."""
    ends: dict[str, float] = {}
    for stage, work in todo:
        is_shared = can_help and can_be_shared(stage)
        share = _HIT_SHARE + (1 - _HIT_SHARE) / nodes if is_shared else 1
        start = max((ends.get(name, 0) for name in stage.needs), default=0)
        ends[stage.name] = start + work.serial_seconds + work.job_seconds * share / cores
    total = sum(work.serial_seconds + work.job_seconds for _, work in todo)
    seconds = max([total / (nodes * cores), *ends.values()])
    bases = {stage.name: work.basis for stage, work in todo}
    return Estimate(nodes, cores, round(seconds, 1), round(nodes * seconds / 3600, 3), bases)
