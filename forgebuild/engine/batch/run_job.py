"""`job-script`: a job that runs a command from a pack."""

import os
from collections.abc import Sequence

from forgebuild.engine.batch.scheduler import Job
from forgebuild.engine.batch.schedulers import SCHEDULERS
from forgebuild.engine.batch.scripts import run_script
from forgebuild.prefix.ship.formats import format_of
from forgebuild.spec.catalog import Catalog
from forgebuild.spec.config import config
from forgebuild.spec.profile import Batch, Profile
from forgebuild.spec.selection import select_profile
from forgebuild.system.errors import InputError
from forgebuild.system.files import real_path


def run_profile(reference: str | None, scheduler: str | None, settings: Sequence[str]) -> Profile:
    """The one that is named, the configured one, or else one that has the scheduler's name."""
    if not reference and not config().get("profile"):
        file = Catalog().files("profile").get(scheduler or "")
        reference = str(file) if file else None
    return select_profile(reference, settings)


def run_job(pack: str, command: Sequence[str], batch: Batch, nodes: int, ranks: int) -> str:
    """The job's script. `ranks` is the number on each node."""
    assert batch.scheduler
    path = real_path(pack)
    kind = format_of(path)
    if not os.path.isfile(path):
        raise InputError(f"{path} is missing", "Write it with `forgebuild pack PREFIX -o FILE`.")
    job = Job("forgebuild-run", batch, (path, real_path(".")), nodes, ranks, uses_local_disk=True)
    return run_script(SCHEDULERS[batch.scheduler], job, path, kind, command)
