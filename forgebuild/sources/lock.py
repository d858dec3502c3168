"""`forge.lock`: the commit of each git branch or tag, and the files of a stack's pip list."""

import copy
import threading
from collections.abc import Callable
from pathlib import Path

import msgspec

from forgebuild.spec.lock import Pins, Resolution, read_pins
from forgebuild.spec.stage import Repository
from forgebuild.system.files import write_record
from forgebuild.system.secrets import without_secrets

_writing = threading.Lock()


class Lock(msgspec.Struct, frozen=True):
    path: Path
    fallback: Path | None = None  # A mirror's, for what the user's own does not cover.

    def commit(self, source: Repository) -> str | None:
        found = (pins.git.get(_address(source), {}).get(source.ref) for pins in self.all_pins())
        return next(filter(None, found), None)

    def pin_commit(self, source: Repository, commit: str) -> None:
        self._change(
            lambda pins: pins.git.setdefault(_address(source), {}).update({source.ref: commit})
        )

    def pin_resolution(self, stack: str, arch: str, resolution: Resolution) -> None:
        self._change(lambda pins: pins.pip.setdefault(stack, {}).update({arch: resolution}))

    def all_pins(self) -> list[Pins]:
        """Read both files' pins, the user's own first."""
        return [read_pins(path) for path in (self.path, self.fallback) if path and path.exists()]

    def _change(self, change: Callable[[Pins], None]) -> None:
        with _writing:
            before = read_pins(self.path)
            pins = copy.deepcopy(before)
            change(pins)
            if pins != before:
                write_record(self.path, msgspec.to_builtins(pins, order="deterministic"), indent=2)


def _address(source: Repository) -> str:
    return without_secrets(source.written_as or source.url)
