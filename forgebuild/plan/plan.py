"""A plan: the stages in an order in which they can be built."""

from collections.abc import Iterable

import msgspec

from forgebuild.spec.catalog import Catalog
from forgebuild.spec.lock import PIP_STAGES, ListedPackages
from forgebuild.spec.mistakes import suggest
from forgebuild.spec.profile import Profile
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import InputError


class Plan(msgspec.Struct, frozen=True):
    name: str
    profile: Profile
    stages: dict[str, Stage]  # Each comes after everything that it needs.
    wanted: tuple[str, ...]
    from_host: tuple[str, ...]
    catalog: Catalog
    pip: ListedPackages | None = None
    develop: dict[str, str] = {}  # The stages under --develop, each with its working folder.

    def stage(self, name: str) -> Stage:
        if name not in self.stages:
            raise InputError(f"{self.name} has no stage {name!r}", suggest(name, self.stages))
        return self.stages[name]

    def awaits(self, name: str) -> bool:
        """Say whether this may be a stage that the plan gets only once its pip list is locked."""
        return bool(self.pip and not self.pip.resolution and name.startswith(PIP_STAGES))

    def closure(self, names: Iterable[str], *, with_build_only: bool = False) -> list[Stage]:
        """Return these stages and all that they need at run time, in build order."""
        reached = set(names)
        for stage in reversed(self.stages.values()):
            if stage.name in reached:
                reached.update(stage.needs if with_build_only else stage.depends)
        stages = [stage for stage in self.stages.values() if stage.name in reached]
        if with_build_only:
            return stages
        replaced = {name for stage in stages for name in stage.replaces}
        return [stage for stage in stages if stage.name not in replaced]

    def delivered_needs(self, stage: Stage) -> tuple[str, ...]:
        """Return the stage's run-time dependencies, without those that the prefix has replaced."""
        replaced = {name for other in self.stages.values() for name in other.replaces}
        return tuple(name for name in stage.depends if name not in replaced)

    @property
    def delivered(self) -> list[Stage]:
        """The stages that reach the prefix."""
        return self.closure(self.wanted)
