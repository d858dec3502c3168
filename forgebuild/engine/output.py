"""Reading a build's output as it comes: how far it is, and what went wrong."""

import re
from collections import deque

from forgebuild.system.events import Emit, Progress

_NINJA_COUNTER = re.compile(r"\s*\[(\d+)/(\d+)\] ")
_CMAKE_PERCENT = re.compile(r"\s*\[ *(\d+)%\] ")
_COMPILE = re.compile(r"(?!libtool: )(.* -c .*\.(c|cc|cpp|cxx|s|S)\b|\s*(CC|CXX)\s+\S+\.l?o$)")
_COMPILE_ERROR = re.compile(r"\S+:\d+(:\d+)?: (fatal )?error[: ]|undefined reference to ")
_ERROR = re.compile(r"CMake Error|configure: error|No space left|Killed signal")
_EXCERPT_LINES = 15
_LINE_WIDTH = 400


class OutputReader:
    def __init__(self, stage: str, emit: Emit, *, counts: bool) -> None:
        self._stage = stage
        self._emit = emit
        self._counts = counts
        self._compiled = 0
        self._has_counter = False
        self._tail: deque[str] = deque(maxlen=_EXCERPT_LINES)
        self._from_error: list[str] = []
        self.saw_compile_error = False

    def restart(self) -> None:
        """Forget the output of a command that succeeded."""
        self._tail.clear()
        self._from_error.clear()

    def read(self, line: str) -> None:
        if not line.strip():
            return
        if self._counts:
            self._count(line)
        short = line if len(line) <= _LINE_WIDTH else line[:_LINE_WIDTH] + " ..."
        self._tail.append(short)
        is_compile_error = "error" in short or "undefined" in short
        is_compile_error = is_compile_error and bool(_COMPILE_ERROR.search(short))
        self.saw_compile_error |= is_compile_error
        is_wanted = self._from_error or is_compile_error or _ERROR.search(short)
        if is_wanted and len(self._from_error) < _EXCERPT_LINES:
            self._from_error.append(short)

    def excerpt(self) -> tuple[str, ...]:
        """With parallel jobs the first error is far from the end, so show both."""
        tail = list(self._tail)
        if not self._from_error or self._from_error[0] in tail:
            return tuple(tail)
        return (*self._from_error, "...", *tail[-5:])

    def _count(self, line: str) -> None:
        if found := _NINJA_COUNTER.match(line):
            self._has_counter = True
            self._emit(Progress(self._stage, int(found[1]), int(found[2]), "targets"))
        elif found := _CMAKE_PERCENT.match(line):
            self._has_counter = True
            self._emit(Progress(self._stage, int(found[1]), 100, "%"))
        elif not self._has_counter and _COMPILE.match(line):
            self._compiled += 1  # make announces no total.
            self._emit(Progress(self._stage, self._compiled, None, "files"))
