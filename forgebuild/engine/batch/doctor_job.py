"""`doctor --submit`: one short job that examines a compute node."""

import os
from pathlib import Path

from forgebuild.engine.batch.scheduler import ask
from forgebuild.engine.batch.schedulers import SCHEDULERS
from forgebuild.engine.batch.submit import job_script, passing_environment, require_launcher
from forgebuild.engine.request import Request
from forgebuild.spec.profile import Batch
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import write_durably

TIME_LIMIT = 600.0


def submit_doctor(request: Request, batch: Batch, output: Path) -> str:
    """Queue a job that writes its findings to `output`, and return the job's id."""
    assert batch.scheduler
    require_launcher(request)
    scheduler = SCHEDULERS[batch.scheduler]
    text = job_script(request, batch, "doctor", [f"--output={output}"], [output.parent])
    # The scheduler keeps its own copy of the script, and puts the job's log beside this one.
    script = output.with_name(f"doctor-{os.getpid()}.sh")
    write_durably(script, text, may_hold_secrets=True)
    try:
        argv = scheduler.submit_command(script, passing_environment(request, batch), None)
        reply = ask(argv, output.parent, scheduler.environment())
    finally:
        script.unlink()
    if not (job := scheduler.job_id(reply)):
        raise ForgeError(f"{argv[0]} gave no job id: {reply.strip()}", "See if it was queued.")
    return job
