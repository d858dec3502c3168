"""Trying a stage's flags on a tiny library and program, before hours are spent on them."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from forgebuild.host.requirements import run_probe
from forgebuild.spec.profile import Profile
from forgebuild.system.errors import ForgeError
from forgebuild.toolchain.compiler import Compiler, Flags
from forgebuild.toolchain.families import FAMILIES

_LIBRARY = """#include <math.h>
int detects(double nan, double inf) { return isnan(nan) && nan != nan && isinf(inf); }
"""
_PROGRAM = """#include <stdlib.h>
int detects(double, double);
int main(void) { return !detects(atof("nan"), atof("inf")); }
"""
_TRIAL = """
cd "$1"; flags=$2; shift 2
$CC $flags -fPIC -c library.c 2>&1 || { echo "compile"; exit; }
$CC $flags -fPIC -shared library.o $LDFLAGS -o library.so 2>&1 || { echo "shared"; exit; }
$CC program.c ./library.so $LDFLAGS -o program 2>&1 || { echo "compile"; exit; }
"$@" ./program 2>&1 || { [ $? = 1 ] && echo "nan" || echo "run"; exit; }
echo "sound"
"""
_FAULTS = {
    "compile": "the compiler refuses them",
    "shared": "a shared library cannot be linked with them",
    "nan": "NaN or infinity is no longer detected",
    "run": "a program that is compiled with them does not run here",
}


def find_repairs(flags: str, profile: Profile, compiler: Compiler, env: Mapping[str, str]) -> Flags:
    """The flags to add so that NaN is detected and shared libraries link."""
    family = FAMILIES[compiler.family]
    untried = {
        "nan": family.nan_repairs(profile.compiler),
        "shared": family.shared_repairs(profile.compiler),
    }
    repairs: Flags = ()
    while True:
        fault, said = _try(" ".join([flags, *repairs]), profile, env)
        if fault == "sound":
            return repairs
        if not untried.get(fault):
            raise ForgeError(
                f"the flags {flags} cannot be used: {_FAULTS[fault]}{said and f': {said}'}",
                "For -O3 with denormals still flushed, add --set 'compiler.fast=[\"-O3\"]'. "
                "If the flags are a recipe's or a profile's own, correct them.",
            )
        repairs += untried.pop(fault)


def _try(flags: str, profile: Profile, env: Mapping[str, str]) -> tuple[str, str]:
    emulator = profile.cross.emulator if profile.cross else ()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "library.c").write_text(_LIBRARY)
        Path(folder, "program.c").write_text(_PROGRAM)
        finding = run_probe(_TRIAL, env, "", folder, flags, *emulator)
    *said, verdict = finding.detail.splitlines()
    return (verdict, "".join(said[:1])) if finding.met else ("run", verdict)
