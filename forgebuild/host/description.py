"""This machine as `doctor --output` describes it, for a bug report."""

import os
import platform
import time
from collections.abc import Iterator
from contextlib import suppress

from forgebuild import __version__
from forgebuild.host.environment import job_variables
from forgebuild.host.probe import Host, probe_host
from forgebuild.host.resources import usable_cores, usable_memory
from forgebuild.plan.plan import Plan
from forgebuild.plan.toolchain.compiler import Compiler, Machine
from forgebuild.plan.toolchain.flags import code_flags
from forgebuild.system.errors import ForgeError
from forgebuild.system.home import Home
from forgebuild.system.units import size


def describe(plan: Plan, machine: Machine, compiler: Compiler | ForgeError, home: Home) -> str:
    """Lines of `name: value`. The environment stays out, since it may hold secrets."""
    page = os.sysconf("SC_PAGE_SIZE")
    rows = [
        ("date", time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())),
        ("forgebuild", f"{__version__}, on Python {platform.python_version()}"),
        ("system", f"{_system_name()}, {machine.libc}, Linux {platform.release()}"),
        ("node", f"{platform.machine()}, {usable_cores()} cores, {size(usable_memory())}"),
        ("page size", size(page)),
        ("job variables", " ".join(sorted(job_variables())) or "none"),
        ("state folder", str(home.root)),
        ("profile", f"{plan.profile.name}, {plan.profile.optimize}, {machine.cpu or machine.arch}"),
    ]
    if isinstance(compiler, Compiler):
        rows += [("compiler", f"{compiler.cc}; {compiler.cxx}; {compiler.fc}")]
        rows += [("compiler says", banner) for banner in compiler.banners]
        with suppress(ForgeError):  # It is among the problems.
            host = probe_host(plan.profile, machine, compiler, list(plan.stages.values()))
            rows += _of_host(plan, host)
    return "".join(f"{name}: {value}\n" for name, value in rows)


def _system_name() -> str:
    """The machine's own word, since a profile may name another."""
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return "Linux"


def _of_host(plan: Plan, host: Host) -> Iterator[tuple[str, str]]:
    yield "modules", " ".join(host.site.modules) or "none"
    found = {need.name: finding for (need, _), finding in host.findings.items() if finding.met}
    for name in sorted(found):
        yield f"found {name}", " ".join([*found[name].files, found[name].detail]).strip() or "yes"
    for stage in plan.stages.values():
        flags = code_flags(stage, plan.profile, host.compiler, host.machine)
        yield f"stage {stage.name} {stage.version}", " ".join(flags)
