"""The result of `doctor`: its problems, its verdict, and the file for a bug report."""

import os
import platform
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from forgebuild import __version__
from forgebuild.host.distribution import os_release
from forgebuild.host.doctor import Problem, advice_on, all_problems
from forgebuild.host.environment import job_variables
from forgebuild.host.probe import Host, probe_host
from forgebuild.host.resources import usable_cores, usable_memory
from forgebuild.plan.plan import Plan
from forgebuild.plan.toolchain.compiler import Compiler, Machine
from forgebuild.plan.toolchain.flags import code_flags
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import real_path, write_durably
from forgebuild.system.home import Home
from forgebuild.system.secrets import masked, public
from forgebuild.system.units import size


class Examination(msgspec.Struct, frozen=True):
    stack: str
    problems: list[Problem]
    advice: list[str]  # How to get all that is missing at once.

    @property
    def errors(self) -> int:
        return sum(problem.severity == "error" for problem in self.problems)

    def __str__(self) -> str:
        verdict = "it can be built here"
        if self.errors:
            verdict = f"{self.errors} to fix before it can be built"
        lines = (f"{problem.severity}: {problem}" for problem in self.problems)
        return "\n".join([*lines, *self.advice, f"{self.stack}: {verdict}"])


def examine(
    plan: Plan,
    machine: Machine,
    compiler: Compiler | ForgeError,
    home: Home,
    report: Path | None = None,
    arguments: Sequence[str] = (),
) -> Examination:
    """Find every problem. A `report` file gets them too, under the command's `arguments`."""
    problems = list(all_problems(plan, machine, compiler, home))
    found = Examination(plan.name, problems, advice_on(problems, plan.profile))
    if report:
        title = f"forgebuild doctor {shlex.join(arguments)}"
        parts = (title, str(found), _describe(plan, machine, compiler, home))
        write_durably(report, public(masked("\n\n".join(parts))))
    return found


def report_path(output: str) -> Path:
    path = real_path(output)
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"{path} cannot be written", "Name a file in a folder that exists.")
    return path


def _describe(plan: Plan, machine: Machine, compiler: Compiler | ForgeError, home: Home) -> str:
    """Return lines of `name: value`. The environment stays out, since it may hold secrets."""
    system = os_release()["PRETTY_NAME"]  # The profile may name another.
    rows = [
        ("date", time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())),
        ("forgebuild", f"{__version__}, on Python {platform.python_version()}"),
        ("system", f"{system}, {machine.libc}, Linux {platform.release()}"),
        ("node", f"{platform.machine()}, {usable_cores()} cores, {size(usable_memory())}"),
        ("page size", size(os.sysconf("SC_PAGE_SIZE"))),
        ("job variables", " ".join(sorted(job_variables())) or "none"),
        ("state folder", str(home.root)),
        ("profile", f"{plan.profile.name}, {plan.profile.optimize}, {machine.cpu or machine.arch}"),
    ]
    if isinstance(compiler, Compiler):
        rows += [("compiler", f"{compiler.cc}; {compiler.cxx}; {compiler.fc}")]
        rows += [("compiler says", banner) for banner in compiler.banners]
        with suppress(ForgeError):  # It is among the problems.
            host = probe_host(plan.profile, machine, compiler, list(plan.stages.values()))
            rows += _host_rows(plan, host)
    return "".join(f"{name}: {value}\n" for name, value in rows)


def _host_rows(plan: Plan, host: Host) -> Iterator[tuple[str, str]]:
    yield "modules", " ".join(host.site.modules) or "none"
    found = {need.name: finding for (need, _), finding in host.findings.items() if finding.met}
    for name in sorted(found):
        yield f"found {name}", " ".join([*found[name].files, found[name].detail]).strip() or "yes"
    for stage in plan.stages.values():
        flags = code_flags(stage, plan.profile, host.compiler, host.machine)
        yield f"stage {stage.name} {stage.version}", " ".join(flags)
