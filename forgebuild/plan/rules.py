"""Whether a rule on versions holds for the values that are known."""

import operator
import re
from collections.abc import Mapping

from forgebuild.plan.plan import Plan
from forgebuild.spec.fields import Rule
from forgebuild.spec.stage import PipPackages
from forgebuild.system.units import numbers

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def versions_in(plan: Plan) -> dict[str, str]:
    """Of the stages, and of what the pip list pins."""
    sources = (placed.source for stage in plan.stages.values() for placed in stage.sources)
    lines = (line for s in sources if isinstance(s, PipPackages) for line in s.requirements)
    pins = (re.match(r"([\w.-]+)\s*==\s*([\w.]+)", line) for line in lines)
    pinned = {found[1].lower().replace("_", "-"): found[2] for found in pins if found}
    return pinned | {stage.name: stage.version for stage in plan.stages.values()}


def names_in(rule: Rule) -> list[str]:
    return list(dict.fromkeys(name for table in (rule.condition, *rule.any) for name in table))


def holds(rule: Rule, values: Mapping[str, str]) -> bool | None:
    """None if it turns on a value that is not known."""
    if (applies := _all_match(rule.condition, values)) is False:
        return True
    verdicts = [_all_match(table, values) for table in rule.any]
    if any(verdicts):
        return True
    return None if applies is None or None in verdicts else False


def _all_match(table: Mapping[str, str], values: Mapping[str, str]) -> bool | None:
    known = [_matches(values[name], wanted) for name, wanted in table.items() if name in values]
    return all(known) and (True if len(known) == len(table) else None)


def _matches(value: str, wanted: str) -> bool:
    """A version is cut to its bound's length, so that 3.9.18 is ==3.9 and <=3.9."""
    if not (bounds := re.findall(r"([<>=!]+)\s*([\d.]+)", wanted)):
        return value == wanted
    padded = (*numbers(value), *(0,) * len(wanted))
    return all(_OPERATORS[sign](padded[: len(numbers(n))], numbers(n)) for sign, n in bounds)
