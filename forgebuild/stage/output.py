"""Reading a build's output, for what went wrong and for the features that a recipe relies on."""

import os
import re
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path

from forgebuild.prefix.diagnosis import plain
from forgebuild.spec.recipe import Feature
from forgebuild.system.errors import ForgeError

# Failures that a clean start would not cure. A missing file is not one of them.
_PLAIN_CAUSE = re.compile(
    r":\d+: (fatal )?error: (?!.*(No such file|file not found))|undefined reference to "
    r"|No space left|Disk quota exceeded|File too large|File size limit"
)
_KILL = re.compile(
    r"Killed signal terminated|(compiler error|execute command): Killed|\] (Killed|Error 137)$"
    r"|FAILED: \[code=137\]|^\s*Killed$|\d Killed  "
    r"|virtual memory exhausted|out of memory allocating"
)
_OTHER_ERROR = re.compile(r"CMake Error|configure: error|fatal error: |\.build:\d+:\d+: ERROR")
_ALARMING = re.compile(
    r"rror|undefined|No space|quota|File (too|size)|Killed|FAILED|memory|ERROR|\*\*\*"
)
_FAILED_COMMAND = re.compile(r"FAILED: |g?make(\[\d+\])?: \*\*\* ")
# Tests for optional features, which fail in a healthy build too.
_PROBE = re.compile(r"conftest|_configtest|/distutils/checks/")
_EXCERPT_LINES = 15
_LINE_WIDTH = 400
_QUOTED_LINES = 5


class OutputReader:
    def __init__(self) -> None:
        self._tail: deque[str] = deque(maxlen=_EXCERPT_LINES)
        self._from_error: list[str] = []
        self.saw_plain_cause = False
        self.saw_kill = False
        self.saw_failed_command = False  # One of make's or ninja's, which may go on with others.

    def read(self, line: str) -> None:
        if not (line := plain(line)).strip():
            return
        short = line if len(line) <= _LINE_WIDTH else line[:_LINE_WIDTH] + " ..."
        self._tail.append(short)
        if not _ALARMING.search(line) and not self._from_error:  # Most lines, and so kept cheap.
            return
        self.saw_failed_command |= bool(_FAILED_COMMAND.match(line))
        if _PROBE.search(line):
            return
        self.saw_plain_cause |= bool(_PLAIN_CAUSE.search(line))
        self.saw_kill |= bool(_KILL.search(line))
        has_begun = self._from_error or self.saw_plain_cause or self.saw_kill
        if (has_begun or _OTHER_ERROR.search(line)) and len(self._from_error) < _EXCERPT_LINES:
            self._from_error.append(short)

    def telling_line(self) -> str:
        """Return the line by which a failure is recognised when it comes again."""
        by_make = [line for line in self._tail if "*** " in line]
        candidates = [*self._from_error, *by_make, *reversed(self._tail)]
        return candidates[0] if candidates else ""

    def excerpt(self) -> tuple[str, ...]:
        """Return the first error and the last lines, which parallel jobs put far apart."""
        tail = list(self._tail)
        if not self._from_error or self._from_error[0] in tail:
            return tuple(tail)
        return (*self._from_error, "...", *tail[-5:])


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
