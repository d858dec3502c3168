"""What would make a build fail, found out before it starts."""

import os
import resource
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec

from forgebuild.host.compilers import NoCompiler
from forgebuild.host.distribution import install_advice, packages_for
from forgebuild.host.environment import inherited_environment
from forgebuild.host.probe import (
    Host,
    probe_environment,
    probe_host,
    probe_without_flags,
    require_crossable,
)
from forgebuild.host.requirements import host_versions, run_probe
from forgebuild.host.resources import usable_memory
from forgebuild.host.toolchain import NotInstalled, brings_program
from forgebuild.plan import rules
from forgebuild.plan.plan import Plan
from forgebuild.plan.toolchain.compiler import Compiler, Machine
from forgebuild.plan.toolchain.flags import code_flags
from forgebuild.spec.profile import Profile
from forgebuild.spec.recipe import Requirement
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.home import Home, require_plain
from forgebuild.system.units import duration, size
from forgebuild.system.variables import assign

_ELSEWHERE = "Set FORGEBUILD_HOME to a folder on another file system."
_FILES_PER_GB = 10_000
_USUAL_STACK = 8 << 20
_TRIAL = Path(__file__).with_name("trials") / "compile_and_run.sh"

Severity = Literal["error", "warning", "not checked"]


class Problem(msgspec.Struct, frozen=True):
    topic: str
    problem: str
    remedy: str
    severity: Severity = "error"
    packages: tuple[str, ...] = ()  # The system packages that would cure it.

    @classmethod
    def of(cls, topic: str, error: ForgeError) -> "Problem":
        return cls(topic, error.message, error.hint)

    def __str__(self) -> str:
        return f"{self.topic}: {self.problem}" + (f"\n    {self.remedy}" if self.remedy else "")


def quick_problems(plan: Plan, host: Host, stages: list[Stage], home: Path) -> list[Problem]:
    """Return what `build` looks at first, for the stages that it has to do."""
    facts = {"arch": host.machine.arch, **host.compiler.variables, **_library_versions(plan, host)}
    return [
        *unmet_requirements(plan.profile, host, stages),
        *broken_rules(plan, stages, facts),
        *unfit_state_folder(home),
        *short_resources(plan.profile, stages, home),
        *failing_early_trials(plan.profile, host, stages),
    ]


def all_problems(
    plan: Plan, machine: Machine, compiler: Compiler | ForgeError, home: Home
) -> Iterator[Problem]:
    """Yield what `doctor` reports. One fault does not hide the others."""
    profile, stages = plan.profile, list(plan.stages.values())
    variables = {"arch": machine.arch}
    try:
        require_crossable(profile, stages)
    except ForgeError as error:
        yield Problem.of("cross-compiling", error)
    if isinstance(compiler, ForgeError):
        yield from _problems_without_compiler(profile, compiler, stages)
    else:
        try:
            host = probe_without_flags(profile, machine, compiler, stages)
        except ForgeError as error:
            yield Problem.of("externals", error)
        else:
            yield from _host_problems(profile, host, stages)
            variables |= _library_versions(plan, host)
        variables |= compiler.variables
    yield from broken_rules(plan, stages, variables | probe_facts(profile))
    yield from unfit_state_folder(home.root)
    yield from short_resources(profile, stages, home.root)


def _host_problems(profile: Profile, host: Host, stages: list[Stage]) -> Iterator[Problem]:
    try:
        host = probe_host(profile, host.machine, host.compiler, stages)
    except ForgeError as error:  # Only its flags failed, so the rest still holds.
        yield Problem.of("compiler", error)
    else:
        yield from failing_compilers(profile, host, stages)
    yield from unmet_requirements(profile, host, stages)
    yield from failing_trials(profile, host)
    yield from failing_early_trials(profile, host, stages)


def _library_versions(plan: Plan, host: Host) -> dict[str, str]:
    return host_versions(plan, {need: found for (need, _), found in host.findings.items()})


def _problems_without_compiler(
    profile: Profile, cause: ForgeError, stages: list[Stage]
) -> Iterator[Problem]:
    """Yield what can be told without a compiler, which headers and libraries would need."""
    if isinstance(cause, NotInstalled):
        yield Problem("compiler", cause.message, cause.hint, "not checked")
    else:
        packages = cause.packages if isinstance(cause, NoCompiler) else ()
        yield Problem("compiler", cause.message, cause.hint, packages=packages)
    needs = sorted({need for stage in stages for need in stage.requires}, key=lambda n: n.name)
    for need in needs:
        program = need.program
        if program and not shutil.which(program) and not brings_program(profile, program):
            problem = f"{program} is not on PATH"
            yield Problem(need.name, problem, need.hint, packages=packages_for(need))
    if unprobed := [need for need in needs if not need.program]:
        names = ", ".join(dict.fromkeys(need.name for need in unprobed))
        # Where the compiler is still to be installed, the same command brings these.
        is_fresh = isinstance(cause, NoCompiler) and cause.packages
        packages = tuple(name for need in unprobed for name in packages_for(need) if is_fresh)
        yield Problem("requirements", names, "They need the compiler.", "not checked", packages)


def unmet_requirements(profile: Profile, host: Host, stages: list[Stage]) -> Iterator[Problem]:
    users: dict[tuple[Requirement, str], list[str]] = {}
    for stage in stages:
        for need in host.unmet(stage):
            users.setdefault((need, host.finding(stage, need).detail), []).append(stage.name)
    for (need, detail), names in users.items():
        remedy, packages = need.hint, packages_for(need)
        if (profile.cross or profile.toolchain) and not need.program and not need.probe:
            packages = ()  # The compiler would not see this machine's.
        if profile.cross and not profile.toolchain and not need.program:
            remedy += " The target's libraries go in cross.sysroot: see `forgebuild sysroot`."
        yield Problem(f"{need.name}, for {', '.join(names)}", detail, remedy, packages=packages)


def advice_on(problems: list[Problem], profile: Profile) -> list[str]:
    """Return the lines that say how to get all that is missing at once."""
    return install_advice((name for problem in problems for name in problem.packages), profile)


def version_conflicts(plan: Plan, machine: Machine) -> list[Problem]:
    """List the rules that the plan's own versions break, on whichever machine it is built."""
    problems = broken_rules(plan, list(plan.stages.values()), {"arch": machine.arch})
    return [problem for problem in problems if problem.severity == "error"]


def broken_rules(plan: Plan, stages: list[Stage], facts: dict[str, str]) -> Iterator[Problem]:
    values = facts | rules.versions_in(plan)
    owned = [(stage.name, rule) for stage in stages for rule in stage.rules]
    for owner, rule in (*owned, *((plan.profile.name, rule) for rule in plan.profile.rule)):
        names = rules.names_in(rule)
        if (verdict := rules.holds(rule, values)) is False:
            found = ", ".join(f"{name} {values[name]}" for name in names if name in values)
            yield Problem(f"versions, for {owner}", f"{rule.reason} Here: {found}.", rule.remedy)
        for name in rules.unknown_names(rule, plan, values):
            what = f"a rule cannot be checked, as nothing here is named {name}"
            remedy = "Correct the name. If the stack may lack it, name it in the rule's `if` too."
            yield Problem(f"versions, for {owner}", what, remedy)
        of_host = (*plan.profile.facts, *plan.from_host)
        unknown = [name for name in names if name in of_host and name not in values]
        if verdict is None and unknown:
            what = f"{', '.join(unknown)} cannot be found out here. {rule.reason}"
            yield Problem(f"versions, for {owner}", what, "", "not checked")


def probe_facts(profile: Profile) -> dict[str, str]:
    env = dict(os.environ)
    with suppress(ForgeError):  # A module that does not load is reported with the compiler.
        env |= inherited_environment(profile)
    env = assign(env, profile.env.items())
    findings = {name: run_probe(text, env, "") for name, text in profile.facts.items()}
    return {
        name: finding.detail for name, finding in findings.items() if finding.met and finding.detail
    }


def failing_compilers(profile: Profile, host: Host, stages: list[Stage]) -> Iterator[Problem]:
    """Try each set of flags that a stage will get, on a program that is then run."""
    env, compiler = probe_environment(profile, host.compiler), host.compiler
    sets = dict.fromkeys(" ".join(code_flags(s, profile, compiler, host.machine)) for s in stages)
    trials = [
        (f"{compiler.cc} {flags}", "trial.c", "stdio.h") for flags in sets if "$" not in flags
    ]
    has_cxx = len(compiler.banners) > 1
    if has_cxx and trials:
        trials.append((f"{compiler.cxx} {env['CFLAGS']}".strip(), "trial.cc", "string"))
    for command, file, header in trials:
        program = f"#include <{header}>\nint main(void) {{ return 0; }}\n"
        finding = run_probe(_TRIAL.read_text(), env, program, command, file, *profile.emulator)
        if not finding.met:
            remedy = "Correct the flags, or choose another compiler with --set compiler.cc=PATH."
            yield Problem("compiler", f"`{command}` fails: {finding.detail}", remedy)


def failing_trials(profile: Profile, host: Host) -> Iterator[Problem]:
    for (need, externals), found in host.findings.items():
        if need.trial and found.met:
            env = probe_environment(profile, host.compiler, host.added_by(externals))
            if not (finding := run_probe(need.trial, env, "")).met:
                yield Problem(need.name, finding.detail, need.hint)


def failing_early_trials(profile: Profile, host: Host, stages: list[Stage]) -> Iterator[Problem]:
    """Run the early trials one at a time, since some of them start MPI ranks."""
    due = {
        (need, tuple(stage.externals)): need.early_trial
        for stage in stages
        for need in stage.requires
        if need.early_trial and host.finding(stage, need).met
    }
    emulator = {"EMULATOR": " ".join(profile.emulator)}
    for (need, externals), trial in due.items():
        env = probe_environment(profile, host.compiler, host.added_by(externals))
        if not (finding := run_probe(trial.run, env | emulator, "")).met:
            severity: Severity = "warning" if trial.warns_only else "error"
            yield Problem(need.name, finding.detail, trial.hint or need.hint, severity)


def short_resources(profile: Profile, stages: list[Stage], folder: Path) -> Iterator[Problem]:
    yield from _short_disk(stages, folder)
    hungriest = max(stages, key=lambda stage: stage.build.job_memory_gb or 0, default=None)
    if hungriest:
        needed, memory = (hungriest.build.job_memory_gb or 0) * 2**30, usable_memory()
        if needed > memory:
            what = f"one compile of {hungriest.name} needs {size(needed)}, of {size(memory)} here"
            yield Problem("memory", what, "Build in a job that has more.", "warning")
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)  # Each is negative if there is none.
    least = max(_USUAL_STACK, (profile.stack_limit_kb or 0) * 1024)
    if 0 <= soft < least:
        remedy = "Ask your site." if 0 <= hard < least else f"Run `ulimit -s {least // 1024}`."
        what = f"it is {size(soft)}, with which compilers and BLAS may crash"
        yield Problem("stack limit", what, remedy, "warning")


def _short_disk(stages: list[Stage], folder: Path) -> Iterator[Problem]:
    """Yield shortages. The amounts are recipes' estimates, so only a clear one is an error."""
    free = os.statvfs(_existing(folder))
    gigabytes = sum(stage.build.disk_gb or 0 for stage in stages)
    make_room = "Run `forgebuild gc`, or set FORGEBUILD_HOME to a data area."
    room, wanted = free.f_bavail * free.f_frsize, gigabytes * 2**30
    if room < max(wanted, 2**20):
        what = f"{folder} has {size(room)} free, and the build needs about {size(wanted)}"
        yield Problem("disk", what, make_room, "error" if 2 * room <= wanted else "warning")
    inodes, files = free.f_favail, max(100, round(gigabytes * _FILES_PER_GB))
    if free.f_files and inodes < files:
        what = f"{folder} has room for {inodes} files, and the build needs about {files}"
        yield Problem("inodes", what, make_room, "error" if 2 * inodes < files else "warning")


def unfit_state_folder(folder: Path) -> Iterator[Problem]:
    try:
        require_plain("the state folder", folder, "Set FORGEBUILD_HOME to another folder.")
        with TemporaryDirectory(dir=_existing(folder), prefix=".doctor-") as scratch:
            yield from _try_file_system(Path(scratch))
    except InputError as error:
        yield Problem.of("state folder", error)
    except OSError as error:
        yield Problem("state folder", f"{folder} cannot be used: {error.strerror}", _ELSEWHERE)


def _try_file_system(scratch: Path) -> Iterator[Problem]:
    (scratch / "link").symlink_to("file")
    (file := scratch / "file").touch(0o700)
    if abs(skew := file.stat().st_mtime - time.time()) > 10:
        what = (
            f"the file server's clock is {duration(abs(skew))} {'ahead' if skew > 0 else 'behind'}"
        )
        yield Problem("clock", what, "make may rebuild too much. Tell your site.", "warning")
    if os.statvfs(scratch).f_flag & os.ST_NOEXEC:
        yield Problem("state folder", "its file system is mounted noexec", _ELSEWHERE)
    if (scratch / "FILE").exists():
        yield Problem("state folder", "its file system ignores the case of names", _ELSEWHERE)


def _existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.path.exists(path))
