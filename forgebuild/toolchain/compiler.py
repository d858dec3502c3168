"""What is known of the compiler and the machine, once they have been probed."""

from dataclasses import dataclass

from forgebuild.spec.fields import Family


@dataclass(frozen=True)
class Machine:
    arch: str
    os: str
    libc: str


@dataclass(frozen=True)
class Compiler:
    family: Family
    version: tuple[int, ...]
    cc: str
    cxx: str
    banners: tuple[str, ...]  # The first line that each of the two prints for --version.

    def __str__(self) -> str:
        return f"{self.family} {'.'.join(map(str, self.version))}"
