"""Rules on versions: whether one holds for the values that are known, and what it asks for."""

import re
from collections.abc import Collection, Iterator, Mapping

from forgebuild.plan.plan import Plan
from forgebuild.spec.fields import Rule, split_request
from forgebuild.spec.stage import Stage
from forgebuild.spec.versions import is_range, matches


def versions_in(plan: Plan) -> dict[str, str]:
    """Return the versions of the stages, of the externals, and of what the pip list pins."""
    entries = plan.pip.pip_list.requirements if plan.pip else ()
    pins = ((entry.name, re.match(r"==([\w.]+)", entry.specifier)) for entry in entries)
    pinned = {name: found[1] for name, found in pins if found}
    if plan.pip and plan.pip.resolution:
        pinned |= {package.name: package.version for package in plan.pip.resolution.packages}
    externals = {n: e.version for s in plan.stages.values() for n, e in s.externals.items()}
    return pinned | externals | {stage.name: stage.version for stage in plan.stages.values()}


def bounds_from_rules(stages: Mapping[str, Stage]) -> dict[str, dict[str, str]]:
    """List the bounds that each recipe's rules put on its own version, with the file of each.

    A version that nobody chose then suits the rest of the stack, as an older pip does Python 3.9.
    """
    versions = {name: stage.version for name, stage in stages.items()}
    bounds: dict[str, dict[str, str]] = {}
    for name, stage in stages.items():
        for rule in stage.rules:
            is_on_own_version = len(rule.any) == 1 and list(rule.any[0]) == [name]
            if is_on_own_version and _all_match(rule.condition, versions):
                bounds.setdefault(name, {})[rule.any[0][name]] = str(stage.recipe_file)
    return bounds


def rules_on_host_libraries(stage: Stage, from_host: Collection[str]) -> Iterator[Rule]:
    """Turn the stage's bounds on what comes from the host into rules, for the host's version."""
    for name, bounds in map(split_request, stage.needs):
        if name in from_host and bounds and is_range(bounds):
            yield Rule(
                any=({name: bounds},),
                reason=f"It needs {name}@{bounds}.",
                remedy=f"Take {name} out of from_host.",
            )


def names_in(rule: Rule) -> list[str]:
    return list(dict.fromkeys(name for table in (rule.condition, *rule.any) for name in table))


def unknown_names(rule: Rule, plan: Plan, values: Mapping[str, str]) -> list[str]:
    """List the names in its `any` that nothing could give a value, such as a misspelt recipe.

    A name in its `if` may be a pip package that this stack does not have, and any name may be a
    fact of another profile.
    """
    if _all_match(rule.condition, values) is not True:
        return []
    known = {*values, *plan.profile.facts, *plan.profile.probed, *plan.catalog.files("recipe")}
    unknown = {name for table in rule.any for name in table} - known
    if not unknown:  # Spares reading every profile.
        return []
    return sorted(unknown - plan.catalog.fact_names())


def holds(rule: Rule, values: Mapping[str, str]) -> bool | None:
    """Tell whether the rule holds. The answer is None if it turns on a value that is not known."""
    if (applies := _all_match(rule.condition, values)) is False:
        return True
    verdicts = [_all_match(table, values) for table in rule.any]
    if any(verdicts):
        return True
    return None if applies is None or None in verdicts else False


def _all_match(table: Mapping[str, str], values: Mapping[str, str]) -> bool | None:
    known = [matches(values[name], wanted) for name, wanted in table.items() if name in values]
    if not all(known):
        return False
    return True if len(known) == len(table) else None
