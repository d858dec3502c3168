"""A stage: one recipe with every choice made and every file found."""

from dataclasses import dataclass, field
from pathlib import Path

from forgebuild.spec.fields import Level, OptionValue, Rule, RunSettings
from forgebuild.spec.recipe import Build, Requirement


@dataclass(frozen=True)
class Archive:
    """One file, known by its checksum, and the places that carry it."""

    sha256: str
    urls: tuple[str, ...] = ()
    pypi: str | None = None
    debian: str | None = None
    tree_sha256: str | None = None  # Of what it unpacks to, for a file that may be packed anew.


@dataclass(frozen=True)
class Repository:
    url: str
    ref: str
    written_as: str = ""  # The address as the recipe gives it, which holds on another machine too.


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
    arch: str
    glibc: str
    python: str = ""  # Its version.
    provided: tuple[str, ...] = ()  # What the stack's recipes install, each as name==version.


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
    files: dict[str, str]  # The text of each, by name, so that a prefix can carry them.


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
    summary: str = ""
    rules: tuple[Rule, ...] = ()
    provides: tuple[str, ...] = ()  # Python packages, each as name==version.
    harmless_traces: dict[str, str] = field(default_factory=dict)
    measure: tuple[str, ...] = ()  # Commands that print JSON on how the build behaves.
    flushes: bool = False  # Whether its programs start with denormal numbers flushed to zero.

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.depends, *self.build_depends)
