"""Measures forgebuild beside its peers, in one run, and prints ratios.

A peer that is not on PATH is left out, and said to be. The peers run with no network.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import chain

LENGTH = 10
TOOLS = {
    "forgebuild": chain.for_forgebuild,
    "rattler-build": chain.for_rattler,
    "conan": chain.for_conan,
    "eb": chain.for_easybuild,
}


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.wall:6.2f} s, {self.cpu:6.2f} CPU s"


def timed(command: str, cwd: Path, *, offline: bool = False) -> Cost:
    argv = [*(["unshare", "-rn"] if offline else []), "bash", "-eo", "pipefail", "-c", command]
    with TemporaryFile() as output:
        started = time.perf_counter()
        child = subprocess.Popen(argv, cwd=cwd, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        if status:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read()[-2000:].decode(errors='replace')}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs: list[Cost]) -> Cost:
    return Cost(*(statistics.median(column) for column in zip(*map(astuple, costs), strict=True)))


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
        timed(f"cp -a {source} as-conda; mkdir as-conda/conda-meta", scratch)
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


def write_stages(folder: Path, count: int) -> None:
    """Ten deep: each needs one of the layer before."""
    for number in range(count):
        needs = [f"s{number - 1}"] if number % 10 else []
        write_script(folder, f"s{number}", f'echo > "$PREFIX/s{number}"', needs)
    write_script(folder, "all", ":", [f"s{number}" for number in range(count)])


def write_files(folder: Path, count: int) -> None:
    fill = "mkdir $n; (cd $n; seq 1000 | xargs touch)"
    write_script(
        folder, "all", f'cd "$PREFIX"; for n in $(seq {count // 1000}); do {fill}; done', []
    )


def write_log(folder: Path, megabytes: int) -> None:
    line = "cc -O2 -fPIC -I../include -DNDEBUG -Wall -Wextra -o objects/unit.o -c sources/unit.c"
    write_script(folder, "all", f"head -c {megabytes}M < <(yes {line})", [])


def write_script(folder: Path, name: str, install: str, needs: list[str]) -> None:
    (folder / f"recipes/{name}.toml").write_text(
        f'name = "{name}"\nversion = "1"\ndepends = {needs}\n'
        f"build = {{ system = 'script', install = '''{install} ''' }}\n"
    )


def measure_scale(scratch: Path, share: float) -> None:
    print("Ten times the input")
    inputs = (
        ("stages", write_stages, 1000),
        ("files", write_files, 200_000),
        ("MB of log", write_log, 2000),
    )
    for unit, write, full in inputs:
        costs = []
        for count in (round(full * share / 10), round(full * share)):
            with TemporaryDirectory(dir=scratch) as folder:
                Path(folder, "recipes").mkdir()
                write(Path(folder), count)
                costs.append(timed("FORGEBUILD_HOME=state forgebuild build all", Path(folder)))
        small, large = costs
        growth = f"{large.cpu / small.cpu:.1f} times a tenth's"
        print(f"  {count} {unit}: {large}, {growth}; {large.megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--chain", action="store_true", help="the default, if nothing is chosen")
    parser.add_argument("--staging", metavar="PREFIX", type=Path, help="copy and pack this")
    parser.add_argument("--no-op", metavar="'STACK [OPTIONS]'", help="a stack that is built")
    parser.add_argument("--scale", metavar="SHARE", type=float, help="1 for the full sizes")
    parser.add_argument("--runs", type=int, default=3)
    chosen = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with TemporaryDirectory() as name:
        if chosen.chain or not (chosen.staging or chosen.no_op or chosen.scale):
            measure_chain(Path(name), chosen.runs)
        if chosen.no_op:
            measure_no_op(chosen.runs, chosen.no_op)
        if chosen.staging:
            measure_staging(Path(name), chosen.runs, chosen.staging.resolve())
        if chosen.scale:
            measure_scale(Path(name), chosen.scale)


if __name__ == "__main__":
    main()
