"""Signals become a request to stop, so that journals and leases are left in order."""

import os
import signal
import threading
import time
from contextlib import suppress
from types import FrameType

from forgebuild.system.errors import Interrupted, Stopped
from forgebuild.system.process import end_descendants
from forgebuild.system.stop import CONTINUE, Stop

_WARNINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU, signal.SIGUSR1)
_GRACE_SECONDS = 3


def stop_on_signals(time_limit: float | None = None) -> Stop:
    # Begin to stop a little early, to be gone by the limit.
    if time_limit:
        time_limit -= min(_GRACE_SECONDS + 1, time_limit / 10)
    stop = Stop(time_limit)

    def handle(number: int, frame: FrameType | None) -> None:
        kind = Interrupted if number == signal.SIGINT else Stopped
        stop.request(kind(f"received {signal.Signals(number).name}", CONTINUE))

    for number in _WARNINGS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, handle)
    threading.Thread(target=_enforce, args=(stop,), daemon=True).start()
    return stop


def _enforce(stop: Stop) -> None:
    """End the process if it outlasts a stop, as in a stalled download. That loses nothing."""
    try:
        while True:
            stop.sleep(0.1)
    except Stopped as reason:
        time.sleep(_GRACE_SECONDS)
        if stop.is_lingering:
            while stop.is_lingering:
                time.sleep(0.1)
            time.sleep(_GRACE_SECONDS)
        end_descendants()
        with suppress(OSError):
            os.write(2, f"\nstopped: {reason.message}\n{reason.hint}\n".encode())
        os._exit(reason.exit_status)
