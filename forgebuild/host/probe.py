"""Everything about this machine that a plan's keys depend on."""

import platform
import shutil
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.builders.systems import can_cross_compile
from forgebuild.host.arithmetic import find_repairs
from forgebuild.host.compilers import probe_compiler, target_libc
from forgebuild.host.environment import inherited_environment
from forgebuild.host.requirements import Finding, probe, run_probe
from forgebuild.spec.profile import Profile
from forgebuild.spec.recipe import Requirement
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.variables import assign
from forgebuild.toolchain import cpus
from forgebuild.toolchain.compiler import Compiler, Machine
from forgebuild.toolchain.flags import asked_flags, is_tuned


class Host(msgspec.Struct, frozen=True):
    machine: Machine
    compiler: Compiler
    is_pinned: bool  # Whether the profile names a CPU, which then binds every stage.
    findings: dict[Requirement, Finding]

    def facts(self, stage: Stage) -> dict[str, str]:
        facts = {
            "arch": self.machine.arch,
            "libc": self.machine.libc,
            "compiler": "; ".join(self.compiler.banners),
        }
        if self.is_pinned or is_tuned(stage):
            facts["cpu"] = self.machine.cpu
        found = {f"requires {need.name}": self.findings[need].detail for need in stage.requires}
        return facts | {name: detail for name, detail in found.items() if detail}

    def unmet(self, stage: Stage) -> list[Requirement]:
        return [need for need in stage.requires if not self.findings[need].met]


def target_machine(profile: Profile) -> Machine:
    """This machine, except for what the profile says."""
    try:
        system = platform.freedesktop_os_release()["ID"]
    except OSError:
        system = "linux"
    machine = Machine(platform.machine(), profile.os or system, " ".join(platform.libc_ver()))
    if profile.target == "native":
        return machine
    return replace(machine, arch=cpus.architecture(profile.target), cpu=profile.target)


def with_own_cpu(machine: Machine, stages: Iterable[Stage]) -> Machine:
    """Named only when something is tuned for it, since the rest runs on any CPU of its kind."""
    if machine.cpu or not any(map(is_tuned, stages)):
        return machine
    from archspec.cpu import host

    return replace(machine, cpu=host().name)


def profile_environment(profile: Profile) -> dict[str, str]:
    return assign(inherited_environment(profile), profile.env.items())


def find_compiler(profile: Profile, machine: Machine) -> Compiler:
    if machine.arch != platform.machine() and not profile.cross:
        raise ForgeError(
            f"profile {profile.name} builds on {machine.arch}, and this is {platform.machine()}",
            "Build on a compute node, as `forgebuild submit` does. `plan` and `fetch` work here.",
        )
    env = profile_environment(profile)
    if profile.cross and not shutil.which(emulator := profile.cross.emulator[0], path=env["PATH"]):
        raise ForgeError(
            f"the emulator {emulator} was not found",
            "Install qemu-user-static, or correct cross.emulator.",
        )
    variables: dict[str, str] = {}
    for name, text in profile.probed.items():
        if not (finding := run_probe(text, env | variables, "")).met:
            raise ForgeError(
                f"the profile {profile.name} cannot tell {name}: {finding.detail}",
                "Install or load what it looks for.",
            )
        variables[name] = finding.detail
    return replace(probe_compiler(profile.compiler, env), variables=variables)


def require_crossable(profile: Profile, stages: Iterable[Stage]) -> None:
    if profile.cross and (names := [s.name for s in stages if not can_cross_compile(s)]):
        raise InputError(
            f"these stages cannot be cross-compiled: {', '.join(names)}",
            "Build them on the target machine, or stop before them with --until STAGE.",
        )


def probe_environment(profile: Profile, compiler: Compiler) -> dict[str, str]:
    return {
        "CC": compiler.cc,
        "CXX": compiler.cxx,
        "FC": compiler.fc,
        "MPICC": compiler.mpicc,
        "MPICXX": compiler.mpicxx,
        "CFLAGS": " ".join(flag for flag in profile.compiler.cflags if flag != "-Kfast"),
        "LDFLAGS": " ".join(flag for flag in profile.compiler.ldflags if flag != "-Kfast"),
        "FORGE_COMPILER_ROOT": compiler.root,
        "HOME": str(Path.home()),
        **profile_environment(profile),
        **compiler.variables,
    }


def probe_requirements(
    stages: Iterable[Stage], env: Mapping[str, str]
) -> dict[Requirement, Finding]:
    needs = list({need for stage in stages for need in stage.requires})
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(needs, pool.map(lambda need: probe(need, env), needs), strict=True))


def probe_host(profile: Profile, machine: Machine, compiler: Compiler, stages: list[Stage]) -> Host:
    env = probe_environment(profile, compiler)
    if profile.cross:
        machine = replace(machine, libc=target_libc(compiler, env))
    tuned = {" ".join(asked_flags(s, profile, compiler, machine)) for s in stages if is_tuned(s)}
    repairs = {flags: find_repairs(flags, profile, compiler, env) for flags in sorted(tuned)}
    compiler = replace(compiler, repairs={flags: add for flags, add in repairs.items() if add})
    return Host(machine, compiler, profile.target != "native", probe_requirements(stages, env))
