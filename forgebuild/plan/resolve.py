"""From a selection to a plan: pull in dependencies, settle versions, find the order."""

from msgspec.structs import replace

from forgebuild.plan.choices import Choice, choices_in
from forgebuild.plan.layers import Target, stage_from
from forgebuild.plan.pip_stage import knowing, pip_stage
from forgebuild.plan.plan import Plan
from forgebuild.spec.fields import split_request
from forgebuild.spec.mistakes import suggest
from forgebuild.spec.recipe import Requirement
from forgebuild.spec.selection import Selection
from forgebuild.spec.stage import Stage
from forgebuild.system.errors import InputError


def resolve(selection: Selection, target: Target) -> Plan:
    choices = choices_in(selection)
    while True:
        walk = _Walk(selection, target, choices)
        plan = walk.plan()
        if not walk.late_pins:
            return plan
        # A recipe asked for a version that nobody had chosen. Walk again with that choice made.
        for name, pin in walk.late_pins.items():
            choices[name] = replace(choices.get(name, Choice()), version=pin)


class _Walk:
    """One depth-first pass over the recipes."""

    def __init__(self, selection: Selection, target: Target, choices: dict[str, Choice]) -> None:
        self._selection = selection
        self._target = target
        self._choices = choices
        self._stages: dict[str, Stage] = {}
        self._taken_from_host: dict[str, Requirement] = {}
        self._host_askers = dict.fromkeys(
            target.profile.from_host, f"profile {target.profile.name}"
        )
        for file in selection.lineage:
            self._host_askers |= dict.fromkeys(file.stack.from_host, file.origin)
        self.late_pins: dict[str, tuple[str, str]] = {}

    def plan(self) -> Plan:
        selection = self._selection
        for name, asker in self._host_askers.items():
            selection.catalog.find("recipe", name, asker)
        asked = {split_request(r)[0]: f.origin for f in selection.lineage for r in f.stack.stages}
        for name, origin in asked.items():
            self._visit(name, origin, ())
        wanted = tuple(name for name in asked if name in self._stages)
        if extra := pip_stage(selection, wanted, self._target.machine):
            self._add(extra, ())
            wanted += (extra.name,)
        if not wanted:
            raise InputError(
                f"{selection.lineage[-1].origin}: the stack has nothing to build",
                'Add stages = ["name"], or extend another stack.',
            )
        if not self.late_pins:
            self._refuse_idle_adjustments()
        from_host = tuple(self._taken_from_host)
        plan = Plan(
            selection.name, selection.profile, self._stages, wanted, from_host, selection.catalog
        )
        if extra:
            stage = self._stages[extra.name]
            self._stages[extra.name] = knowing(stage, plan.closure(stage.depends))
        return plan

    def _visit(self, name: str, wanted_by: str, trail: tuple[str, ...]) -> None:
        if name in trail:
            cycle = " -> ".join((*trail[trail.index(name) :], name))
            raise InputError(
                f"{wanted_by}: dependency cycle: {cycle}", "Remove one of these dependencies."
            )
        if name in self._stages or name in self._taken_from_host:
            return
        catalog = self._selection.catalog
        recipe, file = catalog.recipe(name, wanted_by)
        if name not in self._host_askers and not recipe.is_host_only:
            choice = self._choices.get(name, Choice())
            self._add(stage_from(recipe, file, choice, self._target, catalog), trail)
        elif recipe.host:
            self._taken_from_host[name] = recipe.host
        else:
            raise InputError(
                f"{self._host_askers[name]}: {name} cannot be taken from the host",
                f"Remove it from from_host, or add a [host] table to {file}.",
            )

    def _add(self, stage: Stage, trail: tuple[str, ...]) -> None:
        origin = str(stage.recipe_file)
        for name, version in map(split_request, stage.needs):
            if version:
                self._pin(name, version, origin)
            self._visit(name, origin, (*trail, stage.name))
        needed = dict.fromkeys(split_request(request)[0] for request in stage.needs)
        at_run_time = {split_request(request)[0] for request in stage.depends}
        built = [name for name in needed if name in self._stages]
        hosted = [self._taken_from_host[name] for name in needed if name not in built]
        self._stages[stage.name] = replace(
            stage,
            depends=tuple(name for name in built if name in at_run_time),
            build_depends=tuple(name for name in built if name not in at_run_time),
            requires=(*stage.requires, *hosted),
        )

    def _pin(self, name: str, version: str, origin: str) -> None:
        chosen = self._choices.get(name, Choice()).version
        other, chooser = chosen or self.late_pins.setdefault(name, (version, origin))
        if other != version:
            raise InputError(
                f"{origin}: needs {name}@{version}, but {chooser} chooses {name}@{other}",
                "A stack holds one version of each recipe. Change one of the two.",
            )

    def _refuse_idle_adjustments(self) -> None:
        for file in self._selection.lineage:
            for name in file.stack.recipe.keys() - {*self._stages, *self._taken_from_host}:
                raise InputError(
                    f"{file.origin}: [recipe.{name}] matches no stage of this stack",
                    suggest(name, self._stages),
                )
