"""`submit` and `doctor --submit`: the scripts of jobs that run forgebuild, and queueing them."""

import os
import platform
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.engine.batch.scheduler import Job, as_word, queue_job, script_text
from forgebuild.engine.batch.schedulers import SCHEDULERS
from forgebuild.engine.batch.snapshot import secret_arguments, take_snapshot
from forgebuild.engine.batch.submission import Submission, SubmissionRecord
from forgebuild.engine.fetch import fetch_sources
from forgebuild.engine.last_build import Invocation, find_stack, remember_build
from forgebuild.engine.options import BuildOptions, check_options
from forgebuild.engine.request import Request
from forgebuild.engine.toolchain import fetch_ccache, fetch_toolchain
from forgebuild.host.doctor import version_conflicts
from forgebuild.host.environment import ACTIVE_ENVIRONMENTS
from forgebuild.host.modules import MODULE_STATE
from forgebuild.host.site import pinned_release
from forgebuild.pip.inputs import NeedsStackPython
from forgebuild.pip.locking import lock_list
from forgebuild.spec import submitted
from forgebuild.spec.config import CONFIG_VARIABLES, NO_REMOTE, config
from forgebuild.spec.fields import SchedulerName
from forgebuild.spec.profile import Batch
from forgebuild.spec.selection import PROJECT_FILE, select_profile
from forgebuild.system.errors import ForgeError, InputError, Stopped
from forgebuild.system.events import Emit, Notice
from forgebuild.system.files import real_path, write_durably
from forgebuild.system.home import Home
from forgebuild.system.secrets import masked
from forgebuild.system.stop import Stop
from forgebuild.system.units import seconds_in

# Written into the script, since not every scheduler passes the environment on.
_SETTINGS = ("FORGEBUILD_REGISTRIES_ONLY", "CONAN_HOME", *CONFIG_VARIABLES)
# What else a job needs in order to build what `build` would have built in this shell.
_ENVIRONMENT = (
    *("PATH", "LD_LIBRARY_PATH", "MODULEPATH", "MODULESHOME", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
)
DOCTOR_TIME_LIMIT = 600.0


class Proposal(msgspec.Struct, frozen=True):
    """A submission that is worked out, and of which nothing is written or queued yet."""

    submission: Submission
    scheduler: SchedulerName
    batch: Batch
    scripts: list[str]  # One for each chain.
    prefix: Path
    prepare: Callable[[Emit, Stop], Request]  # Does the login node's part of the work.

    def preview(self) -> Iterator[str]:
        """Yield the scripts, and the commands that would queue them."""
        paths = [self.submission.script(number + 1) for number in range(len(self.scripts))]
        for path, text in zip(paths, self.scripts, strict=True):
            yield f"# ---- {path}\n{text}"
        yield "# ---- commands"
        for path in paths:
            for after in (None, *["PREVIOUS"] * (self.batch.max_jobs - 1)):
                yield shlex.join(SCHEDULERS[self.scheduler].submit_command(path, self.batch, after))

    def queue(self, request: Request) -> Iterator[str]:
        """Copy the request's files for the jobs to read, queue the jobs, and yield their ids."""
        take_snapshot(request, self.submission.copies)
        again = f"cd {shlex.quote(os.getcwd())} && {shlex.join(['forgebuild', *sys.argv[1:]])}"
        record = SubmissionRecord(
            request.plan.name, self.scheduler, masked(again), self.batch.max_jobs, ()
        )
        yield from self.submission.queue(record, self.scripts, self.batch)
        remember_build(request.arguments, self.prefix)


def propose(request: Request, options: BuildOptions, batch: Batch) -> Proposal:
    assert batch.scheduler
    check_options(options, request.plan, request.home)
    if conflicts := version_conflicts(request.plan, request.machine):
        raise ForgeError("\n".join(map(str, conflicts)), "Fix that, then submit again.")
    submission = Submission.new(request.home, request.plan.name)
    limit = seconds_in(batch.time_limit) or 0
    # forgebuild stops by itself, in time to save its work. PJM's own warning is ten seconds.
    margin = min(600, limit / 5) if batch.local_disk else min(60, limit / 10)
    options = replace(options, time_limit=float(limit - margin), local_disk=batch.local_disk)
    if not options.remote and config().get("remote"):
        options = replace(options, remote=NO_REMOTE)
    scripts = []
    for chain in range(1, batch.nodes + 1):
        arguments = [*options.arguments(), f"--as-job={submission.script(chain)}"]
        places = options.shared_folders(request.plan)
        scripts.append(job_script(request, batch, "build", arguments, places, submission))
    return Proposal(
        submission,
        batch.scheduler,
        passing_environment(request, batch),
        scripts,
        options.folder(request.plan),
        partial(_prepare, request, options),
    )


def passing_environment(request: Request, batch: Batch) -> Batch:
    """Return the settings, with the options that give a job what it needs of this shell."""
    assert batch.scheduler
    # By these a job tells which folders of this PATH a build must not get.
    origins = (*ACTIVE_ENVIRONMENTS, *filter(MODULE_STATE.fullmatch, sorted(os.environ)))
    names = dict.fromkeys((*_ENVIRONMENT, *origins, *request.plan.profile.keep_env))
    passing = SCHEDULERS[batch.scheduler].export_options([n for n in names if n in os.environ])
    return replace(batch, submit_options=(*passing, *batch.submit_options))


def require_launcher(request: Request) -> None:
    """Refuse jobs on another kind of node than this forgebuild can start on."""
    arch = request.machine.arch
    if arch != platform.machine() and not request.plan.profile.cross and not _launcher():
        raise InputError(
            f"this forgebuild is installed for {platform.machine()}, and its jobs run on {arch}",
            "Install it for both with the checkout's install.sh, and submit with that one.",
        )


def _prepare(request: Request, options: BuildOptions, emit: Emit, stop: Stop) -> Request:
    """Lock and fetch, since compute nodes often have no network. Return what the jobs build."""
    require_launcher(request)
    fetcher = request.fetcher(stop, offline=options.offline, mirror=options.open_mirror())
    with request.home.in_use(stop):
        try:
            request = request.with_plan(lock_list(request.plan, fetcher, emit, stop))
        except NeedsStackPython as error:
            emit(Notice("pip", f"warning: a job will need a network, since {error.message}"))
        try:
            fetch_sources(options.stages(request.plan), fetcher, emit, stop)
        except ForgeError as error:
            if not options.remote or isinstance(error, Stopped):
                raise
            emit(Notice("fetch", f"warning: the remote must have these stages: {error.message}"))
        fetch_toolchain(request, fetcher, emit, stop)
        if not (options.offline or options.no_cache):
            fetch_ccache(request, fetcher, emit, stop)
    return replace(request, plan=options.with_working_folders(request.plan))


def cancel_submissions(given: Invocation) -> tuple[list[str], Path]:
    """Cancel a stack's jobs, or outside a project every stack's.

    Return their ids, and the state folder in which they were looked for.
    """
    if given.stack or os.path.exists(PROJECT_FILE):
        selection = find_stack(given, as_last_built=True).select()
        name, profile = selection.name, selection.profile
    else:
        name, profile = None, select_profile(given.profile, given.settings)
    home = Home.locate(profile.data_area)
    return [job for each in Submission.all(home, name) for job in each.cancel()], home.root


def job_script(
    request: Request,
    batch: Batch,
    command: str,
    arguments: Sequence[str],
    uses: Sequence[Path],
    submission: Submission | None = None,
) -> str:
    """Return a job that runs one of forgebuild's commands on the request's stack."""
    assert batch.scheduler
    pins = [f"--set={pin}" for pin in pinned_release(request.plan.profile)]
    program = _launcher() or [sys.executable, "-m", "forgebuild"]
    pins = [pin for pin in pins if pin not in request.arguments]
    argv = [*program, command, *request.arguments, *pins, *arguments]
    words = {word: shlex.quote(word) for word in argv}
    for word, file in secret_arguments(request).items():
        if not submission:
            raise InputError(f"{masked(word)} may hold a secret", "Put it in a profile file.")
        words[word] = f'"$(cat "${submitted.VARIABLE}/{file}")"'
    places = (request.home.root, *uses, Path.cwd(), real_path(program[0]), *config().search_path)
    name = f"{command}-{request.plan.name}"
    job = Job(name, batch, places, uses_local_disk=bool(batch.local_disk))
    env = {name: os.environ[name] for name in _SETTINGS if name in os.environ}
    env["FORGEBUILD_HOME"] = str(request.home.root)
    if submission:
        env[submitted.VARIABLE] = str(submission.copies)
    body = [f"cd {shlex.quote(os.getcwd())}"]
    body += [f"export {name}={shlex.quote(value)}" for name, value in env.items()]
    if batch.local_disk:
        # Compilers' temporary files belong there too. An unset name is forgebuild's to report.
        disk = as_word(batch.local_disk)
        body += ["set +u", f"if [ -d {disk} ] && [ -w {disk} ]; then export TMPDIR={disk}; fi"]
    # With exec, the scheduler's warning reaches forgebuild itself.
    body.append(" ".join(["exec", *(words[word] for word in argv)]))
    return script_text(SCHEDULERS[batch.scheduler], job, body)


def _launcher() -> list[str]:
    """Return the command that install.sh wrote, which works on each kind of node."""
    return [path] if (path := os.environ.get("FORGEBUILD_LAUNCHER")) else []


def submit_doctor(request: Request, batch: Batch, output: Path) -> str:
    """Queue a job that writes its findings to `output`, and return the job's id."""
    assert batch.scheduler
    require_launcher(request)
    text = job_script(request, batch, "doctor", [f"--output={output}"], [output.parent])
    # The scheduler keeps its own copy of the script, and puts the job's log beside this one.
    script = output.with_name(f"doctor-{os.getpid()}.sh")
    write_durably(script, text, may_hold_secrets=True)
    try:
        return queue_job(SCHEDULERS[batch.scheduler], script, passing_environment(request, batch))
    finally:
        script.unlink()
