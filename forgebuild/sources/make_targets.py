"""Finding the files of a folder that one of its hand-written makefiles has a rule for.

This reads the text and runs nothing. It follows plain variables, but none of make's functions.
"""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

_MOST_BYTES = 1 << 20  # Far more than anyone writes by hand.
_MAKEFILE = re.compile(r"(.*/)?((GNUm|[Mm])akefile|[^/]+\.mk)")
_ASSIGNMENT = re.compile(r"(?m)^ *(\w+)[ \t]*[:+?]*=(.*)")
_REFERENCE = re.compile(r"\$[({](\w+)[)}]")
_RULE = re.compile(r"(?m)^([^\t\n:=][^\n:=]*?)&?::?([^\n:=;]+)(?:;|$)")
_SUFFIX_RULE = re.compile(r"(?m)^(\.\w+)(\.\w+):\s*$")
# Only their own release of autotools could make these again.
_OF_AUTOTOOLS = re.compile(r"(.*/)?(configure|aclocal\.m4|Makefile\.in|config\.h\.in)")


def make_targets(tree: Path, names: Collection[str]) -> set[str]:
    """Return those of a tree's files that a rule makes from others."""
    targets: set[str] = set()
    for makefile in filter(_MAKEFILE.fullmatch, names):
        if f"{makefile}.in" in names or not (tree / makefile).is_file():
            continue
        folder = os.path.dirname(makefile)
        with (tree / makefile).open("rb") as stream:
            text = os.fsdecode(stream.read(_MOST_BYTES))
        for rule in _rules(text):
            target, origin = (os.path.normpath(os.path.join(folder, word)) for word in rule)
            targets.update(_matching(target, origin, names) if "%" in target else [target])
    return {name for name in targets if name in names and not _OF_AUTOTOOLS.fullmatch(name)}


def _rules(text: str) -> Iterator[tuple[str, str]]:
    """Yield each target that has prerequisites, with the first of them."""
    text = re.sub(r"#.*", "", text.replace("\\\n", " "))
    values: dict[str, str] = {}

    def expanded(words: str) -> str:
        return _REFERENCE.sub(lambda found: values.get(found[1], found[0]), words)

    for name, value in _ASSIGNMENT.findall(text):
        words = f"{values.get(name, '')} {expanded(value)}".split()
        values[name] = " ".join(dict.fromkeys(words))[: len(text)]  # Values may double each time.
    for origin, target in _SUFFIX_RULE.findall(text):
        yield f"%{target}", f"%{origin}"
    for targets, prerequisites in _RULE.findall(text):
        for origin in expanded(prerequisites).split()[:1]:
            yield from ((target, origin) for target in expanded(targets).split())


def _matching(target: str, origin: str, names: Collection[str]) -> Iterator[str]:
    """Yield what a pattern rule makes from each file that fits its prerequisite."""
    start, has_stem, end = origin.partition("%")
    for name in names if has_stem else ():
        if name.startswith(start) and name.endswith(end):
            yield target.replace("%", name.removeprefix(start).removesuffix(end))
