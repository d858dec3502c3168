"""A task: a stage with its commands and the host's facts. Its slot and keys follow from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from forgebuild.plan import keys
from forgebuild.plan.builders.builder import Steps
from forgebuild.plan.builders.systems import steps_for
from forgebuild.plan.plan import Plan
from forgebuild.plan.toolchain.compiler import Compiler, Machine
from forgebuild.spec.stage import Stage


class Task(msgspec.Struct, frozen=True):
    stage: Stage
    steps: Steps
    facts: Mapping[str, str]  # What it reads from the host.
    slot_name: str
    develop: str = ""  # The working folder, under --develop.

    def inputs(
        self, pins: Sequence[str], outputs: Mapping[str, str], versions: Mapping[str, int]
    ) -> keys.Inputs:
        """Return the one list that decides the build key, and whether a tree may continue."""
        inputs = keys.build_inputs(self.stage, self.steps, self.facts, pins, outputs, versions)
        return inputs | {"develop": self.develop} if self.develop else inputs


def plan_tasks(
    plan: Plan, compiler: Compiler, machine: Machine, facts_of: Callable[[Stage], Mapping[str, str]]
) -> dict[str, Task]:
    tasks: dict[str, Task] = {}
    for name, stage in plan.stages.items():
        steps, facts = steps_for(stage, plan.profile, compiler, machine), facts_of(stage)
        steps = _with_settings_of(plan.closure(stage.needs), steps)
        below = [tasks[dependency].slot_name for dependency in stage.needs]
        develop = plan.develop.get(name, "")
        slot = keys.slot_name(stage, steps, facts, [*below, develop] if develop else below)
        tasks[name] = Task(stage, steps, facts, slot, develop)
    return tasks


def _with_settings_of(dependencies: Sequence[Stage], steps: Steps) -> Steps:
    """Add the dependencies' [activate] variables, which their programs need. Our own win."""
    own = {name for name, _ in steps.env}
    before: list[tuple[str, str]] = []
    after = []
    for name, value, is_prepended in _settings(dependencies):
        if is_prepended and (name in own or name == "PATH"):
            after.append((name, f"{value}:${{{name}}}"))
        elif is_prepended and name in dict(before):
            before.append((name, f"{value}:${{{name}}}"))
        else:
            before.append((name, value))
    return replace(steps, env=(*before, *steps.env, *after))


def _settings(stages: Sequence[Stage]) -> Iterator[tuple[str, str, bool]]:
    for name, value in (pair for stage in stages for pair in stage.activate.items()):
        if name.startswith("LD_"):  # These would reach the host's compiler and linker too.
            continue
        if isinstance(value, str):
            yield name, value, False
        else:
            yield name, value.prepend or value.default or "", value.prepend is not None
