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
from forgebuild.stage.input import StageInput
from forgebuild.stage.pool.jobs import Share
from forgebuild.stage.tools import wrappers
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.process import Supervisor
from forgebuild.system.variables import assign, expand

# CMake's compilers that no wrapper covers.
_LAUNCHERS = ("CMAKE_CUDA_COMPILER_LAUNCHER", "CMAKE_HIP_COMPILER_LAUNCHER")


def step_environment(
    given: StageInput, slot: Slot, share: Share, step: str, *, is_rebuilding: bool = False
) -> dict[str, str]:
    """Return a step's variables. While it is rebuilding, it takes nothing from the cache."""
    inherited = _inherited(given)
    start = inherited | _base(slot, slot.prefix, slot.work, share.jobs)
    start |= {
        **share.variables,
        **dict.fromkeys(_LAUNCHERS, str(slot.tools / "with-job")),
        "FORGE_SOURCE": str(slot.source),
        "FORGE_BUILD": str(slot.build),
        "FORGE_FINISHED": str(slot.finished),
        "FORGE_WHEELS": str(given.services.home.wheels),
        "MAKEFILES": str(slot.tools / "hook.mk"),
        # Some projects find ccache and put it before $CC, where it would turn ours off.
        "CCACHE_DISABLE": "1",
    }
    if step != "configure":  # Its many small trials would gain nothing, and spoil the counts.
        start["FORGE_CACHE"] = "refresh" if is_rebuilding else "on"
    # Only now, so that neither the cache nor a launcher enters a key: they change no result.
    compiler = given.services.host.compiler
    wrapped = {
        compiler.commands[name]: path
        for name, path in wrappers(slot, given.services.profile, compiler).items()
    }
    if fortran := wrapped.get(compiler.fc):  # Autoconf would take the first f77 on PATH.
        start |= {"F77": fortran, "F90": fortran}
    assignments = (
        (name, wrapped.get(value, value) if name in ("CC", "CXX", "FC") else value)
        for name, value in given.task.steps.env
    )
    env = with_inherited_paths(assign(start, assignments), inherited)
    env = with_search_paths(
        assign(env, step_variables(given.task.stage, step)), slot.work, slot.prefix
    )
    return with_preload(env, slot.tools) | {"PATH": f"{slot.prefix}/bin:{slot.tools}:{env['PATH']}"}


def check_environment(given: StageInput, slot: Slot, copy: Path) -> dict[str, str]:
    """Return the variables for the checks of `copy`, a moved copy of the stage."""
    profile, host = given.services.profile, given.services.host
    settings = check_settings(given.task.stage, profile, host.compiler, host.machine)
    inherited = _inherited(given)
    env = assign(inherited | _base(slot, copy, slot.scratch, 1), settings)
    scripts = slot.tools / "for-checks"
    env = without_builders_libraries(with_inherited_paths(env, inherited), scripts)
    return with_preload(env, slot.tools) | {"PATH": f"{slot.tools}:{env['PATH']}"}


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


def _inherited(given: StageInput) -> dict[str, str]:
    externals = given.services.host.added_by(given.task.stage.externals)
    return inherited_environment(given.services.profile, externals)


def _base(slot: Slot, prefix: Path, work: Path, jobs: int) -> dict[str, str]:
    return {
        "HOME": str(work / "home"),  # Keeps the user's dotfiles out, and caches in.
        "PREFIX": str(prefix),
        "JOBS": str(jobs),
        "FORGE_WORK": str(work),
        "FORGE_TOOLS": str(slot.tools),
    }
