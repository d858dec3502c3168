"""`$NAME` and `${NAME}` in arguments and environment values."""

import re
from collections.abc import Iterable, Mapping

from forgebuild.system.errors import InputError

_LONGEST = 128 << 10  # Linux's limit on one argument or variable.
VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")

Assignments = tuple[tuple[str, str], ...]


def expand(text: str, values: Mapping[str, str]) -> str:
    """Replace each known name. Others stay, so that the linker's `$ORIGIN` needs no escape."""
    length = len(text)

    def value(found: re.Match[str]) -> str:
        nonlocal length
        replacement = values.get(found[1] or found[2], found[0])
        length += len(replacement) - len(found[0])
        if length > _LONGEST:
            raise InputError(
                f"{text[:60]!r} expands to more than 128 KiB, which no program can be given",
                "Shorten the variables that it names.",
            )
        return replacement

    return VARIABLE.sub(value, text)


def assign(start: Mapping[str, str], assignments: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Apply the assignments in order; each may use the ones before it."""
    values = dict(start)
    for name, text in assignments:
        values[name] = expand(text, values)
    return values
