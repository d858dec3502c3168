"""What the compiler's wrapper and the cache cost: many small C units, against plain make."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import median, timed

TARGET = 1.5
UNIT = """\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int unit{number}(const char *text) {{
    char *copy = malloc(strlen(text) + {number} + 1);
    int sum = 0;
    strcpy(copy, text);
    for (char *at = copy; *at; at++) sum = sum * 31 + *at % ({number} + 2);
    printf("%d %s\\n", sum, copy);
    free(copy);
    return sum;
}}
"""
MAKEFILE = """\
libunits.a: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(AR) rcD $@ $^
install:
\tinstall -D -m 644 libunits.a $(PREFIX)/lib/libunits.a
"""
RECIPE = 'name = "units"\nversion = "{}"\nsource.path = "../source"\nbuild.system = "make"\n'


def write_project(folder: Path, units: int) -> None:
    (source := folder / "source").mkdir()
    for number in range(units):
        (source / f"unit{number}.c").write_text(UNIT.format(number=number))
    (source / "Makefile").write_text(MAKEFILE)
    (folder / "recipes").mkdir()


def measure(folder: Path, runs: int) -> None:
    build = f"FORGEBUILD_HOME=$PWD/state {sys.executable} -m forgebuild build units -j 2"
    # Each version is another stage, and so another tree.
    commands = {
        "plain make": "rm -rf plain; cp -r source plain; make -C plain -j 2 CFLAGS='-O2 -fPIC'",
        "empty cache": f"rm -rf state install; {build}",
        "all from the cache": build,
        "--no-cache": f"{build} --no-cache",
    }
    costs = {name: [] for name in commands}
    for _ in range(runs):  # Interleaved, so that a busy spell hits all alike.
        for version, (name, command) in enumerate(commands.items()):
            (folder / "recipes/units.toml").write_text(RECIPE.format(version))
            costs[name].append(timed(command, folder))
    plain = median(costs["plain make"]).cpu
    for name, each in costs.items():
        print(f"  {name:<20}{median(each).cpu:6.2f} CPU s, {median(each).cpu / plain:.2f} of make")
    print(f"  The target for an empty cache is {TARGET}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=300)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        write_project(Path(name), options.units)
        print(f"{options.units} small C units, with forgebuild's own process")
        measure(Path(name), options.runs)


if __name__ == "__main__":
    main()
