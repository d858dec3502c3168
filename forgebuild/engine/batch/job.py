"""One job of a submission, seen from inside."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.engine.batch.scheduler import cancel_jobs
from forgebuild.engine.batch.snapshot import return_lock
from forgebuild.engine.batch.submission import Submission
from forgebuild.engine.build import build
from forgebuild.engine.options import BuildOptions
from forgebuild.engine.request import Request
from forgebuild.engine.workers import Nodes, WorkerIdle, Workers
from forgebuild.stage.workdir.journal import holding
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import Emit, Notice
from forgebuild.system.lease import lease, live_owner
from forgebuild.system.stop import Stop
from forgebuild.system.units import seconds_in


class BatchJob(msgspec.Struct, frozen=True):
    submission: Submission
    chain: int

    @classmethod
    def of(cls, script: str) -> "BatchJob":
        path = Path(script)
        return cls(Submission(path.parent), int(path.stem.rpartition("-")[2]))

    def reason_to_leave(self) -> str | None:
        if (outcome := self.submission.outcome) == "failed":
            raise ForgeError("an earlier job of this submission failed", "See its log.")
        if outcome:
            return f"the submission is {outcome}"
        return "the other nodes do the rest" if self._file("retired").exists() else None

    def fail_early(self, cause: str) -> None:
        """End the submission, since this job could not even read its stack."""
        if not self.submission.outcome:
            number = 1 + self._jobs_begun(self.chain)
            self.submission.job_file(self.chain, number).write_text("failed")
            self.submission.end("failed", cause)

    def begin_once(self, action: Callable[[], None], stop: Stop) -> None:
        """Do this in the first of the submission's jobs, before any of them goes on."""
        begun = self.submission.folder / "begun"
        with lease(begun.with_suffix(".lease"), stop):
            if not begun.exists():
                action()
                begun.touch()

    def workers(self, patience: float) -> Workers:
        folder = self.submission.folder

        def live() -> set[str]:
            return {str(o) for o in map(live_owner, folder.glob("chain-*.lease")) if o}

        def is_called_off() -> bool:
            return self.submission.outcome in ("failed", "cancelled")

        count = len(list(folder.glob("chain-*.sh")))
        nodes = Nodes(count, str(live_owner(self._file("lease"))), live, folder)
        return Workers(patience, nodes, is_called_off, lambda: self.submission.end("failed"))

    @contextmanager
    def working(self, stop: Stop) -> Iterator[None]:
        """Run the block as this job, and tell `status` and the jobs that follow how it ended."""
        number = 1 + self._jobs_begun(self.chain)
        (ending := self.submission.job_file(self.chain, number)).touch()
        try:
            with lease(self._file("lease"), stop):
                yield
        except WorkerIdle:
            ending.write_text("finished")
            self._file("retired").touch()
            self._drop_waiting_jobs(only_chain=self.chain)
            raise
        except Stopped as stopped:
            is_cancelled = self.submission.outcome == "cancelled"
            ending.write_text("cancelled" if is_cancelled else "stopped")
            record = self.submission.record
            if number < record.jobs_per_chain:
                stopped.hint = (
                    f"The next job continues: this was {number} of {record.jobs_per_chain}."
                )
            else:
                stopped.hint = f"This was the chain's last job. To continue, run: {record.command}"
            raise
        except Exception as error:
            self.submission.end("failed", str(error))
            ending.write_text("failed")
            self._drop_waiting_jobs()
            raise
        self.submission.end("done")
        ending.write_text("finished")
        self._drop_waiting_jobs()

    def _jobs_begun(self, chain: int) -> int:
        return len(list(self.submission.folder.glob(f"chain-{chain}.job-*")))

    def _drop_waiting_jobs(self, only_chain: int | None = None) -> None:
        """Cancel them, where a compute node may do that. Elsewhere they start, and end at once."""
        later = [
            job
            for chain, jobs in enumerate(self.submission.record.chains, 1)
            if only_chain in (None, chain)
            for job in jobs[self._jobs_begun(chain) :]
        ]
        if later and self.submission.scheduler.NODES_CAN_CANCEL:
            with suppress(ForgeError):
                cancel_jobs(self.submission.scheduler, later)

    def _file(self, suffix: str) -> Path:
        return self.submission.folder / f"chain-{self.chain}.{suffix}"


def build_as_job(
    request: Request, options: BuildOptions, script: str, emit: Emit, stop: Stop
) -> None:
    job, name = BatchJob.of(script), request.plan.name
    if reason := job.reason_to_leave():
        emit(Notice(name, f"nothing to do: {reason}"))
        return
    try:
        with job.working(stop):
            patience = seconds_in(request.plan.profile.batch.patience) or 0
            job.begin_once(lambda: _begin_rebuilds(request, options, stop), stop)
            build(request, replace(options, rebuild=()), emit, stop, job.workers(patience))
            return_lock(request.selection.lock, job.submission.copies)
    except WorkerIdle:
        emit(Notice(name, "giving this node back: all that can be built now is in other hands"))


def _begin_rebuilds(request: Request, options: BuildOptions, stop: Stop) -> None:
    """Mark the stages of --rebuild, so that whichever job takes one up builds it again."""
    state = request.state()
    for name in options.rebuild:
        with holding(partial(state.slot, name), stop) as writer:
            writer.begin_rebuild()
