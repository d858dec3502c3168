"""One attempt at a stage: the step that it is in, kept in the journal and the log."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from forgebuild.engine.jobs import JobPool
from forgebuild.engine.ledger import Ledger
from forgebuild.engine.output import OutputReader
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import Emit, Notice, Progress, StepStarted
from forgebuild.system.files import flush_file_system
from forgebuild.system.process import Supervisor
from forgebuild.system.stop import Stop


class Attempt:
    def __init__(self, stage: Stage, ledger: Ledger, pool: JobPool, emit: Emit, stop: Stop) -> None:
        self.stage = stage
        self.ledger = ledger
        self.slot = ledger.slots[stage.name]
        self.pool = pool
        self.stop = stop
        self.current_step = "fetch"
        self.output = OutputReader(stage.name, emit, counts=False)
        self._emit = emit

    def announce(self, step: str) -> None:
        self.stop.check()
        self.current_step = step
        self.output = OutputReader(self.stage.name, self._emit, counts=step == "build")
        self._emit(StepStarted(self.stage.name, step))
        self.log(f"== {time.strftime('%Y-%m-%d %H:%M:%S')} {self.stage.name}: {step}")

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """The start is durable before anything is touched, and the end after all that was."""
        self.announce(name)
        self.slot.save(self.slot.journal().marked(name, "started"))
        try:
            yield
        except Stopped:
            raise
        except ForgeError:
            self.slot.save(self.slot.journal().marked(name, "failed"))
            raise
        if name in ("patch", "configure", "build"):  # The others are redone, or flush themselves.
            flush_file_system(self.slot.root)
        self.slot.save(self.slot.journal().marked(name, "done"))

    def supervisor(self, on_tick: Callable[[], None] = lambda: None) -> Supervisor:
        return Supervisor(str(self.slot.root), self.slot.log, self.stop, self.output.read, on_tick)

    def fetch(self, *, update: bool = False) -> None:
        for placed in self.stage.sources:
            self.ledger.fetcher.fetch(placed.source, self._on_bytes, update=update)

    def say(self, text: str) -> None:
        self._emit(Notice(self.stage.name, text))
        self.log(f"== {text}")

    def log(self, text: str) -> None:
        self.slot.root.mkdir(parents=True, exist_ok=True)
        with self.slot.log.open("ab") as log:
            log.write(os.fsencode(f"{text}\n"))

    def _on_bytes(self, done: int, total: int | None) -> None:
        self.stop.check()
        self._emit(Progress(self.stage.name, done, total, "B"))
