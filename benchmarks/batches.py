"""Compares a finished build of PyTorch with a plain one, and finds its longest chain of commands.

The plain build compiles each file alone, at the stack's level, with no precompiled header and no
wrapper. Its cost is scaled from a seeded sample of the files. The build must have had the cores to
itself, since ninja's log holds elapsed times.
"""

import argparse
import json
import random
import re
import shlex
import statistics
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

from timing import timed

SEED = 2027
TARGET = 0.45
_IN_BATCH = re.compile(r'(?m)^#include "(/.+)"$')
_OF_THE_HEADER = re.compile(r" (-Winvalid-pch|-include \S*cmake_pch\S*)")


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: list[str]


def logged_seconds(build: Path) -> dict[str, float]:
    rows = (line.split("\t") for line in (build / ".ninja_log").read_text().splitlines()[1:])
    return {row[3]: (int(row[1]) - int(row[0])) / 1000 for row in rows}


def edges(build: Path) -> tuple[dict[str, str], dict[str, set[str]]]:
    """Return the command that makes each file, and those that each command waits for.

    A command is named by its first output.
    """
    maker, inputs = {}, {}
    text = (build / "build.ninja").read_text().replace("${cmake_ninja_workdir}", f"{build}/")
    for outputs, needs in re.findall(r"(?m)^build (.*?): \S+(.*)$", text):
        names = [name for name in outputs.split() if name != "|"]
        maker |= dict.fromkeys(names, names[0])
        inputs[names[0]] = needs.split()
    return maker, {name: {maker[n] for n in needs if n in maker} for name, needs in inputs.items()}


def longest_chain(needs: dict[str, set[str]], seconds: dict[str, float]) -> list[str]:
    chains: dict[str, tuple[float, list[str]]] = {}
    for name in TopologicalSorter(needs).static_order():
        before, chain = max((chains[need] for need in needs[name]), default=(0.0, []))
        chains[name] = before + seconds.get(name, 0), [*chain, name]
    return max(chains.values())[1]


def plain_units(build: Path, built: set[str], level: str) -> list[Unit]:
    """Return every file that the build compiled, as a plain build would compile it."""
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        output = entry["output"].removeprefix(f"{build}/")
        if output not in built or not output.endswith(".o"):
            continue
        command = _OF_THE_HEADER.sub("", entry["command"]).partition(" -o ")[0]
        flags = [level if word in ("-O1", "-Og") else word for word in shlex.split(command)[1:]]
        source = Path(entry["file"])
        is_batch = source.is_relative_to(build / "unity")
        members = _IN_BATCH.findall(source.read_text()) if is_batch else [source]
        units += [Unit(Path(member), [f for f in flags if f != "-w"]) for member in members]
    return sorted(units, key=lambda unit: unit.source)


def sample(units: list[Unit], count: int) -> list[tuple[Unit, int]]:
    """Draw one from each of so many groups, and return it with its group's size.

    Neighbours by path are alike, so this varies less than a draw from the whole would.
    """
    dice, size = random.Random(SEED), len(units)
    groups = (units[size * n // count : size * (n + 1) // count] for n in range(count))
    return [(dice.choice(group), len(group)) for group in groups]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slot", type=Path, help="PyTorch's folder in the state folder's work/")
    parser.add_argument("compiler", help="the real C++ compiler that built it")
    parser.add_argument(
        "cpu_seconds", type=float, help="of `build --until pytorch`, with all else built"
    )
    parser.add_argument("--level", default="-O2", help="the stack's flag")
    parser.add_argument("--units", type=int, default=60)
    chosen = parser.parse_args()
    build = chosen.slot.resolve() / "tree/source/build"

    maker, needs = edges(build)
    seconds = {maker[name]: time for name, time in logged_seconds(build).items() if name in maker}
    chain = [name for name in longest_chain(needs, seconds) if name in seconds]
    print(f"The longest chain, without configuring: {sum(map(seconds.get, chain)):.0f} s")
    for name in chain:
        print(f"  {seconds[name]:6.1f} s  {name}")

    units = plain_units(build, set(seconds), chosen.level)
    scaled = []
    for unit, weight in sample(units, chosen.units):
        language = "c" if unit.source.suffix == ".c" else "c++"
        words = [*unit.flags, "-x", language, "-c", str(unit.source), "-o", "/dev/null"]
        cost = timed(f"{chosen.compiler} {shlex.join(words)}", build).cpu
        print(f"  {cost:6.1f} CPU s  {unit.source.relative_to(build.parent)}", flush=True)
        scaled.append(cost * weight)
    plain, error = sum(scaled), statistics.stdev(scaled) * len(scaled) ** 0.5
    print(f"The plain build's {len(units)} compiles: {plain:.0f} CPU s, give or take {error:.0f}")
    print(f"Ours, with all its other steps: {chosen.cpu_seconds / plain:.2f} (target {TARGET})")


if __name__ == "__main__":
    main()
