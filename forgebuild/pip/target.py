"""The Python and the machine that packages are chosen for, which need not be the ones here."""

import platform
from functools import cache

import msgspec
from packaging import tags
from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from forgebuild.system.units import numbers

_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_ASSUMED_GLIBC = (2, 17)


class PythonTarget(msgspec.Struct, frozen=True):
    """Its answers are remembered, since thousands of files ask the same few questions."""

    version: str
    arch: str
    glibc: str

    @classmethod
    def of_this_machine(cls, version: str) -> "PythonTarget":
        return cls(version, platform.machine(), platform.libc_ver()[1])

    def __str__(self) -> str:
        return f"Python {self.version} on {self.arch} with glibc 2.{_glibc_minor(self)}"

    def meets(self, marker: str, extra: str = "") -> bool:
        return not marker or _meets(self, marker, extra)

    def runs(self, requires_python: str) -> bool:
        return not requires_python or _runs(self.version, requires_python)

    def rank(self, wheel: str) -> int | None:
        """Return how closely a wheel fits, the closest being 0. None if it does not run here."""
        return _rank(self, "-".join(wheel.removesuffix(".whl").split("-")[-3:]))


def _glibc_minor(target: PythonTarget) -> int:
    version = numbers(target.glibc)
    return (version if len(version) > 1 else _ASSUMED_GLIBC)[1]


@cache
def _meets(target: PythonTarget, marker: str, extra: str) -> bool:
    environment = {
        "extra": extra,
        "implementation_name": "cpython",
        "implementation_version": target.version,
        "platform_machine": target.arch,
        "platform_python_implementation": "CPython",
        "python_full_version": target.version,
        "python_version": ".".join(target.version.split(".")[:2]),
    }
    return Marker(marker).evaluate(environment)


@cache
def _runs(version: str, requires_python: str) -> bool:
    try:
        return SpecifierSet(requires_python).contains(version, prereleases=True)
    except InvalidSpecifier:  # pip passes over these too.
        return True


@cache
def _rank(target: PythonTarget, wheel_tags: str) -> int | None:
    try:
        ranks = [_ranks(target).get(tag) for tag in tags.parse_tag(wheel_tags)]
    except ValueError:
        return None
    return min((rank for rank in ranks if rank is not None), default=None)


@cache
def _ranks(target: PythonTarget) -> dict[tags.Tag, int]:
    minors = range(_glibc_minor(target), 4, -1)
    names = [name for n in minors for name in (f"manylinux_2_{n}", _OLD_NAMES.get(n)) if name]
    platforms = [f"{name}_{target.arch}" for name in (*names, "linux")]
    version = numbers(target.version)[:2]
    short = "cp{}{}".format(*version)
    abi = f"{short}m" if version < (3, 8) else short
    ordered = (
        *tags.cpython_tags(version, [abi], platforms),
        *tags.compatible_tags(version, short, platforms),
    )
    return {tag: rank for rank, tag in enumerate(dict.fromkeys(ordered))}
