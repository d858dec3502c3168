"""`job-script`: a job that runs a command from a pack. What the user named stays text in it."""

import os
import shlex
from collections.abc import Sequence
from typing import Literal

import msgspec

from forgebuild.engine.batch.scheduler import Job, Scheduler, as_word, script_text, shell_file
from forgebuild.engine.batch.schedulers import SCHEDULERS
from forgebuild.prefix.ship.formats import format_of
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.config import config
from forgebuild.spec.profile import Batch, Profile
from forgebuild.spec.selection import select_profile
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path

_UNPACKED_FORMATS = ("tar", "gzip", "zstd", "squashfs")
# Fujitsu's profilers: fipp samples the whole program, and fapp reads the processor's counters.
_PROFILER_ITEMS = {"fipp": "-Icall,cpupa,mpi", "fapp": "-Icpupa,mpi"}


class Run(msgspec.Struct, frozen=True):
    """What a job runs, and how."""

    pack: str
    command: tuple[str, ...]
    nodes: int = 1
    ranks_per_node: int = 1
    profiler: Literal["fipp", "fapp"] | None = None
    large_pages: bool = False


def run_profile(reference: str | None, scheduler: str | None, settings: Sequence[str]) -> Profile:
    """Return the profile that is named or configured, or else the one named after the scheduler."""
    if not reference and not config().get("profile"):
        file = Catalog().files("profile").get(scheduler or "")
        reference = str(file) if file else None
    return select_profile(reference, settings)


def run_script(run: Run, batch: Batch) -> str:
    assert batch.scheduler
    scheduler, pack = SCHEDULERS[batch.scheduler], real_path(run.pack)
    if (kind := format_of(pack)) not in _UNPACKED_FORMATS:
        raise InputError(f"{pack} is not unpacked, but run by Apptainer", "Use a .tar.zst.")
    if not os.path.isfile(pack):
        raise InputError(f"{pack} is missing", "Write it with `forgebuild pack PREFIX -o FILE`.")
    paths = (pack, real_path("."))
    job = Job("forgebuild-run", batch, paths, run.nodes, run.ranks_per_node, uses_local_disk=True)
    threads = batch.cpus or f"$(( ($(nproc) - 1) / {run.ranks_per_node} + 1 ))"
    body = [
        f"pack={shlex.quote(str(pack))} format={kind}",
        f"nodes={run.nodes} ranks={run.nodes * run.ranks_per_node}",
        f"local={as_word(batch.local_disk) if batch.local_disk else scheduler.LOCAL_DISK}",
        f"unpack={shlex.quote(shell_file('unpack.sh'))}",
        "",
        scheduler.spread(job),
        f"export OMP_NUM_THREADS=${{OMP_NUM_THREADS:-{threads}}}",
        'source "$here/prefix/activate"',
        "",
        *_choose_launcher(scheduler, job, run),
        "",
        *([shell_file("large_pages.sh")] if run.large_pages else []),
        *_launch(run),
    ]
    return script_text(scheduler, job, body)


def _choose_launcher(scheduler: Scheduler, job: Job, run: Run) -> list[str]:
    """Return lines that set `launcher` to the first one that connects the ranks."""
    launchers = [job.batch.launcher] if job.batch.launcher else scheduler.launchers(job)
    if run.nodes * run.ranks_per_node == 1:
        return [f"launcher=({shlex.join(launchers[0])})"]
    trials = [f"connects {shlex.join(launcher)}" for launcher in launchers]
    return [
        f"count_ranks={shlex.quote(shell_file('count_ranks.py'))}",
        shell_file("connect.sh"),
        " ||\n    ".join([*trials, "give_up"]),
    ]


def _launch(run: Run) -> list[str]:
    command = f'"${{launcher[@]}}" {shlex.join(run.command)}'
    if not run.profiler:
        return [command]
    return [
        f'data="$PWD/{run.profiler}-$job"',
        f'echo "To read the profile on a login node: {run.profiler}px -A -d $data" >&2',
        f'{run.profiler} -C -d "$data" {_PROFILER_ITEMS[run.profiler]} {command}',
    ]
