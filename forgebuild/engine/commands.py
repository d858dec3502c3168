"""The environment and argument lists with which a stage's commands really run."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from forgebuild.builders.builder import Command, Script
from forgebuild.builders.environment import build_environment
from forgebuild.engine.ledger import Ledger
from forgebuild.engine.slot import Slot
from forgebuild.engine.watch import MAKE_HOOK
from forgebuild.host.environment import inherited_environment
from forgebuild.host.tools import BUILD_TOOLS, tool
from forgebuild.spec.stage import Stage
from forgebuild.system.files import fresh_folder
from forgebuild.system.process import Supervisor
from forgebuild.system.variables import assign, expand

_COMPILER_VARIABLES = ("CC", "CXX", "CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS")


def provide_tools(slot: Slot) -> None:
    """At a stable path, since CMake remembers where it found ninja."""
    fresh_folder(slot.tools)
    for name in BUILD_TOOLS:
        (slot.tools / name).symlink_to(tool(name))
    (slot.tools / "hook.mk").write_text(MAKE_HOOK)


def step_environment(ledger: Ledger, stage: Stage, jobs: int) -> dict[str, str]:
    slot = ledger.slots[stage.name]
    start = _base(ledger, slot.prefix, slot.work, jobs) | {
        "FORGE_SOURCE": str(slot.source),
        "FORGE_BUILD": str(slot.build),
        "MAKEFILES": str(slot.tools / "hook.mk"),
    }
    env = assign(start, ledger.steps[stage.name].env)
    return env | {"PATH": f"{slot.prefix}/bin:{slot.tools}:{env['PATH']}"}


def check_environment(ledger: Ledger, stage: Stage, copy: Path, folder: Path) -> dict[str, str]:
    """Compiler settings, but none of the build's search paths: a copy must work without them."""
    profile, host, slot = ledger.plan.profile, ledger.host, ledger.slots[stage.name]
    settings = build_environment(stage, profile, host.compiler, host.machine)
    wanted = [(n, v) for n, v in settings if n in _COMPILER_VARIABLES or n.startswith("FORGE_")]
    start = _base(ledger, copy, folder, 1) | {"LC_ALL": "C", "PYTHONUTF8": "1"}
    env = assign(start, (*wanted, *profile.env.items()))
    return env | {"PATH": f"{slot.tools}:{env['PATH']}"}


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


def _base(ledger: Ledger, prefix: Path, work: Path, jobs: int) -> dict[str, str]:
    return inherited_environment(ledger.plan.profile) | {
        "HOME": str(work / "home"),  # Keeps the user's dotfiles out, and caches in.
        "PREFIX": str(prefix),
        "JOBS": str(jobs),
        "FORGE_WORK": str(work),
    }
