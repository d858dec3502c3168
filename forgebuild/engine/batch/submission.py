"""One `submit`: a chain of jobs for each node, all queued beforehand, and how it ended.

Compute nodes may be unable to reach the scheduler, so jobs tell each other through files.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from forgebuild.engine.batch.scheduler import Scheduler, cancel_jobs, queue_job
from forgebuild.engine.batch.schedulers import SCHEDULERS
from forgebuild.spec.fields import SchedulerName
from forgebuild.spec.profile import Batch
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import read_or_none, write_durably, write_record
from forgebuild.system.home import Home
from forgebuild.system.secrets import masked

SubmissionOutcome = Literal["done", "failed", "cancelled"]
# How a job may have ended. One that is "stopped" reached its time limit or got a signal.
JOB_ENDINGS = ("finished", "stopped", "failed", "cancelled", "killed", "not needed")


class SubmissionRecord(msgspec.Struct, frozen=True):
    stack: str
    scheduler: SchedulerName
    command: str  # The one that submits it again.
    jobs_per_chain: int
    chains: tuple[tuple[str, ...], ...]  # The ids of each one's jobs.


class _Ending(msgspec.Struct, frozen=True):
    outcome: SubmissionOutcome
    cause: str = ""  # Of a failure.


class Submission(msgspec.Struct, frozen=True):
    folder: Path

    @classmethod
    def new(cls, home: Home, stack: str) -> "Submission":
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        return cls(home.submissions / f"{stamp}-{time.time_ns() % 10**9:09}-{stack}")

    @classmethod
    def all(cls, home: Home, stack: str | None = None) -> list["Submission"]:
        """Return a stack's submissions, or every stack's, with the newest last."""
        found = map(cls, sorted(home.submissions.glob("*")))
        return [
            each for each in found if (record := each._read()) and stack in (None, record.stack)
        ]

    @property
    def record(self) -> SubmissionRecord:
        if not (record := self._read()):
            raise ForgeError(f"the submission {self.folder} is gone", "Submit it again.")
        return record

    @property
    def scheduler(self) -> Scheduler:
        return SCHEDULERS[self.record.scheduler]

    @property
    def outcome(self) -> SubmissionOutcome | None:
        ending = read_or_none(self.folder / "ending.json", _Ending)
        return ending.outcome if ending else None

    @property
    def cause(self) -> str:
        ending = read_or_none(self.folder / "ending.json", _Ending)
        return ending.cause if ending else ""

    @property
    def copies(self) -> Path:
        """The folder that holds the user's files as they were when they were submitted."""
        return self.folder / "submitted"

    def job_file(self, chain: int, number: int) -> Path:
        """Return the file that a job makes when it begins, and in which it says how it ended."""
        return self.folder / f"chain-{chain}.job-{number}"

    def job_states(self) -> dict[str, str]:
        """Return each job's state: the scheduler's while it has the job, and then how it ended."""
        try:
            active: dict[str, str] | None = self.active_jobs()
        except ForgeError:
            active = None
        states = {}
        for chain, jobs in enumerate(self.record.chains, 1):
            for number, job in enumerate(jobs, 1):
                if active and job in active:
                    states[job] = active[job]
                else:
                    states[job] = self._ending(chain, number, is_gone=active is not None)
        return states

    def _ending(self, chain: int, number: int, *, is_gone: bool) -> str:
        file = self.job_file(chain, number)
        if file.exists() and (ending := file.read_text()):
            return ending
        if not is_gone:
            return "unknown"
        if file.exists():
            return "cancelled" if self.outcome == "cancelled" else "killed"
        is_retired = (self.folder / f"chain-{chain}.retired").exists()
        return "not needed" if is_retired or self.outcome in ("done", "failed") else "cancelled"

    def script(self, chain: int) -> Path:
        return self.folder / f"chain-{chain}.sh"

    def end(self, outcome: SubmissionOutcome, cause: str = "") -> None:
        if not self.outcome:
            write_record(self.folder / "ending.json", _Ending(outcome, masked(cause)))

    def active_jobs(self) -> dict[str, str]:
        return self.scheduler.states([job for chain in self.record.chains for job in chain])

    def cancel(self) -> list[str]:
        if ids := list(self.active_jobs()):
            self.end("cancelled")  # First, so that a job which starts meanwhile does nothing.
            cancel_jobs(self.scheduler, ids)
        return ids

    def queue(self, record: SubmissionRecord, scripts: list[str], batch: Batch) -> Iterator[str]:
        """Queue the jobs and yield their ids. All first jobs go first, to start together."""
        chains: list[list[str]] = [[] for _ in scripts]
        self._write(record)
        for number, text in enumerate(scripts, 1):
            write_durably(self.script(number), text, may_hold_secrets=True)
        try:
            for _ in range(record.jobs_per_chain):
                for number, chain in enumerate(chains, 1):
                    after = chain[-1] if chain else None
                    chain.append(queue_job(self.scheduler, self.script(number), batch, after))
                    self._write(msgspec.structs.replace(record, chains=tuple(map(tuple, chains))))
                    yield chain[-1]
        except ForgeError as error:
            if not any(chains):
                self.end("failed", error.message)
                raise
            if not self.outcome:  # Otherwise it is already over, and the rest is not needed.
                error.hint += " The jobs that were queued stay; `forgebuild cancel` ends them."
                raise

    def _read(self) -> SubmissionRecord | None:
        with suppress(PermissionError):  # Another user's, which holds a secret.
            return read_or_none(self.folder / "submission.json", SubmissionRecord)
        return None

    def _write(self, record: SubmissionRecord) -> None:
        write_record(self.folder / "submission.json", record, indent=1)
