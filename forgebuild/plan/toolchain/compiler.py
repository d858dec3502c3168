"""What is known of the compiler, and of the machine that it compiles for."""

import msgspec

from forgebuild.spec.fields import Family

Flags = tuple[str, ...]


class Machine(msgspec.Struct, frozen=True):
    arch: str
    os: str
    libc: str
    cpu: str = ""  # archspec's name. Empty for this machine's own, until something is tuned for it.


class Compiler(msgspec.Struct, frozen=True):
    family: Family
    version: tuple[int, ...]  # Empty if the compiler is not on this machine.
    cc: str
    cxx: str
    fc: str
    mpicc: str
    mpicxx: str
    banners: tuple[str, ...] = ()  # The first line that cc and cxx print for --version.
    root: str = ""  # Its own folder, if programs need libraries from there.
    variables: dict[str, str] = {}  # The profile's probed ones.
    repairs: dict[str, Flags] = {}  # What each set of flags must gain.

    @property
    def commands(self) -> dict[str, str]:
        """Each of its programs, by the variable that names it in a build."""
        return {
            "CC": self.cc,
            "CXX": self.cxx,
            "FC": self.fc,
            "MPICC": self.mpicc,
            "MPICXX": self.mpicxx,
        }

    def __str__(self) -> str:
        return f"{self.family} {'.'.join(map(str, self.version))}"
