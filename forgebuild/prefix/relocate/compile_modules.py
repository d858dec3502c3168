"""Run by the prefix's Python: compiles the modules that a file lists, with NULs between them.

Checked by hash, the bytecode stays valid in a copy with new file times, read-only ones too.
"""

import py_compile
import sys

if __name__ == "__main__":
    with open(sys.argv[1], errors="surrogateescape") as listing:
        names = listing.read().split("\0")
    for name in names:
        try:
            py_compile.compile(
                name, doraise=True, invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH
            )
        except py_compile.PyCompileError:
            print("not compiled, as it is not valid Python:", name)
