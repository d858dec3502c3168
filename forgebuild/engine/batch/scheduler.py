"""What a scheduler has to be able to say and do."""

import math
import re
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
    """Return the time limit, rounded up to a minute, the least that a scheduler counts."""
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
        """Return the command that queues a job, to start when `after` has ended in any way."""

    def export_options(self, names: Sequence[str]) -> list[str]:
        """Return options for `submit_command` that pass these variables on, where it can."""

    def environment(self) -> dict[str, str]:
        """Return the environment in which its commands run."""

    def job_id(self, reply: str) -> str | None: ...
    def states(self, ids: Sequence[str]) -> dict[str, str]:
        """Return the state of each of these jobs that is still queued or running."""

    def cancel_commands(self, ids: Sequence[str]) -> list[list[str]]: ...

    def spread(self, job: Job) -> str:
        """Return shell text that runs `$unpack` on each node, and sets `$job` and `$here`."""

    def launchers(self, job: Job) -> list[list[str]]:
        """Return the commands that may start MPI's ranks, in the order in which to try them."""


def script_text(scheduler: Scheduler, job: Job, body: Sequence[str]) -> str:
    lines = ["#!/bin/bash", *scheduler.directives(job), "set -euo pipefail", "", *body, ""]
    return "\n".join(lines)


def shell_file(name: str) -> str:
    """Return a part of a job script, without its notes for shellcheck."""
    text = (Path(__file__).with_name("shell") / name).read_text()
    return re.sub(r"(?m)^# shellcheck .*\n", "", text)


def as_word(text: str) -> str:
    """Return one shell word in which `$NAME` is expanded, and nothing else is."""
    word = ""
    for part in filter(None, re.split(r"(\$\w+|\$\{\w+\})", text)):
        is_variable = re.fullmatch(r"\$\w+|\$\{\w+\}", part)
        word += f'"{part}"' if is_variable else shlex.quote(part)
    return word


def ask(argv: Sequence[str], cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run one of the scheduler's commands, and return what it prints."""
    if not shutil.which(argv[0]):
        raise ForgeError(f"{argv[0]} is not on PATH", "Run this on a login node, or add --dry-run.")
    if (done := run_program(argv, cwd=cwd, env=env)).status:
        raise ForgeError(
            f"`{shlex.join(argv)}` failed: {done.complaint}",
            "Check the job's options, such as --queue, --account and --time-limit.",
        )
    return done.stdout


def queue_job(scheduler: Scheduler, script: Path, batch: Batch, after: str | None = None) -> str:
    """Submit a script from its own folder, and return the job's id."""
    argv = scheduler.submit_command(script, batch, after)
    reply = ask(argv, script.parent, scheduler.environment())
    if not (job := scheduler.job_id(reply)):
        raise ForgeError(f"{argv[0]} gave no job id: {reply.strip()}", "See if it was queued.")
    return job


def cancel_jobs(scheduler: Scheduler, ids: Sequence[str]) -> None:
    """Cancel the last job first, so that none starts because the one before it has ended."""
    for argv in scheduler.cancel_commands(ids[::-1]):
        ask(argv, env=scheduler.environment())
