"""A stage: one recipe with every choice made and every file found."""

from dataclasses import dataclass
from pathlib import Path

from forgebuild.spec.fields import Level, OptionValue, RunSettings
from forgebuild.spec.recipe import Build, Requirement


@dataclass(frozen=True)
class Archive:
    """One file, known by its checksum, and the places that carry it."""

    sha256: str
    urls: tuple[str, ...] = ()
    pypi: str | None = None
    debian: str | None = None


@dataclass(frozen=True)
class Repository:
    url: str
    ref: str


@dataclass(frozen=True)
class Folder:
    path: Path


@dataclass(frozen=True)
class PackageFile:
    name: str
    archive: Archive


@dataclass(frozen=True)
class Wheels:
    files: tuple[PackageFile, ...]


@dataclass(frozen=True)
class PipPackages:
    """A stack's `pip` list, which is resolved into its lock file."""

    stack: str
    requirements: tuple[str, ...]
    local: tuple[Path, ...]
    lock: Path


Source = Archive | Repository | Folder | Wheels | PipPackages


@dataclass(frozen=True)
class PlacedSource:
    source: Source
    dir: str = "."


@dataclass(frozen=True)
class Patch:
    name: str  # As the recipe or stack lists it.
    path: Path
    sha256: str
    dir: str
    strip: int | None  # None if only the source tree can tell.
    fuzz: int


@dataclass(frozen=True)
class Check:
    run: str
    expect: str | None
    files: tuple[tuple[Path, str], ...]  # Each with its checksum.


@dataclass(frozen=True)
class Stage:
    name: str
    version: str
    recipe_file: Path
    license: str
    optimize: Level
    options: dict[str, OptionValue]
    sources: tuple[PlacedSource, ...]
    patches: tuple[Patch, ...]
    depends: tuple[str, ...]
    build_depends: tuple[str, ...]
    requires: tuple[Requirement, ...]
    build: Build
    checks: tuple[Check, ...]
    activate: RunSettings
    flushes: bool = False  # Whether its programs start with denormal numbers flushed to zero.

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.depends, *self.build_depends)
