"""One job of a submission, seen from inside."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from forgebuild.engine.batch.scheduler import cancel_jobs
from forgebuild.engine.batch.submission import Submission
from forgebuild.engine.workers import Nodes, WorkerIdle, Workers
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.lease import lease, live_owner
from forgebuild.system.stop import Stop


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

    def begin_once(self, action: Callable[[], None], stop: Stop) -> None:
        """Of all the submission's jobs, the first does this, before any of them goes on."""
        begun = self.submission.folder / "begun"
        with lease(begun.with_suffix(".lease"), stop, lambda owner: None):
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
        """Tells the jobs that follow how this one ended."""
        number = 1 + self._jobs_begun(self.chain)
        self._file(f"job-{number}").touch()
        try:
            with lease(self._file("lease"), stop, lambda owner: None):
                yield
        except WorkerIdle:
            self._file("retired").touch()
            self._drop_waiting_jobs(only_chain=self.chain)
            raise
        except Stopped as stopped:
            record = self.submission.record
            if number < record.jobs_per_chain:
                stopped.hint = (
                    f"The next job continues: this was {number} of {record.jobs_per_chain}."
                )
            else:
                stopped.hint = f"This was the chain's last job. To continue, run: {record.command}"
            raise
        except Exception:
            self.submission.end("failed")
            self._drop_waiting_jobs()
            raise
        self.submission.end("done")
        self._drop_waiting_jobs()

    def _jobs_begun(self, chain: int) -> int:
        return len(list(self.submission.folder.glob(f"chain-{chain}.job-*")))

    def _drop_waiting_jobs(self, only_chain: int | None = None) -> None:
        """Where a compute node may do this. Elsewhere they start, and end at once."""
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
