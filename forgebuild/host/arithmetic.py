"""Trying a stage's flags on a tiny library and program, before hours are spent on them."""

from collections.abc import Mapping
from pathlib import Path

from forgebuild.host.requirements import run_probe
from forgebuild.plan.toolchain.compiler import Compiler, Flags
from forgebuild.plan.toolchain.families import FAMILIES
from forgebuild.spec.profile import Profile
from forgebuild.system.errors import ForgeError

_TRIALS = Path(__file__).with_name("trials")
_FAULTS = {
    "compile": "the compiler refuses them",
    "shared": "a shared library cannot be linked with them",
    "nan": "NaN or infinity is no longer detected",
    "rough": "division, sqrt, exp or tanh is wrong at zero, infinity, NaN or a tiny value",
    "run": "a program that is compiled with them does not run here",
}


def find_repairs(flags: str, profile: Profile, compiler: Compiler, env: Mapping[str, str]) -> Flags:
    """Return the flags to add so that special values survive, and shared libraries link."""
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
            cause = f"{_FAULTS[fault]}: {said}" if said else _FAULTS[fault]
            raise ForgeError(
                f"the flags {flags} cannot be used: {cause}",
                "For -O3 with denormals still flushed, add --set 'compiler.fast=[\"-O3\"]'. "
                "If the flags are a recipe's or a profile's own, correct them.",
            )
        repairs += tuple(flag for flag in untried.pop(fault) if flag not in repairs)


def _try(flags: str, profile: Profile, env: Mapping[str, str]) -> tuple[str, str]:
    """Return the trial's verdict, and the first line of what was said before it."""
    script = (_TRIALS / "special_values.sh").read_text()
    finding = run_probe(script, env, "", str(_TRIALS), flags, *profile.emulator)
    *said, verdict = finding.detail.splitlines()
    if not finding.met:
        return "run", verdict
    return verdict, said[0] if said else ""
