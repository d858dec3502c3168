"""Finding the profile's compiler, asking it what it is, and keeping a cross one to its target."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from forgebuild.host.driver import ask_driver
from forgebuild.plan.toolchain.compiler import Compiler
from forgebuild.plan.toolchain.families import FAMILIES
from forgebuild.spec.fields import Family
from forgebuild.spec.profile import CompilerChoice, Cross
from forgebuild.system.errors import ForgeError, InputError
from forgebuild.system.programs import run_program

_CHOOSE = "Install or load the compiler, or name one with --set compiler.cc=PATH."
_FUJITSU_BANNER = re.compile(r"\(FCC\) (\d+)\.(\d+)\.(\d+)")
# Clang defines GCC's macros too, so it is looked for first.
_VERSION_MACROS: dict[Family, tuple[str, ...]] = {
    "clang": ("__clang_major__", "__clang_minor__", "__clang_patchlevel__"),
    "gcc": ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"),
}
_OWN_HEADERS = {"/usr/include", "/usr/local/include"}
# Debian's cross toolchain has the target's C library with it, and searches /usr/include next.
_NO_SYSROOT: dict[Family, str] = {
    "gcc": "-isysroot/nonexistent",
    "clang": "--sysroot=/nonexistent --gcc-toolchain=/usr",
}


class NoCompiler(ForgeError):
    """The C compiler is not on this machine. `packages` would install it, if any are known to."""

    def __init__(self, wanted: str) -> None:
        super().__init__(
            f"the C compiler {wanted!r} was not found",
            f"{_CHOOSE} Or have forgebuild bring one, with --profile portable.",
        )
        known = {"cc": ("gcc",), "gcc": ("gcc",), "clang": ("clang",)}
        self.packages: tuple[str, ...] = known.get(wanted, ())


def probe_compiler(choice: CompilerChoice, env: Mapping[str, str]) -> Compiler:
    wanted = choice.cc or _usual_name(choice.family, env)
    if not (cc := _locate(wanted, env)):
        raise NoCompiler(wanted)
    banner = _banner(cc, env)
    family, version = _identify(cc, banner, env)
    if choice.family not in (None, family):
        raise InputError(
            f"the profile says compiler.family = {choice.family!r}, but {cc} is {family}",
            "Correct one of them, or leave the family out to have it detected.",
        )
    names = _program_names(choice, family, wanted)
    # Stacks written in C alone build without the other compilers.
    found = {role: _locate(name, env) for role, name in names.items()}
    if choice.cxx and not found["cxx"]:
        raise ForgeError(f"the C++ compiler {choice.cxx!r} was not found", "Correct compiler.cxx.")
    if choice.launcher and not _locate(choice.launcher[0], env):
        raise ForgeError(
            f"the compiler launcher {choice.launcher[0]!r} was not found",
            "Install it, or take compiler.launcher out of the profile.",
        )
    # The other three keep their bare names: installing one must not change the key of every stage.
    programs = _with_driver_flags(
        choice, family, names | {"cc": cc, "cxx": found["cxx"] or names["cxx"]}
    )
    banners = (banner, *([_banner(found["cxx"], env)] if found["cxx"] else []))
    root = str(Path(cc.split()[0]).parents[1]) if FAMILIES[family].LIBRARY_FOLDER else ""
    return Compiler(family, version, *programs, banners, root)


def presumed_compiler(choice: CompilerChoice) -> Compiler:
    """Return what can be said of a compiler that is not on this machine."""
    family = choice.family or "gcc"
    names = _program_names(choice, family, choice.cc or FAMILIES[family].PROGRAMS["cc"])
    return Compiler(family, (), *_with_driver_flags(choice, family, names))


def target_libc(compiler: Compiler, env: Mapping[str, str]) -> str:
    macros = _macros(compiler.cc, env, "-include", "limits.h")
    return f"glibc {macros.get('__GLIBC__')}.{macros.get('__GLIBC_MINOR__')}"


def _usual_name(family: Family | None, env: Mapping[str, str]) -> str:
    if family:
        return FAMILIES[family].PROGRAMS["cc"]
    # gcc comes first because a loaded module usually adds gcc, and leaves cc as the system's.
    return next((name for name in ("gcc", "clang") if _locate(name, env)), "cc")


def _program_names(choice: CompilerChoice, family: Family, cc: str) -> dict[str, str]:
    """Name each program that the profile leaves out after cc: gcc-12 has g++-12."""
    usual = FAMILIES[family].PROGRAMS
    names = usual | {"cc": cc, "cxx": "c++"}
    for own in (usual, FAMILIES["gcc"].PROGRAMS | {"cc": "cc", "cxx": "c++"}):
        if found := re.fullmatch(rf"(\S*?)(mpi)?{own['cc']}(px|[\d.-]*)(\s.*)?", cc):
            before, mpi, after, flags = found.groups("")
            names["cxx"] = f"{before}{mpi}{own['cxx']}{after}{flags}"
            if family != "clang" and own is usual:
                names["fc"] = f"{before}{usual['fc']}{after}"
            if family == "fujitsu":
                names |= {role: f"{before}{usual[role]}{after}" for role in ("mpicc", "mpicxx")}
            break
    return {role: getattr(choice, role) or name for role, name in names.items()}


def _with_driver_flags(
    choice: CompilerChoice, family: Family, names: dict[str, str]
) -> tuple[str, str, str, str, str]:
    def driver(role: str) -> str:
        words = names[role].split()
        flags = FAMILIES[family].driver_flags(choice)
        return " ".join([words[0], *(flag for flag in flags if flag not in words), *words[1:]])

    return driver("cc"), driver("cxx"), names["fc"], driver("mpicc"), driver("mpicxx")


def _locate(command: str, env: Mapping[str, str]) -> str | None:
    program, *arguments = command.split() or [""]
    found = shutil.which(os.path.expanduser(program), path=env["PATH"])
    # The path is in every key. Where /bin is a link, it must not matter which of the two PATH has.
    if found == f"/bin/{program}" and os.path.realpath("/bin") == "/usr/bin":
        found = f"/usr{found}"
    return " ".join((os.path.abspath(found), *arguments)) if found else None


def _banner(compiler: str, env: Mapping[str, str]) -> str:
    return _ask(compiler, env, "--version").strip().partition("\n")[0]


def _identify(cc: str, banner: str, env: Mapping[str, str]) -> tuple[Family, tuple[int, ...]]:
    if found := _FUJITSU_BANNER.search(banner):
        return "fujitsu", tuple(map(int, found.groups()))
    macros = _macros(cc, env)
    for family, names in _VERSION_MACROS.items():
        if all(name in macros for name in names):
            return family, tuple(int(macros[name]) for name in names)
    raise ForgeError(f"{cc} is not GCC, Clang or Fujitsu's compiler", _CHOOSE)


def _macros(cc: str, env: Mapping[str, str], *flags: str) -> dict[str, str]:
    text = _ask(cc, env, *flags, "-dM", "-E", "-x", "c", "/dev/null")
    return dict(re.findall(r"(?m)^#define (\w+) (.*)", text))


def _ask(compiler: str, env: Mapping[str, str], *arguments: str) -> str:
    argv = [*compiler.split(), *arguments]
    done = run_program(argv, env=env)
    if done.status:
        raise ForgeError(f"`{shlex.join(argv)}` failed: {done.stderr.strip()}", _CHOOSE)
    return done.stdout or done.stderr


def confined(compiler: Compiler, cross: Cross, env: Mapping[str, str]) -> Compiler:
    """Add the flags that take a compiler to the sysroot, or away from this machine's files."""
    wanted = _libc_in(Path(cross.sysroot)) if cross.sysroot else None
    if compiler.family in _NO_SYSROOT:  # Fujitsu's cross drivers know their own sysroot.
        if cross.sysroot:
            compiler = _with_flags(compiler, f"--sysroot={cross.sysroot}")
        elif _own_headers(compiler, env):
            compiler = _with_flags(compiler, _NO_SYSROOT[compiler.family])
    if folders := _own_headers(compiler, env):
        raise ForgeError(
            f"`{compiler.cc}` would take headers from this machine's {min(folders)}",
            "Choose a cross compiler with --set compiler.cc=PATH, and see that no variable or "
            "module adds that folder.",
        )
    if wanted and (used := target_libc(compiler, env)) != wanted:
        raise ForgeError(
            f"the sysroot {cross.sysroot} has {wanted}, but `{compiler.cc}` uses its own {used}",
            "The result might not run on the target. Choose a cross compiler that has no C "
            "library outside its sysroot, such as conda-forge's.",
        )
    return compiler


def _with_flags(compiler: Compiler, flags: str) -> Compiler:
    """Make the flags part of each command, so that they also reach what ignores $CFLAGS."""
    cc, cxx, fc = (f"{command} {flags}" for command in (compiler.cc, compiler.cxx, compiler.fc))
    return replace(compiler, cc=cc, cxx=cxx, fc=fc)


def _own_headers(compiler: Compiler, env: Mapping[str, str]) -> set[str]:
    settings = {"CC": compiler.cc, "CXX": compiler.cxx, "CFLAGS": "", "LDFLAGS": "", "LC_ALL": "C"}
    return _OWN_HEADERS.intersection(ask_driver({**env, **settings}).include_folders)


def _libc_in(sysroot: Path) -> str:
    header = sysroot / "usr/include/features.h"
    text = header.read_text(errors="replace") if header.is_file() else ""
    if not (version := re.findall(r"(?m)^#\s*define\s+__GLIBC(?:_MINOR)?__\s+(\d+)", text)):
        raise ForgeError(
            f"{sysroot} is no sysroot: it lacks glibc's usr/include/features.h",
            "Correct cross.sysroot, or add the C library's development package to that folder.",
        )
    return f"glibc {'.'.join(version)}"
