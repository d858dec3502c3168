"""How long stages will take. `list`, `plan`, `status` and a running build all go by this.

A stage that has begun goes by its own pace. Any other goes by its last build, or by its recipe.
"""

from collections.abc import Iterable

import msgspec

from forgebuild.engine.state import BuildState
from forgebuild.plan.builders.systems import can_be_shared
from forgebuild.plan.plan import Plan
from forgebuild.spec.stage import Stage
from forgebuild.stage.compile_cache import wants_cache
from forgebuild.stage.progress import Reading, last_reading
from forgebuild.stage.workdir.journal import read_journal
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

    def seconds_on(self, cores: int) -> float:
        return self.serial_seconds + self.job_seconds / cores


class Estimate(msgspec.Struct, frozen=True):
    nodes: int
    cores: int  # Of each node.
    seconds: float
    node_hours: float  # If every node stays to the end.
    bases: dict[str, str]  # Where each stage's figure came from.


def estimate(
    plan: Plan, state: BuildState | None, todo: Iterable[Stage], cores: int, nodes: int = 1
) -> Estimate:
    """Take the longest chain of stages, or all the work over all the cores if that is longer."""
    ends: dict[str, float] = {}
    bases, total = {}, 0.0
    for stage in todo:
        work = work_left(state, stage, cores)
        is_shared = nodes > 1 and wants_cache(plan.profile) and can_be_shared(stage)
        share = _HIT_SHARE + (1 - _HIT_SHARE) / nodes if is_shared else 1
        start = max((ends.get(name, 0) for name in stage.needs), default=0)
        ends[stage.name] = start + work.serial_seconds + work.job_seconds * share / cores
        bases[stage.name] = work.basis
        total += work.serial_seconds + work.job_seconds
    seconds = max([total / (nodes * cores), *ends.values()])
    return Estimate(nodes, cores, round(seconds, 1), round(nodes * seconds / 3600, 3), bases)


def work_left(state: BuildState | None, stage: Stage, cores: int) -> Work:
    """Return what is left of a stage. Without a state, nothing is known of earlier builds."""
    if not state:
        return _whole_work(stage, None)
    if stage.name in state.built:
        return Work(0, 0, "record")
    reading = unfinished_reading(state, stage)
    if reading.seconds_left is not None:
        return Work(0, reading.seconds_left * cores, "record")
    whole = _whole_work(stage, state.history.earlier_build(stage.name))
    part = max(0, 1 - reading.seconds / (whole.seconds_on(cores) or 1))
    return Work(whole.serial_seconds * part, whole.job_seconds * part, whole.basis)


def unfinished_reading(state: BuildState, stage: Stage) -> Reading:
    """Return how far the stage's unfinished build has come, over all of its attempts."""
    slot = state.slot(stage.name)
    reading = last_reading(slot)
    return Reading() if reading.seconds and read_journal(slot).is_done("relocate") else reading


def _whole_work(stage: Stage, earlier: BuildRecord | None) -> Work:
    """Go by the stage's last build if that compiled most of its units, or else by its recipe."""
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
