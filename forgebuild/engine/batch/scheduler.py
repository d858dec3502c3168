"""What a scheduler has to be able to say and do."""

import math
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import msgspec

from forgebuild.spec.profile import Batch
from forgebuild.system.errors import ForgeError
from forgebuild.system.programs import run_program
from forgebuild.system.units import seconds_in


class Job(msgspec.Struct, frozen=True):
    name: str
    batch: Batch
    paths: tuple[Path, ...]  # What it reads or writes on shared storage.
    nodes: int = 1
    ranks_per_node: int | None = None  # None for a job that is no MPI job.
    uses_local_disk: bool = False


def wall_time(batch: Batch) -> str:
    """Rounded up to a minute, the least that a scheduler counts."""
    minutes = max(1, math.ceil((seconds_in(batch.time_limit) or 0) / 60))
    return f"{minutes // 60:02}:{minutes % 60:02}:00"


class Scheduler(Protocol):
    @property
    def LOCAL_DISK(self) -> str:
        """Where a node's own disk usually is, as a shell word."""

    @property
    def NODES_CAN_CANCEL(self) -> bool: ...

    def directives(self, job: Job) -> list[str]: ...

    def submit_command(self, script: Path, batch: Batch, after: str | None) -> list[str]:
        """A job that has an `after` starts when that one has ended, timed out or not."""

    def export_options(self, names: Sequence[str]) -> list[str]:
        """Options for `submit_command` that pass these variables on, where it can."""

    def environment(self) -> dict[str, str]:
        """The one in which its commands run."""

    def job_id(self, reply: str) -> str | None: ...
    def states(self, ids: Sequence[str]) -> dict[str, str]:
        """Of those that are still queued or running."""

    def cancel_commands(self, ids: Sequence[str]) -> list[list[str]]: ...

    def spread(self, job: Job) -> list[str]:
        """Shell lines that bring `$pack` to the nodes, and run `$unpack` once on each."""

    def launcher(self, job: Job) -> list[str]: ...


def ask(argv: Sequence[str], cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run one of the scheduler's commands, and return what it prints."""
    if not shutil.which(argv[0]):
        raise ForgeError(f"{argv[0]} is not on PATH", "Run this on a login node, or add --dry-run.")
    if (done := run_program(argv, cwd=cwd, env=env)).status:
        raise ForgeError(
            f"`{shlex.join(argv)}` failed: {done.complaint}",
            "Check --queue, --account, --time-limit, --cpus and --memory.",
        )
    return done.stdout


def cancel_jobs(scheduler: Scheduler, ids: Sequence[str]) -> None:
    """The last goes first, so that none starts because the one before it has ended."""
    for argv in scheduler.cancel_commands(ids[::-1]):
        ask(argv, env=scheduler.environment())
