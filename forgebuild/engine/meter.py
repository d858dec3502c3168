"""A stage's time spent and time left, kept on disk for `status` and for the next attempt."""

import time

import msgspec

from forgebuild.engine.slot import Slot
from forgebuild.system.files import read_hint, record_text, replacing


class Pace(msgspec.Struct, frozen=True):
    """So many units of the counter took so long."""

    units: int = 0
    seconds: float = 0


class Reading(msgspec.Struct, frozen=True):
    seconds: float = 0  # Over all attempts at this build.
    done: int = 0
    total: int | None = None
    unit: str = ""
    seconds_left: float | None = None  # In the build step.
    pace: Pace = Pace()


def last_reading(slot: Slot) -> Reading:
    return read_hint(slot.meter, Reading) or Reading()


class Meter:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self.reading = Reading()
        self._since = self._saved = 0.0
        self._counted: float | None = None  # When, if at all in this step.

    def start_step(self) -> None:
        self.reading = last_reading(self._slot)
        self._since = time.monotonic()
        self._counted = None

    def count(self, done: int, total: int | None, unit: str) -> None:
        now = time.monotonic()
        pace = self._pace_at(now, done, unit)
        left = None
        if total and pace.units:
            left = round(pace.seconds * (total - done) / pace.units, 1)
        self.reading = Reading(self.reading.seconds, done, total, unit, left, pace)
        self._counted = now

    def _pace_at(self, now: float, done: int, unit: str) -> Pace:
        last = self.reading
        if self._counted is None:
            # A stop tends to land in the slowest files, so a resumed build keeps its pace.
            return last.pace if unit == last.unit and last.done != last.total else Pace()
        if done < last.done:  # A new run of the build tool, with a pace of its own.
            return Pace()
        return Pace(last.pace.units + done - last.done, last.pace.seconds + now - self._counted)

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
