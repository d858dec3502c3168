"""Measures forgebuild beside its peers, in one run, and prints ratios.

A peer that is not on PATH is left out, and said to be. The peers run with no network.
"""

import argparse
import os
import shlex
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import chain
from real import measure_cpython, measure_starter
from scale import measure_scale
from timing import median, timed

LENGTH = 10
TOOLS = {
    "forgebuild": chain.for_forgebuild,
    "rattler-build": chain.for_rattler,
    "conan": chain.for_conan,
    "eb": chain.for_easybuild,
}


def is_present(program: str) -> bool:
    if not shutil.which(program):
        print(f"  {program} is not on PATH, and is left out")
    return bool(shutil.which(program))


def measure_chain(scratch: Path, runs: int) -> None:
    print(f"A chain of {LENGTH} packages, by CPU time")
    links = chain.write_chain(scratch / "sources", LENGTH)
    tools = {"by hand": chain.by_hand} | {n: how for n, how in TOOLS.items() if is_present(n)}
    cold, again = ({name: [] for name in tools} for _ in range(2))
    for run in range(runs):  # Interleaved, so that a busy spell hits all alike.
        for name, prepare in tools.items():
            (folder := scratch / f"{name.replace(' ', '-')}-{run}").mkdir()
            command = prepare(links, folder)
            cold[name].append(timed(command, folder, offline=True))
            again[name].append(timed(command, folder, offline=True))
    bare = median([timed(f"{sys.executable} -c pass", scratch, offline=True) for _ in range(9)]).cpu
    hand = median(cold.pop("by hand")).cpu
    overheads = {name: (median(costs).cpu - hand) / LENGTH for name, costs in cold.items()}
    for name, overhead in overheads.items():
        no_op, ours = median(again[name]).cpu, median(again["forgebuild"]).cpu
        print(
            f"  {name:<14} per package {overhead:.3f} s, {overhead / overheads['forgebuild']:.2f} "
            f"of ours; no-op {no_op:.3f} s, {no_op / ours:.2f} of ours, {no_op / bare:.1f} starts"
        )


def measure_staging(scratch: Path, runs: int, prefix: Path) -> None:
    print(f"Staging {prefix.name}")
    source = shlex.quote(str(prefix))
    commands = {
        "cp -a, sha256sum": f"cp -a {source} a; find a -type f -print0 | xargs -0 sha256sum",
        "copy": f"forgebuild copy {source} b",
        "copy, unchanged": f"forgebuild copy {source} b",
        "tar | zstd": f"tar -C {source} -cf - . | zstd -q -3 -o a.tar.zst",
        "pack": f"forgebuild pack {source} -o b.tar.zst",
    }
    if is_present("conda-pack"):
        # It takes a folder for an environment if that has conda-meta, and packs it all.
        timed(
            f"cp -a {source} as-conda; cd as-conda; mkdir conda-meta; touch conda-meta/history",
            scratch,
        )
        commands["conda-pack"] = "conda-pack -q -p ../as-conda -o c.tar.zst"
    costs = {name: [] for name in commands}
    for _ in range(runs):
        with TemporaryDirectory(dir=scratch) as folder:
            for name, command in commands.items():
                os.sync()
                costs[name].append(timed(command, Path(folder)))
    for name in commands:
        against = "cp -a, sha256sum" if name.startswith(("cp", "copy")) else "tar | zstd"
        own, base = median(costs[name]), median(costs[against])
        ratios = f"{own.wall / base.wall:.2f} and {own.cpu / base.cpu:.2f} of {against}"
        print(f"  {name:<17}{own}: {ratios}; {own.megabytes:.0f} MB")


def measure_no_op(runs: int, arguments: str) -> None:
    timed(command := f"forgebuild build {arguments}", Path.cwd())
    print(f"No-op of {arguments}\n  {median([timed(command, Path.cwd()) for _ in range(runs)])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--chain", action="store_true", help="the default, if nothing is chosen")
    parser.add_argument("--staging", metavar="PREFIX", type=Path, help="copy and pack this")
    parser.add_argument("--no-op", metavar="'STACK [OPTIONS]'", help="a stack that is built")
    parser.add_argument("--scale", metavar="SHARE", type=float, help="1 for the full sizes")
    parser.add_argument("--cpython", metavar="LEVEL", help="against the same commands by hand")
    parser.add_argument("--starter", metavar="LEVEL", help="against one stage at a time")
    parser.add_argument("--runs", type=int, default=3)
    chosen = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with TemporaryDirectory() as name:
        if chosen.chain or not any(v for key, v in vars(chosen).items() if key != "runs"):
            measure_chain(Path(name), chosen.runs)
        if chosen.no_op:
            measure_no_op(chosen.runs, chosen.no_op)
        if chosen.staging:
            measure_staging(Path(name), chosen.runs, chosen.staging.resolve())
        if chosen.scale:
            measure_scale(Path(name), chosen.scale)
        if chosen.cpython:
            measure_cpython(Path(name), chosen.runs, chosen.cpython)
        if chosen.starter:
            measure_starter(Path(name), chosen.runs, chosen.starter)


if __name__ == "__main__":
    main()
