"""The slot's `tools` folder, which leads a build's PATH. Build systems remember these paths."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from forgebuild.host.emulation import compile_preload, native_python_script, write_emulator
from forgebuild.host.probe import Host, probe_environment, profile_environment
from forgebuild.host.requirements import run_probe
from forgebuild.host.toolchain import lasting_paths, toolchain_sysroot
from forgebuild.host.tools import tool
from forgebuild.plan import toolchain
from forgebuild.plan.builders.cmake import sysroot_file, toolchain_file
from forgebuild.plan.builders.environment import BINUTILS, target_compilers
from forgebuild.plan.builders.meson import cross_file
from forgebuild.plan.task import Task
from forgebuild.plan.toolchain.compiler import Compiler
from forgebuild.plan.toolchain.families import FAMILIES
from forgebuild.spec.profile import Profile
from forgebuild.stage.compile_cache import CompileCache
from forgebuild.stage.workdir.inflight import MAKE_HOOK
from forgebuild.stage.workdir.journal import clear
from forgebuild.stage.workdir.slot import Slot
from forgebuild.stage.wrapper import scripts
from forgebuild.system.errors import ForgeError
from forgebuild.system.programs import write_script

_LAUNCHER_SETTINGS = ("CCACHE_", "DISTCC_", "SCCACHE_", "ICECC_", "XDG_")


def provide_tools(
    slot: Slot, task: Task, profile: Profile, host: Host, cache: CompileCache | None
) -> None:
    clear(slot.tools)
    slot.tools.mkdir()
    for name in ("cmake", "meson", "patchelf"):
        (slot.tools / name).symlink_to(tool(name))
    env = profile_environment(profile, host.added_by(task.stage.externals))
    _provide_pool_scripts(slot, _real_make(profile))
    (slot.tools / "hook.mk").write_text(MAKE_HOOK)
    write_script(slot.tools / "forge-python", f'exec {shlex.quote(sys.executable)} -I "$@"\n')
    _provide_compilers(slot, task, profile, host, cache, env)
    if profile.cross:
        _provide_cross_tools(slot, profile, host)
    elif sysroot := toolchain_sysroot(profile):
        (slot.tools / "sysroot.cmake").write_text(sysroot_file(str(sysroot)))
    if task.stage.flushes:
        _compile_flush(slot, profile, host.compiler)


def _provide_pool_scripts(slot: Slot, make: str | None) -> None:
    """Write the scripts through which make, ninja and CMake's other compilers ask for jobs."""
    ninja = scripts.joined({"REAL_NINJA": str(tool("ninja"))}, "pool/ninja.sh")
    write_script(slot.tools / "ninja", ninja)
    with_job = scripts.joined({}, "pool/take_job.sh", "pool/with_job.sh")
    write_script(slot.tools / "with-job", with_job)
    if make:
        text = scripts.joined({"REAL_MAKE": make}, "pool/take_job.sh", "pool/make.sh")
        write_script(slot.tools / "make", text)
        (slot.tools / "gmake").symlink_to("make")


def _provide_cross_tools(slot: Slot, profile: Profile, host: Host) -> None:
    cross = profile.cross
    assert cross
    arch, emulate = host.machine.arch, str(slot.tools / "emulate")
    write_emulator(slot.tools, cross.runner)
    compile_preload(slot.tools, arch, host.compiler.cc, probe_environment(profile, host.compiler))
    (slot.tools / "cross.ini").write_text(cross_file(arch, emulate))
    (slot.tools / "cross.cmake").write_text(toolchain_file(arch, emulate, _sysroot(profile)))
    write_script(slot.tools / "native-python", native_python_script(slot.tools))
    # NumPy's distutils may link with the first gfortran on PATH.
    if fortran := wrappers(slot, profile, host.compiler).get("FC"):
        write_script(slot.tools / "gfortran", f'exec {shlex.quote(fortran)} "$@"\n')
    for name in BINUTILS:
        write_script(slot.tools / "binutils" / name, f'exec {cross.triple}-{name} "$@"\n')


def _sysroot(profile: Profile) -> str:
    return (profile.cross and profile.cross.sysroot) or str(toolchain_sysroot(profile) or "")


def _compile_flush(slot: Slot, profile: Profile, compiler: Compiler) -> None:
    shutil.copyfile(Path(toolchain.__file__).with_name("flush.c"), slot.tools / "flush.c")
    archiver = f"{profile.cross.triple}-ar" if profile.cross else "ar"
    # With a fixed time, since a build system may relink whatever is older than the archive.
    text = (
        'cd "$1"; $CC -O1 -fPIC -c flush.c; "$2" rcs flush.a flush.o; touch -d @315532800 flush.a'
    )
    done = run_probe(text, probe_environment(profile, compiler), "", str(slot.tools), archiver)
    if not done.met:
        raise ForgeError(
            f"cannot compile the code that flushes denormals: {done.detail}",
            "Fix the compiler, or build with --optimize release.",
        )


def wrapped_programs(slot: Slot, profile: Profile, compiler: Compiler) -> dict[str, str]:
    """Return each wrapper whose path a build may record, with the command that it stands for.

    After a cross build that is the target's command, and the sysroot stands for its root.
    """
    commands, roots = compiler.commands, []
    aliases = _wrapped_makes(slot, profile)
    if profile.cross:
        cc, cxx = target_compilers(profile, compiler)
        commands = {"CC": cc, "CXX": cxx, "FC": FAMILIES[compiler.family].PROGRAMS["fc"]}
        binutils = (slot.tools / "binutils" / name for name in BINUTILS)
        programs = (*aliases, str(slot.tools / "gfortran"), *map(str, binutils))
        aliases = {path: Path(path).name for path in programs}
        if sysroot := profile.cross.sysroot:
            roots = [sysroot, str(Path(sysroot))]
    return {
        **{path: commands[name] for name, path in wrappers(slot, profile, compiler).items()},
        **aliases,
        **{f"{root}{top}": top for root in roots for top in ("/usr/", "/lib/", "/lib64/")},
        **lasting_paths(profile),
    }


def wrappers(slot: Slot, profile: Profile, compiler: Compiler) -> dict[str, str]:
    """Return the scripts that are a build's $CC, $CXX and, if the host has one, $FC.

    Some build systems mishandle a $CXX of two words, and others guess its family by its name.
    """
    languages = {"CC": "c", "CXX": "cxx"}
    programs = {name: command.split()[0] for name, command in compiler.commands.items()}
    if shutil.which(programs["FC"], path=profile_environment(profile)["PATH"]):
        languages["FC"] = "fortran"
    return {
        name: str(slot.tools / f"launch-{language}" / Path(programs[name]).name)
        for name, language in languages.items()
    }


def _wrapped_makes(slot: Slot, profile: Profile) -> dict[str, str]:
    make = _real_make(profile)
    if profile.toolchain:
        make = "/usr/bin/make"
    return {str(slot.tools / name): make for name in ("make", "gmake")} if make else {}


def _real_make(profile: Profile) -> str | None:
    return shutil.which("make", path=profile_environment(profile)["PATH"])


def _provide_compilers(
    slot: Slot,
    task: Task,
    profile: Profile,
    host: Host,
    cache: CompileCache | None,
    env: Mapping[str, str],
) -> None:
    settings = scripts.stage_settings(slot, profile, host.compiler)
    if profile.compiler.launcher:
        write_script(slot.tools / "launcher", _launcher_script(profile.compiler.launcher))
    if cache:
        settings |= scripts.cache_settings(slot, task, profile, cache, env)
        write_script(slot.tools / "cache/on_miss", scripts.joined({}, "wrapper/on_miss.sh"))
        (slot.tools / "cache/unit_text.awk").write_text(scripts.joined({}, "wrapper/unit_text.awk"))
        (slot.tools / "cache/empty.i").write_text("\n")
    (empty := slot.tools / "empty").mkdir()
    sysroot = _sysroot(profile) or (str(empty) if profile.cross else "")
    for name, path in wrappers(slot, profile, host.compiler).items():
        own = scripts.fortran_settings(sysroot, empty) if name == "FC" else {}
        script = scripts.compiler_script(host.compiler.commands[name], settings | own, env)
        write_script(Path(path), script)


def _launcher_script(launcher: tuple[str, ...]) -> str:
    """Return a script that gives the launcher the user's settings, which builds never see."""
    settings = {k: v for k, v in os.environ.items() if k.startswith(_LAUNCHER_SETTINGS)}
    # A direct hit would hide the headers from the tracer, and is not always right.
    settings |= {"HOME": str(Path.home()), "CCACHE_NODIRECT": "1", "SCCACHE_DIRECT": "false"}
    words = [f"{name}={value}" for name, value in settings.items()]
    return f'exec {shlex.join(["env", "-u", "CCACHE_DISABLE", *words, *launcher])} "$@"\n'
