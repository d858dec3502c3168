"""The check of a compiled pip package that has none of its own. The stack's Python runs this file.

A linker accepts an extension module with undefined symbols, since Python is to supply some. Any
other failure is passed over: the package's run-time requirements are not installed yet.
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata


def undefined_symbol(code: str, argument: str) -> str:
    """Return the loader's complaint. Each try has a process, as one module may help the next."""
    done = subprocess.run([sys.executable, "-c", code, argument], capture_output=True, text=True)
    found = re.search(r".*undefined symbol.*", done.stderr)
    return found[0] if done.returncode and found else ""


def extensions(package: str) -> Iterator[tuple[str, str]]:
    """Yield each module's name and file. Python 3.9 cannot find a package by a normalised name."""
    for found in metadata.distributions():
        if re.sub(r"[-_.]+", "-", found.metadata["Name"] or "").lower() == package:
            for file in found.files or ():
                name = file.name.partition(".")[0]
                if file.suffix == ".so" and f"PyInit_{name}".encode() in file.read_binary():
                    yield ".".join([*file.parent.parts, name]), str(file.locate())


def main(package: str) -> None:
    load = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
    for module, file in extensions(package):
        # Only then is it imported, which may start MPI or a GPU, but may also supply the symbol.
        if undefined_symbol(load, file) and (
            said := undefined_symbol("import sys; __import__(sys.argv[1])", module)
        ):
            sys.exit(
                f"error: {module} cannot be imported: {said}\n"
                "A library may be missing from its link, or it may need optimize = 'release'. "
                "If the program that imports it supplies the symbol, give the stage a check."
            )


if __name__ == "__main__":
    main(sys.argv[1])
