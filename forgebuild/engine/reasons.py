"""Comparing a stage with the build that its stack last used."""

from collections.abc import Sequence

from forgebuild.engine.ledger import Ledger
from forgebuild.plan.changes import changes
from forgebuild.spec.stage import Stage


def reasons(ledger: Ledger, stage: Stage, pins: Sequence[str] | None) -> list[str] | None:
    """None if it has never been built. Without `pins`, its sources are not compared."""
    if not (earlier := ledger.earlier_build(stage)):
        return None
    names = [patch.name for patch in stage.patches]
    return changes(earlier.inputs, ledger.known_inputs(stage, pins), earlier.patch_names, names)
