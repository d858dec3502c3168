"""The flags that decide what code a stage is compiled to."""

import re
from collections.abc import Iterable

from forgebuild.plan.toolchain import gcc
from forgebuild.plan.toolchain.compiler import Compiler, Flags, Machine
from forgebuild.plan.toolchain.families import FAMILIES
from forgebuild.spec.fields import Level
from forgebuild.spec.profile import Profile
from forgebuild.spec.recipe import Build
from forgebuild.spec.stage import Stage

LEVEL_FLAGS: dict[Level, str] = {"debug": "-O0 -g", "none": "-O0", "release": "-O2", "fast": "-O3"}
_KFAST = re.compile(r"(?<![\w-])-Kfast(,openmp)?(?![\w,-])")


def names_kfast(build: Build) -> bool:
    texts = (*build.cflags, *build.cxxflags, *build.ldflags, *build.args, *build.env.values())
    return any(map(_KFAST.search, texts))


def is_tuned(stage: Stage) -> bool:
    return stage.optimize == "fast" or names_kfast(stage.build)


def fast_flags(profile: Profile, compiler: Compiler) -> Flags:
    chosen = profile.compiler.fast
    return FAMILIES[compiler.family].FAST if chosen is None else chosen


def translated(text: str, profile: Profile, compiler: Compiler) -> str:
    """Replace a literal -Kfast by what `fast` means to this compiler."""
    fast = " ".join(fast_flags(profile, compiler))
    openmp = " -Kopenmp" if compiler.family == "fujitsu" else " -fopenmp"
    return _KFAST.sub(lambda found: fast + (openmp if found[1] else ""), text)


def asked_flags(stage: Stage, profile: Profile, compiler: Compiler, machine: Machine) -> Flags:
    """Return the flags that the level, the target, the profile and the recipe ask for."""
    is_fast = stage.optimize == "fast"
    level = fast_flags(profile, compiler) if is_fast else LEVEL_FLAGS[stage.optimize].split()
    is_for_cpu = _is_for_cpu(stage, profile, machine)
    cpu = FAMILIES[compiler.family].cpu_flags(machine.cpu, compiler.version) if is_for_cpu else ()
    own = (*profile.compiler.cflags, *stage.build.cflags)
    return (*level, *cpu, *(translated(flag, profile, compiler) for flag in own))


def code_flags(stage: Stage, profile: Profile, compiler: Compiler, machine: Machine) -> Flags:
    asked = asked_flags(stage, profile, compiler, machine)
    return (*asked, *compiler.repairs.get(" ".join(asked), ()))


def fortran_flags(stage: Stage, profile: Profile, compiler: Compiler, machine: Machine) -> Flags:
    """Return the level and the CPU's flags, in gfortran's spelling, which flang shares.

    Fujitsu's compiler needs none for its CPU. Beside Clang, the Fortran compiler may be too old for
    this machine's CPU, so it is tuned only for one that the profile names.
    """
    level = tuple(LEVEL_FLAGS[stage.optimize].split())
    if not _is_for_cpu(stage, profile, machine):
        return level
    if compiler.family == "gcc":
        return (*level, *gcc.cpu_flags(machine.cpu, compiler.version))
    if compiler.family == "clang" and profile.target != "native":
        return (*level, *gcc.cpu_flags(machine.cpu, ()))
    return level


def _is_for_cpu(stage: Stage, profile: Profile, machine: Machine) -> bool:
    return bool(machine.cpu) and (is_tuned(stage) or profile.target != "native")


def final_level(words: Iterable[str]) -> str | None:
    """Return the optimisation flag that wins on a command line."""
    levels = [word for word in words if re.fullmatch(r"-O\w*|-Kfast(,.*)?", word)]
    return levels[-1].partition(",")[0] if levels else None
