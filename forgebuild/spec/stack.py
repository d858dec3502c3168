"""A stack as it is written."""

from forgebuild.spec.fields import (
    Dependency,
    Level,
    Name,
    OptionName,
    OptionValue,
    RunSettings,
    Table,
)
from forgebuild.spec.recipe import Layer, PatchTable


class Adjustment(Layer, frozen=True, kw_only=True):
    """A stack's changes to one recipe: its choices, and a layer that is laid over the recipe's."""

    version: Name | None = None
    """The version to build. For one that the recipe lacks, give `source` too."""
    optimize: Level | None = None
    """This stage's own level."""
    options: dict[OptionName, OptionValue] = {}
    """Values for the recipe's options."""
    patches: tuple[str | PatchTable, ...] | None = None  # type: ignore[assignment]
    """Patches in place of the recipe's own."""
    extra_patches: tuple[str | PatchTable, ...] = ()
    """Patches to apply after the recipe's own."""
    build_requires: tuple[str, ...] = ()
    """For `pip-NAME`: more requirements to build it with, such as `cython<3`."""

    @property
    def layer(self) -> Layer:
        keys = (key for key in Layer.__struct_fields__ if key != "patches")
        return Layer(**{key: getattr(self, key) for key in keys})


class Stack(Table, frozen=True, kw_only=True):
    """What to build."""

    format: int = 1
    """The version of this kind of file."""
    name: Name
    """The stack's name. The default prefix is `install/<name>`."""
    summary: str = ""
    """What `list` says about it."""
    build_time: str = ""
    """What `list` gives as the time of its first build, in place of the estimate."""
    extends: str | None = None
    """A stack to start from, as a name or a file. Lists are added to, and versions replaced."""
    profile: str | None = None
    """The profile, as a name or a file. `--profile` overrides it."""
    optimize: Level | None = None
    """The optimisation level, in place of the profile's. `--optimize` overrides it."""
    stages: tuple[Dependency, ...] = ()
    """Recipes, each as `name`, `name@version` or `name@>=1,<2`. Their dependencies are added."""
    from_host: tuple[Name, ...] = ()
    """Recipes to take from the host and not build. Any host that runs the result needs them."""
    pip: tuple[str, ...] = ()
    """Python packages, each written as a line of a requirements file."""
    activate: RunSettings = {}
    """Variables for `activate` to set. They override the recipes' and the profile's."""
    recipe: dict[Name, Adjustment] = {}
    """Changes to recipes, by name. Lists are added to, and paths start at the stack's folder."""
