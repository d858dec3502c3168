"""CPUs, by archspec's names. It is imported late, since an untuned build never needs it."""

from typing import Any

from forgebuild.plan.toolchain.compiler import Flags
from forgebuild.spec.mistakes import suggest
from forgebuild.system.errors import InputError

_OF_THE_KERNEL = {"cpuid", "evtstrm"}  # Its configuration decides them, and no code needs them.


def architecture(cpu: str) -> str:
    return str(_known(cpu).family.name)


def features(cpu: str) -> tuple[str, ...]:
    """Return the CPU's features as /proc/cpuinfo spells them."""
    names = set(_known(cpu).features) - _OF_THE_KERNEL
    return tuple(sorted("pni" if name == "sse3" else name for name in names))


def tuning_flags(cpu: str, compiler: str, version: tuple[int, ...]) -> Flags:
    """Return the flags for the CPU, or for its nearest ancestor if the compiler is older."""
    from archspec.cpu import UnsupportedMicroarchitecture

    release = ".".join(map(str, version)) or "99"
    for candidate in (_known(cpu), *_known(cpu).ancestors):
        try:
            if flags := candidate.optimization_flags(compiler, release):
                return tuple(flags.split())
        except UnsupportedMicroarchitecture:
            continue
    return ()


def _known(cpu: str) -> Any:
    from archspec.cpu import TARGETS

    if cpu not in TARGETS:
        raise InputError(f"the target {cpu!r} is no known CPU", suggest(cpu, ["native", *TARGETS]))
    return TARGETS[cpu]
