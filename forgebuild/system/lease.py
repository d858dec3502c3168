"""Locks that hold on Lustre, NFS and LLIO, where `flock` cannot be trusted.

A lease is a symbolic link whose target names the owner: creating one is atomic everywhere, and
it is never seen half-written. The owner renews the link's time as a heartbeat.
"""

import errno
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import astuple

from forgebuild.system import proc
from forgebuild.system.errors import Stopped
from forgebuild.system.files import FORMAT, data_digest, replacing, require_known_format
from forgebuild.system.stop import CONTINUE, Stop

HEARTBEAT_SECONDS = 5
EXPIRY_SECONDS = 90


class Busy(Exception):
    """For `on_wait` to raise, when the lease is wanted only if it is free."""


class Owner(msgspec.Struct, frozen=True):
    host: str
    machine: str  # Process ids mean something only within one boot and one container.
    pid: str
    started: str

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"

    @property
    def link_target(self) -> str:
        return " ".join((str(FORMAT), *astuple(self)))


_NOBODY = Owner("an unknown host", "", "unknown", "")  # Of a lease that cannot be read.

OnWait = Callable[[Owner], None]


class Lease(msgspec.Struct, frozen=True):
    path: Path
    owner: Owner

    def require_held(self) -> None:
        """Stop if the lease was lost, as by a process that was suspended for long."""
        if _owner(self.path) != self.owner:
            raise Stopped(f"another process took over {self.path.parent}", CONTINUE)


@contextmanager
def lease(path: Path, stop: Stop, on_wait: OnWait = lambda owner: None) -> Iterator[Lease]:
    """Hold the lease, after waiting for it. `on_wait` is told of each owner that is in the way."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pid = str(os.getpid())
    me = Owner(socket.gethostname(), proc.this_machine(), pid, _start_time(pid) or "")
    announced = None
    while not _take(path, me):
        if (owner := _owner(path)) and owner != announced:
            on_wait(announced := owner)
        stop.sleep(0.2)
    held, released = Lease(path, me), threading.Event()
    heart = threading.Thread(target=_beat, args=(held, released, stop), daemon=True)
    heart.start()
    try:
        yield held
    finally:
        released.set()
        heart.join()
        if _owner(path) == me:
            path.unlink()


def live_owner(path: Path) -> Owner | None:
    """Return who holds the lease, judged without writing anything."""
    owner = _owner(path)
    return owner if owner and _is_alive(owner, path, time.time) else None


def _take(path: Path, me: Owner) -> bool:
    with suppress(FileExistsError):
        path.symlink_to(me.link_target)
        return True
    owner = _owner(path)
    if owner is None or _is_alive(owner, path, lambda: _file_clock(path.parent)):
        return False
    # Several waiters may see the same dead owner. A second lease elects one to replace it.
    election = path.with_name(f"{path.name}.{data_digest(owner)[:8]}")
    if not _take(election, me):
        return False
    try:
        if _owner(path) != owner:
            return False
        with replacing(path) as scratch:
            scratch.symlink_to(me.link_target)
        return True
    finally:
        election.unlink(missing_ok=True)


def _beat(held: Lease, released: threading.Event, stop: Stop) -> None:
    while not released.wait(HEARTBEAT_SECONDS):
        try:
            held.require_held()
            os.utime(held.path, follow_symlinks=False)
        except Stopped as displaced:
            stop.request(displaced)
            return
        except OSError:  # A file server's hiccup; the next beat tries again.
            continue


def _owner(path: Path) -> Owner | None:
    try:
        number, *fields = os.readlink(path).split(" ")
    except FileNotFoundError:
        return None
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return _NOBODY  # No link, as after a copy of the state folder that kept none.
    if not number.isdecimal():
        return _NOBODY
    require_known_format(path, int(number))
    return Owner(*fields) if len(fields) == 4 and fields[2].isdecimal() else _NOBODY


def _is_alive(owner: Owner, path: Path, now: Callable[[], float]) -> bool:
    if owner == _NOBODY:
        return False
    if owner.machine == proc.this_machine() and (started := _start_time(owner.pid)) is not None:
        return started == owner.started
    try:
        return now() - path.lstat().st_mtime < EXPIRY_SECONDS
    except FileNotFoundError:
        return False


def _file_clock(folder: Path) -> float:
    """Return the file server's time, which need not be this node's."""
    probe = folder / f".clock-{os.urandom(6).hex()}"
    probe.touch()
    try:
        return probe.stat().st_mtime
    finally:
        probe.unlink()


def _start_time(pid: str) -> str | None:
    """Return when a process started: empty if it has ended, and None if /proc hides it."""
    if not (process := proc.read_process(int(pid))):
        return None if proc.exists(int(pid)) else ""
    return "" if process.has_ended else f"t{process.started}"
