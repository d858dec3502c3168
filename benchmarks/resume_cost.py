"""The CPU time of real CPython's build when it is killed five times, over that of one left alone.

    python benchmarks/resume_cost.py [build options, such as --optimize none]

The kills come at seeded random points of its compile. Its libraries are built first, in
$FORGEBUILD_HOME, and are not counted.
"""

import ctypes
import json
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

KILLS = 5
COMPILE = re.compile(rb"(?m)^\S*(?:gcc|clang|cc) (?:.* )?-c ")
PR_SET_CHILD_SUBREAPER = 36
FORGEBUILD = [sys.executable, "-m", "forgebuild"]


def cpu_seconds() -> float:
    """Of all descendants so far. Those that a kill orphaned are waited for, and count too."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def python_log(options: list[str]) -> Path:
    argv = [*FORGEBUILD, "log", *options, "python", "--path"]
    return Path(subprocess.check_output(argv, text=True).strip())


def forget_python(options: list[str]) -> None:
    """Take it out of the store and wipe its work folder."""
    status = json.loads(subprocess.check_output([*FORGEBUILD, "status", *options, "--json"]))
    slot = python_log(options).parent
    (slot.parents[1] / "store/keys" / f"{status['stages'][-1]['key']}.json").unlink()
    shutil.rmtree(slot)


def compiles(log: Path) -> int:
    """Progress that does not depend on how busy the machine is."""
    return len(COMPILE.findall(log.read_bytes())) if log.exists() else 0


def main() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    options = ["python", *sys.argv[1:]]
    plan = json.loads(subprocess.check_output([*FORGEBUILD, "plan", *options, "--json"]))
    for library in plan["stages"][-1]["depends"]:
        subprocess.run([*FORGEBUILD, "build", *options, "--until", library], check=True)

    with TemporaryDirectory() as scratch:
        build = [*FORGEBUILD, "build", *options, "--prefix"]
        before = cpu_seconds()
        subprocess.run([*build, f"{scratch}/alone", "--rebuild", "python"], check=True)
        alone, log = cpu_seconds() - before, python_log(options)
        total = len(COMPILE.findall(log.read_bytes().rpartition(b"python: build\n")[2]))

        forget_python(options)
        dice = random.Random(0)
        before = cpu_seconds()
        for moment in sorted(dice.sample(range(1, total), KILLS)):
            with subprocess.Popen([*build, f"{scratch}/killed"]) as child:
                wanted = max(moment, compiles(log) + 1)
                while compiles(log) < wanted and child.poll() is None:
                    time.sleep(0.2)
                time.sleep(dice.random())
                if child.poll() is not None:
                    sys.exit("The build ended before all the kills.")
                child.kill()
        subprocess.run([*build, f"{scratch}/killed"], check=True)
        killed = cpu_seconds() - before
        compare = ["diff", "-rq", "--no-dereference", "-x", "history.json", "alone", "killed"]
        is_equal = subprocess.run(compare, cwd=scratch).returncode == 0

    print(f"left alone: {alone:.0f} CPU s; killed {KILLS} times: {killed:.0f} CPU s")
    print(f"ratio: {killed / alone:.2f}; the two prefixes {'are equal' if is_equal else 'DIFFER'}")


if __name__ == "__main__":
    main()
