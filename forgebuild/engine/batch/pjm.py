"""PJM, the scheduler of Fugaku and of Fujitsu's other machines."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from forgebuild.engine.batch.scheduler import Job, ask, wall_time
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
    optional = (
        (batch.queue, f"-L rscgrp={batch.queue}"),
        (batch.account, f"-g {batch.account}"),
        (volumes, f"-x PJM_LLIO_GFSCACHE={':'.join(volumes)}"),
        (job.uses_local_disk and batch.local_size, f"--llio localtmp-size={batch.local_size}"),
        # Two ranks for a build, since the checks of MPI packages start that many.
        (True, f"--mpi max-proc-per-node={job.ranks_per_node or 2}"),
    )
    options += [option for is_wanted, option in optional if is_wanted]
    return [f"#PJM {option}" for option in (*options, *batch.directives)]


def submit_command(script: Path, batch: Batch, after: str | None) -> list[str]:
    """A step that timed out can report any status, 0 too. Only our own 1 deletes the rest."""
    step = ["--sparam", f"jid={after.partition('_')[0]},sd=ec==1:all"] if after else []
    return ["pjsub", "--step", *step, *batch.submit_options, str(script)]


def export_options(names: Sequence[str]) -> list[str]:
    """None: the login nodes are of another kind, so their paths would mislead a job."""
    return []


def job_id(reply: str) -> str | None:
    found = re.search(r"pjsub Job (\d+(_\d+)?) submitted", reply)
    return found[1] if found else None


def states(ids: Sequence[str]) -> dict[str, str]:
    rows = (line.split() for line in ask(["pjstat", "-E"]).splitlines())
    return {r[0]: _STATES[r[3]] for r in rows if r[3:] and r[0] in ids and r[3] in _STATES}


def cancel_commands(ids: Sequence[str]) -> list[list[str]]:
    return [["pjdel", *dict.fromkeys(step.partition("_")[0] for step in ids)]]


def environment() -> dict[str, str]:
    return dict(os.environ)


def spread(job: Job) -> list[str]:
    if (pack := job.paths[0]).is_relative_to("/vol0001"):
        raise InputError(f"llio_transfer refuses {pack}", "Move it off /vol0001.")
    once = '[ "$PLE_RANK_ON_NODE" != 0 ] || exec "$@"'
    return [
        "here=$local/forgebuild-${PJM_SUBJOBID:-$PJM_JOBID}",
        f"on_each_node() {{ mpiexec bash -c '{once}' once \"$@\"; }}",
        """trap 'on_each_node rm -rf "$here"' EXIT""",
        "# Before anything opens the pack, or its transfer can fail.",
        'llio_transfer "$pack"',
        'on_each_node bash -c "$unpack" unpack "$pack" "$here"',
        'llio_transfer --purge "$pack"',
    ]


def launcher(job: Job) -> list[str]:
    return ["mpiexec", "-n", str(job.nodes * (job.ranks_per_node or 1))]


def _volumes(job: Job) -> list[str]:
    """A job sees only the volumes that it names. /vol0206 is a part of the volume /vol0002."""
    touched = (re.match(r"/vol0(?:00(\d)|(\d)0\d)(?=/|$)", str(path)) for path in job.paths)
    return sorted({*job.batch.volumes, *(f"/vol000{m[1] or m[2]}" for m in touched if m)})
