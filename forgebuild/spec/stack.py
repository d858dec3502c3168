"""A stack as it is written."""

from forgebuild.spec.fields import Level, Name, OptionName, OptionValue, Request, Table
from forgebuild.spec.recipe import PatchTable


class Adjustment(Table, frozen=True, kw_only=True):
    """A stack's changes to one recipe."""

    version: Name | None = None
    optimize: Level | None = None
    options: dict[OptionName, OptionValue] = {}
    patches: tuple[str | PatchTable, ...] | None = None  # In place of the recipe's own.
    extra_patches: tuple[str | PatchTable, ...] = ()


class Stack(Table, frozen=True, kw_only=True):
    format: int = 1
    name: Name
    summary: str = ""
    build_time: str = ""
    extends: str | None = None
    profile: str | None = None
    stages: tuple[Request, ...] = ()
    from_host: tuple[Name, ...] = ()
    pip: tuple[str, ...] = ()
    recipe: dict[Name, Adjustment] = {}
