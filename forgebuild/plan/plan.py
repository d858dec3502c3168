"""A plan: the stages in an order in which they can be built."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from forgebuild.spec.catalog import Catalog
from forgebuild.spec.mistakes import suggest
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import InputError

if TYPE_CHECKING:
    from forgebuild.pip.inputs import PipInputs


class Plan(msgspec.Struct, frozen=True):
    name: str
    profile: Profile
    stages: dict[str, Stage]  # Each comes after everything that it needs.
    wanted: tuple[str, ...]
    from_host: tuple[str, ...]
    catalog: Catalog
    pip: "PipInputs | None" = None
    develop: dict[str, str] = {}  # The stages under --develop, each with its working folder.

    def stage(self, name: str) -> Stage:
        if name not in self.stages:
            raise InputError(f"{self.name} has no stage {name!r}", suggest(name, self.stages))
        return self.stages[name]

    def closure(self, names: Iterable[str], *, with_build_only: bool = False) -> list[Stage]:
        """These stages and all that they need at run time, in build order."""
        reached = set(names)
        for stage in reversed(self.stages.values()):
            if stage.name in reached:
                reached.update(stage.needs if with_build_only else stage.depends)
        return [stage for stage in self.stages.values() if stage.name in reached]

    @property
    def delivered(self) -> list[Stage]:
        """The stages that reach the prefix."""
        return self.closure(self.wanted)
