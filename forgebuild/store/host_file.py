"""A file or folder of the host, as a build found it, and whether it is still the same."""

import functools
import os
import stat
from pathlib import Path

import msgspec

from forgebuild.system.files import data_digest, file_digest
from forgebuild.system.linkage import machines_in


class HostFile(msgspec.Struct, frozen=True, array_like=True):
    digest: str  # Of a file's content, or of the names in a folder.
    changed: int  # Its ctime. While that stays the same, it need not be read again.
    machines: tuple[int, ...] = ()  # The architectures of its compiled code.

    def differs_from(self, path: str, *, was_read_here: bool) -> bool:
        """Tell whether other content is there.

        Another node can use the build if it lacks the file, or has it for its own architecture.
        So can this one, if the whole folder is gone: it may not be mounted.
        """
        if not os.access(path, os.R_OK):
            return was_read_here and bool(self.digest) and os.path.isdir(os.path.dirname(path))
        now = describe(path, self)
        is_for_another_machine = self.machines and now.machines and self.machines != now.machines
        return now != UNKNOWN and now.digest != self.digest and not is_for_another_machine


UNKNOWN = HostFile("", 0)


def describe(path: str, earlier: HostFile = UNKNOWN) -> HostFile:
    """Describe what is there now. A pipe or a device is never opened."""
    try:
        status = os.stat(path)
        if status.st_ctime_ns == earlier.changed and earlier.digest:
            return earlier
        if stat.S_ISDIR(status.st_mode):
            names = set(os.listdir(path)) - {"__pycache__"}
            return HostFile(data_digest(sorted(names)), status.st_ctime_ns)
        if stat.S_ISREG(status.st_mode):
            return _describe_file(path, status.st_ctime_ns, status.st_ino, status.st_size)
    except OSError:
        pass
    return UNKNOWN


@functools.cache
def _describe_file(path: str, changed: int, *identity: int) -> HostFile:
    """Most stages read the same headers and run the same compiler, so each is read only once."""
    return HostFile(file_digest(path), changed, tuple(sorted(machines_in(Path(path)))))
