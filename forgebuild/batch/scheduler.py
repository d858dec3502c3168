"""What a scheduler has to be able to say and do."""

import math
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import msgspec

from forgebuild.spec.profile import Batch
from forgebuild.system.errors import ForgeError
from forgebuild.system.units import seconds_in


class Job(msgspec.Struct, frozen=True):
    name: str
    batch: Batch
    paths: tuple[Path, ...]  # What it reads or writes on shared storage.
    nodes: int = 1
    ranks_per_node: int | None = None  # None for a job that is no MPI job.
    uses_local_disk: bool = False

    @property
    def wall_time(self) -> str:
        """Rounded up to a minute, the least that a scheduler counts."""
        minutes = max(1, math.ceil((seconds_in(self.batch.time_limit) or 0) / 60))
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

    def job_id(self, reply: str) -> str | None: ...
    def states(self, ids: Sequence[str]) -> dict[str, str]:
        """Of those that are still queued or running."""

    def cancel_command(self, ids: Sequence[str]) -> list[str]: ...

    def spread(self, job: Job) -> list[str]:
        """Shell lines that bring `$pack` to the nodes, and run `$unpack` once on each."""

    def launcher(self, job: Job) -> list[str]: ...


def ask(argv: Sequence[str], cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, errors="replace")
    except FileNotFoundError as error:
        raise ForgeError(
            f"{argv[0]} is not on PATH", "Run this on a login node, or add --dry-run."
        ) from error
    if done.returncode:
        said = (done.stderr or done.stdout).strip()
        raise ForgeError(
            f"`{shlex.join(argv)}` failed: {said}", "Check --queue, --account and --time-limit."
        )
    return done.stdout
