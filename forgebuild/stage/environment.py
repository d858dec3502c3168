"""The environment and argument lists with which a stage's commands really run."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from forgebuild.host.emulation import with_preload
from forgebuild.host.environment import (
    inherited_environment,
    with_inherited_paths,
    without_builders_libraries,
)
from forgebuild.plan.builders.builder import Command, Script
from forgebuild.plan.builders.environment import check_settings
from forgebuild.plan.builders.search_paths import with_search_paths
from forgebuild.plan.builders.systems import step_variables
from forgebuild.stage.attempt import Attempt
from forgebuild.stage.pool.jobs import Share
from forgebuild.stage.pool.wrappers import LAUNCHER_VARIABLES
from forgebuild.stage.tools import wrapped_compilers
from forgebuild.system.process import Supervisor
from forgebuild.system.variables import assign, expand


def step_environment(attempt: Attempt, share: Share, step: str) -> dict[str, str]:
    slot, inherited = attempt.slot, _inherited(attempt)
    start = inherited | _base(attempt, slot.prefix, slot.work, share.jobs)
    start |= {
        **share.variables,
        **dict.fromkeys(LAUNCHER_VARIABLES, str(slot.tools / "with-job")),
        "FORGE_SOURCE": str(slot.source),
        "FORGE_BUILD": str(slot.build),
        "FORGE_FINISHED": str(slot.finished),
        "FORGE_WHEELS": str(attempt.services.home.wheels),
        "MAKEFILES": str(slot.tools / "hook.mk"),
        # Some projects find ccache and put it before $CC, where it would turn ours off.
        "CCACHE_DISABLE": "1",
    }
    if step != "configure":  # Its many small trials would gain nothing, and spoil the counts.
        start["FORGE_CACHE"] = "refresh" if attempt.writer.journal.is_rebuilding else "on"
    # Only now, so that neither the cache nor a launcher enters a key: they change no result.
    compilers = wrapped_compilers(slot, attempt.services.host.compiler)
    wrappers = {real: wrapper for wrapper, real in compilers.items()}
    assignments = (
        (name, wrappers.get(value, value) if name in ("CC", "CXX") else value)
        for name, value in attempt.task.steps.env
    )
    env = with_inherited_paths(assign(start, assignments), inherited)
    env = with_search_paths(
        assign(env, step_variables(attempt.stage, step)), slot.work, slot.prefix
    )
    return with_preload(env, slot.tools) | {"PATH": f"{slot.prefix}/bin:{slot.tools}:{env['PATH']}"}


def check_environment(attempt: Attempt, copy: Path, folder: Path) -> dict[str, str]:
    profile, host = attempt.services.profile, attempt.services.host
    settings = check_settings(attempt.stage, profile, host.compiler, host.machine)
    inherited = _inherited(attempt)
    env = assign(inherited | _base(attempt, copy, folder, 1), settings)
    scripts = attempt.slot.tools / "for-checks"
    env = without_builders_libraries(with_inherited_paths(env, inherited), scripts)
    return with_preload(env, attempt.slot.tools) | {"PATH": f"{attempt.slot.tools}:{env['PATH']}"}


def run_command(
    command: Command, cwd: Path, env: Mapping[str, str], supervisor: Supervisor
) -> None:
    if isinstance(command, Script):
        arguments = [expand(argument, env) for argument in command.args]
        argv = ["bash", "-euo", "pipefail", "-c", command.text, "script", *arguments]
        supervisor.run(argv, cwd, env, title=command.text.strip() or ":")
    else:
        argv = [expand(argument, env) for argument in command.argv]
        supervisor.run(argv, cwd, env, title=shlex.join(argv))


def _inherited(attempt: Attempt) -> dict[str, str]:
    services = attempt.services
    return inherited_environment(services.profile, services.host.added_by(attempt.stage.externals))


def _base(attempt: Attempt, prefix: Path, work: Path, jobs: int) -> dict[str, str]:
    return {
        "HOME": str(work / "home"),  # Keeps the user's dotfiles out, and caches in.
        "PREFIX": str(prefix),
        "JOBS": str(jobs),
        "FORGE_WORK": str(work),
        "FORGE_TOOLS": str(attempt.slot.tools),
    }
