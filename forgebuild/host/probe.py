"""Everything about this machine that a plan's keys depend on."""

import platform
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forgebuild.host.arithmetic import find_repairs
from forgebuild.host.compilers import confined, probe_compiler, target_libc
from forgebuild.host.distribution import os_release
from forgebuild.host.driver import ask_driver
from forgebuild.host.emulation import own_compiler
from forgebuild.host.environment import (
    inherited_environment,
    with_inherited_paths,
)
from forgebuild.host.identity import compiler_identity, linker_identity
from forgebuild.host.implicit_inputs import kept_variables, stage_facts
from forgebuild.host.libraries import run_time_folders
from forgebuild.host.memo import Memo
from forgebuild.host.requirements import ProbeResult, probe, run_probe
from forgebuild.host.site import Site, external_site, profile_site, require_agreement
from forgebuild.host.toolchain import (
    TOOLCHAIN_FACT,
    require_toolchain,
    toolchain_digest,
    toolchain_folder,
)
from forgebuild.host.tools import tool_release, tools_of
from forgebuild.plan.builders.systems import can_cross_compile
from forgebuild.plan.layers import PATCHERS
from forgebuild.plan.toolchain import cpus
from forgebuild.plan.toolchain.compiler import Compiler, Flags, Machine
from forgebuild.plan.toolchain.flags import asked_flags, is_tuned
from forgebuild.spec.profile import Cross, Profile
from forgebuild.spec.recipe import Requirement
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import data_digest
from forgebuild.system.home import Home
from forgebuild.system.secrets import remember_secrets
from forgebuild.system.variables import assign

# A requirement, and the externals that are in reach as it is probed.
ProbeKey = tuple[Requirement, tuple[str, ...]]


class Host(msgspec.Struct, frozen=True):
    machine: Machine
    compiler: Compiler
    is_pinned: bool  # Whether the profile names a CPU, which then binds every stage.
    findings: dict[ProbeKey, ProbeResult]
    site: Site = Site()
    externals: dict[str, Site] = {}  # What each adds to `site`.
    tools: dict[str, str] = {}  # The releases of the build tools and the linker.
    common: dict[str, str] = {}  # Further facts, which hold for every stage.
    library_folders: tuple[str, ...] = ()  # Beyond the site's, that programs need when they run.
    of_stages: dict[str, dict[str, str]] = {}  # Further facts of single stages, by their names.

    def facts(self, stage: Stage) -> dict[str, str]:
        """Return what the stage's key holds of this machine.

        Those whose names start with "compiler" also identify the compiler to the cache.
        """
        facts = {
            "arch": self.machine.arch,
            "libc": self.machine.libc,
            "compiler": "; ".join(self.compiler.banners),
        }
        if self.is_pinned or is_tuned(stage):
            facts["cpu"] = self.machine.cpu
        found = self.common | {name: self.tools.get(name, "") for name in tools_of(stage)}
        found |= self.of_stages.get(stage.name, {})
        found |= self.site_with(stage.externals).facts()
        found |= {f"external {name}": each.version for name, each in stage.externals.items()}
        for need in stage.requires:
            if need in PATCHERS.values():
                continue
            finding = self.finding(stage, need)
            found[f"requires {need.name}"] = finding.detail
            found[f"requires {need.name} (the content of its files)"] = finding.content
        return facts | {name: detail for name, detail in found.items() if detail}

    def finding(self, stage: Stage, need: Requirement) -> ProbeResult:
        return self.findings[need, tuple(stage.externals)]

    def unmet(self, stage: Stage) -> list[Requirement]:
        return [need for need in stage.requires if not self.finding(stage, need).met]

    def site_with(self, externals: Iterable[str]) -> Site:
        return self.site.plus(self.added_by(externals))

    def added_by(self, externals: Iterable[str]) -> Site:
        return reduce(Site.plus, (self.externals[name] for name in externals), Site())


def target_machine(profile: Profile) -> Machine:
    """Describe this machine, except for what the profile says."""
    system = profile.os or os_release()["ID"]
    machine = Machine(platform.machine(), system, " ".join(platform.libc_ver()))
    if profile.target == "native":
        return machine
    return replace(machine, arch=cpus.architecture(profile.target), cpu=profile.target)


def with_own_cpu(machine: Machine, stages: Iterable[Stage]) -> Machine:
    """Name this CPU only if something is tuned for it. The rest runs on any of its kind."""
    if machine.cpu or not any(map(is_tuned, stages)):
        return machine
    from archspec.cpu import host

    return replace(machine, cpu=host().name)


def profile_environment(profile: Profile, externals: Site | None = None) -> dict[str, str]:
    inherited = inherited_environment(profile, externals)
    return with_inherited_paths(assign(inherited, profile.env.items()), inherited)


def find_compiler(profile: Profile, machine: Machine) -> Compiler:
    if machine.arch != platform.machine() and not profile.cross:
        raise ForgeError(
            f"profile {profile.name} builds on {machine.arch}, and this is {platform.machine()}",
            "Build on a compute node, as `forgebuild submit` does. `plan` and `fetch` work here.",
        )
    require_toolchain(profile)
    env = profile_environment(profile)
    if profile.cross:
        _require_cross_tools(profile.cross, env)
    variables: dict[str, str] = {}
    for name, text in profile.probed.items():
        if not (finding := run_probe(text, env | variables, "")).met:
            raise ForgeError(
                f"the profile {profile.name} cannot tell {name}: {finding.detail}",
                "Install or load what it looks for.",
            )
        variables[name] = finding.detail
    remember_secrets(variables)
    compiler = replace(probe_compiler(profile.compiler, env), variables=variables)
    if toolchain := toolchain_folder(profile):
        # Found on PATH, so that neither a key nor a prefix names this user's state folder.
        cc, cxx = (name.removeprefix(f"{toolchain}/bin/") for name in (compiler.cc, compiler.cxx))
        return replace(compiler, cc=cc, cxx=cxx)
    is_foreign = machine.arch != platform.machine()
    if profile.cross and (is_foreign or profile.cross.sysroot):
        return confined(compiler, profile.cross, env)
    return compiler


def _require_cross_tools(cross: Cross, env: dict[str, str]) -> None:
    if not shutil.which(emulator := cross.runner[0], path=env["PATH"]):
        raise ForgeError(
            f"the emulator {emulator} was not found",
            "Install qemu-user-static, or correct cross.emulator.",
        )
    if not shutil.which(archiver := f"{cross.triple}-ar", path=env["PATH"]):
        raise ForgeError(
            f"{archiver} was not found",
            "Put the cross toolchain's binutils on PATH, or correct cross.triple.",
        )
    own_compiler(env)


def require_crossable(profile: Profile, stages: Iterable[Stage]) -> None:
    if profile.cross and (names := [s.name for s in stages if not can_cross_compile(s)]):
        raise InputError(
            f"these stages cannot be cross-compiled: {', '.join(names)}",
            "Build them on the target machine, or stop before them with --until STAGE.",
        )


def probe_environment(
    profile: Profile, compiler: Compiler, externals: Site | None = None
) -> dict[str, str]:
    """Return an environment like a stage's, where a module's CC gives way to the profile's."""
    inherited = inherited_environment(profile, externals)
    cflags = " ".join(flag for flag in profile.compiler.cflags if flag != "-Kfast")
    ldflags = [flag for flag in profile.compiler.ldflags if flag != "-Kfast"]
    if profile.toolchain:  # Its run-time libraries are a stage, which a trial does not have.
        ldflags.append("-Wl,--as-needed")
    own = {
        **compiler.commands,
        "CFLAGS": cflags,
        "CXXFLAGS": cflags,
        "LDFLAGS": " ".join(ldflags),
        "FORGE_COMPILER_ROOT": compiler.root,
        "LC_ALL": "C",
        **({"FORGE_SYSROOT": profile.cross.sysroot or ""} if profile.cross else {}),
    }
    start = {"HOME": str(Path.home())} | inherited | own
    return with_inherited_paths(assign(start, profile.env.items()), inherited) | compiler.variables


def probe_host(profile: Profile, machine: Machine, compiler: Compiler, stages: list[Stage]) -> Host:
    """Probe all that the stages need, and try the flags of those that are tuned."""
    memo = _memo(profile, compiler, Site())
    host = _probe_requirements(profile, machine, compiler, stages, memo)
    tuned = {" ".join(asked_flags(s, profile, compiler, machine)) for s in stages if is_tuned(s)}
    repairs = {flags: _repairs(flags, profile, compiler, memo) for flags in sorted(tuned)}
    needed = {flags: added for flags, added in repairs.items() if added}
    return replace(host, compiler=replace(compiler, repairs=needed))


def probe_without_flags(
    profile: Profile, machine: Machine, compiler: Compiler, stages: list[Stage]
) -> Host:
    """Probe without trying the stages' flags, so that `doctor` can go on after those fail."""
    return _probe_requirements(profile, machine, compiler, stages, _memo(profile, compiler, Site()))


def _probe_requirements(
    profile: Profile, machine: Machine, compiler: Compiler, stages: list[Stage], memo: Memo
) -> Host:
    if profile.cross or profile.toolchain:
        machine = replace(machine, libc=target_libc(compiler, memo.env))
    site = profile_site(profile)
    used = {name: external for stage in stages for name, external in stage.externals.items()}
    externals = {name: external_site(name, external, profile) for name, external in used.items()}
    for stage in stages:
        require_agreement([site, *(externals[name] for name in stage.externals)], stage.name)
    tools = {name: tool_release(name) for s in stages for name in tools_of(s) if name != "linker"}
    tools["linker"] = linker_identity(memo)
    common = kept_variables(profile)
    common["compiler programs"] = " ".join(compiler_identity(name, memo) for name in ("CC", "CXX"))
    common[TOOLCHAIN_FACT] = toolchain_digest(profile)
    folders = () if profile.cross else run_time_folders(compiler, site, memo)
    is_pinned = profile.target != "native"
    host = Host(machine, compiler, is_pinned, {}, site, externals, tools, common, folders)
    of_stages = stage_facts(stages, profile, externals, memo)
    return replace(host, findings=_findings(profile, host, stages, memo), of_stages=of_stages)


def _findings(
    profile: Profile, host: Host, stages: list[Stage], memo: Memo
) -> dict[ProbeKey, ProbeResult]:
    keys = list({(need, tuple(s.externals)) for s in stages for need in s.requires})
    memos = {
        names: _memo(profile, host.compiler, host.added_by(names)) if names else memo
        for names in {names for _, names in keys}
    }
    providers = {each.probe: name for stage in stages for name, each in stage.externals.items()}

    def answer(key: ProbeKey) -> ProbeResult:
        need, names = key
        finding = probe(need, memos[names])
        name = providers.get(need)
        return _from_external(finding, name, host.externals[name]) if name in names else finding

    with ThreadPoolExecutor(4) as pool:
        return dict(zip(keys, pool.map(answer, keys), strict=True))


def _from_external(finding: ProbeResult, name: str, site: Site) -> ProbeResult:
    """Refuse a header or library from elsewhere, which is not of the declared version."""
    folders = [Path(folder).resolve() for paths in site.paths.values() for folder in paths]
    for file in finding.files:
        if folders and not any(map(Path(file).parent.resolve().is_relative_to, folders)):
            return ProbeResult(False, f"{file} was found, which is not of the external {name}")
    return finding


def _repairs(flags: str, profile: Profile, compiler: Compiler, memo: Memo) -> Flags:
    # The trial runs a program, so its answer holds only for this node.
    question = ["flags", flags, profile.compiler, profile.cross, platform.node()]
    return memo.recall(
        question, Flags, lambda: (find_repairs(flags, profile, compiler, memo.env), ())
    )


def _memo(profile: Profile, compiler: Compiler, externals: Site) -> Memo:
    env, home = probe_environment(profile, compiler, externals), Home.locate(profile.data_area)
    folder = home.hosts / "probes" / data_digest(externals.facts())[:8] if home.exists() else None
    return Memo(folder, env, ask_driver(env), toolchain_folder(profile))
