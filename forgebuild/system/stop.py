"""A request to stop, which every thread of a run can see."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from forgebuild.system.errors import Stopped

CONTINUE = "Run the same command again to continue; finished work is kept."


class Stop:
    """Holds the reason to stop. It takes no lock, so that a signal handler may call `request`."""

    def __init__(self, time_limit: float | None = None) -> None:
        self._deadline = None if time_limit is None else time.monotonic() + time_limit
        self._reason: Stopped | None = None
        self._lingering: list[None] = []

    @contextmanager
    def lingering(self) -> Iterator[None]:
        """Mark a block that has work to save when it is stopped, and must be given the time."""
        self._lingering.append(None)
        try:
            yield
        finally:
            self._lingering.pop()

    @property
    def is_lingering(self) -> bool:
        return bool(self._lingering)

    def request(self, reason: Stopped) -> None:
        self._reason = self._reason or reason

    def check(self) -> None:
        if self._deadline is not None and time.monotonic() >= self._deadline:
            self.request(Stopped("the time limit was reached", CONTINUE))
        if self._reason:
            raise type(self._reason)(self._reason.message, self._reason.hint)

    def sleep(self, seconds: float) -> None:
        self.check()
        time.sleep(seconds)
