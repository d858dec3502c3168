"""Several nodes that work on one plan. Each takes the stages whose leases are free."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from forgebuild.spec.stage import Stage
from forgebuild.stage.pool.units import UnitBoard
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.errors import ForgeError
from forgebuild.system.lease import live_owner

_SECONDS_FOR_OTHERS = 3


class WorkerIdle(Exception):
    """This node has had nothing to do for so long that it should be given back."""


class Nodes(msgspec.Struct, frozen=True):
    """The nodes of one submission, each named by the process that works on it."""

    count: int
    this: str
    live: Callable[[], set[str]]
    folder: Path  # Which all of them can write.


class Workers:
    def __init__(
        self,
        patience: float,
        nodes: Nodes,
        is_called_off: Callable[[], bool],
        call_off: Callable[[], None],
    ) -> None:
        self.call_off = call_off
        self._patience = patience
        self.nodes = nodes
        self._is_called_off = is_called_off
        self._free_since: dict[str, float] = {}
        self._busy_at = time.monotonic()

    def board(self, stage: Stage, *, is_owner: bool = True) -> UnitBoard:
        """Return where the nodes claim the stage's units."""
        nodes = self.nodes
        folder = nodes.folder / "units" / stage.name
        return UnitBoard(folder, nodes.this, nodes.count, nodes.live, is_owner=is_owner)

    def my_share(
        self, ready: list[Stage], slot_of: Callable[[str], Slot], *, is_idle: bool, is_needed: bool
    ) -> list[Stage]:
        """Take one stage if this node is idle, and more only if no other node takes them."""
        now = time.monotonic()
        if self._is_called_off():
            if is_idle:
                raise ForgeError("another job of this submission failed", "See its log.")
            return []
        free = [stage for stage in ready if not live_owner(slot_of(stage.name).lease)]
        self._free_since = {stage.name: self._free_since.get(stage.name, now) for stage in free}
        has_company = bool(self.nodes.live() - {self.nodes.this})
        if free or is_needed or not is_idle:
            self._busy_at = now
        elif has_company and now - self._busy_at > self._patience:
            raise WorkerIdle
        if not has_company:
            return free
        left = [s for s in free if now - self._free_since[s.name] > _SECONDS_FOR_OTHERS]
        return left or (free[:1] if is_idle else [])
