"""Lets a cross build start the target's programs as if they were this machine's.

A build can then run what it has just compiled, so most recipes need not know that they cross.
"""

import platform
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from forgebuild.plan import toolchain
from forgebuild.system.errors import ForgeError
from forgebuild.system.linkage import machines_in
from forgebuild.system.programs import run_program


def platform_names(arch: str) -> tuple[str, ...]:
    """Return what a loader may put for $PLATFORM. glibc has other names on Intel's processors."""
    return (arch, "haswell", "xeon_phi") if arch == "x86_64" else (arch,)


def own_compiler(env: Mapping[str, str]) -> str:
    """Return the C compiler for this machine, and not for the target."""
    for name in ("cc", "gcc", "clang"):
        if found := shutil.which(name, path=env["PATH"]):
            return found
    raise ForgeError(
        "a cross build also needs a C compiler for this machine, and none is on PATH",
        "Install gcc.",
    )


def write_emulator(folder: Path, emulator: Sequence[str]) -> None:
    """Write the script that is $EMULATOR."""
    script = folder / "emulate"
    settings = {"_forge_folder": str(folder), "_forge_library": _library(folder)}
    command = f'set -- {shlex.join(emulator)} "$@"\n'
    script.write_text("#!/bin/sh\n" + command + _script("emulate.sh", settings))
    script.chmod(0o755)


def compile_preload(folder: Path, arch: str, cc: str, env: Mapping[str, str]) -> None:
    """Compile `emulate.c` for both machines. `cc` is the cross compiler's command."""
    if arch == (here := platform.machine()):  # Nothing tells the target's programs from ours.
        return
    (scratch := folder / "preload.new").mkdir()
    (own_machine,) = machines_in(Path(sys.executable))
    arguments = (
        *("-std=gnu11", "-shared", "-fPIC", str(Path(toolchain.__file__).with_name("emulate.c"))),
        f'-DEMULATOR="{folder}/emulate"',
        f"-DOWN_MACHINE={own_machine}",
        "-ldl",
    )
    for name, command in ((here, [own_compiler(env)]), (arch, cc.split())):
        done = run_program([*command, *arguments, "-o", scratch / f"{name}.so"], env=env)
        if done.status:
            raise ForgeError(
                f"{command[0]} cannot compile the library that starts the emulator: "
                + done.complaint,
                "See that it can compile and link a C program.",
            )
    for name in platform_names(here)[1:]:
        (scratch / f"{name}.so").symlink_to(f"{here}.so")
    scratch.rename(folder / "preload")


def has_preload(folder: Path) -> bool:
    return (folder / "preload").is_dir()


def with_preload(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Return the environment, with the library that was compiled in `folder`, if one was."""
    if not has_preload(folder):
        return dict(env)
    return {**env, "LD_PRELOAD": ":".join(filter(None, [env.get("LD_PRELOAD"), _library(folder)]))}


def bytecode_compiler(python: str, env: Mapping[str, str]) -> list[str]:
    """Return the command of a Python that writes bytecode for the target's `python`.

    Bytecode is the same on every machine, so ours saves minutes of emulation if it has that format.
    """
    theirs = ["env", python]  # `env` has the preload, as this process has not.
    ask = "from _frozen_importlib_external import MAGIC_NUMBER; print(MAGIC_NUMBER.hex())"
    said = run_program([*theirs, "-S", "-c", ask], env=env).stdout.strip()
    return [sys.executable, "-S"] if said == MAGIC_NUMBER.hex() else theirs


def native_python_script(folder: Path) -> str:
    """Return the body of `native-python`, which runs code generators without the emulator."""
    settings = {
        "own_python": sys.executable,
        "own_minor": str(sys.version_info.minor),
        "bytecode": str(folder / "bytecode"),
    }
    return _script("native_python.sh", settings)


def _script(name: str, variables: Mapping[str, str]) -> str:
    settings = "".join(f"{variable}={shlex.quote(text)}\n" for variable, text in variables.items())
    return settings + Path(__file__).with_name(name).read_text()


def _library(folder: Path) -> str:
    """Return the preload's path, in which each loader puts its machine's name for $PLATFORM."""
    return f"{folder}/preload/$PLATFORM.so"
