"""The slot's `tools` folder, which leads a build's PATH. Build systems remember these paths."""

import os
import shlex
import shutil
from pathlib import Path

from forgebuild.engine.slot import Slot
from forgebuild.engine.watch import MAKE_HOOK
from forgebuild.host.probe import profile_environment
from forgebuild.host.tools import tool
from forgebuild.spec.profile import Profile
from forgebuild.system.files import fresh_folder
from forgebuild.toolchain.compiler import Compiler

_LAUNCHER_SETTINGS = ("CCACHE_", "DISTCC_", "SCCACHE_", "ICECC_", "XDG_")


def provide_tools(slot: Slot, profile: Profile, compiler: Compiler) -> None:
    fresh_folder(slot.tools)
    for name in ("cmake", "meson"):
        (slot.tools / name).symlink_to(tool(name))
    _join_pool(slot.tools / "ninja", str(tool("ninja")), "path")
    if make := shutil.which("make", path=profile_environment(profile)["PATH"]):
        for name in ("make", "gmake"):
            _join_pool(slot.tools / name, make, "descriptors")
    (slot.tools / "hook.mk").write_text(MAKE_HOOK)
    # Written with or without a launcher, as a resumed build may have been configured with one.
    for path, command in launched_compilers(slot, compiler).items():
        _write_script(Path(path), _launch(profile.compiler.launcher, command))


def launched_compilers(slot: Slot, compiler: Compiler) -> dict[str, str]:
    """One-word stand-ins for `launcher cc` and `launcher c++`, each with its real compiler.

    Some build systems mishandle a $CXX of two words, and others guess its family by its name.
    """
    commands = {"c": compiler.cc, "cxx": compiler.cxx}
    return {
        str(slot.tools / f"launch-{language}" / Path(command.split()[0]).name): command
        for language, command in commands.items()
    }


def _launch(launcher: tuple[str, ...], compiler: str) -> str:
    """The launcher's settings and cache are the user's, which builds otherwise never see."""
    settings = {k: v for k, v in os.environ.items() if k.startswith(_LAUNCHER_SETTINGS)}
    words = [f"{name}={value}" for name, value in {**settings, "HOME": Path.home()}.items()]
    command = ["env", *words, *launcher] if launcher else []
    return f'exec {shlex.join([*command, *compiler.split()])} "$@"\n'


def _join_pool(path: Path, real: str, protocol: str) -> None:
    body = Path(__file__).with_name("join_pool.sh").read_text()
    _write_script(path, f"real={shlex.quote(real)} protocol={protocol}\n{body}")


def _write_script(path: Path, body: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{body}")
    path.chmod(0o755)
