"""Everything about this machine that a plan's keys depend on."""

import platform
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from forgebuild.host.compilers import native_cpu, probe_compiler
from forgebuild.host.environment import inherited_environment
from forgebuild.host.requirements import Finding, probe
from forgebuild.spec.profile import Profile
from forgebuild.spec.recipe import Requirement
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError
from forgebuild.system.variables import assign
from forgebuild.toolchain.compiler import Compiler, Machine


@dataclass(frozen=True)
class Host:
    machine: Machine
    compiler: Compiler
    cpu: str
    findings: dict[Requirement, Finding]

    def facts(self, stage: Stage) -> dict[str, str]:
        facts = {
            "arch": self.machine.arch,
            "libc": self.machine.libc,
            "compiler": "; ".join(self.compiler.banners),
        }
        if stage.optimize == "fast":
            facts["cpu"] = self.cpu
        found = {f"requires {need.name}": self.findings[need].detail for need in stage.requires}
        return facts | {name: detail for name, detail in found.items() if detail}

    def unmet(self, stage: Stage) -> list[Requirement]:
        return [need for need in stage.requires if not self.findings[need].met]

    def require(self, stages: Iterable[Stage]) -> None:
        """Report all that is missing at once, before hours are spent on earlier stages."""
        users: dict[Requirement, list[str]] = {}
        for stage in stages:
            for need in self.unmet(stage):
                users.setdefault(need, []).append(stage.name)
        lines = [
            f"  {need.name}, for {', '.join(names)}: {self.findings[need].detail}\n    {need.hint}"
            for need, names in users.items()
        ]
        if lines:
            raise ForgeError(
                "\n".join(["this machine lacks what the stack needs:", *lines]),
                "Provide these, then run the same command again.",
            )


def probe_machine() -> Machine:
    try:
        system = platform.freedesktop_os_release()["ID"]
    except OSError:
        system = "linux"
    return Machine(platform.machine(), system, " ".join(platform.libc_ver()))


def profile_environment(profile: Profile) -> dict[str, str]:
    return assign(inherited_environment(profile), profile.env.items())


def find_compiler(profile: Profile) -> Compiler:
    return probe_compiler(profile.compiler, profile_environment(profile))


def probe_host(profile: Profile, machine: Machine, compiler: Compiler, stages: list[Stage]) -> Host:
    env = {
        "CC": compiler.cc,
        "CXX": compiler.cxx,
        "CFLAGS": " ".join(profile.compiler.cflags),
        "LDFLAGS": " ".join(profile.compiler.ldflags),
        "HOME": str(Path.home()),
        **profile_environment(profile),
    }
    needs = list({need for stage in stages for need in stage.requires})
    with ThreadPoolExecutor(4) as pool:
        findings = dict(zip(needs, pool.map(lambda need: probe(need, env), needs), strict=True))
    is_tuned = any(stage.optimize == "fast" for stage in stages)
    cpu = native_cpu(compiler, machine.arch, env) if is_tuned else ""
    return Host(machine, compiler, cpu, findings)
