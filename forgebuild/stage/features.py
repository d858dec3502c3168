"""Failing a stage early when its build system dropped a feature that the recipe relies on."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from forgebuild.spec.recipe import Feature
from forgebuild.system.errors import ForgeError

_QUOTED_LINES = 5


def require_features(features: Iterable[Feature], output: Sequence[str], tree: Path) -> None:
    """Raise for every feature that has no line, in `output` or in its file in `tree`."""
    complaints, hints = [], []
    for feature in features:
        lines = _lines(tree, feature.file) if feature.file else output
        if any(re.search(feature.found, line) for line in lines):
            continue
        where = feature.file or "its output"
        about = re.compile(feature.about or f"(?i){re.escape(feature.name)}")
        quoted = [line.strip()[:300] for line in lines if about.search(line)][-_QUOTED_LINES:]
        complaints.append(
            f"{feature.after} did not find {feature.name}: "
            f"no line of {where} matches {feature.found!r}"
        )
        complaints += [f"  > {line}" for line in quoted]
        hints.append(feature.hint)
    if complaints:
        advice = "Provide what it looks for, or take that [[feature]] out of the recipe."
        raise ForgeError("\n".join(complaints), "\n".join(filter(None, hints)) or advice)


def _lines(tree: Path, pattern: str) -> list[str]:
    files = [path for path in sorted(tree.glob(pattern)) if path.is_file()]
    return [line for path in files for line in os.fsdecode(path.read_bytes()).splitlines()]
