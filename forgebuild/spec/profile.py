"""A profile: what is particular to one machine."""

import re
from pathlib import PurePath
from typing import Annotated, Literal

import msgspec

from forgebuild.spec.fields import (
    Blas,
    Directive,
    Duration,
    Family,
    Level,
    Name,
    PublicKey,
    Rule,
    RunSettings,
    SchedulerName,
    Sha256,
    Table,
    VariableName,
    Word,
)
from forgebuild.system.files import data_digest

Positive = Annotated[int, msgspec.Meta(gt=0)]
CondaFile = Annotated[str, msgspec.Meta(pattern=r"^[\w-]+/[\w.+!-]+\.(conda|tar\.bz2)$")]


class CompilerChoice(Table, frozen=True, kw_only=True):
    family: Family | None = None
    mode: Literal["clang", "trad"] = "clang"  # Of Fujitsu's compiler.
    module: str | None = None
    root: str | None = None  # The folder that holds its bin/. A pattern takes the newest match.
    cc: str | None = None
    cxx: str | None = None
    fc: str | None = None
    mpicc: str | None = None
    mpicxx: str | None = None
    launcher: tuple[str, ...] = ()
    fast: tuple[str, ...] | None = None  # In place of the family's flags for that level.
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()


class Toolchain(Table, frozen=True, kw_only=True):
    """A compiler and build tools from conda-forge, in place of the host's."""

    runtime: Name | None = None  # The recipe that puts its run-time libraries into a prefix.
    # By the architecture of the machine that builds: each file in the channel, with its checksum.
    packages: dict[Name, dict[CondaFile, Sha256]]


class Cross(Table, frozen=True, kw_only=True):
    triple: Name
    emulator: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    sysroot: str | None = None  # The target's own headers and libraries.
    target_cc: str | None = None  # What the result calls the compiler on the target.
    target_cxx: str | None = None

    def __post_init__(self) -> None:
        if self.sysroot and not re.fullmatch(r"(/[\w.+@-]+)+/?", self.sysroot):
            raise ValueError("the sysroot must be an absolute path, without spaces or colons")

    @property
    def runner(self) -> tuple[str, ...]:
        """The emulator's command. With no sysroot, `$SYSROOT` is the cross toolchain's folder."""
        root = self.sysroot or f"/usr/{self.triple}"
        return tuple(word.replace("$SYSROOT", root) for word in self.emulator)


class CacheSettings(Table, frozen=True, kw_only=True):
    enabled: bool = True
    dir: str | None = None  # Left out, it is in the state folder.
    max_size_gb: Annotated[float, msgspec.Meta(gt=0, lt=1e6)] = 10
    install: bool = True  # Whether to install conda-forge's ccache where the host has none.


class External(Table, frozen=True, kw_only=True):
    """Where the site has something that would otherwise be built."""

    version: Name
    prefix: str | None = None
    module: Word | None = None

    def __post_init__(self) -> None:
        if not (self.prefix or self.module):
            raise ValueError("give a prefix, a module or both")
        if self.prefix and (not self.prefix.startswith(("/", "~")) or ":" in self.prefix):
            raise ValueError("the prefix must be an absolute path, without a colon")


class Batch(Table, frozen=True, kw_only=True):
    scheduler: SchedulerName | None = None
    queue: Word | None = None
    account: Word | None = None
    time_limit: Duration = "2h"  # Of each job.
    nodes: Positive = 2
    max_jobs: Positive = 5  # One after another, on each node.
    patience: Duration = "10m"  # How long a node waits for another's stage before it is given back.
    cpus: Positive | None = None  # Left out, a job takes a whole node.
    memory: Word | None = None
    local_disk: str | None = None
    local_size: Word | None = None
    volumes: tuple[Word, ...] = ()
    directives: tuple[Directive, ...] = ()
    submit_options: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()  # In place of the scheduler's usual way to start MPI ranks.


class Profile(Table, frozen=True, kw_only=True):
    format: int = 1
    name: Name
    summary: str = ""
    extends: str | None = None
    trusted_keys: tuple[PublicKey, ...] = ()  # If any, one must have signed a stage from a remote.
    optimize: Level = "release"
    target: Name = "native"
    os: Name | None = None
    glibc: Name | None = None  # For choosing wheels on another machine.
    blas: Blas = "openblas"
    accelerator: Name = "none"
    compiler: CompilerChoice = CompilerChoice()
    toolchain: Toolchain | None = None
    cross: Cross | None = None
    batch: Batch = Batch()
    cache: CacheSettings = CacheSettings()
    modules: tuple[str, ...] = ()
    data_area: str | None = None
    from_host: tuple[Name, ...] = ()
    externals: dict[Name, External | bool] = {}  # false takes back an inherited one.
    substitutes: dict[Name, Name] = {}  # Recipes that are built in place of others.
    registries_only: bool = False
    debian_mirror: str | None = None  # In place of apt's mirrors.
    env: dict[VariableName, str] = {}
    cmake: dict[VariableName, str] = {}  # Definitions for each stage that CMake builds.
    probed: dict[VariableName, str] = {}  # Shell texts that print the values of further variables.
    facts: dict[Name, str] = {}  # The same, but only for rules, and so in no key.
    rule: tuple[Rule, ...] = ()
    keep_env: tuple[VariableName, ...] = ()
    activate: RunSettings = {}
    stack_limit_kb: Positive | None = None

    def __post_init__(self) -> None:
        if names := [name for name, external in self.externals.items() if external is True]:
            raise ValueError(f"externals.{names[0]} needs a version, and a prefix or a module")

    @property
    def variant(self) -> str:
        """A name such as native-clang-fast, which a login node can give without the compiler."""
        choice = self.compiler
        compiler = [choice.module, PurePath(choice.cc).name if choice.cc else choice.family]
        if choice.root or "/" in (choice.cc or ""):  # Two folders may each hold a gcc.
            compiler.append(data_digest([choice.root, choice.cc])[:6])
        return re.sub(
            r"[^\w.+]+", "-", "-".join(filter(None, [self.name, *compiler, self.optimize]))
        )

    def on_machine(self, arch: str) -> "Profile":
        """Return the profile for building on this architecture.

        A toolchain's compiler has the same name on the target itself, where it is no cross one.
        """
        if self.toolchain and self.cross and self.cross.triple.startswith(f"{arch}-"):
            return msgspec.structs.replace(self, cross=None)
        return self
