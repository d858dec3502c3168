"""Where each stage stands, and why. Nothing here takes a lease or writes a file."""

from typing import Literal

import msgspec

from forgebuild.engine.state import BuildState
from forgebuild.spec.stage import Stage, UnlockedList
from forgebuild.stage.compile_cache import Units
from forgebuild.stage.identity import Listings, differences
from forgebuild.stage.progress import last_reading
from forgebuild.stage.workdir.journal import read_journal
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.lease import live_owner

State = Literal[
    "done", "unchecked", "running", "interrupted", "failed", "ready", "waiting", "unknown"
]


class StageStatus(msgspec.Struct, frozen=True):
    state: State
    detail: str = ""
    step: str | None = None
    key: str | None = None


def stage_statuses(state: BuildState) -> dict[str, StageStatus]:
    return {name: _status(state, stage) for name, stage in state.plan.stages.items()}


def unknown_status(complaint: object) -> StageStatus:
    """Return the status of every stage on a machine that lacks the compiler."""
    return StageStatus("unknown", f"compiler not probed: {complaint}")


def _status(state: BuildState, stage: Stage) -> StageStatus:
    if blockers := [need for need in stage.needs if need not in state.done]:
        return StageStatus("waiting", f"waits for {', '.join(blockers)}")
    built = state.built.get(stage.name)
    key = built.key if built else state.known_key(stage)
    if built and stage.name in state.done:
        detail = str(Units(built.compiled, built.cached)) if built.cached else ""
        return StageStatus("done", "taken from a remote" if built.taken_from else detail, key=key)
    slot = state.slot(stage.name)
    journal = read_journal(slot)
    step = journal.unfinished
    if owner := live_owner(slot.lease):
        return StageStatus(
            "running", f"in {_position(slot, step or 'preparation')}, by {owner}", step, key
        )
    if step:
        ending: State = "failed" if journal.steps[step] == "failed" else "interrupted"
        return StageStatus(ending, f"in {_position(slot, step)}", step, key)
    if stage.name in state.built:
        return StageStatus("unchecked", "built; its checks have not run", key=key)
    if lacking := state.host.unmet(stage):
        return StageStatus("waiting", f"the host lacks {', '.join(need.name for need in lacking)}")
    return StageStatus("ready", "to be built", key=key)


def _position(slot: Slot, step: str) -> str:
    reading = last_reading(slot)
    if step != "build" or not reading.done:
        return step
    total = f"/{reading.total}" if reading.total else ""
    units = f" ({reading.units})" if reading.units.cached else ""
    return f"build at {reading.done}{total} {reading.unit}{units}"


def explain(state: BuildState, stage: Stage, status: StageStatus) -> list[str]:
    """Say why the stage is not done."""
    if status.state == "done":
        return []
    if stage.name in state.built:
        return ["only its checks are to run: they changed, or have not passed yet"]
    why = _changes(state, stage)
    if status.state == "waiting":
        return [*why, status.detail]
    if status.state != "ready":
        return [*why, f"{status.state} {status.detail}"]
    return why or ["its source is not fetched or resolved yet"]


def _changes(state: BuildState, stage: Stage) -> list[str]:
    """Say how the stage differs from the build that its stack last used."""
    if not (earlier := state.history.earlier_build(stage.name)):
        return ["it has not been built before"]
    if any(isinstance(placed.source, UnlockedList) for placed in stage.sources):
        return ["the pip list is not the one that is locked, so it will be resolved again"]
    inputs = state.known_inputs(stage, state.known_pins(stage))
    return differences(earlier, stage, inputs, Listings(state.home, state.store, state.fetcher))
