"""Events on stderr: bars for the build and its running stages, or else timestamped lines."""

import math
import os
import sys
import textwrap
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

from forgebuild.system.events import (
    BuildProgress,
    Emit,
    Event,
    Notice,
    Progress,
    StageFailed,
    StageFinished,
    StageIdle,
    StepStarted,
)
from forgebuild.system.units import duration, size

if TYPE_CHECKING:
    from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 60


@contextmanager
def display() -> Iterator[Emit]:
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    view = _Bars() if is_terminal else _Lines()
    lock, closed = threading.Lock(), threading.Event()

    def emit(event: Event) -> None:
        # A closed terminal or pipe must not cost the build.
        with lock, suppress(OSError):
            view.show(event)

    def keep_clocks_moving() -> None:
        while not closed.wait(1):
            with lock, suppress(OSError):
                view.refresh()

    threading.Thread(target=keep_clocks_moving, daemon=True).start()
    try:
        yield emit
    finally:
        closed.set()
        with lock, suppress(OSError):
            view.close()


def _message(event: Event) -> str | None:
    """Return the line that stays on the screen for this event, if it has one."""
    match event:
        case Notice(stage, text):
            return f"{stage}: {text}"
        case StageFinished(stage, reused=True):
            return f"{stage}: already built"
        case StageFinished(stage, seconds, detail=""):
            return f"{stage}: done in {duration(seconds)}"
        case StageFinished(stage, seconds, detail=detail):
            return f"{stage}: done in {duration(seconds)} ({detail})"
        case StageFailed(stage, step, error, log, excerpt, diagnoses):
            lines = [f"{stage}: {step} failed: {error.message}"]
            lines += [f"  | {line}" for line in excerpt]
            lines += [textwrap.indent(text, "  ") for text in diagnoses]
            lines.append(f"  log: {log}")
            if error.hint:
                lines.append(f"  {error.hint}")
            return "\n".join(lines)
    return None


def _time_left(seconds: float | None) -> str:
    return "" if seconds is None else f", about {duration(seconds)} left"


def _build_line(event: BuildProgress) -> str:
    stages = f"{event.done} of {event.total} stages done"
    return f"{event.stack}: {stages}{_time_left(event.seconds_left)}"


def _stage_line(event: Progress) -> str:
    if event.unit == "B":
        amount = f"{size(event.done)} of {size(event.total)}" if event.total else size(event.done)
    elif event.unit == "%":
        amount = f"{event.done}%"
    elif event.total:
        amount = f"{event.done}/{event.total} {event.unit}"
    else:
        amount = f"{event.done} {event.unit}"
    if event.cached:
        amount += f", {event.cached} from the cache"
    return f"{event.stage}: {amount}{_time_left(event.seconds_left)}"


class _Lines:
    """For a log. Progress is written once a minute, and the build's whenever a stage ends too."""

    def __init__(self) -> None:
        self._last_written: dict[object, float] = {}

    def show(self, event: Event) -> None:
        match event:
            case StepStarted(stage, step):
                self._last_written[stage] = time.monotonic()
                self._write(f"{stage}: {step}")
            case Progress(stage):
                self._last_written.setdefault(stage, time.monotonic())
                self._write_if_due(stage, _stage_line(event))
            case BuildProgress(done=done, total=total) if done < total:
                self._write_if_due(done, _build_line(event))
            case _:
                if text := _message(event):
                    self._write(text)

    def refresh(self) -> None:
        """Do nothing, since lines that are written stay as they are."""

    close = refresh

    def _write_if_due(self, subject: object, text: str) -> None:
        now = time.monotonic()
        if now - self._last_written.get(subject, -math.inf) >= _SECONDS_BETWEEN_LINES:
            self._last_written[subject] = now
            self._write(text)

    def _write(self, text: str) -> None:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)


class _Bars:
    """For a terminal. The first bar is the whole build's, and each running stage has one."""

    def __init__(self) -> None:
        self._bars: dict[str | None, tqdm[NoReturn]] = {}  # By stage.

    def show(self, event: Event) -> None:
        from tqdm import tqdm

        if isinstance(event, StepStarted | StageIdle) and event.stage in self._bars:
            self._bars.pop(event.stage).close()
        if isinstance(event, StepStarted):
            self._open(event.stage, f"{event.stage}: {event.step}")
        elif isinstance(event, BuildProgress) and None in self._bars:
            self._bars[None].set_description_str(_build_line(event))
        elif isinstance(event, BuildProgress):
            self._open(None, _build_line(event))
        elif isinstance(event, Progress) and event.stage in self._bars:
            self._advance(self._bars[event.stage], event)
        elif text := _message(event):
            tqdm.write(text, file=sys.stderr)

    def _open(self, stage: str | None, title: str) -> None:
        from tqdm import tqdm

        self._bars[stage] = tqdm(
            desc=title, bar_format="{desc} [{elapsed}]", leave=False, dynamic_ncols=True, miniters=0
        )

    def refresh(self) -> None:
        for bar in self._bars.values():
            bar.refresh()

    def close(self) -> None:
        for bar in self._bars.values():
            bar.close()

    def _advance(self, bar: "tqdm[NoReturn]", event: Progress) -> None:
        is_first = bar.unit != event.unit
        bar.total, bar.unit, bar.unit_scale = event.total, event.unit, event.unit == "B"
        left = "{remaining}" if event.unit == "B" else "?"
        if event.seconds_left is not None:  # The engine knows where a resumed build started.
            left = bar.format_interval(event.seconds_left)
        bar.postfix = f"{event.cached} from the cache" if event.cached else ""
        bar.bar_format = (
            "{desc} |{bar}| {n_fmt}/{total_fmt} {unit} [{elapsed}, " + left + " left{postfix}]"
            if event.total
            else "{desc} {n_fmt} {unit} [{elapsed}{postfix}]"
        )
        bar.update(event.done - bar.n)
        if is_first:
            bar.refresh()
