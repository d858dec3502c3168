"""A recipe as it is written."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from forgebuild.spec.fields import (
    Blas,
    Cpe,
    Dependency,
    Family,
    Inside,
    Level,
    Name,
    OptionName,
    OptionValue,
    Rule,
    RunSettings,
    Sha256,
    Table,
    VariableName,
    WheelName,
    several,
)
from forgebuild.spec.versions import BOUNDS, is_range

Count = Annotated[int, msgspec.Meta(ge=0)]
Amount = Annotated[float, msgspec.Meta(gt=0, lt=1e9)]
Reason = Annotated[str, msgspec.Meta(min_length=1)]
System = Literal["autotools", "cmake", "make", "meson", "python", "scikit-build", "script"]


class SourceTable(Table, frozen=True, kw_only=True):
    """One source: an archive, a git repository, a folder or a set of wheels."""

    url: str | tuple[str, ...] = ()
    """An archive's address, or a list to try in order. `file://` works."""
    pypi: str | None = None
    """An archive's project on PyPI. The file is found by its checksum."""
    debian: str | None = None
    """An archive's file name in Debian's main pool, or its path from `pool/`."""
    sha256: Sha256 | None = None
    """An archive's checksum."""
    tree_sha256: Sha256 | None = None
    """A digest of an archive's files, by which they are accepted if packed anew."""
    unpack: bool | None = None
    """If false, the file goes into the tree as it is, as `.jar` and `.pt` files do by default."""
    git: str | None = None
    """A repository's address or path."""
    ref: str | None = None
    """The repository's commit, tag or branch. `forge.lock` pins it."""
    describe: Name | None = None
    """What `git describe` is to print. Without it, the tree has no `.git`."""
    path: str | None = None
    """A folder, relative to this file."""
    exclude: tuple[str, ...] = ()
    """Shell patterns of what to leave out of a repository or a folder."""
    include: tuple[str, ...] = ()
    """Shell patterns of what to take from a folder, though it looks like a build's output."""
    wheels: dict[WheelName, Sha256] = {}
    """Wheels from the package index: each file's name, with its checksum."""


class ExtraSourceTable(SourceTable, frozen=True, kw_only=True):
    """A further source, with the keys of a source."""

    dir: Inside
    """The folder in the tree that it replaces."""


class PatchTable(Table, frozen=True, kw_only=True):
    """A patch that needs more than its file's name."""

    file: str
    """Its name in `patches/<recipe>/`."""
    dir: Inside = "."
    """The subfolder of the source to apply it in."""
    strip: Count | None = None
    """How many folders to drop from its paths, as with `patch -p`. By default, what fits."""
    fuzz: Count = 0
    """How many lines of context may differ at each end of a hunk."""


class Build(Table, frozen=True, kw_only=True):
    """How to compile and install. Scripts run under `bash -euo pipefail`."""

    system: System | None = None
    """The build system, which chooses the commands. `script` runs only your own."""
    dir: Inside | None = None
    """A subfolder of the source to run the commands in."""
    args: tuple[str, ...] = ()
    """Arguments for the build system, and `"$@"` of your scripts. `$NAME` is expanded."""
    cflags: tuple[str, ...] = ()
    """More flags for C and C++."""
    cxxflags: tuple[str, ...] = ()
    """More flags for C++."""
    ldflags: tuple[str, ...] = ()
    """More flags for the linker."""
    env: dict[VariableName, str] = {}
    """Variables for the commands. `$NAME` is expanded, and an unknown name is left as it is."""
    before_configure: str | None = None
    """A shell script to run before the configure step."""
    configure: str | None = None
    """A shell script in place of the configure step."""
    build: str | None = None
    """A shell script in place of the build step."""
    install: str | None = None
    """A shell script in place of the install step."""
    after_install: str | None = None
    """A shell script to run after the install step."""
    max_optimize: Level | None = None
    """The highest level to build it at."""
    lower_levels: tuple[str, ...] = ()
    """Flags such as `-O1` that its build gives some files on purpose, and that need no warning."""
    flush_when_fast: bool | None = None
    """In a `fast` stack, its programs flush denormals though its level is capped."""
    cross: bool | None = None
    """If false, a cross build refuses this stage before it starts."""
    incremental: bool | None = None
    """Whether it can safely run again in its own tree. True by default for CMake and Meson."""
    jobserver: bool | None = None
    """If false, it gets a fixed number of jobs. For a tool that uses neither make nor `$CC`."""
    job_memory_gb: Amount | None = None
    """The most memory that one compile needs. The job pool keeps room for it."""
    disk_gb: Amount | None = None
    """An estimate of its work tree's size, for `doctor`."""
    cpu_minutes: Amount | None = None
    """An estimate of its work, to order the stages and to tell the time left."""
    compiles: Count | None = None
    """An estimate of how many files it compiles, for the progress of plain make."""


class CheckTable(Table, frozen=True, kw_only=True):
    """A test that the stage works in a moved copy."""

    run: str
    """A shell script. It starts in an empty folder, with `$PREFIX` activated."""
    expect: str | None = None
    """Text that the output must contain. `$FORGE_VERSION` stands for the stage's version."""
    files: tuple[Inside, ...] = ()
    """Files to copy into the check's folder, from `recipes/<name>/` or from `recipes/`."""


class Feature(Table, frozen=True, kw_only=True):
    """Something optional that the build system must have found."""

    name: str
    """What the error calls it."""
    found: Reason
    """A regular expression that some line of configure's output must match."""
    about: str | None = None
    """A regular expression for the lines that the error quotes. By default, those with `name`."""
    file: Inside | None = None
    """A pattern of files to search in place of the output, such as `build/config.h`."""
    after: Literal["configure", "build"] = "configure"
    """The step after which to look. `build` needs a `file`."""
    hint: str = ""
    """What the user should do if it is missing."""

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
    """A shell script, which has one minute. The last line of its stderr is the error."""
    files: tuple[Inside, ...] = ()
    """Files that it needs, as for a check."""
    hint: str = ""
    """What to tell the user, in place of the requirement's hint."""
    warns_only: bool = False
    """If true, a failure is only a warning."""


class SystemPackages(Table, frozen=True, kw_only=True):
    """What provides a requirement, by distribution. Names are parted by spaces."""

    debian: str = ""
    """On Debian and Ubuntu."""
    rhel: str = ""
    """On RHEL, its rebuilds and Fedora."""


class Requirement(Table, frozen=True, kw_only=True):
    """Something that the host must have. Every probe that is given must pass."""

    name: str
    """What the error calls it."""
    hint: str
    """What the user should do if it is missing."""
    packages: SystemPackages = SystemPackages()
    """The system packages that provide it, for `doctor`'s install command."""
    program: str | None = None
    """A program that must be on `PATH`."""
    header: str | None = None
    """A header that the compiler must find."""
    version_macros: str | None = None
    """The header's macros that spell its version, for rules."""
    library: str | None = None
    """A library that the linker must find, without `lib`. Its file's name is in the build key."""
    probe: str | None = None
    """A shell script that must succeed. Its output is in the build key."""
    trial: str | None = None
    """A slower probe, which only `doctor` runs."""
    early_trial: EarlyTrial | None = None
    """A try of what would otherwise fail hours into the build."""


class Layer(Table, frozen=True, kw_only=True):
    """What a recipe says at its top level, and what a version or a condition adds to that."""

    source: SourceTable | None = None
    """Where the source comes from. Each version needs its own."""
    extra_sources: tuple[ExtraSourceTable, ...] = ()
    """More sources, each for a folder inside the tree."""
    unused_submodules: tuple[str, ...] = ()
    """More paths for the `exclude` of a git source, which are then not fetched."""
    depends: tuple[Dependency, ...] = ()
    """Recipes that it needs to build and to run, as `name`, `name@version` or `name@>=3,<4`."""
    build_depends: tuple[Dependency, ...] = ()
    """Recipes that it needs only to build. They stay out of its checks and the prefix."""
    patches: tuple[str | PatchTable, ...] = ()
    """Files in `patches/<recipe>/`, to apply in this order."""
    requires: tuple[Requirement, ...] = ()
    """What the machine must already have."""
    build: Build = Build()
    """How to compile and install it."""
    feature: tuple[Feature, ...] = ()
    """Optional parts that the build system must have found."""
    check: tuple[CheckTable, ...] = ()
    """Tests that must pass before anything that depends on it is built."""
    activate: RunSettings = {}
    """Variables for `activate` and the modulefiles to set. `$PREFIX` is the prefix's path."""
    harmless_traces: dict[str, Reason] = {}
    """Build paths that may stay. Each key is `FILES: TRACE` or `FILES`, and gives the reason."""
    rule: tuple[Rule, ...] = ()
    """Combinations of versions to refuse before anything is built."""
    provides: tuple[str, ...] = ()
    """The Python packages that it installs, as `torch==1.13.1`, if not named like the recipe."""
    measure: tuple[str, ...] = ()
    """Shell scripts that print JSON for `verify`."""


class Condition(Table, frozen=True, kw_only=True):
    """Holds when every key that is given matches. A list matches any of its values."""

    version: str | tuple[str, ...] = ()
    """The stage's version, or a range such as `>=2,<3`."""
    optimize: Level | tuple[Level, ...] = ()
    """The stage's level."""
    compiler: Family | tuple[Family, ...] = ()
    """The compiler's family."""
    profile: str | tuple[str, ...] = ()
    """The profile's name."""
    arch: str | tuple[str, ...] = ()
    """What `uname -m` prints on the target."""
    target: str | tuple[str, ...] = ()
    """The profile's `target`."""
    os: str | tuple[str, ...] = ()
    """The `ID` in `/etc/os-release`."""
    blas: Blas | tuple[Blas, ...] = ()
    """The profile's `blas`."""
    accelerator: str | tuple[str, ...] = ()
    """The profile's `accelerator`."""
    cross: bool | None = None
    """Whether the profile cross-compiles."""
    options: dict[OptionName, OptionValue] = {}
    """Values that the stage's options must have."""


class When(Layer, frozen=True, kw_only=True):
    """Keys that are added to a recipe under a condition."""

    condition: Condition = msgspec.field(name="if")
    """When they apply."""


class Version(Layer, frozen=True, kw_only=True):
    """What one version adds to a recipe."""

    options: dict[OptionName, OptionValue] = {}
    """Other defaults for the recipe's options."""


class Included(Layer, frozen=True, kw_only=True):
    """A file that holds a recipe's keys for some of its versions."""

    describes: Annotated[str, msgspec.Meta(pattern=f"^{BOUNDS}$")]
    """The range of versions, such as `>=2,<3`, to which all of the file applies."""
    versions: dict[Name, Version] = {}
    """As in a recipe."""
    when: tuple[When, ...] = ()
    """As in a recipe. They come before the recipe's own."""

    def conditional_layers(self) -> tuple[When, ...]:
        """Return its top level and its conditions, each limited to the versions described."""

        def limited(wanted: str) -> str:
            return f"{self.describes},{wanted}" if is_range(wanted) else wanted

        keys = {key: getattr(self, key) for key in Layer.__struct_fields__}
        layers = [When(condition=Condition(version=self.describes), **keys)]
        for when in self.when:
            versions = tuple(map(limited, several(when.condition.version))) or self.describes
            layers.append(replace(when, condition=replace(when.condition, version=versions)))
        return tuple(layers)


class Recipe(Layer, frozen=True, kw_only=True):
    """How to build one package."""

    format: int = 1
    """The version of this kind of file."""
    name: Name
    """The package's name, which must be the file's."""
    version: Name
    """The default version."""
    summary: str = ""
    """What `list` and the release notes say about it."""
    license: str = ""
    """Its licence, as an SPDX expression."""
    cpe: Cpe | None = None
    """Its vendor and product in the NVD, such as `tukaani:xz`, for the bill of materials."""
    options: dict[OptionName, OptionValue] = {}
    """Its options, each with its default. The commands get them as `$FORGE_OPTION_<NAME>`."""
    include: tuple[Inside, ...] = ()
    """Files in the recipe's folder, each with the keys for a range of its versions."""
    versions: dict[Name, Version] = {}
    """Other versions, each with what it adds. Lists are joined, and tables merged."""
    when: tuple[When, ...] = ()
    """More keys, each table under its own condition."""
    host: Requirement | None = None
    """How to find the host's copy of this package, which lets a stack list it in `from_host`."""

    @property
    def layers(self) -> tuple[Layer, ...]:
        """Its top level, and all that any version or condition adds."""
        return (self, *self.versions.values(), *self.when)

    @property
    def is_host_only(self) -> bool:
        """Whether it names something that forgebuild never builds, such as MPI."""
        return bool(self.host) and not any(layer.build.system for layer in self.layers)
