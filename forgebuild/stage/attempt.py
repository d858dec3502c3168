"""One attempt at a stage, under its slot's lease: its current step, its log and its progress."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from forgebuild.stage.input import StageInput
from forgebuild.stage.output import OutputReader
from forgebuild.stage.progress import Meter, ProgressReader
from forgebuild.stage.workdir.journal import JournalWriter, holding
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import Notice, Progress, StepStarted, download_progress
from forgebuild.system.lease import Busy, Owner
from forgebuild.system.process import Supervisor
from forgebuild.system.secrets import masked


class Attempt:
    def __init__(self, given: StageInput, writer: JournalWriter) -> None:
        self.given = given
        self.services = given.services
        self.task = given.task
        self.stage = given.task.stage
        self.writer = writer
        self.current_step = "fetch"
        self.output = OutputReader()
        self.output_start = 0  # Where in the log that output begins.
        cpu_seconds = 60 * (self.stage.build.cpu_minutes or 0)
        self.meter = Meter(writer.slot, cpu_seconds / self.services.pool.size)

    @property
    def slot(self) -> Slot:
        return self.writer.slot

    def announce(self, step: str) -> None:
        self.services.stop.check()
        self.current_step = step
        self.services.emit(StepStarted(self.stage.name, step))
        self.log(f"== {time.strftime('%Y-%m-%d %H:%M:%S')} {self.stage.name}: {step}")

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Run a step, whose start is in the journal before anything is touched."""
        self.announce(name)
        self.writer.mark(name, "started")
        self.meter.start_step(name)
        try:
            yield
        except Stopped:
            raise
        except ForgeError:
            self.writer.mark(name, "failed")
            raise
        if not self.writer.journal.is_done(name):
            self.writer.mark(name, "done")
        self.meter.tick()

    def supervisor(
        self,
        on_tick: Callable[[], None] = lambda: None,
        on_line: Callable[[str], None] | None = None,
    ) -> Supervisor:
        """Return what runs the commands of one step or check, and reads their output."""
        self.output = OutputReader()
        self.output_start = self.slot.log.stat().st_size if self.slot.log.exists() else 0
        before = self.meter.reading
        compiled = before.done if before.unit == "files" else 0
        counter = ProgressReader(self._on_count, compiled, self.stage.build.compiles)

        def read(line: str) -> None:
            if on_line:
                on_line(line)
            self.output.read(line)
            if self.current_step == "build":
                counter.read(line)

        def tick() -> None:
            on_tick()
            self.meter.add(self.services.pool.take_activity(self.stage.name))
            self.meter.tick()

        return Supervisor(str(self.slot.root), self.slot.log, self.services.stop, read, tick)

    def fetch(self) -> None:
        on_bytes = download_progress(self.stage.name, self.services.emit, self.services.stop)
        for placed in self.stage.sources:
            self.services.fetcher.fetch(placed.source, on_bytes)

    def say(self, text: str) -> None:
        self.services.emit(Notice(self.stage.name, text))
        self.log(f"== {text}")

    def log(self, text: str) -> None:
        self.slot.root.mkdir(parents=True, exist_ok=True)
        with self.slot.log.open("ab") as log:
            log.write(os.fsencode(masked(f"{text}\n")))

    def _on_count(self, done: int, total: int | None, unit: str) -> None:
        self.meter.count(done, total, unit)
        left, cached = self.meter.reading.seconds_left, self.meter.reading.units.cached
        self.services.emit(Progress(self.stage.name, done, total, unit, left, cached))


@contextmanager
def attempting(given: StageInput) -> Iterator[Attempt]:
    """Take the slot's lease. Raises `Busy` if it is held and this run gives way."""
    services = given.services

    def on_wait(owner: Owner) -> None:
        if services.gives_way:
            raise Busy
        services.emit(Notice(given.task.stage.name, f"waiting for {owner}"))

    with holding(given.locate_slot, services.stop, on_wait) as writer:
        yield Attempt(given, writer)
