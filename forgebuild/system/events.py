"""What the engine tells whoever is watching."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from forgebuild.system.errors import ForgeError


@dataclass(frozen=True)
class StepStarted:
    stage: str
    step: str


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int
    total: int | None
    unit: str
    seconds_left: float | None = None


@dataclass(frozen=True)
class Notice:
    stage: str
    text: str


@dataclass(frozen=True)
class StageIdle:
    """The stage has nothing more to show for now."""

    stage: str


@dataclass(frozen=True)
class StageFinished:
    stage: str
    seconds: float
    reused: bool


@dataclass(frozen=True)
class StageFailed:
    stage: str
    step: str
    error: ForgeError
    log: Path
    excerpt: tuple[str, ...]
    diagnoses: tuple[str, ...]


Event = StepStarted | Progress | Notice | StageIdle | StageFinished | StageFailed
Emit = Callable[[Event], None]
