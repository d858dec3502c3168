"""Locks that hold on Lustre, NFS and LLIO, where `flock` cannot be trusted.

A lease is a symbolic link whose target names the owner: creating one is atomic everywhere, and
it is never seen half-written. The owner renews the link's time as a heartbeat.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import astuple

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


@contextmanager
def lease(path: Path, stop: Stop, on_wait: Callable[[Owner], None]) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    me = Owner(socket.gethostname(), _machine(), str(os.getpid()), _start_time(str(os.getpid())))
    announced = None
    while not _take(path, me):
        if (owner := _owner(path)) and owner != announced:
            on_wait(announced := owner)
        stop.sleep(0.2)
    released = threading.Event()
    heart = threading.Thread(target=_beat, args=(path, me, released, stop), daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        if _owner(path) == me:
            path.unlink()


def live_owner(path: Path) -> Owner | None:
    """Who holds the lease, judged without writing anything."""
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


def _beat(path: Path, me: Owner, released: threading.Event, stop: Stop) -> None:
    while not released.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):  # A file server's hiccup; the next beat tries again.
            if _owner(path) != me:
                stop.request(Stopped(f"another process took over {path.parent}", CONTINUE))
                return
            os.utime(path, follow_symlinks=False)


def _owner(path: Path) -> Owner | None:
    try:
        number, *fields = os.readlink(path).split(" ")
    except FileNotFoundError:
        return None
    require_known_format(path, int(number))
    return Owner(*fields)


def _is_alive(owner: Owner, path: Path, now: Callable[[], float]) -> bool:
    if owner.machine == _machine():
        return _start_time(owner.pid) == owner.started
    try:
        return now() - path.lstat().st_mtime < EXPIRY_SECONDS
    except FileNotFoundError:
        return False


def _file_clock(folder: Path) -> float:
    """The file server's time, which need not be this node's."""
    probe = folder / f".clock-{os.urandom(6).hex()}"
    probe.touch()
    try:
        return probe.stat().st_mtime
    finally:
        probe.unlink()


def _machine() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}:{os.stat('/proc/self/ns/pid').st_ino}"


def _start_time(pid: str) -> str:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return ""
    return "" if fields[0] == b"Z" else f"t{int(fields[19])}"
