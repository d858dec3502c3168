"""Clang's flags, which mostly follow GCC's."""

from forgebuild.plan.toolchain import gcc
from forgebuild.plan.toolchain.compiler import Flags
from forgebuild.plan.toolchain.cpus import features, tuning_flags
from forgebuild.spec.profile import CompilerChoice

PROGRAMS = gcc.PROGRAMS | {"cc": "clang", "cxx": "clang++"}
LIBRARY_FOLDER = None
FAST = gcc.FAST

driver_flags = gcc.driver_flags
nan_repairs = gcc.nan_repairs
approximation_repairs = gcc.approximation_repairs
shared_repairs = gcc.shared_repairs


def cpu_flags(cpu: str, version: tuple[int, ...]) -> Flags:
    flags = tuning_flags(cpu, "clang", version)
    if version[:1] == (14,) and "sve" in features(cpu):
        # It crashes as it vectorises some loops for SVE. They are still vectorised for NEON.
        return (*flags, "-mllvm", "-scalable-vectorization=off")
    return flags


def path_map_flag(choice: CompilerChoice, version: tuple[int, ...]) -> str | None:
    return "-fdebug-prefix-map" if () < version < (10,) else "-ffile-prefix-map"
