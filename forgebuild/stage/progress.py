"""How far a stage is, and its time spent and left. It is kept for `status` and the next attempt."""

import re
import time
from collections.abc import Callable

import msgspec

from forgebuild.stage.compile_cache import Units, count_units
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.activity import Activity
from forgebuild.system.files import read_hint, record_text, replacing

_NINJA_COUNTER = re.compile(r"\s*\[(\d+)/(\d+)\] ")
_CMAKE_PERCENT = re.compile(r"\s*\[ *(\d+)%\] ")
_COMPILE = re.compile(
    r"(?!libtool: )((?=.*? -c ).*\.(c|cc|cpp|cxx|s|S)\b|\s*(CC|CXX)\s+\S+\.l?o$"
    r"|INFO: [\w+-]+(:f\d+)?: \S+\.(c|cc|cpp|cxx|f|f90)$)"  # The last is NumPy's distutils.
)

OnCount = Callable[[int, int | None, str], None]


class Counter:
    """ninja and CMake count for us. With make, count compiles against the recipe's total."""

    def __init__(self, on_count: OnCount, compiled: int, total: int | None) -> None:
        self._on_count = on_count
        self._compiled = compiled
        self._total = total
        self._tool_counts = False

    def read(self, line: str) -> None:
        if found := _NINJA_COUNTER.match(line):
            self._tool_counts = True
            self._on_count(int(found[1]), int(found[2]), "targets")
        elif found := _CMAKE_PERCENT.match(line):
            self._tool_counts = True
            self._on_count(int(found[1]), 100, "%")
        elif not self._tool_counts and _COMPILE.match(line):
            self._compiled += 1
            self._on_count(
                self._compiled, self._total and max(self._total, self._compiled), "files"
            )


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
    units: Units = Units()
    activity: Activity = msgspec.field(default_factory=Activity)


def last_reading(slot: Slot) -> Reading:
    return read_hint(slot.meter, Reading) or Reading()


class Meter:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self.reading = Reading()
        self._since = self._saved = 0.0
        self._counted: float | None = None  # When, if at all in this step.
        self._began = (0.0, 0)  # The time and the count at which this run of the build tool began.

    def start_step(self) -> None:
        units = count_units(self._slot.unit_log)
        self.reading = msgspec.structs.replace(last_reading(self._slot), units=units)
        self._since = time.monotonic()
        self._counted = None

    def count(self, done: int, total: int | None, unit: str) -> None:
        now = time.monotonic()
        units = count_units(self._slot.unit_log, self.reading.units)
        hits = units.cached - self.reading.units.cached
        pace = self._pace_at(now, done, unit, hits)
        if self._counted is None or done < self.reading.done:
            self._began = (now, done)
        left = None
        if total and pace.units:
            left = round(pace.seconds * (total - done) / pace.units, 1)
        since, first = self._began
        if total and hits and done > first:  # Taking the rest from the cache takes time too.
            left = max(left or 0, round((now - since) * (total - done) / (done - first), 1))
        self.reading = Reading(
            self.reading.seconds, done, total, unit, left, pace, units, self.reading.activity
        )
        self._counted = now

    def _pace_at(self, now: float, done: int, unit: str, hits: int) -> Pace:
        last = self.reading
        if self._counted is None:
            # A stop tends to land in the slowest files, so a resumed build keeps its pace.
            return last.pace if unit == last.unit and last.done != last.total else Pace()
        if done < last.done:  # A new run of the build tool, with a pace of its own.
            return Pace()
        if hits and unit != "%":  # What comes from the cache says nothing of a compile's time.
            return last.pace
        return Pace(last.pace.units + done - last.done, last.pace.seconds + now - self._counted)

    def add(self, activity: Activity) -> None:
        self.reading = msgspec.structs.replace(
            self.reading, activity=self.reading.activity + activity
        )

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
