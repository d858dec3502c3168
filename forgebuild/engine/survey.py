"""Where each stage stands. Takes no lease and writes nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from forgebuild.engine.ledger import Ledger
from forgebuild.spec.stage import Stage
from forgebuild.system.files import data_digest
from forgebuild.system.lease import live_owner

State = Literal[
    "done", "unchecked", "running", "interrupted", "failed", "ready", "waiting", "unknown"
]


@dataclass(frozen=True)
class Standing:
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
    if key and (built := ledger.store.find(key)):
        ledger.built[stage.name] = built
        if ledger.is_checked(stage):
            return Standing("done", key=key)
    slot = ledger.slots[stage.name]
    journal = slot.journal()
    step = journal.unfinished
    if owner := live_owner(slot.lease):
        return Standing("running", f"in {step or 'preparation'}, by {owner}", step, key)
    if step:
        state: State = "failed" if journal.steps[step] == "failed" else "interrupted"
        return Standing(state, f"in {step}", step, key)
    if stage.name in ledger.built:
        return Standing("unchecked", "built; its checks have not run", key=key)
    if lacking := ledger.host.unmet(stage):
        return Standing("waiting", f"the host lacks {', '.join(need.name for need in lacking)}")
    return Standing("ready", "to be built", key=key)
