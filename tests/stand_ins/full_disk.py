"""A stand-in for a disk that fills: `full_disk.py N ARGUMENTS...` runs forgebuild, and its Nth
write and all later ones fail. The number of writes that were tried goes to stdout's last line."""

import atexit
import errno
import os
import sys

from forgebuild.cli.main import main

room = int(sys.argv.pop(1))
root = os.getcwd()
writes = 0


def refuse_writes(event, arguments):
    global writes
    if event == "open":
        path = arguments[0] if arguments[2] & (os.O_WRONLY | os.O_RDWR) else None
    elif event == "os.mkdir":
        path = None if os.path.exists(arguments[0]) else arguments[0]
    else:
        path = arguments[1] if event in ("os.rename", "os.symlink") else None
    if str(path).startswith(root):
        writes += 1
        if writes >= room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))


sys.addaudithook(refuse_writes)
atexit.register(lambda: print(writes))
main()
