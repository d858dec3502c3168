"""The compiler families, by the name that a profile uses."""

from typing import Protocol

from forgebuild.spec.fields import Family, Level
from forgebuild.toolchain import clang, gcc


class Flags(Protocol):
    PROGRAMS: tuple[str, str]

    def native_flag(self, arch: str) -> str: ...
    def optimisation(self, level: Level, arch: str) -> tuple[str, ...]: ...
    def path_map_flag(self, version: tuple[int, ...]) -> str: ...


FAMILIES: dict[Family, Flags] = {"gcc": gcc, "clang": clang}
