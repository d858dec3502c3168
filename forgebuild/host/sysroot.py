"""Keeps a cross compiler to the target's headers and libraries."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from forgebuild.host.compilers import target_libc
from forgebuild.host.driver import ask_driver
from forgebuild.plan.toolchain.compiler import Compiler
from forgebuild.spec.fields import Family
from forgebuild.spec.profile import Cross
from forgebuild.system.errors import ForgeError

_OWN_HEADERS = {"/usr/include", "/usr/local/include"}
# Debian's cross toolchain has the target's C library with it, and searches /usr/include next.
_NO_SYSROOT: dict[Family, str] = {
    "gcc": "-isysroot/nonexistent",
    "clang": "--sysroot=/nonexistent --gcc-toolchain=/usr",
}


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
