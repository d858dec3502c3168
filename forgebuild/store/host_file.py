"""A file or folder of the host, as a build found it, and whether it is still the same."""

import functools
import os
import stat
from contextlib import suppress
from pathlib import Path

import msgspec

from forgebuild.system.files import data_digest, file_digest
from forgebuild.system.linkage import machines_in

_LARGEST_READ = 1 << 30


class HostFile(msgspec.Struct, frozen=True, array_like=True):
    digest: str  # Of a file's content, or of the names in a folder.
    changed: int  # Its ctime. While that stays the same, it need not be read again.
    machines: tuple[int, ...] = ()  # The architectures of its compiled code.
    is_data: bool = False  # It is a file, and no program.

    def differs_from(self, path: str, *, was_read_here: bool) -> bool:
        """Tell whether other content is there.

        Another node can use the build if it lacks the file, or has it for its own architecture.
        Nor does a finished build need the programs that made it.
        """
        try:
            now = _describe(path, self)
        except (FileNotFoundError, NotADirectoryError):
            return was_read_here and self.is_data
        except OSError:
            return False
        is_for_another_machine = self.machines and now.machines and self.machines != now.machines
        return now != UNKNOWN and now.digest != self.digest and not is_for_another_machine


UNKNOWN = HostFile("", 0)


def describe(path: str) -> HostFile:
    with suppress(OSError):
        return _describe(path, UNKNOWN)
    return UNKNOWN


def _describe(path: str, earlier: HostFile) -> HostFile:
    """Describe what is there now. A pipe or a device is never opened."""
    status = os.stat(path)
    if status.st_ctime_ns == earlier.changed and earlier.digest:
        return earlier
    if stat.S_ISDIR(status.st_mode):
        names = set(os.listdir(path)) - {"__pycache__"}
        return HostFile(data_digest(sorted(names)), status.st_ctime_ns)
    if stat.S_ISREG(status.st_mode):
        return _describe_file(path, status.st_ctime_ns, status.st_size, status.st_mode)
    return UNKNOWN


@functools.cache
def _describe_file(path: str, changed: int, size: int, mode: int) -> HostFile:
    """Most stages read the same headers and run the same compiler, so each is read only once."""
    is_data = not mode & stat.S_IXUSR
    # A record travels, and a password could be guessed from its file's digest.
    if size > _LARGEST_READ or not mode & stat.S_IROTH:
        return HostFile(data_digest(changed), changed, (), is_data)
    return HostFile(file_digest(path), changed, tuple(sorted(machines_in(Path(path)))), is_data)
