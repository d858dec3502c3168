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
    """Which compiler builds, and with which further flags."""

    family: Family | None = None
    """The kind of compiler. It is detected if you leave it out."""
    mode: Literal["clang", "trad"] = "clang"
    """The mode of Fujitsu's compiler."""
    module: str | None = None
    """The compiler's environment module."""
    root: str | None = None
    """The folder that holds the compiler's `bin/`. Of a pattern, the newest match is used."""
    cc: str | None = None
    """The C compiler. The default is the family's, or else the first of gcc, clang and cc."""
    cxx: str | None = None
    """The C++ compiler. By default it matches `cc`."""
    fc: str | None = None
    """The Fortran compiler. By default it matches `cc`."""
    mpicc: str | None = None
    """MPI's C compiler. By default it matches `cc`."""
    mpicxx: str | None = None
    """MPI's C++ compiler. By default it matches `cc`."""
    launcher: tuple[str, ...] = ()
    """A program that runs the compiler, such as `["distcc"]`. Adding one rebuilds nothing."""
    fast: tuple[str, ...] | None = None
    """Your own flags for the level `fast`, in place of the family's."""
    cflags: tuple[str, ...] = ()
    """Compiler flags to add for every stage."""
    ldflags: tuple[str, ...] = ()
    """Linker flags to add for every stage."""


class Toolchain(Table, frozen=True, kw_only=True):
    """A compiler and build tools from conda-forge, in place of the host's."""

    runtime: Name | None = None
    """The recipe that puts the compiler's run-time libraries into a prefix."""
    packages: dict[Name, dict[CondaFile, Sha256]]
    """For each architecture that builds: the channel's files, each with its checksum."""


class Cross(Table, frozen=True, kw_only=True):
    """How to build for another architecture."""

    triple: Name
    """The start of the binutils' names, as in `aarch64-linux-gnu-ar`."""
    emulator: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    """The command that runs a target's program. `$SYSROOT` is the sysroot or `/usr/TRIPLE`."""
    sysroot: str | None = None
    """The absolute path of a folder with the target's headers and libraries."""
    target_cc: str | None = None
    """The C compiler that the result names. The default is the family's."""
    target_cxx: str | None = None
    """The C++ compiler that the result names. The default is the family's."""

    def __post_init__(self) -> None:
        if self.sysroot and not re.fullmatch(r"(/[\w.+@-]+)+/?", self.sysroot):
            raise ValueError("the sysroot must be an absolute path, without spaces or colons")

    @property
    def runner(self) -> tuple[str, ...]:
        """The emulator's command. With no sysroot, `$SYSROOT` is the cross toolchain's folder."""
        root = self.sysroot or f"/usr/{self.triple}"
        return tuple(word.replace("$SYSROOT", root) for word in self.emulator)


class CacheSettings(Table, frozen=True, kw_only=True):
    """The compile cache."""

    enabled: bool = True
    """Whether compiles go through ccache."""
    dir: str | None = None
    """Its folder, by default in the state folder. Who can write there decides what you build."""
    max_size_gb: Annotated[float, msgspec.Meta(gt=0, lt=1e6)] = 10
    """The size to which it is trimmed."""
    install: bool = True
    """Whether to fetch conda-forge's ccache where the host has none."""


class External(Table, frozen=True, kw_only=True):
    """Where the site has something that would otherwise be built."""

    version: Name
    """The version that the site has. It is taken on trust, and held against requests and rules."""
    prefix: str | None = None
    """Its folder, as an absolute path."""
    module: Word | None = None
    """Its environment module, which is loaded after the profile's own."""

    def __post_init__(self) -> None:
        if not (self.prefix or self.module):
            raise ValueError("give a prefix, a module or both")
        if self.prefix and (not self.prefix.startswith(("/", "~")) or ":" in self.prefix):
            raise ValueError("the prefix must be an absolute path, without a colon")


class Batch(Table, frozen=True, kw_only=True):
    """How to ask the scheduler for jobs. Options of the same names override these."""

    scheduler: SchedulerName | None = None
    """The batch system."""
    queue: Word | None = None
    """Slurm's partition, or PJM's resource group."""
    account: Word | None = None
    """Slurm's account, or PJM's group."""
    time_limit: Duration = "2h"
    """The limit of each job."""
    nodes: Positive = 1
    """How many nodes build at once."""
    max_jobs: Positive = 5
    """How many jobs follow each other on each node."""
    patience: Duration = "10m"
    """How long a node may wait for another's stage before it is given back."""
    cpus: Positive | None = None
    """For Slurm: the cores of each task. Without it, a job takes a whole node."""
    memory: Word | None = None
    """For Slurm: the memory of each node, as `64G`."""
    local_disk: str | None = None
    """A folder on the node to compile in. `$NAME` is expanded in the job."""
    local_size: Word | None = None
    """For PJM: the size of the local disk."""
    volumes: tuple[Word, ...] = ()
    """For PJM: volumes to cache, besides those that the job's paths are on."""
    directives: tuple[Directive, ...] = ()
    """More lines for the scheduler, such as `--qos=long`."""
    submit_options: tuple[str, ...] = ()
    """More arguments for `sbatch` or `pjsub`."""
    launcher: tuple[str, ...] = ()
    """What `job-script` starts MPI ranks with, in place of `srun` or `mpiexec`."""


class Profile(Table, frozen=True, kw_only=True):
    """How to build on one machine."""

    format: int = 1
    """The version of this kind of file."""
    name: Name
    """The profile's name, which recipes' conditions can test."""
    summary: str = ""
    """What `list` says about it."""
    extends: str | None = None
    """A profile to start from. Tables are merged, and other values are replaced."""
    trusted_keys: tuple[PublicKey, ...] = ()
    """Public keys. If there are any, one must have signed each stage taken from a remote."""
    optimize: Level = "release"
    """The optimisation level, unless the stack or `--optimize` gives one."""
    target: Name = "native"
    """The CPU to tune for, by archspec's name. `native` tunes only `fast` stages, for this one."""
    os: Name | None = None
    """The `ID` in `/etc/os-release` of the machine that builds, if you fetch on another."""
    glibc: Name | None = None
    """The glibc version of the machine that builds, if you fetch on another."""
    blas: Blas = "openblas"
    """The library for linear algebra."""
    accelerator: Name = "none"
    """A name that recipes' conditions can test, such as `cuda`."""
    compiler: CompilerChoice = CompilerChoice()
    """The compiler."""
    toolchain: Toolchain | None = None
    """A locked compiler and build tools to download, in place of the host's."""
    cross: Cross | None = None
    """The target, emulator and sysroot of a cross build."""
    batch: Batch = Batch()
    """The settings of batch jobs."""
    cache: CacheSettings = CacheSettings()
    """The settings of the compile cache."""
    modules: tuple[str, ...] = ()
    """Environment modules to load, after a purge."""
    data_area: str | None = None
    """A pattern of folders. The state folder goes in the first that you can write to."""
    from_host: tuple[Name, ...] = ()
    """Recipes to take from the host and not build, as in a stack."""
    externals: dict[Name, External | bool] = {}
    """The site's libraries to use in place of recipes. `false` takes back an inherited one."""
    substitutes: dict[Name, Name] = {}
    """Recipes that are built in place of others, by the name of the one that is replaced."""
    registries_only: bool = False
    """Download only from the registries that this machine is configured for."""
    debian_mirror: str | None = None
    """A Debian mirror, as an address or a folder, in place of apt's."""
    env: dict[VariableName, str] = {}
    """Variables to set for builds, probes and checks. They are in the build key."""
    cmake: dict[VariableName, str] = {}
    """Definitions for every stage that CMake builds."""
    probed: dict[VariableName, str] = {}
    """Variables, each as a shell script that prints its value. They are in the build key."""
    facts: dict[Name, str] = {}
    """Like `probed`, but only rules see them, and they are in no key."""
    rule: tuple[Rule, ...] = ()
    """Combinations of versions to refuse."""
    keep_env: tuple[VariableName, ...] = ()
    """Variables to pass on from your shell. A digest of each is in the build key."""
    unkeyed_env: tuple[VariableName, ...] = ()
    """Those of `keep_env` that differ between jobs or users and shape no result."""
    activate: RunSettings = {}
    """Variables for `activate` to set."""
    stack_limit_kb: Positive | None = None
    """The limit on the stack's size that `activate` sets."""

    def __post_init__(self) -> None:
        if names := [name for name, external in self.externals.items() if external is True]:
            raise ValueError(f"externals.{names[0]} needs a version, and a prefix or a module")

    @property
    def emulator(self) -> tuple[str, ...]:
        """The command that runs the target's programs. It is empty for a native build."""
        return self.cross.runner if self.cross else ()

    @property
    def variant(self) -> str:
        """Its name with the compiler and level, as native-clang-fast. It needs no probe."""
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
