"""Counts the files that an import opens, from a prefix and from its unpacked pack. Needs strace.

python benchmarks/imports.py install/pytorch torch
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import timed

TARGET = 0.6


def files_opened(prefix: Path, module: str, scratch: Path) -> int:
    trace = "strace -f -qq -e trace=openat -e status=successful -o trace"
    timed(f"{trace} {prefix}/bin/python3 -c 'import {module}'", scratch)
    calls = (scratch / "trace").read_text().splitlines()
    return sum(str(prefix) in call and "O_DIRECTORY" not in call for call in calls)


def main(prefix: Path, module: str) -> None:
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        timed(f"{sys.executable} -m forgebuild pack {prefix} -o pack.tar", scratch)
        timed("mkdir copy; tar -xf pack.tar -C copy --strip-components=1", scratch)
        built, packed = (files_opened(each, module, scratch) for each in (prefix, scratch / "copy"))
    print(f"import {module} opens {built} files of the prefix, and {packed} of its pack")
    print(f"ratio {packed / built:.2f}, target {TARGET}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
