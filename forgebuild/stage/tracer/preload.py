"""Compiles tracer.c, and gives the variables with which a build's commands load it."""

import functools
import platform
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from forgebuild.host.emulation import platform_names
from forgebuild.host.probe import Host, probe_environment
from forgebuild.spec.profile import Profile
from forgebuild.stage.workdir.slot import Slot
from forgebuild.system.errors import ForgeError
from forgebuild.system.programs import run_program, write_script

_SEEN_BYTES = 1 << 19
# Without the C library, it asks for no version of it. So any program can load it.
_FLAGS = (
    *("-std=gnu11", "-shared", "-fPIC", "-fno-stack-protector", f"-DSEEN_BYTES={_SEEN_BYTES}"),
    *("-nostdlib", "-Wl,-Bsymbolic,--no-as-needed", "-l:libdl.so.2"),
)


def provide_tracer(slot: Slot, profile: Profile, host: Host) -> None:
    """Put the library among the slot's tools. A cross build gets one for each machine."""
    env = probe_environment(profile, host.compiler)
    own = ["gcc", "cc", "clang"]  # A site's own compiler may link more than it is asked to.
    compilers = {host.machine.arch: [f"{host.compiler.cc} -DEMULATED"]}
    compilers[platform.machine()] = own if profile.cross else [*own, host.compiler.cc]
    (folder := slot.tools / "tracer").mkdir()
    for arch, commands in compilers.items():
        for name in platform_names(arch):
            (folder / f"{name}.so").write_bytes(_compiled(tuple(commands), tuple(env.items())))
    # With real zeros, so that a full disk fails here, and not where the table is mapped.
    (folder / "seen").write_bytes(bytes(_SEEN_BYTES))
    if ldd := shutil.which("ldd", path=env["PATH"]):  # A script may ship all that it lists.
        write_script(slot.tools / "ldd", f'exec env -u LD_PRELOAD {shlex.quote(ldd)} "$@"\n')


def tracer_library(slot: Slot, profile: Profile) -> str:
    """Return the library's path. For $PLATFORM, each loader puts its machine's name."""
    return f"{slot.tools}/tracer/{'$PLATFORM' if profile.cross else platform.machine()}.so"


def tracer_settings(slot: Slot) -> str:
    return f"{slot.host_file_log}:{slot.tools}/tracer/seen:{slot.work_root}/:{slot.state_folder}/"


def with_tracer(env: Mapping[str, str], slot: Slot, profile: Profile) -> dict[str, str]:
    """Return the environment with the library last, so that other preloaded ones call it."""
    if not (slot.tools / "tracer").is_dir():
        return dict(env)
    added = {
        "LD_PRELOAD": tracer_library(slot, profile),
        "ASAN_OPTIONS": "verify_asan_link_order=0",  # For a program with defaults of its own.
    }
    joined = {name: f"{env.get(name, '')}:{value}".lstrip(":") for name, value in added.items()}
    return {**env, **joined, "FORGE_TRACE": tracer_settings(slot)}


@functools.cache
def _compiled(commands: tuple[str, ...], variables: tuple[tuple[str, str], ...]) -> bytes:
    """Return the library from the first of these compilers that can make it."""
    env, source = dict(variables), Path(__file__).with_name("tracer.c")
    complaint = "no C compiler for this machine is on PATH"
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "tracer.so")
        for words in map(str.split, commands):
            if shutil.which(words[0], path=env["PATH"]):
                done = run_program([*words, source, *_FLAGS, "-o", library], env=env)
                if not done.status and library.is_file():
                    return library.read_bytes()
                complaint = f"{words[0]}: {done.complaint}"
    raise ForgeError(
        f"cannot compile the library that sees which files a build reads: {complaint}",
        "Install gcc, or use --profile portable.",
    )
