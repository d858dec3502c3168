"""`submit --test`: one chain of jobs that run the test suites of a built prefix."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from forgebuild.engine.batch.job import BatchJob
from forgebuild.engine.batch.submission import Submission
from forgebuild.engine.batch.submit import (
    Proposal,
    job_script,
    passing_environment,
    require_launcher,
)
from forgebuild.engine.options import BuildOptions
from forgebuild.engine.request import Request
from forgebuild.evidence.suites.run import fetch_for_tests
from forgebuild.evidence.suites.subject import require_built
from forgebuild.evidence.suites.suite import choose_suites
from forgebuild.spec.profile import Batch
from forgebuild.system.errors import InputError
from forgebuild.system.events import Emit, Notice
from forgebuild.system.stop import Stop
from forgebuild.system.units import seconds_in

_USED = ("prefix", "jobs", "time_limit", "mirror", "offline", "local_disk")  # Of build's options.


def propose_tests(request: Request, options: BuildOptions, batch: Batch, tier: str) -> Proposal:
    assert batch.scheduler
    submission = Submission.new(request.home, request.plan.name)
    limit = seconds_in(batch.time_limit) or 0
    margin = min(60, limit / 10)  # It stops by itself, before it is killed.
    own = replace(options, time_limit=float(limit - margin), local_disk=batch.local_disk)
    if unused := replace(options, **dict.fromkeys(_USED)).arguments():
        raise InputError(f"{unused[0]} means nothing with --test", "Leave it out.")
    arguments = [*own.arguments(), f"--as-job={submission.script(1)}"]
    if tier == "full":
        arguments.append("--full")
    places = own.shared_folders(request.plan)
    script = job_script(request, batch, "test", arguments, places, submission)
    return Proposal(
        submission,
        batch.scheduler,
        passing_environment(request, batch),
        [script],
        options.folder(request.plan),
        partial(_prepare, request, options),
    )


def _prepare(request: Request, options: BuildOptions, emit: Emit, stop: Stop) -> Request:
    """Find mistakes and fetch on the login node, since compute nodes often have no network."""
    suites = choose_suites(request.plan, request.target, ())
    require_built(options.folder(request.plan), request, suites)
    require_launcher(request)
    fetcher = request.fetcher(stop, offline=options.offline, mirror=options.open_mirror())
    with request.home.in_use(stop):
        fetch_for_tests(suites, fetcher, emit, stop)
    return request


def run_as_job(script: str, run: Callable[[], None], emit: Emit, stop: Stop) -> None:
    """Run the tests as one job of the chain, unless an earlier one has finished them."""
    job = BatchJob.of(script)
    if reason := job.reason_to_leave():
        emit(Notice("test", f"nothing to do: {reason}"))
        return
    with job.working(stop):
        run()
