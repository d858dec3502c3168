"""Slurm."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from forgebuild.batch.scheduler import Job, ask
from forgebuild.spec.profile import Batch

LOCAL_DISK = "${TMPDIR:-/tmp}"
NODES_CAN_CANCEL = True


def directives(job: Job) -> list[str]:
    batch = job.batch
    values = {
        "job-name": job.name,
        "nodes": job.nodes,
        "ntasks-per-node": job.ranks_per_node or 1,
        "cpus-per-task": batch.cpus,
        "mem": batch.memory,
        "time": job.wall_time,
        "partition": batch.queue,
        "account": batch.account,
    }
    options = [f"--{name}={value}" for name, value in values.items() if value]
    whole = [] if batch.cpus else ["--exclusive"]
    return [f"#SBATCH {option}" for option in (*options, *whole, *batch.directives)]


def submit_command(script: Path, batch: Batch, after: str | None) -> list[str]:
    """Not `afterok`, which a time-out fails. A job that follows a failure ends by itself."""
    dependency = [f"--dependency=afterany:{after}"] if after else []
    output = f"--output={script.parent}/%j.log"
    return ["sbatch", "--parsable", output, *dependency, *batch.submit_options, str(script)]


def job_id(reply: str) -> str | None:
    found = re.search(r"(?m)^(\d+)(;\S+)?$", reply)
    return found[1] if found else None


def states(ids: Sequence[str]) -> dict[str, str]:
    """By user and not by id, since an id that Slurm has forgotten is an error."""
    listing = ask(["squeue", "--noheader", f"--user={os.getuid()}", "--format=%i %T %N"])
    rows = (line.split() for line in listing.splitlines())
    return {row[0]: " on ".join([row[1].lower(), *row[2:]]) for row in rows if row[0] in ids}


def cancel_command(ids: Sequence[str]) -> list[str]:
    return ["scancel", *ids]


def spread(job: Job) -> list[str]:
    each_node = f"srun --nodes={job.nodes} --ntasks={job.nodes} --ntasks-per-node=1"
    return [
        "here=$local/forgebuild-$SLURM_JOB_ID",
        f"trap '{each_node} rm -rf \"$here\"' EXIT",
        f'{each_node} mkdir -p -m 700 "$here"',
        'sbcast --force "$pack" "$here/pack"',
        f'{each_node} --kill-on-bad-exit bash -c "$unpack" unpack "$here/pack" "$here"',
    ]


def launcher(job: Job) -> list[str]:
    """Not every release of srun inherits the CPUs per task."""
    cpus = [f"--cpus-per-task={job.batch.cpus}"] if job.batch.cpus else []
    return ["srun", "--kill-on-bad-exit", *cpus]
