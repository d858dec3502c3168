"""The result of `doctor`: its problems, its verdict, and the file for a bug report."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import msgspec

from forgebuild.host.description import describe
from forgebuild.host.doctor import Problem, all_problems
from forgebuild.plan.plan import Plan
from forgebuild.plan.toolchain.compiler import Compiler, Machine
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import real_path, write_durably
from forgebuild.system.home import Home


class Examination(msgspec.Struct, frozen=True):
    stack: str
    problems: list[Problem]

    @property
    def errors(self) -> int:
        return sum(problem.severity == "error" for problem in self.problems)

    def __str__(self) -> str:
        verdict = "it can be built here"
        if self.errors:
            verdict = f"{self.errors} to fix before it can be built"
        lines = (f"{problem.severity}: {problem}" for problem in self.problems)
        return "\n".join([*lines, f"{self.stack}: {verdict}"])


def examine(
    plan: Plan,
    machine: Machine,
    compiler: Compiler | ForgeError,
    home: Home,
    report: Path | None = None,
    arguments: Sequence[str] = (),
) -> Examination:
    """With `report`, also writes that file, headed by the command with these `arguments`."""
    found = Examination(plan.name, list(all_problems(plan, machine, compiler, home)))
    if report:
        title = f"forgebuild doctor {shlex.join(arguments)}"
        parts = (title, str(found), describe(plan, machine, compiler, home))
        write_durably(report, "\n\n".join(parts))
    return found


def report_path(output: str) -> Path:
    path = real_path(output)
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"{path} cannot be written", "Name a file in a folder that exists.")
    return path
