"""The compiler families, by the name that a profile uses."""

from typing import Protocol

from forgebuild.plan.toolchain import clang, fujitsu, gcc
from forgebuild.plan.toolchain.compiler import Flags
from forgebuild.spec.fields import Family
from forgebuild.spec.profile import CompilerChoice


class Dialect(Protocol):
    @property
    def PROGRAMS(self) -> dict[str, str]:
        """The usual name for each of a profile's cc, cxx, fc, mpicc and mpicxx."""

    @property
    def LIBRARY_FOLDER(self) -> str | None:
        """Where in its own folder it keeps run-time libraries that the system lacks."""

    @property
    def FAST(self) -> Flags: ...

    def driver_flags(self, choice: CompilerChoice) -> Flags: ...
    def cpu_flags(self, cpu: str, version: tuple[int, ...]) -> Flags: ...
    def path_map_flag(self, choice: CompilerChoice, version: tuple[int, ...]) -> str | None: ...
    def nan_repairs(self, choice: CompilerChoice) -> Flags: ...
    def approximation_repairs(self, choice: CompilerChoice) -> Flags: ...
    def shared_repairs(self, choice: CompilerChoice) -> Flags: ...


FAMILIES: dict[Family, Dialect] = {"gcc": gcc, "clang": clang, "fujitsu": fujitsu}
