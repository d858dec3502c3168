"""Compares the CPU time of building `starter` with that of an earlier commit, at equal versions.

Each side starts with an empty state folder and compile cache. Downloads are not counted.
Any further arguments go to both builds, as `--set compiler.cc=clang` does.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

from timing import Cost, timed

CHECKOUT = Path(__file__).resolve().parents[1]
TARGET = 0.7
# The newest versions that both sides have.
STACK = """\
name = "measured"
extends = "starter"
stages = ["openssl@3.0.20", "python@3.13.5", "pip@26.0.1", "setuptools@80.9.0"]

# The earlier commit builds CPython with -O2 at most, and would link it with the host's curses.
[recipe.python.build]
cflags = ["{level}"]
env.CURSES_CFLAGS = "-I$PREFIX/include"
env.CURSES_LIBS = "-lncursesw"
"""
LEVELS = {"none": "-O0", "release": "-O2"}


def export(commit: str, folder: Path) -> Path:
    folder.mkdir(parents=True)
    parts = ("forgebuild", "recipes", "patches")
    tar = subprocess.check_output(["git", "archive", commit, *parts], cwd=CHECKOUT)
    subprocess.run(["tar", "-x"], input=tar, cwd=folder, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", "forgebuild"], cwd=folder, check=True)
    return folder


def measure(commit: str, folder: Path, level: str, arguments: list[str]) -> Cost:
    code = export(commit, folder / "code")
    (folder / "forge.toml").write_text(STACK.format(level=LEVELS[level]))
    variables = (f"PYTHONPATH={code}", f"FORGEBUILD_HOME={folder}/state")
    forgebuild = ["env", *variables, sys.executable, "-m", "forgebuild"]
    timed(shlex.join([*forgebuild, "fetch", "forge.toml"]), folder)
    build = [*forgebuild, "build", "forge.toml", f"--optimize={level}", *arguments]
    return timed(f"{shlex.join(build)} 2>&1 | tee build.log", folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="a new folder to work in")
    parser.add_argument("--earlier", default="99e6e16", help="the commit to compare HEAD with")
    parser.add_argument("--optimize", choices=LEVELS, default="release")
    options, arguments = parser.parse_known_args()
    costs = []
    for name, commit in (("earlier", options.earlier), ("current", "HEAD")):
        costs.append(measure(commit, options.folder.resolve() / name, options.optimize, arguments))
        print(f"{name}: {costs[-1]}", flush=True)
    print(f"ratio of CPU time: {costs[1].cpu / costs[0].cpu:.2f} (target {TARGET})")


if __name__ == "__main__":
    main()
