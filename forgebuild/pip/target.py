"""The Python and the machine that packages are chosen for, which need not be the ones here."""

import platform
from functools import cached_property

import msgspec
from packaging import tags
from packaging.markers import Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_wheel_filename

from forgebuild.system.units import numbers

_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class PythonTarget(msgspec.Struct, frozen=True, dict=True):
    version: str
    arch: str
    glibc: str

    @classmethod
    def of_this_machine(cls, version: str) -> "PythonTarget":
        return cls(version, platform.machine(), platform.libc_ver()[1])

    def __str__(self) -> str:
        return f"Python {self.version} on {self.arch} with glibc {self.glibc or '2.17'}"

    def meets(self, marker: Marker | str | None, extra: str = "") -> bool:
        environment = {
            "extra": extra,
            "implementation_name": "cpython",
            "implementation_version": self.version,
            "platform_machine": self.arch,
            "platform_python_implementation": "CPython",
            "python_full_version": self.version,
            "python_version": ".".join(self.version.split(".")[:2]),
        }
        return not marker or Marker(str(marker)).evaluate(environment)

    def runs(self, requires_python: str) -> bool:
        try:
            return SpecifierSet(requires_python).contains(self.version, prereleases=True)
        except InvalidSpecifier:  # pip passes over these too.
            return True

    def rank(self, wheel: str) -> int | None:
        """Lower is a closer fit. None if the wheel does not run here."""
        fitting = (self._ranks.get(tag) for tag in parse_wheel_filename(wheel)[3])
        return min((rank for rank in fitting if rank is not None), default=None)

    @cached_property
    def _ranks(self) -> dict[tags.Tag, int]:
        minors = range((*numbers(self.glibc), 17, 17)[1], 4, -1)
        names = [name for n in minors for name in (f"manylinux_2_{n}", _OLD_NAMES.get(n)) if name]
        platforms = [f"{name}_{self.arch}" for name in (*names, "linux")]
        version = numbers(self.version)[:2]
        short = "cp{}{}".format(*version)
        abi = f"{short}m" if version < (3, 8) else short
        ordered = (
            *tags.cpython_tags(version, [abi], platforms),
            *tags.compatible_tags(version, short, platforms),
        )
        return {tag: rank for rank, tag in reversed(list(enumerate(ordered)))}
