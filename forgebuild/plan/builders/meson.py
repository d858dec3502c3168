"""Meson with Ninja."""

from forgebuild.plan.builders.builder import Builder, Steps, run
from forgebuild.spec.stage import Stage

_SETTINGS = (
    "--reconfigure",
    "--prefix=$PREFIX",
    "--libdir=lib",
    "--buildtype=plain",  # Adds no optimisation flags of Meson's own.
    "--wrap-mode=nodownload",
)


def _steps(stage: Stage) -> Steps:
    return Steps(
        configure=run("meson", "setup", *_SETTINGS, *stage.build.args, "$FORGE_BUILD"),
        build=run("ninja", "-C", "$FORGE_BUILD", "-j", "$JOBS"),
        install=run("meson", "install", "-C", "$FORGE_BUILD", "--no-rebuild"),
    )


def cross_file(arch: str, emulator: str) -> str:
    """Describe the target. The compilers and their flags come from the environment."""
    return (
        f"[binaries]\nexe_wrapper = '{emulator}'\npkg-config = 'pkg-config'\n[host_machine]\n"
        f"system = 'linux'\ncpu_family = '{arch}'\ncpu = '{arch}'\nendian = 'little'\n"
    )


BUILDER = Builder(
    _steps,
    incremental=True,
    cross_args=lambda arch: ("--cross-file=$FORGE_TOOLS/cross.ini",),
)
