"""Slurm. A job's id is as `sbatch --parsable` prints it: 77, or 77;NAME on another cluster."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from forgebuild.engine.batch.scheduler import Job, ask, shell_file, wall_time
from forgebuild.spec.profile import Batch
from forgebuild.system.errors import InputError

LOCAL_DISK = "${TMPDIR:-/tmp}"
NODES_CAN_CANCEL = True
# The user's settings that would hide our jobs, spare them, or make them other than plain ones.
_MISLEADING = re.compile(r"(SQUEUE|SCANCEL)_.*|SBATCH_(WAIT|ARRAY_INX|ERROR)")
# A job that is submitted from within another would take that one's size for its own.
_OF_THE_PRESENT_JOB = re.compile(r"SLURM_(CPUS_PER|MEM_PER|TRES_PER|CPU_BIND|NTASKS|NPROCS).*")


def directives(job: Job) -> list[str]:
    shape = (f"--nodes={job.nodes}", f"--ntasks-per-node={job.ranks_per_node or 1}")
    options = (f"--job-name={job.name}", *shape, *_resources(job.batch), *job.batch.directives)
    return [f"#SBATCH {option}" for option in options]


def submit_command(script: Path, batch: Batch, after: str | None) -> list[str]:
    """Repeat the script's options, since only the command line outranks $SBATCH_*."""
    options = [*_resources(batch), *(word for line in batch.directives for word in _words(line))]
    # A job that Slurm starts again after a node's failure keeps its log.
    options += [f"--output={script.parent}/%j.log", "--open-mode=append", *batch.submit_options]
    if after:
        # Not `afterok`, which a time-out fails. A job that follows a failure ends by itself.
        number, _, cluster = after.partition(";")
        options += [f"--dependency=afterany:{number}", *_on(cluster)]
    return ["sbatch", "--parsable", *options, str(script)]


def export_options(names: Sequence[str]) -> list[str]:
    """Add these to what jobs inherit, where a site or a user has narrowed that."""
    chosen = os.environ.get("SBATCH_EXPORT", "ALL").split(",")
    if "ALL" in map(str.upper, chosen):
        return []
    others = (word for word in chosen if word.upper() not in ("NONE", "NIL", ""))
    return [f"--export={','.join([*names, *others])}"]


def job_id(reply: str) -> str | None:
    found = re.search(r"(?m)^\d+(;\S+)?$", reply)
    return found[0] if found else None


def states(ids: Sequence[str]) -> dict[str, str]:
    """Ask by user and not by id, since an id that Slurm has forgotten is an error."""
    found = {}
    for cluster in _by_cluster(ids):
        options = ["--all", "--noheader", f"--user={os.getuid()}", "--format=%i %T %N"]
        listing = ask(["squeue", *_on(cluster), *options], env=environment())
        for row in filter(None, map(str.split, listing.splitlines())):
            if (job := f"{row[0]};{cluster}" if cluster else row[0]) in ids:
                found[job] = " on ".join([row[1].lower(), *row[2:]])
    return found


def cancel_commands(ids: Sequence[str]) -> list[list[str]]:
    return [["scancel", *_on(cluster), *numbers] for cluster, numbers in _by_cluster(ids).items()]


def environment() -> dict[str, str]:
    unwanted = (_MISLEADING, _OF_THE_PRESENT_JOB)
    return {n: v for n, v in os.environ.items() if not any(p.fullmatch(n) for p in unwanted)}


def spread(job: Job) -> str:
    return shell_file("slurm.sh")


def launchers(job: Job) -> list[list[str]]:
    """Try the site's default protocol, then the usual two, and then the MPI's own launcher."""
    srun = ["srun", "--kill-on-bad-exit"]
    if job.batch.cpus:  # Not every release of srun inherits it.
        srun.append(f"--cpus-per-task={job.batch.cpus}")
    # Open MPI would bind each rank, with all of its threads, to one core.
    unbound = ["env", "OMPI_MCA_hwloc_base_binding_policy=none"]
    mpiexec = [*unbound, "mpiexec", "-n", str(job.nodes * (job.ranks_per_node or 1))]
    return [srun, [*srun, "--mpi=pmix"], [*srun, "--mpi=pmi2"], mpiexec]


def _resources(batch: Batch) -> list[str]:
    # --exclusive grants a node's cores, and only --mem=0 its memory. Slurm refuses two --mem*.
    names_memory = re.search(
        r"--mem(-per|\b(?!-))", " ".join(batch.directives + batch.submit_options)
    )
    values = {
        "cpus-per-task": batch.cpus,
        "mem": batch.memory or (None if batch.cpus or names_memory else "0"),
        "time": wall_time(batch),
        "partition": batch.queue,
        "account": batch.account,
    }
    options = [f"--{name}={value}" for name, value in values.items() if value]
    return options if batch.cpus else [*options, "--exclusive"]


def _words(directive: str) -> list[str]:
    try:
        return shlex.split(directive, comments=True)
    except ValueError as error:
        raise InputError(f"the directive {directive}: {error}", "Correct its quotes.") from error


def _by_cluster(ids: Sequence[str]) -> dict[str, list[str]]:
    clusters: dict[str, list[str]] = {}
    for number, _, cluster in (job.partition(";") for job in ids):
        clusters.setdefault(cluster, []).append(number)
    return clusters


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []
