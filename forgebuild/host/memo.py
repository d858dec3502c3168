"""Probes' answers, kept for as long as what they probed is the same."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from forgebuild.host.driver import Driver
from forgebuild.system.files import data_digest, read_or_none, write_record

Answer = TypeVar("Answer")

# A file that changes twice within one tick of its clock would look unchanged.
_SETTLED_NS = 2 * 10**9


class _KeptAnswer(msgspec.Struct, frozen=True):
    files: tuple[str, ...]
    identity: str
    answer: Any


class Memo(msgspec.Struct, frozen=True):
    """The kept answers of the probes that run with one compiler, in one environment."""

    folder: Path | None  # None if there is no state folder yet.
    env: Mapping[str, str]
    driver: Driver
    toolchain: Path | None = None  # The folder of the profile's own.

    def recall(
        self,
        question: object,
        kind: type[Answer],
        probe: Callable[[], tuple[Answer, Iterable[str] | None]],
    ) -> Answer:
        """Return the kept answer if it still holds, and otherwise run `probe`.

        That gives its answer and the paths that decided it, or None if it must not be kept.
        A path that does not exist counts too, since a new file there would change the answer.
        """
        if not (self.folder and self.driver.files):
            return probe()[0]
        file = self.folder / f"{data_digest([question, self.env['CC']])[:16]}.json"
        entry = read_or_none(file, _KeptAnswer)
        if entry and entry.identity == self._identity(self._states(entry.files)):
            with suppress(msgspec.ValidationError):
                return msgspec.convert(entry.answer, kind)
        started = time.time_ns()
        answer, paths = probe()
        if paths is not None:
            states = self._states(files := tuple(paths))
            if all(state[-1] < started - _SETTLED_NS for state in states.values() if state):
                with suppress(OSError):  # The state folder may be another user's.
                    write_record(file, _KeptAnswer(files, self._identity(states), answer))
        return answer

    def _states(self, files: Iterable[str]) -> dict[str, tuple[int, ...]]:
        return {path: _state(path) for path in (*self.driver.files, *files)}

    def _identity(self, states: dict[str, tuple[int, ...]]) -> str:
        env = {name: value for name, value in self.env.items() if name != "TMPDIR"}
        return data_digest([env, self.driver, states])


def _state(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
