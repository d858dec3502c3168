"""From a selection to a plan: pull in dependencies, settle versions, find the order."""

from collections.abc import Sequence

from msgspec.structs import replace

from forgebuild.plan.choices import Choice, choices_in
from forgebuild.plan.externals import externals_of, require_version, used_external
from forgebuild.plan.layers import Target, known_versions, no_such_version, stage_from
from forgebuild.plan.plan import Plan
from forgebuild.plan.rules import bounds_from_rules, rules_on_host_libraries
from forgebuild.spec.catalog import is_shared
from forgebuild.spec.fields import split_request
from forgebuild.spec.lock import PIP_STAGES
from forgebuild.spec.mistakes import suggest
from forgebuild.spec.recipe import Recipe, Requirement
from forgebuild.spec.selection import Selection
from forgebuild.spec.stage import Stage, UsedExternal
from forgebuild.spec.versions import best_version, satisfies
from forgebuild.system.errors import InputError

_Demands = dict[str, dict[str, str]]  # By recipe: each version that is asked for, and by whom.


def resolve(selection: Selection, target: Target) -> Plan:
    """Return the plan of a stack that consists of recipes alone."""
    plan = walk_recipes(selection, target)
    refuse_idle_changes(selection, plan)
    return plan


def refuse_idle_changes(selection: Selection, plan: Plan) -> None:
    """Refuse a `[recipe.NAME]` that would have no effect on the plan."""
    for file in selection.lineage:
        for name, change in file.stack.recipe.items():
            if not (name in plan.stages or name in plan.from_host or plan.awaits(name)):
                raise InputError(
                    f"{file.origin}: [recipe.{name}] matches no stage of this stack",
                    suggest(name, plan.stages),
                )
            if change.build_requires and not name.startswith(PIP_STAGES):
                raise InputError(
                    f"{file.origin}: build_requires is for packages of the pip list",
                    f"In [recipe.{name}], name recipes in build_depends.",
                )


def walk_recipes(
    selection: Selection, target: Target, implied: Sequence[str] = (), given: Sequence[Stage] = ()
) -> Plan:
    """Walk the recipes until the versions that they ask for are the ones that were walked.

    Beside the stack's own stages, the plan gets the `implied` recipes and the `given` stages.

    Each walk starts from the last one's demands alone, so a version that was given up asks for
    nothing, and only a conflict that is left at the end is an error.
    """
    choices = choices_in(selection)
    tried: list[_Demands] = [{}]
    while True:
        walk = _Walk(selection, target, choices, tried[-1], given)
        plan = walk.plan(implied)
        # A rule's bound comes last, so that it yields to a demand, and `doctor` explains the rule.
        wishes = dict(walk.demands)
        for name, bounds in bounds_from_rules(plan.stages).items():
            wishes[name] = wishes.get(name, {}) | bounds
        if wishes in tried or (len(tried) == 1 and not walk.unmet(wishes)):
            walk.refuse_mistakes()
            return plan
        tried.append(wishes)


class _Walk:
    """One depth-first pass over the recipes."""

    def __init__(
        self,
        selection: Selection,
        target: Target,
        choices: dict[str, Choice],
        earlier: _Demands,
        given: Sequence[Stage],
    ) -> None:
        self._selection = selection
        self._target = target
        self._choices = choices
        self._stages: dict[str, Stage] = {}
        self._taken_from_host: dict[str, Requirement | None] = {}
        self._externals: dict[str, UsedExternal] = {}
        self._host_askers = dict.fromkeys(
            target.profile.from_host, f"profile {target.profile.name}"
        )
        for file in selection.lineage:
            self._host_askers |= dict.fromkeys(file.stack.from_host, file.origin)
        self._earlier = earlier
        self._given = {stage.name: stage for stage in given}
        self._known: dict[str, list[str]] = {}
        self.demands: _Demands = {}

    def plan(self, implied: Sequence[str]) -> Plan:
        selection = self._selection
        for name, asker in self._host_askers.items():
            selection.catalog.find("recipe", name, asker)
        asked = {split_request(r)[0]: f.origin for f in selection.lineage for r in f.stack.stages}
        for name in (*implied, *self._given):
            asked.setdefault(name, selection.lineage[-1].origin)
        for name, origin in asked.items():
            if stage := self._unvisited(name, origin):
                self._add(stage)
        wanted = tuple(name for name in asked if name in self._stages)
        if not wanted:
            raise InputError(
                f"{selection.lineage[-1].origin}: the stack has nothing to build",
                'Add stages = ["name"], or extend another stack.',
            )
        from_host = tuple(self._taken_from_host)
        return Plan(
            selection.name, selection.profile, self._stages, wanted, from_host, selection.catalog
        )

    def unmet(self, wishes: _Demands) -> list[tuple[str, str, str]]:
        """Return each recipe, wanted version and asker that the walked version does not satisfy."""
        return [
            (name, wanted, asker)
            for name, demands in wishes.items()
            for wanted, asker in demands.items()
            if name in self._stages
            and not satisfies(self._stages[name].version, wanted, self._known.get(name, ()))
        ]

    def _unvisited(self, name: str, wanted_by: str) -> Stage | None:
        """Return the stage, or None if it was reached before, or comes from the host."""
        if name in self._stages or name in self._taken_from_host:
            return None
        if name in self._given:
            return self._given[name]
        catalog = self._selection.catalog
        if external := used_external(name, self._target.profile, catalog):
            self._externals[name], self._taken_from_host[name] = external, external.probe
            return None
        recipe, file = catalog.recipe(name, wanted_by)
        if name not in self._host_askers and not recipe.is_host_only:
            return stage_from(recipe, file, self._choice(recipe), self._target, catalog)
        if not recipe.host:
            own = "" if is_shared(file) else f", or add a [host] table to {file}"
            raise InputError(
                f"{self._host_askers[name]}: {name} cannot be taken from the host",
                f"Remove it from from_host{own}.",
            )
        self._taken_from_host[name] = recipe.host
        return None

    def _choice(self, recipe: Recipe) -> Choice:
        """Return the stack's choice. Where it leaves room, the version meets the most demands."""
        choice = self._choices.get(recipe.name, Choice())
        known = self._known[recipe.name] = known_versions(recipe, choice)
        wanted = [choice.version] if choice.version else []
        wanted += self._earlier.get(recipe.name, {}).items()
        for count in range(len(wanted), 0, -1):
            if version := best_version(known, [each for each, _ in wanted[:count]]):
                return replace(choice, version=(version, wanted[0][1]))
        return choice

    def _add(self, first: Stage) -> None:
        """Add the stage after all that it needs. A chain may be too long for recursion."""
        trail = {first.name: (first, iter(first.needs))}
        while trail:
            stage, requests = trail[next(reversed(trail))]
            origin = str(stage.recipe_file)
            if not (request := next(requests, None)):
                del trail[stage.name]
                self._settle(stage)
                continue
            name, version = split_request(request)
            if name in trail:
                cycle = " -> ".join([*trail, name][list(trail).index(name) :])
                raise InputError(
                    f"{origin}: dependency cycle: {cycle}", "Remove one of these dependencies."
                )
            if version:
                self.demands.setdefault(name, {}).setdefault(version, origin)
            if below := self._unvisited(name, origin):
                trail[name] = (below, iter(below.needs))

    def _settle(self, stage: Stage) -> None:
        """Replace its requests by the names of stages, and by requirements on the host."""
        needed = dict.fromkeys(split_request(request)[0] for request in stage.needs)
        at_run_time = {split_request(request)[0] for request in stage.depends}
        built = [name for name in needed if name in self._stages]
        hosted = filter(None, (self._taken_from_host.get(name) for name in needed))
        direct = {name: self._externals[name] for name in needed if name in self._externals}
        self._stages[stage.name] = replace(
            stage,
            depends=tuple(name for name in built if name in at_run_time),
            build_depends=tuple(name for name in built if name not in at_run_time),
            requires=(*stage.requires, *hosted),
            rules=(*stage.rules, *rules_on_host_libraries(stage, self._taken_from_host)),
            externals=externals_of(direct, map(self._stages.__getitem__, built), at_run_time),
        )

    def refuse_mistakes(self) -> None:
        for name, external in self._externals.items():
            chosen = self._choices.get(name, Choice()).version
            for wanted, asker in (*self.demands.get(name, {}).items(), *filter(None, [chosen])):
                require_version(name, external, wanted, asker)
        for name, wanted, asker in self.unmet(self.demands):
            if not best_version(self._known[name], [wanted]):
                raise no_such_version(name, wanted, self._known[name], asker)
            chosen = self._choices.get(name, Choice()).version
            other, chooser = chosen or next(
                iter(self._earlier.get(name, self.demands[name]).items())
            )
            raise InputError(
                f"{asker}: needs {name}@{wanted}, but {chooser} chooses {name}@{other}",
                "A stack holds one version of each recipe. Change one of the two.",
            )
