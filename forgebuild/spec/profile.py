"""A profile: what is particular to one machine."""

from typing import Annotated, Literal

import msgspec

from forgebuild.spec.fields import Blas, Family, Level, Name, RunSettings, Table, VariableName

Positive = Annotated[int, msgspec.Meta(gt=0)]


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


class Cross(Table, frozen=True, kw_only=True):
    triple: Name
    emulator: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class Profile(Table, frozen=True, kw_only=True):
    format: int = 1
    name: Name
    summary: str = ""
    extends: str | None = None
    optimize: Level = "release"
    target: Name = "native"
    os: Name | None = None
    blas: Blas = "openblas"
    compiler: CompilerChoice = CompilerChoice()
    cross: Cross | None = None
    modules: tuple[str, ...] = ()
    data_area: str | None = None
    from_host: tuple[Name, ...] = ()
    registries_only: bool = False
    env: dict[VariableName, str] = {}
    keep_env: tuple[VariableName, ...] = ()
    activate: RunSettings = {}
    stack_limit_kb: Positive | None = None
