"""`build` as one job of a submission."""

from functools import partial

from msgspec.structs import replace

from forgebuild.engine.batch.job import BatchJob
from forgebuild.engine.batch.snapshot import return_lock
from forgebuild.engine.build import build
from forgebuild.engine.options import BuildOptions
from forgebuild.engine.request import Request
from forgebuild.engine.workers import WorkerIdle
from forgebuild.stage.workdir.journal import holding
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop
from forgebuild.system.units import seconds_in


def build_as_job(
    request: Request, options: BuildOptions, script: str, emit: Emit, stop: Stop
) -> None:
    job, name = BatchJob.of(script), request.plan.name
    if reason := job.reason_to_leave():
        emit(Notice(name, f"nothing to do: {reason}"))
        return
    try:
        with job.working(stop):
            patience = seconds_in(request.plan.profile.batch.patience) or 0
            job.begin_once(lambda: _begin_rebuilds(request, options, stop), stop)
            build(request, replace(options, rebuild=()), emit, stop, job.workers(patience))
            return_lock(request.selection.lock, job.submission.copies)
    except WorkerIdle:
        emit(Notice(name, "giving this node back: all that can be built now is in other hands"))


def _begin_rebuilds(request: Request, options: BuildOptions, stop: Stop) -> None:
    """Mark the stages of --rebuild, so that whichever job takes one up builds it again."""
    state = request.state()
    for name in options.rebuild:
        with holding(partial(state.slot, name), stop, lambda owner: None) as writer:
            writer.begin_rebuild()
