"""Standard streams that may be closed, full or broken, with no effect on what a command does.

When the reader of a pipe leaves, as `head` does, the command still runs to its end, and exits
with its own status.
"""

import io
import os
import select
import sys
from typing import Any

from forgebuild.system.secrets import masked


class _Output(io.FileIO):
    """Discards all that follows a failed write. Only errors of `harmless` kinds go unreported."""

    def __init__(self, descriptor: int, harmless: type[OSError]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._harmless = harmless
        self._has_failed = False

    def write(self, data: Any) -> int:
        if self._has_failed:
            return len(data)
        try:
            while (count := super().write(data)) is None:  # A full pipe that does not block.
                select.select([], [self], [])
            return count
        except OSError as error:
            self._has_failed = True
            if isinstance(error, self._harmless):
                return len(data)
            raise OSError(error.errno, error.strerror, "standard output") from error


class _MaskedText(io.TextIOWrapper):
    """Withholds the secrets that were read. A path that is a command's result stays whole."""

    def write(self, text: str, /) -> int:
        if not isinstance(text, str):  # By this, click tells that the stream is not for bytes.
            raise TypeError("write() takes text")
        shown = masked(text)
        super().write(text if shown == text or os.path.exists(text.strip()) else shown)
        return len(text)


def guard_streams() -> None:
    """Replace the standard streams. Call it before any file is opened."""
    # A closed descriptor would be given to the next file, and messages written into that.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or io.StringIO()
    sys.stdout = _text(_Output(1, BrokenPipeError), "surrogateescape")
    sys.stderr = _text(_Output(2, OSError), "backslashreplace")


def _text(output: _Output, errors: str) -> io.TextIOWrapper:
    return _MaskedText(io.BufferedWriter(output), "utf-8", errors, line_buffering=True)
