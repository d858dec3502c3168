"""CMake with Ninja, and the toolchain files that keep it from the building machine."""

import platform

from forgebuild.plan.builders.builder import Builder, Steps, run
from forgebuild.spec.stage import Stage

SETTINGS = (
    "-DCMAKE_BUILD_TYPE=Release",
    # CMake's own release flags end in -O3, which would override the level that was asked for.
    "-DCMAKE_C_FLAGS_RELEASE=-DNDEBUG",
    "-DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG",
    # With no type, a project that declares it a PATH would have it start from the current folder.
    "-DCMAKE_INSTALL_LIBDIR:PATH=lib",
    "-DFETCHCONTENT_FULLY_DISCONNECTED=ON",
)


def _steps(stage: Stage) -> Steps:
    folders = ("-S", ".", "-B", "$FORGE_BUILD", "-DCMAKE_INSTALL_PREFIX=$PREFIX")
    return Steps(
        configure=run("cmake", "-G", "Ninja", *folders, *SETTINGS, *stage.build.args),
        build=run("cmake", "--build", "$FORGE_BUILD", "--parallel", "$JOBS"),
        install=run("cmake", "--install", "$FORGE_BUILD"),
    )


def _cross_args(arch: str) -> tuple[str, ...]:
    return (
        "-DCMAKE_SYSTEM_NAME=Linux",
        f"-DCMAKE_SYSTEM_PROCESSOR={arch}",
        "-DCMAKE_CROSSCOMPILING_EMULATOR=$EMULATOR",
    )


def toolchain_file(arch: str, emulator: str, sysroot: str | None) -> str:
    """Return the file for every CMake of a cross build, also one that a setup.py starts."""
    lines = (
        "set(CMAKE_SYSTEM_NAME Linux)",
        f"set(CMAKE_SYSTEM_PROCESSOR {arch})",
        f"set(CMAKE_CROSSCOMPILING_EMULATOR {emulator})",
    )
    return "".join(f"{line}\n" for line in lines) + sysroot_file(sysroot)


def sysroot_file(sysroot: str | None) -> str:
    """Return a toolchain file that keeps CMake from this machine's headers and libraries."""
    names = ("lib", "lib64", f"lib/{platform.machine()}-linux-gnu")
    own_libraries = (f"{root}/{name}" for root in ("", "/usr", "/usr/local") for name in names)
    lines = (
        "list(APPEND CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)",
        "list(APPEND CMAKE_IGNORE_PATH /usr/include /usr/local/include)",
        # Some projects name these themselves, and would find this machine's libraries first.
        f"list(APPEND CMAKE_IGNORE_PATH {' '.join(own_libraries)})",
        *([f"list(APPEND CMAKE_SYSTEM_PREFIX_PATH {sysroot}/usr)"] if sysroot else []),
        # A sysroot may hold programs too, which would be run slowly in place of this machine's.
        *([f"list(APPEND CMAKE_IGNORE_PATH {sysroot}/usr/bin)"] if sysroot else []),
    )
    return "".join(f"{line}\n" for line in lines)


BUILDER = Builder(
    _steps,
    incremental=True,
    cross_args=_cross_args,
)
