"""What `plan`, `status`, `why` and `log` show. Nothing here takes a lease or writes a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from forgebuild.engine.batch.submission import JOB_ENDINGS, Submission
from forgebuild.engine.estimate import Estimate, estimate, unfinished_reading, work_left
from forgebuild.engine.forecast import Forecast, forecast
from forgebuild.engine.request import Request
from forgebuild.engine.state import BuildState
from forgebuild.engine.status import State, explain, stage_statuses, unknown_status
from forgebuild.host.compilers import presumed_compiler
from forgebuild.host.resources import usable_cores
from forgebuild.plan.builders.systems import steps_for
from forgebuild.plan.toolchain.compiler import Compiler
from forgebuild.plan.toolchain.flags import code_flags
from forgebuild.sources.fetcher import locations
from forgebuild.spec.stage import Stage
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.errors import ForgeError
from forgebuild.system.variables import assign


class PlannedStage(msgspec.Struct, frozen=True):
    request: Request
    stage: Stage
    forecast: Forecast

    def as_record(self) -> dict[str, Any]:
        """Describe the stage. Without the compiler, its flags are those before any probe."""
        request, stage, status = self.request, self.stage, self.forecast.status
        profile, machine = request.plan.profile, request.machine
        compiler = request.host.compiler if request.host else presumed_compiler(profile.compiler)
        record: dict[str, Any] = {
            "name": stage.name,
            "version": stage.version,
            "recipe": str(stage.recipe_file),
            "system": stage.build.system,
            "optimize": stage.optimize,
            "options": stage.options,
            "build_only": stage.name not in {each.name for each in request.plan.delivered},
            "sources": [{"dir": s.dir, "locations": locations(s.source)} for s in stage.sources],
            "patches": [patch.name for patch in stage.patches],
            "depends": stage.depends,
            "build_depends": stage.build_depends,
            "requires": list(dict.fromkeys(need.name for need in stage.requires)),
            "state": status.state,
            "detail": status.detail,
            "key": status.key,
            "flags": code_flags(stage, profile, compiler, machine),
            "flushes_denormals": stage.flushes,
            "env": assign({}, steps_for(stage, profile, compiler, machine).env),
        }
        if self.forecast.remote:
            record["remote"] = self.forecast.remote
        return record


class Preview(msgspec.Struct, frozen=True):
    """What a build would do, with so many jobs."""

    request: Request
    compiler: str | None
    stages: list[PlannedStage]
    jobs: int
    seconds: float  # On this one machine.
    estimate: Estimate | None  # On the nodes that were asked about.

    def as_record(self) -> dict[str, Any]:
        plan = self.request.plan
        record: dict[str, Any] = {
            "stack": plan.name,
            "profile": plan.profile.name,
            "compiler": self.compiler,
            "from_host": plan.from_host,
            "stages": [planned.as_record() for planned in self.stages],
        }
        if self.estimate:
            record["estimate"] = self.estimate
        return record


def preview_build(
    request: Request, names: Sequence[str], remote: str | None, nodes: int | None, cores: int | None
) -> Preview:
    """Forecast the named stages, or all of them."""
    plan = request.plan
    chosen = [plan.stage(name) for name in names] or plan.stages.values()
    jobs = cores or (plan.profile.batch.cpus if nodes else None) or usable_cores()
    state = request.known_state() or (request.state() if remote else None)
    forecasts = forecast(request, state, remote, jobs)
    todo = [stage for stage in chosen if forecasts[stage.name].action not in ("done", "take")]
    return Preview(
        request=request,
        compiler=str(request.compiler) if isinstance(request.compiler, Compiler) else None,
        stages=[PlannedStage(request, stage, forecasts[stage.name]) for stage in chosen],
        jobs=jobs,
        seconds=estimate(plan, state, todo, jobs).seconds,
        estimate=estimate(plan, state, todo, jobs, nodes) if nodes else None,
    )


class StageRow(msgspec.Struct, frozen=True):
    name: str
    version: str
    state: State
    detail: str
    step: str | None
    key: str | None
    seconds_spent: float
    seconds_left: float | None


class SubmissionStatus(msgspec.Struct, frozen=True):
    scheduler: str
    state: str
    jobs: list[dict[str, str]]  # The id and the state of each.
    logs: str
    command: str  # That submitted it.
    cause: str  # Of a failure that is no stage's.


class StackStatus(msgspec.Struct, frozen=True):
    stack: str
    stages: list[StageRow]
    submission: SubmissionStatus | None  # The latest.


def stack_status(request: Request) -> StackStatus:
    stages, state, jobs = request.plan.stages, request.known_state(), usable_cores()
    unknown = dict.fromkeys(stages, unknown_status(request.compiler))
    rows = []
    for name, status in (stage_statuses(state) if state else unknown).items():
        spent, left = _times(state, stages[name], jobs) if state else (0, None)
        where = (status.state, status.detail, status.step, status.key)
        rows.append(StageRow(name, stages[name].version, *where, spent, left))
    submissions = Submission.all(request.home, request.plan.name)
    latest = _submission_status(submissions[-1]) if submissions else None
    return StackStatus(request.plan.name, rows, latest)


def _times(state: BuildState, stage: Stage, jobs: int) -> tuple[float, float | None]:
    """Return the seconds spent, and those left if anything is known of them."""
    if built := state.built.get(stage.name):
        return built.seconds, 0
    left = work_left(state, stage, jobs).seconds_on(jobs)
    return round(unfinished_reading(state, stage).seconds, 2), left or None


def _submission_status(submission: Submission) -> SubmissionStatus:
    states = submission.job_states()
    if not set(states.values()) <= {*JOB_ENDINGS, "unknown"}:
        state = "active"
    elif "unknown" in states.values():
        state = "unknown"
    else:
        state = "cancelled" if "cancelled" in states.values() else "ran out"
    return SubmissionStatus(
        scheduler=submission.record.scheduler,
        state=submission.outcome or state,
        jobs=[{"id": job, "state": each} for job, each in states.items()],
        logs=str(submission.folder),
        command=submission.record.command,
        cause=submission.cause,
    )


class StageReasons(msgspec.Struct, frozen=True):
    name: str
    state: State
    reasons: list[str]


def why_built(request: Request) -> list[StageReasons]:
    """Say for each stage why it would be built. One that is done has no reason."""
    stages, state = request.plan.stages, request.known_state()
    if not state:
        return [StageReasons(name, "unknown", ["compiler not probed"]) for name in stages]
    return [
        StageReasons(name, status.state, explain(state, stages[name], status))
        for name, status in stage_statuses(state).items()
    ]


def log_of(request: Request, stage: str) -> Path:
    request.plan.stage(stage)  # Refuses an unknown name.
    state = request.known_state() or request.state()
    logs = [state.slot(stage).log]
    if built := state.built.get(stage):  # Another slot may have built the same thing first.
        logs.insert(0, Slot(request.home.work / built.slot).log)
    for log in logs:
        if log.exists():
            return log
    raise ForgeError(
        f"{stage} has no log: it has not been started with these settings",
        "Give the --profile, --optimize and --set options that the build had.",
    )
