"""PJM, the scheduler of Fugaku and of Fujitsu's other machines."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from forgebuild.engine.batch.scheduler import Job, ask, shell_file, wall_time
from forgebuild.spec.profile import Batch
from forgebuild.system.errors import InputError

LOCAL_DISK = "${PJM_LOCALTMP}"
NODES_CAN_CANCEL = False
_STATES = {
    **dict.fromkeys(("ACC", "QUE"), "pending"),
    **dict.fromkeys(("RNA", "RNP", "RUN", "RNE", "RNO", "RSM"), "running"),
    **dict.fromkeys(("HLD", "SPP", "SPD", "ERR"), "held"),
}


def directives(job: Job) -> list[str]:
    batch, volumes = job.batch, _volumes(job)
    options = [f"-N {job.name}", f"-L node={job.nodes}", f"-L elapse={wall_time(batch)}", "-j"]
    if batch.queue:
        options.append(f"-L rscgrp={batch.queue}")
    if batch.account:
        options.append(f"-g {batch.account}")
    if volumes:
        options.append(f"-x PJM_LLIO_GFSCACHE={':'.join(volumes)}")
    if job.uses_local_disk and batch.local_size:
        options.append(f"--llio localtmp-size={batch.local_size}")
    # Two ranks for a build, since the checks of MPI packages start that many.
    options.append(f"--mpi max-proc-per-node={job.ranks_per_node or 2}")
    return [f"#PJM {option}" for option in (*options, *batch.directives)]


def submit_command(script: Path, batch: Batch, after: str | None) -> list[str]:
    """Let only our own status 1 delete later steps, since one that timed out may report any."""
    step = ["--sparam", f"jid={after.partition('_')[0]},sd=ec==1:all"] if after else []
    return ["pjsub", "--step", *step, *batch.submit_options, str(script)]


def export_options(names: Sequence[str]) -> list[str]:
    """Pass nothing on: the login nodes are of another kind, so their paths would mislead a job."""
    return []


def job_id(reply: str) -> str | None:
    found = re.search(r"pjsub Job (\d+(_\d+)?) submitted", reply)
    return found[1] if found else None


def states(ids: Sequence[str]) -> dict[str, str]:
    found = {}
    for line in ask(["pjstat", "-E"]).splitlines():
        match line.split():
            case [job, _name, _mode, state, *_] if job in ids and state in _STATES:
                found[job] = _STATES[state]
    return found


def cancel_commands(ids: Sequence[str]) -> list[list[str]]:
    return [["pjdel", *dict.fromkeys(step.partition("_")[0] for step in ids)]]


def environment() -> dict[str, str]:
    return dict(os.environ)


def spread(job: Job) -> str:
    if (pack := job.paths[0]).is_relative_to("/vol0001"):
        raise InputError(f"llio_transfer refuses {pack}", "Move it off /vol0001.")
    return shell_file("pjm.sh")


def launchers(job: Job) -> list[list[str]]:
    return [["mpiexec", "-n", str(job.nodes * (job.ranks_per_node or 1))]]


def _volumes(job: Job) -> list[str]:
    """Return the volumes that a job must name to see them. /vol0206 is a part of /vol0002."""
    touched = (re.match(r"/vol0(?:00(\d)|(\d)0\d)(?=/|$)", str(path)) for path in job.paths)
    return sorted({*job.batch.volumes, *(f"/vol000{m[1] or m[2]}" for m in touched if m)})
