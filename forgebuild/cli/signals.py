"""Signals become a request to stop, so that journals and leases are left in order."""

import signal
from types import FrameType

from forgebuild.system.errors import Interrupted, Stopped
from forgebuild.system.stop import CONTINUE, Stop


def stop_on_signals(time_limit: float | None = None) -> Stop:
    stop = Stop(time_limit)

    def handle(number: int, frame: FrameType | None) -> None:
        kind = Interrupted if number == signal.SIGINT else Stopped
        stop.request(kind(f"received {signal.Signals(number).name}", CONTINUE))
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)  # A second Ctrl-C ends it at once, as safely.

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, handle)
    return stop
