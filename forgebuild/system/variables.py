"""`$NAME` and `${NAME}` in arguments and environment values."""

import re
from collections.abc import Iterable, Mapping

VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")

Assignments = tuple[tuple[str, str], ...]


def expand(text: str, values: Mapping[str, str]) -> str:
    """Unknown names stay as they are, so that the linker's `$ORIGIN` needs no escape."""
    return VARIABLE.sub(lambda found: values.get(found[1] or found[2], found[0]), text)


def assign(start: Mapping[str, str], assignments: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Apply the assignments in order; each may use the ones before it."""
    values = dict(start)
    for name, text in assignments:
        values[name] = expand(text, values)
    return values
