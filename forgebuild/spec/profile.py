"""A profile: what is particular to one machine."""

from forgebuild.spec.fields import Family, Level, Name, Table, VariableName


class CompilerChoice(Table, frozen=True, kw_only=True):
    family: Family | None = None
    cc: str | None = None
    cxx: str | None = None
    launcher: tuple[str, ...] = ()
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()


class Profile(Table, frozen=True, kw_only=True):
    format: int = 1
    name: Name
    summary: str = ""
    extends: str | None = None
    optimize: Level = "release"
    compiler: CompilerChoice = CompilerChoice()
    from_host: tuple[Name, ...] = ()
    registries_only: bool = False
    env: dict[VariableName, str] = {}
    keep_env: tuple[VariableName, ...] = ()
    activate: dict[VariableName, str] = {}
