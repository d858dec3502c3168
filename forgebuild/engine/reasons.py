"""Comparing a stage with the build that its stack last used."""

from collections.abc import Sequence

from forgebuild.engine.ledger import Ledger
from forgebuild.plan.changes import changes
from forgebuild.spec.stage import Stage
from forgebuild.store.store import Built


def earlier_build(ledger: Ledger, stage: Stage) -> Built | None:
    root = ledger.roots.latest(ledger.plan.name)
    key = root.keys.get(stage.name) if root else None
    return (ledger.store.find(key) if key else None) or ledger.store.newest(stage.name)


def reasons(ledger: Ledger, stage: Stage, pins: Sequence[str] | None) -> list[str] | None:
    """None if it has never been built. Without `pins`, its sources are not compared."""
    if not (earlier := earlier_build(ledger, stage)):
        return None
    names = [patch.name for patch in stage.patches]
    return changes(earlier.inputs, ledger.known_inputs(stage, pins), earlier.patch_names, names)
