"""The flags of Fujitsu's compiler, in its clang mode (LLVM 7) and its trad mode."""

from forgebuild.plan.toolchain.compiler import Flags
from forgebuild.spec.profile import CompilerChoice

PROGRAMS = {"cc": "fcc", "cxx": "FCC", "fc": "frt", "mpicc": "mpifcc", "mpicxx": "mpiFCC"}
LIBRARY_FOLDER = "lib64"
FAST = ("-Kfast",)


def driver_flags(choice: CompilerChoice) -> Flags:
    """Return the flags that are part of $CC, so that they also reach what ignores $CFLAGS.

    Large pages are turned off, since their library would replace malloc.
    """
    return ("-Nclang" if choice.mode == "clang" else "-Nnoclang", "-Knolargepage")


def cpu_flags(cpu: str, version: tuple[int, ...]) -> Flags:
    """Return none: both modes compile for the A64FX anyway, and clang mode refuses -KSVE."""
    return ()


def path_map_flag(choice: CompilerChoice, version: tuple[int, ...]) -> str | None:
    return "-fdebug-prefix-map" if choice.mode == "clang" else None


def nan_repairs(choice: CompilerChoice) -> Flags:
    return ("-fno-finite-math-only",) if choice.mode == "clang" else ("-Knoeval", "-Knofp_relaxed")


def approximation_repairs(choice: CompilerChoice) -> Flags:
    if choice.mode == "clang":
        return ("-ffj-no-fp-relaxed", "-ffj-no-ilfunc")
    return ("-Knofp_relaxed", "-Knoilfunc")


def shared_repairs(choice: CompilerChoice) -> Flags:
    return ("-ffj-no-fast-matmul",) if choice.mode == "clang" else ("-Knofast_matmul",)
