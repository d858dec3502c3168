"""A stage's time spent and time left, kept on disk for `status` and for the next attempt."""

import time

import msgspec

from forgebuild.engine.slot import Slot
from forgebuild.system.files import read_hint, record_text, replacing


class Reading(msgspec.Struct, frozen=True):
    seconds: float = 0  # Over all attempts at this build.
    done: int = 0
    total: int | None = None
    unit: str = ""
    seconds_left: float | None = None  # In the build step.


def last_reading(slot: Slot) -> Reading:
    return read_hint(slot.meter, Reading) or Reading()


class Meter:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self.reading = Reading()
        self._since = self._saved = 0.0
        self._first_count: tuple[float, int] | None = None

    def start_step(self) -> None:
        self.reading = last_reading(self._slot)
        self._since = time.monotonic()
        self._first_count = None

    def count(self, done: int, total: int | None, unit: str) -> None:
        now = time.monotonic()
        # A counter that falls belongs to a new run of the build tool, with a pace of its own.
        if self._first_count is None or done < self.reading.done:
            self._first_count = (now, done)
        then, done_then = self._first_count
        left = None
        if total and done > done_then:
            left = round((now - then) * (total - done) / (done - done_then), 1)
        self.reading = Reading(self.reading.seconds, done, total, unit, left)

    def tick(self) -> None:
        if time.monotonic() - self._saved >= 1:
            self.save()

    def save(self) -> None:
        now = time.monotonic()
        seconds = round(self.reading.seconds + now - self._since, 2)
        self.reading = msgspec.structs.replace(self.reading, seconds=seconds)
        self._since = self._saved = now
        with replacing(self._slot.meter) as scratch:
            scratch.write_text(record_text(self.reading))
