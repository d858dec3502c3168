"""How far a stage is, and its time spent and left. It is kept for `status` and the next attempt."""

import re
import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from forgebuild.stage.compile_cache import Units, count_units
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.activity import Activity
from forgebuild.system.files import read_or_none, write_unsynced

# Where ninja first remakes its own file, that has a count of its own.
_NINJA_COUNTER = re.compile(r"\s*\[(\d+)/(\d+)\] (?!Re-running CMake|Re-checking|Regenerating b)")
_CMAKE_PERCENT = re.compile(r"\s*\[ *(\d+)%\] ")
_COMPILE = re.compile(
    r"(?!libtool: )((?=.*? -c ).*\.(c|cc|cpp|cxx|s|S)\b|\s*(CC|CXX)\s+\S+\.l?o$"
    r"|INFO: [\w+-]+(:f\d+)?: \S+\.(c|cc|cpp|cxx|f|f90)$)"  # The last is NumPy's distutils.
)

OnCount = Callable[[int, int | None, str], None]


class ProgressReader:
    """Reads the counts of ninja and CMake. With make, it counts compiles against the recipe's."""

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
    fewest_left: int | None = None  # The fewest that were ever still to do.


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
    return read_or_none(slot.meter, Reading) or Reading()


class Meter:
    def __init__(self, slot: Slot, expected_seconds: float) -> None:
        self._slot = slot
        self._expected_seconds = expected_seconds  # By the recipe. Zero if it does not say.
        self.reading = Reading()
        self._since = self._saved = 0.0
        self._counted: float | None = None  # When, if at all in this step.

    def start_step(self, step: str) -> None:
        if step == "patch":  # A fresh tree counts from zero, at the pace of the last.
            self.reading = replace(last_reading(self._slot), done=0, units=Units())
        elif not self._since:
            self.reading = replace(last_reading(self._slot), units=count_units(self._slot.unit_log))
        self._since = time.monotonic()
        self._saved = self._saved or self._since
        self._counted = None

    def count(self, done: int, total: int | None, unit: str) -> None:
        now = time.monotonic()
        pace = self._pace_at(now, done, total - done if total else None, unit)
        units = count_units(self._slot.unit_log, self.reading.units)
        left = self._seconds_left(pace, units)
        self.reading = Reading(
            self.reading.seconds, done, total, unit, left, pace, units, self.reading.activity
        )
        self._counted = now

    def _seconds_left(self, pace: Pace, units: Units) -> float | None:
        """Trust the pace more as more is done, since the first targets may be the smallest."""
        if not pace.units or pace.fewest_left is None:
            return None
        by_pace = pace.seconds * pace.fewest_left / pace.units
        if not self._expected_seconds or units.cached > units.compiled:
            return round(by_pace, 1)
        by_recipe = max(by_pace, self._expected_seconds - pace.seconds)
        done = pace.units / (pace.units + pace.fewest_left)
        return round(done * by_pace + (1 - done) * by_recipe, 1)

    def _pace_at(self, now: float, done: int, to_do: int | None, unit: str) -> Pace:
        """Return the pace, which stands still while a resumed build catches up with the last."""
        last, pace = self.reading, self.reading.pace
        starts_over = done < last.done and self._counted is not None
        if to_do is None or pace.fewest_left in (None, 0) or unit != last.unit or starts_over:
            return Pace(fewest_left=to_do)  # A new run of a build tool has a pace of its own.
        if to_do >= (pace.fewest_left or 0):
            return pace
        if self._counted is None:
            return replace(pace, fewest_left=to_do)
        return Pace(pace.units + done - last.done, pace.seconds + now - self._counted, to_do)

    def add(self, activity: Activity) -> None:
        self.reading = replace(self.reading, activity=self.reading.activity + activity)

    def tick(self) -> None:
        """Count the time that has passed, and write the reading about once a second."""
        now = time.monotonic()
        self.reading = replace(self.reading, seconds=self.reading.seconds + now - self._since)
        self._since = now
        if now - self._saved >= 1:
            self._saved = now
            write_unsynced(self._slot.meter, self.reading)
