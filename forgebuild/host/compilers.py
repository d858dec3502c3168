"""Finding the profile's compiler and asking it what it is."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping

from forgebuild.spec.fields import Family
from forgebuild.spec.profile import CompilerChoice
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.files import data_digest
from forgebuild.toolchain.compiler import Compiler
from forgebuild.toolchain.families import FAMILIES

_CHOOSE = "Install or load GCC or Clang, or name one with --set compiler.cc=PATH."
# Clang defines GCC's macros too, so it is looked for first.
_VERSION_MACROS: dict[Family, tuple[str, ...]] = {
    "clang": ("__clang_major__", "__clang_minor__", "__clang_patchlevel__"),
    "gcc": ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"),
}


def probe_compiler(choice: CompilerChoice, env: Mapping[str, str]) -> Compiler:
    wanted = choice.cc or _usual_name(choice.family, env)
    if not (cc := _locate(wanted, env)):
        raise ForgeError(f"the C compiler {wanted!r} was not found", _CHOOSE)
    family, version = _identify(cc, env)
    if choice.family not in (None, family):
        raise InputError(
            f"the profile says compiler.family = {choice.family!r}, but {cc} is {family}",
            "Correct one of them, or leave the family out to have it detected.",
        )
    # Stacks written in C alone build without a C++ compiler.
    cxx = _locate(choice.cxx or _cxx_beside(wanted), env)
    if choice.cxx and not cxx:
        raise ForgeError(f"the C++ compiler {choice.cxx!r} was not found", "Correct compiler.cxx.")
    if choice.launcher and not _locate(choice.launcher[0], env):
        raise ForgeError(
            f"the compiler launcher {choice.launcher[0]!r} was not found",
            "Install it, or take compiler.launcher out of the profile.",
        )
    banners = tuple(_ask(c, env, "--version").partition("\n")[0] for c in (cc, cxx) if c)
    return Compiler(family, version, cc, cxx or _cxx_beside(wanted), banners)


def native_cpu(compiler: Compiler, arch: str, env: Mapping[str, str]) -> str:
    """What "native" means on this machine, so that a tuned build is not reused on another CPU."""
    flag = FAMILIES[compiler.family].native_flag(arch)
    return data_digest(_macros(compiler.cc, env, flag))[:16]


def _usual_name(family: Family | None, env: Mapping[str, str]) -> str:
    if family:
        return FAMILIES[family].PROGRAMS[0]
    # gcc comes first because a loaded module usually adds gcc, and leaves cc as the system's.
    return next((name for name in ("gcc", "clang") if _locate(name, env)), "cc")


def _cxx_beside(cc: str) -> str:
    for c_name, cxx_name in (*(family.PROGRAMS for family in FAMILIES.values()), ("cc", "c++")):
        cxx, count = re.subn(rf"{c_name}(?=[\d.-]*(\s|$))", cxx_name, cc, count=1)
        if count:
            return cxx
    return "c++"


def _locate(command: str, env: Mapping[str, str]) -> str | None:
    program, *arguments = command.split() or [""]
    found = shutil.which(os.path.expanduser(program), path=env["PATH"])
    return " ".join((os.path.abspath(found), *arguments)) if found else None


def _identify(cc: str, env: Mapping[str, str]) -> tuple[Family, tuple[int, ...]]:
    macros = _macros(cc, env)
    for family, names in _VERSION_MACROS.items():
        if all(name in macros for name in names):
            return family, tuple(int(macros[name]) for name in names)
    raise ForgeError(f"{cc} is neither GCC nor Clang", _CHOOSE)


def _macros(cc: str, env: Mapping[str, str], *flags: str) -> dict[str, str]:
    text = _ask(cc, env, *flags, "-dM", "-E", "-x", "c", "/dev/null")
    return dict(re.findall(r"(?m)^#define (\w+) (.*)", text))


def _ask(compiler: str, env: Mapping[str, str], *arguments: str) -> str:
    argv = [*compiler.split(), *arguments]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ForgeError(f"`{shlex.join(argv)}` failed: {done.stderr.strip()}", _CHOOSE)
    return done.stdout
