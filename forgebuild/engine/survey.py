"""Where each stage stands. Takes no lease and writes nothing."""

from collections.abc import Collection, Sequence
from typing import Literal

import msgspec

from forgebuild.builders.systems import is_incremental
from forgebuild.engine import recovery, watch
from forgebuild.engine.ledger import Ledger
from forgebuild.engine.meter import Reading, last_reading
from forgebuild.engine.slot import Slot
from forgebuild.spec.stage import Stage
from forgebuild.system.files import data_digest
from forgebuild.system.lease import live_owner

State = Literal[
    "done", "unchecked", "running", "interrupted", "failed", "ready", "waiting", "unknown"
]


class Standing(msgspec.Struct, frozen=True):
    state: State
    detail: str = ""
    step: str | None = None
    key: str | None = None


def survey(ledger: Ledger, rebuild: Collection[str] = ()) -> dict[str, Standing]:
    standings: dict[str, Standing] = {}
    for name, stage in ledger.plan.stages.items():
        if blockers := [need for need in stage.needs if standings[need].state != "done"]:
            standings[name] = Standing("waiting", f"waits for {', '.join(blockers)}")
        elif name in rebuild:
            standings[name] = Standing("ready", "to be rebuilt")
        else:
            standings[name] = _standing(ledger, stage)
    return standings


def _standing(ledger: Ledger, stage: Stage) -> Standing:
    pins = ledger.known_pins(stage)
    key = None if pins is None else data_digest(ledger.build_inputs(stage, pins))
    slot = ledger.slots[stage.name]
    journal = slot.journal()
    if key and not journal.is_rebuilding and (built := ledger.store.find(key)):
        ledger.built[stage.name] = built
        if ledger.is_checked(stage):
            return Standing("done", key=key)
    step = journal.unfinished
    if owner := live_owner(slot.lease):
        return Standing(
            "running", f"in {_position(slot, step or 'preparation')}, by {owner}", step, key
        )
    if step:
        state: State = "failed" if journal.steps[step] == "failed" else "interrupted"
        return Standing(state, f"in {_position(slot, step)}", step, key)
    if stage.name in ledger.built:
        return Standing("unchecked", "built; its checks have not run", key=key)
    if lacking := ledger.host.unmet(stage):
        return Standing("waiting", f"the host lacks {', '.join(need.name for need in lacking)}")
    return Standing("ready", "to be built", key=key)


def _position(slot: Slot, step: str) -> str:
    reading = last_reading(slot)
    if step != "build" or not reading.done:
        return step
    return f"build at {reading.done}{f'/{reading.total}' if reading.total else ''} {reading.unit}"


def times(ledger: Ledger, stage: Stage, jobs: int) -> tuple[float, float | None]:
    """Seconds spent and left. Before the build's own pace is known, the latter is a guess."""
    if built := ledger.built.get(stage.name):
        return built.seconds, 0
    slot = ledger.slots[stage.name]
    journal = slot.journal()
    reading = Reading() if journal.is_done("relocate") else last_reading(slot)
    if journal.unfinished == "build" and reading.seconds_left is not None:
        return reading.seconds, reading.seconds_left
    whole = (stage.build.cpu_minutes or 0) * 60 / jobs
    return reading.seconds, whole - reading.seconds if whole > reading.seconds else None


def work_kept(ledger: Ledger, stages: Sequence[Stage]) -> int:
    """A count that grows with whatever a later run would not have to do again."""
    count = 0
    for stage in stages:
        slot = ledger.slots[stage.name]
        count += sum(ledger.fetcher.has(placed.source) for placed in stage.sources)
        count += stage.name in ledger.built and 1 + ledger.is_checked(stage)
        if slot.local:
            count += slot.saved.stat().st_size if slot.saved.exists() else 0
        elif slot.journal().is_done("configure"):
            lost = recovery.assess(slot, incremental=is_incremental(stage))
            count += 0 if lost.start_clean_because else len(watch.work_files(slot)) - len(lost.drop)
    return count
