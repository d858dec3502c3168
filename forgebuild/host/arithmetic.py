"""Trying a stage's flags on a tiny library and program, before hours are spent on them."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from forgebuild.host.requirements import run_probe
from forgebuild.plan.toolchain.compiler import Compiler, Flags
from forgebuild.plan.toolchain.families import FAMILIES
from forgebuild.spec.profile import Profile
from forgebuild.system.errors import ForgeError

_LIBRARY = """#include <math.h>
int detects(double nan, double inf) { return isnan(nan) && nan != nan && isinf(inf); }
/* In loops, since a compiler may approximate only where it vectorises. */
#define EACH(name, formula) \\
    void name(int n, const float *restrict x, float *restrict y) { \\
        int i; for (i = 0; i < n; i++) y[i] = formula; }
EACH(inverse, 1 / x[i]) EACH(root, sqrtf(x[i])) EACH(power, expf(x[i]))
EACH(tangent, tanhf(x[i])) EACH(growth, expm1f(x[i]))
"""
_PROGRAM = """#include <math.h>
#include <stdlib.h>
typedef void Loop(int, const float *, float *);
Loop inverse, root, power, tangent, growth;
int detects(double, double);

static int gives(Loop *loop, float given, float right) {
    float x[67], y[67];
    int i, same = 1;
    for (i = 0; i < 67; i++) x[i] = given;
    loop(67, x, y);
    for (i = 0; i < 67; i++)
        same &= isnan(right) ? isnan(y[i]) != 0 : y[i] == right || fabs(y[i] / right - 1) < 1e-5;
    return same;
}

int main(void) {
    float nan = atof("nan"), inf = atof("inf");
    if (!detects(nan, inf)) return 1;
    return gives(inverse, 0, inf) && gives(inverse, inf, 0) && gives(inverse, 3, 1 / 3.0)
        && gives(root, 0, 0) && gives(root, inf, inf) && gives(root, -1, nan)
        && gives(power, -inf, 0) && gives(power, inf, inf) && gives(power, nan, nan)
        && gives(tangent, 1e-8, 1e-8) && gives(tangent, inf, 1) && gives(growth, 4e-8, 4e-8)
        ? 0 : 2;
}
"""
_TRIAL = """
cd "$1"; flags=$2; shift 2
$CC $flags -fPIC -c library.c 2>&1 || { echo "compile"; exit; }
$CC $flags -fPIC -shared library.o $LDFLAGS -lm -o library.so 2>&1 || { echo "shared"; exit; }
$CC program.c ./library.so $LDFLAGS -lm -o program 2>&1 || { echo "compile"; exit; }
"$@" ./program 2>&1 && status=0 || status=$?
case $status in 0) echo "sound" ;; 1) echo "nan" ;; 2) echo "rough" ;; *) echo "run" ;; esac
"""
_FAULTS = {
    "compile": "the compiler refuses them",
    "shared": "a shared library cannot be linked with them",
    "nan": "NaN or infinity is no longer detected",
    "rough": "division, sqrt, exp or tanh is wrong at zero, infinity, NaN or a tiny value",
    "run": "a program that is compiled with them does not run here",
}


def find_repairs(flags: str, profile: Profile, compiler: Compiler, env: Mapping[str, str]) -> Flags:
    """The flags to add so that special values survive, and shared libraries link."""
    family = FAMILIES[compiler.family]
    untried = {
        "nan": family.nan_repairs(profile.compiler),
        "rough": family.approximation_repairs(profile.compiler),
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
        repairs += tuple(flag for flag in untried.pop(fault) if flag not in repairs)


def _try(flags: str, profile: Profile, env: Mapping[str, str]) -> tuple[str, str]:
    emulator = profile.cross.runner if profile.cross else ()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "library.c").write_text(_LIBRARY)
        Path(folder, "program.c").write_text(_PROGRAM)
        finding = run_probe(_TRIAL, env, "", folder, flags, *emulator)
    *said, verdict = finding.detail.splitlines()
    return (verdict, "".join(said[:1])) if finding.met else ("run", verdict)
