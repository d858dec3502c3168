"""A recipe as it is written."""

import re
from typing import Annotated, Literal

import msgspec

from forgebuild.spec.fields import (
    Blas,
    Cpe,
    Family,
    Inside,
    Level,
    Name,
    OptionName,
    OptionValue,
    Request,
    Rule,
    RunSettings,
    Sha256,
    Table,
    VariableName,
    WheelName,
)

Count = Annotated[int, msgspec.Meta(ge=0)]
Amount = Annotated[float, msgspec.Meta(gt=0, lt=1e9)]
Reason = Annotated[str, msgspec.Meta(min_length=1)]
System = Literal["autotools", "cmake", "make", "meson", "python", "scikit-build", "script"]


class SourceTable(Table, frozen=True, kw_only=True):
    url: str | tuple[str, ...] = ()
    pypi: str | None = None
    debian: str | None = None
    sha256: Sha256 | None = None
    tree_sha256: Sha256 | None = None
    unpack: bool | None = None
    git: str | None = None
    ref: str | None = None
    describe: Name | None = None
    path: str | None = None
    exclude: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    wheels: dict[WheelName, Sha256] = {}


class ExtraSourceTable(SourceTable, frozen=True, kw_only=True):
    dir: Inside


class PatchTable(Table, frozen=True, kw_only=True):
    file: str
    dir: Inside = "."
    strip: Count | None = None
    fuzz: Count = 0


class Build(Table, frozen=True, kw_only=True):
    system: System | None = None
    dir: Inside | None = None
    args: tuple[str, ...] = ()
    cflags: tuple[str, ...] = ()
    cxxflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    env: dict[VariableName, str] = {}
    before_configure: str | None = None
    configure: str | None = None
    build: str | None = None
    install: str | None = None
    after_install: str | None = None
    max_optimize: Level | None = None
    flush_when_fast: bool | None = None
    cross: bool | None = None
    incremental: bool | None = None
    jobserver: bool | None = None
    job_memory_gb: Amount | None = None
    disk_gb: Amount | None = None
    cpu_minutes: Amount | None = None
    compiles: Count | None = None


class CheckTable(Table, frozen=True, kw_only=True):
    run: str
    expect: str | None = None
    files: tuple[Inside, ...] = ()


class Feature(Table, frozen=True, kw_only=True):
    """Something optional that the build system must have found."""

    name: str
    found: Reason  # A regular expression that some line must match.
    about: str | None = None  # One that picks the lines to quote when none does.
    file: Inside | None = None  # In the work tree, to read in place of configure's output.
    after: Literal["configure", "build"] = "configure"
    hint: str = ""

    def __post_init__(self) -> None:
        if self.after == "build" and not self.file:
            raise ValueError('after = "build" needs a file, as a resumed build prints only a part')
        for pattern in (self.found, self.about or ""):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is no regular expression: {error}") from error


class EarlyTrial(Table, frozen=True, kw_only=True):
    """A try of what would otherwise fail hours in. `doctor` runs it, and `build` does first."""

    run: str
    files: tuple[Inside, ...] = ()
    hint: str = ""  # In place of the requirement's.
    warns_only: bool = False


class Requirement(Table, frozen=True, kw_only=True):
    """Something that the host must have. Every probe that is given must pass."""

    name: str
    hint: str
    program: str | None = None
    header: str | None = None
    version_macros: str | None = None  # Those of the header that spell its version, for rules.
    library: str | None = None
    probe: str | None = None
    trial: str | None = None  # A slower test, which only `doctor` runs.
    early_trial: EarlyTrial | None = None


class Layer(Table, frozen=True, kw_only=True):
    """What a recipe says at its top level, and what a version or a condition adds to that."""

    source: SourceTable | None = None
    extra_sources: tuple[ExtraSourceTable, ...] = ()
    depends: tuple[Request, ...] = ()
    build_depends: tuple[Request, ...] = ()
    patches: tuple[str | PatchTable, ...] = ()
    requires: tuple[Requirement, ...] = ()
    build: Build = Build()
    feature: tuple[Feature, ...] = ()
    check: tuple[CheckTable, ...] = ()
    activate: RunSettings = {}
    harmless_traces: dict[str, Reason] = {}  # By the pattern of the files that hold them.
    rule: tuple[Rule, ...] = ()
    provides: tuple[str, ...] = ()
    measure: tuple[str, ...] = ()


class Condition(Table, frozen=True, kw_only=True):
    """Holds when every key that is given matches. A list matches any of its values."""

    version: str | tuple[str, ...] = ()
    optimize: Level | tuple[Level, ...] = ()
    compiler: Family | tuple[Family, ...] = ()
    profile: str | tuple[str, ...] = ()
    arch: str | tuple[str, ...] = ()
    target: str | tuple[str, ...] = ()
    os: str | tuple[str, ...] = ()
    blas: Blas | tuple[Blas, ...] = ()
    accelerator: str | tuple[str, ...] = ()
    cross: bool | None = None
    options: dict[OptionName, OptionValue] = {}


class When(Layer, frozen=True, kw_only=True):
    condition: Condition = msgspec.field(name="if")


class Recipe(Layer, frozen=True, kw_only=True):
    format: int = 1
    name: Name
    version: Name
    summary: str = ""
    license: str = ""
    cpe: Cpe | None = None
    options: dict[OptionName, OptionValue] = {}
    versions: dict[Name, Layer] = {}
    when: tuple[When, ...] = ()
    host: Requirement | None = None

    @property
    def is_host_only(self) -> bool:
        """It names something that forgebuild never builds, such as MPI."""
        layers = (self, *self.versions.values(), *self.when)
        return bool(self.host) and not any(layer.build.system for layer in layers)
