"""What the engine tells whoever is watching."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from forgebuild.system.errors import ForgeError
from forgebuild.system.stop import Stop


class StepStarted(msgspec.Struct, frozen=True):
    stage: str
    step: str


class Progress(msgspec.Struct, frozen=True):
    stage: str
    done: int
    total: int | None
    unit: str
    seconds_left: float | None = None
    cached: int = 0  # Units that came from the compile cache.


class BuildProgress(msgspec.Struct, frozen=True):
    """How many of the stages that a build has to do are done."""

    stack: str
    done: int
    total: int
    seconds_left: float | None


class Notice(msgspec.Struct, frozen=True):
    stage: str
    text: str


class StageIdle(msgspec.Struct, frozen=True):
    """The stage has nothing more to show for now."""

    stage: str


class StageFinished(msgspec.Struct, frozen=True):
    stage: str
    seconds: float
    reused: bool
    detail: str = ""


class StageFailed(msgspec.Struct, frozen=True):
    stage: str
    step: str
    error: ForgeError
    log: Path
    excerpt: tuple[str, ...]
    diagnoses: tuple[str, ...]


Event = StepStarted | Progress | BuildProgress | Notice | StageIdle | StageFinished | StageFailed
Emit = Callable[[Event], None]
Say = Callable[[str], None]
OnBytes = Callable[[int, int | None], None]  # Gets a download's bytes so far, and its total.


def download_progress(stage: str, emit: Emit, stop: Stop) -> OnBytes:
    """Return what shows how far a download is, and ends it on a request to stop."""

    def on_bytes(done: int, total: int | None) -> None:
        stop.check()
        emit(Progress(stage, done, total, "B"))

    return on_bytes
