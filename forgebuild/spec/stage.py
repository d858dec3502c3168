"""A stage: one recipe with every choice made and every file found."""

from pathlib import Path

import msgspec

from forgebuild.spec.fields import Level, OptionValue, Rule, RunSettings
from forgebuild.spec.recipe import Build, Feature, Requirement


class Indexes(msgspec.Struct, frozen=True):
    """The package indexes that a stack names, beside or in place of the machine's."""

    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    trusted_hosts: tuple[str, ...] = ()
    no_index: bool = False

    @property
    def urls(self) -> list[str]:
        return [url for url in (self.index_url, *self.extra_index_urls, *self.find_links) if url]


class Archive(msgspec.Struct, frozen=True):
    """One file, known by its checksum, and the places that carry it."""

    sha256: str
    urls: tuple[str, ...] = ()
    pypi: str | None = None
    debian: str | None = None
    tree_sha256: str | None = None  # Of what it unpacks to, for a file that may be packed anew.
    unpack: bool | None = None  # None if its name decides.
    indexes: Indexes = Indexes()  # In which `pypi` is looked up.
    written_as: str = ""  # What to show for its URL, if a variable has filled in a part of that.
    listed_as: str = ""  # Its name there, if that is known.
    conda: str | None = None  # Its path in conda-forge.


class Repository(msgspec.Struct, frozen=True):
    url: str
    ref: str
    written_as: str = ""  # The address as the recipe gives it, which holds on another machine too.
    exclude: tuple[str, ...] = ()
    describe: str | None = None  # With this, the tree is a checkout whose commit has this tag.


class Folder(msgspec.Struct, frozen=True):
    path: Path
    exclude: tuple[str, ...] = ()
    include: tuple[str, ...] = ()  # Despite being ignored by git, or looking built.


class PackageFile(msgspec.Struct, frozen=True):
    name: str
    archive: Archive


class Wheels(msgspec.Struct, frozen=True):
    files: tuple[PackageFile, ...]


class UnlockedList(msgspec.Struct, frozen=True):
    """Stands for the files of a `pip` list until it is locked."""

    requirements: tuple[str, ...]


Source = Archive | Repository | Folder | Wheels | UnlockedList


class PlacedSource(msgspec.Struct, frozen=True):
    source: Source
    dir: str = "."


class Patch(msgspec.Struct, frozen=True):
    name: str  # As the recipe or stack lists it.
    path: Path
    sha256: str
    dir: str
    strip: int | None  # None if only the source tree can tell.
    fuzz: int


class Check(msgspec.Struct, frozen=True):
    run: str
    expect: str | None
    files: dict[str, str]  # The text of each, by name, so that a prefix can carry them.


class UsedExternal(msgspec.Struct, frozen=True):
    """A recipe that the site provides, and that a stage or one of its dependencies needs."""

    version: str
    prefix: str | None
    module: str | None
    probe: Requirement | None
    at_run_time: bool


class Stage(msgspec.Struct, frozen=True):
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
    replaces: tuple[str, ...] = ()  # Stages that are left out of any prefix which holds this one.
    harmless_traces: dict[str, str] = {}
    measure: tuple[str, ...] = ()  # Commands that print JSON on how the build behaves.
    features: tuple[Feature, ...] = ()
    externals: dict[str, UsedExternal] = {}
    flushes: bool = False  # Whether its programs start with denormal numbers flushed to zero.
    cpe: str = ""  # Its vendor and product, as vulnerability databases name them.

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.depends, *self.build_depends)

    @property
    def is_wheels(self) -> bool:
        """Whether its source is a set of wheels, and not a project to build."""
        return bool(self.sources) and isinstance(self.sources[0].source, Wheels)
