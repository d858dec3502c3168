"""GCC's flags."""

from forgebuild.plan.toolchain.compiler import Flags
from forgebuild.plan.toolchain.cpus import tuning_flags
from forgebuild.spec.profile import CompilerChoice

PROGRAMS = {"cc": "gcc", "cxx": "g++", "fc": "gfortran", "mpicc": "mpicc", "mpicxx": "mpicxx"}
LIBRARY_FOLDER = None

# The parts of -ffast-math that keep NaN, infinity and the order of sums. The flag itself would
# also make every library that is linked with it flush denormals for the whole process.
FAST = ("-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast")


def driver_flags(choice: CompilerChoice) -> Flags:
    return ()


def cpu_flags(cpu: str, version: tuple[int, ...]) -> Flags:
    """Return the CPU's flags, but leave SVE's vector length open.

    With 512 bits fixed, GCC 12 and 15 put some values in the wrong lanes of a vector that they fill
    from scalars. That made oneDNN's convolutions wrong.
    """
    flags = tuning_flags(cpu, "gcc", version)
    return tuple(flag for flag in flags if not flag.startswith("-msve-vector-bits="))


def path_map_flag(choice: CompilerChoice, version: tuple[int, ...]) -> str | None:
    return "-fdebug-prefix-map" if () < version < (8,) else "-ffile-prefix-map"


def nan_repairs(choice: CompilerChoice) -> Flags:
    return ("-fno-finite-math-only",)


def approximation_repairs(choice: CompilerChoice) -> Flags:
    return ("-fno-unsafe-math-optimizations",)


def shared_repairs(choice: CompilerChoice) -> Flags:
    return ()
