"""Shares out one stage's units among the nodes that compile it, through a shared folder.

Every node runs the whole build, with the same compile cache. Before it compiles a unit it claims
it, with a symbolic link. The others put that unit off, and later get its object from the cache.
A claim only orders the work: a node that ignores one, or finds no object, compiles the unit itself.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

Claim = Literal["ours", "elsewhere", "done"]

_SECONDS_BETWEEN_LOOKS = 0.25
_LEAST_PATIENCE_SECONDS = 30


class UnitBoard:
    def __init__(
        self,
        folder: Path,
        node: str,
        nodes: int,
        live_nodes: Callable[[], set[str]],
        *,
        is_owner: bool,
    ) -> None:
        self.nodes = nodes  # The most that may take part.
        self._running, self._done = folder / "running", folder / "done"
        self._node = node
        self._live_nodes = live_nodes
        self._is_owner = is_owner  # Whether the stage's result is waiting for this node.
        self._ours: dict[str, float] = {}  # Since when.
        self._awaited: dict[str, float] = {}
        self._longest = 0.0  # Of the compiles seen, in seconds.
        self._claimed: set[str] = set()  # At the last look.
        self._alive: set[str] | None = None
        self._look_at = 0.0

    def is_in_use(self) -> bool:
        """Tell whether any unit has been claimed, which shows that there is work to share."""
        return self._done.exists()

    def remove(self) -> None:
        """Delete the claims. `running` goes first, so that no finished unit is claimed again."""
        for folder in (self._running, self._done.parent):
            shutil.rmtree(folder, ignore_errors=True)

    def claim(self, unit: bytes) -> Claim:
        name, now = _name(unit), time.monotonic()
        if name in self._ours:
            return "ours"
        try:
            claim = self._try(name, now)
        except FileNotFoundError:  # The stage is finished, and its helpers are about to stop.
            claim = "ours" if self._is_owner else "elsewhere"
        except OSError:  # A file server's hiccup.
            claim = "ours"
        if claim == "elsewhere":
            since = self._awaited.setdefault(name, now)
            patience = max(_LEAST_PATIENCE_SECONDS, 3 * self._longest)
            if not self._is_owner or now - since < patience:
                return claim
            claim = "ours"  # The other node is slow, or has died too lately to be known dead.
        since = self._awaited.pop(name, now)
        if claim == "ours":
            self._ours[name] = now
        else:
            self._longest = max(self._longest, now - since)
        return claim

    def release(self, unit: bytes, *, is_done: bool) -> None:
        name = _name(unit)
        if (since := self._ours.pop(name, None)) is None:
            return
        self._longest = max(self._longest, time.monotonic() - since)
        with suppress(OSError):
            if is_done:
                (self._running / name).rename(self._done / name)
            else:
                (self._running / name).unlink()

    def _try(self, name: str, now: float) -> Claim:
        if now >= self._look_at:
            self._look()
            self._look_at = now + _SECONDS_BETWEEN_LOOKS
        if name in self._claimed:
            return "elsewhere"
        if os.path.lexists(self._done / name):
            return "done"
        try:
            (self._running / name).symlink_to(self._node)
        except FileExistsError:
            self._claimed.add(name)
            return "elsewhere"
        return "ours"

    def _look(self) -> None:
        """List the claims once for all the units that wait, which spares the file server."""
        if self._alive is None:
            for folder in (self._running, self._done):
                folder.mkdir(parents=True, exist_ok=True)
        self._claimed = set(os.listdir(self._running))
        before, self._alive = self._alive, self._live_nodes()
        if before != self._alive:
            for name in list(self._claimed):
                with suppress(FileNotFoundError):
                    if os.readlink(self._running / name) not in self._alive:
                        self._claimed.remove(name)
                        (self._running / name).unlink()


def _name(unit: bytes) -> str:
    return hashlib.sha256(unit).hexdigest()[:20]
